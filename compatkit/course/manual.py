"""The manual as pages of the site."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from nbformat.v4 import new_markdown_cell

from . import editions
from .files import shipped
from .pages import Page

_LINK = re.compile(r"\[([^\[\]]*)\]\(([^\s:#)]+\.(?:md|ipynb))(#[^\s)]*)?\)")


def _page(path: Path, language: str, names: dict[Path, str]) -> Page:
    """One page. A link to a page or notebook that this site lacks becomes plain text."""

    def link(found: re.Match[str]) -> str:
        name = names.get((path.parent / found[2]).resolve())
        return f"[{found[1]}](/{name}.md{found[3] or ''})" if name else found[1]

    return Page(path, [new_markdown_cell(_LINK.sub(link, editions.page(path, language)))])


def pages(folder: str, language: str, notebooks: Iterable[Path]) -> dict[str, Page]:
    """The manual's index and each page that it lists, in its order, by their names in the site.

    `folder` is the manual's own in the site, and `notebooks` are the site's.
    """
    root = shipped().parent.resolve()
    index = root / "docs/index.md"
    listed = [found[2] for found in _LINK.finditer(index.read_text("utf-8"))]
    names = {
        (index.parent / link).resolve(): f"{folder}/{link.removeprefix('../').removesuffix('.md')}"
        for link in ["index.md", *listed]
        if link.endswith(".md") and not link.startswith("../README")
    }
    course = {root / "notebooks" / each: each.with_suffix("").as_posix() for each in notebooks}
    return {name: _page(path, language, names | course) for path, name in names.items()}
