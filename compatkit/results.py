"""`compare_many`, and the Results that hold many Comparisons."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from .comparison import Comparison
from .core import storage
from .core.errors import UsageError
from .core.journal import Journal
from .core.outcome import ASPECTS, NOTES, VERDICTS
from .core.record import Record
from .core.targets import DEFAULT, Targets
from .preparing.make import make_cases
from .running.parallel import run_spread
from .views import listing
from .views.blocks import Block
from .views.labels import choices, matching
from .views.report import ExportsTests, Report

if TYPE_CHECKING:
    import pandas


def _comparison(record: Record) -> Comparison:
    return record if isinstance(record, Comparison) else Comparison.of(record)


class Labels(NamedTuple):
    """The values that each label has among some results."""

    values: Mapping[str, Collection[str]]
    closed: bool = False
    """Whether no other value can be meant, as for a sweep's axes."""


class Results(Report, ExportsTests, Sequence[Comparison]):
    """A sequence of Comparisons. `about` is plain data that is saved with them."""

    _why_empty = ""

    def __init__(self, records: Iterable[Record] = (), about: dict[str, Any] | None = None) -> None:
        # A journal stays on disk, so that memory does not grow with the number of cases.
        self._items: Sequence[Record] = (
            records if isinstance(records, Journal) else list(map(_comparison, records))
        )
        self.about = about or {}

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> Comparison: ...
    @overload
    def __getitem__(self, index: slice) -> Results: ...
    def __getitem__(self, index: int | slice) -> Comparison | Results:
        if isinstance(index, slice):
            return Results(self._items[index])
        return _comparison(self._items[index])

    def blocks(self) -> Iterable[Block]:
        return listing.blocks(self, self._why_empty)

    @functools.cached_property
    def _labels(self) -> Labels:
        """Those of the Results that these were filtered from, or else their own."""
        found: dict[str, dict[str, None]] = {}
        for each in self:
            for name, value in each.labels.items():
                found.setdefault(name, {})[str(value)] = None
        return Labels(found)

    def where(
        self, verdict: str | None = None, aspect: str | None = None, **labels: Any
    ) -> Results:
        """Those with this verdict, this aspect among theirs, and these labels (a sweep's axes).

        A value may be spelt in any usual way: `torch.long`, "torch.int64" or "int64". An empty
        result says, when shown, what there is instead.
        """
        for given, valid in ((verdict, VERDICTS), (aspect, (*ASPECTS, *NOTES))):
            if given not in (None, *valid):
                raise UsageError(f"unknown {given!r}. Valid: {', '.join(valid)}.")
        known = self._labels
        wanted, misses = {}, []
        for name, value in labels.items():
            values = known.values.get(name, ())
            if not values and self:
                raise UsageError(f"no label {name!r} here. {choices(name, known.values)}")
            found = matching(value, values)
            wanted[name] = found or {str(value)}
            if values and not found:
                misses.append(f"No case has {name}={value!r}. {choices(value, values)}")
        kept = Results(
            each
            for each in self
            if verdict in (None, each.verdict)
            and aspect in (None, *each.aspects)
            and all(str(each.labels.get(name)) in values for name, values in wanted.items())
        )
        kept._labels = known
        if misses and known.closed:  # `assert not s.where(...)` shows nothing, and would pass
            warnings.warn(" ".join(misses), stacklevel=2)
        if not kept:
            asked = {"verdict": verdict, "aspect": aspect}
            asked = {name: given for name, given in asked.items() if given} | labels
            words = " and ".join(f"{name}={value!r}" for name, value in asked.items())
            none = f"No case has {words}, among {listing.tally(self)}." if self else self._why_empty
            kept._why_empty = " ".join(misses) or none
        return kept

    def to_frame(self) -> pandas.DataFrame:
        """One row a case: its labels, then verdict, aspects, notes, silent, summary and code."""
        import pandas

        from .views.reports import COLUMNS, columns_of

        rows = []
        for each in self:
            labels = {f"{k}_" if k in COLUMNS else k: value for k, value in each.labels.items()}
            rows.append({**labels, **dict(zip(COLUMNS, columns_of(each)))})
        return pandas.DataFrame(rows, columns=None if rows else list(COLUMNS))

    def save(self, path: storage.PathLike) -> None:
        """Writes a results file, which `load` reads. A name ending in .xz compresses it."""
        storage.write(path, self, self.about)

    def to_csv(self, path: storage.PathLike) -> None:
        """One row a case, for a spreadsheet. No cell is a live formula."""
        from .views.reports import write_csv

        write_csv(self, path)

    def _cases_to_test(self) -> Iterable[Record]:
        return self

    def to_junit(self, path: storage.PathLike) -> None:
        """JUnit XML, for a CI system's test report."""
        from .views.reports import write_junit

        write_junit(self, path)


def load(path: storage.PathLike) -> Results:
    """Reads any results file as plain Results. `compatkit.load` also knows sweeps and atlases."""
    return Results(list(storage.read(path)), storage.read_header(path))


def compare_many(
    codes: Iterable[str],
    targets: Targets = DEFAULT,
    paddle: Sequence[str | None] | None = None,
    numpy: Sequence[str | None] | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    **options: Any,
) -> Results:
    """`compare` for each snippet, much faster, as cases share a process where that is safe.

    `paddle` and `numpy` have one entry a snippet. `jobs` spreads the work over that many local
    processes, and `executor` over any `concurrent.futures.Executor`. The other options are those
    of `compare`.
    """
    if isinstance(codes, (str, bytes)):
        raise UsageError("compare_many takes a list of snippets; for one, use compare")
    cases = make_cases(codes, targets, paddle, numpy, **options)
    return Results(run_spread(cases, jobs, executor))
