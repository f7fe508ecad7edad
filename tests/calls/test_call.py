"""A recorded call's source, variants and smaller forms, checked by running them on torch."""

import numpy as np
import pytest
import torch

from compatkit.calls.call import Call
from compatkit.calls.operand import Operand
from compatkit.calls.probes.writing import Unwritable, Writer
from compatkit.preparing.make import make_case
from compatkit.running.runner import run_many

MATRIX = np.arange(1.0, 13).reshape(3, 4)


def call_of(code="x + y", api="add", **arrays):
    arrays = arrays or {"x": MATRIX, "y": MATRIX}
    tensors = {
        name: Operand(values.dtype.name, values, tracked=values.dtype.kind == "f")
        for name, values in arrays.items()
    }
    return Call(code, tensors, api)


def variables(call):
    found = {"torch": torch, "np": np}
    exec(call.source(), found)
    return found


def variants(call, name):
    return [variables(each) for _, each in call.variants([name])]


def test_live_arguments_come_back_from_their_source():
    x, writer = torch.arange(6.0).reshape(2, 3).t(), Writer()
    arguments = writer.arguments([[x, x], (1,)], {"alpha": float("inf"), "dtype": torch.int8})
    assert arguments == '[x, x], (1,), alpha=float("inf"), dtype=torch.int8'
    assert writer.index((slice(1, None), ..., slice(None, None, 2))) == "1:, ..., ::2"
    tensors = {name: Operand.of(each) for name, each in writer.plain_tensors().items()}
    torch.testing.assert_close(variables(Call("x", tensors))["x"], x)
    with pytest.raises(Unwritable, match="no literal"):
        writer.text(object())


@pytest.mark.parametrize("shape", [(3, 4), (12,), (1, 12)])
def test_a_view_has_the_same_values_in_another_layout(shape):
    call = call_of("x", x=MATRIX.reshape(shape))
    (offset,), (strided,) = variants(call, "offset"), variants(call, "strided")
    assert offset["x"].storage_offset() and not strided["x"].is_contiguous()
    assert offset["x"].tolist() == strided["x"].tolist() == MATRIX.reshape(shape).tolist()


def test_special_values_go_only_where_they_have_a_defined_outcome():
    (found,) = variants(call_of(), "nan")
    assert found["x"].isnan().sum() == 1 and not found["y"].isnan().any()
    assert not variants(call_of("x.svd()", "svd"), "nan")
    assert not variants(call_of("x.to(torch.int32)", "to"), "inf")


def test_only_the_gradient_variant_tracks_tensors():
    call = call_of("x[y]", x=MATRIX, y=np.array([0, 1]))
    (found,) = variants(call, "grad")
    assert found["x"].requires_grad and not found["y"].requires_grad
    assert not variables(call)["x"].requires_grad


def test_another_size_changes_every_tensor_that_has_the_length():
    shapes = [(each["x"].shape, each["y"].shape) for each in variants(call_of(), "resized")]
    assert shapes == [((2, 4), (2, 4)), ((3, 3), (3, 3))]


def test_a_loss_gets_the_label_that_it_ignores():
    arrays = {"x": MATRIX, "y": np.array([0, 1, 2])}
    code = "torch.nn.functional.cross_entropy(x, y{})"
    for keyword, name, label in (("", "minus 100", -100), (", ignore_index=3", "ignored", 3)):
        (found,) = variants(call_of(code.format(keyword), "cross_entropy", **arrays), name)
        assert found["y"].tolist() == [label, 1, 2]


def test_smaller_calls_are_corners_and_the_smallest_comes_first():
    smaller = list(call_of().smaller(thorough=True))
    sizes = [each.size for each in smaller]
    assert sizes == sorted(sizes) and sizes[-1] < call_of().size
    assert variables(smaller[0])["x"].tolist() == [[1.0, 2.0]]


def test_packed_tensors_are_the_literals_bit_for_bit():
    odd = [0.0, -0.0, np.nan, np.inf, -np.inf, 1e-40, 0.1, -3.0, 1e30, 2.5, 7.0, 8.0]
    arrays = [
        ("float32", odd), ("bfloat16", odd), ("float64", np.negative(odd)),
        ("int8", np.arange(-6, 6, dtype="int8")), ("bool", np.arange(12) % 3 == 0),
        ("complex64", np.arange(1, 13) * (1 - 2j)), ("complex128", np.arange(12) * -1j),
    ]  # fmt: skip
    tensors = {f"x{at}": Operand(d, np.reshape(v, (3, 4))) for at, (d, v) in enumerate(arrays)}
    plain, template = Call("0", tensors), make_case("")
    for call in (plain, *dict(plain.variants(["offset", "strided"])).values()):
        literal, packed = run_many([call.case(template), call.case(template, packed=True)])
        assert literal.case.inputs is None and len(packed.case.inputs["values"]) == 5
        for a, b in zip(literal.observations, packed.observations):
            assert len(a.tensors) == len(arrays) and a.tensors == b.tensors
