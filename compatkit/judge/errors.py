"""Two errors agree only if both frameworks reject the same call."""

from __future__ import annotations

from typing import Any

from ..core.case import Case
from ..core.messages import Error
from ..core.observation import Observation
from ..core.targets import Target
from ..views import wording
from .trees import TreeDiff

LACKS = ("absent", "keyword", "unsupported")
"""The kinds of error that say that an API, a keyword or a kernel is not there."""
_NUMPY_REJECTS = ("ValueError", "IndexError", "TypeError", "AxisError", "LinAlgError")


def needs_a_closer_look(first: Error, second: Error, same_code: bool) -> bool:
    """Whether it takes another run to know in which iteration they stopped, or in what call."""
    if {first["kind"], second["kind"]} - {"rejected", *LACKS} or first["kind"] == "absent":
        return False
    unknown = not (same_code and (first.get("by") or second.get("by")))
    return unknown or bool(first.get("repeats") or second.get("repeats"))


def _key(place: list[Any]) -> str:
    return " ".join(map(str, place))


def _earlier(first: Error, second: Error) -> tuple[Error, str] | None:
    """Of two errors in one text, the one that stopped its side sooner, and how they part."""
    # A compiler's error has no stack, and places of two kinds cannot be ordered.
    has_stacks = "stack" in first and "stack" in second
    stacks: list[Any] = [
        each.get("order", each["stack"] if has_stacks else each["sites"])
        for each in (first, second)
    ]
    for level, (ours, theirs) in enumerate(zip(*stacks)):
        a, b = (e["visits"][level] if "visits" in e else {} for e in (first, second))
        counts = [(each.get("call", 1), each.get(_key(ours), 0)) for each in (a, b)]
        size = min(len(ours), len(theirs))  # before Python 3.11 there are no columns
        if ours[:size] == theirs[:size] or counts[0][0] != counts[1][0]:
            if counts[0] != counts[1] and len(ours) == len(theirs):
                return first if counts[0] < counts[1] else second, "in different iterations"
            continue
        passed = [
            0 < mine.get(_key(place), 0) <= other.get(_key(place), 0)
            for mine, other, place in ((a, b, ours), (b, a, theirs))
        ]
        is_first = passed[0] if passed[0] != passed[1] else ours < theirs
        return first if is_first else second, "at different places"
    return None


