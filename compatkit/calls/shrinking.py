"""Cuts a call's tensors down, so that an example is small enough to read and to paste."""

from __future__ import annotations

import copy
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..core.inputs import as_array
from ..core.messages import InputNode, Inputs
from ..core.tensors import to_array, widen
from ..core.wire import is_inexact
from ..views.source import PERIOD
from .operand import Operand

Cut = tuple[int | None, int | None, int | None]
"""How much to keep of the first axis, of each in the middle, and of the last. None is all."""

_USUAL_CUTS: list[Cut] = [(1, 1, 2), (2, 2, 2), (3, 3, 3), (1, None, None)]
_ALL_CUTS: list[Cut] = list(itertools.product((1, 2, None), (1, 2, None), (2, 4, None)))
_FEW_ELEMENTS, _SHORT_AXIS = 64, 4


def _corner(operand: Operand, cut: Cut) -> Operand:
    rank = operand.values.ndim
    if not rank:
        return operand
    first, middle, last = cut
    ends = [first, *[middle] * (rank - 2), last][-rank:]
    return operand.replace(values=operand.values[tuple(map(slice, ends))], around=None)


def corners(tensors: Mapping[str, Operand], thorough: bool) -> list[dict[str, Operand]]:
    """Smaller sets of literal tensors, the smallest first. Each keeps a corner of every tensor."""

    def size(operands: Mapping[str, Operand]) -> int:
        return sum(operand.values.size for operand in operands.values())

    by_shapes = {}
    for cut in _ALL_CUTS if thorough else _USUAL_CUTS:
        cut_down = {name: _corner(operand, cut) for name, operand in tensors.items()}
        by_shapes[tuple(operand.values.shape for operand in cut_down.values())] = cut_down
    return sorted((each for each in by_shapes.values() if size(each) < size(tensors)), key=size)


def tensors_in(node: Any) -> Iterator[InputNode]:
    """The tensors in packed inputs, or in a part of them."""
    if isinstance(node, dict) and node.get("kind") == "tensor":
        yield node
    elif isinstance(node, (dict, list)):
        for each in node.values() if isinstance(node, dict) else node:
            yield from tensors_in(each)


def _telling_elements(node: InputNode, storages: list[bytes]) -> np.ndarray:
    """A few of its elements as raw items, with the least, the greatest and any NaN among them."""
    raw = as_array(node, storages).reshape(-1)
    if not raw.size:
        return raw
    flat = to_array(
        {"kind": "tensor", "dtype": node["dtype"], "shape": [raw.size], "data": raw.tobytes()}
    )
    values = widen(flat).real
    is_nan = values != values
    numbers = np.where(is_nan, 0, values)
    places = np.random.default_rng(0).integers(raw.size, size=PERIOD)
    places[1:4] = numbers.argmin(), numbers.argmax(), is_nan.argmax()
    return np.asarray(raw[places])


def _shortened(original: Inputs, code: str) -> Inputs:
    """Long axes get short, alike in every tensor, except for lengths that the code names."""
    inputs = copy.deepcopy(original)
    nodes, named = list(tensors_in(inputs)), set(map(int, re.findall(r"\d+", code)))
    long = sorted({n for node in nodes for n in node["shape"] if n > _SHORT_AXIS} - named)
    lengths = {n: min(n, _SHORT_AXIS + at) for at, n in enumerate(long)}
    storages: list[bytes] = []
    for node in nodes:
        shape = [lengths.get(n, n) for n in node["shape"]]
        items = np.resize(_telling_elements(node, inputs["storages"]), shape)
        if not is_inexact(node["dtype"]) and node["dtype"] != "bool":  # they may be indices
            items = items.view(node["dtype"]) % _SHORT_AXIS
        strides = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
        node.update(shape=shape, strides=strides, offset=0, storage=len(storages))
        storages.append(items.tobytes())
    return {**inputs, "storages": storages}


def _repeating(inputs: Inputs) -> Inputs:
    """Shapes and layouts stay, and a few elements repeat, which a script can say in one line."""
    storages = list(inputs["storages"])
    for node in tensors_in(inputs):
        items, size = _telling_elements(node, inputs["storages"]), len(storages[node["storage"]])
        if items.size and size > _FEW_ELEMENTS * items.itemsize:
            storages[node["storage"]] = np.resize(items, size // items.itemsize).tobytes()
    return {**inputs, "storages": storages}


def stand_ins(inputs: Inputs, code: str) -> Iterator[Inputs]:
    """Smaller forms of a real program's tensors, unless they are small already.

    A corner will not do for these, as they must still fit the sizes in `code`.
    """
    if any(len(data) > 4 * _FEW_ELEMENTS for data in inputs["storages"]):
        yield _shortened(inputs, code)
        yield _repeating(inputs)
