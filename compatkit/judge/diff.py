"""Finds what differs between two observations of one run, before any of it is confirmed."""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections.abc import Sequence

from ..core import paths
from ..core.case import Case
from ..core.inputs import imports_of
from ..core.messages import Node, Setup
from ..core.observation import Observation
from ..core.outcome import ASPECTS, Outcome
from ..core.record import Record
from ..core.tensors import holds_data
from . import assertions, training
from .errors import CANDIDATE, REFERENCE, ErrorPair
from .findings import MAX_EXCERPT, remark
from .gradients import compare_gradients
from .trees import TreeDiff
from .verdicts import decide

NUMERIC = ("value", "grad", "mutation")
"""The aspects that other random numbers would explain."""
_NO_OUTPUT: Node = {"kind": "text", "value": ""}
_HARMLESS = {
    "target", "status", "result", "tensors", "touched", "draws", "warnings",
    "version", "python", "numpy", "route", "device",
}  # fmt: skip
_all_else = operator.attrgetter(*{f.name for f in dataclasses.fields(Observation)} - _HARMLESS)


def are_plainly_same(case: Case, observations: list[Observation]) -> bool:
    """Says whether every side returned the same tensor, with no output, files or mutation.

    Most cases of a batch do. A `Pair` would find nothing in them, and takes several times as long.
    """
    result = observations[0].result
    if case.grad or case.inputs or case.cuda_as_cpu or not result or "data" not in result:
        return False
    for target, seen in zip(case.targets, observations):
        if seen.result != result or seen.status != "returned" or target.on_gpu:
            return False
        if seen.variables is not None or any(_all_else(seen)):
            return False
        if seen.tensors and any(node["changed"] for node in seen.tensors.values()):
            return False
    return True


