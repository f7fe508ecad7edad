"""The cheat sheet: its claims, headings, marks and links, and how code wraps."""

import ast
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import jupyterlab_driver as lab
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from playwright.sync_api import expect

from compatkit import VerdictError
from compatkit.course.cheat_sheet import CheatSheet, _marked
from compatkit.course.files import find
from compatkit.views import blocks as b
from compatkit.views.html import to_html
from compatkit.views.text import plain

COURSE = Path(__file__).parents[2] / "notebooks"
SPLIT = (
    "%%compare --expect same\n# In Paddle, split(n) makes n pieces\ntorch.arange(6).split(2)\n"
    "# --- paddle\npaddle.arange(6).split(3)"
)


def write(path, *cells):
    path.parent.mkdir(exist_ok=True)
    kernel = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(new_notebook(cells=list(cells), metadata={"kernelspec": kernel}), path)


def trap():
    return new_code_cell(SPLIT, metadata={"tags": ["cheat"]})


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    """Of a lesson in English, one in Chinese, one without a title and one without a trap."""
    monkeypatch.chdir(tmp_path)
    ops, prose = Path("ops"), new_markdown_cell
    gap = "正文。\n\n" * 80
    section = prose(f"## Why: what's `split`?\n\n```python\n## a comment\n```\n{gap}")
    write(ops / "1.ipynb", prose(f"# `split` & <chunk>\n{gap}"), section, trap(), trap())
    write(
        ops / "2.ipynb",
        prose(f"# `split`：切分\n{gap}"),
        prose(f"## 份数，还是 大小？\n{gap}"),
        trap(),
    )
    write(ops / "3.ipynb", trap())
    write(ops / "4.ipynb", prose("# No traps"))
    return CheatSheet(ops)


def test_the_cheat_sheet_refuses_a_claim_that_does_not_hold(tmp_path):
    source = "%%compare\n# no trap\ntorch.ones(1)\n# --- paddle\npaddle.ones(1)"
    cell = nbformat.v4.new_code_cell(source, metadata={"tags": ["cheat"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "lesson.ipynb")
    with pytest.raises(VerdictError, match="no longer holds"):
        CheatSheet(tmp_path)


def test_the_cheat_sheets_gradients_are_plain_torchs():
    """nbval holds that the stored sheet is what the code gives."""
    stored = nbformat.read(COURSE / "cheat_sheet.ipynb", 4).cells
    (cell,) = (each for each in stored if "ck.cheat_sheet(" in each.source)
    sheet = cell.outputs[-1].data["text/plain"]
    rows = re.findall(r"(?m)^(.*)\n    torch: (\w+)\.grad is (\[.*\]|\S+)", sheet)
    assert len(rows) == sheet.count(".grad is") / 2 > 5
    assert "torch: x.grad is [0.0, 8.0, 0.0]" in sheet
    cells = [cell.source for path in find([COURSE]) for cell in nbformat.read(path, 4).cells]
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


def test_each_lesson_has_a_heading_and_each_trap_a_link(sheet):
    html = sheet._repr_html_()
    assert re.findall("(?m)^## (.*)", str(sheet)) == ["split & <chunk>", "split：切分", "3"]
    assert re.findall("<h2 [^>]*>(.*?)</h2>", html) == [
        "split &amp; &lt;chunk&gt;",
        "split：切分",
        "3",
    ]
    assert re.findall('href="(.*?)"', html) == [
        *["ops/1.ipynb#Why:-what's-split?"] * 2,
        f"ops/2.ipynb#{quote('份数，还是-大小？')}",
        "ops/3.ipynb",
    ]
    assert re.findall('<b style="[^>]*>(.*?)</b>', html) == ["2", "3"] * 4


@pytest.mark.parametrize(
    ("code", "port", "old", "new"),
    [
        ("torch.ones(2)", "paddle.ones(2)", [], []),
        ("torch.max(a, b)", "paddle.maximum(a, b)", ["max"], ["maximum"]),
        ("x.std(0)", "x.std(0, unbiased=False)", [], [", unbiased=False"]),
        ("torch.ones(2).numel()", "int(paddle.ones(2).numel())", [], ["int(", ")"]),
        ("x = 0.25\nx.flip(0, 1)", "x = 0.5\nx.flip([0, 1])", ["0.25"], ["0.5", "[", "]"]),
    ],
)
def test_what_a_rewrite_changes_is_marked(code, port, old, new):
    sides = _marked(code, port)
    assert list(map(plain, sides)) == [code, port]
    marks = [[each.words for each in side if isinstance(each, b.Span)] for side in sides]
    assert marks == [old, new]


BROKEN_NAMES = """root => {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), broken = [];
  while (walker.nextNode()) {
    for (const name of walker.currentNode.data.matchAll(/[\\w.]+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, name.index);
      range.setEnd(walker.currentNode, name.index + name[0].length);
      const tops = new Set([...range.getClientRects()].filter(r => r.width).map(r => r.top));
      if (tops.size > 1) broken.push(name[0]);
    }
  }
  return broken;
}"""
CHAIN = "paddle.nn.functional.relu(paddle.to_tensor(values).astype(dtype)).flatten().contiguous()"
WIDE = "paddle.nn.functional.binary_cross_entropy_with_logits(x, y)"


def test_in_an_untrusted_notebook_names_stay_whole_and_links_work(sheet, chromium):
    def painted(code):
        columns = b.Columns([[b.Verbatim(code)], [b.Verbatim(_marked("x", code)[1])]])
        blocks = [b.Code(code, whole=code), b.Listing([b.Line(code)], whole=code), columns]
        return to_html(blocks).replace("<details>", "<details open>")

    pages = [painted(CHAIN), painted(WIDE), sheet._repr_html_()]
    outputs = [new_output("display_data", {"text/html": html}) for html in pages]
    write(Path("sheet.ipynb"), new_code_cell("", outputs=outputs))
    with lab.server(Path.cwd()) as details:
        page = lab.open_notebook(chromium, details, "sheet.ipynb")
        shown = page.locator(".jp-OutputArea-output")
        expect(shown.get_by_role("heading")).to_have_count(3)
        for width in (375, 1150):
            page.set_viewport_size({"width": width, "height": 900})
            page.wait_for_timeout(500)
            for output in shown.all():
                assert output.evaluate(BROKEN_NAMES) == [], width
                assert output.evaluate("e => e.firstChild.scrollWidth <= e.clientWidth"), width
            for code in shown.first.locator("pre").all():
                assert code.text_content() == CHAIN
                assert code.evaluate("e => e.scrollWidth <= e.clientWidth"), width
        mark = shown.last.locator("pre b").first
        expect(mark).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")
        # JupyterLab scrolls only in a notebook that is open already, and to no Chinese section.
        for at, heading in ((2, "split：切分"), (0, "split &"), (0, "Why:")):
            page.get_by_role("tab", name="sheet.ipynb").click()
            page.get_by_role("link", name="makes n pieces").nth(at).click()
            opened = page.locator(".jp-MarkdownCell").get_by_role("heading", name=heading)
            expect(opened).to_be_in_viewport(timeout=60_000)
        page.close()
