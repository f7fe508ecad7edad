"""Sweeps, their ready axes, and origins."""

import dataclasses
import functools
import itertools
import random
import re

import numpy as np
import pytest

import compatkit as ck
from compatkit.explore import sweep
from compatkit.running import runner
from compatkit.views import listing
from compatkit.views.labels import label_of
from compatkit.views.markup import COLOURS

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
    assert either.summary == "Differs silently except when a is 0 and b is 0."
    diagonal = ck.sweep("a, b, 0", paddle="a, b, int(a == b)", a=[0, 1], b=[0, 1])
    assert diagonal.summary == "2 of 4 cases differ silently."
    assert str(diagonal).split("\n")[1].startswith("a ")  # the title has that count already


@pytest.fixture(scope="module")
def painted():
    """Makes a sweep with any pattern of verdicts, from one real case of each kind."""
    kinds = {
        "=": ck.compare("1"),
        "≠": ck.compare("1", paddle="2"),
        "!": ck.compare("1", paddle="1 // 0"),
        "?": ck.compare("no_such_name"),
    }
    assert [listing.label(r)[0] for r in kinds.values()] == list(kinds)

    def paint(glyphs, **axes):
        points = list(itertools.product(*axes.values()))
        records = [
            dataclasses.replace(kinds[g], case=kinds[g].case.replace(labels=dict(zip(axes, p))))
            for g, p in zip(glyphs, points)
        ]
        return sweep.Sweep(records, {"axes": axes, "total": len(points)})

    return paint


@pytest.mark.parametrize(
    ("glyphs", "axes", "sentence"),
    [
        ("==!", {"n": [6, 7, 8]}, "Differs with an error only when n is 8."),
        ("≠≠≠=≠", {"n": [1, 2, 3, 4, 6]}, "Differs silently except when n is 4."),
        ("===≠≠≠≠==", {"n": range(9)}, "Differs silently only when n is between 3 and 6."),
        ("≠=", {"m": ["a tie", "all"]}, 'Differs silently only when m is "a tie".'),
        (
            "=≠=≠==",
            {"op": ["max", "min", "sum"], "dim": [0, 1]},
            "Differs silently only when dim is 1 and op is max or min.",
        ),
        (
            "≠≠≠==≠===",
            {"a": [0, 1, 2], "b": [0, 1, 2]},
            "Differs silently when a is 0, and also when a is 1 and b is 2.",
        ),
        ("≠≠", {"n": [1, 2]}, "Every case differs silently."),
        ("≠≠", {"n": [1, 2, 3]}, "Every case that ran differs silently."),
        ("≠=", {"n": [1, 2, 3]}, "Differs silently when n is 1, among the cases that ran."),
        ("==", {"n": [1, 2, 3]}, "No case that ran differs."),
        ("≠?=", {"n": [1, 2, 3]}, "Differs silently when n is 1. Inconclusive when n is 2. The re"),
    ],
)
def test_summaries_read_as_a_person_would_write_them(painted, glyphs, axes, sentence):
    assert painted(glyphs, **axes).summary.startswith(sentence)


def holds(condition, labels):
    """Reads a summary's condition back, as a person would."""
    for name, words in re.findall(r"(\w) is (.+?)(?=,? (?:and )?\w is |$)", condition):
        named = list(map(int, re.findall(r"\d", words)))
        named = range(named[0], named[1] + 1) if "between" in words else named
        if (labels[name] in named) == words.startswith("not"):
            return False
    return True


