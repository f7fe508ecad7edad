import importlib
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import strategies as st

import compatkit as ck
from compatkit.explore import search, strategies
from compatkit.explore.axes import DTYPES

NARROW = "x.narrow(dim, start, length)"


def drawn(strategy, examples=200, seed=0):
    found = []
    search._find(st.fixed_dictionaries({"v": strategy}), found.append, examples, seed)
    return [each["v"] for each in found]


def test_finds_and_shrinks_the_narrow_fault_unaided():
    found = ck.search(NARROW, x=ck.tensors(), dim=(-2, 1), start=(0, 3), length=(0, 3))
    assert found.code.split("\n") == [
        "x = torch.tensor([1.0, 2.0], dtype=torch.float32)[1:]",
        "dim = 0",
        "start = 0",
        "length = 1",
        NARROW,
    ]
    assert found.case.inputs is None
    again = ck.compare(found.code).expect("value")
    assert (again["torch"].value.tolist(), again["paddle"].value.tolist()) == ([2.0], [1.0])
    assert "float32[1] offset" in str(found) and "float32[1] offset" in found._repr_html_()
    for form in (str(found), found._repr_html_()):
        assert "x = torch.tensor([1.0, 2.0], dtype=torch.float32)[1:]" in form


def test_finds_a_special_value():
    code = "torch.nn.functional.relu(x)"
    found = ck.search(code, x=ck.tensors("float32", layouts="contiguous"), examples=100)
    assert np.isnan(found.expect("value")["torch"].value).all()
    assert ck.search(code, x=ck.tensors("float32", special=False), examples=30) is None


@pytest.mark.filterwarnings("error::UserWarning")
def test_numel_over_all_dtypes():
    x = ck.tensors(dtypes="all")
    assert {each.partition("[")[0] for each in drawn(x)} == set(DTYPES)
    ck.search("x.numel()", x=x, examples=30).expect("structure")
    assert ck.search("int(x.numel())", x=x, examples=60) is None


def test_tensors_have_the_layout_and_shape_that_their_label_says():
    made = {str(each): each for each in drawn(ck.tensors("int64", size=(2, 3)))}
    codes = [
        f"x = {each.source}\nlist(x.shape), list(x.stride()), x.storage_offset(), x.tolist()"
        for each in made.values()
    ]
    layouts = set()
    for each, r in zip(made.values(), ck.compare_many(codes, ["torch", "torch"])):
        shape, strides, offset, values = r[0].value
        kind, _, layout = each.partition("]")
        layouts.add(layout := layout.strip() or "contiguous")
        assert (kind + "]", each.elements) == (f"int64{shape}", math.prod(shape))
        assert (offset > 0) == (layout == "offset")
        assert (strides[-1:] not in ([], [1])) == (layout in ("stepped", "transposed"))
        assert eval(each.numpy).tolist() == values
    assert layouts == set(strategies.LAYOUTS)


def test_given_values_fill_the_whole_tensor():
    for each in drawn(ck.tensors("int64", size=(3, 4), values=(-7, -5)), 30):
        assert set(eval(each.numpy).ravel()) <= {-7, -6, -5}


def test_a_large_tensor_is_written_out():
    x = ck.tensors("float32", shape=(30, 30), layouts="offset")
    found = ck.search("x.narrow(0, 0, 1)", x=x, examples=3).expect("value")
    assert found.case.inputs is None


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((-2, 1), {-2, -1, 0, 1}),
        ((0, 6, 3), {0, 3, 6}),
        ((0.0, 0.3, 0.1), {0.0, 0.1, 0.2, 0.3}),
        ([(2, 3), None], {(2, 3), None}),
        ([None, st.integers(1, 2)], {None, 1, 2}),
        ((False, True), {False, True}),
        (range(2), {0, 1}),
        ("mean", {"mean"}),
        (7, {7}),
    ],
)
def test_arguments_are_read_as_interact_reads_them(given, expected):
    assert set(drawn(strategies.as_strategy("a", given))) == expected


def test_silent_differences_come_first_unless_an_aspect_is_asked_for(capsys):
    options = dict(paddle="n // 0 if n < 50 else n + (n > 70)", n=(0, 99), examples=60)
    assert ck.search("n", **options).expect("value").labels == {"n": 71}
    assert ck.search("n", aspect="raises", **options).expect("raises").labels == {"n": 0}
    assert ck.search("n", aspect="dtype", **options) is None
    said = capsys.readouterr().err
    assert said.startswith("no difference in dtype found in 60 examples") and "another way" in said


