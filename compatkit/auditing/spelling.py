"""Recovers what the user wrote from what torch reports: `x / 2` arrives as `div`, and a function
written in Python arrives with its defaults filled in, or only as the calls that it makes."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import sys
from collections.abc import Mapping
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import torch

from .places import site_of

_BINARY = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "matmul": "@", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
}  # fmt: skip
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FORMS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in (_BINARY | _COMPARISONS).items()},
    **{f"r{name}": f"{{1}} {sign} {{0}}" for name, sign in _BINARY.items()},
    **{f"i{name}": f"{{0}} {sign}= {{1}}\n{{0}}" for name, sign in _BINARY.items()},
    **{name: f"{name}({{all}})" for name in ("abs", "len", "bool", "int", "float", "complex")},
    "neg": "-{0}", "pos": "+{0}", "invert": "~{0}", "contains": "{1} in {0}",
    "getitem": "{0}[{index}]", "setitem": "{0}[{index}] = {2}\n{0}",
    "iter": "list({0})", "reversed": "list(reversed({0}))",
    "index": "{0}.__index__()", "array": "np.asarray({0})",
}  # fmt: skip
"""By the name of the special method."""
_OPERATORS = {
    "div": "truediv", "rdiv": "rtruediv", "floor_divide": "floordiv", "remainder": "mod",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "positive": "pos",
}  # fmt: skip
_HOMES = ("torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special")


class Skip(Exception):
    """A call is not replayed; the text says why. If `harmless`, no value goes unchecked."""

    def __init__(self, why: str, harmless: bool = False) -> None:
        super().__init__(why)
        self.why, self.harmless = why, harmless

    @staticmethod
    def of(error: Exception) -> Skip:
        if isinstance(error, Skip):
            return error
        return Skip(f"it could not be recorded: {error!r:.120}")


class Spelt(NamedTuple):
    api: str
    form: str
    """Source, with the arguments as {0} and {1}, {all}, {rest}, {index} or {target}."""
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    owner: Any = None
    """The layer or optimiser whose call it is."""

    @property
    def target(self) -> Any:
        """The tensor that it writes into, or None."""
        name = self.api.rpartition(".")[2]
        writes = (name[-1] == "_" and name[:2] != "__") or "\n" in self.form
        writes = writes or self.kwargs.get("inplace") or getattr(self.owner, "inplace", False)
        first = next(iter((*self.args, *self.kwargs.values())), None)
        found = self.kwargs.get("out", first if writes else None)
        return found if isinstance(found, torch.Tensor) else None


def is_torchs(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "torch"


def dotted(node: Any, scope: Mapping[str, Any]) -> str:
    """Such as "torch.nn.functional.pad" for `F.pad`; "" if it is no name under torch."""
    path: list[str] = []
    while isinstance(node, ast.Attribute):
        path, node = [node.attr, *path], node.value
    root = scope.get(node.id) if isinstance(node, ast.Name) else None
    if isinstance(root, ModuleType):
        name = root.__name__
    else:
        name = public_name(root) if inspect.isclass(root) or inspect.isroutine(root) else ""
    return ".".join([name, *path]) if name.partition(".")[0] == "torch" else ""


def named(api: str) -> Any:
    """The object behind a dotted name, or None. Nothing is imported for it."""
    found: Any = torch
    for part in api.split(".")[1:]:
        found = inspect.getattr_static(found, part, None)
    return found


def module_of(api: str) -> str:
    """The module that is or has this name; "" if a class has it, or torch itself."""
    homes = (api, api.rpartition(".")[0])
    return next((each for each in homes if each.startswith("torch.") and each in sys.modules), "")


def public_name(thing: Any) -> str:
    """The shortest name of one of torch's functions or classes; "" if it has none."""
    return _public_name(thing)


@functools.lru_cache(4096)
def _public_name(thing: Any) -> str:
    parts = str(getattr(thing, "__module__", "")).split(".")
    homes = [".".join(parts[: end + 1]) for end in range(len(parts))] if is_torchs(thing) else []
    own = getattr(thing, "__name__", "")
    for home in homes if inspect.isclass(thing) or not homes else (*_HOMES, *homes):
        members = getattr(sys.modules.get(home), "__dict__", {})
        if names := [name for name, member in members.items() if member is thing]:
            return f"{home}.{own if own in names else names[0]}"
    return ""


