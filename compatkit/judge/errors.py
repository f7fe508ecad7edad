"""Whether two sides that both raise did so for unrelated reasons, which is no agreement."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from ..core.snippets import parse
from ..views import wording
from ..worker.wire import Node

_SLIP = re.compile(
    r"(ZeroDivision|Key|Attribute|Recursion)Error: |StopIteration"
    r"|IndexError: (list|tuple) "
    r"|ValueError: .* values to unpack"
    r"|TypeError: .*(object is not|object cannot be interpreted|unsupported operand)"
)
"""Python's own complaints about the code, as opposed to a framework's about the data."""
_WRONG_CALL = re.compile(r"TypeError: .*(positional argument|unexpected keyword|multiple values)")
"""These may come from inside a framework's decorator."""


class Stop(NamedTuple):
    target: str
    code: str
    error: Node

    def assigned(self) -> tuple[set[str], set[str]]:
        """The variables that the failing statement was to make, and those that were finished."""
        tree = parse(self.code)
        statements = tree.body if tree else []  # C++ has none
        line = self.error["sites"][0][0] if self.error["sites"] else 0
        before = [each for each in statements if (each.end_lineno or 0) < line]
        failing = [each for each in statements[len(before) :] if each.lineno <= line]
        made = _names(before)
        return _names(failing[-1:]) - made, made - _names(statements[len(before) :])


def _names(statements: list[ast.stmt]) -> set[str]:
    return {
        node.id
        for statement in statements
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        for node in ast.walk(target)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def earlier(first: Node, second: Node) -> Node | None:
    """Of two errors in one text, the one that stopped its side sooner, if either did."""
    for ours, theirs in zip(first.get("turns", ()), second.get("turns", ())):
        if ours[:-1] == theirs[:-1] and ours != theirs:
            return first if ours < theirs else second
    for ours, theirs in zip(*(each.get("order", each["sites"]) for each in (first, second))):
        size = min(len(ours), len(theirs))
        if ours[:size] != theirs[:size]:
            return first if ours < theirs else second
    return None


def unrelated(first: Stop, second: Stop) -> str | None:
    """For two different texts: the reason to think so, if there is one."""
    for one, other in ((second, first), (first, second)):
        error = one.error
        where = f"line {error['line']}: {wording.error_sentence(error)}"
        text = f"{error['type']}: {error['message']}"
        is_slip = _WRONG_CALL.match(text) or (error["in_snippet"] and _SLIP.match(text))
        if is_slip and error["type"] != other.error["type"]:
            return f"the code for {one.target} fails by itself at {where}"
        if names := sorted(one.assigned()[0] & other.assigned()[1]):
            return f"{other.target} got past making {names[0]}, where {one.target} stops at {where}"
    for ours, theirs in zip(*(each.error.get("turns", ()) for each in (first, second))):
        if ours[-1] != theirs[-1]:
            stop = f"{first.target} stops in turn {ours[-1]} of a loop"
            return f"{stop}, and {second.target} in turn {theirs[-1]}"
    return None
