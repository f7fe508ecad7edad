"""Records for other programs: CSV for spreadsheets, JUnit XML for CI.

Both read their records once and keep none, so they can export a file of any size.
"""

from __future__ import annotations

import contextlib
import csv
import json
import math
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any
from xml.sax.saxutils import escape, quoteattr

from ..core.record import Record
from ..core.storage import PathLike, replacing
from . import wording
from .headline import headline
from .picture import picture
from .text import to_text
from .wording import one_line

COLUMNS = ("verdict", "aspects", "notes", "silent", "summary", "code")
_CSV_COLUMNS = (*COLUMNS, "targets")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_ELEMENTS = {"differs": "failure", "inconclusive": "error"}
"""Inconclusive is an error and not a skip, as CI shows a run with skips as green."""


def printable(words: str) -> str:
    """Spells out the characters that XML forbids and CSV readers stop at."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], words)


def columns_of(record: Record) -> tuple[Any, ...]:
    """A record's cell in each of `COLUMNS`."""
    aspects, notes = ", ".join(record.aspects), ", ".join(record.notes)
    return record.verdict, aspects, notes, record.silent, headline(record), record.code


def _targets(record: Record) -> str:
    return ", ".join(f"{seen.target} {seen.version}".strip() for seen in record.observations)


@contextlib.contextmanager
def _writing(path: PathLike, encoding: str) -> Iterator[tuple[IO[str], IO[str]]]:
    """A file that replaces `path` once it is whole, and a scratch file."""
    with (
        replacing(path) as partial,
        partial.open("w", encoding=encoding, newline="") as file,
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as scratch,
    ):
        yield file, scratch


def _cell(value: Any) -> Any:
    """A number, or text that no spreadsheet takes for a formula."""
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    words = printable(str(value))
    return f"'{words}" if _FORMULA.match(words) else words


def write_csv(records: Iterable[Record], path: PathLike) -> None:
    """One row a case: its labels, then verdict, aspects, notes, silent, summary, code, targets."""
    with _writing(path, "utf-8-sig") as (file, scratch):  # Excel needs the mark to read UTF-8
        names: dict[str, None] = {}
        for r in records:
            names.update(dict.fromkeys(r.labels))
            fixed = (*columns_of(r), _targets(r))
            cells = {name: _cell(value) for name, value in r.labels.items()}
            scratch.write(json.dumps([cells, list(map(_cell, fixed))]) + "\n")
        header: list[str] = []
        for name in names:
            while name in _CSV_COLUMNS or name in header:
                name += "_"
            header.append(name)
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, (*header, *_CSV_COLUMNS)))
        scratch.seek(0)
        for cells, rest in map(json.loads, scratch):
            writer.writerow([*(cells.get(name, "") for name in names), *rest])


def _attributes(**values: object) -> str:
    return "".join(f" {key}={quoteattr(printable(str(value)))}" for key, value in values.items())


def write_junit(records: Iterable[Record], path: PathLike) -> None:
    """One test a case: `same` passes, `differs` fails, and `inconclusive` is an error."""
    with _writing(path, "utf-8") as (file, scratch):
        verdicts, repeats = Counter[str](), Counter[int]()
        for r in records:
            verdicts[r.verdict] += 1
            labels = ", ".join(f"{name}={value}" for name, value in r.labels.items())
            name = one_line(r.code) + (f" [{wording.shorten(labels, 140)}]" if labels else "")
            # CI services merge tests of one name, and a pass could then hide a failure.
            repeats[hash(name)] += 1
            if repeats[hash(name)] > 1:
                name += f" #{repeats[hash(name)]}"
            group = " vs ".join(target.spec for target in r.case.targets)
            scratch.write(f"<testcase{_attributes(classname=group, name=name)}>")
            if tag := _ELEMENTS.get(r.verdict):
                about = _attributes(type=", ".join(r.aspects) or r.verdict, message=headline(r))
                body = f"{r.code.strip()}\n\n{to_text(picture(r).blocks())}\n\n{_targets(r)}"
                scratch.write(f"<{tag}{about}>{escape(printable(body))}</{tag}>")
            scratch.write("</testcase>\n")
        totals = _attributes(
            name="compatkit",
            tests=verdicts.total(),
            failures=verdicts["differs"],
            errors=verdicts["inconclusive"],
        )
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(f'<testsuites{totals}>\n<testsuite{totals} skipped="0">\n')
        scratch.seek(0)
        shutil.copyfileobj(scratch, file)
        file.write("</testsuite>\n</testsuites>\n")
