"""The calls in the user's own files that the recorder did not see: did their lines run at all?"""

from __future__ import annotations

import ast
import contextlib
import functools
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

import torch

from ..fix.rewrite import torch_aliases
from .places import Place, is_own, place, tree
from .spelling import dotted, named

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef)


class Coverage:
    def __init__(self) -> None:
        self.is_known = True
        """Not so if a debugger or a coverage tool has Python's one trace function."""
        self._ran: set[tuple[str, int]] = set()
        self._scopes: dict[tuple[str, int, str], dict[str, Any]] = {}
        """The globals of each module, function or `with` block that began, by its first line."""

    def _enter(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if not is_own(code.co_filename):
            return None
        self._scopes[code.co_filename, code.co_firstlineno, code.co_name] = frame.f_globals
        return self._line

    def _line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            self._ran.add((frame.f_code.co_filename, frame.f_lineno))
        return self._line

    @contextlib.contextmanager
    def watching(self, block: FrameType | None) -> Iterator[None]:
        """`block` is the frame that is entering `with audit()`."""
        if sys.gettrace():
            self.is_known = False
            yield
            return
        if block:
            self._scopes[block.f_code.co_filename, block.f_lineno, "<with>"] = block.f_globals
            block.f_trace = self._line
        sys.settrace(self._enter)
        try:
            yield
        finally:
            self.is_known = sys.gettrace() == self._enter
            if self.is_known:
                sys.settrace(None)
            if block and block.f_trace == self._line:
                block.f_trace = None

    def calls(self) -> Iterator[tuple[Place, str, bool]]:
        """Each call that is written as one of torch's, and whether its line ran."""
        for (filename, line, name), scope in list(self._scopes.items()) if self.is_known else ():
            module = tree(filename)
            aliases = {k: ModuleType(v) for k, v in torch_aliases(module).items()}
            uses_torch = len(aliases) > 1 or any(each is torch for each in list(scope.values()))
            for node in (n for root in _roots(module, line, name) for n in ast.walk(root)):
                if not isinstance(node, ast.Call):
                    continue
                at = node.func.end_lineno or node.lineno
                ran = (filename, at) in self._ran
                api = dotted(node.func, aliases | scope)
                if not (api or ran) and uses_torch:
                    api = _method(node.func, scope)
                if api:  # an op that the recorder would have seen was passed by on its line
                    yield place(filename, at), api, ran and named(api) not in _ops()


@functools.cache
def _ops() -> set[Any]:
    return set(torch.overrides.get_testing_overrides())


def _roots(module: ast.Module, line: int, name: str) -> list[Any]:
    if name == "<module>":
        return [module]
    for node in ast.walk(module):
        if name == "<with>" and isinstance(node, ast.With):
            if node.lineno <= line <= (node.items[-1].context_expr.end_lineno or 0):
                return node.body
        elif isinstance(node, _SCOPES) and node.name == name:  # noqa: SIM102
            if min(each.lineno for each in (node, *node.decorator_list)) == line:
                return node.body
    return []


def _method(callee: ast.expr, scope: dict[str, Any]) -> str:
    """Without a run there is only the name to go by."""
    if not isinstance(callee, ast.Attribute) or not hasattr(torch.Tensor, callee.attr):
        return ""
    root = callee.value
    while isinstance(root, ast.Attribute):
        root = root.value
    known = scope.get(root.id) if isinstance(root, ast.Name) else getattr(root, "value", None)
    is_other = isinstance(known, (ModuleType, str)) or callee.attr.startswith("_")
    return "" if is_other else f"Tensor.{callee.attr}"
