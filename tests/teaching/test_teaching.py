"""Quizzes, exercises and `%%answer`: in Python, in a shell, and in real JupyterLab."""

import jupyterlab_driver as lab
import nbformat
import numpy as np
import pytest
from IPython.core.error import UsageError as MagicError
from IPython.core.interactiveshell import InteractiveShell
from playwright.sync_api import expect

import compatkit as ck

NARROW = "torch.arange(6)[2:].narrow(0, 0, 2)"
GUESSED = "This may be the wrong exercise"


@pytest.mark.parametrize(
    ("code", "answers"),
    [
        ("torch.ones(1)", ["Same result"]),
        ("torch.ones(1).repeat(-1)", ["Both raise"]),
        ("torch.ones(2, 2).repeat(2)", ["Only torch raises"]),
        ("torch.ones(1).narrow_copy(0, 0, 1)", ["Only paddle raises"]),
        ("torch.ones(2).numel()", ["Another kind of result"]),
        ("torch.arange(6).split(2)", ["Another shape", "Another kind of result"]),
        ("torch.ones(2)\n# --- paddle\npaddle.zeros(3)", ["Other values", "Another shape"]),
        ("t = torch.ones(2, 2).repeat(2)\ntorch.ones(1).repeat(-1)", ["Both raise"]),
        ("undefined", []),
    ],
)
def test_a_quiz_accepts_all_that_is_true_of_the_run(code, answers):
    quiz = ck.quiz(code)
    assert not quiz.feedback.value
    assert [choice for choice in quiz.buttons if quiz.answer(choice)] == answers


def test_a_quiz_runs_its_own_choices():
    listed = ck.quiz(NARROW, choices=["same", "[0, 1]", [2, 3], "[0]", "Other values", "raises"])
    assert list(listed.buttons)[::5] == ["Same result", "Only paddle raises"]
    assert listed.answers == ["[0, 1]", "Other values"]
    worded = {"low": lambda r: r["paddle"].value[0] == 0, "high": [2, 3], "apart": "differs"}
    assert ck.quiz(NARROW, choices=worded).answers == ["low", "apart"]
    assert ck.quiz(NARROW, choices=["same", "dtype"]).answers == ["None of these"]
    digits = ck.quiz("torch.tensor(2.0).log()", choices=[0.693, 0.694, 1.0, np.nan])
    assert digits.answers == ["0.693"]
    assert ck.quiz("torch.ones(1).narrow_copy(0, 0, 1)", choices=[None, "missing"]).answers == [
        "missing"
    ]


@pytest.mark.parametrize(
    ("code", "right", "wrong"),
    [
        ("torch.tensor(0.104)", ["0.1", "0.10"], ["0.100", "0.0"]),
        ("torch.tensor(0.125)", ["0.13", "0.12"], ["0.120"]),
        ("torch.tensor(1.00001)", ["1.000"], ["1", "1.0"]),
        ("torch.tensor(1e20)", ["1e20"], ["1.1e20", "inf"]),
        ("torch.tensor([0.0, -1.0]) / 0", ["[nan, -inf]"], ["[nan, inf]", "[0.5, 0.5]"]),
        ("torch.tensor([0.1 + 0.2j])", ["[0.1+0.2j]"], ["[0.1-0.2j]"]),
        ("{'a': torch.ones(2) / 3}", ["{'a': [0.33, 0.33]}"], ["{'a': [1, 1]}", "0"]),
        ("x = torch.ones(2)\ny = x * 2", ["[2, 2]"], ["[1, 1]"]),
    ],
)
def test_a_value_is_marked_as_it_is_written(code, right, wrong):
    assert ck.quiz(code, choices=[*right, *wrong]).answers == right


def test_a_quiz_speaks_of_paddle_among_three_targets():
    three = {"targets": ["torch", "torch", "paddle"]}
    assert ck.quiz("torch.arange(5).chunk(2)", **three).answers == ["Only paddle raises"]
    assert ck.quiz(NARROW, choices=[[0, 1], [2, 3]], **three).answers == ["[0, 1]"]


