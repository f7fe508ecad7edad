"""Recovers what the program wrote from what torch reports.

`x / 2` arrives as `div`. A function that torch has in Python arrives with its defaults filled in,
or only as the calls that it makes, so its own frame has to tell.
"""

from __future__ import annotations

import ast
import inspect
import re
from types import FrameType
from typing import Any

import torch
from torch.optim import Optimizer

from ...core.operators import ARITHMETIC, COMPARISONS, SPECIAL_METHOD_OF, UNARY
from ...preparing.carry.layers import library_class
from . import apis, frames, training
from .layers import is_library_layer
from .writing import Spelling

_TEMPLATES = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in (ARITHMETIC | COMPARISONS).items()},
    **{f"r{name}": f"{{1}} {sign} {{0}}" for name, sign in ARITHMETIC.items()},
    **{f"i{name}": f"{{0}} {sign}= {{1}}" for name, sign in ARITHMETIC.items()},
    **{name: f"{sign}{{0}}" for name, sign in UNARY.items()},
    **{name: f"{name}({{all}})" for name in ("abs", "len", "bool", "int", "float", "complex")},
    "getitem": "{0}[{index}]", "setitem": "{0}[{index}] = {2}", "contains": "{1} in {0}",
    "iter": "list({0})", "reversed": "list(reversed({0}))",
    "index": "{0}.__index__()", "array": "np.asarray({0})",
}  # fmt: skip
"""By the name of the special method."""
_STATEMENTS = {"setitem", *(f"i{name}" for name in ARITHMETIC)}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}

_DECORATORS = re.compile(r"<locals>|_call_impl$|^Sequential\.forward")
"""Torch's functions that only lead to another. They have its arguments, but not its name."""
_FUNCTIONS = re.compile(
    r"torch\.(_tensor|functional|_jit_internal|_lowrank|nn\.(functional|init|utils\.(clip_grad|rnn)))"
)
"""The modules whose functions compute on tensors, and do nothing else."""
_COMPUTING = re.compile(
    r"torch\.(distributions|_ops|masked|signal|sparse|nested|fx|ao|_?func|nn\.(utils|attention))"
)
"""Others that compute, and cannot be replayed. The rest load, save, move and keep accounts."""


def name_of(func: Any) -> str:
    """The name of a reported function, or of the attribute that it reads or sets."""
    name = str(getattr(func, "__name__", func))
    if name not in ("__get__", "__set__"):
        return name
    return str(getattr(getattr(func.__self__, "fget", func.__self__), "__name__", name))


def of_native_call(func: Any, args: Any, kwargs: Any, caller: FrameType) -> Spelling:
    """Spells a call that went straight to torch's C++, with the arguments that were written."""
    name = name_of(func)
    if func.__name__ == "__get__":
        return Spelling(f"Tensor.{name}", f"{{0}}.{name}", args, {})
    if func.__name__ == "__set__":
        return Spelling(f"Tensor.{name}", f"{{0}}.{name} = {{1}}", args, {}, is_statement=True)
    if getattr(func, "__objclass__", None) is torch._C.TensorBase:
        return _method(name, args, kwargs, caller)
    return _function(func, args, kwargs, caller)


def main_frame(inside: list[FrameType]) -> FrameType:
    """Of torch's frames, the one that stands for the call. A container's layers are each a call."""
    for frame in inside:
        if frame.f_code.co_name in ("forward", "step"):
            owner = frame.f_locals.get("self")
            if isinstance(owner, Optimizer) or is_library_layer(owner):
                return frame
    return next((frame for frame in inside if not _is_decorator(frame)), inside[0])


def _is_decorator(frame: FrameType) -> bool:
    return bool(_DECORATORS.search(frame.f_code.co_qualname))


def computes_values(inside: list[FrameType]) -> bool:
    """Whether a call that cannot be written down may leave values unchecked."""
    return not inside or any(
        _COMPUTING.match(frames.module_name(frame))
        or (frame.f_code.co_name == "forward" and not _is_decorator(frame))
        for frame in inside
    )


def of_python_call(
    func: Any, frame: FrameType, outermost: FrameType, caller: FrameType
) -> list[Spelling]:
    """Spells the call whose `main_frame` this is. An optimiser's step has one for each group."""
    name, owner = frame.f_code.co_name, frame.f_locals.get("self")
    if name == "step" and isinstance(owner, Optimizer):
        return training.parameter_groups(owner)
    if is_library_layer(owner):
        api = apis.public_name(library_class(owner))
        if name == "forward":
            return [Spelling(api, "layer({all})", *_layers_arguments(frame, caller), owner)]
        if name[0] != "_" and not hasattr(torch.nn.Module, name):
            # Not under the base class that defines it, as Paddle has other bases.
            return [Spelling(f"{api}.{name}")]
    if not _FUNCTIONS.fullmatch(frames.module_name(frame)) or name in ("<module>", "__new__"):
        return [Spelling(_api_of(frame))]
    # Only clipping's own frame has made a list of `model.parameters()`.
    return [_python_function(func, frame, frame if "clip_grad" in name else outermost, caller)]


