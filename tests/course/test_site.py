"""`compatkit site`, in a real browser."""

import base64
import io
import json
import re
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest
from IPython.core.formatters import DisplayFormatter
from IPython.display import JSON, SVG, Javascript, Latex, Markdown, Math
from IPython.display import Image as Picture
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

import compatkit as ck
from compatkit.cli import main
from compatkit.course import api_pages
from compatkit.course.editions import copy_edition
from compatkit.course.files import find

COURSE = Path(__file__).parents[2] / "notebooks"
EDITIONS = pytest.mark.parametrize("edition", ["", "zh"], ids=["English", "Chinese"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, warnings = tmp_path_factory.mktemp("site"), io.StringIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stderr", warnings)
        assert main(["site", str(COURSE), str(folder)]) == 0
    assert not warnings.getvalue()
    return folder


@pytest.fixture
def page(chromium):
    page = chromium.new_page(viewport={"width": 1280, "height": 800})
    yield page
    page.close()


@pytest.fixture
def no_api_pages(monkeypatch):
    monkeypatch.setattr(api_pages, "pages", list)  # which take most of the time


def search(page, words):
    """The results, once all are listed."""
    page.fill(".sidebar-search", words)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.wait_for_selector(".search-summary:not(:empty)")
    return page.locator("#search-results a")


@EDITIONS
def test_the_site_is_linked_offline_and_fits_a_phone(site, edition, page):
    page.set_viewport_size({"width": 375, "height": 700})
    requests, root = [], site / edition
    page.on("request", lambda request: requests.append(request.url))
    files = {each.as_uri() for each in site.rglob("*.*")}
    assert len({each.lower() for each in files}) == len(files)
    assert len(list(site.glob("api/torch.*.html"))) == len(ck.known().about["names"])
    pages = [root / path.relative_to(COURSE).with_suffix(".html") for path in find([COURSE])]
    pages += [root / "api/index.html", site / "api/torch.nn.LSTM.html", root / "atlas.html"]
    manual = sorted(root.glob("manual/**/*.html"))
    assert {"guide", "reference"} <= {path.parent.name for path in manual}
    for path in pages + manual:
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)"), path
        targets = page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)")
        local = {target.partition("#")[0] for target in targets if target.startswith("file:")}
        assert local <= files and any(each.endswith("index.html") for each in local), path
        assert path in manual or not re.search(
            r"(?i)run (this|the|it|each) (cell|notebook|to check)|Shift\+", page.inner_text("body")
        ), path
    assert all(url.startswith(("file:", "data:")) for url in requests)
    page.goto((root / "cheat_sheet.html").as_uri())
    links = page.eval_on_selector_all(".output a", "links => links.map(a => a.href)")
    assert links
    for link in links:
        file, _, section = unquote(link).removeprefix("file://").partition("#")
        assert section and f'id="{section}"' in Path(file).read_text(), link


def test_a_quiz_needs_no_kernel_and_an_api_has_a_notebook(site, page):
    page.goto((site / "index.html").as_uri())
    search(page, "offset").filter(has_text="narrow").first.click()
    page.wait_for_url("**/03_narrow.html*")
    assert "✓ Right" not in page.inner_text("body")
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
    nbformat.validate(nbformat.read(site / "api" / address, 4))


@EDITIONS
def test_the_search_finds_an_apis_page_by_its_usual_spellings(site, edition, page):
    for words, api in {
        "F.interpolate": "nn.functional.interpolate",
        "torch.nn.LSTM": "nn.LSTM",
        "rmsprop": "optim.RMSprop",
        "x.view": "Tensor.view",
    }.items():
        page.goto((site / edition / "index.html").as_uri())
        search(page, words).first.click()
        page.wait_for_url((site / f"api/torch.{api}.html").as_uri() + "*")


