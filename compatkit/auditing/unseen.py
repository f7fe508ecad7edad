"""The calls in the user's own files that the recorder did not see: did their lines run at all?"""

from __future__ import annotations

import ast
import contextlib
import functools
import re
import sys
import threading
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

import torch

from ..core.snippets import torch_aliases
from .ledger import Unseen
from .places import is_own, keywords, place, tree
from .spelling import dotted, named

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef)
_UNTOLD = "torch does not tell what it was given; torch.tensor can be checked"
_MAKERS = re.compile(r"torch\.(cuda\.)?(\w*Tensor|from_numpy|frombuffer|from_dlpack)")
"""These make tensors, and torch does not tell a mode of them."""


class Coverage:
    def __init__(self) -> None:
        self.is_known = True
        """Not so if a debugger or a coverage tool has Python's one trace function."""
        self._ran: set[tuple[str, int]] = set()
        self._in_threads: set[tuple[str, int]] = set()
        self._home = threading.get_ident()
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
            lines = self._ran if threading.get_ident() == self._home else self._in_threads
            lines.add((frame.f_code.co_filename, frame.f_lineno))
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
        before = threading.gettrace()
        threading.settrace(before or self._enter)
        sys.settrace(self._enter)
        try:
            yield
        finally:
            if threading.gettrace() == self._enter:
                threading.settrace(None)
            self.is_known = sys.gettrace() == self._enter
            if self.is_known:
                sys.settrace(None)
            if block and block.f_trace == self._line:
                block.f_trace = None

    def calls(self) -> Iterator[Unseen]:
        """Each call that is written as one of torch's, and whether its line ran."""
        for (filename, line, name), scope in list(self._scopes.items()) if self.is_known else ():
            module = tree(filename)
            aliases = {k: ModuleType(v) for k, v in torch_aliases(module).items()}
            uses_torch = len(aliases) > 1 or any(each is torch for each in list(scope.values()))
            for node in (n for root in _roots(module, line, name) for n in ast.walk(root)):
                if not isinstance(node, ast.Call):
                    continue
                at = node.func.end_lineno or node.lineno
                ran, in_thread = (filename, at) in self._ran, (filename, at) in self._in_threads
                api = dotted(node.func, aliases | scope)
                if not (api or ran) and uses_torch:
                    api = _method(node.func, scope)
                if not api:
                    continue
                found = Unseen(place(filename, at), api, True, frozenset(keywords(node)))
                if in_thread:
                    yield found._replace(skip="it ran in another thread")
                elif ran and _MAKERS.fullmatch(api):
                    code = _spelt_out(api, node)
                    yield found._replace(code=code, skip="" if code else _UNTOLD)
                else:  # an op that the recorder would have seen was passed by on its line
                    yield found._replace(ran=ran and id(named(api)) not in _ops())


@functools.cache
def _ops() -> set[int]:
    compiled = torch._C._VariableFunctions
    factories = (vars(torch)[name] for name in dir(compiled) if name in vars(torch))
    return set(map(id, (*torch.overrides.get_testing_overrides(), *factories)))


def _spelt_out(api: str, call: ast.Call) -> str:
    """The call as code, if its arguments are literals; otherwise ""."""
    if any(
        isinstance(n, ast.Name) for part in (*call.args, *call.keywords) for n in ast.walk(part)
    ):
        return ""
    return ast.unparse(ast.Call(ast.Name(api), call.args, call.keywords))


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
