"""Finds the shipped finding that a comparison seems to have run into. Nothing is run.

The answer is only offered as a possible cause, and never bears on a verdict.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.messages import Node
from ..core.operators import NAME_OF
from ..core.record import Record
from ..core.syntax import parse
from ..core.tensors import leaves, to_array, widen
from ..preparing.snippets import torch_aliases
from . import graphs, shipped
from .findings import concerning, dtypes_of, error_messages, is_slight
from .lookup import spelt

_MAKES_INPUTS = re.compile(
    r"tensor|arange|linspace|ones|zeros|full|eye|randn?|randint|manual_seed|Tensor\.(float|reshape)"
)
_VIEWS = re.compile(r"\[[^\]]*:|\w\[\d+\]|\.(t|T|mT|narrow|transpose|permute|expand|split|chunk)\b")
_DEEP = re.compile(r"\[\[\[|(?<!tensor)\([(\[]?\w+, *\w+, *\w+[,)\]]|None|unsqueeze")
_WRITE_OR_HALF = (r"\] ?[-+*/]?=[^=]|\w_\(|[-+*/]=", r"\bhalf|\bfloat16", "bfloat16")
_EMPTY_INPUT = re.compile(r"(?m)^\w+ = torch\.zeros\(\[.*dtype=")
_SCALAR_INPUT = re.compile(r"\w+ = torch\.tensor\([^\[]")
_VARIANTS = {"offset", "strided", "nan", "inf"}
_MOST_ELEMENTS = 10_000


class _Use(NamedTuple):
    """One call of an API in some code."""

    api: str
    positional: int
    """How many arguments it has by position, a method's tensor among them."""
    keywords: frozenset[str]
    kinds: tuple[type, ...] = ()
    """The node of each argument by position, but a method's tensor, from the last."""

    @property
    def name(self) -> str:
        return self.api.rpartition(".")[2]

    @property
    def arguments(self) -> int:
        return self.positional + len(self.keywords)


def _use(node: Any, aliases: dict[str, str]) -> _Use | None:
    if isinstance(node, ast.BinOp | ast.AugAssign):
        sign = ast.unparse(ast.BinOp(ast.Name("a"), node.op, ast.Name("b")))[2:-2]
        in_place = "i" if isinstance(node, ast.AugAssign) else ""
        return _Use(f"Tensor.__{in_place}{NAME_OF[sign]}__", 2, frozenset())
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


def _circumstances(record: Record) -> set[str]:
    """The circumstances, of those that a finding may need, of which a record shows any sign."""
    tensors, code = list(_tensors(record)), record.code
    arrays = [widen(to_array(t).reshape(-1)[:_MOST_ELEMENTS]) for t in tensors if "data" in t]
    is_view = bool(_VIEWS.search(code) or record.case.inputs)
    has_label = any(each.dtype.kind == "i" and -100 in each for each in arrays)
    signs = {
        "offset": is_view or any(each.get("offset") for each in tensors),
        "strided": is_view,
        "nan": "nan" in code or any((each != each).any() for each in arrays),
        "inf": "inf" in code or not all(np.isfinite(each).all() for each in arrays),
        "empty": any(0 in each["shape"] for each in tensors),
        "0-d": any(not each["shape"] for each in record.observations[0].tensors.values()),
        "mixed": len({each["dtype"] for each in tensors}) > 1,
        "slight": all(each.data.get("gap", 1) < 1e-4 for each in record.differences),
        "state_dict": "state_dict" in code,
        "ignored label": has_label or bool(re.search(r"-100(?![.\d])", code)),
        "underflow": any((each.real < -64).any() for each in arrays),
    }
    return {name for name, is_shown in signs.items() if is_shown}


def _needs(finding: Record) -> set[str]:
    """The circumstances without which a finding does not show."""
    form, variant, code = finding.labels["form"], finding.labels["variant"], finding.code
    needs = {variant} & _VARIANTS | {form} & {"mixed"}
    if form in ("own", "layer"):  # these examples have nothing that the finding does not need
        on_purpose = {"state_dict", "ignored label", "underflow"}
        needs |= _circumstances(finding) & (on_purpose if variant == "plain" else set())
    if is_slight(finding):
        needs.add("slight")
    elif variant == "plain" and _EMPTY_INPUT.search(code):
        needs.add("empty")
    elif variant == "plain" and _SCALAR_INPUT.match(code):
        needs.add("0-d")
    return needs


def _may_have_three_dimensions(record: Record) -> bool:
    inputs = record.case.inputs
    is_hidden = (inputs and inputs.get("steps")) or _DEEP.search(record.code)
    return bool(is_hidden) or any(len(each["shape"]) > 2 for each in _tensors(record))


def _has_like_aspects(finding: Record, record: Record) -> bool:
    ours, theirs = set(record.aspects), set(finding.aspects)
    return ours <= theirs or theirs <= ours


