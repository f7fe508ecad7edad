"""What a trace found, and its picture: the code with a mark on each line."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..comparison import Comparison
from ..core.tensors import NUMBERS
from ..judge import tracing
from ..judge.tracing import Parting
from ..views import wording
from ..views.blocks import Banner, Block, Gap, Line, Listing, Sentence
from ..views.headline import clauses, headline
from ..views.panes import value_pane
from ..views.picture import Picture, picture
from ..views.reasons import worded
from ..views.report import VerdictReport
from .follow import Call, Follower, Stop
from .probes.instrument import Site

if TYPE_CHECKING:
    from ..fix.port import Fix

_LOOKS = {
    "same": ("=", "agrees", ""),
    "drift": ("≈", "rounding drift", "inconclusive"),
    "jump": ("≠", "a fresh difference", "differs"),
    "inherited": ("↑", "inherits a difference", ""),
    "flow": ("Y", "control flow parts", "differs"),
    "error": ("!", "one side stops", "loud"),
}
"""Each mark's glyph, its words in the legend, and the kind of verdict whose colour it has."""
_MAX_LINES, _MAX_WHERE, _MAX_INPUTS = 120, 8, 3


class Trace(VerdictReport):
    """The first line after which two sides differ, with a mark on every line."""

    verdict: str

    def __init__(self, comparison: Comparison, follower: Follower, sites: list[Site]) -> None:
        self.comparison = comparison
        """The whole program's results, as `compare` gives them."""
        statements = [(s.line, s.end) for s in sites if s.kind in ("statement", "value")]
        found = list(follower.partings.values())
        self._partings = tracing.with_the_ending(found, comparison, follower.ended, statements)
        self._culprit = culprit = tracing.to_blame(self._partings)
        self._stop = follower.stop
        self.verdict = tracing.verdict(comparison, bool(culprit), bool(self._stop))
        self.marks = dict(follower.marks)
        """By line: same, drift, jump, inherited, flow or error."""
        for each in self._partings:
            if each.kind in ("flow", "error") and self.marks.get(each.line) != "jump":
                self.marks[each.line] = each.kind
        self.line = culprit.line if culprit else None
        """The first line after which the sides differ, counted from 1; None if there is none."""
        self.kind = culprit.kind if culprit else None
        """jump, drift, flow or error."""
        self.where = self._where(culprit) if culprit else []
        """The calls and loop iterations that led to `line`."""
        self.culprit = comparison if culprit else None
        """The Comparison of what `line` made."""
        if culprit and culprit.values:
            self.culprit = Comparison.of(worded(tracing.record_at(culprit, comparison)))

    def fix(self, partial: bool = False) -> Fix | None:
        """`Comparison.fix` for the whole program."""
        return self.comparison.fix(partial)

    def to_dict(self) -> dict[str, Any]:
        """Gives what was found as plain data, with the whole program's comparison."""
        names = "verdict", "line", "kind", "where", "marks"
        fields = {name: getattr(self, name) for name in names}
        return {**fields, "summary": self._title(), "comparison": self.comparison.to_dict()}

    def blocks(self) -> Iterator[Block]:
        is_loud = self.kind == "error" and not self.comparison.silent
        yield Banner("loud" if is_loud else self.verdict, self._title())
        yield Listing(self._listing())
        used = (look for mark, look in _LOOKS.items() if mark in self.marks.values())
        yield Sentence("   ".join(f"{glyph} {words}" for glyph, words, _ in used))
        yield from map(Sentence, self._remarks())
        yield Gap()
        yield from self._picture().blocks()

    def _what_differs(self) -> list[int]:
        return [self.line] if self.line else []

    # Sentences

    def _title(self) -> str:
        if self._culprit:
            return f"the sides part at {self._sentence(self._culprit)}"
        if self.verdict == "same" and not self.comparison.observations[0].error:
            return "same: the sides agree after every line"
        if self._stop and self.verdict == "inconclusive":
            return f"inconclusive: {self._why_stopped(self._stop)}"
        return f"no traced line differs; at the end, {headline(self.comparison)}"

    def _remarks(self) -> Iterator[str]:
        for each in self._partings:
            if each is not self._culprit:
                yield f"Also, {self._sentence(each)}"
        if self._stop and self.verdict != "inconclusive":
            yield f"Then {self._why_stopped(self._stop)}"
        if self._culprit and self.comparison.verdict == "same":
            yield "The final results agree all the same."

    def _place(self, line: int) -> str:
        return self.comparison.case.place(line)

    def _where(self, parting: Parting) -> list[str]:
        parts = [
            f"in {each.function}() called from {self._place(each.line)}"
            if isinstance(each, Call)
            else f"iteration {each.number} of the loop at {self._place(each.line)}"
            for each in parting.where
        ]
        return parts if len(parts) <= _MAX_WHERE else [*parts[:4], "…", *parts[-3:]]

    def _sentence(self, parting: Parting) -> str:
        where = f" ({', '.join(self._where(parting))})" if parting.where else ""
        flow = "control flow parts; " if parting.kind == "flow" else ""
        return f"{self._place(parting.line)}{where}: {flow}{self._what_happens(parting)}"

    def _what_happens(self, parting: Parting) -> str:
        sides, data = [seen.target for seen in self.comparison.observations], parting.data
        match parting.reason:
            case "values" if parting.kind == "drift":
                return f"rounding drift in {wording.join(parting.values)} grows past the tolerance"
            case "values":
                verb = "differs" if len(parting.values) == 1 else "differ"
                return f"{wording.join(parting.values)} {verb}"
            case "arguments":
                return f"the arguments that it passes to {data['function']}() differ"
            case "condition":
                outcomes = (f"{taken} in {side}" for side, taken in zip(sides, data["taken"]))
                return f"the condition is {wording.join(outcomes)}"
            case "loop":
                stays, leaves = sides[data["goes_on"]], sides[1 - data["goes_on"]]
                return f"{stays} starts another iteration, and {leaves} leaves the loop"
            case "next-line":
                places = zip(sides, map(self._place, data["lines"]))
                return ", ".join(f"{side} goes on to {place}" for side, place in places)
            case "error":
                return clauses(self.comparison)
        return "one side goes on after the other has ended"

    def _why_stopped(self, stop: Stop) -> str:
        if stop.reason == "weights":
            return f"these weights could not be matched: {wording.join(stop.data['names'])}"
        place = self._place(stop.data["line"])
        if stop.reason in ("chance", "rounding"):
            return f"the sides part at {place}, but {stop.reason} may be why"
        return f"not traced from {place} on: {stop.data['why']}"

    # Pictures

    def _listing(self) -> list[Line]:
        """Gives the code around the culprit, each line with its number and mark."""
        lines = self.comparison.code.rstrip().split("\n")
        start = max(min((self.line or 0) - _MAX_LINES // 2, len(lines) - _MAX_LINES), 0)
        listed: list[Line] = []
        for number, line in enumerate(lines[start : start + _MAX_LINES], start + 1):
            glyph, _, kind = _LOOKS.get(self.marks.get(number, ""), (" ", "", ""))
            arrow = "→" if number == self.line else " "
            text = f"{arrow}{self.comparison.case.shown_line(number):3} {glyph} {line}".rstrip()
            if listed or line.strip():
                listed.append(Line(wording.shorten(text, 200), kind, bold=number == self.line))
        return listed

    def _picture(self) -> Picture:
        """Shows what the culprit read and made, or else the whole program's results."""
        shown, culprit = picture(self.culprit or self.comparison), self._culprit
        if culprit and culprit.values:
            shown.headline = f"after {self._place(culprit.line)}, {shown.headline}"
        elif culprit and culprit.kind == "flow":
            shown.headline = f"at the end, {shown.headline}"
        inputs = culprit.inputs if culprit else {}
        for name in [name for name, node in inputs.items() if "data" in node][:_MAX_INPUTS]:
            pane = value_pane(inputs[name], budget=32)
            pane.heading = f"the line reads {name}: {pane.heading}"
            shown.above.append(pane)
        numbers = (name for name, node in inputs.items() if node["kind"] in NUMBERS)
        caption = ", ".join(f"{name} = {wording.plain(inputs[name])}" for name in numbers)
        shown.caption = wording.shorten(caption, 300)
        return shown
