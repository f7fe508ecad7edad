"""Writes one of op_db's samples as calls on named tensors, and checks them against op_db."""

from __future__ import annotations

import functools
import math
import random
import re
import types
import zlib
from typing import Any

import numpy as np
import torch

from .op_db_messages import PlainSample

_MAX_ELEMENTS = 2000
"""Beyond this a sample's literals are no longer a snippet that anyone reads."""

_NAMES = "xyzuvwabcdefghijklmnopqrst"
_DEFAULTS = {"device": "cpu", "requires_grad": "False", "layout": "torch.strided"}
_DEFAULTS["memory_format"] = "torch.preserve_format"
"""Keywords that are left out: they say nothing, or would move a snippet off its target's device."""
_SWAPPED = {"where", "polygamma", "einsum", "embedding", "embedding_bag"}
"""op_db wraps these to put the data first, where the function takes it second."""
_REFLECTED = {
    "__radd__": "+", "__rsub__": "-", "__rmul__": "*", "__rdiv__": "/", "__rmod__": "%",
    "__rpow__": "**", "__rmatmul__": "@", "__rand__": "&", "__ror__": "|", "__rxor__": "^",
}  # fmt: skip


class Unwritable(Exception):
    """The sample cannot be a snippet; the text says why."""


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def seed(*words: str) -> random.Random:
    number = zlib.crc32(" ".join(words).encode())
    torch.default_generator.manual_seed(number)
    random.seed(number)
    np.random.seed(number)
    return random.Random(number)


@functools.lru_cache(1024)
def _compiled(text: str) -> types.CodeType:
    return compile(text, "<sample>", "eval")


@functools.cache
def function_of(name: str) -> Any:
    found = functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), torch)
    return found if callable(found) else None


@functools.cache
def method_of(name: str) -> str | None:
    """The Tensor attribute for an op. The random fills, such as `uniform_`, only work in place."""
    spellings = [name] if function_of(name) else [name, f"{name}_"]
    return next((each for each in spellings if hasattr(torch.Tensor, each)), None)


def _readable(values: np.ndarray, dtype: str) -> np.ndarray:
    """Fewer digits. 16-bit values stay exact, as frameworks round a literal to them differently."""
    if values.dtype.kind == "c":
        short = np.empty_like(values)
        short.real, short.imag = _readable(values.real, dtype), _readable(values.imag, dtype)
        return short
    if dtype in ("float32", "float64", "complex64", "complex128"):
        size = np.abs(values)
        small = np.where(size >= 1e-4, np.rint(values * 1e5) / 1e5, values)
        return np.where((size >= 0.1) & (size < 1e9), np.rint(values * 100) / 100, small)
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fraction * 64) / 64, exponent))


