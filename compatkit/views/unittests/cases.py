"""Turns a record into what one test needs: Paddle code that runs by itself, and torch's result."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core import paths
from ...core.literals import dict_source, list_source, literal
from ...core.messages import Node
from ...core.observation import Observation
from ...core.outcome import Outcome
from ...core.record import Record
from ...core.syntax import package, parse
from ...core.targets import Target
from ...core.tensors import TOLERANCES, Tolerance, leaves, mismatch, to_array, widen
from .. import wording
from ..export import for_paddle, program_of
from ..source import tensor_source

_FACTORIES = re.compile(r"(torch|paddle)\.(rand|randn|randint|randperm|empty|normal|randn?_like)")
_DRAWS = re.compile(r"^rand|empty|normal_?$|uniform|bernoulli|multinomial|orthogonal|ropout|^step$")
"""The names of what may draw numbers, or change the weights that were drawn."""
_IN_PLACE = re.compile(r"(?<!requires_grad)(?<!_)_$")
_MAX_ELEMENTS = 5000


class NotExportable(Exception):
    """A test cannot stand for the case. The text says why."""


@dataclass
class Test:
    """One case. It expects a result, or else an error."""

    body: list[str]
    """The lines of a function that returns what is to be checked."""
    expected: str = ""
    error: str = ""
    """What torch raises."""
    tolerance: Tolerance = TOLERANCES["float32"]
    no_static: str = ""
    """Why it has no static form, if it has none."""
    is_risky: bool = False
    """Whether it may take the process with it."""
    errors: str = ""
    """What `assertRaises` is given."""


def _candidate(record: Record) -> tuple[Target, Observation, Outcome]:
    """Picks the Paddle side: an eager one, if there is one."""
    sides = zip(record.case.targets[1:], record.observations[1:], record.outcomes)
    paddles = [each for each in sides if each[0].framework == "paddle"]
    if record.case.language != "python" or record.case.targets[0].framework != "torch":
        raise NotExportable("it is no Python code with torch as the reference")
    if not paddles:
        raise NotExportable("it was not run on Paddle")
    return min(paddles, key=lambda each: each[0].route)


def _array(node: Node) -> str:
    if "data" not in node or "sparse" in node or to_array(node).size > _MAX_ELEMENTS:
        raise NotExportable(f"it has a sparse tensor, or one of over {_MAX_ELEMENTS:,} elements")
    values = to_array(node)
    dtype = values.dtype.name if values.dtype.isbuiltin == 1 else "float32"
    if not values.size:
        return f"np.zeros({node['shape']}, {dtype!r})"
    # The shortest digits that give the same float32 again
    shortest = (
        values.astype(str).astype(float)
        if dtype in ("float32", "float16") and dtype == values.dtype
        else widen(values)
    )
    return f"np.array({literal(shortest.tolist())}, {dtype!r})"


def _sample(node: Node) -> str:
    """A record keeps a sample's deciles between its extremes, unless its form differs."""
    if (node["dtype"], node["shape"]) == ("float64", [11]):
        return f"Sample({literal(tuple(to_array(node)[1:-1].tolist()))})"
    return f"Sample(dtype={node['dtype']!r}, shape={tuple(node['shape'])})"


def _expected(node: Node, is_random: bool) -> str:
    """Writes one of torch's values, as `LikeTorch.check` takes it."""
    kind = node["kind"]
    if kind == "tensor" and is_random:
        return _sample(node)
    if kind == "tensor":
        is_plain = to_array(node).dtype.isbuiltin == 1 if "data" in node else True
        special = "ndarray" if node.get("array") else "" if is_plain else node["dtype"]
        return f"Typed({special!r}, {_array(node)})" if special else _array(node)
    if "items" in node and not node.get("attributes"):
        items = [_expected(each, is_random) for each in node["items"]]
        return dict_source(zip(node["keys"], items)) if kind == "dict" else list_source(items)
    if kind == "dtype":
        return f"paddle.{node['value']}"
    if kind in ("bool", "int", "float", "complex", "str", "None"):
        return literal(node.get("value"))
    raise NotExportable(f"its result holds a {wording.kind_of(node)}")


def _is_writable(node: Node) -> bool:
    try:
        return bool(_expected(node, is_random=False))
    except NotExportable:
        return False


