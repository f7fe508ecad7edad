"""The widgets' logic, in the kernel. test_browser.py drives them in JupyterLab."""

import copy
import re

import ipywidgets
import pytest
from IPython.core.interactiveshell import InteractiveShell

import compatkit as ck
from compatkit.views.saving import before_save

OFFSET = "torch.arange(6)[skip:].narrow(0, 0, length)"


def test_the_view_and_the_snippet_follow_the_controls():
    explorer = ck.explore(OFFSET, skip=(0, 1), length=(0, 4))
    assert explorer.comparison.verdict == "same"
    explorer.set(skip=1, length=3)
    assert (
        "differs silently" in explorer.view.value
        and "skip = 1\nlength = 3" in explorer.snippet.value
    )
    ck.compare(explorer.comparison.code).expect("value")


def test_the_static_forms_can_stand_alone(monkeypatch):
    explorer = ck.explore(OFFSET, skip=(0, 1), length=(0, 4))
    assert len(explorer._repr_mimebundle_()) == 3
    monkeypatch.setenv("COMPATKIT_WIDGETS", "0")
    assert list(explorer._repr_mimebundle_()) == ["text/plain", "text/html"]


def test_kinds_of_control():
    explorer = ck.explore(
        "shape, flag, pick, x", shape=(2, 3), flag=True, pick=[None, (1, 2)], x=(0.0, 1.0)
    )
    kinds = [type(widget).__name__ for widget in explorer.controls.values()]
    assert kinds == ["Text", "Checkbox", "Dropdown", "FloatSlider"]
    explorer.set(shape=(4,), flag=False, pick=(1, 2), x=0.25)
    assert explorer.comparison["paddle"].value == ((4,), False, (1, 2), 0.25)
    explorer.controls["shape"].value = "two"
    assert "takes sizes" in explorer.wait().view.value


@pytest.mark.parametrize(
    ("code", "given", "kind", "first"),
    [
        ("torch.ones(v)", (1, 5), "IntSlider", 3),
        ("torch.ones(v)", (0, 1, 2, 3), "Dropdown", 0),
        ("torch.ones(2, 2).repeat(v)", (1, 2), "IntSlider", 1),  # torch raises: a lesson
        ("torch.ones(v)", (4, 4), "Text", (4, 4)),
        ("torch.ones(v)", (5, 2), "Text", (5, 2)),
        ("torch.ones(4).narrow(0, 0, v)", (2, 2), "IntSlider", 2),
        ("torch.nn.functional.pad(torch.ones(2, 2), v)", (1, 2), "Text", (1, 2)),
        ("torch.nn.functional.pad(torch.ones(2, 2), v)", (1, 2, -1, 4), "Text", (1, 2, -1, 4)),
        ("torch.tensor(v)", (0.5, 0.5, 0.5), "Text", (0.5, 0.5, 0.5)),
    ],
)
def test_a_tuple_is_a_range_a_menu_or_one_value(code, given, kind, first):
    explorer = ck.explore(code, v=given)
    assert type(explorer.controls["v"]).__name__ == kind
    assert f"v = {first}\n" in explorer.comparison.code


def test_a_range_that_runs_backwards_is_refused():
    with pytest.raises(ck.UsageError, match=r"no control can be made from n=\(3, 1\)"):
        ck.explore("torch.ones(4).narrow(0, 0, n)", n=(3, 1))


def test_no_old_result_stands_beside_a_refused_value():
    explorer = ck.explore(OFFSET + ", shape", skip=[0, 1], length=2, shape=(1,)).set(skip=1)
    explorer.controls["shape"].value = "two"
    explorer.fix_button.click()
    assert "takes sizes" in explorer.wait().html_form() and "takes sizes" in str(explorer)
    assert "narrow" not in explorer.html_form()
    with pytest.raises(ck.UsageError, match="length cannot be"):
        explorer.set(shape=(2,), skip=0, length="long")
    assert explorer.wait().comparison.verdict == "same"


def test_a_search_does_not_take_back_a_control_that_the_user_moved():
    explorer = ck.explore(OFFSET, skip=(0, 1), length=(0, 4))
    explorer.status.observe(lambda _: setattr(explorer.controls["length"], "value", 4), "value")
    assert explorer.find_difference().comparison.labels == {"skip": 0, "length": 4}
    assert not explorer.status.value


def test_saving_touches_no_widget_but_ours():
    theirs = {"data": {**ipywidgets.HTML()._repr_mimebundle_(), "text/html": "<b>theirs</b>"}}
    ours = {"data": ck.playground()._repr_mimebundle_()}
    cell = {"outputs": [copy.deepcopy(theirs), ours, {"text": "printed"}]}
    before_save({"type": "notebook", "content": {"cells": [{}, cell]}})
    assert cell["outputs"] == [theirs, ours, {"text": "printed"}]
    assert list(ours["data"]) == ["text/plain", "text/html"]


def test_the_last_position_wins():
    explorer = ck.explore("torch.tensor(n)", n=(0, 200))
    for n in range(200):
        explorer.controls["n"].value = n
    assert explorer.wait().comparison["paddle"].value == 199


