"""Lists the calls of torch that stand in the user's source, each with whether it ran."""

from __future__ import annotations

import ast
import contextlib
import functools
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

import torch

from ...judge.audit import Reason
from ...preparing.snippets import torch_aliases
from ...worker.patches import Function
from ..log import Mention, Site
from ..places import is_own, place
from . import apis, frames
from .names import UNREPORTED, Names
from .session import Session


class Coverage:
    """Traces the user's own lines, and adds what their source mentions to the log."""

    def __init__(self, session: Session) -> None:
        session.at_end.callback(self._finish)  # once torch's modules are no longer watched
        self._log, self._names = session.log, Names(session)
        self._has_lines = not sys.gettrace()
        """Not so if a debugger or a coverage tool has Python's one trace function."""
        self._ran: set[tuple[str, int]] = set()
        self._scopes: dict[tuple[str, int, str], dict[str, Any]] = {}
        """The globals of each module, function or `with` block that began, by its first line."""

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if event != "call" or not is_own(code.co_filename):
            return None
        self._scopes[code.co_filename, code.co_firstlineno, code.co_name] = frame.f_globals
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            self._ran.add((frame.f_code.co_filename, frame.f_lineno))
        return self._on_line

    @contextlib.contextmanager
    def watching(self, block: FrameType | None) -> Iterator[None]:
        """`block` is the frame that is entering `with audit()`."""
        get_hook: Function = sys.gettrace
        set_hook: Function = sys.settrace
        if not self._has_lines:  # the profile function still tells which functions begin
            get_hook, set_hook = sys.getprofile, sys.setprofile
        if block:
            self._scopes[block.f_code.co_filename, block.f_lineno, "<with>"] = block.f_globals
        if block and self._has_lines:
            block.f_trace = self._on_line
        if not get_hook():
            set_hook(self._on_call)
        try:
            yield
        finally:
            if block and block.f_trace == self._on_line:
                block.f_trace = None
            if get_hook() == self._on_call:
                set_hook(None)
            else:
                self._note_lost_hook()

    def _note_lost_hook(self) -> None:
        self._has_lines = False
        filename, line, _ = next(iter(self._scopes), ("<program>", 1, ""))
        site = Site(place(filename, line), "torch")
        self._log.mentions.append(Mention(site, skip=Reason("functions-hidden")))

    def _finish(self) -> None:
        for (filename, line, name), scope in list(self._scopes.items()):
            self._log.mentions += self._mentions(filename, line, name, scope)
        self._log.mentions += self._names.mentions
        if not self._has_lines:
            remark = "Under a debugger or coverage tool, lines that did not run are not listed."
            self._log.remarks.append(remark)

    def _mentions(self, filename: str, line: int, name: str, scope: Any) -> Iterator[Mention]:
        """The calls and imports in one module, function or block."""
        module = frames.syntax_tree(filename)
        aliases = {alias: ModuleType(full) for alias, full in torch_aliases(module).items()}
        uses_torch = len(aliases) > 1 or any(each is torch for each in list(scope.values()))
        scope = aliases | scope
        for node in (node for root in _body(module, line, name) for node in ast.walk(root)):
            if isinstance(node, ast.Call):
                if mention := self._call(filename, node, scope, uses_torch):
                    yield mention
            elif isinstance(node, ast.Import) and (filename, node.lineno) in self._ran:
                for api in (a.name for a in node.names if apis.module_of(a.name) == a.name):
                    site = Site(place(filename, node.lineno), api)
                    yield Mention(site, module=api, is_call=False)

    def _call(self, filename: str, node: ast.Call, scope: Any, uses_torch: bool) -> Mention | None:
        line = node.func.end_lineno or node.lineno
        if not (api := apis.written_name(node.func, scope)):
            is_unreached = self._has_lines and (filename, line) not in self._ran
            method = _tensor_method(node.func, scope) if is_unreached and uses_torch else ""
            return Mention(Site(place(filename, line), method), ran=False) if method else None
        ran = self._has_run(filename, line, node.func, api)
        site = Site(place(filename, line), api)
        mention = Mention(site, bool(ran), frames.keywords(node), module=apis.module_of(api))
        if ran is None:
            return mention._replace(ran=True, skip=Reason("lines-hidden"), is_needed=False)
        if ran and UNREPORTED.fullmatch(api):
            code = _as_literal(api, node)
            return mention._replace(code=code, skip=None if code else Reason("unreported"))
        return mention if ran or self._has_lines else None

    def _has_run(self, filename: str, line: int, callee: ast.expr, api: str) -> bool | None:
        """Whether a call ran, supposing that torch has not reported it. None if nobody can tell."""
        if id(apis.resolve(api)) in _reported_functions() and not UNREPORTED.fullmatch(api):
            return False
        if isinstance(callee, ast.Attribute) and api.rpartition(".")[0] in self._names.modules:
            return (filename, line, callee.attr) in self._names.read
        if (filename, line) in self._ran:
            return True
        return False if self._has_lines else None


@functools.cache
def _reported_functions() -> set[int]:
    """The ids of those that torch always tells a mode of."""
    factories = (vars(torch).get(name, len) for name in dir(torch._C._VariableFunctions))
    return set(map(id, (*torch.overrides.get_testing_overrides(), *factories)))


def _as_literal(api: str, call: ast.Call) -> str:
    """The call as code, if its arguments are literals; otherwise ""."""
    parts = (node for argument in (*call.args, *call.keywords) for node in ast.walk(argument))
    if any(isinstance(node, ast.Name) for node in parts):
        return ""
    return ast.unparse(ast.Call(ast.Name(api), call.args, call.keywords))


def _body(module: ast.Module, line: int, name: str) -> list[ast.stmt]:
    """The statements of the module, or of the function or `with` block that starts on a line."""
    if name == "<module>":
        return module.body
    for node in ast.walk(module):
        match node:
            case ast.With(items=[*_, last]) if name == "<with>":
                if node.lineno <= line <= (last.context_expr.end_lineno or 0):
                    return node.body
            case ast.FunctionDef() | ast.AsyncFunctionDef() if node.name == name:
                if min(each.lineno for each in (node, *node.decorator_list)) == line:
                    return node.body
    return []


def _tensor_method(callee: ast.expr, scope: dict[str, Any]) -> str:
    """Guesses the API of a method that did not run, for the list of those. It may give ""."""
    if not isinstance(callee, ast.Attribute) or not hasattr(torch.Tensor, callee.attr):
        return ""
    root = callee.value
    while isinstance(root, ast.Attribute):
        root = root.value
    known = scope.get(root.id) if isinstance(root, ast.Name) else getattr(root, "value", None)
    is_other = isinstance(known, (ModuleType, str)) or callee.attr.startswith("_")
    return "" if is_other else f"Tensor.{callee.attr}"
