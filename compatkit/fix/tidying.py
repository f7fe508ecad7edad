"""Turns a file's imports into Paddle's, and takes out what only torch's runtime needs."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from typing import Any

import libcst as cst

from .sites import text_of

KEPT = re.compile(r"torch(\.nn(\.functional|\.init)?|\.linalg|\.fft)?")
"""The modules whose imports stay, so that the port can go on saying `nn` and `F`."""
_TWINS = {"einops.layers.torch": "einops.layers.paddle", "safetensors.torch": "safetensors.paddle"}
_TORCHS = ("torch", "torchvision")
_MARK = r"_gone_(\d+)_"
"""Holds the place of a statement that goes, so that the comments around it stay."""
_ALONE = re.compile(rf"^([ \t]*)@?{_MARK}[ \t]*(#.*)?(?:\n|\Z)", re.MULTILINE)


def _statement(text: str) -> Any:
    return cst.parse_statement(text).body[0]  # type: ignore[index]


def _is_mark(node: Any) -> bool:
    return isinstance(node, cst.Name) and bool(re.fullmatch(_MARK, node.value))


def _without_marked_arguments(call: Any) -> Any:
    kept = [each for each in call.args if not _is_mark(each.value)]
    if not kept and isinstance(call.func, cst.Attribute) and call.func.attr.value == "to":
        return call.func.value
    kept[-1:] = (each.with_changes(comma=call.args[-1].comma) for each in kept[-1:])
    return call.with_changes(args=kept)


class Tidier(cst.CSTTransformer):
    """For one file. `mark` is for the statements that go, and `tidied` does the rest."""

    def __init__(self) -> None:
        self._comments = [""]
        self._used: Collection[str] = ()

    def mark(self, statement: str) -> cst.Name:
        """A node that turns its statement into a comment, or takes its keyword away."""
        self._comments.append(f"# Not needed in Paddle: {' '.join(statement.split())}")
        return cst.Name(f"_gone_{len(self._comments) - 1}_")

    def tidied(self, module: cst.Module, used: Collection[str]) -> str:
        """The module's text. Of torch's modules, only those that are `used` are imported."""
        self._used = used

        def comments(found: re.Match[str]) -> str:
            text = "  ".join(filter(None, [self._comments[int(found[2])], found[3]]))
            return f"{found[1]}{text}\n" if text else ""

        return re.sub(_MARK, "pass", _ALONE.sub(comments, module.visit(self).code))

    def _import(self, module: str, name: str, alias: str) -> str | None:
        full = f"{module}.{name}".lstrip(".")
        if full == "torch" and alias == "torch" or (not module and alias == "torch"):
            return "import paddle"
        if not KEPT.fullmatch(full) or alias not in self._used:
            return None
        text = f"from {module} import {name}" if module else f"import {name}"
        return text.replace("torch", "paddle", 1) + (f" as {alias}" if alias != name else "")

    def _imports(self, new: Any) -> Any:
        text = text_of(new.with_changes(semicolon=cst.MaybeSentinel.DEFAULT))
        for ours, theirs in _TWINS.items():
            if re.search(rf"\b{re.escape(ours)}\b", text):
                return _statement(text.replace(ours, theirs))
        node: Any = ast.parse(text).body[0]
        module = "." * getattr(node, "level", 0) + (getattr(node, "module", "") or "")
        torchs = [e for e in node.names if (module or e.name).partition(".")[0] in _TORCHS]
        if not torchs:
            return new
        lines = [
            self._import(module, each.name, each.asname or each.name.partition(".")[0])
            if each in torchs
            else f"import {ast.unparse(each)}"
            for each in node.names
        ]
        return cst.FlattenSentinel([*map(_statement, [*filter(None, lines)] or ["_gone_0_"])])

    def on_leave(self, old: Any, new: Any) -> Any:
        if isinstance(new, cst.Import | cst.ImportFrom):
            return self._imports(new)
        if isinstance(new, cst.Call) and any(_is_mark(each.value) for each in new.args):
            return _without_marked_arguments(new)
        if isinstance(new, cst.Assign):
            parts: Any = new.value, getattr(new.targets[0].target, "value", None)
            return next((cst.Expr(each) for each in parts if _is_mark(each)), new)
        if isinstance(new, cst.IndentedBlock):
            lines = (
                each.body if isinstance(each, cst.SimpleStatementLine) else [each]
                for each in new.body
            )
            if all(_is_mark(getattr(each, "value", None)) for line in lines for each in line):
                return new.with_changes(body=[*new.body, cst.parse_statement("pass")])
        return new
