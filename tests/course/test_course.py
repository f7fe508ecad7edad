"""The course as files: its index and links, the copy, new lessons, and the static site."""

import ast
import base64
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from PIL import Image

import compatkit as ck
from compatkit import SOLUTIONS, VerdictError
from compatkit.cli import main
from compatkit.course import api_pages
from compatkit.course.cheat_sheet import CheatSheet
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
        assert "why=" not in quiz.source or quiz.metadata.jupyter.source_hidden
    for exercise, answer in (cells[at : at + 2] for at in exercises):
        assert "hints=" in exercise.source and exercise.metadata.jupyter.source_hidden
        assert "A solution. Passed" in stored(exercise)
        assert answer.source.startswith("%%answer\n") and stored(answer).startswith("Not yet")
        assert re.search("[≠!] differs", stored(answer))
        name = re.search(r'solution=ck.SOLUTIONS / "(.*)"', exercise.source)[1]
        solution = (SOLUTIONS / name).read_text().strip()
        assert solution not in exercise.source + answer.source + stored(exercise)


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


def test_the_lessons_have_pictures_reasons_and_no_talk_of_tooling():
    lessons = [nbformat.read(path, 4).cells for path in NOTEBOOKS if path.parent.name == "ops"]
    assert sum("image/png" in str(cells) for cells in lessons) >= len(lessons) / 2
    for cell in (cell for cells in lessons for cell in cells):
        assert not cell.source.startswith("ck.quiz(") or "why=" in cell.source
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


