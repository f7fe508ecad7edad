"""Sweeps, their ready axes, and origins."""

import functools

import numpy as np
import pytest

import compatkit as ck
from compatkit.explore import sweep
from compatkit.explore.axes import label_of
from compatkit.running import runner

NARROW = "layout(torch.arange(6.).reshape(2, 3)).narrow(dim, 0, 2)"


def test_a_sweep_says_what_the_differing_cases_share():
    results = ck.sweep(NARROW, layout=ck.LAYOUTS, dim=[0, 1])
    assert results.summary == "Differs silently only when layout is offset, and always then."
    assert str(results).split("\n")[3].startswith("offset")  # silent differences come first
    frame = results.to_frame()
    assert list(frame.columns[:4]) == ["layout", "dim", "verdict", "aspects"] and len(frame) == 8
    assert set(frame[frame.verdict == "differs"].layout) == {"offset"}


def test_the_sentence_claims_no_more_than_the_matrix_shows():
    either = ck.sweep("a, b, 0", paddle="a, b, int(a == 1 or b == 1)", a=[0, 1], b=[0, 1])
    assert either.summary == "Differs silently whenever a is 1, or b is 1."
    diagonal = ck.sweep("a, b, 0", paddle="a, b, int(a == b)", a=[0, 1], b=[0, 1])
    assert "no pattern" in diagonal.summary


def test_each_case_stands_alone_and_survives_saving(tmp_path):
    results = ck.sweep(NARROW, layout=ck.LAYOUTS, dim=[1])
    assert [ck.compare(each.code).verdict for each in results] == [r.verdict for r in results]
    results.save(tmp_path / "sweep.jsonl")
    assert ck.load(tmp_path / "sweep.jsonl").to_frame().equals(results.to_frame())


def test_the_ready_axes_bring_no_difference_of_their_own():
    code = "layout(torch.ones(shape, dtype=dtype))"
    results = ck.sweep(code, dtype=ck.DTYPES, shape=ck.SHAPES, layout=ck.LAYOUTS)
    assert all(each.verdict == "same" and each[0].result for each in results)
    for side in (0, 1):
        some = results.where(dtype="int64", shape=(2, 3))
        layouts = [(each[side].result["strides"], each[side].result["offset"]) for each in some]
        assert layouts == [([3, 1], 0), ([1, 2], 0), ([3, 1], 6), ([6, 2], 0)]


def test_special_values_dtype_names_arrays_and_devices():
    results = ck.sweep("torch.sign(torch.tensor([v]))", v=ck.SPECIAL_VALUES)
    assert [each.labels["v"] for each in results.where("differs")] == ["nan"]
    assert np.signbit(ck.sweep("v", v=[0.0, -0.0])[1]["paddle"].value)
    assert (
        ck.sweep("torch.ones(1, dtype=dtype)", dtype=["int8"])[0].expect()[0].value.dtype == "int8"
    )
    views = ck.sweep("x.narrow(0, 0, 1)", x=[np.arange(3), np.arange(4)[1:]])
    assert [each.verdict for each in views] == ["same", "differs"]
    devices = ck.sweep("torch.ones(1)", device=["cpu", "gpu:63"])
    assert [each.verdict for each in devices] == ["same", "inconclusive"]


def test_an_interrupted_sweep_keeps_what_it_finished(monkeypatch):
    def interrupted(cases):
        for index, record in runner.stream(cases):
            if index == 3:
                raise KeyboardInterrupt
            yield index, record

    monkeypatch.setattr(sweep, "stream", interrupted)
    results = ck.sweep("torch.ones(n)", n=range(9))
    assert (
        len(results) == 3 and results.interrupted and "interrupted with 6 not run" in str(results)
    )


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ({"a": range(1000), "b": range(1000)}, "1,000,000 cases"),
        ({"a": [1], "c": [1]}, "does not use the name 'c'"),
        ({"a": 3}, "list of values"),
        ({"a": []}, "no values"),
        ({}, "at least one axis"),
    ],
)
def test_what_a_sweep_refuses(axes, words):
    with pytest.raises(ck.UsageError, match=words):
        ck.sweep("a + b", **axes)


def test_origins_of_the_chained_narrow():
    found = ck.origins("x.narrow(0, 1, 2).narrow(1, 2, 2)", x=(4, 5))
    assert found.sources["torch"][""].tolist() == [["x[1,2]", "x[1,3]"], ["x[2,2]", "x[2,3]"]]
    assert found.sources["paddle"][""].tolist() == [["x[0,2]", "x[0,3]"], ["x[1,2]", "x[1,3]"]]
    assert found.verdict == "differs" and "x[0,2]*" in str(found)


@pytest.mark.parametrize(
    ("code", "sources"),
    [
        ("x.roll(1, 0)", ["x[2]", "x[0]", "x[1]"]),
        ("x.gather(0, torch.tensor([2, 2]))", ["x[2]", "x[2]"]),
        ("torch.nn.functional.pad(x[1:], (1, 0))", ["0.0", "x[1]", "x[2]"]),
        ("x + 1", ["computed"] * 3),
    ],
)
def test_origins_tell_copies_from_constants_and_arithmetic(code, sources):
    assert ck.origins(code, x=(3,)).sources["paddle"][""].tolist() == sources


def test_origins_show_an_error_on_one_side():
    assert "evenly divisible" in " ".join(
        str(ck.origins("x.chunk(2)", x=(3,))).replace("|", " ").split()
    )


def test_dtype_names_are_resolved_or_refused():
    swept = ck.sweep("torch.ones(1, dtype=dtype)", dtype=["float", "long"])
    assert [each.expect()[1].value.dtype for each in swept] == ["float32", "int64"]
    ck.sweep("torch.ones(1, dtype=getattr(torch, dtype))", dtype=["int8"])[0].expect()
    with pytest.raises(ck.UsageError, match="unknown dtype 'flot32'"):
        ck.sweep("torch.ones(1, dtype=dtype)", dtype=["flot32"])
    with pytest.raises(ck.UsageError, match="Valid: differs"):
        swept.where("diffs")


def test_origins_is_not_fooled_by_half_precision():
    assert ck.origins("x.bfloat16()[1:].narrow(0, 0, 2)", x=(4,)).verdict == "differs"


def test_functions_and_objects_are_labelled_by_name():
    def double(value):
        return 2 * value

    class Config:
        pass

    values = [double, lambda v: v, Config, Config(), [double, Config()], functools.partial(double)]
    assert list(map(label_of, values)) == [
        "double", "<lambda>", "Config", "Config", "[double, Config]", "functools.partial(double)",
    ]  # fmt: skip
