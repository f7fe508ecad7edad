"""Finds the fewest remedies that make a snippet match, by running it."""

from __future__ import annotations

import contextlib
import re
import textwrap
import threading
import time
from collections.abc import Collection, Sequence
from html import escape

from ..model import wording
from ..model.case import Case
from ..model.errors import UsageError
from ..model.record import Record
from ..model.snippets import parse
from ..model.targets import Target
from ..running.runner import run, stream
from ..views import export, html
from ..views.picture import headline
from ..views.shown import Shown
from .catalogue import Remedy, catalogue
from .rewrite import Facts, Rewrite

NO_FIX = "No fix found: no set of known remedies made Paddle match."
_KINDS = {"intended": "looks intended", "fault": "looks like a fault", "missing": "not in Paddle"}


class Fix(Shown):
    """Paddle code that was run against the reference and gave `same`."""

    def __init__(self, rewrite: Rewrite, proof: Record) -> None:
        self._rewrite = rewrite
        self.code = rewrite.code
        """A stand-alone script, also valid as `paddle=` with the same `inputs=`."""
        self.remedies = list(rewrite.used)
        self.proof = proof
        """The Comparison that verified it."""

    def _reasons(self) -> list[tuple[str, str]]:
        return [
            (
                f"{wording.join(dict.fromkeys(apis))} ({_KINDS[remedy.kind]}): {remedy.why}",
                remedy.link,
            )
            for remedy, apis in self._rewrite.used.items()
        ] or [("No remedy is needed.", "")]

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
        return f"= {self._title()}\n{self.explanation}\n\n{textwrap.indent(self.code, '    ').rstrip()}"

    def _repr_html_(self) -> str:
        reasons = "".join(
            f"<div>• {escape(words)}"
            + f' <a href="{escape(link)}">Upstream</a>' * bool(link)
            + "</div>"
            for words, link in self._reasons()
        )
        code = html.code(self.code)
        if self.code.count("\n") > 30:
            code = html.code(self._rewrite.body) + html.fold(
                "The whole script, with its helpers", code
            )
        return html.scrolling(html.banner("same", self._title()) + reasons) + code


def offer(record: Record) -> list[str]:
    """The APIs that a differing snippet seems to call and that have a remedy. Runs nothing."""
    case = record.case
    plain = [
        t.framework == "paddle" and o.verdict == "differs"
        for t, o in zip(case.targets[1:], record.outcomes)
    ]
    if (
        case.language != "python"
        or case.sides
        or case.targets[0].framework != "torch"
        or not any(plain)
    ):
        return []
    known = {api.rpartition(".")[2] for r in catalogue().remedies if not r.wraps for api in r.apis}
    return [name for name in dict.fromkeys(re.findall(r"\.(\w+)\(", case.code)) if name in known]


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


def _matches(record: Record) -> bool:
    """Where torch raises, any broken port would raise too; so the error's type must agree."""
    return record.verdict == "same" and "error-type" not in record.notes


def fix(record: Record, cancel: threading.Event | None = None) -> Fix | None:
    case = _pair(record.case)
    if not parse(case.code):
        return None
    started = time.monotonic()
    (facts,) = gather_facts([case], cancel)
    # Leaving out a remedy may bring back a hang, which need not be waited out in full.
    brief = min(case.timeout, 1.5 + 10 * (time.monotonic() - started))

    def ported(allowed: Collection[Remedy] | None) -> Case:
        return case.replace(
            sides={"paddle": Rewrite(case.code, facts, allowed).code}, timeout=brief
        )

    def first_that_works(sets: list[list[Remedy]]) -> list[Remedy] | None:
        with contextlib.closing(stream([ported(each) for each in sets], cancel)) as records:
            return next((sets[index] for index, tried in records if _matches(tried)), None)

    def without(some: list[Remedy]) -> list[list[Remedy]]:
        return [[each for each in some if each != dropped] for dropped in some]

    touched = list(Rewrite(case.code, facts, None).used)
    plain = run(case, cancel) if record.verdict == "same" else None
    if plain and plain.verdict == "same":
        kept: list[Remedy] | None = []
    elif kept := first_that_works([touched, *([each] for each in touched), *without(touched)]):
        for remedy in list(kept):
            fewer = first_that_works([[each for each in kept if each != remedy]])
            kept = kept if fewer is None else fewer
    if kept is None:
        return None
    proof = run(ported(kept).replace(timeout=case.timeout), cancel)
    return (
        Fix(Rewrite(case.code, facts, kept), type(record).of(proof))
        if proof.verdict == "same"
        else None
    )
