"""The result of an audit, and its report."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Self

from ..core import storage
from ..core.errors import UsageError
from ..core.record import Record
from ..judge import audit as rules
from ..knowledge.helpers import helpers_in
from ..results import Results
from ..views import export, listing, wording
from ..views.blocks import Banner, Block, Code, Either, Fold, Gap, Sentence, Span, Table, Verbatim
from ..views.headline import headline, kind
from ..views.picture import Picture, picture
from ..views.report import VerdictReport
from ..views.text import to_text
from .summary import Advice, Listed, Row, Summary

_MAX_PICTURES, _MAX_LISTED = 40, 60
_MAX_LINES = 24
"""Of one finding's picture in the text."""
_MAX_SCRIPT, _MAX_SCRIPT_INPUTS = 20_000, 2**25
"""The most letters of a script to show, and the most bytes of inputs from which to write one."""


class Audit(VerdictReport, Results):
    """A Comparison for each call that was checked, with the labels `file`, `line` and `api`."""

    def __init__(self) -> None:
        super().__init__()
        self._summary: Summary | None = None

    def fill(self, records: Iterable[Record], shown: list[Record], summary: Summary) -> Self:
        """Gives the audit its results. `shown` has a record for each of the summary's rows."""
        super().__init__(records, {"tool": "audit", **summary._asdict()})
        self._shown, self._summary = shown, summary
        return self

    @classmethod
    def restore(cls, records: list[Record], about: dict[str, Any], batches: list[Any]) -> Self:
        """Makes an audit from a results file. Raises ValueError if the parts do not fit."""
        try:
            shown = list(map(storage.record, batches[0]["findings"]))
            audit = cls().fill(records, shown, Summary.from_json(about))
            str(audit)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"it cannot be read: {error!r:.100}") from None
        has_calls = all(row.at in range(len(records)) for row in audit.summary.rows)
        if not has_calls or Counter(map(kind, records)) != about["kinds"]:
            raise ValueError("it does not fit the records")
        return audit

    def save(self, path: storage.PathLike) -> None:
        """Writes every call and the findings, so that `load` gives the audit back."""
        findings = [record.to_dict() for record, _ in self._rows()]
        storage.write(path, self, self.about, {"findings": findings})

    @property
    def summary(self) -> Summary:
        """The count of calls, and those that were skipped or did not run."""
        if not self._summary:
            raise UsageError("an audit has its results once its `with` block has ended")
        return self._summary

    def _rows(self) -> list[tuple[Record, Row]]:
        rows = self.summary.rows
        return list(zip(self._shown, rows, strict=True))

    @property
    def findings(self) -> Results:
        """One small example for each way in which an API differs on a line, silent ones first."""
        differing = (record for record, _ in self._rows() if record.verdict == "differs")
        return Results(sorted(differing, key=listing.rank))

    @property
    def verdict(self) -> str:
        """`same` only if the program ran to its end, and no value went unchecked."""
        summary = self.summary
        verdicts = ("differs" if each == "loud" else each for each in summary.kinds)
        return rules.verdict(verdicts, len(summary.unchecked), was_stopped=bool(summary.stops))

    def _what_differs(self) -> Collection[str]:
        return sorted({aspect for each in self.findings for aspect in each.aspects})

    def blocks(self) -> Iterator[Block]:
        if not self._summary:
            yield Sentence("An audit. It has its results once its `with` block has ended.")
            return
        yield self._banner()
        yield from map(Sentence, [self._counts(), *self._summary.stops, *self._summary.remarks])
        groups = itertools.groupby(self._rows(), lambda pair: pair[1].cause(pair[0]))
        for place, (_, (first, *more)) in enumerate(groups):
            yield Gap()
            yield self._finding(place, *first, [row for _, row in more])
        yield Either(text=_helpers(self._summary.rows))
        yield from _lists(self._summary)

    def _banner(self) -> Banner:
        findings, checked = self.findings, self.summary.checked
        if findings:
            silent = sum(each.silent for each in findings)
            words = f"differs: {wording.count(len(findings), 'finding')}, {silent or 'none'} silent"
            return Banner(listing.worst(findings), words)
        if self.verdict == "same":
            words = f"no difference in {wording.count(checked, 'checked call')}"
        elif checked:
            words = "no difference was found, but not all was checked"
        else:
            words = "no torch call was checked"
        return Banner(self.verdict, f"{self.verdict}: {words}")

    def _counts(self) -> str:
        summary = self.summary
        words = (
            f"{wording.count(summary.calls, 'call')}: {summary.checked:,} checked, "
            f"{wording.count(summary.repeats, 'repeat')}, {summary.skipped:,} skipped."
        )
        if summary.repeats and self.verdict == "same":
            words += ' This holds for the checked calls; repeats="all" checks the repeats too.'
        return words

    def _finding(self, place: int, record: Record, row: Row, more: list[Row]) -> Block:
        """One cause: its first finding in full, and then the lines of the `more` that it has.

        The text has the small example. The HTML has room for the real call.
        """
        badge = listing.verdict_badge(record)
        api = f"{row.api} under Paddle's name" if record.case.sides else row.api
        api += f", and {len(more)} more with this cause" if more else ""
        source = Span(row.place.source, "code")
        title = badge, " ", Span(api, "bold"), " ", Span(_where(row), "faint"), " ", source
        others = list(_others(row, more))
        return Either(
            text=[
                Fold([badge, f": {api}"], [*_in_text(record, row), *others], in_text="everything")
            ],
            html=[Fold(title, self._in_html(place, record, row, others), opened=place == 0)],
        )

    def _in_html(
        self, place: int, record: Record, row: Row, others: list[Block]
    ) -> Iterator[Block]:
        if place < _MAX_PICTURES:
            real = self[row.at]
            yield Code(real.code)
            yield from _picture(real).blocks(drawings=place == 0)
        else:
            yield Sentence(headline(record))
        if row.advice:
            yield Sentence(row.advice.why, "Why")
            yield _write(row.advice)
        yield from others
        if place < _MAX_PICTURES and record.verdict == "differs":
            yield _script(record)


