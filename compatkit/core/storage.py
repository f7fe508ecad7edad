"""The one results format: JSON Lines, a header and then one record a line."""

from __future__ import annotations

import contextlib
import io
import json
import lzma
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..judge.diff import leaves
from .errors import UsageError
from .record import Record

FORMAT, VERSION = "compatkit-results", 1
PathLike = str | os.PathLike[str]
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)


def header(about: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, "version": VERSION, **about}, allow_nan=False) + "\n"


def line(record: Record) -> str:
    return _ENCODER.encode(record.to_dict()) + "\n"


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A path to write to, which replaces `path` only once everything is written."""
    path = Path(path).expanduser()
    partial = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if partial.exists():
            partial.unlink()


def write(path: PathLike, records: Iterable[Record], about: dict[str, Any]) -> None:
    opened = lzma.open if Path(path).suffix == ".xz" else open
    with replacing(path) as partial, opened(partial, "wb") as file:
        file.write(header(about).encode())
        for record in records:
            file.write(line(record).encode())


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as file:
            raw: Any = lzma.open(file) if file.peek(5)[:5] == b"\xfd7zXZ" else file  # noqa: SIM115
            encoding = "utf-16" if raw.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            with io.TextIOWrapper(raw, encoding, errors="surrogateescape") as text:
                yield from text
    except EOFError:  # a compressed file that was cut
        yield "{"
    except Exception as error:
        raise UsageError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def read_header(path: PathLike) -> dict[str, Any]:
    path = Path(path).expanduser()
    if not (first := next((text for text in _lines(path) if text.strip()), "")):
        raise UsageError(f"{path} is not a compatkit results file: it is empty")
    try:
        about = json.loads(first)
    except json.JSONDecodeError:
        about = None
    if not isinstance(about, dict) or about.pop("format", None) != FORMAT:
        raise UsageError(
            f"{path} is not a compatkit results file: it does not start with the header. "
            "Results.save() and `compatkit atlas --output` write such files, as JSON Lines."
        )
    if (version := about.pop("version", None)) != VERSION:
        raise UsageError(
            f"{path} has format version {version!r}, and this compatkit reads version {VERSION}."
            + " Upgrade compatkit." * (isinstance(version, int) and version > VERSION)
        )
    return about


def _record(data: dict[str, Any]) -> Record:
    """Refuses now what would otherwise fail only when it is shown."""
    record = Record.from_dict(data)
    trees = (tree for seen in record.observations for tree in (seen.result, *seen.tensors.values()))
    shapes = (node.get("shape", ()) for tree in trees if tree for _, node in leaves(tree, ""))
    if not all(isinstance(length, int) for shape in shapes for length in shape):
        raise ValueError("a shape is not whole numbers")
    return record


def read(path: PathLike, damaged: list[int] | None = None) -> Iterator[Record]:
    """The whole records, one at a time.

    Other lines are skipped with a warning or, if `damaged` is given, have their numbers put there.
    """
    read_header(path)
    skipped = [] if damaged is None else damaged
    for number, text in enumerate(_lines(Path(path).expanduser()), 1):
        if text.strip("\x1a \t\r\n"):
            try:
                data = json.loads(text.lstrip("\ufeff").encode())
                if data.get("format") != FORMAT:
                    yield _record(data)
            except (ValueError, KeyError, TypeError, AttributeError):
                skipped.append(number)
    if skipped and damaged is None:
        warnings.warn(
            f"{path}: {len(skipped)} cut or damaged line(s) skipped, the first being line "
            f"{skipped[0]}. All whole records were loaded.",
            stacklevel=3,
        )
