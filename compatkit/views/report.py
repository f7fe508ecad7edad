"""The base classes of everything that a notebook displays."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, Self, overload

from ..core.errors import UsageError, VerdictError
from ..core.outcome import ASPECTS, NOTES, VERDICTS
from ..core.record import Record
from ..core.storage import PathLike
from .blocks import Block
from .html import to_html
from .text import to_text


class Report:
    """Shows as text and as HTML. A subclass only lists its blocks."""

    def blocks(self) -> Iterable[Block]:
        """What the report shows, from top to bottom."""
        raise NotImplementedError

    def __str__(self) -> str:
        return to_text(self.blocks())

    def _repr_html_(self) -> str:
        return to_html(self.blocks())

    def __repr__(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))  # IPython would otherwise list a dataclass's fields


class ExportsTests:
    """A report whose cases can be written as unit tests for Paddle."""

    def _cases_to_test(self) -> Iterable[Record]:
        raise NotImplementedError

    @overload
    def to_unittest(self, path: None = None) -> str: ...
    @overload
    def to_unittest(self, path: PathLike) -> None: ...
    def to_unittest(self, path: PathLike | None = None) -> str | None:
        """Writes a test file in Paddle's style, which expects torch's results.

        With no path, returns its text.
        """
        from . import unittests

        return unittests.export(self._cases_to_test(), path)


class VerdictReport(Report):
    """A report that has a `verdict`, which a test can hold with `expect`."""

    if TYPE_CHECKING:

        @property
        def verdict(self) -> str: ...

    def _what_differs(self) -> Collection[str | int]:
        """What `expect` must name in full, if it names any: the aspects, or a trace's line."""
        return ()

    def _notes_found(self) -> Collection[str]:
        """The notes that `expect` may name, and need not."""
        return ()

    def _in_a_failure(self) -> str:
        """What a failed `expect` shows under its first line."""
        return str(self)

    def expect(self, *expected: str | int | Iterable[str] | None) -> Self:
        """Raises AssertionError unless exactly these aspects differ, or a trace has this line.

        With none, or "same", the verdict must be `same`. "differs" accepts any difference, and
        "inconclusive" that verdict. A note that is named must be present.
        """
        __tracebackhide__ = True
        wanted = _words(expected)
        differing, notes = set(map(str, self._what_differs())), set(self._notes_found())
        named = wanted - set(VERDICTS) - (notes - differing)
        verdicts = wanted & set(VERDICTS) or {"differs" if named else "same"}
        if verdicts != {self.verdict} or (named and named != differing):
            found = [*(self._what_differs() or [self.verdict]), *self._notes_found()]
            raise VerdictError(
                f"expected {', '.join(sorted(wanted)) or 'same'}, "
                f"found {', '.join(map(str, dict.fromkeys(found)))}, for\n{self._in_a_failure()}"
            )
        return self


def _words(expected: Iterable[Any]) -> set[str]:
    """The arguments of `expect` as one set. Raises UsageError for a word that means nothing."""
    groups = ([each] if isinstance(each, (str, int)) else each for each in filter(None, expected))
    words = {str(word) for group in groups for word in group}
    if unknown := {word for word in words - {*VERDICTS, *ASPECTS, *NOTES} if not word.isdigit()}:
        raise UsageError(
            f"unknown aspect {min(unknown)!r}. Valid: {', '.join((*ASPECTS, *NOTES))}; "
            "or a verdict: same, differs, inconclusive."
        )
    return words
