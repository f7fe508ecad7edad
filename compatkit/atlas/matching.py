"""Finds the shipped finding that a comparison seems to have run into. Nothing is run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.messages import Node
from ..core.record import Record
from ..core.tensors import leaves, to_array, widen
from ..preparing.snippets import parse, torch_aliases
from . import shipped
from .card import concerning
from .grouping import messages
from .lookup import OPERATORS, spelt
from .view import dtypes_of

_MAKES_INPUTS = re.compile(
    r"tensor|arange|linspace|ones|zeros|full|eye|randn?|randint|manual_seed|Tensor\.(float|reshape)"
)
_VIEWS = re.compile(r"\[[^\]]*:|\w\[\d+\]|\.(t|T|mT|narrow|transpose|permute|expand|split|chunk)\b")
_DEEP = re.compile(r"\[\[\[|(?<!tensor)\([(\[]?\w+, *\w+, *\w+[,)\]]|None|unsqueeze")
_NEEDS = (r"\] ?[-+*/]?=[^=]|\w_\(|[-+*/]=", r"\bhalf|\bfloat16", "bfloat16")
"""A write, or a narrow dtype. An example of our own has one only because the finding needs it."""
_SAMPLE = 10_000


class _Use(NamedTuple):
    api: str
    positional: int
    """How many arguments it has by position, a method's tensor among them."""
    keywords: frozenset[str]
    kinds: tuple[type, ...] = ()
    """The node of each argument by position, but a method's tensor, from the last."""


def _use(node: Any, aliases: dict[str, str]) -> _Use | None:
    if isinstance(node, ast.BinOp | ast.AugAssign):
        sign = ast.unparse(ast.BinOp(ast.Name("a"), node.op, ast.Name("b")))[2:-2]
        in_place = "i" if isinstance(node, ast.AugAssign) else ""
        return _Use(f"Tensor.__{in_place}{OPERATORS[sign]}__", 2, frozenset())
    if not isinstance(node, ast.Call):
        return None
    root, *rest = ast.unparse(node.func).split(".")
    keywords = frozenset(str(each.arg) for each in node.keywords)
    kinds = tuple(map(type, reversed(node.args)))
    if root == "bool" and not rest:
        return _Use("Tensor.__bool__", 1, keywords)
    if root in aliases and all(part.isidentifier() for part in rest):
        api = ".".join([aliases[root], *rest]).removeprefix("torch.")
        return _Use(api, len(node.args), keywords, kinds)
    if isinstance(node.func, ast.Attribute) and root not in ("np", "numpy", "math"):
        return _Use(f"Tensor.{node.func.attr}", len(node.args) + 1, keywords, kinds)
    return None


def _uses(code: str) -> list[_Use]:
    tree = parse(code) or ast.Module([], [])
    aliases = torch_aliases(tree)
    return [use for node in ast.walk(tree) if (use := _use(node, aliases))]


def _tensors(record: Record) -> Iterator[Node]:
    for seen in record.observations:
        for node in filter(None, [seen.result, *seen.tensors.values()]):
            yield from (leaf for _, leaf in leaves(node, "") if leaf["kind"] == "tensor")


def _circumstances(record: Record) -> dict[str, bool]:
    """For the words of a finding's title, whether the comparison shows any sign of them."""
    tensors = list(_tensors(record))
    arrays = [widen(to_array(each).reshape(-1)[:_SAMPLE]) for each in tensors if "data" in each]
    is_view = bool(_VIEWS.search(record.code) or record.case.inputs)
    return {
        "offset view": is_view or any(each.get("offset") for each in tensors),
        "strided view": is_view,
        "NaN": "nan" in record.code or any((each != each).any() for each in arrays),
        "infinities": "inf" in record.code or not all(np.isfinite(a).all() for a in arrays),
        "empty": any(0 in each["shape"] for each in tensors),
        "0-d": any(not each["shape"] for each in record.observations[0].tensors.values()),
        "mixed dtypes": len({each["dtype"] for each in tensors}) > 1,
        "last digits": all(d.data.get("gap", 1) < 1e-4 for d in record.differences),
        "state_dict": "state_dict" in record.code,
        "evaluation": "eval" in record.code,
        "-100": bool(re.search(r"-100(?![.\d])", record.code))
        or any(a.dtype.kind == "i" and -100 in a for a in arrays),
        "far below": any((each.real < -64).any() for each in arrays),
    }


