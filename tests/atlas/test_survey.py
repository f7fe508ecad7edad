"""What a survey makes of crashes, hangs and differences that do not repeat."""

import numpy as np

import compatkit as ck
from compatkit.atlas import survey
from compatkit.atlas.plan import Batch, Plan
from compatkit.atlas.samples import Sample
from compatkit.calls.operand import Operand
from compatkit.core.record import Record
from compatkit.preparing.make import make_case
from compatkit.running.runner import run

TEMPLATE = make_case("", timeout=5)


def sample(op, call, x, dtype="float32", name="#0"):
    return Sample(op, name, dtype, {"x": Operand(dtype, np.array(x, float))}, {"function": call})


def surveyed(calls, timeout=5, x=(1.0,)):
    class Given(Plan):
        def samples(self, op, dtype):
            made = [sample(op, call, x, name=f"#{at}") for at, call in enumerate(calls)]
            return Batch(made, len(made), {})

        def errors(self, op):
            return Batch([], 0, {})

    plan = Given(TEMPLATE.replace(timeout=timeout), ("float32",), None, False)
    entry = {"dtypes": ["float32"], "aliases": [], "reason": ""}
    return survey.survey(survey.Task(plan, {"op": entry}))


IN_PADDLE = "hasattr(x, 'place')"
IN_A_WORKER = "'_compatkit' in __import__('sys').modules"


def test_a_crash_is_pinned_on_its_case_and_sampling_stops():
    crash = f"np.ctypeslib.ctypes.string_at(0) if {IN_PADDLE} else x"
    lines, ops, (found,) = surveyed(["x + 1", crash, "x + 2", *[crash] * 5])
    assert found["labels"]["finding"] == "crash" and found["labels"]["cases"] == 2
    assert ops["op"]["cases"]["float32"] == {"same": 2, "loud": 2} and len(lines) == 4
    assert ops["op"]["left_out"] == {"cases like it had crashed or hung": 4}


def test_one_hang_is_enough():
    hang = f"all(iter(lambda: {IN_PADDLE}, False))"
    lines, _, (found,) = surveyed([hang] * 5, timeout=0.4)
    assert found["aspects"] == ["hang"] and len(lines) == 1


def test_a_difference_that_needs_an_earlier_case_is_no_finding():
    mark, read = "np.sctypeDict.update(mark=1) or x", f"'mark' in np.sctypeDict and {IN_PADDLE}"
    lines, ops, findings = surveyed([mark, read])
    assert not findings and ops["op"]["cases"]["float32"]["inconclusive"] == 1
    assert lines[1].startswith('{"verdict":"inconclusive"')


def test_an_example_in_which_torch_returns_uninitialised_memory_is_not_used():
    """Cut down to 2 by 2, this pad reads elements that nothing has written."""
    call = 'torch.nn.functional.pad(x, (-1, 1, -2, 1), "circular")'
    *_, findings = surveyed([call], x=np.arange(1.0, 5).reshape(1, 1, 2, 2))
    assert not findings
    *_, (found,) = surveyed([call], x=np.arange(1.0, 26).reshape(1, 1, 5, 5))
    assert set(Record.from_dict(found).observations[0].value.flat) <= set(range(1, 26))


def test_a_crash_that_a_plain_script_survives_is_no_finding():
    crash = f"np.ctypeslib.ctypes.string_at(0) if {IN_PADDLE} and {IN_A_WORKER} else x"
    (line,), ops, findings = surveyed([crash])
    assert "did not repeat" in line and line.startswith('{"verdict":"inconclusive"')
    assert not findings and ops["op"]["cases"]["float32"]["unconfirmed"]


def test_rounding_in_16_bits_is_no_finding():
    call = 'torch.nn.functional.interpolate(x, (7, 7), mode="bicubic")'
    x = np.rint(np.sin(np.arange(32)) * 64).reshape(1, 2, 4, 4) / 8
    trial = sample("interpolate", call, x, "float16").trial("function")
    record = run(trial.case(TEMPLATE))
    assert (record.verdict, record.notes) == ("same", ["rounding"])


def test_a_gap_in_the_last_digits_is_a_finding_of_its_own():
    found = ck.atlas(["nn.functional.hardsigmoid"], ["float64"]).findings
    assert "value in the last digits" in [each.labels["finding"] for each in found]
    assert not found.where(op="nn.functional.hardsigmoid").to_frame().finding.eq("value").any()
