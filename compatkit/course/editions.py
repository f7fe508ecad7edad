"""Makes a notebook or a page in another language, from the English one and its catalogue."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..core.errors import UsageError
from ..views.blocks import Span
from ..views.html import inline
from . import messages
from .catalogues import translator
from .files import (
    FIRST,
    FOOTER,
    LANGUAGE_KEY,
    copy_course,
    guide_pages,
    read,
    section_name,
    slug,
    to_bytes,
)
from .messages import Say

_LINK = re.compile(r'(\]\(|href=")([^\s:#")]*)(?:#([^\s")]+))?(?=[")])')


@functools.lru_cache(maxsize=128)
def _read_headings(path: Path, version: float) -> list[str]:
    if path.suffix == ".md":
        return messages.headings(path.read_text("utf-8"))
    prose = (cell.source for cell in read(path).cells if cell.cell_type == "markdown")
    return messages.headings("\n\n".join(prose))


def _headings(path: Path) -> list[str]:
    """The headings of a page or a notebook. Any other path has none."""
    is_text = path.suffix in (".md", ".ipynb") and path.is_file()
    return _read_headings(path.resolve(), path.stat().st_mtime) if is_text else []


def _relink(text: str, source: Path, language: str, side_by_side: bool = False) -> str:
    """Makes each link to a section name that section's translated heading."""

    def link(found: re.Match[str]) -> str:
        opening, name, section = found.groups()
        target = source.parent / unquote(name) if name else source
        if side_by_side and name and target.resolve() in guide_pages():
            name = Path(name).with_suffix(f".{language}.md").as_posix()
        if side_by_side and target.suffix != ".md":  # only the English notebooks are files
            return found[0]
        for heading in _headings(target) if section else ():
            if slug(heading) == slug(unquote(section)):
                new = translator(target, language)(heading)
                section = slug(new) if target.suffix == ".md" else section_name(new)
                break
        return f"{opening}{name}#{section}" if section else f"{opening}{name}"

    return _LINK.sub(link, text)


def page(path: Path, language: str, side_by_side: bool = False) -> str:
    """A Markdown page. With `side_by_side`, it links to translated pages as `NAME.zh.md`."""
    text = messages.in_markdown(path.read_text("utf-8"), translator(path, language))
    return _relink(text, path, language, side_by_side)


def _replace(text: str, words: Mapping[str, str]) -> str:
    """Replaces whole phrases in one pass, the longest first."""
    phrases = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.sub(rf"(?<![\w/])(?:{phrases})(?!\w)", lambda m: words[m[0]], text) if words else text


def _reword(cell: Any, words: Mapping[str, str], source: Path, language: str) -> None:
    """Puts translations for the author's words in a cell's stored outputs, as a run would."""
    painted = {
        inline(Span(english, style)): inline(Span(translation, style))
        for english, translation in words.items()
        for style in ("plain", "prose")
    }
    for data in (output.data for output in cell.outputs if "text/html" in output.get("data", ())):
        data["text/plain"] = _replace(data.get("text/plain", ""), words)
        data["text/html"] = _replace(_relink(data["text/html"], source, language), painted)


def _lesson_titles(folder: Path, language: str) -> dict[str, str]:
    """The titles that a cheat sheet of this folder's lessons shows, with their translations."""
    titles = {}
    for path in folder.rglob("*.ipynb"):
        for title in _headings(path)[:1]:
            titles[title.replace("`", "")] = translator(path, language)(title).replace("`", "")
    return titles


def notebook(path: Path, language: str, say: Say | None = None) -> Any:
    """A notebook with its prose, quizzes and exercises translated. Nothing is run."""
    made, translate = read(path), say or translator(path, language)
    words: dict[str, str] = {}
    """What the cell in hand shows of its author's words. An answer shows its exercise's."""

    def note(message: str) -> str:
        words[message] = translate(message)
        return words[message]

    for cell in made.cells:
        if cell.cell_type == "markdown" and cell.get("id") != FOOTER:
            cell.source = _relink(messages.in_markdown(cell.source, translate), path, language)
        elif cell.cell_type == "code":
            if not cell.source.startswith("%%answer"):
                words.clear()
            if "ck.cheat_sheet(" in cell.source:
                words.update(_lesson_titles(path.parent, language))
            cell.source = messages.in_code(cell.source, note, language)
            _reword(cell, words, path, language)
    made.metadata[LANGUAGE_KEY] = language
    return made


def copy_edition(folder: Path, language: str) -> tuple[list[Path], list[Path]]:
    """As `copy_course`, in another language. It refuses a folder that holds another edition."""
    first = folder / FIRST
    if first.is_file() and read(first).metadata.get(LANGUAGE_KEY) != language:
        raise UsageError(f"{folder} holds the course in another language; name another folder")
    return copy_course(folder, lambda path: to_bytes(notebook(path, language)))
