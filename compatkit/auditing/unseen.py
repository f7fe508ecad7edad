"""The uses of torch that the recorder does not see: its names, and calls that may not have run."""

from __future__ import annotations

import ast
import contextlib
import functools
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

import torch

from ..preparing.snippets import torch_aliases
from .ledger import Unseen
from .names import MAKERS, UNTOLD, Names
from .places import is_own, keywords, place, tree
from .spelling import dotted, module_of, named

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef)
_HIDDEN = "a debugger or coverage tool hides whether this ran"


class Coverage:
    def __init__(self) -> None:
        self.is_known = True
        """Not so if a debugger or a coverage tool has Python's one trace function."""
        self._ran: set[tuple[str, int]] = set()
        self._names = Names()
        self._lost: list[Unseen] = []
        self._scopes: dict[tuple[str, int, str], dict[str, Any]] = {}
        """The globals of each module, function or `with` block that began, by its first line."""

    def _enter(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if event != "call" or not is_own(code.co_filename):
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
        # Beside a debugger, the profile function still tells which functions begin.
        self.is_known = not sys.gettrace()
        get, put = (
            (sys.gettrace, sys.settrace) if self.is_known else (sys.getprofile, sys.setprofile)
        )
        if block:
            self._scopes[block.f_code.co_filename, block.f_lineno, "<with>"] = block.f_globals
        if block and self.is_known:
            block.f_trace = self._line
        with self._names.watching():
            if not get():
                put(self._enter)
            try:
                yield
            finally:
                if get() == self._enter:
                    put(None)
                else:
                    self.is_known = False
                    filename, line, _ = next(iter(self._scopes), ("<program>", 1, ""))
                    why = "a debugger or profiler hid which functions ran"
                    self._lost = [
                        Unseen(place(filename, line), "torch", True, frozenset(), skip=why)
                    ]
                if block and block.f_trace == self._line:
                    block.f_trace = None

    def calls(self) -> Iterator[Unseen]:
        """Each call that is written as one of torch's, with whether it ran; then other names."""
        for (filename, line, name), scope in list(self._scopes.items()):
            module = tree(filename)
            aliases = {k: ModuleType(v) for k, v in torch_aliases(module).items()}
            uses_torch = len(aliases) > 1 or any(each is torch for each in list(scope.values()))
            for node in (n for root in _roots(module, line, name) for n in ast.walk(root)):
                if isinstance(node, ast.Call):
                    yield from self._call(filename, node, aliases | scope, uses_torch)
                elif isinstance(node, ast.Import) and (filename, node.lineno) in self._ran:
                    for each in (a.name for a in node.names if module_of(a.name) == a.name):
                        where = place(filename, node.lineno)
                        yield Unseen(where, each, True, frozenset(), module=each, is_call=False)
        yield from self._lost
        yield from self._names.used

    def _call(
        self, filename: str, node: ast.Call, scope: dict[str, Any], uses_torch: bool
    ) -> Iterator[Unseen]:
        at = node.func.end_lineno or node.lineno
        ran: bool | None = (filename, at) in self._ran or (False if self.is_known else None)
        if not (api := dotted(node.func, scope)):
            if ran is False and uses_torch and (api := _method(node.func, scope)):
                yield Unseen(place(filename, at), api, False, frozenset())
            return
        if isinstance(node.func, ast.Attribute) and self._names.covers(api.rpartition(".")[0]):
            ran = self._names.was_read(filename, at, node.func.attr)
        if id(named(api)) in _ops() and not MAKERS.fullmatch(api):
            ran = False  # the recorder would have seen it
        found = Unseen(place(filename, at), api, bool(ran), frozenset(keywords(node)))
        found = found._replace(module=module_of(api))
        if ran is None:
            yield found._replace(ran=True, skip=_HIDDEN, is_certain=False)
        elif ran and MAKERS.fullmatch(api):
            code = _spelt_out(api, node)
            yield found._replace(code=code, skip="" if code else UNTOLD)
        elif ran or self.is_known:
            yield found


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