class Pair:
    """Compares the reference, `a`, with the candidate `case.targets[at]`, `b`.

    The findings are in `diff`, where later runs may withdraw some. `outcome` gives the verdict.
    """

    def __init__(
        self, case: Case, at: int, observations: Sequence[Observation], setup: Setup | None = None
    ) -> None:
        self.case, self.setup = case, setup or {}
        a, b = observations[0], observations[at]
        if case.language == "cpp":
            a, b = assertions.aligned(a, b)
        self.a, self.b = a, b
        self.targets = first, second = case.targets[0], case.targets[at]
        self.returned = a.status == b.status == "returned"
        self.diff = TreeDiff(
            rtol=case.rtol,
            atol=case.atol,
            arrays_are_tensors="numpy" in (first.framework, second.framework),
            same_code=case.code_for(first) == case.code_for(second) and a.code == b.code,
            same_device=first.on_gpu == second.on_gpu,
            versions=(a.version, b.version),
            shared_names=frozenset(a.tensors.keys() & b.tensors.keys()),
        )
        self.remarks: list[str] = []
        self._result_paths: set[str] = set()
        self._compare()
        if case.language == "cpp":
            self.remarks += assertions.judge(self.diff, a, b)

    @property
    def random_sides(self) -> list[str]:
        """The labels of the sides that drew numbers which the other does not share."""
        return [seen.target for seen in (self.a, self.b) if seen.random]

    def outcome(self) -> Outcome:
        """Gives the verdict on the findings as they stand."""
        if self.diff.found:
            self._turn_excuses_into_doubts()
        outcome = decide(self.b.target, self.diff.found, self.diff.doubts, self.case.strict)
        outcome.remarks = self.remarks
        return outcome

    def forget_values(self) -> None:
        """Withdraws all findings on values, since the sides did not start from the same numbers."""
        self.diff.withdraw(lambda difference: difference.aspect in NUMERIC)
        self.diff.borderline.clear()

    def _turn_excuses_into_doubts(self) -> None:
        """A difference's `excuse` is the reason code of the doubt that takes its place."""
        excused = [each for each in self.diff.found if "excuse" in each.data]
        self.diff.withdraw(lambda difference: "excuse" in difference.data)
        differs = self._differs()
        for each in excused:
            # A dropped value is only looked at for want of a better sign.
            if not (differs and each.data["excuse"] == "dropped"):
                self.diff.doubt(each.data["excuse"], name=each.path)

    def _differs(self) -> bool:
        return any(each.aspect in ASPECTS for each in self.diff.found)

    # How the runs ended

    def _compare(self) -> None:
        a, b = self.a, self.b
        errors = ErrorPair(self.case, self.targets, (a, b), self.diff)
        self._check_usable(REFERENCE, errors)
        self._check_usable(CANDIDATE, errors)
        if self.diff.doubts:
            return
        for name in dict.fromkeys([*a.doubtful_programs, *b.doubtful_programs]):
            self.diff.doubt("program", name=name)
        if self.returned:
            self._compare_returns()
        elif dead := [seen for seen in (a, b) if seen.status in ("crash", "hang")]:
            self._compare_deaths(dead)
        elif a.error and b.error:
            errors.compare()
            if not self._differs():
                self._compare_output()
        else:
            errors.report_one(REFERENCE if a.error else CANDIDATE)

    def _check_usable(self, side: int, errors: ErrorPair) -> None:
        """Doubts a run that says nothing about its framework."""
        case, target, seen = self.case, self.targets[side], (self.a, self.b)[side]
        if case.inputs and target.framework == "torch":
            for name, module in imports_of("paddle", case.code_for(target), case.inputs):
                self.diff.doubt("paddles-input", side=seen.target, name=name, source=module)
                return
        if seen.status in ("unavailable", "unchecked"):
            self.diff.doubt(seen.status, side=seen.target, why=seen.reason)
        elif seen.error:
            errors.check_usable(side)

    def _compare_deaths(self, dead: list[Observation]) -> None:
        a, b = self.a, self.b
        if len(dead) == 2:
            self.diff.doubt("both-died", left=a.reason, right=b.reason)
        elif a.status == "hang" and b.error:  # given time, it might have raised there too
            self.diff.doubt("too-slow", left=a.reason, type=b.error["type"])
        else:
            self.diff.report(dead[0].status, "died", side=dead[0].target, how=dead[0].reason)

    def _compare_returns(self) -> None:
        a, b = self.a, self.b
        output_was_the_result = self._compare_results()
        is_reshaped = any(each.aspect in ("shape", "structure") for each in self.diff.found)
        if not output_was_the_result:
            self._compare_output()
        self._compare_named(self._files(a), self._files(b))
        self._compare_mutations()
        self._compare_leniently(a.dropped, b.dropped, "dropped")
        self._check_shared_draws()
        has_unmatched_weights = self._compare_weights()
        if self.case.grad:
            self._compare_gradients(is_reshaped)
        self._check_devices()
        if has_unmatched_weights:
            self.forget_values()
        elif any(each.aspect in NUMERIC for each in self.diff.found) and self._draw_apart():
            self.diff.doubt("draws-apart")
            self.forget_values()

    # What they gave

    def _compare_results(self) -> bool:
        """Compares last values and variables. Says whether printed text stood for a last value."""
        a, b, diff = self.a, self.b, self.diff
        assert a.result and b.result
        ours, theirs = a.has_value, b.has_value
        if ours != theirs and not diff.same_code:
            return self._compare_other_endings()
        if ours or theirs:
            self._compare_last_values(a.result, b.result)
        if diff.same_code or not ours:
            self._compare_variables()
        return False

    def _compare_last_values(self, ours: Node, theirs: Node) -> None:
        self.diff.compare_result(ours, theirs)
        self._result_paths = set(self.diff.compared)

    def _by_path(self, variables: dict[str, Node]) -> dict[str, Node]:
        """Gives variables by their paths. One that is called `result` is not the last value."""
        taken = self._result_paths
        return {f"variable {k}" if k in taken else k: node for k, node in variables.items()}

    def _files(self, seen: Observation) -> dict[str, Node]:
        """Gives files by their paths, which must not be those of variables."""
        taken = {*self.diff.compared, *self.a.tensors} if seen.files else ()
        return {f"file {k}" if k in taken else k: node for k, node in seen.files.items()}

    def _compare_other_endings(self) -> bool:
        """Compares two texts of which one ends in a value, and the other assigns or prints it."""
        ours, theirs = _last_value(self.a), _last_value(self.b)
        if not (ours and theirs):
            self.diff.doubt("no-value", side=(self.b if ours else self.a).target)
            return False
        self._compare_last_values(ours, theirs)
        self.diff.withdraw(lambda difference: difference.aspect not in ASPECTS)
        return not (self.a.last or self.b.last)

    def _compare_variables(self) -> None:
        a, b = self.a, self.b
        if a.variables is None or b.variables is None:
            return
        self._compare_named(self._by_path(a.variables), self._by_path(b.variables))
        if self.diff.same_code:
            self._compare_leniently(a.private, b.private, "private")
        has_gradients = any(grad["kind"] != "None" for grad in a.grads.values())
        if not (a.computed or has_gradients):
            self.diff.doubt("no-assertion" if self.case.language == "cpp" else "nothing")

    def _compare_output(self) -> None:
        """Compares what was printed. A port may print where the reference does not."""
        a, b, diff = self.a, self.b, self.diff
        if a.output or (b.output and diff.same_code):
            diff.compare(a.output or _NO_OUTPUT, b.output or _NO_OUTPUT, paths.PRINT)
            self.remarks += [remark("printed-layer")] if a.printed_layer else []
        if a.terminal != b.terminal and (a.terminal or diff.same_code):
            lines = itertools.zip_longest(a.terminal.split("\n"), b.terminal.split("\n"))
            left, right = next((x or "", y or "") for x, y in lines if x != y)
            diff.doubt("terminal", left=left[:MAX_EXCERPT], right=right[:MAX_EXCERPT])

    def _compare_named(self, left: dict[str, Node], right: dict[str, Node]) -> None:
        """Compares variables or files. A port may have more of them than the reference."""
        for name in left:
            if name in right:
                self.diff.compare(left[name], right[name], name)
        if left.keys() == right.keys():
            return
        if self.diff.same_code:
            for name in sorted(left.keys() ^ right.keys()):
                self._report_one_sided(name, left.get(name) or right[name], name in left)
            return
        absent = {name: node for name, node in left.items() if name not in right}
        deleted = [name for name, node in absent.items() if node["kind"] == "deleted"]
        for name in deleted:
            self.diff.doubt("deleted", name=name, by_reference=True)
            del absent[name]
        self.diff.doubt_absent(name for name, node in absent.items() if holds_data(node))

    def _report_one_sided(self, name: str, node: Node, by_reference: bool) -> None:
        aspect = "grad" if is_gradient(name) else "structure"
        reason = "deleted" if node["kind"] == "deleted" else "unset"
        self.diff.report(aspect, reason, name, name=name, by_reference=by_reference)

    def _compare_leniently(
        self, left: dict[str, Node], right: dict[str, Node], excuse: str
    ) -> None:
        for name in left:
            if name in right:
                self.diff.compare_leniently(left[name], right[name], name, excuse)

    def _compare_mutations(self) -> None:
        """Compares the tensors that the last statement wrote to, on either side."""
        diff = self.diff
        reported = {difference.path for difference in diff.found}
        theirs = self._by_path(self.b.tensors)
        for name, left in self._by_path(self.a.tensors).items():
            right = theirs.get(name)
            if right is None or not (left["changed"] or right["changed"]):
                continue
            is_one_sided = {left["changed"], right["changed"]} == {True, False}
            found = diff.apart(left, right, name, "mutation" if is_one_sided else "")
            if found and is_one_sided:
                writer = self.a if left["changed"] else self.b
                found[-1].reason = "changed-alone"
                found[-1].data.update(name=name, side=writer.target)
                diff.found.append(found[-1])
            elif name not in reported:
                diff.found += found

    def _compare_weights(self) -> bool:
        """Compares the layers' weights. Says whether a random one was left without a partner."""
        a, b, diff = self.a, self.b, self.diff
        if not (a.weights or b.weights):
            return False
        if any(weight.get("start") == "shared" for weight in a.weights.values()):
            self.remarks.append(remark("shared-weights"))
        # If a port agrees with code that has no layers, its own layers' start did not matter.
        if not (a.weights or diff.same_code or diff.borderline or self._differs()):
            return False
        return training.weights(diff, a, b)

    def _compare_gradients(self, is_reshaped: bool) -> None:
        """Compares the gradients, if both sides took them of results that can be compared."""
        a, b, diff = self.a, self.b, self.diff
        if diff.arrays_are_tensors and not is_reshaped:
            diff.doubt("numpy-gradients")
        elif a.own_backward != b.own_backward and not diff.same_code:
            diff.doubt("one-backward", side=(a if a.own_backward else b).target)
            diff.withdraw(lambda difference: paths.gradient_owner(difference.path) is not None)
        elif not is_reshaped and all(each.reason != "no-value" for each in diff.doubts):
            compare_gradients(diff, a, b, self.setup.get("marks", "leaves"))

    # Whether they ran as they were meant to

    def _check_shared_draws(self) -> None:
        """Doubts a run in which sharing the random numbers may have hidden a difference."""
        a, b = self.a, self.b
        if a.reshuffles != b.reshuffles:
            repeats = a if len(a.reshuffles) >= len(b.reshuffles) else b
            self.diff.doubt("reshuffles", side=repeats.target)
        if a.idle_copies and self.targets[0].framework != self.targets[1].framework:
            self.diff.doubt("idle-copies")

    def _check_devices(self) -> None:
        for target, seen in zip(self.targets, (self.a, self.b)):
            if target.on_gpu and not _ran_on_the_gpu(seen):
                self.diff.doubt("off-gpu", side=seen.target)

    def _draw_apart(self) -> bool:
        """Says whether both sides drew shared numbers, but not the same ones."""
        ours, theirs = self.a.draws, self.b.draws
        if self.diff.same_code:  # only a framework's own dropout can be laid out differently
            return "mask" in ours and "mask" in theirs and ours["mask"] != theirs["mask"]
        both = ours.keys() & theirs.keys()
        use_other_streams = ours.keys() - both and theirs.keys() - both
        return bool(use_other_streams) or any(ours[name] != theirs[name] for name in both)