def _where(row: Row) -> str:
    """Such as "net.py, line 3 (called from line 9), ran twice"."""
    via = f" (called from {row.via})".replace(f"{row.place.file}, ", "") if row.via else ""
    times = {1: "once", 2: "twice"}.get(row.ran, f"{row.ran:,} times")
    return f"{row.place}{via}, ran {times}"


def _picture(record: Record) -> Picture:
    """The record's picture with only the values that differ, as the report has many."""
    shown, paths = picture(record), [each.path for each in record.differences if each.counts(False)]
    rows = [row for row in shown.rows if (row.title or "result").startswith(tuple(paths))]
    first = rows[:2] if rows and all(paths) else shown.rows[:1]
    return dataclasses.replace(
        shown, rows=first, findings=shown.findings[:4], caption="", small_print=[]
    )


def _in_text(record: Record, row: Row) -> Iterator[Block]:
    yield Sentence(_where(row))
    yield Sentence(f"> {row.place.source}")
    yield Sentence(wording.one_line(record.code), "replayed")
    errors = [(seen.target, seen.error) for seen in record.observations if seen.error]
    if record.silent or not errors:
        lines = to_text(_picture(record).blocks()).split("\n")
        if len(lines) > _MAX_LINES:
            lines = [*lines[: _MAX_LINES - 8], "…"]
        yield Verbatim("\n".join(lines))
    else:  # an error needs no picture of what the other side gave
        if record.verdict != "differs":
            yield Sentence(headline(record))
        yield from (Sentence(wording.error_sentence(error), target) for target, error in errors)
    if row.advice:
        yield Sentence(row.advice.why, "why")
        yield _write(row.advice)


def _write(advice: Advice) -> Block:
    where = f" at {advice.where}" if advice.where else ""
    return Either(
        text=[Sentence(advice.lines, f"write{where}")],
        html=[Sentence("", f"Write instead{where}"), Code(advice.lines, whole=advice.code)],
    )


def _others(first: Row, more: list[Row]) -> Iterator[Block]:
    """The other lines with one cause, and what to write for each, unless that has been said."""
    said, listed = {first.advice}, {(first.place, first.api)}
    for row in more:
        if (row.place, row.api) in listed:
            continue
        listed.add((row.place, row.api))
        yield Sentence([f"{row.api}, {_where(row)}: ", Span(row.place.source, "code")], "also")
        if row.advice and row.advice not in said:
            yield _write(row.advice)
        said.add(row.advice)


def _helpers(rows: list[Row]) -> Iterator[Block]:
    """The source of all that the advice names. The HTML has it under each line."""
    ports = ((row.advice.code, row.advice.lines) for row in rows if row.advice)
    if source := helpers_in(ports):
        yield from (Gap(), Sentence("The lines to write use these helpers:"), Code(source))


def _script(record: Record) -> Block:
    size = sum(map(len, record.case.inputs["storages"])) if record.case.inputs else 0
    if size < _MAX_SCRIPT_INPUTS and len(script := export.script(record)) < _MAX_SCRIPT:
        return Fold("A script that shows it, without compatkit", [Code(script)])
    return Sentence(Span("It needs its real inputs. `.to_script()` has them.", "prose"))


def _lists(summary: Summary) -> Iterator[Block]:
    """The calls that are no findings. The HTML opens the list that bears on the verdict."""
    yield from _list("Skipped, and so unchecked", _by_place(summary.unchecked), opened=True)
    yield from _list("Same values, with a note", _by_place(summary.notes))
    yield from _list("Not run", _by_place(summary.not_run))
    yield from _list("Skipped, with nothing to check", _by_reason(summary.passed_over))


def _list(title: str, rows: list[list[str]], opened: bool = False) -> Iterator[Block]:
    if rows:
        lines = [Sentence(": ".join(filter(None, row))) for row in rows]
        yield Gap()
        yield Either(
            text=[Fold(f"{title}:", lines, in_text="everything")],
            html=[Fold(title, [Table([["", "API", ""], *rows])], opened)],
        )


def _by_place(listed: list[Listed]) -> list[list[str]]:
    rows = [[str(each.place), each.api, each.words] for each in listed[:_MAX_LISTED]]
    if len(listed) > _MAX_LISTED:
        rows.append(["…", "", f"and {len(listed) - _MAX_LISTED} more, in .summary"])
    return rows


def _by_reason(listed: list[Listed]) -> list[list[str]]:
    by_reason: dict[str, Counter[str]] = {}
    for each in listed:
        by_reason.setdefault(each.words, Counter())[each.api] += each.times
    return [
        [wording.count(apis.total(), "call"), wording.join(sorted(apis), 8), why]
        for why, apis in by_reason.items()
    ]
