"""The notebook that `compatkit new` writes for an API."""

import ast
import re
from pathlib import Path

import nbformat
import pytest

import compatkit as ck
from compatkit.cli import main
from compatkit.course.starter import notebook
from compatkit.knowledge import shipped


def cells_of(api):
    made = nbformat.reads(notebook(ck.known(api)), 4)
    nbformat.validate(made)
    return made.cells


def code_of(api):
    return [cell.source for cell in cells_of(api) if cell.cell_type == "code"]


@pytest.mark.parametrize(
    ("api", "call"),
    [
        ("F.interpolate", "interpolate(x, scale_factor=2.1)"),
        ("nn.LSTM", "torch.nn.LSTM(2, 1)"),
        ("torch.ones_like", "torch.ones_like("),
    ],
)
def test_a_new_notebook_opens_with_its_simplest_example_and_ends_with_the_card(api, call):
    setup, first, *_, last = code_of(api)
    assert setup == "%load_ext compatkit\nimport compatkit as ck"
    assert first.startswith("%%compare") and call in first
    assert last.startswith("ck.known(")


def test_an_api_with_no_finding_opens_with_a_call_that_runs():
    names = shipped.names()
    api = next(
        each for each in names if "exercise" in names[each] and not ck.known(f"torch.{each}")
    )
    result = ck.compare(code_of(f"torch.{api}")[1].removeprefix("%%compare\n"))
    assert result.verdict == "same" and not result[0].error


def test_no_notebook_defines_a_helper_twice():
    counts = []
    for api in ["F.interpolate", *(f"torch.{each}" for each in list(shipped.names())[::10])]:
        code = "\n".join(each for each in code_of(api) if not each.startswith("%%"))
        names = re.findall(r"(?m)^(?:def|class) (\w+)", code)
        assert len(names) == len(set(names)), api
        counts.append(len(names))
    assert counts[0] and sum(map(bool, counts)) > 20


def test_a_long_helper_is_collapsed_and_every_example_matches_with_it():
    cells = [cell for cell in cells_of("F.interpolate") if cell.cell_type == "code"]
    (long,) = (cell for cell in cells if cell.source.count("\n") > 20)
    assert long.metadata.jupyter.source_hidden
    helpers = ast.literal_eval(ast.parse(long.source).body[0].value)
    assert "\n".join(cell.source for cell in cells).count("def torch_interpolate(") == 1
    users = [cell.source for cell in cells[cells.index(long) :] if "helpers +" in cell.source]
    assert [eval(each, {"ck": ck, "helpers": helpers}).verdict for each in users] == ["same"] * 5


@pytest.mark.parametrize("api", ["F.relu", "nn.LSTM", "optim.RMSprop"])
def test_a_new_notebook_passes_nbval_until_it_is_spoilt(api, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert main(["new", api, "-o", "lesson"]) == 0
    recorded = Path("lesson.ipynb").read_text()
    assert "differs silently: paddle gives other values" in recorded
    assert "same: torch and the paddle rewrite agree" in recorded and "Not yet" in recorded
    spoilt = nbformat.reads(recorded, 4)
    cells = [cell for cell in spoilt.cells if cell.source.startswith("%%")]
    for cell in cells:  # the verdict stays, and the values are wrong
        data = cell.outputs[-1].data
        data["text/plain"] = re.sub(r"\d", "7", data["text/plain"])
    nbformat.write(spoilt, "spoilt.ipynb")
    assert main(["check", "."]) == 1
    assert re.findall(r"(?m)^FAILED (\w+)", capfd.readouterr().out) == ["spoilt"] * len(cells)
    assert main(["new", api, "-o", "lesson"]) == 2 and Path("lesson.ipynb").read_text() == recorded


def test_a_new_notebook_needs_a_real_api(tmp_path, capsys):
    assert main(["new", "narow", "-o", str(tmp_path / "n")]) == 2
    assert "narrow" in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "api", ["Tensor.narrow", "isreal", "nn.Linear", "optim.lr_scheduler.StepLR"]
)
def test_no_constant_passes_a_generated_exercise(api):
    code, axis = ck.known(f"torch.{api}").card.name["exercise"]
    axes = eval(f"dict({axis})")
    first, second = ck.sweep(code, ["torch", "torch"], **axes)
    assert first[0].result != second[0].result
