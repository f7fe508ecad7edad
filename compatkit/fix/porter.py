"""`fix`: watches the program on torch, chooses what to write at each site, and proves the whole."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping

import libcst

from ..core.case import Case
from ..core.errors import UsageError
from ..core.messages import Error
from ..core.record import Record
from ..core.syntax import parse
from ..core.targets import Target
from ..judge.ports import has_no_gradient, may_be_mended
from ..knowledge import renames
from ..running.runner import run
from . import program, rewrite
from .choosing import REAL, Choice, Chooser
from .draft import Draft
from .options import Option
from .port import Fix
from .sites import File, Site
from .watching import torch_sites, watch

_RUNS_AFTER_A_DEATH, _MAX_ATTEMPTS = 5, 30
Chosen = Mapping[Site, Option]
Alternatives = Mapping[Site, list[Option]]
"""For each site, the options that were not chosen and might do as well."""


def _eager(target: Target) -> Target:
    """Plain Paddle, on the device and in the interpreter of `target`."""
    return Target(f"paddle@{target.device}", target.python)


def _targets(case: Case) -> list[Target]:
    """The targets that the port must match on. A route that runs torch's text becomes Paddle."""
    paddles = (
        each if each.route in ("", "static") else _eager(each)
        for each in case.targets
        if each.framework == "paddle"
    )
    return list(dict.fromkeys(paddles)) or [Target("paddle")]


class _Porter:
    """Ports the program of one record."""

    def __init__(self, record: Record, cancel: threading.Event | None) -> None:
        self.record, self.cancel, self.targets = record, cancel, _targets(record.case)
        pair = record.case.targets[0], self.targets[0]
        self.case = record.case.replace(targets=pair, sides={}, remarks=())
        # Code that overruns memory sometimes gets away with it, which must not pass for a fix.
        self.runs = _RUNS_AFTER_A_DEATH if {"crash", "hang"} & set(record.aspects) else 1
        self.flat, self.added = program.flattened(self.case)
        texts = {"": self.flat.code, **program.own_files(self.flat)}
        self.files = [File.of(name, text) for name, text in texts.items()]
        self.drafts: dict[object, Draft] = {}
        self.choices: list[Choice] = []

    def _chooser(self, error: Error | None) -> Chooser:
        """`error` is the one with which the program ends on torch."""
        case, (reference, target) = self.case, self.case.targets
        eager = _eager(target)
        template = Case(
            "", (reference, eager), rtol=case.rtol, atol=case.atol, grad=case.grad, timeout=3
        )
        names = renames.for_targets([eager])
        assert names
        return Chooser(template, names, error, self.cancel)

    def _proofs(
        self, case: Case, chosen: Chosen, proved: Callable[[Case], Draft]
    ) -> Iterator[Draft]:
        """Each run that a port must match in."""
        reference = case.targets[0]
        for target in self.targets * self.runs:
            yield proved(case.replace(targets=(reference, target)))
        is_at_risk = any(each.writes_through_a_view(chosen[each.site]) for each in self.choices)
        if is_at_risk and not (case.grad or case.distribution):
            draft = proved(case.replace(targets=(reference, _eager(case.targets[1])), grad=True))
            if not has_no_gradient(draft.proof):
                yield draft

    def _attempt(self, chosen: Chosen) -> Draft:
        """Writes the port with these options and runs it. A run that fails is the one to keep."""
        inputs = list(self.flat.inputs["values"]) if self.flat.inputs else []
        main, *others = (rewrite.port(f, chosen, () if f.name else inputs) for f in self.files)
        if (key := (main, *others)) not in self.drafts:
            files = {file.name: each.code for file, each in zip(self.files[1:], others)}
            tool = {"name": "fix.probes.porting", "files": files}
            case = self.case.replace(sides={"paddle": main.code})
            originals = {file.name: file.module.code for file in self.files}
            ports = dict(zip(originals, (main, *others)))

            def proved(case: Case) -> Draft:
                proof = self.record.of(run(case, self.cancel, lambda _, at: tool if at else {}))
                return Draft(originals, ports, dict(chosen), proof, self.added)

            drafts = self._proofs(case, chosen, proved)
            first = next(drafts)
            failed = (each for each in itertools.chain([first], drafts) if not each.matches)
            self.drafts[key] = next(failed, first)
        return self.drafts[key]

    def _plainest(self, draft: Draft, first: Chosen, left: Alternatives) -> Draft:
        """Takes back, an API at a time, what an alternative changed without need."""
        for api in dict.fromkeys(s.api for s, own in draft.chosen.items() if own != first[s]):
            sites = [site for site in left if site.api == api]
            steps = itertools.zip_longest(*([first[site], *left[site]] for site in sites))
            for step in itertools.islice(steps, 4):
                changes = {
                    s: o for s, o in zip(sites, step) if o and o.cost <= draft.chosen[s].cost
                }
                if (simpler := self._attempt({**draft.chosen, **changes})).matches:
                    draft = simpler
                    break
        return draft

    def port(self) -> Fix:
        """Takes the best option at each site, and tries others if the whole does not match."""
        chooser = self._chooser(watch(self.flat, self.files, self.cancel))
        sites = [site for file in self.files for site in file.sites]
        choices = self.choices = chooser.choose(torch_sites(sites))
        chosen = {each.site: each.chosen for each in choices}
        draft = self._attempt(chosen)
        if not draft.matches and may_be_mended(draft.proof):
            left = chooser.alternatives(choices)
            is_hopeless = any(REAL in each.failures for each in choices)
            changes = _changes(
                left, draft, [c.site for c in choices if c.options.is_known_to_differ()]
            )
            attempts = (self._attempt({**chosen, **each}) for each in changes)
            most = 3 if is_hopeless else _MAX_ATTEMPTS
            if better := next((d for d in itertools.islice(attempts, most) if d.matches), None):
                draft = self._plainest(better, chosen, left)
        return Fix(draft, choices, sites, self.record, self.targets)


def _changes(left: Alternatives, draft: Draft, suspects: list[Site]) -> Iterator[Chosen]:
    """What to try when the whole does not match: many sites at once, and then an API at a time."""

    def fullest(option: Option) -> tuple[int, int]:
        return sum(not each.wraps for each in option.remedies), option.cost

    writes = {
        s: o for s, found in left.items() for o in found[::-1] if o.remedies[-1].name == "in_place"
    }
    stop = draft.stop()
    here = [site for site in left if stop and site.file == stop[0] and site.line in stop[1]]
    by_api: dict[str, list[Site]] = {}
    for site in sorted(left, key=lambda each: (each not in here, each not in suspects)):
        by_api.setdefault(site.api, []).append(site)
    yield from ({site: each} for site in here for each in left[site][:3])
    yield from filter(
        None, [writes, {site: max(found, key=fullest) for site, found in left.items()}]
    )
    for depth in range(max(map(len, left.values()), default=0)):
        for sites in by_api.values():
            yield from filter(None, [{s: left[s][depth] for s in sites if left[s][depth:]}])


def fix(record: Record, cancel: threading.Event | None = None, partial: bool = False) -> Fix | None:
    """A verified port, or None. With `partial`, None only if the code is no Python."""
    if record.case.language != "python" or record.case.targets[0].framework != "torch":
        raise UsageError("fix() ports Python code, and needs torch as the reference")
    if not parse(record.code):
        return None
    with contextlib.suppress(libcst.ParserSyntaxError):
        found = _Porter(record, cancel).port()
        return found if found.verified or partial else None
    return None
