"""Suggests why a comparison differs, from the catalogue's sentences. Nothing is run."""

from __future__ import annotations

import ast

from ..core.record import Record
from ..core.snippets import parse
from .catalogue import Remedy, catalogue
from .rewrite import torch_aliases


def possible_cause(record: Record) -> str:
    """What is known of the one call that could be at fault; empty if several could, or none."""
    tree = parse(record.code) or ast.Module([], [])
    aliases = torch_aliases(tree)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    if lines := {seen.error["line"] or 0 for seen in record.observations if seen.error}:
        spans = [(call, range(call.lineno, (call.end_lineno or 0) + 1)) for call in calls]
        calls = [call for call, span in spans if lines.intersection(span)]
    found: dict[bool, set[str]] = {False: set(), True: set()}
    for call in calls:
        api = _api(call.func, aliases)
        fitting = [each for each in catalogue().for_api(api) if _explains(each, record)]
        found[_only_makes_an_input(api, call)].update(each.why for each in fitting[:1])
    suspects = found[False] if len(calls) > 1 else found[False] | found[True]
    return suspects.pop() if len(suspects) == 1 else ""


def _api(function: ast.expr, aliases: dict[str, str]) -> str:
    """The name under torch. Anything else with a dot is taken for a tensor's method."""
    root, *rest = ast.unparse(function).split(".")
    if root in aliases:
        return ".".join([aliases[root], *rest]).removeprefix("torch.")
    is_method = isinstance(function, ast.Attribute) and root not in ("np", "numpy", "math")
    return f"Tensor.{rest[-1]}" if is_method else ""


def _explains(remedy: Remedy, record: Record) -> bool:
    """A remedy that depends on the arguments is left out, as only a run could tell."""
    if remedy.wraps or remedy.when:
        return False
    return remedy.kind != "missing" or "missing" in record.aspects


def _only_makes_an_input(api: str, call: ast.Call) -> bool:
    inside = (node for argument in call.args for node in ast.walk(argument))
    is_literal = not any(isinstance(node, ast.Name) for node in inside)
    return "." not in api and is_literal