def _python_function(func: Any, frame: FrameType, entered: FrameType, caller: Any) -> Spelling:
    """`entered` is the frame that has the arguments as they were written."""
    name, (args, kwargs) = frame.f_code.co_name, _arguments(entered, caller)
    if frames.module_name(frame) == "torch._tensor":
        if "self" in entered.f_locals:
            args = frame.f_locals.get("self"), *args
        is_method = frame.f_code.co_qualname.startswith("Tensor.")
        return _method(name if is_method else func.__name__, args, kwargs, caller)
    is_chooser = frames.module_name(entered) == "torch._jit_internal"  # as `F.max_pool2d` is
    spelling = _function(func if is_chooser else frame.f_globals[name], args, kwargs, caller)
    if spelling.template:
        return spelling
    api = _api_of(frame)  # another library has put its own function in the place of torch's
    return Spelling(api, f"{api}({{all}})", args, kwargs)


def _api_of(frame: FrameType) -> str:
    """Such as "torch.save" or "torch.nn.Module.to"."""
    first, *rest = frame.f_code.co_qualname.split(".")
    thing = frame.f_globals.get(first)
    public = apis.is_definition(thing) and apis.public_name(thing)
    return ".".join([public or f"{frames.module_name(frame)}.{first}", *rest])


def _function(func: Any, args: Any, kwargs: Any, caller: FrameType) -> Spelling:
    """Spells it under the name that the caller used, as `F.conv2d` is `torch.conv2d` too."""
    api = apis.written_name(getattr(frames.syntax_of(caller), "func", None), caller.f_globals)
    if apis.resolve(api) is not func:
        api = apis.public_name(func)
    if not api:
        return Spelling(name_of(func), "", args, kwargs)
    return Spelling(api, f"{api}({{all}})", args, kwargs)


def _method(name: str, args: Any, kwargs: Any, caller: FrameType) -> Spelling:
    """Spells a tensor's method or operator, whichever the caller wrote."""
    bare = name.strip("_")
    special = SPECIAL_METHOD_OF.get(bare, bare)
    if name == f"{bare}_":
        special = f"i{special}"
    is_by_name = not name.startswith("__") and (kwargs or _calls_method(caller, name))
    if special not in _TEMPLATES or is_by_name:
        return Spelling(f"Tensor.{name}", f"{{0}}.{name}({{rest}})", args, kwargs)
    template = _TEMPLATES[special]
    if not torch.is_tensor(args[-1]) and _tensor_is_on_the_right(caller):
        if special in ARITHMETIC:
            special = f"r{special}"
            template = _TEMPLATES[special]
        elif special in COMPARISONS:
            template = _TEMPLATES[_MIRRORED.get(special, special)].format("{1}", "{0}")
    return Spelling(f"Tensor.__{special}__", template, args, is_statement=special in _STATEMENTS)


def _calls_method(caller: FrameType, name: str) -> bool:
    """Whether it wrote `x.add(y)`. An operator may also be behind `sum(...)` or `operator.add`."""
    match frames.syntax_of(caller):
        case ast.Call(ast.Attribute(ast.Name("operator"))):
            return False
        case ast.Call(callee):
            return getattr(callee, "attr", None) == name
    return "CALL" in frames.operation(caller)  # there may be no source


def _tensor_is_on_the_right(caller: FrameType) -> bool:
    """For an operator of which only one operand is a tensor."""
    match frames.syntax_of(caller):
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right, *_]):
            for side, is_right in ((left, False), (right, True)):
                if isinstance(side, ast.Name):
                    value = caller.f_locals.get(side.id, caller.f_globals.get(side.id))
                    return isinstance(value, torch.Tensor) == is_right
            return isinstance(getattr(left, "operand", left), ast.Constant)
    return False


def _layers_arguments(forward: FrameType, caller: FrameType) -> tuple[Any, Any]:
    above = forward.f_back
    if above and frames.module_name(above) == torch.nn.Module.__module__:
        return above.f_locals["args"], above.f_locals["kwargs"]
    return _arguments(forward, caller)  # `super().forward(x)`


def _defaults(frame: FrameType) -> dict[str, Any]:
    """Those of the function that the frame runs, if it can be found by its name."""
    first, *rest = frame.f_code.co_qualname.split(".")
    function = frame.f_globals.get(first)
    for part in rest:
        function = getattr(function, part, None)
    parameters = inspect.signature(function).parameters.values() if callable(function) else ()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _arguments(frame: FrameType, caller: FrameType) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a running function, without `self`, as the caller wrote them.

    Where its syntax does not tell, as with `f(**options)`, they are those that are not default.
    """
    names, star, stars, values = inspect.getargvalues(frame)
    more, options = tuple(values.get(star or "", ())), dict(values.get(stars or "", {}))
    defaults, node = _defaults(frame), frames.syntax_of(caller)
    written = frames.keywords(node)
    ordered = [name for name in names[: frame.f_code.co_argcount] if name != "self"]
    count = len(ordered) if more else sum(name not in defaults for name in ordered)
    count = max(count, len(getattr(node, "args", ())))
    positional = ordered[: sum(name not in written for name in ordered[:count])]
    for name in names:
        if name == "self" or name in positional:
            continue
        if name in written or name not in defaults or repr(values[name]) != repr(defaults[name]):
            options[name] = values[name]
    return (*(values[name] for name in positional), *more), options
