"""The result of an audit, and how it is shown."""

from __future__ import annotations

import dataclasses
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any, Self

from ..core import storage
from ..core.errors import UsageError, VerdictError
from ..core.record import Record
from ..judge.verdicts import of_an_audit
from ..results import Results
from ..views import export, html, listing, table, text, wording
from ..views.picture import GLYPHS, Picture, headline, picture
from .summary import Listed, Row, Summary

_MAX_OPENED, _MAX_LISTED, _MAX_SCRIPT, _MAX_LINES = 40, 60, 20_000, 24


def _picture(record: Record) -> Picture:
    """Only the values that differ, as the report has many."""
    shown, paths = picture(record), [each.path for each in record.differences if each.counts(False)]
    rows = [row for row in shown.rows if (row.title or "result").startswith(tuple(paths))]
    first = rows[:2] if rows and all(paths) else shown.rows[:1]
    return dataclasses.replace(
        shown, rows=first, findings=shown.findings[:4], caption="", small_print=[]
    )


def _told(record: Record) -> list[str]:
    """In text, an error needs no picture of what the other side gave."""
    if record.silent or not (errors := [seen for seen in record.observations if seen.error]):
        lines = text.paint(_picture(record)).split("\n")
        return lines if len(lines) <= _MAX_LINES else [*lines[: _MAX_LINES - 8], "…"]
    said = [f"{seen.target}: {wording.error_sentence(seen.error)}" for seen in errors if seen.error]
    return said if record.verdict == "differs" else [headline(record), *said]


def _where(row: Row) -> str:
    via = f" (called from {row.via})".replace(f"{row.place.file}, ", "") if row.via else ""
    times = {1: "once", 2: "twice"}.get(row.ran, f"{row.ran:,} times")
    return f"{row.place}{via}, ran {times}"


def _title(record: Record, row: Row) -> str:
    return f"{row.api} under Paddle's name" if record.case.sides else row.api


def _script(record: Record) -> str:
    size = sum(map(len, record.case.inputs["storages"])) if record.case.inputs else 0
    script = export.script(record) if size < 2**25 else ""
    if script and len(script) < _MAX_SCRIPT:
        return html.fold("A script that shows it, without compatkit", html.code(script))
    return "<div>It needs its real inputs. <code>.to_script()</code> has them.</div>"


