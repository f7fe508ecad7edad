"""Runs a program once on torch, to learn what flows into each of its sites."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence
from typing import Any

import libcst as cst
import numpy as np

from ..core.case import Case
from ..core.messages import Error
from ..running.runner import run
from .probes.messages import USE, WATCHER, Watched
from .sites import File, Site, text_of, with_operands

_SLOWDOWN = 5
"""How much longer than the program itself the watched program may take."""
_LEAVING = ("numpy", "tolist", "item", "size", "numel", "dim", "load")
"""What these return is no tensor, or may not be."""
_TENSORS_ONLY = re.compile(
    r"^_0\.(max|min|sum|mean|sort|topk|split|chunk|softmax|norm|std|var)\(.*dim="
)
"""Calls that only a tensor takes, whatever their object is called."""
_ON_TEXT = re.compile(r"""^b?['"]|^_0( [+%]|\.split\() ?b?['"]""")
_Named = tuple[str, str]
"""A file, and an operand's text."""


def watch(
    case: Case, files: Sequence[File], cancel: threading.Event | None
) -> tuple[Watched, Error | None]:
    """Sets `seen` on each site that runs. Also gives the error with which the program ends.

    The first file is the snippet.
    """
    numbers = {site: at for at, site in enumerate(site for file in files for site in file.sites)}
    texts = {file.name: reporting_text(file, numbers) for file in files}
    code = using_the_models(texts.pop(files[0].name))
    tool = {"name": "fix.probes.operands", "code": code, "files": texts}
    on_torch = case.replace(targets=case.targets[:1], grad=False, timeout=_SLOWDOWN * case.timeout)
    (observation,) = run(on_torch, cancel, lambda *_: tool).observations
    watched: Watched = observation.extra or Watched(sites={}, checkpoints={}, models=[], modes=[])
    for site, number in numbers.items():
        site.seen = watched["sites"].get(number)
    return watched, observation.error


def reporting_text(file: File, numbers: dict[Site, int]) -> str:
    """The file's text, with every site telling `probes/operands.py` of its operands."""
    return file.changed(lambda site, node: _reporting(site, numbers[site], node)).code


def _reporting(site: Site, number: int, node: Any) -> Any:
    """The node of one site, with its operands passed through the watcher."""
    if not site.may_be_torchs:
        return node
    if site.kind == "name":
        is_evaluated = site.consumer != "an annotation"
        return _watcher_call("named", number, node) if is_evaluated else node
    count = sum(map(bool, site.operands))

    def report(at: int, operand: Any) -> Any:
        if site.kind == "augment":  # its left side cannot be wrapped, so the right reports both
            target = cst.parse_expression(text_of(site.node.target))
            return _watcher_call("operand", number, 1, 2, operand, target) if at else operand
        if not site.operands[at]:  # a literal
            return operand
        return _watcher_call("operand", number, at, count, operand)

    node = with_operands(site.kind, node, report)
    if site.kind == "truth":  # `if(x):` has no space to spare
        return _in_parentheses(node)
    if site.kind == "call" and not count:
        node = node.with_changes(func=_watcher_call("reached", number, node.func))
    if site.kind == "call" and site.name.startswith("nn."):
        node = _watcher_call("made", number, node)
    return node


def _watcher_call(method: str, *values: Any) -> cst.Call:
    """A call of the watcher's method, on integers and nodes."""

    def argument(value: Any) -> cst.Arg:
        if isinstance(value, int):
            return cst.Arg(cst.Integer(str(value)))
        is_bare = isinstance(value, cst.GeneratorExp | cst.Yield | cst.Tuple) and not value.lpar
        return cst.Arg(_in_parentheses(value) if is_bare else value)

    return cst.Call(cst.parse_expression(f"{WATCHER}.{method}"), list(map(argument, values)))


def _in_parentheses(node: Any) -> Any:
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def torch_sites(sites: list[Site]) -> list[Site]:
    """Gives each site its `owner`, and returns those that are torch's.

    Where a site did not run, its operand tells: the same text was seen in its file, or it is a
    variable that was last assigned the result of a torch call.
    """
    owners = {
        (s.file, s.operands[0]): s.seen["owner"]
        for s in sites
        if s.seen and s.operands and s.seen["owner"] not in ("", "numpy")
    }
    tensor_variables = set[tuple[str, str]]()
    inner_first = sites[::-1]
    for site in sorted(inner_first, key=lambda each: each.last_line):
        site.owner = _owner(site, owners, tensor_variables)
        tensor_variables.discard((site.file, site.target))
        if _gives_a_tensor(site):
            if site.target:
                tensor_variables.add((site.file, site.target))
            if not site.seen:
                owners.setdefault((site.file, text_of(site.node)), "Tensor")
    return [s for s in sites if s.kind != "setting" and _is_torchs(s)]


def _is_torchs(site: Site) -> bool:
    return site.owner in ("torch", "Tensor") or bool(site.owner and not site.name.startswith("__"))


def _owner(site: Site, owners: dict[_Named, str], tensor_variables: set[_Named]) -> str:
    if site.kind in ("call", "name"):
        return "torch"
    if site.kind == "gradients":
        return "Function"
    if site.seen and site.seen["owner"] == "numpy":
        is_ufunc = site.kind == "method" and isinstance(getattr(np, site.name, None), np.ufunc)
        return "numpy" if is_ufunc and "a tensor" in site.words else ""
    if site.seen:
        has_tensor = any(word.startswith("dtype") for word in site.words)
        return "Tensor" if site.kind == "operator" and has_tensor else site.seen["owner"]
    if _ON_TEXT.search(site.form):
        return ""
    if site.kind in ("method", "operator") and (site.file, site.operands[0]) in tensor_variables:
        return "Tensor"
    if site.kind == "method" and _TENSORS_ONLY.search(site.form):
        return "Tensor"
    deciding = site.operands[:2] if site.kind == "operator" else site.operands[:1]
    return next(filter(None, (owners.get((site.file, text)) for text in deciding)), "")


def _gives_a_tensor(site: Site) -> bool:
    is_function = site.kind == "call" and site.name.islower()
    is_on_a_tensor = site.owner == "Tensor" and site.kind not in ("attribute", "truth")
    return (is_function or is_on_a_tensor) and site.name not in _LEAVING


def using_the_models(code: str) -> str:
    """The code with a last line whose value is what `probes/using.py` finds."""
    return f"{code}\n[*{USE}()]"