def _is_run_otherwise(finding: Record, record: Record) -> bool:
    """Whether the finding needs a hand-written side, gradients or random draws that are absent."""
    lacks_gradients = finding.case.grad and not record.case.grad and "backward" not in record.code
    draws_otherwise = finding.case.distribution != record.case.distribution
    return bool(finding.case.sides) or lacks_gradients or draws_otherwise


def _has_other_inputs(finding: Record, record: Record) -> bool:
    """Whether the comparison lacks the dtype, the rank or the write that the finding needs."""
    dtypes = {each["dtype"] for each in _tensors(record)}
    if dtypes and dtypes.isdisjoint(dtypes_of(finding)):
        return True
    # A finding's example is the smallest, so if it has three dimensions then two do not show it.
    needs_three = "structure" not in finding.aspects and _may_have_three_dimensions(finding)
    if needs_three and not _may_have_three_dimensions(record):
        return True
    return finding.labels["form"] == "own" and any(
        re.search(each, finding.code) and not re.search(each, record.code)
        for each in _WRITE_OR_HALF
    )


def _is_like(use: _Use, example: _Use) -> bool:
    """Whether a call has the example's arguments. A number cannot stand for a tensor."""
    pairs = zip(use.kinds, example.kinds) if use.positional == example.positional else ()
    if (ast.Constant, ast.Name) in pairs:
        return False
    return example.keywords <= use.keywords and example.positional <= use.positional


def _fit(finding: Record, use: _Use, record: Record, circumstances: set[str]) -> int:
    """How much of the finding is seen in the comparison. 0 rules it out."""
    if not record.silent or "accepts" in record.aspects:
        has_its_error = error_messages(finding) == error_messages(record)
        return 2 if finding.aspects == record.aspects and has_its_error else 0
    has_like_aspects = _has_like_aspects(finding, record)
    if not has_like_aspects and "structure" not in finding.aspects:  # that shows as anything
        return 0
    if _is_run_otherwise(finding, record) or _has_other_inputs(finding, record):
        return 0
    needs = _needs(finding)
    if not needs <= circumstances:
        return 0
    if needs and finding.labels["variant"] != "plain":  # it shows however the op is called
        return 3
    examples = [each for each in _uses(finding.code) if each.name == use.name]
    has_as_many = any(each.arguments == use.arguments for each in examples)
    if finding.labels["form"] == "defaults":
        is_alike = has_as_many
    else:
        is_alike = any(_is_like(use, each) for each in examples)
    return sum([has_like_aspects, len(needs), has_as_many]) if is_alike else 0


def _cause_in_a_graph(record: Record) -> str:
    """The cause of a difference that only a static graph has."""
    sides = zip(record.case.targets[1:], record.observations[1:], record.outcomes)
    wrong = [(target, seen) for target, seen, outcome in sides if outcome.verdict == "differs"]
    if not (wrong and all(target.is_a_graph for target, _ in wrong)):
        return ""
    if error := wrong[0][1].error:
        return graphs.cause_of_an_error(["", *record.code.split("\n")][error["line"] or 0])
    carried = record.case.inputs.get("steps", []) if record.case.inputs else []
    causes = map(graphs.cause, [record.code, *(step["code"] for step in carried)])
    return next(filter(None, causes), "") if {"value", "mutation"} & {*record.aspects} else ""


def possible_cause(record: Record) -> str:
    """The cause of the finding that fits best. If several causes fit as well, any could mislead."""
    if (cause := _cause_in_a_graph(record)) or _is_right_in_eager_mode(record):
        return cause
    uses, circumstances = _uses(record.code), _circumstances(record)
    fits: dict[str, tuple[int, str]] = {}
    for use in [each for each in uses if not _MAKES_INPUTS.fullmatch(each.api)] or uses:
        for finding in concerning(use.api, shipped.findings_of(shipped.op_of(use.api))):
            cause = finding.labels["cause"]
            fit = _fit(finding, use, record, circumstances), use.api
            fits[cause] = max(fits.get(cause, fit), fit)
    best = max((fit for fit, _ in fits.values()), default=0)
    causes = [(api, cause) for cause, (fit, api) in fits.items() if fit == best]
    if not best or len({api for api, _ in causes}) > 1 or len(causes) > 2:
        return ""
    words = " Or: ".join(cause for _, cause in causes)
    return f"{words} See ck.known({spelt(causes[0][0])!r})."


def _is_right_in_eager_mode(record: Record) -> bool:
    """Whether it is known that no finding, as those are of eager Paddle, can be the cause."""
    pairs = list(zip(record.case.targets[1:], record.outcomes))
    is_graphs = all(each.is_a_graph for each, outcome in pairs if outcome.verdict == "differs")
    return is_graphs and any(
        e.spec == "paddle" and outcome.verdict == "same" for e, outcome in pairs
    )