def _may_have_three_dimensions(record: Record) -> bool:
    """A finding's example is the smallest, so if it has three then two do not show it."""
    inputs = record.case.inputs
    hidden = (inputs and inputs.get("steps")) or _DEEP.search(record.code)
    return bool(hidden) or any(len(each["shape"]) > 2 for each in _tensors(record))


def _is_like(use: _Use, example: _Use) -> bool:
    """A number cannot stand where the example has a tensor."""
    pairs = zip(use.kinds, example.kinds) if use.positional == example.positional else ()
    has_number = (ast.Constant, ast.Name) in pairs
    return (
        example.keywords <= use.keywords and example.positional <= use.positional and not has_number
    )


def _fit(finding: Record, use: _Use, record: Record, signs: dict[str, bool]) -> int:
    """How much of the finding is seen in the comparison. 0 rules it out."""
    labels, name = finding.labels, use.api.rpartition(".")[2]
    if not record.silent or "accepts" in record.aspects:
        return 2 * (finding.aspects == record.aspects and messages(finding) == messages(record))
    named = [words for words in signs if words in labels["finding"]]
    dtypes = {each["dtype"] for each in _tensors(record)}
    is_the_kind = {*finding.aspects} <= {*record.aspects} or {*record.aspects} <= {*finding.aspects}
    needs_three = "structure" not in finding.aspects and _may_have_three_dimensions(finding)
    needs = (n for n in _NEEDS if labels["form"] == "own" and re.search(n, finding.code))
    if (
        finding.case.sides
        or (finding.case.grad and not record.case.grad and "backward" not in record.code)
        or not all(re.search(each, record.code) for each in needs)
        or finding.case.distribution != record.case.distribution
        or not (is_the_kind or "structure" in finding.aspects)  # which shows as anything once used
        or not all(map(signs.get, named))
        or (needs_three and not _may_have_three_dimensions(record))
        or (dtypes and dtypes.isdisjoint(dtypes_of(finding)))
    ):
        return 0
    if named and labels["variant"] != "plain":  # it shows however the op is called
        return 3
    examples = [each for each in _uses(finding.code) if each.api.rpartition(".")[2] == name]
    counts = [len(each.keywords) + each.positional for each in (use, *examples)]
    is_alike = any(_is_like(use, each) for each in examples)
    if labels["form"] == "defaults":
        is_alike = counts[0] in counts[1:]
    return is_the_kind + len(named) + (counts[0] in counts[1:]) if is_alike else 0


def possible_cause(record: Record) -> str:
    """The cause of the finding that fits best. If several causes fit as well, any could mislead."""
    uses, signs = _uses(record.code), _circumstances(record)
    fits: dict[str, tuple[int, str]] = {}
    for use in [each for each in uses if not _MAKES_INPUTS.fullmatch(each.api)] or uses:
        for finding in concerning(use.api, shipped.findings_of(shipped.op_of(use.api))):
            cause = finding.labels["cause"]
            fit = _fit(finding, use, record, signs), use.api
            fits[cause] = max(fits.get(cause, fit), fit)
    best = max((fit for fit, _ in fits.values()), default=0)
    causes = [(api, cause) for cause, (fit, api) in fits.items() if fit == best]
    if not best or len({api for api, _ in causes}) > 1 or len(causes) > 2:
        return ""
    words = " Or: ".join(cause for _, cause in causes)
    return f"{words} See ck.known({spelt(causes[0][0])!r})."
