"""Finds the fewest remedies that make a snippet match, by running it."""

from __future__ import annotations

import copy
import itertools
import math
import textwrap
import threading
import time
from collections.abc import Collection, Sequence
from html import escape

from ..core.case import Case
from ..core.errors import UsageError
from ..core.observation import Observation
from ..core.record import Record
from ..core.snippets import parse
from ..core.targets import Target
from ..running.runner import run, settle, stream
from ..views import export, html, wording
from ..views.picture import headline
from ..views.shown import Shown
from .catalogue import catalogue
from .rewrite import Facts, Rewrite, Use

NO_FIX = "No fix found: no set of known remedies made Paddle match. Only the snippet is rewritten."
_RUNS_AFTER_A_DEATH = 5
_KINDS = {"intended": "looks intended", "fault": "looks like a fault", "missing": "not in Paddle"}


class Fix(Shown):
    """Paddle code that was run against the reference and gave `same`."""

    def __init__(self, rewrite: Rewrite, proof: Record) -> None:
        self._rewrite, self.uses = rewrite, rewrite.uses
        self.code = rewrite.code
        """A stand-alone script, also valid as `paddle=` with the same `inputs=`."""
        self.body = rewrite.body
        """The snippet's own lines in `code`, without the imports and helpers."""
        self.remedies = list(dict.fromkeys(remedy for remedy, _ in rewrite.uses))
        self.proof = proof
        """The Comparison that verified it."""

    def _reasons(self) -> list[tuple[str, str]]:
        reasons = []
        for remedy in self.remedies:
            apis = wording.join(api for used, api in self.uses if used == remedy)
            reasons.append((f"{apis} ({_KINDS[remedy.kind]}): {remedy.why}", remedy.link))
        return reasons or [("No remedy is needed.", "")]

    @property
    def explanation(self) -> str:
        return "\n".join(f"{words} {link}".strip() for words, link in self._reasons())

    @property
    def script(self) -> str:
        """`code`, after lines that rebuild the `inputs=`, and printing its result."""
        return export.side_script(self.proof, 1)

    def _title(self) -> str:
        return f"verified by running, on this snippet's inputs. {headline(self.proof)}"

    def __str__(self) -> str:
        code = textwrap.indent(self.code, "    ").rstrip()
        return f"= {self._title()}\n{self.explanation}\n\n{code}"

    def _repr_html_(self) -> str:
        reasons = "".join(
            f"<div>• {escape(words)}"
            + f' <a href="{escape(link)}">Upstream</a>' * bool(link)
            + "</div>"
            for words, link in self._reasons()
        )
        code = html.code(self.code)
        if self.code.count("\n") > 30:
            code = html.code(self._rewrite.body, whole=self.code)
        return html.scrolling(html.banner("same", self._title()) + reasons) + code


def _pair(case: Case) -> Case:
    reference = case.targets[0]
    if case.language != "python" or reference.framework != "torch":
        raise UsageError("fix() ports Python code, and needs torch as the reference")
    paddles = [target for target in case.targets if target.framework == "paddle"]
    target = paddles[0] if paddles else Target("paddle")
    if target.route not in ("", "static"):
        target = Target(f"paddle@{target.device}", target.python)
    return case.replace(targets=(reference, target), sides={})


def gather_facts(cases: Sequence[Case], cancel: threading.Event | None = None) -> list[Facts]:
    """What flows into each site of each snippet, seen by running it on its reference."""
    probes = [case.replace(targets=case.targets[:1], grad=False) for case in cases]
    records = dict(stream(probes, cancel, lambda case, at: {"name": "sites"}))
    return [records[index].observations[0].extra or {} for index in range(len(cases))]


