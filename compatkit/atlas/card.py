"""One API's answer: is it safe, why not, and what to write."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import itertools
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.record import Record
from ..knowledge.findings import DTYPES, dtypes_of
from ..knowledge.graphs import writes_in_place
from ..knowledge.helpers import helpers_in
from ..knowledge.lookup import spelt
from ..knowledge.shipped import Name
from ..views import blocks as b
from ..views import headline, wording
from ..views.report import Report
from .report import and_more, call_of, dtype_names, finding_fold
from .table import Summary

STATES = {
    "differs silently": "differs",
    "raises": "loud",
    "has another name": "loud",
    "absent": "loud",
    "same values, other memory": "same",
    "safe on what was tried": "same",
    "too few cases": "inconclusive",
    "not measured": "inconclusive",
}
"""What a card can say of an API, with the kind of verdict whose glyph and colour each has."""

_OUTCOMES = {
    "same": "agreed",
    "both raise": "were rejected by both",
    "differs": "differed silently",
    "loud": "raised",
    "inconclusive": "were inconclusive",
}
_MAX_CAUSES_IN_TEXT = 12
_SHORT_SIGNATURE = 8
_ENOUGH = 5
"""The fewest agreeing cases on which an API is called safe."""
_IN_A_GRAPH = (
    "under to_static(full_graph=True), Paddle drops the write of most in-place ops without an "
    "error, and lacks others. Assign the result instead, and check on paddle:to_static."
)
_PACKAGES = {"torch": "torch", "paddle": "paddlepaddle"}

Numbered = tuple[int, Record]
"""A finding, with its index among the card's."""


