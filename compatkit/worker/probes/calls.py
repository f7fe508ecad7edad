"""Passes each call of a framework's function or method through hooks."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from ...core.operators import SPECIAL_METHODS
from ..adapters.base import Adapter
from ..frames import caller, owner, wrapper
from ..patches import Function, Patches

WRAPS_THE_FRAMEWORK = True
"""Tells `failures` that an error from native code below this module is the framework's."""

Hook = Callable[[Function, str, tuple[Any, ...], dict[str, Any], bool], Any]
"""Is given what to call, its name, its arguments, and whether a framework is calling itself.

A hook passes on somebody else's call, so it must be marked as a `frames.wrapper`.
"""

_SUBMODULES = ("", ".nn.functional", ".linalg", ".fft", ".special")
_LAYER_CASTS = ("to", "float", "double", "half", "bfloat16")
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType)
_METHODS = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)


class Calls:
    """Wraps a whole framework. That takes milliseconds, so the wrappers stay from case to case."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._patches = Patches()
        self._wrappers: list[tuple[Any, str, Function]] = []
        self._hooks: list[Hook] = []

    def set_hooks(self, hooks: list[Hook] | None) -> None:
        """Sets the hooks, the outermost first. None takes the wrappers away as well."""
        self._hooks = hooks or []
        if hooks is None:
            self._patches.undo()
        elif not self._patches and self._adapter.module_types:
            if not self._wrappers:
                self._wrappers = [*self._wrap_functions(), *self._wrap_methods()]
            for place, name, wrapped in self._wrappers:
                self._patches.set(place, name, wrapped)
            self._replace_defaults()

    def _replace_defaults(self) -> None:
        """A Transformer keeps its default activation, and could not be saved with the old one."""
        nn = self._adapter.lib.nn
        for kind in (nn.Transformer, nn.TransformerEncoderLayer, nn.TransformerDecoderLayer):
            init, relu = inspect.unwrap(kind.__init__), nn.functional.relu
            defaults = (relu if each is relu.__wrapped__ else each for each in init.__defaults__)
            self._patches.set(init, "__defaults__", tuple(defaults))

    def _wrap_functions(self) -> Iterator[tuple[Any, str, Function]]:
        lib = self._adapter.lib
        # Under the compat route, `torch` is a module of its own with copies of Paddle's names.
        names = (top + part for top in (lib.__name__, "torch") for part in _SUBMODULES)
        for module in dict.fromkeys(filter(None, map(sys.modules.get, names))):
            for name, original in list(vars(module).items()):
                if isinstance(original, _FUNCTIONS) and not name.startswith("_"):
                    wrapped = self._wrap(original, name)
                    wrapped.__module__ = module.__name__  # where pickle will look for it
                    yield module, name, wrapped
        if not isinstance(lib.tensor, _FUNCTIONS):  # Paddle's is an object, and also a package
            yield type(lib.tensor), "__call__", self._wrap(type(lib.tensor).__call__, "tensor")

    def _wrap_methods(self) -> Iterator[tuple[Any, str, Function]]:
        tensor, layer = self._adapter.lib.Tensor, self._adapter.module_types[0]
        public = [name for name in dir(tensor) if not name.startswith("_")]
        methods = {tensor: (*public, *SPECIAL_METHODS, "__array__"), layer: _LAYER_CASTS}
        for kind, names in methods.items():
            for name in names:
                original = next((vars(b)[name] for b in kind.__mro__ if name in vars(b)), None)
                if isinstance(original, _METHODS):
                    yield kind, name, self._wrap(original, name)

    def _wrap(self, original: Function, name: str) -> Function:
        @functools.wraps(original)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            if not self._hooks or (who := owner(caller())) == "kit":
                return original(*args, **kwargs)
            call = original
            for hook in reversed(self._hooks[1:]):
                call = _through(hook, call, name, who == "framework")
            return self._hooks[0](call, name, args, kwargs, who == "framework")

        return hooked


def _through(hook: Hook, call: Function, name: str, internal: bool) -> Function:
    """Makes an inner hook look like the plain function, for the hook around it."""

    @wrapper
    def inner(*args: Any, **kwargs: Any) -> Any:
        return hook(call, name, args, kwargs, internal)

    return inner
