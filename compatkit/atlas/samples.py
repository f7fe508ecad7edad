"""A sample of op_db as plain data, and the snippets that are made from it."""

from __future__ import annotations

import ast
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.case import Case
from ..core.messages import InputNode
from ..knowledge.findings import EXTRA_FORMS as FORMS  # noqa
from ..knowledge.renames import REMARK
from ..views.source import literal
from .probes.op_db_messages import PlainSample

VARIANTS = {
    "plain": "",
    "offset": "on an offset view",
    "strided": "on a strided view",
    "nan": "with NaN",
    "inf": "with infinities and zeros",
    "grad": "under autograd",
    "error": "on invalid input",
}
"""Each way of running a sample, with the words that a finding uses for it."""

EPSILON = {
    "bfloat16": 2**-7, "float16": 2**-10, "complex32": 2**-10, "float32": 2**-23,
    "complex64": 2**-23, "float64": 2**-52, "complex128": 2**-52,
}  # fmt: skip

_SPECIALS = {"nan": [np.nan], "inf": [np.inf, -np.inf, 0.0, -0.0]}
_NO_SPECIALS = re.compile(
    r"linalg\.(?!(vector_)?norm|cross|diagonal|vecdot)|fft\.(?!i?fftshift)|i?stft|searchsorted"
    r"|cholesky|lu(_|$)|(geqrf|ormqr|qr|svd|pinverse|logdet|matrix_exp|triangular_solve)$"
    r"|(byte|char|short|int|long|frexp)$"
)
"""NaN has no defined outcome in LAPACK, in an FFT, among sorted keys or as an integer."""
_TO_INTEGER = re.compile(r"torch\.u?int")
_NOT_FINITE = re.compile("nan|-?inf")


@dataclass(frozen=True)
class Sample:
    op: str
    name: str
    """Its place in op_db, such as "#3" or "bilinear #3"."""
    dtype: str
    tensors: dict[str, tuple[str, np.ndarray]]
    """Each variable's dtype and values."""
    calls: dict[str, str]
    """The snippet's last lines, by form, such as function, method or operator."""
    apis: dict[str, str] = field(default_factory=dict)
    """By form, the name that the call uses, if that is not the op's."""
    alias: str = ""
    """Another name of the op, under which it is called."""
    when: str = ""
    """What sets it apart from the op's other samples, in the words of a finding."""
    distribution: bool = False
    random: bool = False
    invalid: bool = False
    varied: bool = False
    leaves: list[str] = field(default_factory=list)
    """The variables to differentiate."""
    rewritten: bool = False
    """Whether its call was rewritten to get past a name or keyword that a candidate lacks."""
    side: str = ""
    """Its one call under Paddle's names, if it needs them."""
    written: dict[tuple[str, bool], tuple[str, dict[str, InputNode]]] = field(
        default_factory=dict, init=False, compare=False
    )
    """The lines that build the tensors, and their inputs. The forms of a variant share them."""

    @classmethod
    def of(cls, plain: PlainSample) -> Sample:
        tensors = {
            name: (dtype, np.frombuffer(data, carrier).reshape(shape))
            for name, (dtype, carrier, shape, data) in plain["tensors"].items()
        }
        given: dict[str, Any] = {**plain, "tensors": tensors}
        return cls(**given)

    @property
    def is_drawn(self) -> bool:
        return self.random or self.distribution

    def trials(self) -> Iterator[Trial]:
        """The plain sample in each form, then its variants in the first form."""
        for form in self.calls:
            yield Trial(self, form, "error" if self.invalid else "plain")
        if not self.varied:
            return
        form, call = next(iter(self.calls.items()))
        yield from (Trial(self, form, variant) for variant in ("offset", "strided"))
        if not _NO_SPECIALS.match(self.op) and not _TO_INTEGER.search(call):
            dtype, values = next(iter(self.tensors.values()))
            for variant, specials in _SPECIALS.items() if "float" in dtype and values.size else ():
                flat, name = values.flatten(), next(iter(self.tensors))
                start = min(1, flat.size - 1)  # not first: a running maximum starts there
                flat[start : start + len(specials)] = specials[: flat.size - start]
                tensors = {**self.tensors, name: (dtype, flat.reshape(values.shape))}
                yield Trial(dataclasses.replace(self, tensors=tensors), form, variant)
        if self.leaves:
            yield Trial(self, form, "grad")


