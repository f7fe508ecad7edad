"""Writes one of op_db's samples as calls on named tensors, and checks them against op_db."""

from __future__ import annotations

import functools
import random
import re
import sys
import types
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ...calls.probes.writing import Unwritable, Writer, dtype_name, plain_tensor, values_of
from ...core.operators import ARITHMETIC
from .messages import PlainSample, Samples

REJECTED = "torch rejects it once its tensors are literals"

_MAX_ELEMENTS, _MAX_TENSORS, _MAX_RANK = 2000, 26, 32
"""Beyond these a sample's literals are no longer a snippet that anyone reads."""
_DEFAULTS = {
    "device": "cpu", "requires_grad": "False", "layout": "torch.strided",
    "memory_format": "torch.preserve_format",
}  # fmt: skip
"""Keywords that are left out: they say nothing, or would move a snippet off its target's device."""
_NOT_PORTABLE = (torch.device, np.generic, range, dict)
"""Arguments of these types would test the candidate's handling of the type, and not the op."""
_SWAPPED = {"where", "polygamma", "einsum", "embedding", "embedding_bag"}
"""op_db wraps these to put the data first, where the function takes it second."""
_REFLECTED = {f"__r{name}__": sign for name, sign in {**ARITHMETIC, "div": "/"}.items()}


class Literal(NamedTuple):
    """A tensor as a snippet will build it."""

    dtype: str
    values: np.ndarray


Literals = Mapping[str, Literal]


def seed(*words: str) -> random.Random:
    """Seeds every generator from some words, and gives one more that is seeded so."""
    number = zlib.crc32(" ".join(words).encode())
    torch.default_generator.manual_seed(number)
    random.seed(number)
    np.random.seed(number)
    return random.Random(number)


def shuffled(inputs: Iterable[Any], chance: random.Random) -> list[tuple[int, Any]]:
    """The inputs with their positions, in a random order."""
    numbered = list(enumerate(inputs))
    return chance.sample(numbered, len(numbered))


def collect(
    inputs: Collection[tuple[int, Any]],
    write: Callable[[int, Any, list[PlainSample]], list[PlainSample]],
    limit: int | None = None,
) -> Samples:
    """The samples of the first `limit` inputs that can be written, in the order of their positions.

    `write` gets a position, its input, and the first sample of each input so far.
    """
    kept: dict[int, list[PlainSample]] = {}
    left_out = Counter[str]()
    for at, given in inputs:
        try:
            if len(kept) == limit:
                raise Unwritable("it is beyond the number of samples asked for")
            kept[at] = write(at, given, [each[0] for each in kept.values()])
        except Unwritable as reason:
            left_out[str(reason)] += 1
    found = [sample for at in sorted(kept) for sample in kept[at]]
    return {"samples": found, "total": len(inputs), "left_out": dict(left_out)}


@functools.lru_cache(1024)
def _compiled(code: str) -> types.CodeType:
    return compile(code, "<sample>", "eval")


@functools.cache
def function_of(name: str) -> Any:
    """torch's function for an op, or None."""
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


def _apis(op: str, forms: Mapping[str, str]) -> dict[str, str]:
    """By form, the name under torch that its code calls."""
    if op.startswith("__"):
        return dict.fromkeys(forms, f"Tensor.{op.replace('rdiv', 'rtruediv')}")
    apis = {}
    for form, code in forms.items():
        if function := re.match(r"torch\.([\w.]+)", code):
            apis[form] = function[1]
        elif method := re.match(r"[a-z]\w*\.(\w+)", code):
            apis[form] = f"Tensor.{method[1]}"
    return apis