def test_options_of_compare_pass_through():
    options = dict(numpy="x + 0.01", x=ck.tensors("float32", special=False), examples=15)
    assert "np.array(" in ck.search("x + 0", **options).expect("value").case.sides["numpy"]
    assert ck.search("x + 0", atol=0.1, **options) is None
    x = ck.tensors("float32", shape=[1])
    ck.search("x.expand(2, -1)", x=x, aspect="alias", examples=5).expect("alias")


def test_a_list_of_tensors():
    xs = st.lists(ck.tensors("int64", shape=[1]), max_size=3)
    found = ck.search("len(xs)", paddle="min(len(xs), 1)", xs=xs, examples=20)
    assert found.labels == {"xs": "[int64[1], int64[1]]"}
    assert found.code.count("torch.tensor([1], dtype=torch.int64)") == 2


def test_a_difference_in_building_the_input_is_not_reported():
    ck.compare("torch.tensor([1], dtype=torch.uint32)").expect("differs")
    with pytest.warns(UserWarning, match="could not be built alike, such as x = uint32"):
        assert ck.search("x", x=ck.tensors(["uint32", "int64"]), examples=30) is None
    with pytest.raises(ck.UsageError, match="nothing was checked.*building the inputs"):
        ck.search("x", x=ck.tensors("uint32", shape=[2]), examples=5)


@pytest.mark.filterwarnings("ignore:.*were inconclusive")
def test_a_difference_that_a_fresh_process_does_not_show_is_not_reported():
    # In a batch, the first case leaves an entry in NumPy's table for the others to find.
    leaky = "first = np.typecodes.get('mine', n)\nnp.typecodes.update(mine=first)\nfirst"
    in_batch = ck.compare_many(["0", "1"], paddle=[f"n = {n}\n{leaky}" for n in (0, 1)])
    assert in_batch[1].verdict != "same"
    assert ck.search("n", paddle=leaky, n=(0, 3)) is None


@pytest.mark.parametrize(
    ("code", "options", "cause"),
    [
        ("x.narrow(9, 0, 1)", {}, "both raise .*IndexError"),
        ("x.nrrow(0)", {}, "nrrow"),
        ("x + y", {}, "NameError"),
        ("torch.relu(x)", {"aspect": "value"}, "lacks an API"),
    ],
)
def test_none_is_never_the_answer_when_nothing_was_checked(code, options, cause):
    with pytest.raises(ck.UsageError, match=f"nothing was checked.*{cause}"):
        ck.search(code, x=ck.tensors("float32"), examples=10, **options)


def test_a_crash_is_found_and_shrunk():
    crash = "import os\nos.abort() if n > 4 else n"
    assert ck.search("n", paddle=crash, n=(0, 9)).expect("crash").labels == {"n": 5}


def test_hangs_end_the_search_early(monkeypatch):
    monkeypatch.setattr(search, "_PATIENCE", 0.6)
    with pytest.raises(ck.UsageError, match="gave up after 2 of 100 examples"):
        ck.search("while n: pass", n=(1, 100), timeout=0.3)


def test_the_examples_depend_on_the_seed_alone(tmp_path, monkeypatch):
    numbers = st.integers(0, 10**6)
    before = drawn(numbers, 100)
    (tmp_path / "many_constants.py").write_text(f"NUMBERS = {list(range(500, 900))}")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("many_constants")
    assert drawn(numbers, 100) == before != drawn(numbers, 100, seed=1)


def test_no_folder_is_left_behind(tmp_path):
    script = (
        "import compatkit as ck, hypothesis.strategies as st\n"
        "r = ck.search('len(s)', ['numpy', 'numpy'], s=st.text('ab') | st.from_regex('c+'), "
        "examples=10)\nassert r is None"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ck.search("1"), "needs a name"),
        (lambda: ck.search("n", n=(0, 1), max_examples=5), "does not use the name 'max_examples'"),
        (lambda: ck.search("n", n=(3, 2)), r"write n=\[\(3, 2\)\]"),
        (lambda: ck.search("n", n=[]), "no values"),
        (lambda: ck.search("n", n=st.nothing()), "no inputs can be generated"),
        (lambda: ck.search("n", n=ck.tensors), "call it"),
        (lambda: ck.search("n", n=1, aspect="values"), "unknown aspect"),
        (lambda: ck.search("n", n=1, examples=0), "examples must be"),
        (lambda: ck.tensors("float33"), "float32"),
        (lambda: ck.tensors(layouts=["sliced"]), "stepped"),
        (lambda: ck.tensors(rank=(2, 1)), "rank must be"),
        (lambda: ck.tensors(shape=[1000, 1000]), "too many"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ck.UsageError, match=message):
        call()
