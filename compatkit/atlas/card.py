"""One API's answer: is it safe, why not, and what to write."""

from __future__ import annotations

import functools
import itertools
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from ..core.record import Record
from ..views import html, listing, wording
from ..views.picture import GLYPHS
from . import view
from .lookup import spelt
from .shipped import Name

STATES = {
    "differs silently": "differs",
    "raises": "loud",
    "has another name": "loud",
    "absent": "loud",
    "same values, other memory": "same",
    "safe on what was tried": "same",
    "not measured": "inconclusive",
}
"""With the kind of verdict whose glyph and colour each has."""
_OWN_SPELLING = ("method", "operator", "in place", "out", "unpacked")
_SHOWN = 12


def _is_absence(finding: Record) -> bool:
    return finding.labels["finding"].startswith("missing API") and not finding.case.sides


def concerning(api: str, findings: Sequence[Record], whole: bool = False) -> list[Record]:
    """Of an op's findings, those that bear on one of its spellings, or on its `whole` family.

    Views, NaN and most dtypes are tried in one spelling only, so the others inherit what they show.
    """

    def inherits(finding: Record) -> bool:
        labels = finding.labels
        if "alias" in labels and labels["alias"] != api.removeprefix("Tensor.").rstrip("_"):
            return False
        is_of_a_spelling = labels["form"] in _OWN_SPELLING and labels["variant"] == "plain"
        if is_of_a_spelling or _is_absence(finding):
            return whole
        return not labels["finding"].startswith("missing keyword") or whole

    own = [each for each in findings if api in each.labels["apis"].split()]
    told = {each.labels["cause"] for each in own}
    rest = (f for f in findings if f.labels["cause"] not in told and f not in own and inherits(f))
    return sorted([*own, *rest], key=view.rank)


