"""Reads and writes results files, which are JSON Lines: a header, and then one record a line."""

from __future__ import annotations

import contextlib
import io
import json
import lzma
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from . import schema
from .errors import UsageError
from .record import Record

FORMAT, VERSION = "compatkit-results", 1
PathLike = str | os.PathLike[str]
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_DECODER = json.JSONDecoder(parse_constant=int)
"""`int` refuses NaN and Infinity, which JSON lacks and which could not be saved again."""


def header(about: dict[str, Any]) -> str:
    """The first line of a file, which also closes each batch of a journal."""
    return json.dumps({"format": FORMAT, "version": VERSION, **about}, allow_nan=False) + "\n"


def line(record: Record) -> str:
    """A record as one line of a file."""
    return _ENCODER.encode(record.to_dict()) + "\n"


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a path to write to, which replaces `path` only once everything is written."""
    target = Path(path).expanduser().resolve()  # a link stays one
    if target.exists() and not target.is_file():
        raise UsageError(f"cannot write {path}: it is not a file")
    partial = target.parent / f".{target.name}.{os.getpid()}.partial"
    try:
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if partial.exists():
            partial.unlink()


def write(
    path: PathLike, records: Iterable[Record], about: dict[str, Any], batch: Any = None
) -> None:
    """Writes a whole file. `batch` is plain data that closes the records, as in a journal."""
    opened = lzma.open if Path(path).suffix == ".xz" else open
    with replacing(path) as partial, opened(partial, "wb") as file:
        file.write(header(about).encode())
        for each in records:
            file.write(line(each).encode())
        if batch is not None:
            file.write(header({"done": batch}).encode())


def _lines(path: Path) -> Iterator[str]:
    """A file's lines, whether it is compressed, or was saved again as UTF-16 or with a BOM."""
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


def parse(text: bytes) -> dict[str, Any]:
    """A line's JSON object. Raises ValueError if it is none."""
    try:
        data: dict[str, Any] = _DECODER.decode(text.decode())
    except (ValueError, RecursionError):
        raise schema.Damaged("it is not JSON") from None
    schema.require(type(data) is dict, "is not a JSON object")
    return data


def record(data: Any) -> Record:
    """The record in a line's JSON. Raises ValueError now for what would fail when it is shown."""
    return schema.checked_record(data)


def read_header(path: PathLike) -> dict[str, Any]:
    """What the header says of the run. Raises UsageError unless this release can read the file."""
    path = Path(path).expanduser()
    if not (first := next((text for text in _lines(path) if text.strip()), "")):
        raise UsageError(f"{path} is not a compatkit results file: it is empty")
    try:
        about = parse(first.encode(errors="replace"))
    except ValueError:
        about = {}
    if about.pop("format", None) != FORMAT:
        raise UsageError(
            f"{path} is not a compatkit results file: it does not start with the header. "
            "Results.save() and `compatkit atlas --output` write such files, as JSON Lines."
        )
    if (version := about.pop("version", None)) != VERSION:
        advice = " Upgrade compatkit." if isinstance(version, int) and version > VERSION else ""
        raise UsageError(
            f"{path} has format version {version!r}, and this compatkit reads version {VERSION}."
            + advice
        )
    return about


def read(
    path: PathLike, damaged: list[int] | None = None, batches: list[Any] | None = None
) -> Iterator[Record]:
    """The whole records, one at a time. What closes each batch of them is put in `batches`.

    Other lines are skipped with a warning or, if `damaged` is given, have their numbers put there.
    """
    read_header(path)
    skipped, reason = [] if damaged is None else damaged, ""
    lines = enumerate(_lines(Path(path).expanduser()), 1)
    next(text for _, text in lines if text.strip())  # the header
    for number, text in lines:
        if text.strip("\x1a \t\r\n"):
            try:
                data = parse(text.lstrip("\ufeff").encode())
                if data.get("format") != FORMAT:
                    yield record(data)
                elif batches is not None and "done" in data:
                    batches.append(data["done"])
            except ValueError as error:
                skipped.append(number)
                reason = reason or str(error)
    if skipped and damaged is None:
        warnings.warn(
            f"{path}: {len(skipped)} cut or damaged line(s) skipped, the first being line "
            f"{skipped[0]} ({reason}). All whole records were loaded.",
            stacklevel=3,
        )