@pytest.mark.parametrize("choices", ["same", ["same"], ["same", "It wraps"], ["same", len], 3])
def test_a_quiz_refuses_choices_that_it_cannot_run(choices):
    with pytest.raises(ck.UsageError, match="choices="):
        ck.quiz("1", choices=choices)


def test_an_exercise_shows_the_first_input_that_fails():
    exercise = ck.exercise("torch.arange(n).split(2)", n=[4, 6, 8])
    assert exercise.check("paddle.arange(n).split(2)").failure.labels == {"n": 6}
    assert exercise.check("paddle.compat.split(paddle.arange(n), 2)").passed


def test_no_answer_is_not_a_right_answer():
    for code in ("torch.ones(n).numel()", "count = torch.ones(n).numel()"):
        exercise = ck.exercise(code, n=[3])
        for answer in ("", "# n", "pass", "import paddle", "oops", "x = (", "exit()", "print()"):
            assert not exercise.check(answer).passed, answer


OWN = "class M({0}.nn.Module):\n    def __init__(self):\n        super().__init__()\n"
OWN += "        self.w = {0}.nn.Parameter({0}.ones(n))\n{1} = M()\n{1}.w.detach() * 2"
ANSWERS = {
    "x = torch.arange(n)\ny = x * 2": (
        ["y = paddle.arange(n)\nx = y + y", "paddle.arange(n) * 2", "n = paddle.arange(n) * 2"],
        ["y = paddle.arange(n) * 2\nz = y + 1", "x = paddle.arange(n)"],
    ),
    "x = torch.arange(n)\nlow = x.min()\nhigh = x.max()": (
        ["t = paddle.arange(n)\na = t.min()\nb = t.max()", "t = paddle.arange(n)\nt[0], t[-1]"],
        ["t = paddle.arange(n)\nhigh = t.min()\nlow = t.max()", "paddle.arange(n).max()"],
    ),
    "x = torch.arange(n)\nx * 2": (
        ["x = paddle.ones(n).long()\nx = paddle.arange(n) * 2", "t = paddle.arange(n)\nt.add_(t)"],
        ["t = paddle.arange(n) * 2\nout = t + 1", "x = paddle.arange(n)\nx.add_(x)"],
    ),
    "v = torch.zeros(n)\nv[:2].fill_(1)": (
        ["w = paddle.zeros(n)\nw[:2].fill_(1)"],
        ["w = paddle.zeros(n)\nw[:2].clone().fill_(1)"],
    ),
    "x = torch.arange(n)\nprint(x.sum())": (
        ["print(paddle.arange(n).sum())"],
        ["x = paddle.arange(n)\nprint(x.max())"],
    ),
    "x = torch.ones(n, requires_grad=True)\n(x * x).sum().backward()": (
        ["t = paddle.ones(n, requires_grad=True)\n(2 * t).sum().backward()"],
        ["t = paddle.ones(n, requires_grad=True)\nt.sum().backward()"],
    ),
    OWN.format("torch", "model"): ([OWN.format("paddle", "net")], []),
}


@pytest.mark.parametrize("code", ANSWERS, ids=range(len(ANSWERS)))
def test_an_answer_is_judged_by_its_results_and_not_its_names(code):
    exercise, (right, wrong) = ck.exercise(code, n=[3]), ANSWERS[code]
    assert [each for each in (*right, *wrong) if exercise.check(each).passed] == right


def test_an_answer_leaves_the_inputs_as_the_reference_does():
    inputs, answers = {"x": np.ones(2, "float32")}, ["x + 1", "x.add_(x)\nx", "x = x + 1\nx"]
    pure, in_place = (ck.exercise(c, inputs=inputs) for c in ("x + 1", "x.add_(1)\nx"))
    assert [pure.check(each).passed for each in answers] == [True, False, True]
    assert [in_place.check(each).passed for each in answers[:2]] == [False, True]


@pytest.mark.parametrize("code", ["x = torch.tensor(p)\nx.relu()", "torch.tensor(p).relu()"])
def test_gradients_are_compared_under_any_name(code):
    exercise = ck.exercise(code, p=[[1.0, -2.0]], grad=True)
    start = "t = paddle.tensor(p)\nx = paddle.zeros(2)\n"
    assert exercise.check(start + "paddle.maximum(t, x)").passed
    assert exercise.check("paddle.tensor(p).clip(0)").passed
    assert exercise.check(start + "t.detach().clip(0) + 0 * t").failure.aspects == ["grad"]


