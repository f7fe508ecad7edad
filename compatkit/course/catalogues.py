"""The gettext catalogues, which hold every translation. Each English file has one."""

from __future__ import annotations

import functools
import io
from collections.abc import Iterable
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.pofile import read_po, write_po

from ..core.errors import UsageError
from ..core.storage import replacing
from .files import LOCALES, guide_pages
from .messages import Say, read_message

_FOLDER = Path(__file__).with_name("locales")
_HEADER = """msgid ""
msgstr ""
"Language: {}\\n"
"MIME-Version: 1.0\\n"
"Content-Type: text/plain; charset=utf-8\\n"
"Content-Transfer-Encoding: 8bit\\n"

"""
"""Babel's own header has dates, which would change at each update."""


def path_of(source: Path, language: str) -> Path:
    """A file's catalogue, which has the file's name up to its first dot."""
    if language not in LOCALES:
        raise UsageError(f"there is no language {language!r}; choose {' or '.join(LOCALES)}")
    return _FOLDER / LOCALES[language] / f"{source.name.partition('.')[0]}.po"


def load(path: Path) -> Catalog:
    """A catalogue, which is empty if there is no such file."""
    return read_po(io.BytesIO(path.read_bytes() if path.is_file() else b""), abort_invalid=True)


def save(catalogue: Catalog, path: Path) -> None:
    body = io.BytesIO()
    for message in catalogue:
        message.flags &= {"fuzzy"}  # Babel takes any % or brace for a placeholder
    write_po(body, catalogue, width=0, omit_header=True, ignore_obsolete=True)
    with replacing(path) as partial:
        partial.write_bytes(_HEADER.format(path.parent.name).encode() + body.getvalue()[:-1])


@functools.cache
def translations(path: Path) -> dict[str, str]:
    """Each message that has a translation. A fuzzy one is that of an earlier English text."""
    done = (each for each in load(path) if each.id and each.string and not each.fuzzy)
    return {str(each.id): str(each.string) for each in done}


def translator(source: Path, language: str) -> Say:
    """A function that translates a file's messages, and leaves in English those that it cannot."""
    is_reference = source.suffix == ".md" and source.resolve() not in guide_pages()
    known = {} if is_reference else translations(path_of(source, language))
    return lambda message: known.get(message, message)


def translated(path: Path, language: str) -> str:
    """The text of one of the course's own files, such as a quiz's `why`, in `language`."""
    return translator(path, language)(read_message(path))


def update(path: Path, messages: Iterable[str]) -> None:
    """Makes a catalogue list just these messages. A changed one keeps its translation as fuzzy."""
    catalogue, template = load(path), Catalog()
    for message in messages:
        template.add(message)
    catalogue.update(template)
    save(catalogue, path)
    translations.cache_clear()
