"""A notebook, with its stored outputs, as a page of the Markdown that Sphinx reads."""

from __future__ import annotations

import base64
import hashlib
import re
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from docutils.nodes import make_id
from nbconvert.filters import strip_ansi

_NOTEBOOK = re.compile(r'href="((?![a-z]+:)[^"#]*)\.ipynb(?:#([^"]*))?"')
_TARGET = re.compile(r'(\]\(|<img [^>]*?src=")((?!https?:|mailto:|data:|#)[^\s")]+)')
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


def _output(output: Any) -> str:
    """One stored output as HTML."""
    data = output.get("data", {})
    if "text/html" in data:
        html = _NEEDS_A_KERNEL.sub("", data["text/html"])
        return _NOTEBOOK.sub(lambda m: f'href="{m[1]}.html#{make_id(unquote(m[2] or ""))}"', html)
    if "image/png" in data:
        alt = escape(output.get("metadata", {}).get("alt", "A figure"))
        return f'<img alt="{alt}" src="data:image/png;base64,{escape(data["image/png"])}">'
    text = output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback", ()))
    return f"<pre>{escape(strip_ansi(text))}</pre>" if text else ""


class Page:
    """A notebook's page, as Markdown in `text`."""

    def __init__(self, path: Path, cells: list[Any]) -> None:
        self._folder = path.parent
        self.files: dict[str, bytes] = {}
        """The images and other files that it links to, by their new names."""
        shown = (cell for cell in cells if "needs-kernel" not in cell.metadata.get("tags", ()))
        self.text = "\n\n".join(map(self._cell, shown))
        if not self.text.lstrip().startswith("# "):
            title = re.sub(r"([^\w\s])", r"\\\1", path.stem)
            self.text = f"# {title}\n\n{self.text}"

    def _linked(self, found: re.Match[str], attachments: dict[str, Any]) -> str:
        """Copies the file that a link names. A dead link stays as it is, for Sphinx to warn of."""
        target = unquote(found[2])
        path, attached = self._folder / target, attachments.get(target.removeprefix("attachment:"))
        if attached:
            data = base64.b64decode(next(iter(attached.values())))
        elif path.is_file() and path.suffix != ".ipynb":
            data = path.read_bytes()
        else:
            return found[1] + re.sub(r"\.ipynb(?=#|$)", ".md", found[2])
        name = f"_linked/{hashlib.sha256(data).hexdigest()[:8]}-{make_id(path.stem)}{path.suffix}"
        self.files[name] = data
        return f"{found[1]}/{name}"

    def _prose(self, text: str, attachments: dict[str, Any]) -> str:
        parts = _FENCE.split(_NEEDS_A_KERNEL.sub("", text))
        parts[::2] = (_TARGET.sub(lambda m: self._linked(m, attachments), t) for t in parts[::2])
        return "".join(parts)

    def _cell(self, cell: Any) -> str:
        """One cell with its outputs. Code that gives an answer away is folded."""
        if cell.cell_type == "markdown":
            return self._prose(cell.source, cell.get("attachments", {}))
        parts = [
            _fenced("cpp" if cell.source.startswith("%%compare_cpp") else "python", cell.source)
        ]
        if cell.source.startswith("%%answer"):
            start = _fenced("python", cell.source.partition("\n")[2])
            parts = [raw("<details><summary>Code to start from, and how it fares</summary>"), start]
        if cell.metadata.get("jupyter", {}).get("source_hidden"):
            parts = [raw("<details><summary>This cell's code</summary>"), *parts, raw("</details>")]
        outputs = "".join(map(_output, cell.get("outputs", ())))
        parts += [raw(f'<div class="output">{outputs}</div>')] if outputs else []
        parts += [raw("</details>")] if cell.source.startswith("%%answer") else []
        return "\n\n".join(parts)
