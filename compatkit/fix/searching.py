"""Tries other options where a port does not match as a whole."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from .choosing import Chooser, Moves
from .classes import Chosen, class_of
from .draft import Draft
from .sites import Site
from .trials import REAL

MOST_ATTEMPTS = 30
_AT_A_STOP = 4


class Proves(Protocol):
    """What writes and runs a port."""

    @property
    def attempts(self) -> int: ...

    def attempt(self, chosen: Chosen) -> Draft: ...


def _merged(moves: list[Chosen]) -> Chosen:
    return {site: option for move in moves for site, option in move.items()}


class Search:
    """Goes through the chooser's moves, with the prover as the test of each."""

    def __init__(self, prover: Proves, chooser: Chooser) -> None:
        self._prover, self._chooser = prover, chooser

    def _attempts(self, chosen: Chosen, moves: Iterator[Chosen], most: int) -> Iterator[Draft]:
        for move in moves:
            if self._prover.attempts >= most:
                return
            yield self._prover.attempt(chosen | move)

    def searched(self, draft: Draft, most: int) -> Draft:
        """A draft that matches, or else the one that gets furthest in `most` more attempts."""
        moves = self._chooser.moves(draft.chosen)
        is_hopeless = any(REAL in each.failures for each in self._chooser.choices)
        most = self._prover.attempts + (min(most, _AT_A_STOP) if is_hopeless else most)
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
