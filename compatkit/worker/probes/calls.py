"""Passes each call of a framework's function or method through hooks."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from ..adapters.base import Adapter
from ..frames import caller, owner
from ..patches import Function, Patches

WRAPS_THE_FRAMEWORK = True
"""Tells `failures` that an error from native code below this module is the framework's."""

Hook = Callable[[Function, str, tuple[Any, ...], dict[str, Any], bool], Any]
"""Given what to call, its name, its arguments, and whether a framework is calling itself."""

_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType)
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHERS = "getitem setitem neg pos abs invert lt le gt ge eq ne bool int float len array"
_OPERATORS = [f"__{form}{name}__" for name in _ARITHMETIC.split() for form in ("", "r", "i")]
_OPERATORS += [f"__{name}__" for name in _OTHERS.split()]


class Calls:
    """Wrapping takes milliseconds, so it stays until a case comes that has no use for it."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._patches = Patches()
        self._wrappers: list[tuple[Any, str, Function]] = []
        self._hooks: list[Hook] = []

    def set_hooks(self, hooks: list[Hook] | None) -> None:
        """The first is the outermost. None takes the wrappers away."""
        self._hooks = hooks or []
        if hooks is None:
            self._patches.undo()
        elif not self._patches and self._adapter.module_types:
            self._wrappers = self._wrappers or list(self._wrap_all())
            for place, name, wrapper in self._wrappers:
                self._patches.set(place, name, wrapper)

    def _wrap_all(self) -> Iterator[tuple[Any, str, Function]]:
        lib = self._adapter.lib
        # Under the compat route, `torch` is a module of its own with copies of Paddle's names.
        parts = ("", ".nn.functional", ".linalg", ".fft", ".special")
        modules = (sys.modules.get(top + part) for top in (lib.__name__, "torch") for part in parts)
        for module in dict.fromkeys(filter(None, modules)):
            for name, real in list(vars(module).items()):
                if isinstance(real, _FUNCTIONS) and name[0] != "_":
                    yield module, name, self._wrapper(real, name)
        if not isinstance(lib.tensor, _FUNCTIONS):  # Paddle's is an object, and also a package
            yield type(lib.tensor), "__call__", self._wrapper(type(lib.tensor).__call__, "tensor")
        casts = ["to", "float", "double", "half", "bfloat16"]
        methods = [name for name in dir(lib.Tensor) if name[0] != "_"] + _OPERATORS
        for kind, names in ((lib.Tensor, methods), (self._adapter.module_types[0], casts)):
            for name in names:
                real = next((vars(b)[name] for b in kind.__mro__ if name in vars(b)), None)
                if isinstance(real, (types.FunctionType, types.MethodDescriptorType, _SLOT)):
                    yield kind, name, self._wrapper(real, name)

    def _wrapper(self, real: Function, name: str) -> Function:
        @functools.wraps(real)
        def relay(*args: Any, **kwargs: Any) -> Any:
            if not self._hooks or (who := owner(caller())) == "kit":
                return real(*args, **kwargs)
            call = real
            for hook in reversed(self._hooks):
                call = _through(hook, call, name, who == "framework")
            return call(*args, **kwargs)

        return relay


_SLOT = types.WrapperDescriptorType


def _through(hook: Hook, call: Function, name: str, internal: bool) -> Function:
    def relay(*args: Any, **kwargs: Any) -> Any:
        return hook(call, name, args, kwargs, internal)

    return relay