def test_the_cheat_sheet_refuses_a_claim_that_does_not_hold(tmp_path):
    source = "%%compare\n# no trap\ntorch.ones(1)\n# --- paddle\npaddle.ones(1)"
    cell = nbformat.v4.new_code_cell(source, metadata={"tags": ["cheat"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "lesson.ipynb")
    with pytest.raises(VerdictError, match="no longer holds"):
        CheatSheet(tmp_path)


def test_the_cheat_sheets_gradients_are_plain_torchs():
    """nbval holds that the stored sheet is what the code gives."""
    sheet = stored(nbformat.read(COURSE / "cheat_sheet.ipynb", 4).cells[1])
    rows = re.findall(r"(?m)^(.*)\n    torch: (\w+)\.grad is (\[.*\]|\S+)", sheet)
    assert len(rows) == sheet.count(".grad is") / 2 > 5
    assert "torch: x.grad is [0.0, 8.0, 0.0]" in sheet
    cells = [cell.source for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells]
    program = "import torch\n"
    for title, name, _ in rows:
        source = next(each for each in cells if f"{title}\n" in each and "# --- paddle" in each)
        *steps, last = ast.parse(source.partition("\n")[2].partition("# ---")[0]).body
        first, *rest = map(ast.unparse, steps)
        lines = [first, f"{name}.requires_grad_()", *rest, f"result = {ast.unparse(last)}"]
        lines += [
            f"if {name}.grad is None: result.sum().backward()",
            f"print({name}.grad.tolist())",
        ]
        program += "\n".join(lines) + "\n"
    plain = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    for (title, _, shown), true in zip(rows, plain, strict=True):
        assert ast.literal_eval(shown) == pytest.approx(ast.literal_eval(true), rel=1e-4), title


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


def test_the_site_is_linked_offline_and_fits_a_phone(chromium, tmp_path, capsys):
    assert main(["site", str(COURSE), str(tmp_path)]) == 0
    assert not capsys.readouterr().err
    page = chromium.new_page(viewport={"width": 375, "height": 700})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    pages = sorted(tmp_path.rglob("*.html"))
    assert len(pages) == len(NOTEBOOKS) + 3 + len(ck.known().about["names"])
    files = {each.as_uri() for each in tmp_path.rglob("*.*")}
    assert len({each.lower() for each in files}) == len(files)
    sample = [tmp_path / "api" / name for name in ("index.html", "torch.nn.LSTM.html")]
    for path in [*sample, *(each for each in pages if each.parent.name != "api")]:
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        targets = page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)")
        local = {target.partition("#")[0] for target in targets if target.startswith("file:")}
        assert not re.search(
            r"(?i)run (this|the|it|each) (cell|notebook|to check)|Shift\+", page.inner_text("body")
        ), path
        assert (tmp_path / "index.html").as_uri() in local <= files, path
    assert all(url.startswith(("file:", "data:")) for url in requests)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto((tmp_path / "cheat_sheet.html").as_uri())
    for link in page.eval_on_selector_all(".output a", "links => links.map(a => a.href)"):
        file, _, section = link.removeprefix("file://").partition("#")
        assert section and f'id="{section}"' in Path(file).read_text(), link
    page.fill(".sidebar-search", "offset")
    page.keyboard.press("Enter")
    page.locator("#search-results").get_by_role("link", name="narrow").first.click()
    page.wait_for_url("**/03_narrow.html*")
    assert "differs silently" in page.inner_text("body") and "✓ Right" not in page.inner_text(
        "body"
    )
    for choice in page.locator("details[style^='border:1px'] > summary").all():
        choice.click()
    assert "✓ Right" in page.inner_text("body") and "✗ Not quite" in page.inner_text("body")
    page.get_by_role("link", name="Every API").first.click()
    page.fill("#search", "x.narrow")
    assert not page.get_by_role("link", name="torch.nn.LSTM", exact=True).is_visible()
    page.get_by_role("link", name="Tensor.narrow", exact=True).click()
    page.wait_for_url("**/torch.Tensor.narrow.html")
    assert "offset view" in page.inner_text("body")
    address = page.get_by_role("link", name="Download").get_attribute("href")
    nbformat.validate(nbformat.read(tmp_path / "api" / address, 4))


def test_a_site_of_any_folder_has_an_index_maths_images_and_warnings(
    chromium, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(api_pages, "pages", list)  # which take most of the time
    folder, new = tmp_path / "my notes", nbformat.v4
    (folder / "figures").mkdir(parents=True)
    Image.new("RGB", (7, 5)).save(folder / "figures" / "a dot.png")
    prose = new.new_markdown_cell(
        "# A <b\\>\n$x^2$ and\n\n$$\\frac{a}{b}$$\n\n"
        "![dot](figures/a%20dot.png) ![too](attachment:b.png)"
        '<img src="figures/a%20dot.png"> [on](atlas.ipynb#Two-words) '
        "[gone](gone.ipynb) ![lost](lost.png)"
    )
    prose.attachments = {
        "b.png": {
            "image/png": base64.b64encode((folder / "figures" / "a dot.png").read_bytes()).decode()
        }
    }
    code = new.new_code_cell("print('```<i>')", outputs=[new.new_output("stream", text="```<i>")])
    nbformat.write(new.new_notebook(cells=[prose, code]), folder / "é 1.ipynb")
    nbformat.write(
        new.new_notebook(cells=[new.new_markdown_cell("## Two words")]), folder / "atlas.ipynb"
    )
    for _ in range(2):
        assert main(["site", str(folder), str(folder / "site")]) == 0
        assert sorted(capsys.readouterr().err.splitlines()) == [
            "é 1.ipynb: dead link to gone.ipynb",
            "é 1.ipynb: dead link to lost.png",
        ]
    page = chromium.new_page()
    page.goto((folder / "site" / "index.html").as_uri())
    page.locator("article").get_by_role("link", name="A <b>").click()
    page.wait_for_load_state()
    assert page.eval_on_selector_all("article img", "all => all.map(i => i.naturalWidth)") == [
        7,
        7,
        7,
        0,
    ]
    assert page.locator("math mfrac").is_visible() and page.locator("math msup").is_visible()
    assert page.inner_text(".output") == "```<i>"
    page.get_by_role("link", name="on", exact=True).click()
    assert page.url.endswith("/atlas.html#two-words")


def test_a_site_replaces_only_what_it_wrote(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(api_pages, "pages", list)
    source, site = tmp_path / "notes.ipynb", tmp_path / "site"
    site.mkdir()

    def build(words):
        cells = [nbformat.v4.new_markdown_cell(words)]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), source)
        return main(["site", str(source), str(site)])

    (site / "index.html").write_text("my home page")
    assert build("first") == 2 and "index.html" in capsys.readouterr().err
    assert [each.read_text() for each in site.iterdir()] == ["my home page"]
    (site / "index.html").rename(site / "mine.html")
    assert build("first") == build("second") == 0
    (site / "_notebooks" / "notes.ipynb").write_text("my answers")
    assert build("third") == 2 and "second" in (site / "notes.html").read_text()
    assert (site / "_notebooks" / "notes.ipynb").read_text() == "my answers"
    assert (site / "mine.html").read_text() == "my home page"
