"""Writes a program's port with given options, and runs it against the original."""

from __future__ import annotations

import ast
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from ..core.case import Case
from ..core.messages import Json
from ..core.record import Record
from ..core.targets import Target
from ..judge.ports import has_no_gradient, has_no_result, use_is_settled
from ..knowledge.graphs import for_a_graph
from ..running.runner import run
from ..worker.graphs import has_functions_or_models
from . import program, rewrite
from .classes import Chosen
from .draft import Draft
from .probes.messages import ATOL, RTOL, Watched
from .rewrite import Ported
from .sites import File
from .trials import Choice, eager
from .watching import using_the_models

HELPERS = "paddle_helpers.py"
_RUNS_AFTER_A_DEATH = 5


def free_path(path: Path) -> Path:
    """`path`, with as many underscores after its stem as it takes to be new."""
    while os.path.lexists(path):
        path = path.with_stem(f"{path.stem}_")
    return path


def _targets(case: Case) -> list[Target]:
    """The targets that the port must match on. A route that runs torch's text becomes Paddle."""
    paddles = (each for each in case.targets if each.framework == "paddle")
    found = (each if each.takes_a_port else eager(each) for each in paddles)
    return list(dict.fromkeys(found)) or [Target("paddle")]


def _respelt_for_a_graph(port: Ported) -> Ported:
    """The port with its own lines, but not its helpers, in a form that suits a static graph."""
    body = for_a_graph(port.body)
    head, _, tail = port.code.rpartition(port.body) if body else (port.code, "", "")
    return port._replace(code=head + body + tail, body=body)


def _may_hold(draft: Draft) -> bool:
    """Whether its run matches, or leaves the decision to the use of its models."""
    return draft.matches or has_no_result(draft.proof)


