"""Reruns a case whose first run says more about how we set it up than about the frameworks."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from ..core.case import Case
from ..core.inputs import array_inputs, with_arrays
from ..core.messages import PRINTED, Setup
from ..core.observation import Observation
from ..core.tensors import leaves
from . import errors, training
from .diff import is_gradient
from .findings import remark
from .reruns import Ask, Asking

_MAX_ARRAY_TRIES = 16


def fair_run(case: Case, seen: list[Observation]) -> Asking[tuple[Case, Setup, list[Observation]]]:
    """Gives the case, the setup and the observations by which the code should be judged."""
    run = _Run(case, seen)
    if case.inputs and (seen[0].error or seen[0].as_arrays):
        yield from run.keep_arrays()
    if case.grad:
        yield from run.differentiate_what_is_compared()
        yield from run.respect_own_marks()
        yield from run.mark_without_errors()
    if run.reference.weights:
        yield from run.keep_own_initialisers()
    if case.language == "python" and run.reference.error:
        yield from run.locate_errors()
    elif case.language == "python" and _says_little(run.reference):
        yield from run.keep_dropped_values()
    return run.case, run.setup, run.seen


class _Run:
    """The fairest run so far. Each public method replaces it, if a fairer one can be had."""

    def __init__(self, case: Case, seen: list[Observation]) -> None:
        self.case, self.seen = case, seen
        self.setup: Setup = {}

    @property
    def reference(self) -> Observation:
        return self.seen[0]

    def _rerun(self, changes: Setup) -> Asking[None]:
        self.setup = {**self.setup, **changes}
        self.seen = yield Ask(self.case, self.setup)

    def keep_arrays(self) -> Asking[None]:
        """Passes an input as the NumPy array that it was, if the code uses it as one."""
        case, first = self.case, self.reference
        assert case.inputs
        by_numpy = first.as_arrays or (first.error and first.error.get("by") == "other")
        for names in _choices(array_inputs(case.inputs), first.as_arrays):
            changed = case.replace(inputs=with_arrays(case.inputs, names))
            (tried,) = yield Ask(changed.replace(targets=case.targets[:1], grad=False), {})
            # Code that is wrong for a tensor may be right for an array, and then leave torch out.
            if tried.result and not tried.as_arrays and (tried.touched or by_numpy):
                note = remark("as-arrays", names=list(names))
                self.case = changed.replace(remarks=(*case.remarks, note))
                yield from self._rerun({})
                return

    def differentiate_what_is_compared(self) -> Asking[None]:
        """Keeps a port's own variables, and its order of results, out of the gradients."""
        if self.reference.result and any(map(self.case.is_hand_written, self.case.targets)):
            outputs = _shared_outputs([each for each in self.seen if each.result])
            if outputs is not None:
                yield from self._rerun({"outputs": outputs})

    def respect_own_marks(self) -> Asking[None]:
        """Marks no leaf for a side that marks its own, as forgetting one is a port's fault."""
        given = self.case.inputs["values"] if self.case.inputs else {}
        reference = self.reference
        hides_a_mark = False
        for each in self.seen:
            marked = set(each.marked).difference(given)
            if marked and (each.own_leaves or (each.own_backward and reference.own_leaves)):
                yield from self._rerun({"marks": "given"})
                return
            hides_a_mark |= any(name in reference.grads for name in marked - {*reference.marked})
        if not hides_a_mark:
            return
        # We mark after each statement, so we may have come before a port's `stop_gradient = False`.
        unmarked = yield Ask(self.case, {**self.setup, "marks": "given"})
        if all(each.own_leaves for each in unmarked):
            self.setup, self.seen = {**self.setup, "marks": "given"}, unmarked
            return
        for each, bare in zip(self.seen, unmarked):
            each.marked = [name for name in each.marked if name in given or name not in bare.grads]

    def mark_without_errors(self) -> Asking[None]:
        """Marks the inputs in another way, or not at all, if marking may have broken the code."""
        marked = [name for each in self.seen for name in each.marked]
        if marked and any(each.error for each in self.seen):
            yield from self._rerun({"marks": "inner"})
            if any(each.error for each in self.seen):
                yield from self._rerun({"marks": "none"})
                untracked = list(dict.fromkeys(marked))
                self.seen[0] = dataclasses.replace(self.reference, untracked=untracked)

    def keep_own_initialisers(self) -> Asking[None]:
        """Shares no weight that one side's code initialises and another leaves to its default."""
        keys = {
            key
            for candidate in self.seen[1:]
            for key, weights in training.paired(self.reference, candidate)[0].items()
            if {weight.get("start") for weight in weights} == {"own", "shared"}
        }
        if keys:
            yield from self._rerun({"own_weights": sorted(keys)})

    def locate_errors(self) -> Asking[None]:
        """Where two sides raise, finds out in which iteration, and in whose call."""
        if not any(map(self._needs_watching, range(1, len(self.seen)))):
            return
        raised = [each.error for each in self.seen if each.error]
        places = [place for error in raised for place in error.get("stack", ())]
        watched = yield Ask(self.case, {**self.setup, "watch": places})
        for before, now in zip(self.seen, watched):
            if before.error and now.error and now.error["stack"] == before.error["stack"]:
                before.error.update({"visits": now.error["visits"], "by": now.error["by"]})
                if "call" in now.error:
                    before.error["call"] = now.error["call"]
            elif before.error:
                before.error["vague"] = "unsteady"

    def _needs_watching(self, at: int) -> bool:
        case, first, second = self.case, self.reference.error, self.seen[at].error
        same_text = case.code_for(case.targets[at]) == case.code_for(case.targets[0])
        same_code = same_text and not self.seen[at].code
        return bool(first and second and errors.needs_watching(first, second, same_code))

    def keep_dropped_values(self) -> Asking[None]:
        """Has the variables of the user's functions compared too."""
        if all(each.result for each in self.seen):
            yield from self._rerun({"dropped": True})


