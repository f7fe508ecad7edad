"""`compatkit site`: the course and the atlas as static pages that load nothing from elsewhere."""

from __future__ import annotations

import re
from html import escape
from pathlib import Path
from typing import Any

from nbconvert.filters import markdown2html_mistune, strip_ansi
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import CppLexer, PythonLexer

from ..atlas import page as atlas_page
from ..views.html import fold
from . import api_pages
from .files import find, read

_STYLE = """
:root { color-scheme: light dark } [hidden] { display: none !important }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60em; margin: 0 auto; padding: 0 14px 3em }
nav { padding: 10px 0; border-bottom: 1px solid #8884 } nav a { margin-right: 1.2em }
pre, code { font-size: 13px } :not(pre) > code { overflow-wrap: anywhere }
.anchor-link { display: none }
h1 code, h2 code, h3 code { font-size: inherit }
.highlight, .output, .prose { overflow-x: auto }
.highlight { background: #8881 !important; padding: 0 10px; margin: 10px 0; border-radius: 4px }
.highlight .err { border: 0 }
.output { margin: 6px 0 18px; font-size: 14px }
table { border-collapse: collapse } td, th { padding: 3px 8px } summary { cursor: pointer }
.prose td, .prose th { border-bottom: 1px solid #8884; text-align: left; vertical-align: top }
.prose td > code { overflow-wrap: normal } .output table table td { text-align: right }
.output tbody tr:nth-child(even) { background: #8881 }
@media (max-width: 600px) { /* the cheat sheet's two columns become one */
  .output tr:has(> td > a) > td { display: block; overflow-wrap: anywhere }
  .output tr:has(> td > a) > td + td::before { content: "In Paddle, write"; font-style: italic }
  .output table:has(td > a) > thead { display: none }
}
@media print { nav, .highlight:has(+ .output table thead) { display: none } }
"""
_NOTEBOOK_LINK = re.compile(r'(href="(?![a-z]+:)[^"#]*)\.ipynb(?=["#])')


def _output(output: Any) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    if "image/png" in data:
        return f'<img alt="" src="data:image/png;base64,{escape(data["image/png"])}">'
    text = output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback", ()))
    return f"<pre>{escape(strip_ansi(text))}</pre>" if text else ""


def _cell(cell: Any) -> str:
    if cell.cell_type == "markdown":
        return f'<div class="prose">{markdown2html_mistune(cell.source)}</div>'
    lexer = CppLexer() if cell.source.startswith("%%compare_cpp") else PythonLexer()
    outputs = "".join(map(_output, cell.get("outputs", ())))
    source = highlight(cell.source, lexer, HtmlFormatter())
    if cell.metadata.get("jupyter", {}).get("source_hidden"):
        source = fold("This cell's code", source)
    return f'{source}<div class="output">{outputs}</div>'


def _navigation(up: str, course: Path) -> str:
    links = {"index": "Course", "cheat_sheet": "Cheat sheet"}
    links = {name: words for name, words in links.items() if (course / f"{name}.ipynb").exists()}
    anchors = (
        f'<a href="{up}{name}.html">{words}</a> '
        for name, words in {**links, "api/index": "Every API", "atlas": "Atlas"}.items()
    )
    return f"<nav>{''.join(anchors)}</nav>"


def build(course: Path, site: Path) -> int:
    """Writes a page for each notebook, from its stored outputs. Returns how many pages."""
    light, dark = (
        HtmlFormatter(style=name).get_style_defs(".highlight")
        for name in ("default", "github-dark")
    )
    style = f"{light}@media (prefers-color-scheme: dark) {{{dark}}}{_STYLE}"
    notebooks = {path: read(path).cells for path in find([course])}
    written = []

    def write(relative: Path, title: str, body: str) -> None:
        """Without a title, it is no page."""
        up = "../" * (len(relative.parts) - 1)
        page = (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{escape(title)} · compatkit</title>"
            f'<link rel="stylesheet" href="{up}style.css">'
            f"{_navigation(up, course)}{body}</html>\n"
        )
        (site / relative).parent.mkdir(parents=True, exist_ok=True)
        (site / relative).write_text(page if title else body, encoding="utf-8")
        written.append(relative.suffix)

    write(Path("style.css"), "", style)
    for path, cells in notebooks.items():
        relative = path.relative_to(course) if course.is_dir() else Path(path.name)
        first = cells[0].source.partition("\n")[0] if cells else ""
        title = first.strip("# ").replace("`", "") if first.startswith("#") else ""
        body = _NOTEBOOK_LINK.sub(r"\1.html", "\n".join(map(_cell, cells)))
        write(relative.with_suffix(".html"), title or path.stem, body)
    for name, title, body in api_pages.pages():
        write(Path("api", name), title, body)
    write(Path("atlas.html"), "", atlas_page().replace("<h1", f"{_navigation('', course)}<h1", 1))
    return written.count(".html")