def given(frame: FrameType, call: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a running function, without `self`. `call` is the caller's syntax.

    Where that does not tell, as with `f(**options)`, they are those that are not default.
    """
    code, values = frame.f_code, frame.f_locals
    names = [*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    _, star, stars, _ = inspect.getargvalues(frame)
    more, options = tuple(values.get(star or "", ())), dict(values.get(stars or "", {}))
    function: Any = frame.f_globals
    for part in code.co_qualname.split("."):
        function = function.get(part) if isinstance(function, dict) else getattr(function, part, 0)
    parameters = inspect.signature(function).parameters if callable(function) else None
    ordered = [name for name in names[: code.co_argcount] if name != "self"]
    defaults = {n: p.default for n, p in (parameters or {}).items() if p.default is not p.empty}
    count = len(ordered) if more else sum(name not in defaults for name in ordered)
    keywords: set[str | None] = set()
    if isinstance(call, ast.Call):
        keywords = {each.arg for each in call.keywords}
        spelt = [name for name in ordered[: max(count, len(call.args))] if name not in keywords]
        count = len(spelt)
    for name in names:
        is_set = (
            name in keywords or name not in defaults or repr(values[name]) != repr(defaults[name])
        )
        if name not in ("self", *ordered[:count]) and is_set:
            options[name] = values[name]
    return (*(values[name] for name in ordered[:count]), *more), options


def _is_reflected(node: Any, frame: FrameType) -> bool:
    """Whether the tensor is the right operand. Only called if the other one is no tensor."""
    left, right = node.left, getattr(node, "right", None) or node.comparators[0]
    for side, holds_the_tensor in ((left, False), (right, True)):
        if isinstance(side, ast.Name):
            value = frame.f_locals.get(side.id, frame.f_globals.get(side.id))
            return isinstance(value, torch.Tensor) == holds_the_tensor
    return isinstance(getattr(left, "operand", left), ast.Constant)


def method(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], caller: FrameType) -> Spelt:
    """A tensor's method or operator, whichever the caller wrote."""
    node = site_of(caller)[1]
    bare = name.strip("_")
    special = ("i" if name == f"{bare}_" else "") + _OPERATORS.get(bare, bare)
    if isinstance(node, ast.Call):  # the operator may be behind `sum(...)` or `operator.add`
        callee = getattr(node.func, "attr", None)
        by_name = callee == name and getattr(node.func.value, "id", "") != "operator"  # type: ignore[attr-defined]
    else:  # there may be no source
        by_name = "CALL" in dis.opname[caller.f_code.co_code[caller.f_lasti]]
    if special not in _FORMS or (name[:2] != "__" and (by_name or kwargs)):
        return Spelt(f"Tensor.{name}", f"{{0}}.{name}({{rest}})", args, kwargs)
    mixed = isinstance(node, (ast.BinOp, ast.Compare)) and not torch.is_tensor(args[-1])
    if mixed and special in _BINARY and _is_reflected(node, caller):
        special = f"r{special}"
    elif mixed and special in _COMPARISONS and _is_reflected(node, caller):
        form = _FORMS[_MIRRORED.get(special, special)].format("{1}", "{0}")
        return Spelt(f"Tensor.__{special}__", form, args, {})
    return Spelt(f"Tensor.__{special}__", _FORMS[special], args, {})


def function(thing: Any, args: tuple[Any, ...], kwargs: dict[str, Any], caller: FrameType) -> Spelt:
    """Under the name that the caller used, as `F.conv2d` is `torch.conv2d` too."""
    api = dotted(getattr(site_of(caller)[1], "func", None), caller.f_globals)
    if named(api) is not thing:
        api = public_name(thing) or next(
            (f"{h}.{n}" for h in _HOMES for n, m in vars(sys.modules[h]).items() if m is thing), ""
        )
    return Spelt(
        api or str(getattr(thing, "__name__", thing)), api and f"{api}({{all}})", args, kwargs
    )


def compiled(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], caller: FrameType) -> Spelt:
    """A call that went straight to torch's C++, and so has the arguments that were written."""
    name = getattr(func, "__name__", "")
    if name in ("__get__", "__set__"):
        member = getattr(func.__self__, "__name__", None) or func.__self__.fget.__name__
        form = f"{{0}}.{member} = {{1}}\n{{0}}" if name == "__set__" else f"{{0}}.{member}"
        return Spelt(f"Tensor.{member}", form, args, {})
    if getattr(func, "__objclass__", None) is torch._C.TensorBase:
        return method(name, args, kwargs, caller)
    return function(func, args, kwargs, caller)