@dataclass(repr=False)
class Card(Report):
    """What the shipped atlas knows of one API."""

    api: str
    name: Name | None
    """None in a part of torch whose names are not listed."""
    findings: Sequence[Record]
    about: dict[str, Any]
    """The shipped atlas's, with only this op. `see_also` has other APIs, each with its state."""

    @functools.cached_property
    def _summary(self) -> Summary | None:
        return next(iter(self.about["ops"].values()), None)

    @functools.cached_property
    def _tally(self) -> Counter[str]:
        """The number of this API's cases that had each of `_OUTCOMES`."""
        return Counter(self._summary.get("apis", {}).get(self.api, {}) if self._summary else {})

    @property
    def _other_name(self) -> str:
        theirs = self.name and self.name["paddle"]
        return f"paddle.{theirs}" if theirs and theirs != self.api else ""

    @property
    def _rejected_keywords(self) -> str:
        keywords = self.name.get("rejected", []) if self.name else []
        return wording.join((f"{each}=" for each in keywords), 20, last="or") if keywords else ""

    @functools.cached_property
    def state(self) -> str:
        """One of `STATES`."""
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
        if self._tally["same"] >= _ENOUGH:
            return "safe on what was tried"
        return "too few cases" if self._tally["same"] else "not measured"

    def _qualifiers(self) -> Iterator[str]:
        """What the headline adds to the state."""
        match self.state:
            case "absent":
                yield " from Paddle"
                if self.name and "near" in self.name:
                    yield f"; PaConvert writes it with paddle.{self.name['near']}"
            case "differs silently":
                if all(each.labels["variant"] == "error" for each in self.findings if each.silent):
                    yield ", on input that torch rejects"
                if self._other_name:
                    yield f"; Paddle calls it {self._other_name}"
            case "has another name":
                yield f", {self._other_name}"
                if not self._tally["same"]:
                    yield ", under which no result was compared"
            case "raises":
                dtypes = {dtype for each in self.findings for dtype in dtypes_of(each)}
                if "float32" not in dtypes:
                    yield f", in {wording.join((each for each in DTYPES if each in dtypes), 4)}"
            case "same values, other memory" if self.name:
                yield f"; its result {wording.join(self.name['memory'])}"
            case "too few cases":
                yield f" to call it safe; it agreed in {self._tally['same']}"
            case "safe on what was tried" if self._rejected_keywords:
                yield f", but Paddle has no keyword {self._rejected_keywords}"

    @property
    def answer(self) -> str:
        """The state, and what qualifies it."""
        return self.state + "".join(self._qualifiers())

    @property
    def headline(self) -> str:
        return f"{spelt(self.api)}: {self.answer}"

    def _signature_notes(self) -> list[tuple[str, str]]:
        notes = [("default", each) for each in (self.name["defaults"] if self.name else ())]
        if self._rejected_keywords and self.state != "safe on what was tried":  # see the headline
            notes.append(("keyword", f"Paddle has no {self._rejected_keywords}"))
        if writes_in_place(self.api) and self.state != "absent":
            notes.append(("static graph", _IN_A_GRAPH))
        return notes

    def _what_was_tried(self) -> str:
        versions = " and ".join(
            f"{name} {version.partition('+')[0]}"
            for name, version in self.about["versions"].items()
        )
        tally, summary = self._tally, self._summary
        if not self.name:
            return f"This part of torch is not listed, so nothing is known of it, on {versions}."
        if self.state == "absent" or not (summary and tally):
            why = f" It was skipped: {summary['reason']}." if summary and summary["reason"] else ""
            return f"Only its name was looked up, in {versions}.{why}"
        parts = (f"{tally[kind]:,} {words}" for kind, words in _OUTCOMES.items() if tally[kind])
        cases = wording.count(tally.total(), "case")
        is_inherited = self.state == "differs silently" and not tally["differs"]
        more = " The silent findings are from its other spellings." if is_inherited else ""
        return f"Tried in {cases}, on the CPU, with {versions}: {wording.join(parts)}.{more}"

    def _signatures(self) -> dict[str, list[str]]:
        """The parameters on each side, by the API's name there."""
        if not self.name:
            return {}
        titles = spelt(self.api), f"paddle.{self.name['paddle']}"
        ours, theirs = self.name["signatures"]
        is_method = titles[1].startswith("paddle.Tensor.") and self.api.startswith("Tensor.")
        if is_method and theirs and theirs[0] in ("x", "input", "tensor", "arr"):  # its `self`
            theirs = theirs[1:]
        return {title: each for title, each in zip(titles, (ours, theirs)) if each is not None}

    def _signature_lines(self) -> Iterator[b.Block]:
        for title, parameters in self._signatures().items():
            line = f"{title}({', '.join(parameters)})"
            yield b.Verbatim(textwrap.fill(line, 100, subsequent_indent="    "))

    def _signature_table(self) -> Iterator[b.Block]:
        """Parameter by parameter, as a call by position pairs them."""
        signatures = self._signatures()
        if pairs := list(itertools.zip_longest(*signatures.values(), fillvalue="")):
            rows = [list(signatures), *pairs]
            cells = [[b.Span(each, "code") if each else "" for each in row] for row in rows]
            yield b.Fold("The signatures", [b.Table(cells)], len(pairs) <= _SHORT_SIGNATURE)

    def _by_cause(self) -> list[list[Numbered]]:
        groups: dict[str, list[Numbered]] = {}
        for at, finding in enumerate(self.findings):
            groups.setdefault(finding.labels["cause"], []).append((at, finding))
        return list(groups.values())

    def _cause_lines(self) -> Iterator[b.Block]:
        causes = self._by_cause()
        for (at, finding), *rest in causes[:_MAX_CAUSES_IN_TEXT]:
            labels = finding.labels
            badge = b.Badge(headline.kind(finding), labels["finding"])
            more = f", and {len(rest)} more like it" if rest else ""
            inside = [b.Sentence(labels["cause"]), b.Sentence(call_of(finding), "example")]
            if "instead" in labels:
                inside.append(b.Sentence(labels["instead"], "write"))
            title = [f"[{at}] {badge}", f" ({dtype_names(finding)}){more}"]
            yield from (b.Gap(), b.Fold(title, inside, in_text="everything"))
        yield from and_more(len(causes), _MAX_CAUSES_IN_TEXT, "cause")
        shown = (finding for (_, finding), *_ in causes[:_MAX_CAUSES_IN_TEXT])
        ports = ((f.labels["paddle"], f.code) for f in shown if "paddle" in f.labels)
        if source := helpers_in(ports):
            yield from (
                b.Gap(),
                b.Sentence("The lines to write use these helpers:"),
                b.Code(source),
            )

    def _version_notes(self) -> list[tuple[str, str]]:
        """A note if a framework is installed in another version than was measured."""
        others = []
        for name, measured in self.about["versions"].items():
            with contextlib.suppress(KeyError, importlib.metadata.PackageNotFoundError):
                installed = importlib.metadata.version(_PACKAGES[name]).partition("+")[0]
                others += [f"{name} {installed}"] if installed != measured.partition("+")[0] else []
        if not others:
            return []
        words = f"This was not measured with {wording.join(others)}, which you have."
        words += f" `compatkit atlas {self.api}` measures it."
        return [("version", words)]

    def _cause_folds(self) -> Iterator[b.Block]:
        for (at, finding), *rest in self._by_cause():
            others = [finding_fold(each, f"[{n}] ", with_cause=False) for n, each in rest]
            title = f"{wording.count(len(rest), 'more finding')} with this cause"
            more = [b.Fold(title, others)] if rest else []
            yield finding_fold(finding, f"[{at}] ", opened=at == 0, more=more)

    def _see_also(self, link: Callable[[str], str]) -> Iterator[b.Block]:
        parts: list[b.Text] = []
        for api, state in self.about.get("see_also", {}).items():
            parts += [", ", b.Span(spelt(api), "code", link(api)), f" ({state})"]
        if parts:
            yield b.Sentence(["See also: ", *parts[1:], "."])

    def blocks(self, link: Callable[[str], str] = lambda api: "") -> Iterator[b.Block]:
        """`link` gives the address of another API's card, if there is one."""
        yield b.Banner(STATES[self.state], self.headline)
        yield b.Either(text=self._signature_lines())
        yield from b.tagged([*self._version_notes(), *self._signature_notes()])
        yield b.Either(text=self._cause_lines(), html=self._cause_folds())
        yield b.Either(html=self._signature_table())
        yield b.Gap()
        yield b.Sentence(self._what_was_tried())
        yield from self._see_also(link)