class Prover:
    """Holds the program of one record, and each draft of its port."""

    def __init__(self, record: Record, cancel: threading.Event | None) -> None:
        self._record, self._cancel, self.targets = record, cancel, _targets(record.case)
        pair = record.case.targets[0], self.targets[0]
        given = record.case.replace(targets=pair, sides={}, remarks=())
        # Code that overruns memory sometimes gets away with it, which must not pass for a fix.
        self._runs = _RUNS_AFTER_A_DEATH if {"crash", "hang"} & set(record.aspects) else 1
        self.flat, self._added = program.flattened(given)
        self._has_a_model = program.has_a_model(given)
        self._case = self.flat if self._has_a_model else given
        self._texts = {"": self.flat.code, **program.own_files(self.flat)}
        self.files = [File.of(n, t, program.machinery_in(t)) for n, t in self._texts.items()]
        self.watched = Watched(sites={}, checkpoints={}, models=[], modes=[])
        self.choices: Sequence[Choice] = ()
        self._drafts: dict[object, Draft] = {}

    @property
    def attempts(self) -> int:
        return len(self._drafts)

    @property
    def checkpoints(self) -> dict[str, bytes]:
        """By path, in Paddle's format, those that the program loads from beside it."""
        return {
            path: content
            for path, content in self.watched["checkpoints"].items()
            if isinstance(content, bytes)
            and any(map(Path(path).is_relative_to, program.roots_of(self.flat)))
        }

    def _shared_helpers(self, chosen: Chosen) -> dict[str, str]:
        """By its path, the text of a module for the helpers, if several files need some."""
        if len({site.file for site, option in chosen.items() if option.cost}) < 2:
            return {}
        path = free_path(program.roots_of(self.flat)[0] / HELPERS)
        return {str(path): rewrite.module_of(rewrite.helpers_of(chosen.values()))}

    def attempt(self, chosen: Chosen) -> Draft:
        """Writes the port with these options, and runs it."""
        inputs = list(self.flat.inputs["values"]) if self.flat.inputs else []
        helpers = self._shared_helpers(chosen)
        shared = next((Path(path).stem for path in helpers), "")
        ports = {
            file.name: rewrite.port(file, chosen, () if file.name else inputs, shared)
            for file in self.files
        }
        draft = self._proved(ports, chosen, helpers)
        if draft.matches or not draft.proof.case.targets[1].is_a_graph:
            return draft
        respelt = {name: _respelt_for_a_graph(port) for name, port in ports.items()}
        second = self._proved(respelt, chosen, helpers)
        second.is_for_a_graph = respelt != ports
        return second if second.matches else draft

    @cached_property
    def _is_one_graph(self) -> bool:
        """Whether `paddle:to_static` converts the program whole, and so must its port."""
        return not has_functions_or_models(ast.parse(self.flat.code))

    def converted(self) -> Draft | None:
        """What PaConvert makes of a program of one file, if that matches."""
        reference, target = self.flat.targets
        route = Target(f"paddle:convert@{target.device}", target.python)
        if self.files[1:] or self._has_a_model:
            return None
        record = run(self.flat.replace(targets=(reference, route)), self._cancel)
        if record.verdict != "same" or not (text := record.observations[1].code):
            return None
        return self._proved({"": Ported(text, text.rstrip("\n"), 0)}, {}, {})

    def _proved(self, ports: dict[str, Ported], chosen: Chosen, helpers: dict[str, str]) -> Draft:
        """The port with the first of its runs that fails, or else with the first."""
        if (key := (*ports.values(), *helpers.values())) in self._drafts:
            return self._drafts[key]
        files = {path: port.code for path, port in ports.items() if path}
        tool: Json = {
            "name": "fix.probes.porting",
            "files": {**files, **helpers, **self.checkpoints},
            "one_graph": self._is_one_graph,
        }
        case = self._case.replace(sides={"paddle": ports[""].code})
        drafts = (
            Draft(self._texts, ports, dict(chosen), proof, self._added, helpers, self.checkpoints)
            for proof in self._proofs(case, tool, chosen)
        )
        first = next(drafts)
        failed = (each for each in itertools.chain([first], drafts) if not _may_hold(each))
        draft = self._drafts[key] = next(failed, first)
        if _may_hold(draft) and self.watched["models"] and not case.distribution:
            draft.use, draft.mode = self._used(case, tool)
        return draft

    def _run(self, case: Case, theirs: Json, ours: Json | None = None) -> Record:
        """`theirs` is the tool for Paddle's side, and `ours` that for torch's."""
        return self._record.of(run(case, self._cancel, lambda _, at: theirs if at else ours or {}))

    def _proofs(self, case: Case, tool: Json, chosen: Chosen) -> Iterator[Record]:
        """Each run of the program that a port must match in."""
        reference = case.targets[0]
        for target in self.targets * self._runs:
            yield self._run(case.replace(targets=(reference, target)), tool)
        options = ((each, chosen.get(each.site, each.chosen)) for each in self.choices)
        is_at_risk = any(each.writes_through(own, "tracked view") for each, own in options)
        if is_at_risk and not (case.grad or case.distribution):
            targets = reference, eager(case.targets[1])
            proof = self._run(case.replace(targets=targets, grad=True), tool)
            if not has_no_gradient(proof):
                yield proof

    def _used(self, case: Case, tool: Json) -> tuple[Record | None, str]:
        """The run that uses the models furthest and can be compared, with its mode."""
        case = case.replace(
            code=using_the_models(case.code),
            sides={"paddle": using_the_models(case.sides["paddle"])},
            targets=(case.targets[0], eager(case.targets[1])),
            timeout=5 * case.timeout,
            rtol=None,
            atol=None,
            grad=False,
            strict=False,
        )
        for mode in self.watched["modes"]:
            ours = {"name": "fix.probes.using", "models": self.watched["models"], "mode": mode}
            use = self._run(case.replace(rtol=RTOL, atol=ATOL), tool | ours, ours)
            if use.aspects == ["value"]:  # without a tolerance, the judge tells if it is rounding
                use = self._run(case, tool | ours, ours)
            if use_is_settled(use):
                return use, mode
        return None, "none"