class Audit(Results):
    """A Comparison for each call that was checked, with the labels `file`, `line` and `api`."""

    def __init__(self) -> None:
        super().__init__()
        self._summary: Summary | None = None

    def fill(self, records: Iterable[Record], shown: list[Record], summary: Summary) -> Self:
        """`shown` has a record for each of the summary's rows."""
        super().__init__(records, {"tool": "audit", **summary._asdict()})
        self._shown, self._summary = shown, summary
        return self

    @classmethod
    def restore(cls, records: list[Record], about: dict[str, Any], batches: list[Any]) -> Self:
        """Raises ValueError if the parts do not fit together."""
        try:
            shown = list(map(storage.record, batches[0]["findings"]))
            audit = cls().fill(records, shown, Summary.from_json(about))
            str(audit)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"it cannot be read: {error!r:.100}") from None
        has_calls = all(row.at in range(len(records)) for row in audit.summary.rows)
        if not has_calls or Counter(map(listing.kind, records)) != about["kinds"]:
            raise ValueError("it does not fit the records")
        return audit

    def save(self, path: storage.PathLike) -> None:
        """Writes every call and the findings, so that `load` gives the audit back."""
        self.summary  # noqa: B018
        storage.write(path, self, self.about, {"findings": [r.to_dict() for r in self._shown]})

    @property
    def summary(self) -> Summary:
        """The count of calls, and those that were skipped or did not run."""
        if not self._summary:
            raise UsageError("an audit has its results once its `with` block has ended")
        return self._summary

    @property
    def findings(self) -> Results:
        """One small example for each way in which an API differs on a line, silent ones first."""
        rows = zip(self.summary.rows, self._shown)
        return Results(record for _, record in rows if record.verdict == "differs")

    @property
    def verdict(self) -> str:
        """`same` only if the program ran to its end, and no value went unchecked."""
        summary = self.summary
        verdicts = ("differs" if kind == "loud" else kind for kind in summary.kinds)
        return of_an_audit(verdicts, is_whole=not (summary.unchecked or summary.stops))

    def expect(self, *aspects: str) -> Self:
        """Raises AssertionError unless this is the verdict, or exactly these aspects differ."""
        __tracebackhide__ = True
        found = {aspect for each in self.findings for aspect in each.aspects}
        if (wanted := set(aspects or ["same"])) not in (found, {self.verdict}):
            raise VerdictError(f"expected {', '.join(sorted(wanted))}, found\n{self}")
        return self

    def _headline(self) -> tuple[str, str]:
        """The kind of verdict, and its words."""
        findings, checked = self.findings, self.summary.checked
        if findings:
            silent = sum(each.silent for each in findings)
            words = f"differs: {wording.count(len(findings), 'finding')}, {silent or 'none'} silent"
            return listing.worst(findings), words
        if not checked:
            return "inconclusive", "inconclusive: no torch call was checked"
        if self.verdict == "same":
            return "same", f"same: no difference in {wording.count(checked, 'checked call')}"
        return "inconclusive", "inconclusive: no difference was found, but not all was checked"

    def _sentences(self) -> list[str]:
        s = self.summary
        tally = (
            f"{s.checked:,} checked, {wording.count(s.repeats, 'repeat')}, {s.skipped:,} skipped"
        )
        counts = f"{wording.count(s.calls, 'call')}: {tally}."
        if s.repeats and self.verdict == "same":
            counts += ' This holds for the checked calls; repeats="all" checks the repeats too.'
        return [counts, *s.stops, *s.remarks]

    def _lists(self) -> Iterator[tuple[str, list[list[str]], bool]]:
        """Each list's title and rows, and whether it bears on the verdict."""
        s = self.summary
        reasons: dict[str, Counter[str]] = {}
        for each in s.passed_over:
            reasons.setdefault(each.words, Counter())[each.api] += each.times

        def rows(listed: list[Listed]) -> list[list[str]]:
            more = [["…", "", f"and {len(listed) - _MAX_LISTED} more, in .summary"]]
            found = [[str(each.place), each.api, each.words] for each in listed]
            return found[:_MAX_LISTED] + more if len(found) > _MAX_LISTED else found

        harmless = [
            [wording.count(apis.total(), "call"), wording.join(sorted(apis), 8), why]
            for why, apis in reasons.items()
        ]
        for title, found, counts in (
            ("Skipped, and so unchecked", rows(s.unchecked), True),
            ("Same values, with a note", rows(s.notes), False),
            ("Not run", rows(s.not_run), False),
            ("Skipped, with nothing to check", harmless, False),
        ):
            if found:
                yield title, found, counts

    def __str__(self) -> str:
        if not self._summary:
            return "An audit. It has its results once its `with` block has ended."
        kind, words = self._headline()
        lines = [f"{GLYPHS[kind]} {words}", *self._sentences()]
        for record, row in zip(self._shown, self._summary.rows, strict=True):
            inside = [
                _where(row),
                f"> {row.place.source}",
                f"replayed: {wording.one_line(record.code)}",
            ]
            inside += _told(record)
            if row.advice:
                inside += [f"write: {row.advice.lines}", row.advice.why]
            lines += ["", f"{listing.label(record)}: {_title(record, row)}"]
            lines.append(textwrap.indent("\n".join(inside), "    "))
        for title, rows, _ in self._lists():
            lines += ["", f"{title}:", *("    " + ": ".join(filter(None, row)) for row in rows)]
        return "\n".join(lines)

    def _row_html(self, at: int, record: Record, row: Row) -> str:
        head = (
            f"{listing.badge(record).html} <b>{escape(_title(record, row))}</b> "
            f'<span style="{html.FAINT}">{escape(_where(row))}</span>'
            f'<div style="margin:2px 0 0 1.06em">{table.snippet(row.place.source).html}</div>'
        )
        body = escape(headline(record))
        if at < _MAX_OPENED:
            real = self[row.at]
            body = html.code(real.code) + html.paint(_picture(real), drawings=at == 0)
        if advice := row.advice:
            body += html.sentences([("Why", advice.why), ("Write instead", "")])
            body += html.code(advice.lines, whole=advice.code)
        if at < _MAX_OPENED and record.verdict == "differs":
            body += _script(record)
        return (
            f'<details{"" if at else " open"} style="padding:4px 0;font-size:13px">'
            f'<summary>{head}</summary><div style="margin:2px 0 8px 1.06em">{body}</div></details>'
        )

    def _repr_html_(self) -> str:
        if not self._summary:
            return escape(str(self))
        parts = [html.banner(*self._headline())]
        parts += (f"<div>{escape(sentence)}</div>" for sentence in self._sentences())
        parts += (
            self._row_html(at, *pair)
            for at, pair in enumerate(zip(self._shown, self._summary.rows))
        )
        for title, rows, counts in self._lists():
            parts.append(html.fold(title, table.as_html([["", "API", ""], *rows]), counts))
        return html.scrolling("".join(parts))