class Errors:
    def __init__(
        self,
        case: Case,
        targets: tuple[Target, Target],
        seen: tuple[Observation, Observation],
        trees: TreeDiff,
    ) -> None:
        self.case, self.targets, self.seen, self.trees = case, targets, seen, trees

    def _about(self, at: int) -> dict[str, str]:
        """The words for one side's error."""
        seen = self.seen[at]
        assert seen.error
        line = seen.error["line"]
        return {
            "whose": "the snippet" if self.trees.same_code else f"the code for {seen.target}",
            "where": f" at {self.case.place(line, self.targets[at])}" if line else "",
            "error": wording.error_sentence(seen.error),
        }

    def unusable(self, at: int) -> bool:
        """Says so if this side's error has nothing to do with how a framework behaves."""
        seen, other, trees = self.seen[at], self.seen[1 - at], self.trees
        kind = seen.error["kind"] if seen.error else ""
        # With one text, a name that is unbound on one side only means that the sides parted.
        parted = trees.same_code and other.status == "returned"
        if kind == "memory":
            trees.doubt("memory", side=seen.target)
        elif kind == "no-gpu":
            trees.doubt("no-gpu-cpp" if self.case.language == "cpp" else "no-gpu", side=seen.target)
        elif kind == "no-device" and (at == 0 or other.status != "returned"):
            trees.doubt("no-device", side=seen.target, error=self._about(at)["error"])
        elif kind in ("broken", "unbound") or (kind in ("name", "exit") and not parted):
            trees.doubt("broken", **self._about(at))
        else:
            return False
        return True

    def only_one(self, at: int, both: str = "") -> None:
        error = self.seen[at].error
        assert error
        aspect = "accepts" if at == 0 else "missing" if error["kind"] in LACKS else "raises"
        where = f" ({self._about(at)['where'][4:]})" if both and error["line"] else ""
        self.trees.report(aspect, aspect, where=where, both=both and f"; both raise, but {both}")

    def both(self, first: Error, second: Error) -> None:
        trees = self.trees
        if first["kind"] == "absent":  # most likely misspelt; either way nothing ran
            trees.doubt("reference-lacks", error=self._about(0)["error"])
        elif trees.same_code and (sooner := _earlier(first, second)):
            self.only_one(int(sooner[0] is second), sooner[1])
        elif first["kind"] == "keyword":
            trees.doubt("reference-lacks", error=self._about(0)["error"])
        elif (at := self._fails_by_itself(first, second)) is not None:
            trees.doubt("own-failure", **self._about(at))
        elif second["kind"] in ("absent", "keyword") or (
            second["kind"] in LACKS and self.seen[1].code
        ):
            trees.doubt("candidate-lacks", error=self._about(1)["error"])
        elif vague := first.get("vague") or second.get("vague") or self._two_calls(first, second):
            trees.doubt("vague", why=vague)
        elif (trees.same_code or not self._unrelated(first, second)) and first["type"] != second[
            "type"
        ]:
            trees.add("error-type", "result", first["type"], second["type"])

    def _two_calls(self, first: Error, second: Error) -> str:
        """Why one place in one text may yet be two calls."""
        if not self.trees.same_code:
            return ""
        if len(first.get("stack", ())) != len(second.get("stack", ())):
            return "at different depths of the call stack"
        ours, theirs = first.get("shapes", {}), second.get("shapes", {})
        other = [name for name, shape in ours.items() if theirs.get(name, shape) != shape]
        return f"{other[0]} has another shape on each side" if other else ""

    def _fails_by_itself(self, first: Error, second: Error) -> int | None:
        """The side whose error is not a framework's objection to a call, if there is one."""
        same_code = self.trees.same_code
        if self.case.language == "cpp":  # one message from two libraries is the cell's own
            identical = (first["type"], first["message"]) == (second["type"], second["message"])
            return (
                0 if identical and self.targets[0].framework != self.targets[1].framework else None
            )
        for at, (error, other) in enumerate(((first, second), (second, first))):
            by = error.get("by", "framework")
            if self.targets[at].framework == "numpy":
                rejects = by != "user" and error["type"] in _NUMPY_REJECTS
            elif same_code:  # it is one call, so either side may know whose
                rejects = by == "framework" or (not by and other.get("by") == "framework")
            elif by == "user":  # a port may check its arguments itself
                rejects = bool(at) and error["type"] != "AssertionError"
            else:
                rejects = by == "framework" and not (
                    error.get("misfit") and not other.get("misfit")
                )
            if not rejects and error["kind"] not in ("absent", "keyword"):
                return at
        return None

    def _unrelated(self, first: Error, second: Error) -> bool:
        """Two texts have no places in common, but they may have variables and loops."""
        for at, (error, other) in ((1, (second, first)), (0, (first, second))):
            if names := sorted(set(error.get("making", ())) & set(other.get("made", ()))):
                sides = {"side": self.seen[at].target, "other": self.seen[1 - at].target}
                self.trees.doubt("got-past", name=names[0], **sides, **self._about(at))
                return True
        ours, theirs = (
            max(
                (counts.get(_key(place), 1) for place, counts in zip(e["stack"], e["visits"])),
                default=1,
            )
            if "visits" in e
            else 1
            for e in (first, second)
        )
        if ours != theirs:
            self.trees.doubt("other-iteration", left=ours, right=theirs)
        elif self.case.language == "python" and not _is_one_objection(first, second):
            errors = (wording.shorten(wording.error_sentence(e), 160) for e in (first, second))
            self.trees.doubt("other-objection", **dict(zip(("left", "right"), errors)))
        else:
            return False
        return True


def _is_one_objection(first: Error, second: Error) -> bool:
    """Whether two texts were stopped by the same data, going by what their calls were given."""
    ours, theirs = first.get("call"), second.get("call")
    if not (ours and theirs):
        return False
    if not theirs["name"]:  # a port's own check, or NumPy's
        return set(ours["tensors"]) <= set(theirs["tensors"])
    if set(ours["tensors"]) != set(theirs["tensors"]):
        return False
    if ours["name"] in theirs["name"]:  # such as cat and concat
        return set(ours["plain"]) <= set(theirs["plain"])
    return bool(ours["plain"]) and set(ours["plain"]) == set(theirs["plain"])
