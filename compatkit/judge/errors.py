"""Rules on runs that raised. Two errors agree only if both frameworks reject the same call."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..core.case import Case
from ..core.messages import Error
from ..core.observation import Observation
from ..core.targets import Target
from .findings import error_data
from .trees import TreeDiff

LACKS = ("absent", "keyword", "unsupported")
"""The kinds of error that say that an API, a keyword or a kernel is not there."""
_NO_SUCH_NAME = ("absent", "keyword")
_NUMPY_REJECTS = ("ValueError", "IndexError", "TypeError", "AxisError", "LinAlgError")
"""The types of error with which NumPy objects to a call."""

REFERENCE, CANDIDATE = 0, 1


def needs_watching(first: Error, second: Error, same_code: bool) -> bool:
    """Says whether it takes another run to know in which iteration, or whose call, two failed."""
    if {first["kind"], second["kind"]} - {"rejected", *LACKS} or first["kind"] == "absent":
        return False
    is_call_known = same_code and (first.get("by") or second.get("by"))
    return bool(not is_call_known or first.get("repeats") or second.get("repeats"))


class ErrorPair:
    """Two runs of which one or both raised. A side is `REFERENCE` or `CANDIDATE`."""

    def __init__(
        self,
        case: Case,
        targets: tuple[Target, Target],
        seen: tuple[Observation, Observation],
        diff: TreeDiff,
    ) -> None:
        self.case, self.targets, self.seen, self.diff = case, targets, seen, diff

    def check_usable(self, side: int) -> None:
        """Doubts an error that has nothing to do with how a framework behaves."""
        kind = self._error(side)["kind"]
        other_returned = self.seen[1 - side].status == "returned"
        # In one text, an exit or an unbound name on one side only is a difference.
        have_parted = self.diff.same_code and other_returned
        if kind == "memory":
            self._doubt("memory", side)
        elif kind == "no-gpu":
            self._doubt("no-gpu-cpp" if self.case.language == "cpp" else "no-gpu", side)
        elif kind == "no-device" and (side == REFERENCE or not other_returned):
            self._doubt("no-device", side)
        elif kind in ("broken", "unbound") or (kind in ("name", "exit") and not have_parted):
            self._doubt("broken", side)

    def report_one(self, side: int, both: str = "") -> None:
        """Reports that only this side rejects a call. `both` is how it parts from a later error."""
        error = self._error(side)
        if side == REFERENCE:
            aspect = "accepts"
        else:
            aspect = "missing" if error["kind"] in LACKS else "raises"
        difference = self.diff.report(aspect, aspect)
        if both:
            difference.data.update(both=both, side=self.seen[side].target, line=error["line"])

    def compare(self) -> None:
        """Rules on two errors. The first check that applies decides."""
        first, second = self._error(REFERENCE), self._error(CANDIDATE)
        if first["kind"] == "absent":  # most likely misspelt; either way nothing ran
            self._doubt("reference-lacks", REFERENCE)
        elif self.diff.same_code and (sooner := _stopped_sooner(first, second)):
            self.report_one(sooner.side, sooner.how)
        elif first["kind"] == "keyword":
            self._doubt("reference-lacks", REFERENCE)
        elif not self._is_a_rejection(REFERENCE):
            self._doubt("own-failure", REFERENCE)
        elif self._candidate_lacks_the_call():
            self._doubt("candidate-lacks", CANDIDATE)
        elif not self._is_a_rejection(CANDIDATE):
            self._doubt("own-failure", CANDIDATE)
        elif why := first.get("vague") or second.get("vague"):
            self.diff.doubt("vague", why=why)
        elif not self._is_one_call():
            self.diff.doubt("two-errors", left=error_data(first), right=error_data(second))
        elif first["type"] != second["type"]:
            types = {"left": first["type"], "right": second["type"]}
            self.diff.report("error-type", "pair", "result", **types)

    def _error(self, side: int) -> Error:
        error = self.seen[side].error
        assert error
        return error

    def _doubt(self, reason: str, side: int) -> None:
        error = self._error(side)
        self.diff.doubt(
            reason,
            side=self.seen[side].target,
            line=error["line"],
            error=error_data(error),
            same_code=self.diff.same_code,
        )

    def _is_a_rejection(self, side: int) -> bool:
        """Says whether an error is a framework's objection to a call, and not the code's own."""
        error, other = self._error(side), self._error(1 - side)
        if self.case.language == "cpp":  # one message from two libraries is the cell's own
            is_identical = error_data(error) == error_data(other)
            return not is_identical or self.targets[0].framework == self.targets[1].framework
        by = error.get("by", "framework")
        if self.targets[side].framework == "numpy":
            return by != "user" and error["type"] in _NUMPY_REJECTS
        if self.diff.same_code:  # it is one call, so either side may know whose
            return (by or other.get("by")) == "framework"
        if by == "user":  # a port may check its arguments itself
            return side == CANDIDATE and error["type"] != "AssertionError"
        is_miscalled = error.get("misfit") and not other.get("misfit")
        return by == "framework" and not is_miscalled

    def _candidate_lacks_the_call(self) -> bool:
        kind = self._error(CANDIDATE)["kind"]
        is_translated = bool(self.seen[CANDIDATE].code)
        return kind in _NO_SUCH_NAME or (kind in LACKS and is_translated)

    def _is_one_call(self) -> bool:
        """Says whether all that was seen of the two errors points at the same call."""
        first, second = self._error(REFERENCE), self._error(CANDIDATE)
        if self.diff.same_code:
            same_depth = len(first.get("stack", ())) == len(second.get("stack", ()))
            return same_depth and _name_equal_shapes(first, second)
        # Two texts have no places in common, but they have variables, loops and arguments.
        if _got_past(first, second) or _got_past(second, first):
            return False
        if _iteration(first) != _iteration(second):
            return False
        return self.case.language != "python" or _have_equal_arguments(first, second)


class _Sooner(NamedTuple):
    side: int
    how: str
    """`places` or `iterations`: what it is that differs."""


def _stopped_sooner(first: Error, second: Error) -> _Sooner | None:
    """Of two errors in one text, finds the one that came first. Goes from the outermost frame."""
    # A compiler's error has no stack, and places of two kinds cannot be ordered.
    has_stacks = "stack" in first and "stack" in second
    stacks: list[Any] = [
        each.get("order", each["stack"] if has_stacks else each["sites"])
        for each in (first, second)
    ]
    for depth, (our_place, their_place) in enumerate(zip(*stacks)):
        ours, theirs = _Frame(first, depth, our_place), _Frame(second, depth, their_place)
        if not ours.is_at(their_place) and ours.call == theirs.call:
            return _Sooner(REFERENCE if ours.is_before(theirs) else CANDIDATE, "places")
        if ours.progress != theirs.progress and len(our_place) == len(their_place):
            side = REFERENCE if ours.progress < theirs.progress else CANDIDATE
            return _Sooner(side, "iterations")
    return None


class _Frame:
    """Where one frame of a failed run stood, and how often it had come by the watched places."""

    def __init__(self, error: Error, depth: int, place: list[Any]) -> None:
        self.place = place
        self._visits = error["visits"][depth] if "visits" in error else {}
        self.call = self._visits.get("call", 1)
        """Which call of its function it is, among those from one place."""
        self.progress = self.call, self.visits_to(place)

    def visits_to(self, place: list[Any]) -> int:
        return self._visits.get(" ".join(map(str, place)), 0)

    def is_at(self, place: list[Any]) -> bool:
        # Before Python 3.11 a place has no column.
        return all(ours == theirs for ours, theirs in zip(self.place, place))

    def is_before(self, other: _Frame) -> bool:
        """Says whether it stopped first. In a loop, an earlier line may come later."""
        if other.has_passed(self) != self.has_passed(other):
            return other.has_passed(self)
        return self.place < other.place

    def has_passed(self, other: _Frame) -> bool:
        return 0 < other.visits_to(other.place) <= self.visits_to(other.place)


def _name_equal_shapes(first: Error, second: Error) -> bool:
    """Says whether the tensors that the failing line names have the same shapes on both sides."""
    ours, theirs = first.get("shapes", {}), second.get("shapes", {})
    return all(theirs.get(name, shape) == shape for name, shape in ours.items())


def _got_past(error: Error, other: Error) -> bool:
    """Says whether one side finished a variable that the other was making when it failed."""
    return not set(error.get("made", ())).isdisjoint(other.get("making", ()))


def _iteration(error: Error) -> int:
    """Gives the highest iteration that any loop around the failing call was in."""
    visits = zip(error.get("stack", ()), error.get("visits", ()))
    return max((counts.get(" ".join(map(str, place)), 1) for place, counts in visits), default=1)


def _have_equal_arguments(first: Error, second: Error) -> bool:
    """Says whether the calls that stopped two texts were given the same data."""
    ours, theirs = first.get("call"), second.get("call")
    if not (ours and theirs):
        return False
    if not theirs["name"]:  # a port's own check, or NumPy's
        return set(ours["tensors"]) <= set(theirs["tensors"])
    if set(ours["tensors"]) != set(theirs["tensors"]):
        return False
    if ours["name"] in theirs["name"]:  # the frameworks' functions, such as cat and concat
        return set(ours["plain"]) <= set(theirs["plain"])
    return bool(ours["plain"]) and set(ours["plain"]) == set(theirs["plain"])
