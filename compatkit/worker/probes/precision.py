"""Runs a case with all its floats in one precision, whichever the code asks for.

Nothing else about the program may change, or the run would say nothing of the plain one. Three
things would, and each has a class here: an epsilon that follows the dtype, a tensor that shares an
array's memory, and a cast that makes a copy only between different dtypes.
"""

from __future__ import annotations

import dataclasses
import sys
from collections import deque
from typing import Any

import numpy as np

from ...core.messages import Report
from ...core.wire import Unchecked
from ..adapters.base import Adapter
from ..frames import caller, is_outside, wrapper
from ..patches import Function, Patches
from ..values import find
from .sharing import SharedArray

_REAL = ("float16", "bfloat16", "float32", "float64")
_COMPLEX = {"float32": "complex64", "float64": "complex128"}
_LEGACY = {"float32": "FloatTensor", "float64": "DoubleTensor"}
_CASTS = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
_CONVERSIONS = ("to", "type", "type_as", "astype", "cast")
"""Like the casts, these give their tensor itself if it has the dtype already."""


class Precision:
    """A hook for `Calls` that turns every float dtype, argument or result, into `dtype`."""

    def __init__(self, adapter: Adapter, dtype: str, patches: Patches, limits: str) -> None:
        """`limits` is the dtype whose epsilon the code gets where it asks for that of `dtype`."""
        self._adapter, self._dtype = adapter, dtype
        self._finfo = _Finfo(adapter.lib.finfo(adapter.dtype(limits)))
        self._arrays = _SharedArrays(adapter)
        self._casts = _Casts(adapter)
        self._met: set[str] = set()
        """The dtypes that the code has asked for, or been given."""
        self._replacements = dict.fromkeys(_REAL, dtype)
        self._replacements.update(dict.fromkeys(("complex32", *_COMPLEX.values()), _COMPLEX[dtype]))
        for name in ("FloatTensor", "DoubleTensor", "HalfTensor"):
            if hasattr(adapter.lib, name):
                patches.set(adapter.lib, name, getattr(adapter.lib, _LEGACY[dtype]))
        self._is_loading = False
        patches.wrap(adapter.lib if adapter.name == "torch" else None, "load", self._wrap_load)
        for kind in adapter.module_types if adapter.name == "paddle" else ():
            patches.wrap(kind, "__init__", self._wrap_layer_init)
        for module in dict.fromkeys([adapter.lib, sys.modules.get("torch")]):
            if getattr(module, "Tensor", None) is adapter.lib.Tensor:
                patches.wrap(module, "finfo", self._wrap_finfo)

    def _wrap_finfo(self, original: Function) -> Function:
        def finfo(*args: Any, **kwargs: Any) -> Any:
            found = original(*args, **kwargs)
            is_replaced = is_outside(caller()) and f"float{found.bits}" == self._dtype
            return self._finfo if is_replaced else found

        return finfo

    def _wrap_load(self, original: Function) -> Function:
        """A file's tensors are read in the dtype that they have there, and are converted after."""

        def load(*args: Any, **kwargs: Any) -> Any:
            self._is_loading = True
            try:
                return self.convert(original(*args, **kwargs))
            finally:
                self._is_loading = False

        return load

    def _wrap_layer_init(self, original: Function) -> Function:
        """Paddle's layers make their weights in float32 unless told, whatever the default dtype."""

        def init(layer: Any, *args: Any, **kwargs: Any) -> None:
            original(layer, *args, **kwargs)
            layer._dtype = self._replace_dtype(layer._dtype)

        return init

    @wrapper
    def relay(
        self,
        call: Function,
        name: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        internal: bool,
    ) -> Any:
        """Makes one call in this run's precision."""
        # Paddle's kernels take some of their own arguments in float32 only.
        if self._is_loading or (internal and self._adapter.name != "torch"):
            return call(*args, **kwargs)
        given = [*args, *kwargs.values()]
        if name in _CASTS:
            given.append(_CASTS[name])
            made = self._cast(args[0], _CASTS[name])
        else:
            if name == "rms_norm" and self._adapter.name == "torch":  # its default is finfo's eps
                eps = args[3] if args[3:] else kwargs.get("eps")
                eps = self._finfo.limits.eps if eps is None else eps
                args, kwargs = args[:3], {**kwargs, "eps": eps}
            args = tuple(map(self._replace_dtype, args))
            made = call(*args, **{key: self._replace_dtype(each) for key, each in kwargs.items()})
            self._arrays.pass_writes_on()
            if not any(made is each for each in args):
                made = self._convert_result(made, given)
            elif name not in _CONVERSIONS:  # it works in place
                return made
        return made if self._met <= {"float32"} else self._casts.follow(made, name, given)

    def _cast(self, value: Any, asked: str) -> Any:
        self._met.add(asked)
        if isinstance(value, self._adapter.module_types):
            return value
        return value.to(self._adapter.dtype(self._dtype))

    def _replace_dtype(self, value: Any) -> Any:
        """Gives this run's dtype for a float dtype or its name, and any other value as it is."""
        adapter = self._adapter
        if not isinstance(value, (str, *adapter.dtype_types)):
            return value
        name = value if isinstance(value, str) else adapter.dtype_name(value)
        if not (wanted := self._replacements.get(name)):
            return value
        self._met.add(name)
        return wanted if isinstance(value, str) else adapter.dtype(wanted)

    def _convert_result(self, made: Any, given: list[Any]) -> Any:
        converted = self.convert(made)
        if converted is not made and self._adapter.is_tensor(made):
            self._arrays.note(made, converted, given)
        return converted

    def convert(self, value: Any) -> Any:
        """Gives a tensor, or the tensors of a list or dict, the precision of this run."""
        adapter = self._adapter
        if not self._needs_converting(value):
            return value
        if type(value) in (list, tuple):
            return type(value)(map(self.convert, value))
        if isinstance(value, dict):
            value.update({key: self.convert(each) for key, each in value.items()})
        if not adapter.is_tensor(value):
            return value
        dtype = adapter.dtype(self._replace_dtype(adapter.dtype_name(value.dtype)))
        if not (adapter.requires_grad(value) and adapter.is_leaf(value)):
            return value.to(dtype)
        leaf = value.detach().to(dtype)
        adapter.require_grad(leaf)
        return leaf

    def _needs_converting(self, value: Any) -> bool:
        adapter = self._adapter
        if not isinstance(value, (list, tuple, dict, *adapter.tensor_types)):
            return False
        names = (adapter.dtype_name(each.dtype) for _, each in find(adapter.tensor_types, value))
        return any(self._replacements.get(name, name) != name for name in names)

    @property
    def halves(self) -> list[str]:
        """The half-precision dtypes that the code uses in a plain run."""
        return sorted(self._met & {"float16", "bfloat16"})

    @property
    def has_guessed(self) -> bool:
        """Whether the code was told an epsilon of float32, and may have meant another dtype's."""
        return bool(self.halves and self._finfo.asked - {"min", "max", "bits", "dtype"})

    def finish(self, report: Report) -> None:
        """Raises Unchecked if this may have been the run of another program."""
        report["halves"] = self.halves
        if self.has_guessed:
            raise Unchecked("the epsilon that the code asks for may be that of half precision")
        if self._arrays.has_lost_a_write():
            raise Unchecked("in another precision, a tensor does not share its array's memory")