def is_gradient(variable: str) -> bool:
    """Says whether a variable of an observation is the `grad` attribute of another."""
    return variable.endswith(".grad")


def _ran_on_the_gpu(seen: Observation) -> bool:
    stayed_on_the_cpu = "cpu" in seen.device and not seen.downloaded
    return bool(seen.device or seen.used_gpu) and not stayed_on_the_cpu


def _last_value(seen: Observation) -> Node | None:
    """Gives the last expression's value, or the one that the last statement set or printed."""
    if seen.variables is None or seen.has_value:
        return seen.result
    printed = seen.output.get("values", []) if seen.output else []
    return seen.variables.get(seen.last) or (printed[0] if len(printed) == 1 else None)


def pairs_of(case: Case, observations: list[Observation], setup: Setup | None = None) -> list[Pair]:
    """Compares each candidate with the reference."""
    return [Pair(case, at, observations, setup) for at in range(1, len(observations))]


def judge_without_reruns(case: Case, observations: list[Observation]) -> Record:
    """Gives the record, not yet worded, of observations that cannot be run again."""
    pairs = pairs_of(case, observations)
    for pair in pairs:
        if pair.returned and pair.random_sides:
            pair.diff.doubt("random", sides=pair.random_sides)
            pair.forget_values()
    return Record(case, observations, [pair.outcome() for pair in pairs])
