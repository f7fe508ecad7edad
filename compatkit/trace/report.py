"""What a trace found, and its picture: the code with a mark on each line."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..comparison import Comparison
from ..core.observation import Observation
from ..core.tensors import NUMBERS
from ..fix.port import Fix
from ..judge.diff import at_first_sight
from ..judge.verdicts import of_a_trace
from ..views import wording
from ..views.blocks import Banner, Block, Gap, Line, Listing, Sentence
from ..views.headline import headline
from ..views.panes import value_pane
from ..views.picture import Picture, picture
from ..views.reasons import worded
from ..views.report import VerdictReport
from .follow import Culprit, Follower
from .probes.instrument import Site

_LOOK = {
    "same": ("=", "agrees", ""),
    "drift": ("≈", "rounding drift", "inconclusive"),
    "jump": ("≠", "a fresh difference", "differs"),
    "inherited": ("↑", "inherits a difference", ""),
    "flow": ("Y", "control flow parts", "differs"),
    "error": ("!", "one side stops", "loud"),
}
_MAX_LINES = 120


class Trace(VerdictReport):
    """The first line after which two sides differ, with a mark on every line."""

    verdict: str

    def __init__(self, comparison: Comparison, follower: Follower, sites: list[Site]) -> None:
        self.comparison = comparison
        """The whole program's results, as `compare` gives them."""
        self.marks = dict(follower.marks)
        """By line: same, drift, jump, inherited, flow or error."""
        self._stopped = follower.stopped
        found = list(follower.first.values())
        if failure := self._failure(follower, sites):
            found = [each for each in found if each.kind != "flow" or each.line != failure.line]
            found.append(failure)
        for each in found:
            if each.kind in ("flow", "error") and self.marks.get(each.line) != "jump":
                self.marks[each.line] = each.kind
        # Drift is the culprit only if nothing worse follows, or if it is what parts the flow.
        worse = [each for each in found if each.kind in ("jump", "error")]
        flow_first = found and found[0].kind == "flow"
        self._culprit = next(iter(found if flow_first else worse or found), None)
        self._others = [each for each in found if each is not self._culprit]
        self.line = self._culprit.line if self._culprit else None
        """The first line after which the sides differ, counted from 1; None if there is none."""
        self.kind = self._culprit.kind if self._culprit else None
        """jump, drift, flow or error."""
        self.where = self._culprit.where if self._culprit else []
        """The calls and loop iterations that led to `line`."""
        self.verdict = of_a_trace(comparison.verdict, bool(self._culprit), bool(self._stopped))
        self.culprit = self._compare_at(self._culprit) if self._culprit else None
        """The Comparison of what `line` made."""

    def _failure(self, follower: Follower, sites: list[Site]) -> Culprit | None:
        """Where one side raised, crashed or hung and the other did not."""
        aspects, (first, second) = self.comparison.aspects, self.comparison.observations
        alone = follower.ended_alone
        if not {"accepts", "raises", "missing", "crash", "hang"} & set(aspects):
            return alone if alone and first.result and second.result else None
        error = (
            first.error
            if "accepts" in aspects
            else None
            if {"crash", "hang"} & set(aspects)
            else second.error
        )
        line = (error["line"] if error else None) or (alone.line if alone else None)
        if not line and (error := first.error or second.error):
            line = error["line"]
        if line is None:
            return None
        around = [
            site.line
            for site in sites
            if site.line <= line <= site.end and site.kind in ("statement", "value")
        ]
        line = max(around, default=line)
        where = alone.where if alone and alone.line == line else []
        return Culprit(line, "error", where, words=headline(self.comparison).partition(": ")[2])

    def _compare_at(self, culprit: Culprit) -> Comparison:
        if not culprit.values:
            return self.comparison
        sides = [
            Observation(
                seen.target,
                "returned",
                result={"kind": "None", "value": None},
                variables={name: pair[at] for name, pair in culprit.values.items()},
                version=seen.version,
                used_gpu=True,
                computed=True,
            )
            for at, seen in enumerate(self.comparison.observations)
        ]
        case = self.comparison.case.replace(grad=False, inputs=None, remarks=())
        shown = at_first_sight(case, sides)
        if shown.verdict != "differs":  # it is within the tolerance, and yet no rounding
            shown = at_first_sight(case.replace(rtol=0, atol=0), sides)
        return Comparison.of(worded(shown))

    def fix(self, partial: bool = False) -> Fix | None:
        """`Comparison.fix` for the whole program."""
        return self.comparison.fix(partial)

    def _what_differs(self) -> list[int]:
        return [self.line] if self.line else []

    def to_dict(self) -> dict[str, Any]:
        fields = {
            name: getattr(self, name) for name in ("verdict", "line", "kind", "where", "marks")
        }
        return {**fields, "summary": self._title(), "comparison": self.comparison.to_dict()}

    def _sentence(self, culprit: Culprit) -> str:
        names = wording.join(culprit.values) if culprit.values else ""
        what = culprit.words or (
            f"{names} {'differs' if len(culprit.values) == 1 else 'differ'}"
            if culprit.kind == "jump"
            else f"rounding drift in {names} grows past the tolerance"
            if culprit.values
            else "one side goes on after the other has ended"
        )
        place = self.comparison.case.place(culprit.line)
        flow = "control flow parts; " if culprit.kind == "flow" else ""
        where = f" ({', '.join(culprit.where)})" if culprit.where else ""
        return f"{place}{where}: {flow}{what}"

    def _title(self) -> str:
        if self._culprit:
            return f"the sides part at {self._sentence(self._culprit)}"
        if self.verdict == "same" and not self.comparison.observations[0].error:
            return "same: the sides agree after every line"
        if self._stopped and self.verdict == "inconclusive":
            return f"inconclusive: {self._stopped}"
        return f"no traced line differs; at the end, {headline(self.comparison)}"

    def _kind(self) -> str:
        is_loud = self.kind == "error" and not self.comparison.silent
        return "loud" if self.verdict == "differs" and is_loud else self.verdict

    def _remarks(self) -> list[str]:
        remarks = [f"Also, {self._sentence(each)}" for each in self._others]
        remarks += [f"Then {self._stopped}"] * (
            bool(self._stopped) and self._stopped not in self._title()
        )
        if self._culprit and self.comparison.verdict == "same":
            remarks.append("The final results agree all the same.")
        return remarks

    def _listing(self) -> list[Line]:
        """The code around the culprit: each line's text, with its number and mark, and colour."""
        lines = self.comparison.code.rstrip().split("\n")
        start = max(min((self.line or 0) - _MAX_LINES // 2, len(lines) - _MAX_LINES), 0)
        rows: list[Line] = []
        for number, line in enumerate(lines[start : start + _MAX_LINES], start + 1):
            glyph, _, colour = _LOOK.get(self.marks.get(number, ""), (" ", "", ""))
            shown = self.comparison.case.shown_line(number)
            row = f"{'→' if number == self.line else ' '}{shown:3} {glyph} {line}"
            if rows or line.strip():
                rows.append(Line(wording.shorten(row.rstrip(), 200), colour, number == self.line))
        return rows

    def _legend(self) -> str:
        used = set(self.marks.values())
        return "   ".join(
            f"{glyph} {words}" for mark, (glyph, words, _) in _LOOK.items() if mark in used
        )

    def _picture(self) -> Picture:
        shown = picture(self.culprit or self.comparison)
        if self._culprit and self._culprit.values:
            shown.headline = (
                f"after {self.comparison.case.place(self._culprit.line)}, {shown.headline}"
            )
        elif self._culprit and self._culprit.kind == "flow":
            shown.headline = f"at the end, {shown.headline}"
        inputs = self._culprit.inputs if self._culprit else {}
        for name, node in [pair for pair in inputs.items() if "data" in pair[1]][:3]:
            shown.above.append(pane := value_pane(node, budget=32))
            pane.heading = f"the line reads {name}: {pane.heading}"
        plain = [
            f"{name} = {wording.plain(n)}" for name, n in inputs.items() if n["kind"] in NUMBERS
        ]
        shown.caption = wording.shorten(", ".join(plain), 300)
        return shown

    def blocks(self) -> Iterator[Block]:
        yield Banner(self._kind(), self._title())
        yield Listing(self._listing())
        yield from map(Sentence, [self._legend(), *self._remarks()])
        yield Gap()
        yield from self._picture().blocks()