@dataclass(frozen=True)
class Trial:
    """One sample, in one form and one variant: what a case is written from."""

    sample: Sample
    form: str
    variant: str

    @property
    def call(self) -> str:
        return self.sample.calls[self.form]

    @property
    def api(self) -> str:
        return self.sample.apis.get(self.form, self.sample.op)

    @property
    def size(self) -> int:
        return sum(values.size for _, values in self.sample.tensors.values())

    @property
    def oddity(self) -> str:
        arrays = [values for _, values in self.sample.tensors.values()]
        if any(not values.size for values in arrays):
            return "on an empty tensor"
        return "on a 0-d tensor" if arrays and not arrays[0].ndim else ""

    def case(self, template: Case, packed: bool = False) -> Case:
        """`packed` gives `torch.tensor` the same lists, but sends their numbers beside the code.

        Otherwise a worker spends half its time on compiling literals. Such a case is not for keeps.
        """
        sample = self.sample
        packed = packed and all(target.route != "convert" for target in template.targets)
        if (key := (self.variant, packed)) not in sample.written:
            sample.written[key] = self._write(packed)
        lines, given = sample.written[key]
        labels = {"op": sample.op, "dtype": sample.dtype, "form": self.form}
        labels.update(variant=self.variant, sample=sample.name)
        labels["api"] = self.api
        if sample.alias:
            labels["alias"] = sample.alias
        if sample.rewritten:
            labels["respelt"] = "yes"
        inputs = {"values": given, "storages": []} if given else None
        grad = self.variant == "grad"
        sides = {"paddle": lines.replace("torch.", "paddle.") + sample.side} if sample.side else {}
        return template.replace(
            code=lines + self.call, inputs=inputs, grad=grad, labels=labels, sides=sides,
            distribution=sample.distribution, remarks=(REMARK,) if sides else (),
        )  # fmt: skip

    def _write(self, packed: bool) -> tuple[str, dict[str, InputNode]]:
        lines, given = "", dict[str, InputNode]()
        for name, (dtype, values) in self.sample.tensors.items():
            leaf = self.variant == "grad" and name in self.sample.leaves
            options = f"dtype=torch.{dtype}" + ", requires_grad=True" * leaf
            if not values.size:
                lines += f"{name} = torch.zeros({list(values.shape)}, {options})\n"
                continue
            base, view = _laid_out(values, self.variant)
            if packed and _spelt_exactly(values):
                numbers = base.shape, base.dtype.str, base.tobytes()
                given[f"_{name}"] = {"kind": "plain", "value": numbers}
                text = f"np.ndarray(*_{name}).tolist()"
            else:
                text = _literal(base)
            lines += f"{name} = torch.tensor({text}, {options}){view}\n"
        return lines, given

    def argument(self, keyword: str, position: int, default: Any) -> Any:
        """A literal argument of the call. Position 0 is the one after the input."""
        call = ast.parse(self.call, mode="eval").body
        assert isinstance(call, ast.Call)
        given = [each.value for each in call.keywords if each.arg == keyword]
        given += call.args[position + self.call.startswith("torch.") :]
        return ast.literal_eval(given[0]) if given else default

    def _with(self, change: Callable[[str, np.ndarray], np.ndarray]) -> Trial:
        tensors = {n: (d, np.asarray(change(d, v))) for n, (d, v) in self.sample.tensors.items()}
        return dataclasses.replace(self, sample=dataclasses.replace(self.sample, tensors=tensors))

    def with_fixed_weights(self) -> Trial:
        """Outside compatkit, each side would draw its own."""
        lines = "for weight in layer.parameters():\n    torch.nn.init.constant_(weight, 0.5)"
        call, side = (
            re.sub(r"(?m)^layer = .*", rf"\g<0>\n{each}", text, count=1)
            for text, each in (
                (self.call, lines),
                (self.sample.side, lines.replace("torch", "paddle")),
            )
        )
        sample = dataclasses.replace(self.sample, calls={self.form: call}, side=side)
        return dataclasses.replace(self, sample=sample)

    def smaller(self, thorough: bool) -> list[Trial]:
        """The same call on corners of its tensors, smallest first. Many are not valid."""

        def corner(first: int | None, middle: int | None, last: int | None) -> Trial:
            def cut(_: str, values: np.ndarray) -> np.ndarray:
                ends = [first, *[middle] * (values.ndim - 2), last][-values.ndim :]
                return values[tuple(map(slice, ends))] if values.ndim else values

            return self._with(cut)

        cuts: Iterable[tuple[Any, ...]] = (1, 1, 2), (2, 2, 2), (3, 3, 3), (1, None, None)
        if thorough:
            cuts = itertools.product((1, 2, None), (1, 2, None), (2, 4, None))
        corners = (corner(*cut) for cut in cuts)
        distinct = {
            tuple(v.shape for _, v in each.sample.tensors.values()): each for each in corners
        }
        smaller = (each for each in distinct.values() if each.size < self.size)
        return sorted(smaller, key=lambda each: each.size)


def _spelt_exactly(values: np.ndarray) -> bool:
    """A literal loses the sign of a NaN, and of a zero within a complex number."""
    if values.dtype.kind == "c":
        return bool(((abs(values.real) > 0) & (abs(values.imag) > 0)).all())
    return values.dtype.kind != "f" or not np.signbit(values[np.isnan(values)]).any()


def _laid_out(values: np.ndarray, variant: str) -> tuple[np.ndarray, str]:
    """A tensor, and what makes `values` of it: slicing or permuting, which all spell alike."""
    if variant == "offset" and values.ndim:
        return np.concatenate([np.zeros_like(values[:1]), values]), "[1:]"
    if variant == "strided" and sum(length > 1 for length in values.shape) > 1:
        return values.T, f".permute{tuple(reversed(range(values.ndim)))}"
    if variant == "strided" and values.ndim:
        spaced = np.stack([values, np.zeros_like(values)], -1).reshape(*values.shape[:-1], -1)
        return spaced, "[::2]" if values.ndim == 1 else "[..., ::2]"
    return values, ""


def _literal(values: np.ndarray) -> str:
    if "n" not in (text := repr(values.tolist())):  # neither nan nor inf
        return text
    if values.dtype.kind == "c":
        return literal(values.tolist())
    return _NOT_FINITE.sub(r'float("\g<0>")', text)
