"""The course as files: its index and links, its quizzes and exercises, and the copy."""

import re
from pathlib import Path

import nbformat
import numpy as np
import pytest

import compatkit as ck
from compatkit import SOLUTIONS
from compatkit.course.files import copy_course, find
from compatkit.course.outputs import may_hold_input

COURSE = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = find([COURSE])


def links(path):
    prose = (cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    return {
        (path.parent / link).resolve() for link in re.findall(r"\]\(([^:)#]+)\)", "".join(prose))
    }


def test_the_index_lists_every_notebook_and_every_link_leads_somewhere():
    assert links(COURSE / "index.ipynb") | {COURSE / "index.ipynb"} >= set(NOTEBOOKS)
    assert not [link for path in NOTEBOOKS for link in links(path) if not link.exists()]


def summary(path):
    return "".join(c.source for c in nbformat.read(path, 4).cells if "## In short" in c.source)


def stored(cell):
    return "".join(out.get("data", {}).get("text/plain", "") for out in cell.outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_solution_passes_and_is_out_of_sight_and_its_starter_fails(path):
    """nbval holds that these stored outputs are what the cells give."""
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    quizzes = [cell for cell in cells if cell.source.startswith("ck.quiz(")]
    exercises = [at for at, cell in enumerate(cells) if cell.source.startswith("ck.exercise(")]
    assert path.parent.name != "ops" or (quizzes and exercises)
    for quiz in quizzes:
        assert "choices=" in quiz.source and "Answer: " in stored(quiz)
        assert not re.search("No choice fits|None of these", stored(quiz))
        why = (SOLUTIONS / re.search(r'why=ck.SOLUTIONS / "(.*)"', quiz.source)[1]).read_text()
        assert why.strip() in stored(quiz) and quiz.metadata.jupyter.source_hidden
    for exercise, answer in (cells[at : at + 2] for at in exercises):
        assert "hints=" in exercise.source and exercise.metadata.jupyter.source_hidden
        assert "A solution. Passed" in stored(exercise)
        assert answer.source.startswith("%%answer\n") and stored(answer).startswith("Not yet")
        assert re.search("[≠!] differs", stored(answer))
        name = re.search(r'solution=ck.SOLUTIONS / "(.*)"', exercise.source)[1]
        solution = (SOLUTIONS / name).read_text().strip()
        assert solution not in exercise.source + answer.source + stored(exercise)
        assert solution.splitlines()[-1] not in summary(path)


EXERCISES = {
    re.search(r'SOLUTIONS / "(.*)"', cell.source)[1]: cell.source
    for path in NOTEBOOKS
    for cell in nbformat.read(path, 4).cells
    if cell.source.startswith("ck.exercise(")
}


@pytest.mark.parametrize("name", EXERCISES)
def test_an_exercise_rejects_the_mistakes_that_it_warns_of(name):
    exercise = eval(re.sub(r" *solution=.*\n", "", EXERCISES[name]), {"ck": ck, "np": np})
    for mistake in (Path(__file__).parent / "mistakes" / name).read_text().split("# ---\n"):
        failure = exercise.check(mistake).failure
        assert failure and failure.verdict == "differs", mistake


def test_the_lessons_have_pictures_and_no_talk_of_tooling():
    lessons = [nbformat.read(path, 4).cells for path in NOTEBOOKS if path.parent.name == "ops"]
    assert sum("image/png" in str(cells) for cells in lessons) >= len(lessons) / 2
    for cell in (cell for cells in lessons for cell in cells):
        if cell.cell_type == "markdown":
            assert not re.search("--expect|assert|nbval|validation checks", cell.source)


def test_stored_outputs_name_their_versions_and_no_machine():
    for path in NOTEBOOKS:
        text = path.read_text()
        assert "come from torch 2.13.0 and paddlepaddle 3.3.1" in text, path
        assert not re.search(r"site-packages|/tmp/|/root/|/home/|model_id", text), path


def test_the_copy_never_overwrites(tmp_path):
    assert len(copy_course(tmp_path)[0]) == len(NOTEBOOKS)
    (tmp_path / "00_start.ipynb").write_text("mine")
    (tmp_path / "index.ipynb").unlink()
    assert copy_course(tmp_path) == ([tmp_path / "index.ipynb"], [tmp_path / "00_start.ipynb"])
    assert (tmp_path / "00_start.ipynb").read_text() == "mine"


def test_a_lesson_that_shows_a_weighted_gradient_says_so():
    cells = (cell for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells)
    shown = [cell for cell in cells if "-- grad of" in str(cell.get("outputs"))]
    assert shown
    for cell in shown:
        assert "weighted unevenly" in stored(cell) or "backward()" in cell.source + stored(cell)


def test_no_cell_of_the_course_is_exempt_but_on_a_machine_with_a_gpu():
    for path in NOTEBOOKS:
        assert not re.search("(?i)nbval.(ignore|skip)|skip-exec|output-varies", path.read_text())
        for cell in nbformat.read(path, 4).cells:
            assert "uses-gpu" not in cell.metadata.get("tags", ()) or "@gpu" in cell.source
            assert not any(map(may_hold_input, cell.get("outputs", ()))), path
