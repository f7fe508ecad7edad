"""`fix`: watches the program on torch, chooses what to write at each site, and proves the whole."""

from __future__ import annotations

import threading
import warnings

import libcst

from ..core.errors import UsageError
from ..core.record import Record
from ..core.syntax import parse
from ..judge.ports import may_be_mended
from . import blockers
from .choosing import Chooser
from .draft import Draft
from .option import Option
from .port import Fix
from .proving import Prover
from .searching import MOST_ATTEMPTS, Search
from .watching import watch

_MOST_IN_USE = 8


class _Porter:
    """Ports the program of one record."""

    def __init__(self, record: Record, cancel: threading.Event | None) -> None:
        self._record = record
        prover = self._prover = Prover(record, cancel)
        prover.watched, error = watch(prover.flat, prover.files, cancel)
        self._sites = [site for file in prover.files for site in file.sites]
        self._chooser = Chooser.of(prover.files, prover.flat, error, cancel)
        prover.choices = self._chooser.choices

    def port(self) -> Fix:
        """Takes the best option at each site, and tries others if the whole does not match."""
        draft = self._prover.attempt(self._chooser.choose())
        if not draft.matches and may_be_mended(draft.proof):
            draft = self._prover.attempt(self._chooser.choose(every_site=True))
            if not draft.matches:
                most = _MOST_IN_USE if draft.use else MOST_ATTEMPTS
                draft = Search(self._prover, self._chooser).searched(draft, most)
        found = self._fix(draft)
        return found if found.verified else self._by_paconvert() or found

    def _by_paconvert(self) -> Fix | None:
        """PaConvert's port of the whole, if that holds."""
        # No trial has checked its calls, so it could match by the same luck as one of ours.
        has_luck = any(each.is_lucky(own) for each in self._chooser.choices for own in each.tried)
        draft = None if has_luck or not self._sites else self._prover.converted()
        if not (draft and draft.matches):
            return None
        lacking = blockers.lacks(
            self._sites[0], Option(draft.ports[""].code), self._chooser.renames
        )
        return None if lacking else self._fix(draft)

    def _fix(self, draft: Draft) -> Fix:
        choices = [each for each in self._chooser.choices if each.site in draft.chosen]
        lacking = blockers.lacking(draft.chosen, draft.matches, self._chooser.renames)
        return Fix(draft, choices, self._sites, self._record, self._prover.targets, lacking)


def fix(record: Record, cancel: threading.Event | None = None, partial: bool = False) -> Fix | None:
    """A verified port, or None. With `partial`, None only if no port can be written."""
    if record.case.language != "python" or record.case.targets[0].framework != "torch":
        raise UsageError("fix() ports Python code, and needs torch as the reference")
    if not parse(record.code):
        return None
    try:
        found = _Porter(record, cancel).port()
    except (libcst.ParserSyntaxError, SyntaxError, RecursionError) as error:
        warnings.warn(f"fix() cannot rewrite this code: {error!r:.200}", stacklevel=3)
        return None
    return found if found.verified or partial else None