class _InPaddlesStyle(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name("paddle", node.ctx) if node.id == "torch" else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        is_plain = len(node.args) == 1 and {each.arg for each in node.keywords} <= {"dtype"}
        if is_plain and ast.unparse(node.func) == "paddle.tensor":
            node.func = ast.Name("paddle.to_tensor")
        return node


def _statements(code: str) -> list[ast.stmt]:
    """Gives torch's code as Paddle's, without the imports that the file has anyway."""
    if not (tree := parse(for_paddle(code))):
        raise NotExportable("its code is not Python")
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            names = [getattr(node, "module", None) or each.name for each in node.names]
            if other := {*map(package, names)} - {*sys.stdlib_module_names, "paddle", "numpy"}:
                raise NotExportable(f"it imports {wording.join(sorted(other))}")
        if isinstance(node, ast.Global) or (isinstance(node, ast.alias) and node.name == "*"):
            raise NotExportable("it needs to be a module of its own")
    needless = re.compile(r"import (paddle( as torch)?|numpy as np)$|from __future__")
    return [_InPaddlesStyle().visit(e) for e in tree.body if not needless.match(ast.unparse(e))]


def _assigned(statement: ast.stmt) -> str:
    return ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else ""


def _called(statements: list[ast.stmt]) -> set[str]:
    calls = (n for each in statements for n in ast.walk(each) if isinstance(n, ast.Call))
    return {ast.unparse(each.func).rpartition(".")[2] for each in calls}


def _is_written(name: str, statements: list[ast.stmt]) -> bool:
    """Whether a variable is assigned twice, or may be written to in place."""
    text = "\n".join(map(ast.unparse, statements))
    writes = re.findall(
        rf"(?m)\b{name}\b[^\s=,]*(?:\[.*\])? [-+*/]?= |\b{name}\b[\w.\[\]]*_\(", text
    )
    return len([each for each in writes if "requires_grad_" not in each]) > 1


def _with_the_same_numbers(statements: list[ast.stmt], seen: Observation) -> list[ast.stmt]:
    """Writes out the random inputs and the first weights, which the kit gave both sides alike."""
    weights = {each["label"]: each["value"] for each in seen.weights.values() if each["drawn"]}
    known, found = {**(seen.variables or {}), **seen.tensors}, []
    for statement in statements:
        name, value = _assigned(statement), getattr(statement, "value", None)
        is_drawn = isinstance(value, ast.Call) and _FACTORIES.fullmatch(ast.unparse(value.func))
        node = known.get(name)
        if is_drawn and node and "data" in node and not _is_written(name, statements):
            text = tensor_source(node["dtype"], node["shape"], node["data"])
            tracked = f"\n{name}.stop_gradient = False" if node.get("requires_grad") else ""
            found += _statements(f"{name} = {text}{tracked}")
        else:
            found.append(statement)
        if own := [label for label in weights if name and label.startswith(f"{name}.")]:
            pairs = (
                (repr(each.removeprefix(f"{name}.")), _array(weights.pop(each))) for each in own
            )
            found += _statements(f"load({name}, {dict_source(pairs)})")
    draws_more = (seen.draws.keys() - {"weights"} or seen.weights) and any(
        map(_DRAWS.search, _called(found))
    )
    if weights or draws_more:
        raise NotExportable(
            "it draws numbers or weights that are in no variable, are large, or are changed"
        )
    return found


def _gradients(record: Record, statements: list[ast.stmt], theirs: Observation) -> dict[str, Node]:
    """Marks the leaves in `statements`, and gives torch's gradient of each, by its source."""
    ours, found = record.observations[0], {}
    differing = {each.path for each in record.differences}
    for name, node in ours.grads.items():
        makers = [at for at, each in enumerate(statements) if _assigned(each) == name]
        is_alike = node["kind"] == theirs.grads.get(name, node)["kind"]
        if len(makers) == 1 and (is_alike or paths.of_gradient(name) in differing):
            if name in ours.marked:
                statements.insert(makers[0] + 1, ast.parse(f"{name}.stop_gradient = False").body[0])
            found[f"{name}.grad"] = node
    return found


def _others(ours: Observation, theirs: Observation) -> Iterator[tuple[str, Node]]:
    """Yields the values to check beside the result: variables, and tensors that were written to."""
    for name, node in (ours.variables or {}).items():
        if _is_writable(node) and name in (theirs.variables or [name]):
            yield name, node
    for name, node in ours.tensors.items():
        is_written = node["changed"] or theirs.tensors.get(name, node)["changed"]
        if is_written and name in (theirs.tensors or [name]) and parse(name):
            yield name, node


def _tolerance(
    record: Record, checked: list[Node], theirs: Observation, outcome: Outcome
) -> Tolerance:
    """torch's default, or the one by which the kit found a difference, or excused rounding."""
    if found := [e.details for e in outcome.differences if e.counts(False) and "rtol" in e.details]:
        return min(Tolerance(each["rtol"], each["atol"]) for each in found)
    dtypes = (leaf.get("dtype", "") for node in checked for _, leaf in leaves(node, ""))
    rtol, atol = max(filter(None, map(TOLERANCES.get, dtypes)), default=TOLERANCES["float32"])
    case = record.case
    usual = Tolerance(
        rtol if case.rtol is None else case.rtol, atol if case.atol is None else case.atol
    )
    if all(each.aspect != "rounding" for each in outcome.differences):
        return usual
    widest = _widest_gap(record.observations[0], theirs, usual)
    return usual._replace(atol=max(usual.atol, float(f"{4 * widest:.1g}")))


def _widest_gap(ours: Observation, theirs: Observation, usual: Tolerance) -> float:
    """Gives the widest finite gap between two sides' numbers that exceeds the usual tolerance."""
    left, right = (
        {
            path: to_array(leaf)
            for name, node in seen.named_values()
            for path, leaf in leaves(node, name)
            if "data" in leaf or leaf["kind"] == "float"
        }
        for seen in (ours, theirs)
    )
    pairs = ((a, right[path]) for path, a in left.items() if path in right)
    gaps = (mismatch(a, b, usual) for a, b in pairs if a.shape == b.shape)
    return max((each.gap for each in gaps if each and np.isfinite(each.gap)), default=0)


def _check_is_covered(outcome: Outcome, sources: list[str]) -> None:
    """Raises NotExportable if the test would pass where the kit found a difference."""
    roots = [
        paths.of_gradient(e.removesuffix(".grad")) if e.endswith(".grad") else e for e in sources
    ]
    found = [each for each in outcome.differences if each.counts(False)]
    covered = re.compile("|".join(rf"(variable )?{re.escape(each)}(\[.*)?" for each in roots))
    if found and not any(not each.path or covered.fullmatch(each.path) for each in found):
        raise NotExportable(f"it differs in {found[0].path}, which a test does not check")


def _deciles_part(ours: Observation, theirs: Observation) -> bool:
    """Whether one of Paddle's deciles lies beyond the neighbours of torch's."""
    pairs = (
        map(to_array, pair) for pair in zip(ours.returned_tensors(), theirs.returned_tensors())
    )
    return any(
        a.shape == b.shape == (11,) and bool(((b[1:-1] < a[:-2]) | (b[1:-1] > a[2:])).any())
        for a, b in pairs
    )


def test_of(record: Record) -> Test:
    """Raises NotExportable if no test can pass and fail as the case's verdict says."""
    target, theirs, outcome = _candidate(record)
    case, ours = record.case, record.observations[0]
    lacks_the_call = ours.error and theirs.error and theirs.error["kind"] in ("absent", "keyword")
    if outcome.verdict == "inconclusive" and not (lacks_the_call or target.is_a_graph):
        raise NotExportable(f"it is inconclusive: {outcome.doubts[0]}")
    if ours.status not in ("returned", "raised") or (ours.random and not case.distribution):
        raise NotExportable("torch gave no result that it would give again")
    statements = _statements(program_of(case, target if target.takes_a_port else Target("paddle")))
    if not (case.distribution or ours.error):
        statements = _with_the_same_numbers(statements, ours)
    test = Test([], is_risky=bool({"crash", "hang", "accepts"} & {*record.aspects}))
    has_changed = any(each["changed"] for each in ours.tensors.values())
    if has_changed or any(map(_IN_PLACE.search, _called(statements))):
        test.no_static = "a static graph has no in-place writes"
    if ours.error:
        test.error = wording.error_sentence(ours.error)
        # A name or a keyword that Paddle lacks must not pass for a rejection.
        test.errors = "ERRORS" if lacks_the_call else "ANY_ERROR"
        if lacks_the_call and ours.error["type"] == "TypeError":
            test.errors = "TypeError"
        test.body = "\n".join(map(ast.unparse, statements)).split("\n")
        return test
    checked: dict[str, Any] = dict(_others(ours, theirs))
    gradients = _gradients(record, statements, theirs)
    if ours.has_value and statements and isinstance(last := statements[-1], ast.Expr):
        name = "result_" if "result" in checked else "result"
        statements[-1] = ast.parse(f"{name} = {ast.unparse(last.value)}").body[0]
        checked = {name: ours.result, **checked}
        if gradients and not ours.own_backward:
            statements.append(ast.parse(f"backward({name})").body[0])
    elif not ours.own_backward:
        gradients = {}
    if gradients or "backward" in _called(statements):
        test.no_static = test.no_static or "gradients are taken in dygraph mode"
    if not (checked := checked | gradients):
        raise NotExportable("it leaves no value to check")
    if case.distribution and record.aspects == ["value"] and not _deciles_part(ours, theirs):
        raise NotExportable("its distributions differ by less than their deciles show")
    _check_is_covered(outcome, [paths.RESULT, *checked])
    values = {source: _expected(node, case.distribution) for source, node in checked.items()}
    test.body = "\n".join(map(ast.unparse, statements)).split("\n")
    if list(values) == ["result"] and test.body[-1].startswith("result = "):
        test.body[-1], test.expected = (
            test.body[-1].replace("result =", "return", 1),
            values["result"],
        )
    else:
        test.body.append(f"return {dict_source((repr(each), each) for each in values)}")
        test.expected = dict_source((repr(source), each) for source, each in values.items())
    test.tolerance = _tolerance(record, list(checked.values()), theirs, outcome)
    return test
