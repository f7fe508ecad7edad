"""Runs Sphinx, which makes the site's pages, contents and search, and warns of dead links."""

from __future__ import annotations

import io
import re
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import latex2mathml.converter
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from .files import LOCALES, slug
from .search import EnglishAndChinese

_STYLE = """
[hidden] { display: none !important }
.output { margin: 6px 0 18px; font-size: 14px; overflow-x: auto } summary { cursor: pointer }
.output table { border-collapse: collapse } .output td, .output th { padding: 3px 8px }
.output table table td { text-align: right } .output pre { font-size: 13px }
.output tbody tr:nth-child(even) { background: #8881 } .output > img { background: white }
article code { overflow-wrap: break-word }
div.math { overflow-x: auto } a.language { float: right; margin: 0 0 8px 12px }
.card { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; max-width: 60em }
.card { margin: 0 auto; padding: 0 14px 3em } .card code { overflow-wrap: anywhere }
.card nav { padding: 10px 0; border-bottom: 1px solid #8884 } .card nav a { margin-right: 1.2em }
"""
_DEAD = re.compile(
    r"(.*?): WARNING: (?:.*not found|.*not readable|Unknown source document).*?:? '?([^']*?)'?"
    r"(?: \[\S*\])?$"
)
_SETTINGS = {
    "extensions": ["myst_parser", __name__],
    "html_theme": "furo",
    "html_title": "compatkit",
    "html_static_path": ["_static"],
    "html_css_files": ["style.css"],
    "html_math_renderer": "mathml",
    "html_copy_source": False,
    "html_use_index": False,
    "html_search_language": EnglishAndChinese.lang,
    "html_show_search_summary": False,  # a page that is opened as a file cannot fetch it
    "html_show_copyright": False,
    "myst_enable_extensions": ["dollarmath", "amsmath", "html_image", "strikethrough"],
    "myst_heading_anchors": 6,
    "myst_heading_slug_func": f"{slug.__module__}.slug",
    "myst_dmath_double_inline": True,
    "smartquotes": False,
    "suppress_warnings": ["misc.highlighting_failure", "myst.header", "app", "docutils"],
}


def _maths(writer: Any, node: nodes.Element) -> None:
    """Writes a formula as MathML, which browsers draw by themselves."""
    is_block = isinstance(node, nodes.math_block)
    # The converter lacks these two environments, and prints a named bracket after \big as text.
    formula = re.sub(r"\{(aligned|eqnarray\*?)\}", "{align*}", node.astext())
    formula = re.sub(r"\\[bB]igg?[lrm]?(?=\s*\\)", "", formula)
    try:
        html = latex2mathml.converter.convert(formula, display="block" if is_block else "inline")
    except Exception:  # it has a class for each kind of bad LaTeX
        html = f"<code>{escape(node.astext())}</code>"
    writer.body.append(f'<div class="math">{html}</div>' if is_block else html)
    raise nodes.SkipNode


def _name_sections(app: Sphinx, tree: nodes.document) -> None:
    """Gives each section its slug as an id, for links in outputs. Sphinx's own ids drop Chinese."""
    for section in tree.findall(nodes.section):
        if section.get("slug") and section["slug"] not in section["ids"]:
            section["ids"].append(section["slug"])


def _link_editions(app: Sphinx, name: str, template: str, context: Any, tree: Any) -> None:
    """Starts each page with a link to the same page in each other language."""
    for label, root in context["editions"].items() if "body" in context else ():
        address = quote(f"{'../' * name.count('/')}{root}{name}.html")
        context["body"] = f'<a class="language" href="{address}">{label}</a>{context["body"]}'


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (_maths, None), (_maths, None))
    app.add_search_language(EnglishAndChinese)
    app.connect("doctree-read", _name_sections)
    app.connect("html-page-context", _link_editions)


def run(sources: Path, site: Path, language: str, editions: dict[str, str]) -> list[str]:
    """Builds a folder of Markdown, and returns the warnings.

    `editions` has the name of each other language, with the way from this site's root to its own.
    """
    (sources / "_static").mkdir()
    (sources / "_static/style.css").write_text(_STYLE)
    settings = _SETTINGS | {"language": LOCALES[language], "html_context": {"editions": editions}}
    warnings = io.StringIO()
    with docutils_namespace():
        places = sources, None, site, sources / ".cache"
        Sphinx(*places, "html", settings, status=None, warning=warnings).build(True)
    lines = []
    for line in re.sub(r"\x1b\[[\d;]*m", "", warnings.getvalue()).splitlines():
        line = re.sub(r"\.md(:\d*)?(?=[:'])", ".ipynb", line.replace(f"{sources}/", ""))
        dead = _DEAD.match(line)
        lines.append(f"{dead[1]}: dead link to {dead[2]}" if dead else line)
    return lines