@dataclass
class Card:
    api: str
    name: Name | None
    """None in a part of torch whose names are not listed."""
    findings: Sequence[Record]
    about: dict[str, Any]
    """The shipped atlas's, with only this op. `see_also` has other APIs, each with its state."""

    @functools.cached_property
    def _summary(self) -> view.Summary | None:
        return next(iter(self.about["ops"].values()), None)

    @functools.cached_property
    def _tally(self) -> Counter[str]:
        return Counter(self._summary.get("apis", {}).get(self.api, {}) if self._summary else {})

    @property
    def _other_name(self) -> str:
        theirs = self.name and self.name["paddle"]
        return f"paddle.{theirs}" if theirs and theirs != self.api else ""

    @property
    def _rejected(self) -> str:
        keywords = self.name.get("rejected", []) if self.name else []
        return wording.join((f"{each}=" for each in keywords), 20, last="or") if keywords else ""

    def _notes(self) -> list[tuple[str, str]]:
        """On the signatures."""
        notes = [("default", each) for each in (self.name["defaults"] if self.name else ())]
        if self._rejected and self.state != "safe on what was tried":  # whose headline has it
            notes.append(("keyword", f"Paddle has no {self._rejected}"))
        return notes

    @functools.cached_property
    def state(self) -> str:
        if self.name and not self.name["paddle"]:
            return "absent"
        if any(each.silent for each in self.findings):
            return "differs silently"
        if self._other_name:
            return "has another name"
        if self.findings:
            return "raises"
        if self.name and "memory" in self.name:
            return "same values, other memory"
        return "safe on what was tried" if self._tally["same"] else "not measured"

    @property
    def headline(self) -> str:
        words, silent = self.state, [each for each in self.findings if each.silent]
        dtypes = {dtype for each in self.findings for dtype in view.dtypes_of(each)}
        if words == "has another name":
            words = f"has another name, {self._other_name}"
            words += "" if self._tally["same"] else ", under which no result was compared"
        elif words == "absent":
            near = self.name and self.name.get("near")
            words = "absent from Paddle" + (
                f"; PaConvert writes it with paddle.{near}" if near else ""
            )
        elif silent and all(each.labels["variant"] == "error" for each in silent):
            words += ", on input that torch rejects"
        elif words == "raises" and "float32" not in dtypes:
            words += f", in {wording.join((d for d in view.DTYPES if d in dtypes), 4)}"
        elif self.name and words == "same values, other memory":
            words += f"; its result {wording.join(self.name['memory'])}"
        elif words == "safe on what was tried" and self._rejected:
            words += f", but Paddle has no keyword {self._rejected}"
        if self._other_name and self.state == "differs silently":
            words += f"; Paddle calls it {self._other_name}"
        return f"{spelt(self.api)}: {words}"

    def _tried(self) -> str:
        versions = " and ".join(
            f"{n} {v.partition('+')[0]}" for n, v in self.about["versions"].items()
        )
        tally, summary = self._tally, self._summary
        if not self.name:
            return f"This part of torch is not listed, so nothing is known of it, on {versions}."
        if self.state == "absent" or not (summary and tally):
            why = f" It was skipped: {summary['reason']}." if summary and summary["reason"] else ""
            return f"Only its name was looked up, in {versions}.{why}"
        words = {
            "same": "agreed",
            "both raise": "were rejected by both",
            "differs": "differed silently",
            "loud": "raised",
            "inconclusive": "were inconclusive",
        }
        parts = (f"{tally[kind]:,} {text}" for kind, text in words.items() if tally[kind])
        cases = wording.count(tally.total(), "case")
        is_inherited = self.state == "differs silently" and not tally["differs"]
        more = " The silent findings are from its other spellings." if is_inherited else ""
        return f"Tried in {cases}, on the CPU, with {versions}: {wording.join(parts)}.{more}"

    def _signatures(self) -> list[tuple[str, list[str]]]:
        if not self.name:
            return []
        titles = spelt(self.api), f"paddle.{self.name['paddle']}"
        ours, theirs = self.name["signatures"]
        is_method = titles[1].startswith("paddle.Tensor.") and self.api.startswith("Tensor.")
        if is_method and theirs and theirs[0] in ("x", "input", "tensor", "arr"):  # its `self`
            theirs = theirs[1:]
        pairs = zip(titles, (ours, theirs))
        return [(title, parameters) for title, parameters in pairs if parameters is not None]

    def _causes(self) -> list[list[tuple[int, Record]]]:
        """The findings with their positions. Those that share a cause go together."""
        groups: dict[str, list[tuple[int, Record]]] = {}
        for at, finding in enumerate(self.findings):
            groups.setdefault(finding.labels["cause"], []).append((at, finding))
        return list(groups.values())

    def _see_also(self, write: Callable[[str], str]) -> str:
        others = self.about.get("see_also", {}).items()
        return ", ".join(f"{write(api)} ({state})" for api, state in others)

    def __str__(self) -> str:
        lines = [f"{GLYPHS[STATES[self.state]]} {self.headline}"]
        for title, parameters in self._signatures():
            lines += textwrap.wrap(
                f"{title}({', '.join(parameters)})", 100, subsequent_indent="    "
            )
        lines += (f"{topic}: {words}" for topic, words in self._notes())
        causes = self._causes()
        for (at, finding), *rest in causes[:_SHOWN]:
            labels, glyph = finding.labels, view.glyph(listing.kind(finding))
            more = f", and {len(rest)} more like it" if rest else ""
            lines += ["", f"[{at}] {glyph} {labels['finding']} ({view.dtype_names(finding)}){more}"]
            inside = [labels["cause"], f"example: {view.call_of(finding)}"]
            inside += (
                [f"write: {wording.one_line(labels['instead'])}"] if "instead" in labels else []
            )
            lines += (f"    {line}" for line in inside)
        lines += view.more(len(causes), _SHOWN, "cause")
        lines += ["", self._tried()]
        lines += [f"See also: {others}."] if (others := self._see_also(spelt)) else []
        return "\n".join(lines)

    def _signatures_html(self) -> str:
        """Parameter by parameter, as a call by position pairs them."""
        if not (found := self._signatures()):
            return ""
        titles = (f"<code>{escape(title)}</code>" for title, _ in found)
        rows = itertools.zip_longest(*(parameters for _, parameters in found), fillvalue="")
        cells = [[f"<code>{escape(each)}</code>" if each else "" for each in row] for row in rows]
        return html.sentences(self._notes()) + html.fold(
            "The signatures", html.table(titles, cells), len(cells) <= 8
        )

    def html(self, link: Callable[[str], str] = lambda api: "") -> str:
        """`link` gives the address of another API's card, if there is one."""

        def write(api: str) -> str:
            text = f"<code>{escape(spelt(api))}</code>"
            return f'<a href="{escape(link(api))}">{text}</a>' if link(api) else text

        parts = [html.banner(STATES[self.state], self.headline)]
        for number, ((at, finding), *rest) in enumerate(self._causes()):
            more = (view.finding_html(each, f"[{n}] ", brief=True) for n, each in rest)
            title = f"{wording.count(len(rest), 'more finding')} with this cause"
            folded = html.fold(title, "".join(more)) if rest else ""
            parts.append(view.finding_html(finding, f"[{at}] ", not number, more=folded))
        parts += [self._signatures_html(), f"<div>{escape(self._tried())}</div>"]
        parts += [f"<div>See also: {others}.</div>"] if (others := self._see_also(write)) else []
        return html.scrolling("".join(parts))
