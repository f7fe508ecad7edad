"""A notebook, with its stored outputs, as a page of the Markdown that Sphinx reads."""

from __future__ import annotations

import base64
import hashlib
import itertools
import json
import re
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from docutils.nodes import make_id
from markdown_it import MarkdownIt
from nbconvert.filters import strip_ansi

from ..teaching.quiz import without_answer
from ..views.saving import settled
from .files import slug
from .outputs import is_widget, verdicts

_PICTURES = ("image/svg+xml", "image/png", "image/jpeg", "image/gif", "image/webp")
_SVG = "http://www.w3.org/2000/svg"
_NOTEBOOK = re.compile(r'href="((?![a-z]+:)[^"#]*)\.ipynb(?:#([^"]*))?"')
_TARGET = re.compile(r'(\]\(|<img [^>]*?src=")((?!https?:|mailto:|data:)[^\s")]+)')
_NEEDS_A_KERNEL = re.compile(
    r'<(\w+) class="(?:needs-kernel|compatkit-static)"[^>]*>.*?</\1>', re.S
)
_FENCE = re.compile(r"(?ms)(^ *```.*?^ *```|`[^`\n]+`)")


def _fenced(kind: str, text: str) -> str:
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks}{kind}\n{text}\n{ticks}"


def raw(html: str) -> str:
    """HTML as a block of Markdown."""
    return _fenced("{raw} html", html)


def unanswered(notebook: Any) -> Any:
    """Takes out of a notebook the answers to its quizzes, and the right ones to its exercises."""
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = settled(cell.outputs)
        if cell.source.startswith("%%answer") and verdicts(cell.outputs)[:1] == ["Passed"]:
            cell.source = cell.source.partition("\n")[0] + "\n"
            cell.outputs, cell.execution_count = [], None
        for output in filter(is_widget, cell.outputs):
            output.data["text/html"] = without_answer(output.data["text/html"])
            notebook.metadata.pop("widgets", None)  # what some editors save of a live widget
    return notebook


def _image(output: Any, kind: str) -> str:
    """A picture as an element that holds its bytes."""
    data, metadata = output.data[kind], output.get("metadata", {})
    if kind == "image/svg+xml":  # as a picture it needs its namespace, which inline SVG may lack
        data = re.sub(r"<svg(?![^>]*xmlns=)", f'<svg xmlns="{_SVG}"', data, count=1)
        data = base64.b64encode(data.encode()).decode()
    given = {"alt": "A figure", **metadata, **metadata.get(kind, {})}
    attributes = (f'{n}="{escape(str(given[n]))}"' for n in ("alt", "width") if n in given)
    return f'<img {" ".join(attributes)} src="data:{kind};base64,{escape(data)}">'


def _html(output: Any) -> str:
    """One stored output as HTML."""
    data = output.get("data", {})
    if "text/html" in data:
        html = _NEEDS_A_KERNEL.sub("", data["text/html"])
        return _NOTEBOOK.sub(lambda m: f'href="{m[1]}.html#{slug(unquote(m[2] or ""))}"', html)
    if pictures := [kind for kind in _PICTURES if kind in data]:
        return _image(output, pictures[0])
    if "application/javascript" in data:
        return ""
    text = output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback", ()))
    if "application/json" in data:
        text = json.dumps(data["application/json"], indent=2, ensure_ascii=False)
    return f"<pre>{escape(strip_ansi(text))}</pre>" if text else ""


def _under_one_title(text: str, otherwise: str) -> str:
    """Makes Markdown start with its only top-level heading, as the contents need.

    That is its first heading if it is of the top level, wherever it stands, and else `otherwise`.
    """
    pairs = itertools.pairwise(MarkdownIt().parse(text))
    found = [
        (int(tag.tag[1]), words.content.replace("\n", " "), tag.map)
        for tag, words in pairs
        if tag.type == "heading_open" and not tag.level and tag.map
    ]
    lines, title = text.split("\n"), otherwise
    if found and found[0][0] == 1:
        _, title, (start, end) = found.pop(0)
        lines[start:end] = [""] * (end - start)
    if any(level == 1 for level, _, _ in found):
        for level, words, (start, end) in reversed(found):
            lines[start:end] = [f"{'#' * min(level + 1, 6)} {words}"]
    return "\n".join([f"# {title}", "", *lines])


class Page:
    """A notebook's page, as Markdown in `text`."""

    def __init__(self, path: Path, cells: list[Any], hidden: str = "", starter: str = "") -> None:
        """`hidden` and `starter` title the folds of a hidden source and of an `%%answer` cell."""
        self._folder, self._hidden, self._starter = path.parent, hidden, starter
        self.files: dict[str, bytes] = {}
        """The images and other files that it links to, by their new names."""
        shown = (cell for cell in cells if "needs-kernel" not in cell.metadata.get("tags", ()))
        body = "\n\n".join(map(self._cell, shown))
        self.text = _under_one_title(body, re.sub(r"([^\w\s])", r"\\\1", path.stem))

    def _linked(self, found: re.Match[str], attachments: dict[str, Any]) -> str:
        """Copies the file that a link names. A dead link stays as it is, for Sphinx to warn of."""
        target = unquote(found[2])
        path, attached = self._folder / target, attachments.get(target.removeprefix("attachment:"))
        if attached:
            data = base64.b64decode(next(iter(attached.values())))
        elif path.is_file() and path.suffix != ".ipynb":
            data = path.read_bytes()
        else:
            page, mark, section = found[2].partition("#")
            page = re.sub(r"\.ipynb$", ".md", page)
            return f"{found[1]}{page}{mark}{slug(unquote(section))}"
        name = f"_linked/{hashlib.sha256(data).hexdigest()[:8]}-{make_id(path.stem)}{path.suffix}"
        self.files[name] = data
        return f"{found[1]}/{name}"

    def _prose(self, text: str, attachments: dict[str, Any]) -> str:
        parts = _FENCE.split(_NEEDS_A_KERNEL.sub("", text))
        parts[::2] = (_TARGET.sub(lambda m: self._linked(m, attachments), t) for t in parts[::2])
        return "".join(parts)

    def _output(self, output: Any) -> str:
        """One stored output, in the form that JupyterLab would choose."""
        data = output.get("data", {})
        if "text/html" not in data and (
            prose := data.get("text/markdown") or data.get("text/latex")
        ):
            return self._prose(prose, {})
        html = _html(output)
        return raw(f'<div class="output">{html}</div>') if html else ""

    def _cell(self, cell: Any) -> str:
        """One cell with its outputs. Code that gives an answer away is folded."""
        if cell.cell_type == "markdown":
            return self._prose(cell.source, cell.get("attachments", {}))
        parts = [
            _fenced("cpp" if cell.source.startswith("%%compare_cpp") else "python", cell.source)
        ]
        if cell.source.startswith("%%answer"):
            start = _fenced("python", cell.source.partition("\n")[2])
            parts = [raw(f"<details><summary>{self._starter}</summary>"), start]
        if cell.metadata.get("jupyter", {}).get("source_hidden"):
            parts = [raw(f"<details><summary>{self._hidden}</summary>"), *parts, raw("</details>")]
        parts += map(self._output, cell.get("outputs", ()))
        parts += [raw("</details>")] if cell.source.startswith("%%answer") else []
        return "\n\n".join(parts)