class _Finfo:
    """Stands for `finfo`: an epsilon is a constant of the user's formula, and must not change."""

    def __init__(self, limits: Any) -> None:
        self.limits = limits
        self.asked: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "limits"), name)  # a copy starts without it
        self.asked.add(name)
        return found


@dataclasses.dataclass
class _Converted:
    """A converted tensor, and the array whose memory it would share in a plain run."""

    tensor: Any
    version: int
    shared: SharedArray


class _SharedArrays:
    """Copies a write to a converted tensor into its array, and notices one the other way."""

    _MOST = 16

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._watched: deque[_Converted] = deque()
        self._lost_a_write = False

    def note(self, made: Any, converted: Any, arguments: list[Any]) -> None:
        for argument in arguments:
            if shared := SharedArray.of(made, argument):
                version = self._adapter.version_of(converted)
                self._watched.append(_Converted(converted, version, shared))
        while len(self._watched) > self._MOST:
            self._lost_a_write |= self._watched.popleft().shared.was_written()

    def pass_writes_on(self) -> None:
        for each in self._watched:
            if (version := self._adapter.version_of(each.tensor)) != each.version:
                self._lost_a_write |= each.shared.was_written()
                each.shared.array[...] = self._adapter.as_floats(each.tensor)
                each.version, each.shared = version, SharedArray(each.shared.array)

    def has_lost_a_write(self) -> bool:
        return self._lost_a_write or any(each.shared.was_written() for each in self._watched)


class _Casts:
    """Follows each tensor's dtype in a plain run, so that a cast copies as it does there."""

    _ATTRIBUTE = "_compatkit_dtype"

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter

    def follow(self, made: Any, name: str, given: list[Any]) -> Any:
        """Gives a call's result, or a copy if it is the argument of a cast to another dtype."""
        adapter = self._adapter
        if not adapter.is_tensor(made):
            return made
        asked = [
            each if isinstance(each, str) else adapter.dtype_name(each)
            for each in given
            if isinstance(each, (str, *adapter.dtype_types))
        ]
        held = [
            each.dtype.name
            if isinstance(each, np.ndarray)
            else getattr(each, self._ATTRIBUTE, "float32")
            for each in given
            if isinstance(each, (np.ndarray, *adapter.tensor_types))
        ]
        others = held[1:] if name in _CONVERSIONS else held  # as in `x.type_as(other)`
        floats = [n for n in asked if n in _REAL] or [n for n in others if n in _REAL]
        if floats:
            plain = max(floats, key=_REAL.index)
            if made is given[0] and plain != held[0]:
                made = made.clone()
            setattr(made, self._ATTRIBUTE, plain)
        return made
