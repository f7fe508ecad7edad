"""What differs between two observations of one run, before any of it is confirmed."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..core.case import Case
from ..core.messages import Node, Setup
from ..core.observation import Observation
from ..core.outcome import ASPECTS, Outcome
from ..core.record import Record
from ..core.targets import Target
from ..preparing.inputs import imports_of
from ..views import wording
from ..views.reasons import sentence
from ..worker.values import holds_data
from . import assertions, training
from .errors import Errors
from .leaves import gradients
from .trees import TreeDiff
from .verdicts import decide

NUMERIC = ("value", "grad", "mutation")
"""The aspects that other random numbers would explain."""
_SILENCE: Node = {"kind": "text", "value": ""}


class Pair:
    """The reference, and the candidate `case.targets[at]`."""

    def __init__(
        self, case: Case, at: int, observations: Sequence[Observation], setup: Setup | None = None
    ) -> None:
        self.case, self.setup = case, setup or {}
        a, b = observations[0], observations[at]
        self.a, self.b = a, b = assertions.aligned(a, b) if case.language == "cpp" else (a, b)
        self.targets = first, second = case.targets[0], case.targets[at]
        self.trees = TreeDiff(
            (a.target, b.target),
            case.rtol,
            case.atol,
            arrays_are_tensors="numpy" in (first.framework, second.framework),
            same_code=case.code_for(first) == case.code_for(second) and a.code == b.code,
            same_device=first.on_gpu == second.on_gpu,
            versions=(a.version, b.version),
            shared_names=frozenset(a.tensors.keys() & b.tensors.keys()),
        )
        self.remarks: list[str] = []
        self._judge()
        if case.language == "cpp":
            self.remarks += assertions.judge(self.trees, a, b)

    @property
    def returned(self) -> bool:
        return self.a.status == self.b.status == "returned"

    def outcome(self) -> Outcome:
        trees = self.trees
        differs = any(d.counts(False) and "excuse" not in d.data for d in trees.found)
        for difference in [each for each in trees.found if "excuse" in each.data]:
            trees.found.remove(difference)
            if not (differs and difference.data["excuse"] == "dropped"):
                trees.doubt(difference.data["excuse"], name=difference.path)
        outcome = decide(self.b.target, trees.found, trees.doubts, self.case.strict)
        outcome.remarks = self.remarks
        return outcome

    def forget_values(self) -> None:
        self.trees.found[:] = [d for d in self.trees.found if d.aspect not in NUMERIC]
        self.trees.suspects.clear()

    def _judge(self) -> None:
        a, b, trees = self.a, self.b, self.trees
        errors = Errors(self.case, self.targets, (a, b), trees)
        for at, seen in enumerate((a, b)):
            if found := _from_paddle(self.case, self.targets[at]):
                trees.doubt("paddles-input", side=seen.target, name=found[0], source=found[1])
            elif seen.status in ("unavailable", "unchecked"):
                trees.doubt(seen.status, side=seen.target, why=seen.reason)
            else:
                errors.unusable(at)
        if trees.doubts:
            return
        dead = [seen for seen in (a, b) if seen.status in ("crash", "hang")]
        if len(dead) == 2:
            trees.doubt("both-died", left=a.reason, right=b.reason)
        elif a.status == "hang" and b.error:  # given time, it might have raised there too
            trees.doubt("too-slow", left=a.reason, error=b.error["type"])
        elif dead:
            trees.report(dead[0].status, "died", side=dead[0].target, how=dead[0].reason)
        elif a.error and b.error:
            errors.both(a.error, b.error)
            if not any(each.counts(False) for each in trees.found):
                self._output()
        elif a.error or b.error:
            errors.only_one(0 if a.error else 1)
        else:
            self._both_return()

    def _both_return(self) -> None:
        a, b, trees = self.a, self.b, self.trees
        consumed = self._results()
        reshaped = any(d.aspect in ("shape", "structure") for d in trees.found)
        if not consumed:
            self._output()
        self._named(a.files, b.files)
        self._mutations()
        for name in (each for each in a.dropped if each in b.dropped):
            trees.as_doubts(a.dropped[name], b.dropped[name], name, "dropped")
        if a.reshuffles != b.reshuffles:
            trees.doubt("reshuffles", side=max(a, b, key=lambda seen: len(seen.reshuffles)).target)
        if a.idle_copies and self.targets[0].framework != self.targets[1].framework:
            trees.doubt("idle-copies")
        # If a port agrees with code that has no layers, its own layers' start did not matter.
        differs = trees.suspects or any(each.counts(False) for each in trees.found)
        is_moot = not (a.weights or trees.same_code or differs)
        unmatched = not is_moot and training.weights(trees, a, b)
        if self.case.grad and not reshaped and trees.arrays_are_tensors:
            trees.doubt("numpy-gradients")
        elif self.case.grad and a.own_backward != b.own_backward and not trees.same_code:
            trees.doubt("one-backward", side=(a if a.own_backward else b).target)
            trees.found[:] = [d for d in trees.found if not d.path.startswith("grad of ")]
        elif self.case.grad and not reshaped and all(d.reason != "no-value" for d in trees.doubts):
            gradients(trees, a, b, self.setup.get("marks", "leaves"))
        for target, seen in zip(self.targets, (a, b)):
            stayed = "cpu" in seen.device and not seen.downloaded
            if target.on_gpu and (stayed or not (seen.device or seen.used_gpu)):
                trees.doubt("off-gpu", side=seen.target)
        if any(weight.get("start") == "shared" for weight in a.weights.values()):
            self.remarks.append(sentence("shared-weights", {}))
        if unmatched:
            self.forget_values()
        elif any(d.aspect in NUMERIC for d in trees.found) and self._draw_apart():
            trees.doubt("draws-apart")
            self.forget_values()

    def _draw_apart(self) -> bool:
        """Whether both sides drew shared numbers, but not the same ones."""
        ours, theirs = self.a.draws, self.b.draws
        if self.trees.same_code:  # only a library's own dropout can be laid out differently
            ours, theirs = (
                {k: v for k, v in each.items() if k == "mask"} for each in (ours, theirs)
            )
        both = ours.keys() & theirs.keys()
        elsewhere = ours.keys() - both and theirs.keys() - both
        return bool(elsewhere) or any(ours[name] != theirs[name] for name in both)

    def _results(self) -> bool:
        """True if what one side printed stood for its result."""
        a, b, trees = self.a, self.b, self.trees
        assert a.result and b.result
        alike = trees.same_code or a.has_value == b.has_value
        if alike and (a.has_value or b.has_value):
            trees.compare_final(a.result, b.result)
        if (
            a.variables is not None
            and b.variables is not None
            and (trees.same_code or not (a.has_value or b.has_value))
        ):
            self._named(a.variables, b.variables)
            for name in a.private.keys() & b.private.keys() if trees.same_code else ():
                trees.as_doubts(a.private[name], b.private[name], name, "private")
            differentiated = any(grad["kind"] != "None" for grad in a.grads.values())
            if not (a.computed or differentiated):
                trees.doubt("no-assertion" if self.case.language == "cpp" else "nothing")
        if alike:
            return False
        if (ours := _final(a)) and (theirs := _final(b)):
            trees.compare_final(ours, theirs)
            trees.found[:] = [d for d in trees.found if d.aspect in ASPECTS]
            return not (a.last or b.last)
        trees.doubt("no-value", side=(b if ours else a).target)
        return False

    def _output(self) -> None:
        a, b = self.a, self.b
        if a.output or (b.output and self.trees.same_code):
            self.trees.compare(a.output or _SILENCE, b.output or _SILENCE, "print")
        if a.terminal != b.terminal and (a.terminal or self.trees.same_code):
            lines = itertools.zip_longest(*(seen.terminal.split("\n") for seen in (a, b)))
            left, right = next(pair for pair in lines if pair[0] != pair[1])
            self.trees.doubt("terminal", left=(left or "")[:80], right=(right or "")[:80])

    def _named(self, left: dict[str, Node], right: dict[str, Node]) -> None:
        trees = self.trees
        for name in left:
            if name in right:
                trees.compare(left[name], right[name], name)
        if not trees.same_code:
            return trees.lacking(n for n in left if n not in right and holds_data(left[n]))
        for name in sorted(left.keys() ^ right.keys()):
            words = ("set" if name in side else "unset" for side in (left, right))
            trees.add("grad" if name.endswith(".grad") else "structure", name, *words)

    def _mutations(self) -> None:
        trees = self.trees
        reported = {difference.path for difference in trees.found}
        for name, left in self.a.tensors.items():
            right = self.b.tensors.get(name)
            if right is None or not (left["changed"] or right["changed"]):
                continue
            alone = {left["changed"], right["changed"]} == {True, False}
            found = trees.apart(left, right, name, "mutation" if alone else "")
            if found and alone:
                side = self.a if left["changed"] else self.b
                changed = trees.report(
                    "mutation", "changed-alone", name, name=name, side=side.target
                )
                changed.details = found[-1].details
            elif name not in reported:
                trees.found += found


def _from_paddle(case: Case, target: Target) -> tuple[str, str] | None:
    """An input that would have a torch target run Paddle's code, and the module behind it."""
    if target.framework != "torch" or not case.inputs:
        return None
    return next(imports_of("paddle", case.code_for(target), case.inputs), None)


def _final(seen: Observation) -> Node | None:
    """The last expression's value, or else the one value that the last statement set or printed."""
    if seen.variables is None or seen.has_value:
        return seen.result
    printed = seen.output.get("values", []) if seen.output else []
    return seen.variables.get(seen.last) or (printed[0] if len(printed) == 1 else None)


def at_first_sight(case: Case, observations: list[Observation]) -> Record:
    """The verdict on one run, for observations that cannot be run again."""
    pairs = [Pair(case, at, observations) for at in range(1, len(observations))]
    for pair in pairs:
        if random := [seen.target for seen in (pair.a, pair.b) if seen.random and pair.returned]:
            pair.trees.doubt("random", sides=wording.join(random))
            pair.forget_values()
    return Record(case, observations, [pair.outcome() for pair in pairs])
