"""Counts what became of one op's samples and cases."""

from __future__ import annotations

from collections import Counter, defaultdict

from ..core.record import Record
from ..views import headline
from .probes.messages import Entry
from .table import Summary


def _outcome(record: Record) -> str:
    """A kind of verdict, or "both raise"."""
    kind = headline.kind(record)
    if kind == "same" and record.observations[0].error:
        return "both raise"
    if kind == "differs" and not record.silent:  # the backward pass fails
        return "loud"
    return kind


class Tally:
    """The counts from which an op's `Summary` is made."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self.samples = 0
        """How many op_db has."""
        self.left_out: Counter[str] = Counter()
        """By reason, the samples and cases that did not run."""
        self.is_absent = False
        """Whether a candidate lacks the op in every form."""
        self._by_dtype: dict[str, Counter[str]] = defaultdict(Counter)
        self._by_api: dict[str, Counter[str]] = defaultdict(Counter)
        self._first_doubt = ""

    def add(self, record: Record, amount: int = 1) -> None:
        """Counts a case. An `amount` of -1 takes it back."""
        outcome = _outcome(record)
        self._by_dtype[record.labels["dtype"]][outcome] += amount
        self._by_api[record.labels["api"]][outcome] += amount
        if record.verdict == "inconclusive" and not self._first_doubt:
            self._first_doubt = next(doubt for each in record.outcomes for doubt in each.doubts)

    def mark_unconfirmed(self, dtype: str) -> None:
        """Notes that a difference did not repeat, so that the dtype never reads as agreeing."""
        self._by_dtype[dtype]["unconfirmed"] = 1

    def _why_skipped(self) -> str:
        """Empty if any case was decided."""
        decided = ("differs", "loud", "same")
        if any(counts[each] for counts in self._by_dtype.values() for each in decided):
            return ""
        why_left_out = next(iter(self.left_out), "it has no samples in these dtypes")
        return self._entry["reason"] or self._first_doubt or why_left_out

    def summary(self) -> Summary:
        reason = self._why_skipped()
        return Summary(
            status="skipped" if reason else "absent" if self.is_absent else "compared",
            reason=reason,
            aliases=self._entry["aliases"],
            samples=self.samples,
            left_out=dict(self.left_out),
            cases={dtype: dict(+counts) for dtype, counts in self._by_dtype.items()},
            apis={api: dict(+counts) for api, counts in self._by_api.items()},
        )
