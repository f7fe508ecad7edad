"""Says a torch call in other words that torch takes too, and that are easier to port."""

from __future__ import annotations

import ast
import re
from typing import Any

from . import shipped

_OLD_NAMES = {
    r"^(torch|functional|serialization)\.": "",
    r"^nn\.(modules(\.[a-z_]+)?|parameter|parallel(\.data_parallel)?)\.(?=[A-Z])": "nn.",
    r"^(optim|distributions|autograd|nn\.utils|utils\.data)(\.[a-z_]+)+\.(?=\w+$)": r"\1.",
    r"^(nn\.init\.\w+[^_])$": r"\1_",
    r"^nn\.functional\.upsample$": "nn.functional.interpolate",
    r"\._LRScheduler$": ".LRScheduler",
}
"""Deprecated names, and the private modules in which public names are defined."""
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_NO_EFFECT = ("layout", "memory_format", "non_blocking", "pin_memory", "foreach", "fused")
"""Where a port can do without these, they change no value."""
_LEGACY = "size_average", "reduce"


def current_name(api: str) -> str:
    """Such as "nn.MSELoss" for "nn.modules.loss.MSELoss"."""
    names = shipped.names()
    if api in names and not api.startswith(("nn.init.", "nn.functional.upsample")):
        return api
    others = (re.sub(old, new, api) for old, new in _OLD_NAMES.items())
    return next((each for each in others if each != api and each in names), api)


def parameters(api: str) -> list[str]:
    """torch's, such as ["input", "dim=None", "*", "out=None"]. Empty if they are not known."""
    name = shipped.names().get(api)
    return list(filter(None, name["signatures"][0] or ())) if name else []


def _positional(api: str) -> list[str]:
    found = parameters(api)
    return found[: next((at for at, each in enumerate(found) if each[0] in "*/"), len(found))]


def _call(form: str) -> Any:
    """The form's call, if it is one that unpacks nothing by position."""
    call = getattr(ast.parse(form).body[0], "value", None)
    is_plain = isinstance(call, ast.Call) and not any(isinstance(a, ast.Starred) for a in call.args)
    return call if is_plain else None


def _reduction(size_average: str, reduce: str, reduction: str) -> str:
    """Source for the reduction that the deprecated flags ask for."""
    for flag, name in ((size_average, "'sum'"), (reduce, "'none'")):
        if flag in ("False", "0"):
            reduction = name
        elif flag not in ("None", "True", "1"):
            reduction = f"{name} if {flag} in (False, 0) else {reduction}"
    return reduction


def with_reduction(api: str, form: str) -> str:
    """A loss's call with `reduction=` for `size_average` and `reduce`."""
    names = [each.partition("=")[0] for each in _positional(api)]
    if _LEGACY[0] not in names or not (call := _call(form)):
        return form
    first = names.index(_LEGACY[0])
    given = dict(zip(names[first:], call.args[first:])) | {k.arg: k.value for k in call.keywords}
    if not given.keys() & {*_LEGACY}:
        return form
    average, reduce = (ast.unparse(given.pop(name, ast.Constant(None))) for name in _LEGACY)
    asked = ast.unparse(given.get("reduction", ast.Constant("mean")))
    given["reduction"] = ast.Name(
        _reduction(average, reduce, "'mean'" if "True" in (average, reduce) else asked)
    )
    keywords = [ast.keyword(*each) for each in given.items()]
    return ast.unparse(ast.Call(call.func, call.args[:first], keywords))


def by_position(api: str, form: str, optional_too: bool = False) -> str:
    """The call with its first keywords by position, as Paddle mostly keeps their order.

    It also loses the keywords that change nothing.
    """
    if not (call := _call(form)):
        return form
    defaults = {*parameters(api), "out=None", "device=None", "dtype=None"}
    needed = (
        k for k in call.keywords if k.arg not in _NO_EFFECT and ast.unparse(k) not in defaults
    )
    given = {_NUMPY_KEYWORDS.get(each.arg, each.arg): each.value for each in needed}
    args = list(call.args)
    for parameter in _positional(api)[len(args) :]:
        name, _, default = parameter.partition("=")
        if name not in given or (default and not optional_too):
            break
        args.append(given.pop(name))
    return ast.unparse(ast.Call(call.func, args, [ast.keyword(*each) for each in given.items()]))


def by_keyword(api: str, form: str) -> str:
    """The call with its options by keyword, for where Paddle orders them otherwise."""
    names, call = _positional(api), _call(form)
    if not call or len(call.args) > len(names) or any(n.startswith("from=") for n in names):
        return form
    count = sum("=" not in each for each in names)
    moved = (ast.keyword(n.partition("=")[0], a) for n, a in zip(names[count:], call.args[count:]))
    return ast.unparse(ast.Call(call.func, call.args[:count], [*moved, *call.keywords]))
