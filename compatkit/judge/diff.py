"""The one diff: two observations in, a verdict out. Nothing unchecked is ever `same`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..core.case import Case
from ..core.observation import Observation
from ..core.targets import Target
from ..views import wording
from ..worker.wire import Node
from .errors import Stop, earlier, unrelated
from .trees import Difference, TreeDiff, members

VERDICTS = ("differs", "inconclusive", "same")
"""Of several verdicts together, the first of these that occurs stands for all."""

SILENT = ("value", "shape", "dtype", "structure", "mutation", "grad", "accepts")
ASPECTS = (*SILENT, "raises", "missing", "crash", "hang")
NOTES = ("container", "alias", "requires_grad", "error-type")
_ORDER = {name: at for at, name in enumerate((*ASPECTS, *NOTES))}
_ABSENT = ("absent", "unsupported")
_DRAWS = re.compile(r"\.(rand|normal|uniform)\w*\(")
_MAX_DIFFERENCES = 200


@dataclass
class Outcome:
    """One candidate against the reference."""

    target: str
    verdict: str
    differences: list[Difference] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What could not be checked. With no difference, any doubt makes it inconclusive."""


def diff(case: Case, at: int, reference: Observation, candidate: Observation) -> Outcome:
    """Judges the observation of `case.targets[at]`."""
    targets = case.targets[0], case.targets[at]
    pair = _Pair(case, targets, reference, candidate)
    pair.judge()
    found = sorted(pair.found, key=lambda difference: _ORDER[difference.aspect])
    if len(found) > _MAX_DIFFERENCES:  # keep some of every aspect
        found = [d for name in _ORDER for d in [d for d in found if d.aspect == name][:20]]
    differs = any(case.strict or difference.aspect in ASPECTS for difference in found)
    verdict = "differs" if differs else "inconclusive" if pair.doubts else "same"
    return Outcome(candidate.target, verdict, found, list(dict.fromkeys(pair.doubts))[:10])


def leaves(node: Node, path: str) -> Iterator[tuple[str, Node]]:
    inside = members(node, path)
    if not inside:
        yield path, node
    for key, member in (inside or {}).items():
        yield from leaves(member, key)


def returned_tensors(seen: Observation) -> list[Node]:
    trees = [*(seen.variables or {}).values(), *([seen.result] if seen.result else [])]
    return [n for tree in trees for _, n in leaves(tree, "") if n["kind"] == "tensor"]


def _draw_apart(*codes: str) -> bool:
    """The frameworks' factories share their numbers with each other, and not with NumPy's."""
    outside = ["random." in code and bool(re.search(r"\brandom\.", code)) for code in codes]
    return outside[0] != outside[1] and bool(_DRAWS.search(codes[outside.index(False)]))