def _choices(names: list[str], likeliest: list[str]) -> Iterator[tuple[str, ...]]:
    """Gives the sets of inputs to try as arrays: those that were used so, then the smallest."""
    sizes = range(1, len(names) + 1)
    subsets = (each for size in sizes for each in itertools.combinations(names, size))
    tries = itertools.chain([tuple(likeliest)] if names and likeliest else [], subsets)
    return iter(dict.fromkeys(itertools.islice(tries, _MAX_ARRAY_TRIES)))


def _shared_outputs(returned: list[Observation]) -> list[str] | None:
    """Gives the `outputs` of a setup in which all sides differentiate alike; None if they do."""
    if all(each.variables is None for each in returned):
        results = (each.result for each in returned if each.result)
        orders = {tuple(path for path, _ in leaves(result, "")) for result in results}
        return [] if len(orders) > 1 else None
    if any(each.has_value for each in returned):
        return []
    reference = returned[0]
    names = (name for name in reference.variables or () if not is_gradient(name))
    shared = [name for name in names if all(name in (each.variables or ()) for each in returned)]
    return [*shared, PRINTED] if reference.output else shared


def _says_little(seen: Observation) -> bool:
    """Says whether a run gave only words and numbers, which may not depend on its work."""
    if seen.variables is not None and not seen.computed:
        return bool(seen.output and seen.touched)
    if not (seen.result and seen.may_drop) or seen.files:
        return False
    if seen.has_value and seen.result["kind"] not in ("int", "bool", "str"):
        return False
    printed = seen.output.get("values", []) if seen.output else []
    gradients = [*seen.grads.values(), *(each["grad"] for each in seen.weights.values())]
    shown = (leaf for node in (*printed, *gradients) for _, leaf in leaves(node, ""))
    return bool(seen.output or seen.has_value) and all(leaf["kind"] != "tensor" for leaf in shown)
