"""`fix`: watches the program on torch, chooses what to write at each site, and proves the whole."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from typing import Any

import libcst

from ..core.case import Case
from ..core.errors import UsageError
from ..core.record import Record
from ..core.syntax import parse
from ..judge.ports import may_be_mended
from ..knowledge import renames
from . import blockers
from .choosing import Chooser, Moves
from .classes import Chosen, Classes, class_of, strings_in
from .draft import Draft
from .option import Option
from .port import Fix
from .proving import Prover, eager
from .sites import Site
from .trials import REAL, Trier
from .watching import torch_sites, watch

_MAX_ATTEMPTS, _MAX_IN_USE, _AT_A_STOP = 30, 8, 4


def _merged(moves: list[Chosen]) -> Chosen:
    return {site: option for move in moves for site, option in move.items()}


class _Porter:
    """Ports the program of one record."""

    def __init__(self, record: Record, cancel: threading.Event | None) -> None:
        self._record = record
        prover = self._prover = Prover(record, cancel)
        prover.watched, error = watch(prover.flat, prover.files, cancel)
        self._sites = [site for file in prover.files for site in file.sites]
        case, (reference, target) = prover.flat, prover.flat.targets
        options: dict[str, Any] = {"rtol": case.rtol, "atol": case.atol, "grad": case.grad}
        template = Case("", (reference, eager(target)), timeout=3, **options)
        self._renames = renames.of_target(eager(target))
        torchs = torch_sites(self._sites)
        strings = {each for file in prover.files for each in strings_in(file.module.code)}
        classes = Classes(self._sites, strings, self._renames)
        self._chooser = Chooser(torchs, classes, self._renames, Trier(template, error, cancel))
        prover.choices = self._chooser.choices

    def port(self) -> Fix:
        """Takes the best option at each site, and tries others if the whole does not match."""
        draft = self._prover.attempt(self._chooser.choose())
        if not draft.matches and may_be_mended(draft.proof):
            draft = self._prover.attempt(self._chooser.choose(every_site=True))
            draft = draft if draft.matches else self._searched(draft)
        found = self._fix(draft)
        return found if found.verified else self._by_paconvert() or found

    def _by_paconvert(self) -> Fix | None:
        """PaConvert's port of the whole, if that holds."""
        # No trial has checked its calls, so it could match by the same luck as one of ours.
        has_luck = any(each.is_lucky(own) for each in self._chooser.choices for own in each.tried)
        draft = None if has_luck or not self._sites else self._prover.converted()
        if not (draft and draft.matches):
            return None
        whole = Option(draft.ports[""].code)
        return None if blockers.lacks(self._sites[0], whole, self._renames) else self._fix(draft)

    def _lacking(self, draft: Draft) -> dict[Site, str]:
        """What Paddle lacks at each site that the proof has not shown to run."""
        open_ = [
            (site, option)
            for site, option in draft.chosen.items()
            if not (draft.matches and site.seen) and site.consumer != "an annotation"
        ]
        blockers.look_up(open_, self._renames)
        return {
            site: why for site, own in open_ if (why := blockers.lacks(site, own, self._renames))
        }

    def _fix(self, draft: Draft) -> Fix:
        choices = [each for each in self._chooser.choices if each.site in draft.chosen]
        targets, lacking = self._prover.targets, self._lacking(draft)
        return Fix(draft, choices, self._sites, self._record, targets, lacking)

    def _attempts(self, chosen: Chosen, moves: Iterator[Chosen], most: int) -> Iterator[Draft]:
        for move in moves:
            if self._prover.attempts >= most:
                return
            yield self._prover.attempt(chosen | move)

    def _searched(self, draft: Draft) -> Draft:
        """A draft that matches, or else the one that gets furthest."""
        moves = self._chooser.moves(draft.chosen)
        is_hopeless = any(REAL in each.failures for each in self._chooser.choices)
        most = _AT_A_STOP if is_hopeless else _MAX_IN_USE if draft.use else _MAX_ATTEMPTS
        most += self._prover.attempts
        draft = self._past_errors(draft, moves, most)
        if draft.matches:
            return draft
        writes = [m for own in moves.values() for m in own[::-1] if _is_a_write(m)]
        fullest = [max(own, key=_fullness) for own in moves.values()]
        for together in (writes, [own[0] for own in moves.values()], fullest):
            tries = self._attempts(draft.chosen, iter([_merged(together)]), most)
            if any(each.matches for each in tries):
                return self._fewest(draft.chosen, together)
        suspects = {c.site.api for c in self._chooser.choices if c.options.is_known_to_differ()}
        ranked = ((at, api not in suspects, m) for api in moves for at, m in enumerate(moves[api]))
        singles = (move for *_, move in sorted(ranked, key=lambda each: each[:2]))
        return next((d for d in self._attempts(draft.chosen, singles, most) if d.matches), draft)

    def _past_errors(self, draft: Draft, moves: Moves, most: int) -> Draft:
        """While the port raises, tries what else the sites on that line could say."""
        stops = []
        while not draft.matches and (stop := draft.stop()):
            stops.append(stop)
            here = [site for site in draft.chosen if _is_on(site, *stop)]
            own = (
                move if class_of(site) else {site: move[site]}
                for at in range(_AT_A_STOP)
                for site in here
                for move in moves.get(class_of(site) or site.api, ())[at : at + 1]
                if site in move
            )
            tries = self._attempts(draft.chosen, own, most)
            if not (further := next((d for d in tries if _gets_further(d, stops)), None)):
                break
            draft = further
        return draft

    def _fewest(self, chosen: Chosen, moves: list[Chosen]) -> Draft:
        """Of moves that match together, takes back those that are not needed, half at a time."""
        size = len(moves) // 2
        while size:
            for start in reversed(range(0, len(moves), size)):
                rest = moves[:start] + moves[start + size :]
                moves = rest if self._prover.attempt(chosen | _merged(rest)).matches else moves
            size = min(size // 2, len(moves) // 2)
        return self._prover.attempt(chosen | _merged(moves))


def _is_on(site: Site, file: str, lines: list[int]) -> bool:
    return site.file == file and any(site.line <= each <= site.last_line for each in lines)


def _gets_further(draft: Draft, stops: list[tuple[str, list[int]]]) -> bool:
    has_ended = draft.deciding.observations[1].status == "returned"
    return draft.matches or has_ended or draft.stop() not in (None, *stops)


def _is_a_write(move: Chosen) -> bool:
    return all(
        "write" in option.helpers and option.remedies[-1].name.endswith("place")
        for option in move.values()
    )


def _fullness(move: Chosen) -> tuple[int, int]:
    """A key that sorts last the move that leaves least to Paddle's own op."""
    option = next(iter(move.values()))
    return sum(not each.wraps for each in option.remedies), option.cost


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
