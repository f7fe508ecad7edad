"""Gives a student's variables the reference's names, since the judge pairs variables by name."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

from ..core.case import Case
from ..core.messages import Node
from ..core.observation import Observation
from ..core.syntax import parse

_T = TypeVar("_T")


def _roots(node: ast.expr) -> list[str]:
    """The variables that a target, or a call of a method, writes to."""
    if isinstance(node, (ast.Tuple, ast.List)):
        return [name for each in node.elts for name in _roots(each)]
    if isinstance(node, (ast.Attribute, ast.Subscript, ast.Starred)):
        return _roots(node.value)
    if isinstance(node, ast.Call):
        return _roots(node.func)
    return [node.id] if isinstance(node, ast.Name) else []


def results(code: str) -> list[str]:
    """The variables that `code` ends with: those that go into no other, and are not printed."""
    found: list[str] = []
    statements = list(reversed(tree.body)) if (tree := parse(code)) else []
    while statements:
        node = statements.pop()
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr)):
            targets = getattr(node, "targets", None) or [getattr(node, "target", node.value)]
            written = [name for target in targets if target for name in _roots(target)]
            uses_up = not isinstance(node, ast.Expr) or written == ["print"]
            read = [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and uses_up]
            found = [name for name in found if name not in (*read, *written)] + written
        elif not isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            statements += reversed(
                [n for n in ast.iter_child_nodes(node) if isinstance(n, ast.stmt)]
            )
    return found


def _bound(code: str) -> set[str]:
    """The names that `code` may give to another object."""
    names = (n for n in ast.walk(parse(code) or ast.Pass()) if isinstance(n, ast.Name))
    return {name.id for name in names if not isinstance(name.ctx, ast.Load)}


def _pair(
    ours: Iterable[str],
    theirs: Iterable[str],
    likeness: Callable[[str, str], tuple[bool, ...]] = lambda a, b: (),
) -> dict[str, str]:
    """Their name for each of ours: by `likeness`, then by name, then in order from the end."""
    theirs = list(theirs)
    options = [(a, b) for a in ours for b in theirs][::-1]
    pairs: dict[str, str] = {}
    for a, b in sorted(options, key=lambda p: (*likeness(*p), p[0] == p[1]), reverse=True):
        if a not in pairs and b not in pairs.values():
            pairs[a] = b
    return pairs


def _renamed(values: Mapping[str, _T], pairs: Mapping[str, str]) -> dict[str, _T]:
    return {ours: values[theirs] for ours, theirs in pairs.items()}


def _alike(nodes: Mapping[str, Node], others: Mapping[str, Node], a: str, b: str, key: str) -> bool:
    return key in nodes.get(a, ()) and nodes[a].get(key) == others.get(b, {"kind": ""}).get(key)


class Naming:
    """Renames what a student's code observed. The `given` variables keep their names."""

    def __init__(self, reference: str, answer: str, given: Collection[str]) -> None:
        self._ours, self._theirs, self._given = results(reference), results(answer), given
        self._kept = set(given) - _bound(reference) - _bound(answer)

    def __call__(self, case: Case, seen: list[Observation]) -> list[Observation]:
        reference, *rest = (dataclasses.replace(each) for each in seen)
        for target, answer in zip(case.targets[1:], rest):
            if case.is_hand_written(target) and reference.result and answer.result:
                self._gradients(reference, answer)
                self._writes(reference, answer)
                self._inputs(reference, answer)
                self._weights(reference, answer)
                if answer.last not in self._theirs:  # such as an input, under an empty answer
                    answer.last = ""
                if not reference.has_value:
                    self._variables(reference, answer)
        return [reference, *rest]

    def _own(self, paths: Iterable[str]) -> list[str]:
        """The paths that are not of a given variable."""
        return [p for p in paths if p.partition("[")[0].partition(".")[0] not in self._given]

    def _gradients(self, a: Observation, b: Observation) -> None:
        """Pairs the gradients by their values and shapes."""

        def likeness(ours: str, theirs: str) -> tuple[bool, ...]:
            return (
                _alike(a.tensors, b.tensors, ours, theirs, "data"),
                _alike(a.grads, b.grads, ours, theirs, "data"),
                _alike(a.grads, b.grads, ours, theirs, "shape"),
            )

        own = self._own(b.grads)
        given = {name: name for name in b.grads if name not in own}
        pairs = {**given, **_pair(self._own(a.grads), own, likeness)}
        b.grads = _renamed(b.grads, pairs)
        b.starts = {ours: b.starts[theirs] for ours, theirs in pairs.items() if theirs in b.starts}
        b.marked = [ours for ours, theirs in pairs.items() if theirs in b.marked]

    def _writes(self, a: Observation, b: Observation) -> None:
        """Pairs the tensors that the reference changes in place, and keeps the others by name."""

        def likeness(ours: str, theirs: str) -> tuple[bool, ...]:
            same = (_alike(a.tensors, b.tensors, ours, theirs, key) for key in ("data", "shape"))
            return (*same, bool(b.tensors[theirs]["changed"]))

        changed = [name for name in self._own(a.tensors) if a.tensors[name]["changed"]]
        pairs = _pair(changed, self._own(b.tensors), likeness)
        kept = [name for name in a.tensors if name in b.tensors and name not in pairs.values()]
        b.tensors = _renamed(b.tensors, {**{name: name for name in kept}, **pairs})

    def _inputs(self, a: Observation, b: Observation) -> None:
        """Marks an input as changed if any line wrote into it. A run watches only the last."""
        for name in self._kept & a.tensors.keys() & b.tensors.keys():
            ours, theirs = a.tensors[name], b.tensors[name]
            if all("data" in node and node["changed"] is False for node in (ours, theirs)):
                a.tensors = {**a.tensors, name: {**ours, "changed": ours["data"] != theirs["data"]}}
                b.tensors = {**b.tensors, name: {**theirs, "changed": a.tensors[name]["changed"]}}

    def _weights(self, a: Observation, b: Observation) -> None:
        """Pairs layers in the order in which they were made, and other weights by their path."""
        pairs = _pair(
            (key for key in a.weights if key not in b.weights),
            (key for key in b.weights if key not in a.weights),
            lambda ours, theirs: (ours.partition(".")[2] == theirs.partition(".")[2],),
        )
        keys = {t: o for o, t in pairs.items() if o.partition(".")[2] == t.partition(".")[2]}
        b.weights = {keys.get(key, key): weight for key, weight in b.weights.items()}

    def _variables(self, a: Observation, b: Observation) -> None:
        """Pairs the results of a reference that ends in a statement, not in a value."""
        ours, theirs = a.variables or {}, b.variables or {}
        grads = [[name for name in side if name.endswith(".grad")] for side in (ours, theirs)]
        wanted = [name for name in dict.fromkeys([*self._ours, a.last]) if name in ours]
        a.variables = {name: ours[name] for name in (*wanted, *grads[0])}
        if not (a.variables or a.output):
            a.variables = ours
        if b.has_value and len(a.variables) > 1:  # one value must then hold them all
            items = list(a.variables.values())
            a.result = {"kind": "sequence", "container": "tuple", "items": items}
            a.variables = None
        elif b.has_value:
            a.last = next(iter(a.variables), "")
        else:
            offered = [name for name in self._theirs if name in theirs]
            if len(offered) < len(wanted):
                offered = [name for name in theirs if name in offered or self._own([name])]
            pairs = {**_pair(wanted, offered), **_pair(grads[0], grads[1])}
            b.variables = theirs if a.variables is ours else _renamed(theirs, pairs)