def _matches(record: Record, rewrite: Rewrite) -> bool:
    """The judge cannot tell whether two texts stop at the same call, but the rewrite can.

    Inside a remedy the error must be of torch's type, and not for want of a kernel.
    """
    theirs, ours = (seen.error for seen in record.observations)
    if record.verdict != "same" or not (theirs and ours):
        return record.verdict == "same"
    origins = rewrite.origins(ours["sites"])
    in_snippet = [places for places in origins if places]
    same_call = len(in_snippet) == len(theirs["sites"]) and all(
        any(place[: len(site)] == site for place in places)
        for site, places in zip(theirs["sites"], in_snippet)
    )
    if all(origins):
        return same_call
    deliberate = ours.get("by") == "user" or ours["kind"] == "rejected"
    return same_call and deliberate and ours["type"] == theirs["type"]


class _Search:
    """Tries sets of remedies on one snippet. The reference runs once, and Paddle for each set."""

    def __init__(self, record: Record, case: Case, cancel: threading.Event | None) -> None:
        self.case, self.shown_as, self.cancel = case, type(record), cancel
        # Code that overruns memory sometimes gets away with it, which must not pass for a fix.
        self.runs = _RUNS_AFTER_A_DEATH if {"crash", "hang"} & set(record.aspects) else 1
        started = time.monotonic()
        (self.facts,) = gather_facts([case], cancel)
        # Leaving out a remedy may bring back a hang, which need not be waited out in full.
        self.brief = min(case.timeout, 1.5 + 5 * (time.monotonic() - started))
        self.reference: Observation | None = None
        self.tried: dict[str, Fix | None] = {}

    def rewritten(self, allowed: Collection[Use] | None) -> Rewrite:
        inputs = self.case.inputs["values"] if self.case.inputs else {}
        return Rewrite(self.case.code, self.facts, allowed, inputs)

    def _compare(self, code: str, patient: bool) -> Record:
        ported = self.case.replace(sides={"paddle": code})
        timeout = ported.timeout if patient or not self.reference else self.brief
        if not self.reference:
            reference = run(ported.replace(targets=ported.targets[:1]), self.cancel)
            self.reference = reference.observations[0]
        alone = run(ported.replace(targets=ported.targets[1:], timeout=timeout), self.cancel)
        # A copy, as the judge adds to an error what its reruns show.
        seen = [copy.deepcopy(self.reference), *alone.observations]
        return settle(ported, seen, self.cancel)[0]

    def attempt(self, allowed: Collection[Use], patient: bool = False) -> Fix | None:
        rewrite = self.rewritten(allowed)
        if rewrite.code not in self.tried:
            self.tried[rewrite.code] = None
            for _ in range(self.runs):
                if not _matches(proof := self._compare(rewrite.code, patient), rewrite):
                    return None
            self.tried[rewrite.code] = Fix(rewrite, self.shown_as.of(proof))
        return self.tried[rewrite.code]

    def any_fix(self) -> Fix | None:
        """Every remedy that fits; failing that, all but one, those for one API, and none."""
        touched = self.rewritten(None).uses
        fewer = itertools.chain(
            ([use for use in touched if use != dropped] for dropped in touched),
            ([use for use in touched if use[1] == api] for _, api in touched),
            [[]],
        )
        found = self.attempt(touched, patient=True)
        return found or next(filter(None, map(self.attempt, fewer)), None)

    def fewest(self, best: Fix) -> Fix:
        """Drops remedies until each that is left is needed, then prefers Paddle's own."""
        count = math.inf
        while len(best.uses) < count:
            count = len(best.uses)
            # A wrapper goes before a stand-in, which says better what differs.
            for use in sorted(best.uses, key=lambda use: not use[0].wraps):
                best = self.attempt([each for each in best.uses if each != use]) or best
        for ours, api in best.uses:
            for paddles in catalogue().for_api(api) if not ours.wraps else ():
                if paddles.is_paddles:
                    others = [each for each in best.uses if each != (ours, api)]
                    best = self.attempt([*others, (paddles, api)]) or best
        return best


def fix(record: Record, cancel: threading.Event | None = None) -> Fix | None:
    case = _pair(record.case)
    if not parse(case.code):
        return None
    search = _Search(record, case, cancel)
    if record.verdict == "differs" and record.case == case:
        search.tried[search.rewritten([]).code] = None  # seen to differ, even if only at times
    found = (record.verdict == "same" and search.attempt([])) or search.any_fix()
    return search.fewest(found) if found else None