class Call:
    """A sample's tensors, by name, and its arguments as source text."""

    def __init__(self, sample: Any, rounded: bool) -> None:
        self._rounded = rounded
        self._names: dict[int, str] = {}
        self._size = 0
        self.tensors: dict[str, tuple[str, np.ndarray]] = {}
        self.args = [self._write(each) for each in (sample.input, *sample.args)]
        self.kwargs = {
            key: self._write(value, key)
            for key, value in sample.kwargs.items()
            if key not in _DEFAULTS or str(value) != _DEFAULTS[key]
        }
        self._sample = sample

    def arguments(self, args: Any, kwargs: dict[str, Any]) -> str:
        """As source. Tensors that are new get names."""
        needed = {k: v for k, v in kwargs.items() if str(v) != _DEFAULTS.get(k)}
        keywords = (f"{key}={self._write(value, key)}" for key, value in needed.items())
        return ", ".join([*map(self._write, args), *keywords])

    def plain(
        self, op: str, name: str, calls: dict[str, str], dtype: str = "float32", more: Any = None
    ) -> PlainSample:
        """With the tensors that the calls name. `more` adds to them, or takes their place."""
        used = set(re.findall(r"\b[a-z]\w*\b(?!=)", " ".join(calls.values())))
        tensors = {
            key: (own, values.dtype.str, values.shape, values.tobytes())
            for key, (own, values) in {**self.tensors, **(more or {})}.items()
            if key in used
        }
        named = {form: re.match(r"torch\.([\w.]+)|[a-z]\w*(\.\w+)", t) for form, t in calls.items()}
        apis = {form: m[1] or f"Tensor{m[2]}" for form, m in named.items() if m}
        if op.startswith("__"):
            apis = dict.fromkeys(calls, f"Tensor.{op.replace('rdiv', 'rtruediv')}")
        return dict(op=op, name=name, tensors=tensors, calls=calls, dtype=dtype, apis=apis)

    def _write(self, value: Any, keyword: str = "") -> str:
        if isinstance(value, torch.Tensor):
            return self._names.get(id(value)) or self._name(value, keyword)
        if isinstance(value, (tuple, list)):
            items = ", ".join(map(self._write, value))
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
        if isinstance(value, slice):
            ends = ("" if each is None else str(each) for each in (value.start, value.stop))
            return ":".join([*ends, *([str(value.step)] if value.step else [])])
        if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
            return str(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, str):
            return (
                f'"{value}"' if value.isprintable() and not {'"', "\\"} & {*value} else repr(value)
            )
        if value is None or type(value) in (bool, int, float, complex):
            return repr(value)
        if value is ...:
            return "..."
        if value is getattr(torch.nn.functional, name := getattr(value, "__name__", ""), None):
            return f"torch.nn.functional.{name}"
        raise Unwritable(f"an argument is a {type(value).__name__}, which has no literal")

    def _name(self, tensor: Any, keyword: str) -> str:
        self._size += tensor.numel()
        if self._size > _MAX_ELEMENTS or tensor.ndim > 32 or len(self.tensors) == len(_NAMES):
            raise Unwritable(f"it is too large to write out (over {_MAX_ELEMENTS:,} elements)")
        if tensor.layout is not torch.strided or not tensor.is_cpu or tensor.is_quantized:
            raise Unwritable("an input is a sparse, meta or quantized tensor")
        dtype = dtype_name(tensor.dtype)
        if tensor.is_floating_point() or tensor.is_complex():
            wide = torch.complex128 if tensor.is_complex() else torch.float64
            values = tensor.to(wide).numpy(force=True).copy()
            values = _readable(values, dtype) if self._rounded else values
        else:
            values = tensor.numpy(force=True).copy()
        name = keyword or next(each for each in _NAMES if each not in self.tensors)
        self._names[id(tensor)], self.tensors[name] = name, (dtype, values)
        return name

    def spellings(self, op: str) -> dict[str, str]:
        """The call as a function and as a method, as far as torch has each."""
        keywords = [f"{key}={text}" for key, text in self.kwargs.items()]
        first, *rest = args = list(self.args)
        if op in _REFLECTED:
            left = f"({rest[0]})" if rest[0].startswith("-") else rest[0]
            return {"operator": f"{left} {_REFLECTED[op]} {first}"}
        if op == "__getitem__":
            index = rest[0][1:-1] if rest[0].startswith("(") else rest[0]
            return {"operator": f"{first}[{index or '()'}]"}
        calls = {}
        if op.rpartition(".")[2] in _SWAPPED and rest:
            args[:2] = rest[0], first[1:-1].rstrip(",") if op == "einsum" else first
        if function_of(op):
            calls["function"] = f"torch.{op}({', '.join(args + keywords)})"
        if (method := method_of(op)) and first in self.tensors:
            is_call = callable(getattr(torch.Tensor, method))
            calls["method"] = f"{first}.{method}" + f"({', '.join(rest + keywords)})" * is_call
        return calls

    def build(self, more: Any = None) -> dict[str, Any]:
        """New tensors, equal to those that the snippet's literals make."""
        return {
            name: torch.from_numpy(values).to(getattr(torch, dtype), copy=True)
            for name, (dtype, values) in {**self.tensors, **(more or {})}.items()
        }

    def by_op_db(self, entry: Any) -> Any:
        """What op_db's own callable makes of these tensors."""
        tensors = self.build()

        def swap(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return tensors[self._names[id(value)]]
            return type(value)(map(swap, value)) if type(value) in (tuple, list) else value

        sample = self._sample
        kwargs = {key: swap(value) for key, value in sample.kwargs.items()}
        return entry.op(swap(sample.input), *swap(tuple(sample.args)), **kwargs)

    def evaluate(self, text: str, tensors: dict[str, Any] | None = None) -> Any:
        return eval(_compiled(text), {"torch": torch, **(tensors or self.build())})

    def differentiable(self, text: str) -> list[str]:
        """The tensors for which torch has a gradient."""
        names = []
        for name in self.tensors:
            tensors = self.build()
            try:
                tensors[name].requires_grad_()
                result = self.evaluate(text, tensors)
                outputs = result if isinstance(result, (tuple, list)) else [result]
                wanted = [each for each in outputs if each.requires_grad]
                torch.autograd.grad(wanted, tensors[name], list(map(torch.ones_like, wanted)))
            except Exception:
                continue
            names.append(name)
        return names


def alike(a: Any, b: Any, values: bool) -> bool:
    if isinstance(a, (tuple, list)):
        pairs = isinstance(b, (tuple, list)) and len(a) == len(b)
        return pairs and all(alike(left, right, values) for left, right in zip(a, b))
    if not isinstance(a, torch.Tensor) or not isinstance(b, torch.Tensor):
        return type(a) is type(b) and repr(a) == repr(b)
    if (a.dtype, a.shape, a.layout) != (b.dtype, b.shape, b.layout):
        return False
    if not values:
        return True
    a, b = a.to_dense(), b.to_dense()
    if a.dtype == torch.complex32 or "float8" in str(a.dtype):
        a, b = a.to(torch.complex64), b.to(torch.complex64)
    if torch.equal(a, b) or not (a.is_floating_point() or a.is_complex()):
        return bool(torch.equal(a, b))
    # op_db's `__rdiv__` multiplies by a reciprocal, where `/` divides.
    return bool(torch.allclose(a, b, 4 * torch.finfo(a.dtype).eps, 0, equal_nan=True))