def test_a_check_stops_at_the_first_hang():
    exercise = ck.exercise("torch.ones(n)", n=[1, 2, 3, 4], timeout=1.5)
    attempt = exercise.check("while n > 1:\n    pass\npaddle.zeros(n)")
    assert [each.aspects for each in attempt.comparisons] == [["value"], ["hang"]]
    assert attempt.failure.labels == {"n": 2} and "did not finish" in attempt.title()


def test_hints_and_a_solution_from_a_file_are_folded_away(tmp_path):
    (tmp_path / "key.py").write_text("int(paddle.ones(n).numel())")
    exercise = ck.exercise(
        "torch.ones(n).numel()", "Count.", "0", tmp_path / "key.py", hints="Try <int>.", n=[2]
    )
    assert "The starting code. Not yet" in str(exercise) and "A solution. Passed" in str(exercise)
    shown, _, folded = exercise._repr_html_().partition("<details>")
    for secret in ("Try &lt;int&gt;.", "int(paddle"):
        assert secret in folded and secret not in shown + str(exercise)
    assert ck.exercise("torch.ones(hints)", hints=[2]).check("paddle.ones(hints)").passed
    with pytest.raises(ck.UsageError, match="hints="):
        ck.exercise("1", hints=3)


@pytest.mark.parametrize(
    ("keywords", "names", "values"),
    [
        ({}, "`paddle` and `np`", []),
        (
            {"a": [[2, 1], [0]]},
            "`a`, `paddle` and `np`",
            ["It is checked with each of these values:", "• a is [2, 1] or [0]"],
        ),
        (
            {"a": [1, 2, 3], "b": [4, 5], "timeout": 9},
            "`a`, `b`, `paddle` and `np`",
            [
                "It is checked with every combination of these values:",
                "• a is 1, 2 or 3",
                "• b is 4 or 5",
            ],
        ),
        (
            {"inputs": {"a": np.ones(2), "b": np.ones((9, 9)), "c": 3, "d": "sum"}},
            "`a`, `b`, `c`, `d`, `paddle` and `np`",
            [
                "It is checked with these values:",
                "• a is the tensor [1.0, 1.0]",
                "• b is a tensor of shape [9, 9]",
                "• c is 3",
                "• d is 'sum'",
            ],
        ),
    ],
)
def test_an_exercise_says_which_variables_an_answer_may_use(keywords, names, values):
    given = [name for name in "abcd" if f"`{name}`" in names]
    exercise = ck.exercise(f"made = 1\n[made, {', '.join(given)}]", **keywords)
    rule = (
        f"Your answer may use {names}, but no other variable from the torch code or the notebook."
    )
    assert str(exercise).split("\n")[3:] == [rule, *values]
    assert "<code>np</code>, but no" in exercise._repr_html_().partition("<details>")[0]
    assert exercise.check(f"paddle.ones, np.ones\n[1, {', '.join(given)}]").passed
    assert rule in str(exercise.check("made")) and rule not in str(exercise.check("1 / 0"))


def test_a_task_and_its_hints_are_shown_word_for_word():
    """A translation finds them in the stored outputs."""
    task, hint = "Count the elements, " * 20 + "please.", "Use an int, " * 20 + "please."
    exercise = ck.exercise("1", task, hints=hint)
    assert task in str(exercise)
    assert task in exercise._repr_html_() and hint in exercise._repr_html_()


@pytest.fixture
def shell():
    made = InteractiveShell.instance()
    made.run_line_magic("load_ext", "compatkit")
    yield made
    InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("t = 1\n\npaddle.onse(a, b)", ["stops at line 4", "line 4, in &lt;module&gt;"]),
        ("\nif a:\nt = 1", ["stops at line 4", "statement on line 3"]),
        ("paddle.ones(a, c)", ["stops at line 2", "may use <code>a</code>, <code>b</code>"]),
    ],
)
def test_an_error_is_at_the_line_that_the_editor_shows(shell, cell, words):
    ck.exercise("torch.ones(a, b, d)", a=[1], b=[2], d=[3])
    shown = shell.run_cell_magic("answer", "", cell)._repr_html_()
    assert [each for each in words if each in shown] == words


