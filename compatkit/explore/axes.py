"""Values for a snippet's free names, and the ready-made axes to draw them from."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

from ..core.case import Case
from ..core.errors import UsageError
from ..core.lines import Spans, prepend
from ..core.targets import Target
from ..core.wire import ITEMSIZE
from ..preparing.inputs import pack
from ..views.labels import label_of, usual_name
from ..views.source import input_lines

OPTIONS = (
    "paddle", "numpy", "inputs", "rtol", "atol", "grad", "strict", "timeout", "tf32", "cuda_as_cpu",
)  # fmt: skip
"""The keywords of `compare`; every other keyword names an axis."""

MAX_CASES = 10_000


class Expr(str):
    """A value given as source, shown by its label: `Expr("tall", "torch.ones(9, 1)")`."""

    source: str
    numpy: str

    def __new__(cls, label: str, source: str | None = None, numpy: str | None = None) -> Self:
        made = super().__new__(cls, label)
        made.source = source or label
        made.numpy = numpy or re.sub(
            r"\btorch\.", "np.", made.source.replace("torch.tensor(", "np.array(")
        )
        return made

    @property
    def label(self) -> str:
        return str(self)


def _dtype(name: str) -> Expr:
    return Expr(name, f"torch.{name}")


def named_dtype(axis: str, text: str) -> Expr:
    """The dtype that a text names, in any usual spelling."""
    if (name := usual_name(text)) not in ITEMSIZE:
        raise UsageError(f"{axis}= has the unknown dtype {text!r}. Valid: {', '.join(ITEMSIZE)}.")
    return _dtype(name)


DTYPES = tuple(
    _dtype(name)
    for name in (
        "bool", "uint8", "int8", "int16", "int32", "int64",
        "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
    )
)  # fmt: skip
SHAPES = ((), (0,), (1,), (3,), (0, 3), (1, 3), (2, 3), (2, 1, 3))
LAYOUTS = (
    Expr("contiguous", "lambda t: t"),
    Expr(
        "transposed",
        "lambda t: t.transpose(0, -1).contiguous().transpose(0, -1) if t.ndim > 1 else t",
        "lambda t: t.copy('F')",
    ),
    Expr("offset", "lambda t: torch.stack([torch.zeros_like(t), t])[1]"),
    Expr("stepped", "lambda t: torch.stack([t, torch.zeros_like(t)], -1)[..., 0]"),
)
"""Functions that keep a tensor's values and change how it lies in memory: `x = layout(x)`."""
SPECIAL_VALUES = (
    math.nan,
    math.inf,
    -math.inf,
    0.0,
    -0.0,
    2**31 - 1,
    -(2**31),
    2**63 - 1,
    -(2**63),
)
DEVICES = ("cpu", "gpu")
"""For an axis called `device`, which moves every target there."""


def assignment(name: str, value: Any, framework: str, code: str) -> list[str]:
    """The lines that give a name its value, in a framework's own spelling."""
    if isinstance(value, str) and not isinstance(value, Expr):
        if "dtype" in name and not re.search(rf"getattr\(\w+, *{name}\b", code):
            value = named_dtype(name, value)
        elif name == "device":
            value = value.replace("gpu", "cuda")
    if isinstance(value, Expr):
        return [f"{name} = {value.numpy if framework == 'numpy' else value.source}"]
    return input_lines(pack({name: value}), framework)


def bind(case: Case, values: Mapping[str, Any], labels: Mapping[str, Any] | None = None) -> Case:
    """`case` with an assignment for each value put before its code, so that it stands alone.

    A view can only be rebuilt with `as_strided`, which the frameworks spell differently, so it
    travels as an input instead.
    """
    written: dict[str, Any] = {}
    sent: dict[str, Any] = {}
    for name, value in values.items():
        lines = assignment(name, value, "torch", case.code)
        short = isinstance(value, Expr) or (len(lines) == 1 and len(lines[0]) < 2000)
        (written if short else sent)[name] = value

    spans: dict[str, Spans] = {}

    def prefixed(code: str, side: str) -> str:
        framework = side or "torch"
        used = [name for name in written if name != "device" or re.search(r"\bdevice\b", code)]
        lines = [line for name in used for line in assignment(name, written[name], framework, code)]
        code, spans[side] = prepend(lines, code, case.spans.get(side, []))
        return code

    targets = case.targets
    if isinstance(values.get("device"), str):
        targets = tuple(t if t.framework == "numpy" else t.on(values["device"]) for t in targets)
    code = prefixed(case.code, "")
    sides = {name: prefixed(side, name) for name, side in case.sides.items()}
    return case.replace(
        code=code,
        sides=sides,
        spans=spans,
        targets=targets,
        inputs=pack(sent, onto=case.inputs, codes=[code, *sides.values()]),
        labels={**case.labels, **(labels or {name: label_of(v) for name, v in values.items()})},
    )


def split_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits keywords into the options of `compare`, and the axes."""
    options = {name: value for name, value in keywords.items() if name in OPTIONS}
    if keywords.get("distribution") is True:  # with any other value it is an axis
        options["distribution"] = True
    return options, {name: value for name, value in keywords.items() if name not in options}


def check_used(case: Case, names: Iterable[str]) -> None:
    """Refuses an axis that the code never reads, as its rows would agree and mean nothing."""
    text = "\n".join([case.code, *case.sides.values()])
    for name in names:
        if name != "device" and not re.search(rf"(?<![\w.]){re.escape(name)}\b", text):
            raise UsageError(f"the snippet does not use the name {name!r}")


def labelled(name: str, values: Any) -> list[tuple[Any, Any]]:
    """An axis as pairs of a distinct label and a value. A dict gives its own labels."""
    if isinstance(values, Mapping):
        return [(label_of(label), value) for label, value in values.items()]
    if isinstance(values, (str, bytes, Target)) or not isinstance(values, Iterable):
        raise UsageError(f"{name}= must be a list of values, such as {name}=[{values!r}]")
    values = list(itertools.islice(values, MAX_CASES + 1))
    labels = [label_of(value) for value in values]
    if len(set(map(str, labels))) < len(labels):
        labels = [f"{label} #{at + 1}" for at, label in enumerate(labels)]
    return list(zip(labels, values))


def product(case: Case, axes: Mapping[str, Any]) -> tuple[dict[str, list[Any]], list[Case]]:
    """Each axis's labels, and a case for every combination, the last axis moving fastest."""
    check_used(case, axes)
    sized = [len(values) for values in axes.values() if isinstance(values, (range, list, tuple))]
    pairs = {} if math.prod(sized) > MAX_CASES else {n: labelled(n, v) for n, v in axes.items()}
    sizes = [len(each) for each in pairs.values()] or sized
    if math.prod(sizes) > MAX_CASES:
        raise UsageError(
            f"{' x '.join(map(str, sizes))} is {math.prod(sizes):,} cases, over the limit of "
            f"{MAX_CASES:,}. Shorten an axis, or use search()."
        )
    if empty := [name for name, each in pairs.items() if not each]:
        raise UsageError(f"{empty[0]}= has no values")
    cases = [
        bind(
            case,
            {n: v for n, (_, v) in zip(pairs, point)},
            {n: k for n, (k, _) in zip(pairs, point)},
        )
        for point in itertools.product(*pairs.values())
    ]
    return {name: [label for label, _ in each] for name, each in pairs.items()}, cases
