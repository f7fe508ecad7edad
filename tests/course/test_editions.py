"""The Chinese edition: what is translated, how it falls back, and that it passes `check`."""

import ast
import re
import warnings
from collections import Counter

import nbformat
import pytest
from markdown_it import MarkdownIt

import compatkit as ck
from compatkit.cli import main
from compatkit.course import catalogues, editions, messages, upkeep
from compatkit.course.files import copy_course, find, section_name, shipped

NOTEBOOKS = find([shipped()])
CHINESE = re.compile("[\u4e00-\u9fff]")


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zh")
    assert len(editions.copy_edition(folder, "zh")[0]) == len(NOTEBOOKS)
    return folder


def test_what_is_untranslated_is_listed_and_is_little():
    """A change to the English need not wait for its translation."""
    lacking = upkeep.untranslated("zh")
    listed = "\n".join([f"{len(lacking)} messages are shown in English:", *lacking])
    if lacking:
        warnings.warn(listed, stacklevel=1)
    assert len(lacking) < sum(map(len, upkeep.all_messages("zh").values())) / 20, listed


def test_the_chinese_pages_are_up_to_date():
    for path, text in upkeep.translated_pages("zh").items():
        assert path.read_text() == text, f"run `make translations` for {path.name}"


def test_a_reference_page_with_a_guide_pages_name_stays_in_english():
    assert not CHINESE.search(editions.page(shipped().parent / "docs/reference/ci.md", "zh")[:200])


def test_a_translation_keeps_the_code_the_links_and_the_emphasis():
    def fixed(text):
        return Counter(re.findall(r"`[^`]+`|\]\([^)]*\)|</?span[^>]*>", text))

    def stars(text):
        return MarkdownIt().renderInline(text).count("*")

    for path in upkeep.all_messages("zh"):
        assert catalogues.translations(path), path
        for english, chinese in catalogues.translations(path).items():
            assert fixed(english) == fixed(chinese) and stars(chinese) <= stars(english), chinese


def test_markdown_is_translated_piece_by_piece_and_code_is_not():
    text = (
        "# Title\n\nTwo\nlines.\n\n- An item\n  goes on\n\n> Quoted\n> too\n\n"
        "| Head | `code` |\n|---|---|\n| this \\| that | Head |\n\n```\nTitle\n```\n"
    )
    assert messages.in_markdown(text, str) == text
    assert messages.in_markdown(text, "<{}>".format) == (
        "# <Title>\n\n<Two lines.>\n\n- <An item goes on>\n\n> <Quoted too>\n\n"
        "| <Head> | `code` |\n|---|---|\n| <this \\| that> | <Head> |\n\n```\nTitle\n```\n"
    )


def test_only_the_words_of_a_quiz_are_translated_and_they_stay_text():
    source = 'ck.quiz("é + same", "x", choices={"One": "same", "[1]": 1}, question="Two " "parts")'
    made = messages.in_code(source, '"{}"\\\n'.format, "zh")
    assert eval(made, {"ck": type("", (), {"quiz": lambda *a, **k: (a, k)})}) == (
        ("é + same", "x"),
        {"choices": {'"One"\\\n': "same", "[1]": 1}, "question": '"Two parts"\\\n'},
    )


def test_english_that_has_changed_is_shown_instead(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogues, "_FOLDER", tmp_path)
    monkeypatch.setattr(catalogues, "guide_pages", lambda: [tmp_path / "page.md"])
    (tmp_path / "zh_CN").mkdir()
    page, path = tmp_path / "page.md", tmp_path / "zh_CN/page.po"
    path.write_text(
        'msgid "A title"\nmsgstr "标题"\n\nmsgid "It gives 3 rows."\nmsgstr "得到 3 行。"\n'
    )
    page.write_text("# A title\n\nIt gives 3 rows.\n\n[`up`](#a-title)")
    assert editions.page(page, "zh") == "# 标题\n\n得到 3 行。\n\n[`up`](#标题)"
    page.write_text("# A title\n\nIt gives 4 rows.")
    assert editions.page(page, "zh") == "# 标题\n\nIt gives 4 rows."
    catalogues.update(path, ["A title", "It gives 4 rows."])
    assert '#, fuzzy\nmsgid "It gives 4 rows."\nmsgstr "得到 3 行。"' in path.read_text()
    assert editions.page(page, "zh") == "# 标题\n\nIt gives 4 rows."


def test_the_chinese_notebooks_have_the_same_code_and_links_that_lead_somewhere(course):
    for path in find([course]):
        cells = nbformat.read(path, 4).cells
        assert CHINESE.search(cells[0].source), path
        for cell, english in zip(
            cells, nbformat.read(shipped() / path.relative_to(course), 4).cells
        ):
            if cell.source.startswith(("ck.quiz(", "ck.exercise(")):
                code = (
                    ast.dump(ast.parse(c.source).body[0].value.args[0]) for c in (cell, english)
                )
                assert len(set(code)) == 1 and CHINESE.search(str(cell.outputs))
                assert not re.search("why=[\"']", cell.source)
            elif cell.cell_type == "code":
                assert cell.source == english.source
            text = cell.source + "".join(
                o.get("data", {}).get("text/html", "") for o in cell.get("outputs", ())
            )
            for name, section in re.findall(r'(?:\]\(|href=")([\w./]*\.ipynb|)#([^")]+)', text):
                target = nbformat.read(path.parent / name if name else path, 4).cells
                prose = "\n\n".join(c.source for c in target if c.cell_type == "markdown")
                assert section in map(section_name, messages.headings(prose)), (path, section)


def only_defines_names(cell):
    return not cell.outputs and re.search("(?m)^(import|def) ", cell.source)


def test_the_chinese_course_passes_check_wherever_it_is_not_the_english_one(course, tmp_path):
    """The other cells are the English ones with their outputs, which nbval checks."""
    editions.copy_edition(tmp_path, "zh")
    cells = []
    for path in find([course]):
        code = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        english = nbformat.read(shipped() / path.relative_to(course), 4).cells
        if any(cell not in english for cell in code):
            cells += [cell for cell in code if cell not in english or only_defines_names(cell)]
    assert sum("%%answer" in cell.source for cell in cells) > 50
    for number, cell in enumerate(cells):
        cell.id, cell.source = f"cell-{number}", cell.source.replace("%load_ext", "%reload_ext")
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "all.ipynb")
    assert main(["check", str(tmp_path / "all.ipynb")]) == 0


def test_lab_keeps_the_editions_apart_and_overwrites_nothing(tmp_path, monkeypatch, capsys):
    started = []
    monkeypatch.setattr("os.execv", lambda _, command: started.append(command))
    monkeypatch.setattr("subprocess.call", lambda command: 0)
    monkeypatch.chdir(tmp_path)
    assert main(["lab", "--language", "zh"]) == 0
    folder = tmp_path / "compatkit-notebooks-zh"
    assert f"--ServerApp.root_dir={folder}" in started[0]
    assert CHINESE.search((folder / "00_start.ipynb").read_text())
    (folder / "index.ipynb").write_text("mine")
    assert main(["lab", "--language", "zh"]) == 0 and capsys.readouterr().out.count("Kept") == 1
    assert (folder / "index.ipynb").read_text() == "mine"
    copy_course(tmp_path / "english")
    assert main(["lab", "english", "--language", "zh"]) == 2
    assert "another language" in capsys.readouterr().err


def test_a_language_that_there_is_not():
    with pytest.raises(ck.UsageError, match="choose en or zh"):
        ck.translated(ck.SOLUTIONS / "why/03_narrow.1.txt", "fr")