class SampleWriter(Writer):
    """Writes a sample's arguments, with a `Literal` for each tensor, and runs what it has written.

    With `rounded`, floats get few digits.
    """

    longest = sys.maxsize

    def __init__(
        self, args: Iterable[Any], kwargs: Mapping[str, Any], rounded: bool = True
    ) -> None:
        super().__init__()
        self._args, self._kwargs, self._rounded = tuple(args), kwargs, rounded
        self._elements = 0
        self._positional = [self.text(each) for each in self._args]
        self._keywords = self.keywords(kwargs)

    def keep(self, value: Any) -> Any:
        if not torch.is_tensor(value):
            return super().keep(value)
        self._elements += value.numel()
        is_full = self._elements > _MAX_ELEMENTS or len(self.values) == _MAX_TENSORS
        if is_full or value.ndim > _MAX_RANK:
            raise Unwritable(f"it is too large to write out (over {_MAX_ELEMENTS:,} elements)")
        if value.layout is not torch.strided or not value.is_cpu or value.is_quantized:
            raise Unwritable("an input is a sparse, meta or quantized tensor")
        dtype, values = dtype_name(value.dtype), values_of(value)
        if self._rounded and values.dtype.kind in "fc":
            values = _readable(values, dtype)
        return Literal(dtype, values)

    def text(self, value: Any) -> str:
        if isinstance(value, _NOT_PORTABLE):
            raise Unwritable(f"an argument is a {type(value).__name__}, which has no literal")
        if callable(value):
            name = getattr(value, "__name__", "")
            if value is getattr(torch.nn.functional, name, None):
                return f"torch.nn.functional.{name}"
        return super().text(tuple(value) if isinstance(value, torch.Size) else value)

    def keywords(self, kwargs: Mapping[str, Any]) -> list[str]:
        """Leaves out the `_DEFAULTS`, and names a tensor after its keyword."""
        needed = {k: v for k, v in kwargs.items() if k not in _DEFAULTS or str(v) != _DEFAULTS[k]}
        return [
            f"{keyword}={self.name(value, keyword) if torch.is_tensor(value) else self.text(value)}"
            for keyword, value in needed.items()
        ]

    def forms(self, op: str) -> dict[str, str]:
        """The call as a function and as a method, as far as torch has each, or as an operator."""
        first, *rest = args = list(self._positional)
        if op in _REFLECTED:
            left = f"({rest[0]})" if rest[0].startswith("-") else rest[0]
            return {"operator": f"{left} {_REFLECTED[op]} {first}"}
        if op == "__getitem__":
            return {"operator": f"{first}[{self.index(self._args[1])}]"}
        if op == "einsum":
            args = [rest[0], self.arguments(self._args[0], {}), *rest[1:]]
        elif op.rpartition(".")[2] in _SWAPPED and rest:
            args = [rest[0], first, *rest[1:]]
        forms = {}
        if function_of(op):
            forms["function"] = f"torch.{op}({', '.join(args + self._keywords)})"
        if (method := method_of(op)) and first in self.values:
            forms["method"] = f"{first}.{method}"
            if callable(getattr(torch.Tensor, method)):
                forms["method"] += f"({', '.join(rest + self._keywords)})"
        return forms

    def sample(
        self,
        op: str,
        name: str,
        forms: dict[str, str],
        dtype: str = "float32",
        tracked: Collection[str] = (),
        changed: Literals | None = None,
    ) -> PlainSample:
        """The sample, with the tensors that its `forms` name. `changed` adds or replaces some."""
        used = set(re.findall(r"\b[a-z]\w*\b(?!=)", " ".join(forms.values())))
        tensors = {
            variable: plain_tensor(each.dtype, each.values, variable in tracked)
            for variable, each in {**self.values, **(changed or {})}.items()
            if variable in used
        }
        return dict(
            op=op, name=name, tensors=tensors, forms=forms, dtype=dtype, apis=_apis(op, forms)
        )

    def build(self, changed: Literals | None = None) -> dict[str, Any]:
        """New tensors, equal to those that the snippet's literals make."""
        return {
            name: torch.from_numpy(each.values).to(getattr(torch, each.dtype), copy=True)
            for name, each in {**self.values, **(changed or {})}.items()
        }

    def apply(self, function: Any) -> Any:
        """What a function gives for the sample's arguments, with its tensors built anew."""
        tensors = self.build()

        def rebuilt(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return tensors[self.name(value)]
            return type(value)(map(rebuilt, value)) if type(value) in (tuple, list) else value

        kwargs = {keyword: rebuilt(value) for keyword, value in self._kwargs.items()}
        return function(*rebuilt(self._args), **kwargs)

    def evaluate(self, code: str, tensors: dict[str, Any] | None = None) -> Any:
        """The value of an expression on these `tensors`, or else on the sample's."""
        return eval(_compiled(code), {"torch": torch, **(tensors or self.build())})

    def differentiable(self, code: str) -> list[str]:
        """The tensors for which torch has a gradient."""
        names = []
        for name in self.values:
            tensors = self.build()
            try:
                tensors[name].requires_grad_()
                result = self.evaluate(code, tensors)
                outputs = result if isinstance(result, (tuple, list)) else [result]
                wanted = [each for each in outputs if each.requires_grad]
                torch.autograd.grad(wanted, tensors[name], list(map(torch.ones_like, wanted)))
            except Exception:
                continue
            names.append(name)
        return names


def alike(a: Any, b: Any, values: bool = True) -> bool:
    """Whether two of torch's results agree. Without `values`, only in dtypes and shapes."""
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
