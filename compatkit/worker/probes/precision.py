"""Runs a case with all its floats in one precision, whichever the code asks for."""

from __future__ import annotations

import dataclasses
import sys
from collections import deque
from typing import Any

import numpy as np

from ...core.messages import Report
from ...core.wire import Unchecked
from ..adapters.base import Adapter
from ..frames import caller, is_outside
from ..patches import Function, Patches
from ..values import find

_REAL = ("float16", "bfloat16", "float32", "float64")
_COMPLEX = {"float32": "complex64", "float64": "complex128"}
_CASTS = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
_CONVERSIONS = ("to", "type", "type_as", "astype", "cast")
"""Like the casts, these give their tensor itself if it has the dtype already."""
_MEANT = "_compatkit_dtype"
_LEGACY = {"float32": "FloatTensor", "float64": "DoubleTensor"}
_MAX_LINKS = 16


@dataclasses.dataclass
class _Link:
    """A tensor that shared an array's memory until it was converted."""

    array: np.ndarray
    tensor: Any
    version: int
    content: int


@dataclasses.dataclass
class _Limits:
    """A `finfo` that notes what it is asked."""

    _real: Any
    _asked: set[str]

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_real"), name)
        self._asked.add(name)
        return found


class Precision:
    def __init__(self, adapter: Adapter, dtype: str, patches: Patches, limits: str) -> None:
        """`limits` is the dtype whose epsilon the code gets where it asks for that of `dtype`."""
        self._adapter, self._dtype = adapter, dtype
        self._limits = adapter.lib.finfo(adapter.dtype(limits))
        self._links: deque[_Link] = deque()
        self._lost_a_write = False
        self._asked: set[str] = set()
        self._met: set[str] = set()
        """The dtypes that the code has asked for, or been given."""
        self._names = dict.fromkeys(_REAL, dtype)
        self._names.update(dict.fromkeys(("complex32", *_COMPLEX.values()), _COMPLEX[dtype]))
        for name in ("FloatTensor", "DoubleTensor", "HalfTensor"):
            if hasattr(adapter.lib, name):
                patches.set(adapter.lib, name, getattr(adapter.lib, _LEGACY[dtype]))
        for kind in adapter.module_types if adapter.name == "paddle" else ():
            patches.wrap(kind, "__init__", self._starting)
        for module in dict.fromkeys([adapter.lib, sys.modules.get("torch")]):
            if getattr(module, "Tensor", None) is adapter.lib.Tensor:
                patches.wrap(module, "finfo", self._asking)

    def _asking(self, real: Function) -> Function:
        """An epsilon is a constant of the user's formula, so it must not follow the precision."""

        def as_written(*args: Any, **kwargs: Any) -> Any:
            found = real(*args, **kwargs)
            if f"float{found.bits}" != self._dtype:
                return found
            return _Limits(self._limits, self._asked)

        def relay(*args: Any, **kwargs: Any) -> Any:
            return (as_written if is_outside(caller()) else real)(*args, **kwargs)

        return relay

    def _starting(self, real: Function) -> Function:
        """Paddle's layers make their weights in float32 unless told, whatever the default dtype."""

        def relay(layer: Any, *args: Any, **kwargs: Any) -> None:
            real(layer, *args, **kwargs)
            layer._dtype = self._argument(layer._dtype)

        return relay

    def relay(
        self,
        call: Function,
        name: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        internal: bool,
    ) -> Any:
        # Paddle's kernels take some of their own arguments in float32 only.
        if internal and self._adapter.name != "torch":
            return call(*args, **kwargs)
        given = [*args, *kwargs.values()]
        if name in _CASTS:
            self._met.add(_CASTS[name])
            return self._as_meant(self._cast_to(args[0]), name, [*given, _CASTS[name]])
        if name == "rms_norm" and self._adapter.name == "torch":  # its default is such an epsilon
            eps = args[3] if args[3:] else kwargs.get("eps")
            args, kwargs = args[:3], {**kwargs, "eps": self._limits.eps if eps is None else eps}
        args = tuple(map(self._argument, args))
        made = call(*args, **{key: self._argument(each) for key, each in kwargs.items()})
        self._write_through()
        if any(made is each for each in args):
            return self._as_meant(made, name, given) if name in _CONVERSIONS else made
        converted = self.convert(made)
        if converted is not made and self._adapter.is_tensor(made):
            self._link(made, converted, [*args, *kwargs.values()])
        return self._as_meant(converted, name, given)

    def _as_meant(self, made: Any, name: str, given: list[Any]) -> Any:
        """Notes the dtype of `made` in a plain run, so that a cast copies as it does there."""
        adapter = self._adapter
        if self._met <= {"float32"} or not (adapter.module_types and adapter.is_tensor(made)):
            return made
        asked = [
            each if isinstance(each, str) else adapter.dtype_name(each)
            for each in given
            if isinstance(each, (str, *adapter.dtype_types))
        ]
        held = [
            each.dtype.name if isinstance(each, np.ndarray) else getattr(each, _MEANT, "float32")
            for each in given
            if isinstance(each, (np.ndarray, *adapter.tensor_types))
        ]
        wanted = held[1:] if name in _CONVERSIONS else held
        floats = [n for n in asked if n in _REAL] or [n for n in wanted if n in _REAL]
        if floats:
            meant = max(floats, key=_REAL.index)
            if made is given[0] and meant != held[0]:
                made = made.clone()
            setattr(made, _MEANT, meant)
        return made

    def _link(self, made: Any, converted: Any, given: list[Any]) -> None:
        for array in (each for each in given if isinstance(each, np.ndarray)):
            if hasattr(made, "data_ptr") and made.data_ptr() == array.ctypes.data:
                version = self._adapter.version_of(converted)
                self._links.append(_Link(array, converted, version, hash(array.tobytes())))
        self._let_go(_MAX_LINKS)

    def _write_through(self) -> None:
        for link in self._links:
            if (version := self._adapter.version_of(link.tensor)) != link.version:
                self._lost_a_write |= hash(link.array.tobytes()) != link.content
                link.version = version
                link.array[...] = self._adapter.as_floats(link.tensor)
                link.content = hash(link.array.tobytes())

    def _let_go(self, keep: int) -> None:
        while len(self._links) > keep:
            link = self._links.popleft()
            self._lost_a_write |= hash(link.array.tobytes()) != link.content

    @property
    def halves(self) -> list[str]:
        return sorted(self._met & {"float16", "bfloat16"})

    @property
    def has_guessed(self) -> bool:
        """Whether the code was told an epsilon of float32, and may have meant another dtype's."""
        return bool(self.halves and self._asked - {"min", "max", "bits", "dtype"})

    def finish(self, report: Report) -> None:
        """If a tensor has missed a write to its array, this was the run of another program."""
        report["halves"] = self.halves
        if self.has_guessed:
            raise Unchecked("the epsilon that the code asks for may be that of half precision")
        self._let_go(0)
        if self._lost_a_write:
            raise Unchecked("in another precision, a tensor does not share its array's memory")

    def _cast_to(self, value: Any) -> Any:
        if isinstance(value, self._adapter.module_types):
            return value
        return value.to(self._adapter.dtype(self._dtype))

    def _argument(self, value: Any) -> Any:
        adapter = self._adapter
        if not isinstance(value, (str, *adapter.dtype_types)):
            return value
        name = value if isinstance(value, str) else adapter.dtype_name(value)
        if not (wanted := self._names.get(name)):
            return value
        self._met.add(name)
        return wanted if isinstance(value, str) else adapter.dtype(wanted)

    def convert(self, value: Any) -> Any:
        """A tensor, or the tensors of a list or dict, in the precision of this run."""
        adapter = self._adapter
        if type(value) in (list, tuple):
            return type(value)(map(self.convert, value)) if self._is_off(value) else value
        if isinstance(value, dict) and self._is_off(value):
            value.update({key: self.convert(each) for key, each in value.items()})
        if not adapter.is_tensor(value) or not self._is_off(value):
            return value
        dtype = adapter.dtype(self._argument(adapter.dtype_name(value.dtype)))
        if isinstance(value, (np.ndarray, np.generic)):
            return value.astype(dtype)
        if not (adapter.requires_grad(value) and adapter.is_leaf(value)):
            return value.to(dtype)
        adapter.require_grad(made := value.detach().to(dtype))
        return made

    def _is_off(self, value: Any) -> bool:
        names = (
            self._adapter.dtype_name(t.dtype) for _, t in find(self._adapter.tensor_types, value)
        )
        return any(self._names.get(name, name) != name for name in names)