class _Pair:
    def __init__(
        self, case: Case, targets: tuple[Target, Target], a: Observation, b: Observation
    ) -> None:
        self.case, self.targets, self.a, self.b = case, targets, a, b
        self.same_code = case.code_for(targets[0]) == case.code_for(targets[1]) and a.code == b.code
        self.trees = TreeDiff(
            (a.target, b.target),
            case.rtol,
            case.atol,
            arrays_are_tensors="numpy" in (targets[0].framework, targets[1].framework),
            shared_names=frozenset(a.tensors.keys() & b.tensors.keys()),
        )
        self.found, self.doubts = self.trees.found, self.trees.doubts

    def add(self, aspect: str, text: str, path: str = "") -> None:
        self.found.append(Difference(aspect, text, path))

    def judge(self) -> None:
        a, b = self.a, self.b
        self.doubts += [
            doubt for seen, other in ((a, b), (b, a)) if (doubt := self._unusable(seen, other))
        ]
        if self.doubts:
            return
        dead = [seen for seen in (a, b) if seen.status in ("crash", "hang")]
        if len(dead) == 2:
            self.doubts.append(f"{a.target} {a.reason}, and {b.target} {b.reason}")
        elif dead:
            self.add(dead[0].status, f"{dead[0].target} {dead[0].reason}")
        elif a.error and b.error:
            self._both_raise(a.error, b.error)
        elif a.error or b.error:
            self._only_one_raises(reference=bool(a.error))
        else:
            self._both_return()

    def _unusable(self, seen: Observation, other: Observation) -> str | None:
        if seen.status in ("unavailable", "unchecked"):
            state = "is unavailable" if seen.status == "unavailable" else "was not checked"
            return f"{seen.target} {state}: {seen.reason}"
        if not seen.error:
            return None
        kind, sentence = seen.error["kind"], wording.error_sentence(seen.error)
        if kind == "memory":
            return f"{seen.target} ran out of memory (COMPATKIT_MEMORY_GIB sets the limit)"
        if kind == "no-gpu" and self.case.language == "cpp":
            return f"the cell asks {seen.target} for a GPU, and C++ cells run on the CPU"
        if kind == "no-gpu":
            return f"the snippet asks {seen.target} for a GPU, which needs an @gpu target"
        # With one text, a name that is unbound on one side only means that the sides parted.
        parted = self.same_code and other.status == "returned" and "paddle'" not in sentence
        if kind == "broken" or (kind == "name" and not parted):
            line = f" at line {seen.error['line']}" if seen.error["line"] else ""
            whose = "the snippet" if self.same_code else f"the code for {seen.target}"
            return f"{whose} is broken{line}: {sentence}"
        return None

    def _only_one_raises(self, reference: bool, where: str = "") -> None:
        a, b = self.a, self.b
        if reference:
            self.add("accepts", f"{a.target} rejects this{where} and {b.target} accepts it")
        elif b.error and b.error["kind"] in _ABSENT:
            self.add("missing", f"{b.target} lacks something that {a.target} has{where}")
        else:
            self.add("raises", f"{b.target} rejects this{where} and {a.target} accepts it")

    def _both_raise(self, first: Node, second: Node) -> None:
        sentence = wording.error_sentence(first)
        frameworks_differ = self.targets[0].framework != self.targets[1].framework
        identical = all(first[key] == second[key] for key in ("type", "message", "in_snippet"))
        vague = first.get("vague") or second.get("vague")
        if first["kind"] == "absent":  # most likely misspelt; either way nothing ran
            self.doubts.append(f"the reference has no such name: {sentence}")
        elif self.same_code and (sooner := earlier(first, second)):
            self._only_one_raises(sooner is first, f" (line {sooner['line']})")
            where = "at different places"
            if first["sites"] == second["sites"]:
                where = "in different turns of a loop"
            self.found[-1].text += f"; both raise, but {where}"
        elif identical and first["in_snippet"] and frameworks_differ:
            self.doubts.append(f"the snippet fails by itself at line {first['line']}: {sentence}")
        elif (second["kind"] == "absent" and not self.same_code) or (
            second["kind"] in _ABSENT and self.b.code
        ):
            self.doubts.append(
                f"{self.b.target} stopped at something it lacks, not at the same fault"
            )
        elif vague:
            self.doubts.append(f"both raise, but {vague}, so perhaps not at the same call")
        elif not self.same_code and (doubt := unrelated(*self._stops())):
            self.doubts.append(doubt)
        elif first["type"] != second["type"]:
            self.trees.add("error-type", "result", first["type"], second["type"])

    def _stops(self) -> Iterator[Stop]:
        for target, seen in zip(self.targets, (self.a, self.b)):
            yield Stop(seen.target, seen.code or self.case.code_for(target), seen.error or {})

    def _both_return(self) -> None:
        a, b = self.a, self.b
        assert a.result and b.result
        if a.variables is not None and b.variables is not None:
            self._variables(a.variables, b.variables)
        else:
            self.trees.compare(a.result, b.result, "result")
        reshaped = any(d.aspect in ("shape", "structure") for d in self.found)
        self._mutations()
        unmatched = self._weights()
        if self.case.grad and not reshaped and not self.trees.arrays_are_tensors:
            self._gradients()
        elif self.case.grad and not reshaped:
            self.doubts.append("numpy has no gradients to compare")
        for target, seen in zip(self.targets, (a, b)):
            if target.on_gpu and ("cpu" in seen.device or not (seen.device or seen.used_gpu)):
                self.doubts.append(f"the result of {seen.target} was not on the GPU")
        if random := [seen.target for seen in (a, b) if seen.random]:
            self.doubts.append(
                f"the values are random in {wording.join(random)}, so only dtypes and shapes "
                "were compared"
            )
        if apart := _draw_apart(*(self.case.code_for(target) for target in self.targets)):
            self.doubts.append("one side draws from its framework and the other from `random`")
        if random or unmatched or apart:
            self.found[:] = [d for d in self.found if d.aspect not in ("value", "grad", "mutation")]

    def _variables(self, left: dict[str, Node], right: dict[str, Node]) -> None:
        # A setting counts once the other side's run has changed it.
        left, right = (
            {**own, **{name: node for name, node in seen.settings.items() if name in other}}
            for seen, own, other in ((self.a, left, right), (self.b, right, left))
        )
        common = [name for name in left if name in right]
        for name in common:
            self.trees.compare(left[name], right[name], name)
        for name in sorted(left.keys() ^ right.keys()) if self.same_code else ():
            words = ("set" if name in side else "unset" for side in (left, right))
            self.trees.add("grad" if name.endswith(".grad") else "structure", name, *words)
        # Hand-written code may have variables of its own, but must have the reference's.
        if not self.same_code and (absent := [name for name in left if name not in right]):
            self.doubts.append(
                f"{self.b.target} has no {wording.join(absent, last='or')}; "
                "end both sides with the expression to compare"
            )
        if self.same_code and self.a.text_checksum != self.b.text_checksum:
            self.doubts.append(
                "the printed text differs, which may be its wording alone; "
                "print the values themselves, or in an f-string"
            )
        given = (self.case.inputs or {}).get("values", ())
        touched = any(node["changed"] for node in self.a.tensors.values())
        if not (touched or self.a.weights or any(name not in given for name in common)):
            self.doubts.append("there is nothing to compare; end the snippet with an expression")

    def _differences(self, a: Node, b: Node, path: str) -> list[Difference]:
        """What differs between two nodes, notes aside, without recording it."""
        start = len(self.found)
        self.trees.compare(a, b, path)
        found, self.found[start:] = self.found[start:], []
        return [difference for difference in found if difference.aspect in ASPECTS]

    def _mutations(self) -> None:
        reported = {difference.path for difference in self.found}
        for name, left in self.a.tensors.items():
            right = self.b.tensors.get(name)
            if right is None or not (left["changed"] or right["changed"]):
                continue
            found = self._differences(left, right, name)
            if found and {left["changed"], right["changed"]} == {True, False}:
                side = self.a if left["changed"] else self.b
                self.add(
                    "mutation", f"the last statement changed {name} in {side.target} only", name
                )
                self.found[-1].details = found[-1].details
            elif name not in reported:
                self.found += found

    def _gradient(self, a: Node, b: Node, path: str) -> None:
        if a["kind"] != b["kind"]:  # no gradient and a zero gradient train alike
            zeros = a if a["kind"] == "tensor" else b
            zeros = {**zeros, "data": bytes(len(zeros.get("data", b"")))}
            if not self._differences(
                a if "data" in a else zeros, b if "data" in b else zeros, path
            ):
                return
        for difference in self._differences(a, b, path):
            difference.aspect = "grad"
            self.found.append(difference)

    def _weights(self) -> bool:
        """Compares modules' state. True if random initial weights could not be matched."""
        left = self.a.weights
        # A layer that one side writes by hand has no family, so it is known by its variable.
        spare = {weight["label"]: key for key, weight in left.items() if key not in self.b.weights}
        right = {
            key if key in left else spare.get(weight["label"], key): weight
            for key, weight in self.b.weights.items()
        }
        labels = {weight["label"] for weight in left.values()} & {
            w["label"] for w in right.values()
        }
        unmatched = []
        for key in dict.fromkeys([*left, *right]):
            sides = [side[key] for side in (left, right) if key in side]
            if (
                len(sides) == 1
                or sides[0]["drawn"] != sides[1]["drawn"]
                or sides[0]["value"].get("shape") != sides[1]["value"].get("shape")
                # One name for two layers: the sides built their layers in another order.
                or (sides[0]["label"] != sides[1]["label"] and sides[0]["label"] in labels)
            ):
                unmatched += sides
                continue
            label = sides[0]["label"]
            self.found += self._differences(sides[0]["value"], sides[1]["value"], label)
            self._gradient(sides[0]["grad"], sides[1]["grad"], f"grad of {label}")
        if unmatched:
            names = wording.join(dict.fromkeys(weight["label"] for weight in unmatched), 12)
            self.doubts.append(f"these weights could not be matched between the sides: {names}")
        return any(weight["drawn"] for weight in unmatched)

    def _gradients(self) -> None:
        a, b = self.a, self.b
        if failed := [seen for seen in (a, b) if seen.grad_error]:
            text = "; ".join(
                f"backward fails in {seen.target}: {wording.error_sentence(seen.grad_error or {})}"
                for seen in failed
            )
            return self.add("grad", text) if len(failed) == 1 else self.doubts.append(text)
        absent: Node = {"kind": "None", "value": None}
        for name in dict.fromkeys([*a.grads, *b.grads]):
            if name in a.grads and name in b.grads:
                self._gradient(a.grads[name], b.grads[name], f"grad of {name}")
            elif a.grads.get(name, absent)["kind"] != "None":
                self.doubts.append(f"{b.target} has no leaf {name} to differentiate")
        if a.untracked:
            self.doubts.append(
                f"no gradient was taken for the use of {wording.join(a.untracked)} before a write "
                "in place; write into a clone, or mark the inputs with requires_grad=True"
            )
        grads = [*a.grads.values(), *(weight["grad"] for weight in a.weights.values())]
        if all(grad["kind"] == "None" for grad in grads):
            self.doubts.append(
                "there is no gradient to compare; give the floating-point input a name, "
                "or requires_grad=True"
            )