@pytest.mark.parametrize(("system", "chosen"), [("light", "dark"), ("dark", "light")])
def test_an_apis_page_follows_the_theme_button(site, page, system, chosen):
    page.emulate_media(color_scheme=system)
    page.goto((site / "index.html").as_uri())
    page.locator(".theme-toggle:visible").click()
    assert page.get_attribute("body", "data-theme") == chosen
    for name in ("api/torch.nn.LSTM.html", "atlas.html"):
        page.goto((site / name).as_uri())
        colour = page.evaluate("getComputedStyle(document.querySelector('h1')).color")
        assert colour == ("rgb(255, 255, 255)" if chosen == "dark" else "rgb(0, 0, 0)")


def test_the_language_switch_keeps_the_page_and_chinese_words_are_found(site, page):
    page.goto((site / "ops/03_narrow.html").as_uri())
    page.get_by_role("link", name="简体中文").click()
    page.wait_for_url((site / "zh/ops/03_narrow.html").as_uri())
    assert page.get_attribute("html", "lang") == "zh-CN" and "动手练习" in page.inner_text(
        "article"
    )
    for words, name in {
        "偏移": "03_narrow",
        "学习率调度器": "24_optimisers",
        "Paddle 动转静": "19_",
    }.items():
        found = search(page, words).evaluate_all("links => links.map(a => a.href)")
        assert any(name in each for each in found) and not any("06_numel" in f for f in found)
    assert not search(page, "火锅").count()
    page.goto((site / "zh/manual/guide/compare.html").as_uri())
    page.get_by_role("link", name="English").click()
    page.wait_for_url((site / "manual/guide/compare.html").as_uri())


def test_a_site_of_the_chinese_copy_is_in_chinese_alone(tmp_path, no_api_pages, capsys):
    copy_edition(tmp_path / "course", "zh")
    assert main(["site", str(tmp_path / "course/ops/03_narrow.ipynb"), str(tmp_path / "site")]) == 0
    assert "动手练习" in (tmp_path / "site/03_narrow.html").read_text()
    assert 'lang="zh-CN"' in (tmp_path / "site/manual/guide/compare.html").read_text()
    assert not (tmp_path / "site/zh").exists()


def build(folder, **notebooks):
    """Saves notebooks of these cells, and builds the site of the whole folder."""
    for name, cells in notebooks.items():
        nbformat.write(new_notebook(cells=cells), folder / f"{name}.ipynb")
    return main(["site", str(folder), str(folder / "site")])


def published(site):
    return "".join(path.read_text(errors="replace") for path in site.rglob("*") if path.is_file())


def test_rich_outputs_are_shown(tmp_path, no_api_pages, page):
    photo = io.BytesIO()
    Image.new("RGB", (9, 5)).save(photo, "JPEG")
    shown = [
        SVG('<svg width="11" height="5"><text>图</text></svg>'),
        Picture(photo.getvalue()),
        Markdown("**bold** and $y_1$"),
        Math(r"\frac{a}{b}"),
        Latex(r"\begin{align}x &= \sqrt{2}\end{align}"),
        Math(r"\begin{aligned}p &= q \bigr\rvert\\ &= r\end{aligned}"),
        Latex(r"\begin{eqnarray}p &=& q\end{eqnarray}"),
        JSON({"key": "<b>"}),
        Javascript("1"),
    ]
    outputs = [new_output("display_data", DisplayFormatter().format(each)[0]) for each in shown]
    assert build(tmp_path, rich=[new_code_cell("show()", outputs=outputs)]) == 0
    page.goto((tmp_path / "site/rich.html").as_uri())
    assert "IPython" not in page.inner_text("article") and '"<b>"' in page.inner_text("article")
    assert page.eval_on_selector_all("article img", "all => all.map(i => i.naturalWidth)") == [
        11,
        9,
    ]
    assert not re.search(r"[&\\]", page.inner_text("article"))
    for tag in ("strong", "msub", "mfrac", "msqrt"):
        assert page.locator(f"article {tag}").is_visible()