def test_without_a_saved_notebook_an_answer_says_which_exercise_it_took(shell):
    with pytest.raises(MagicError, match="no exercise has been run"):
        shell.run_cell_magic("answer", "", "1")
    shell.user_ns["first"] = ck.exercise("torch.ones(1)", "Ones.")
    alone = shell.run_cell_magic("answer", "", "paddle.ones(1)")
    assert alone.passed and "against: Ones." in str(alone) and GUESSED not in str(alone)
    ck.exercise("torch.zeros(1)", "Zeros.")
    latest = str(shell.run_cell_magic("answer", "", "paddle.ones(1)"))
    assert "Not yet" in latest and "against: Zeros." in latest and GUESSED in latest
    assert shell.run_cell_magic("answer", "first", "paddle.ones(1)").passed
    with pytest.raises(MagicError, match="no variable that holds an exercise"):
        shell.run_cell_magic("answer", "frist", "paddle.ones(1)")


def in_cell(shell, cell_id, source):
    """Runs a cell as JupyterLab does, with its id."""
    shell.parent_header = {"metadata": {"cellId": cell_id}}
    return shell.run_cell(source, store_history=False)


def task(n):
    return f"import compatkit as ck\nck.exercise('torch.ones({n})', 'Make {n}.')"


def taken(shell, cell_id):
    """The task that an answer's cell is checked against, and whether that is called a guess."""
    attempt = in_cell(shell, cell_id, "%%answer\n0").result
    return attempt.remarks[0].removeprefix("Checked against: "), GUESSED in str(attempt)


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a notebook into the folder of a kernel that was started for first.ipynb."""
    monkeypatch.setenv("JPY_SESSION_NAME", str(tmp_path / "first.ipynb"))

    def write(name, **sources):
        cells = [nbformat.v4.new_code_cell(source, id=key) for key, source in sources.items()]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / f"{name}.ipynb")

    return write


def test_an_unsaved_cell_stays_with_its_exercise_until_another_is_run_just_before(shell, save):
    for n in (1, 2):
        in_cell(shell, f"t{n}", task(n))
        assert taken(shell, f"a{n}") == (f"Make {n}.", True)
    assert taken(shell, "a1") == ("Make 1.", True)
    in_cell(shell, "t2", task(2))
    assert taken(shell, "a1") == ("Make 2.", True)


def test_a_notebook_is_known_by_its_cells_and_not_its_name(shell, save, tmp_path, capsys):
    save("renamed", t1=task(1), a1="", t2=task(2), a2="")
    save("first", t1=task(8), t2=task(9), a1="", a2="")  # another lesson, with the same ids
    (tmp_path / "broken.ipynb").write_text("{")
    in_cell(shell, "t1", task(1))
    assert not in_cell(shell, "a2", "%%answer\n0").success
    assert "the exercise above has not been run" in capsys.readouterr().err
    in_cell(shell, "t2", task(2))
    assert taken(shell, "a1") == ("Make 1.", False)
    save("copy", t1=task(1), a1="", t2=task(2), a2="")
    assert taken(shell, "a1") == ("Make 1.", False)
    save("copy", t1=task(1), t2=task(2), a1="", a2="")
    assert taken(shell, "a1") == ("Make 1.", True)
    assert taken(shell, "a2") == ("Make 2.", False)
    in_cell(shell, "unsaved", task(3))
    assert taken(shell, "a2") == ("Make 3.", True)


CELLS = {
    "load": "%load_ext compatkit\nimport compatkit as ck",
    "quiz": f"ck.quiz({NARROW!r}, why='It forgets the offset.', choices=['[2, 3]', '[0, 1]'])",
    "count": "ck.exercise('torch.ones(n).numel()', 'Count.', hints=['Make it an int.'], n=[1, 2], "
    "timeout=2)",
    "count-answer": "%%answer\npaddle.ones(n).numel()",
    "double": "ck.exercise('torch.ones(n) * 2', 'Double.', n=[1])",
    "double-answer": "%%answer\npaddle.ones(n) + 1",
}


@pytest.fixture(scope="module")
def opened(chromium, tmp_path_factory):
    path = tmp_path_factory.mktemp("lab") / "t.ipynb"
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS.values()]
    kernel = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    with lab.server(path.parent) as details:
        page = lab.open_notebook(chromium, details, path.name, height=3000)
        page.wait_for_function(
            "jupyterapp.shell.currentWidget.sessionContext.session?.kernel?.status == 'idle'"
        )
        run(page, "load")
        yield page, path
        page.close()


def cell(page, name):
    return page.locator(".jp-CodeCell").nth(list(CELLS).index(name))


def run(page, name, typed=None):
    """As a student does, with Shift+Enter. Gives the cell's output."""
    editor = cell(page, name).locator(".cm-content")
    editor.fill(typed) if typed else editor.click()
    editor.press("Shift+Enter")
    return cell(page, name).locator(".jp-OutputArea")


