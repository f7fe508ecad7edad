"""Which differences in one call's result are excused, with Paddle's answer written by hand."""

import numpy as np
import pytest

from compatkit.calls.call import Call
from compatkit.calls.operand import Operand
from compatkit.judge.single_call import review
from compatkit.preparing.make import make_case
from compatkit.running.runner import run_many

TEMPLATE = make_case("")


def call_on(x, op, arguments="", answer=""):
    tensors = {"x": Operand("float32", np.array(x, float))}
    return Call(f"torch.{op}(x{arguments})", tensors, op, side=answer)


def record_of(call):
    return run_many([call.case(TEMPLATE)])[0]


def reasons(record):
    return [doubt.reason for doubt in record.outcomes[0].doubts]


def floats(values):
    return f"paddle.tensor({values})"


SYMMETRIC = [[2.0, 0.0], [0.0, 3.0]]
EYE, FLIPPED, SWAPPED = (
    floats(m) for m in ([[1.0, 0], [0, 1]], [[-1.0, 0], [0, 1]], [[0, 1.0], [1, 0]])
)
RISING, FALLING = floats([2.0, 3.0]), floats([3.0, 2.0])
POOL = "nn.functional.max_pool1d"


@pytest.mark.parametrize(
    ("op", "arguments", "x", "answer", "excused"),
    [
        ("argsort", "", [1, 1, 0], floats([2, 1, 0]), True),
        ("argsort", ", stable=True", [1, 1, 0], floats([2, 1, 0]), False),
        ("argsort", "", [1, 1, 0], floats([2, 1, 1]), False),
        ("argsort", "", [1, 2, 0], floats([2, 1, 0]), False),
        ("argsort", "", [1, 1, 0], floats([2, 7, 0]), False),
        ("argsort", ", 0", [[1, 5], [1, 5]], floats([[1, 0], [0, 1]]), True),
        ("argsort", ", 1", [[1, 5], [1, 5]], floats([[1, 0], [0, 1]]), False),
        ("argmax", "", [1, 1, 0], floats(1), False),
        ("mode", "", [1, 1, 2, 2, 3], f"{floats(2.0)}, {floats(2)}", True),
        ("mode", "", [1, 1, 2, 2, 3], f"{floats(3.0)}, {floats(4)}", False),
        ("mode", "", [4.1, np.nan, 5.1], "x[2], paddle.tensor(2)", True),
        (
            POOL,
            ", 3, return_indices=True",
            [[4, 4, 1]],
            f"{floats([[4.0]])}, {floats([[1]])}",
            True,
        ),
        (
            POOL,
            ", 3, return_indices=True",
            [[4, 4, 1]],
            f"{floats([[4.0]])}, {floats([[2]])}",
            False,
        ),
        ("linalg.eigh", "", SYMMETRIC, f"{RISING}, {FLIPPED}", True),
        ("linalg.eigh", "", SYMMETRIC, f"{RISING}, {SWAPPED}", False),
        ("linalg.eigh", "", SYMMETRIC, f"{FALLING}, {SWAPPED}", False),
        ("linalg.eigvals", "", SYMMETRIC, f"{FALLING}.astype('complex64')", True),
        ("linalg.eigvals", "", SYMMETRIC, f"{floats([2.5, 2.5])}.astype('complex64')", False),
        ("linalg.svd", "", SYMMETRIC, f"-{SWAPPED}, {FALLING}, -{SWAPPED}", True),
        ("linalg.svd", "", SYMMETRIC, f"-{SWAPPED}, {FALLING}, {SWAPPED}", False),
        ("linalg.qr", "", SYMMETRIC, f"-{EYE}, -x", True),
        ("linalg.qr", "", SYMMETRIC, f"-{EYE}, x", False),
        # However small, an error that stays in float64 is not rounding.
        ("exp", "", [5.1], "x.exp() * 1.00002", False),
        ("sum", "", [1000.1, -1000.2], "x.sum() + 2e-4", False),
        ("inverse", "", [[1.1, 1.2], [1.1, 1.2001]], "paddle.linalg.inv(x) * 1.005", False),
        # A step at an exact value is the op's definition, not noise.
        ("round", "", [2.5], floats([3.0]), False),
    ],
)
def test_only_an_equally_right_answer_is_excused(op, arguments, x, answer, excused):
    call = call_on(x, op, arguments, answer)
    record = record_of(call)
    assert record.aspects == ["value"]
    review(record, call)
    assert record.verdict == ("inconclusive" if excused else "differs")
    assert ("unspecified" in reasons(record)) == excused


def test_other_inputs_from_the_same_literals_are_not_blamed_on_the_op():
    call = call_on([1.5], "neg", answer=f"x = {floats([2.5])}\n-x")
    record = record_of(call)
    review(record, call)
    assert (record.verdict, reasons(record)) == ("inconclusive", ["other-inputs"])


@pytest.mark.parametrize(("answer", "aspects"), [("x * 2", []), ("x.double()", ["dtype"])])
def test_a_random_op_is_held_to_its_dtype_and_not_to_its_values(answer, aspects):
    call = call_on([1.5], "neg", answer=answer)
    record = record_of(call)
    review(record, call, is_random=True)
    assert record.aspects == aspects and reasons(record) == ["random-op"]