def test_a_hang_does_not_hold_up_the_next_position():
    explorer = ck.explore("while n == 1:\n    pass\nn", n=(0, 4), timeout=3600)
    explorer.controls["n"].value = 1
    with pytest.raises(TimeoutError):
        explorer.wait(0.5)
    assert explorer.set(n=3).comparison["torch"].value == 3


def test_positions_share_a_worker_until_one_changes_it():
    code = "import os\nif n == 9:\n    os.environ['Z'] = '1'\nos.getpid(), 'Z' in os.environ"
    explorer = ck.explore(code, n=(0, 10))
    pids, marked = zip(*(explorer.set(n=n).comparison["paddle"].value for n in range(11)))
    assert marked == tuple(n == 9 for n in range(11))
    assert len(set(pids[:9])) < 9 and pids[10] not in pids[:10]


def test_a_slow_position_after_a_quick_one_is_no_hang():
    explorer = ck.explore("import time\ntime.sleep(n)\ntorch.ones(1)", n=[0, 0.7])
    assert explorer.set(n=0).set(n=0.7).comparison.verdict == "same"


def test_the_pickers_choose_targets_and_devices():
    explorer = ck.explore("torch.ones(n)", n=(1, 3))
    kind, device = explorer.pickers.pairs[1]
    kind.value, device.value = ck.Target("torch"), "gpu"
    assert explorer.wait().comparison[1].target == "torch@gpu"


def test_find_a_difference():
    explorer = ck.explore(OFFSET, skip=(0, 1), length=(0, 4)).find_difference()
    assert explorer.controls["skip"].value == 1 and explorer.comparison.aspects == ["value"]
    explorer.fix_button.click()
    assert "verified by running" in explorer.wait().view.value
    agreeing = ck.explore("torch.ones(n)", n=(0, 4)).find_difference()
    assert agreeing.status.value == "No difference in 5 positions."


def test_the_playground():
    playground = ck.playground("torch.ones(2).numel()")
    assert playground.comparison.aspects == ["structure"]
    playground.editor.value += "\n# --- paddle\nint(paddle.ones(2).numel())"
    playground.run_button.click()
    assert playground.wait().comparison.verdict == "same"


def test_every_widget_carries_static_html_and_its_whole_text():
    for widget in (
        ck.sweep("torch.ones(n)", n=range(30)),
        ck.explore(OFFSET, skip=(0, 2), length=(0, 4)),
        ck.playground(),
    ):
        bundle = widget._repr_mimebundle_()
        text = bundle["text/plain"]
        if isinstance(widget, ck.Results):
            assert re.findall(r"(?m)^(?:n ?= ?)?(\d+) +[=≠!]", text) == list(map(str, range(30)))
        else:
            assert str(widget.comparison) in text
        assert "<table" in bundle["text/html"] and len(bundle) == 3


def test_an_explorer_advises_no_call_on_a_result_that_the_reader_lacks():
    shown = ck.explore("torch.arange(99)[skip:].narrow(0, 0, 90)", skip=[1]).view.value
    assert "<img" in shown and "ck.slices" not in shown and "--fix" not in shown


@pytest.fixture
def notebook():
    shell = InteractiveShell.instance()
    shell.run_cell("k, n, x = 2, (_ for _ in ()), 'unused'\ndef scaled(t):\n    return t * k")
    yield shell
    InteractiveShell.clear_instance()


def on_torch(record):
    return record["torch"].value.tolist()


def test_every_tool_for_a_snippet_sees_the_notebooks_variables(notebook):
    code = "scaled(torch.ones(n)) + k"
    assert [on_torch(each) for each in ck.sweep(code, n=[1, 2])] == [[4], [4, 4]]
    assert on_torch(ck.explore(code, n=(1, 3)).set(n=3).comparison) == [4, 4, 4]
    assert on_torch(ck.playground("scaled(torch.ones(k))").comparison) == [2, 2]
    assert ck.plot("scaled(x)", x=[1.0, 3.0]).curves["result"].values["paddle"].tolist() == [2, 6]
    assert on_torch(ck.memory("x[k:]", x=4)) == [2, 3]
    assert ck.origins("x.split(k)", x=6).verdict == "differs"
    assert ck.search("torch.arange(n).split(k)", n=[6], examples=3).verdict == "differs"
    assert ck.quiz("scaled(torch.ones(k))", choices=[[1, 1], [2, 2]]).answers == ["[2, 2]"]


def test_axes_and_inputs_win_over_the_notebooks_variables(notebook):
    code = "scaled(torch.ones(n)) + k"
    assert on_torch(ck.sweep(code, n=[1], k=[5])[0]) == [10]
    assert on_torch(ck.sweep(code, n=[1], inputs={"k": 7})[0]) == [14]
    assert on_torch(ck.plot("scaled(k)", k=[3.0])) == [9]


def test_compare_and_an_exercises_answer_see_no_variable_of_the_notebook(notebook):
    assert ck.compare("torch.ones(k)").verdict == "inconclusive"
    exercise = ck.exercise("torch.ones(2) * m", "Make two of m.", m=[1, 2])
    assert exercise.check("paddle.ones([2]) * m").passed
    assert "NameError" in str(exercise.check("paddle.ones([k]) * m"))


def test_outside_a_notebook_a_free_name_stays_undefined():
    assert ck.sweep("torch.ones(n) * k", n=[1])[0]["torch"].error["type"] == "NameError"