def shows(output, text):
    expect(output).to_contain_text(text, timeout=60_000, use_inner_text=True)


def test_a_quiz_gives_the_answer_and_the_reason_after_a_click(opened):
    shown = run(opened[0], "quiz")
    shows(shown, "Predict")
    expect(shown.get_by_role("button", name="[")).to_have_count(2)
    assert "offset" not in shown.inner_text() and "differs" not in shown.inner_text()
    shown.get_by_role("button", name="[2, 3]").click()
    shows(shown, "Not quite. You said: [2, 3]. Answer: [0, 1].")
    shows(shown, "It forgets the offset.")
    shown.get_by_role("button", name="[0, 1]").click()
    shows(shown, "Right.")


def test_an_answer_is_checked_against_the_exercise_above_and_is_kept(opened):
    page, path = opened
    exercise = run(page, "count")
    shows(exercise, "Hint 1")
    assert "Make it an int." not in exercise.inner_text()
    exercise.get_by_text("Hint 1").click()
    shows(exercise, "Make it an int.")
    shows(run(page, "double-answer"), "the exercise above has not been run")
    shows(run(page, "double"), "Double.")
    shows(run(page, "count-answer"), "Not yet: it matches on 0 of 2.")
    shows(run(page, "count-answer", "%%answer\nt = 1\npaddle.onse(n)"), "stops at line 3")
    endless = "%%answer\nwhile n: pass"
    shows(run(page, "count-answer", endless), "did not finish, so the check stopped")
    expect(
        cell(page, "count-answer").locator(".cm-line > span").get_by_text("while")
    ).to_be_visible()
    answer = "%%answer\nmine = int(paddle.ones(n).numel())"
    shown = run(page, "count-answer", answer)
    shows(shown, "Passed")
    assert "against: Count." in shown.inner_text() and GUESSED not in shown.inner_text()
    shows(run(page, "double-answer"), "Passed")

    shows(run(page, "count"), "Hint 1")
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.reload()
    shows(cell(page, "count-answer"), "mine = int(paddle.ones(n).numel())")
    shows(cell(page, "count-answer"), "Passed: it matches torch on 2 inputs of 2.")
    shows(cell(page, "count").locator(".jp-OutputArea"), "Hint 1")
    assert nbformat.read(path, 4).cells[3].source == answer


def test_an_answer_finds_its_exercise_after_the_notebook_is_renamed(opened):
    page, path = opened
    shows(run(page, "count"), "Count.")
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.evaluate("jupyterapp.shell.currentWidget.context.rename('mine.ipynb')")
    assert not path.exists()
    shows(run(page, "double"), "Double.")
    page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
    shown = run(page, "count-answer", "%%answer\nint(paddle.ones(n).numel())")
    shows(shown, "Checked against")
    assert shown.inner_text().endswith("2 inputs of 2.\nChecked against: Count.")

    (path.parent / "away").mkdir()
    page.evaluate("jupyterapp.serviceManager.contents.rename('mine.ipynb', 'away/mine.ipynb')")
    shows(run(page, "count-answer"), GUESSED)