def test_no_summary_is_untrue_of_its_cases(painted):
    rng, forms = random.Random(0), set()
    for _ in range(1500):
        axes = {name: range(rng.randint(2, 6)) for name in "abc"[: rng.randint(1, 3)]}
        boxes = [
            [rng.sample(axis, rng.randint(1, len(axis))) for axis in axes.values()]
            for _ in range(rng.randint(1, 3))
        ]
        inside, outside = rng.choice(["≠=", "≠=", "=≠"])
        glyphs = [
            inside if any(all(v in b for v, b in zip(point, box)) for box in boxes) else outside
            for point in itertools.product(*axes.values())
        ]
        swept = painted(glyphs, **axes)
        said = re.fullmatch(
            r"Differs silently (only |except |)when (.+?)(, and always then|: in (\d+) of those "
            r"(\d+) cases)?\.",
            swept.summary,
        )
        if not said:
            continue
        forms.add((said[1], (said[3] or "")[:1]))
        named = [
            any(holds(part, r.labels) for part in said[2].split(", and also when ")) for r in swept
        ]
        differ = [glyph == "≠" for glyph in glyphs]
        if said[4]:
            assert all(n for n, d in zip(named, differ) if d), swept
            assert (int(said[4]), int(said[5])) == (sum(differ), sum(named)), swept
        else:
            assert [n != (said[1] == "except ") for n in named] == differ, swept
    assert len(forms) == 5


def test_a_sweep_in_which_everything_raises_says_so():
    both = ck.sweep("torch.ones(2).narrow(9, 0, n)", n=[1, 2])
    assert both.summary.startswith("Every case raises on both sides, so no results were compared.")
    assert "IndexError" in str(both) and "Every case raises" in both._repr_html_()
    one = ck.sweep("torch.ones(2).narrow_copy(0, 0, n)", n=[1, 2])
    assert one.summary.startswith("Every case raises in paddle, so no results were compared.")
    assert ck.sweep("torch.ones(2).narrow(0, 0, n)", n=[1, 9]).summary == "No case differs."


def test_silent_and_raising_differences_have_their_own_colours(painted):
    for glyphs, mine, other in (("≠=", "differs", "loud"), ("!=", "loud", "differs")):
        swept = painted(glyphs, n=[1, 2])
        for page in (swept._repr_html_(), swept[:]._repr_html_()):
            banner = page.partition("2 cases")[0]
            assert COLOURS[mine] in banner and COLOURS[other] not in banner
    copied = ck.sweep("x = torch.ones(1)\nx.expand(n)", n=[2], strict=True)
    assert copied[0].aspects == ["alias"] and copied.summary == "Every case differs silently."


@pytest.fixture(scope="module")
def spelt():
    code = "torch.ones(shape, dtype=dtype), v"
    return ck.sweep(code, dtype=["int32", "long"], shape=[(2, 3), ()], v=[1, True, 0.0, -0.0])


def test_where_takes_any_usual_spelling(spelt):
    import torch

    for name, label, spellings in [
        ("dtype", "int32", ["torch.int32", "paddle.int32", "int", torch.int32, np.int32]),
        ("dtype", "long", ["int64", torch.int64, np.dtype("int64"), int]),
        ("shape", "(2, 3)", [(2, 3), [2, 3], "2,3", "[2, 3]", torch.Size([2, 3])]),
        ("shape", "()", [[], torch.Size([])]),
        ("v", "1", [1, 1.0, "1", np.int64(1)]),
        ("v", "True", [True]),
        ("v", "0.0", [0, 0.0]),
        ("v", "-0.0", [-0.0]),
    ]:
        expected = [r.code for r in spelt if str(r.labels[name]) == label]
        for spelling in spellings:
            assert [r.code for r in spelt.where(**{name: spelling})] == expected != [], spelling


def test_where_lists_what_there_is(spelt):
    with pytest.warns(UserWarning, match="Did you mean int32"):
        mistyped = spelt.where(dtype="itn32")
    assert not mistyped and "There are: int32 and long." in str(mistyped.where(v=1))
    with pytest.raises(ck.UsageError, match="no label 'dtpye' here. Did you mean dtype.*shape"):
        spelt.where(dtpye="int32")
    with pytest.warns(UserWarning):
        assert "&lt;b&gt;" in spelt.where(dtype="<b>")._repr_html_()


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_value_that_has_no_case_gives_an_empty_result(spelt):
    gone = spelt.where(dtype="int32").where(dtype="long")
    assert not gone and "No case has dtype='long', among 8 cases: 8 same." in str(gone)
    assert not gone.where(shape=()) and not spelt.where("differs", dtype="int32")
    other = ck.known("narrow").where(op="numel")
    assert not other and "There is: narrow." in str(other)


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
