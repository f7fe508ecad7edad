"""`compatkit site`: notebooks and the atlas as static pages that load nothing from elsewhere.

Sphinx makes the pages, the contents and the search, and warns of dead links.
"""

from __future__ import annotations

import hashlib
import io
import json
import re
import sys
import tempfile
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import latex2mathml.converter
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from ..atlas.findings import known
from ..core.errors import UsageError
from ..views.wording import count
from . import api_pages
from .files import find, read
from .pages import Page, raw

_STYLE = """
[hidden] { display: none !important }
.output { margin: 6px 0 18px; font-size: 14px; overflow-x: auto } summary { cursor: pointer }
.output table { border-collapse: collapse } .output td, .output th { padding: 3px 8px }
.output table table td { text-align: right } .output pre { font-size: 13px }
.output tbody tr:nth-child(even) { background: #8881 }
article code { overflow-wrap: anywhere } td code { overflow-wrap: normal }
div.math { overflow-x: auto }
.card { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; max-width: 60em }
.card { margin: 0 auto; padding: 0 14px 3em } .card code { overflow-wrap: anywhere }
.card nav { padding: 10px 0; border-bottom: 1px solid #8884 } .card nav a { margin-right: 1.2em }
"""
_WRITTEN = ".compatkit-site.json"
"""The digest of each file that was written into a site, by its name."""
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
    "html_show_search_summary": False,  # a page that is opened as a file cannot fetch it
    "html_show_copyright": False,
    "myst_enable_extensions": ["dollarmath", "amsmath", "html_image", "strikethrough"],
    "myst_heading_anchors": 6,
    "myst_heading_slug_func": f"{__name__}.anchor",
    "myst_dmath_double_inline": True,
    "smartquotes": False,
    "suppress_warnings": ["misc.highlighting_failure", "myst.header", "app", "docutils"],
}


def anchor(heading: str) -> str:
    """As JupyterLab names a section."""
    return heading.replace(" ", "-")


def _maths(writer: Any, node: nodes.Element) -> None:
    """Writes a formula as MathML, which browsers draw by themselves."""
    is_block = isinstance(node, nodes.math_block)
    try:
        html = latex2mathml.converter.convert(
            node.astext(), display="block" if is_block else "inline"
        )
    except Exception:  # it has a class for each kind of bad LaTeX
        html = f"<code>{escape(node.astext())}</code>"
    writer.body.append(f'<div class="math">{html}</div>' if is_block else html)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (_maths, None), (_maths, None))


def _write(path: Path, data: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)


def _entry(name: str, text: str) -> str:
    """A page's line in the contents. Lessons refer to each other by their files' numbers."""
    number = re.match(r"0*([1-9]\d*)_", name.rpartition("/")[2])
    title = re.sub(r"[`\\]", "", text.lstrip().partition("\n")[0].removeprefix("# "))
    return f"{number[1]}. {title} <{name}>" if number else name


def _sources(notebooks: dict[Path, Path], title: str, atlas: str, folder: Path) -> None:
    """Writes Sphinx's sources into `folder`: a page for each notebook, and the contents."""
    texts = {
        "index": f"# {title}",
        "api/index": f"# Every API\n\n{raw(api_pages.search())}",
        atlas: "# Every finding",
    }
    for relative, path in notebooks.items():
        page = Page(path, read(path).cells)
        copy = quote(f"{'../' * (len(relative.parts) - 1)}_notebooks/{relative.as_posix()}")
        link = f'<p><a href="{copy}" download>Download this as a notebook</a></p>'
        texts[relative.with_suffix("").as_posix()] = f"{page.text}\n\n{raw(link)}"
        for name, data in page.files.items():
            _write(folder / name, data)
    sections: dict[str, list[str]] = {}
    for name in sorted(list(texts)[3:], key=lambda name: "/" in name):
        sections.setdefault(name.rpartition("/")[0], []).append(_entry(name, texts[name]))
    for caption, entries in [*sections.items(), ("Look up", ["api/index", atlas])]:
        options = [":titlesonly:"]
        options += [f":caption: {json.dumps(caption)}"] if caption else []
        options += [":hidden:"] if Path("index.ipynb") in notebooks else []
        texts["index"] += "\n".join(["\n\n```{toctree}", *options, "", *entries, "```"])
    for name, text in texts.items():
        _write(folder / f"{name}.md", text)
    _write(folder / "_static/style.css", _STYLE)


def _generate(folder: Path, site: Path) -> None:
    """Runs Sphinx, and prints its warnings with the notebooks' names."""
    warnings = io.StringIO()
    with docutils_namespace():
        places = folder, None, site, folder / ".cache"
        Sphinx(*places, "html", _SETTINGS.copy(), status=None, warning=warnings).build(True)
    for line in re.sub(r"\x1b\[[\d;]*m", "", warnings.getvalue()).splitlines():
        line = re.sub(r"\.md(:\d*)?(?=[:'])", ".ipynb", line.replace(f"{folder}/", ""))
        dead = _DEAD.match(line)
        print(f"{dead[1]}: dead link to {dead[2]}" if dead else line, file=sys.stderr)


def _make(notebooks: dict[Path, Path], folder: Path, site: Path) -> int:
    """Builds the whole site in an empty folder. Returns how many pages it has."""
    atlas = "api/atlas" if Path("atlas.ipynb") in notebooks else "atlas"
    _sources(notebooks, "Notebooks", atlas, folder)
    _generate(folder, site)
    for relative, path in notebooks.items():
        _write(site / "_notebooks" / relative, path.read_bytes())
    written = dict(api_pages.pages())
    for name, text in written.items():
        _write(site / "api" / name, text)
    links = api_pages.navigation("../" * atlas.count("/"))
    _write(site / f"{atlas}.html", known().to_html().replace("<h1", f"{links}<h1", 1))
    return len({*notebooks, Path("index.ipynb")}) + 2 + sum(n.endswith(".html") for n in written)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _publish(made: Path, site: Path, earlier: dict[str, str]) -> None:
    """Copies the pages into `site`, unless that would replace a file that a user made or edited."""
    new = {p.relative_to(made).as_posix(): _digest(p) for p in made.rglob("*") if p.is_file()}
    theirs = sorted(
        name
        for name, digest in new.items()
        if (site / name).exists() and _digest(site / name) not in (digest, earlier.get(name))
    )
    if theirs:
        raise UsageError(
            f"the site would replace {count(len(theirs), 'file')} in {site} that it did not write, "
            f"or that changed since: {', '.join(theirs[:5])}{', …' if theirs[5:] else ''}. "
            "Nothing was written. Move those away, or name another folder."
        )
    for name in new:
        _write(site / name, (made / name).read_bytes())
    _write(site / _WRITTEN, json.dumps(earlier | new, indent=0, sort_keys=True))


def build(course: Path, site: Path) -> int:
    """Writes a page for each notebook, from its stored outputs. Returns how many pages."""
    try:
        earlier = dict(json.loads((site / _WRITTEN).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        earlier = {}
    ours = {(site / name).resolve() for name in earlier if name.endswith(".ipynb")}
    found = (path for path in find([course]) if path.resolve() not in ours)
    notebooks = {p.relative_to(course) if course.is_dir() else Path(p.name): p for p in found}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        pages = _make(notebooks, folder / "sources", folder / "site")
        _publish(folder / "site", site, earlier)
    return pages