@pytest.mark.parametrize("choice", ["My right guess", "My wrong guess"])
def test_a_quiz_that_the_teacher_answered_is_published_unanswered(
    choice, tmp_path, no_api_pages, page
):
    choices = {"My right guess": "same", "My wrong guess": "shape"}
    quiz = ck.quiz("np.ones(2)", why="The reason", choices=choices, targets=["numpy", "numpy"])
    quiz.answer(choice)
    output = new_output("display_data", quiz._repr_mimebundle_())
    assert build(tmp_path, quiz=[new_code_cell("quiz", outputs=[output])]) == 0
    page.goto((tmp_path / "site/quiz.html").as_uri())
    assert not re.search("[✓✗]|The reason|agree", page.inner_text("article"))
    page.get_by_text("Reveal the answer").click()
    assert re.search("(?s)The reason.*agree", page.inner_text("article"))
    download = json.loads((tmp_path / "site/_notebooks/quiz.ipynb").read_text())
    page.set_content("".join(download["cells"][0]["outputs"][0]["data"]["text/html"]))
    assert choice in page.inner_text("body") and not re.search("[✓✗]", page.inner_text("body"))
    assert "You said" not in published(tmp_path / "site")


def test_an_exercise_that_the_teacher_solved_is_published_unsolved(tmp_path, no_api_pages):
    exercise, cells = ck.exercise("torch.ones(2)"), []
    for code in ("paddle.ones(2)  # zebra", "paddle.ones(3)  # start here"):
        output = new_output("execute_result", DisplayFormatter().format(exercise.check(code))[0])
        cells.append(new_code_cell(f"%%answer\n{code}", outputs=[output]))
    assert build(tmp_path, exam=cells) == 0
    assert "zebra" not in published(tmp_path / "site")
    assert "start here" in (tmp_path / "site/exam.html").read_text()


def test_chapters_are_in_order_with_one_title_each(tmp_path, no_api_pages, page):
    for number in (10, 2):
        prose = f"# 第 {number} 章\n## First\n```\n# code\n```\n\nSecond\n===\n"
        cells = [new_code_cell("# import"), new_markdown_cell(prose)]
        nbformat.write(new_notebook(cells=cells), tmp_path / f"3.{number}_notes.ipynb")
    assert main(["site", str(tmp_path), str(tmp_path / "site"), "--language", "zh"]) == 0
    page.goto((tmp_path / "site/3.2_notes.html").as_uri())
    assert page.locator(".sidebar-tree a").all_inner_texts()[:3] == ["第 2 章", "第 10 章", "安装"]
    assert page.locator(".toc-tree a").all_text_contents() == ["第 2 章", "First", "Second"]


def test_a_deleted_notebook_leaves_the_site_with_all_its_files(tmp_path, no_api_pages, capsys):
    (tmp_path / "key.txt").write_text("zebra")
    exam = [new_markdown_cell("# zebra\n[key](key.txt)")]
    assert build(tmp_path, lesson=[new_markdown_cell("# Lesson")], zebra=exam) == 0
    (tmp_path / "zebra.ipynb").unlink()
    copy = tmp_path / "site/_notebooks/zebra.ipynb"
    before = copy.read_bytes()
    copy.write_text("my notes")
    assert build(tmp_path) == 2 and "zebra.ipynb" in capsys.readouterr().err
    assert copy.read_text() == "my notes"
    copy.write_bytes(before)
    assert main(["site", str(copy.parent), str(tmp_path / "site")]) == 2 and copy.exists()
    listed = tmp_path / "site/.compatkit-site.json"
    digests = json.loads(listed.read_text())
    (key,) = (digest for name, digest in digests.items() if name.endswith("key.txt"))
    listed.write_text(json.dumps(digests | {"../key.txt": key}))
    assert build(tmp_path) == 0 and "zebra" not in published(tmp_path / "site")
    assert (tmp_path / "key.txt").exists()


def test_a_site_of_any_folder_has_an_index_maths_images_and_warnings(
    page, tmp_path, capsys, no_api_pages
):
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


def test_a_site_replaces_only_what_it_wrote(tmp_path, capsys, no_api_pages):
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
