"""Makes a finding small enough to read and to paste. Each stand-in is run before it counts."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.case import Case
from ..core.messages import InputNode, Inputs
from ..core.record import Record
from ..core.tensors import to_array, widen
from ..core.wire import is_inexact
from ..running.runner import run
from ..views.source import PERIOD
from ..worker.inputs import as_array
from .ledger import LOADING

_FEW, _SHORT = 64, 4
"""A tensor with more elements is replaced, and a longer axis shortened."""


def _tensors(node: Any) -> Iterator[InputNode]:
    if isinstance(node, dict) and node.get("kind") == "tensor":
        yield node
    elif isinstance(node, (dict, list)):
        for each in node.values() if isinstance(node, dict) else node:
            yield from _tensors(each)


def _sample(node: InputNode, storages: list[bytes]) -> np.ndarray:
    """A few of its elements as raw items, with the least, the greatest and any NaN among them."""
    raw = as_array(node, storages).reshape(-1)
    if not raw.size:
        return raw
    values = widen(to_array({**node, "shape": [raw.size], "data": raw.tobytes()})).real  # type: ignore[typeddict-item]
    at = np.random.default_rng(0).integers(raw.size, size=PERIOD)
    numbers = np.where(values != values, 0, values)
    at[1:4] = numbers.argmin(), numbers.argmax(), (values != values).argmax()
    return np.asarray(raw[at])


def _shortened(case: Case, inputs: Inputs) -> Case:
    """Long axes get short, alike in every tensor, but for those that the code names."""
    nodes, named = list(_tensors(inputs)), set(map(int, re.findall(r"\d+", case.code)))
    long = sorted({n for node in nodes for n in node["shape"] if n > _SHORT} - named)
    sizes = {n: min(n, _SHORT + at) for at, n in enumerate(long)}
    storages: list[bytes] = []
    for node in nodes:
        shape = [sizes.get(n, n) for n in node["shape"]]
        items = np.resize(_sample(node, inputs["storages"]), shape)
        if not is_inexact(node["dtype"]) and node["dtype"] != "bool":  # they may be indices
            items = items.view(node["dtype"]) % _SHORT
        strides = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
        node.update(shape=shape, strides=strides, offset=0, storage=len(storages))
        storages.append(items.tobytes())
    return case.replace(inputs={**inputs, "storages": storages})


def _repeating(case: Case, inputs: Inputs) -> Case:
    """Shapes and layouts stay, and a few elements repeat, which a script can say in one line."""
    storages = list(inputs["storages"])
    for node in _tensors(inputs):
        sample, size = _sample(node, inputs["storages"]), len(storages[node["storage"]])
        if sample.size and size > _FEW * sample.itemsize:
            storages[node["storage"]] = np.resize(sample, size // sample.itemsize).tobytes()
    return case.replace(inputs={**inputs, "storages": storages})


def _without_weights(case: Case) -> Case:
    assert case.inputs
    values = {name: node for name, node in case.inputs["values"].items() if name != "load_weights"}
    used = {node["storage"] for node in _tensors(values)}
    storages = [data if at in used else b"" for at, data in enumerate(case.inputs["storages"])]
    sides = {name: code.replace(f"\n{LOADING}", "") for name, code in case.sides.items()}
    code = case.code.replace(f"\n{LOADING}", "")
    return case.replace(code=code, sides=sides, inputs=Inputs(values=values, storages=storages))


def _stand_ins(record: Record) -> Iterator[Case]:
    case = record.case
    bare = [_without_weights(case)] if LOADING in case.code and not record.silent else []
    for each in (*bare, case):
        if not each.inputs or all(len(data) <= 4 * _FEW for data in each.inputs["storages"]):
            yield from [each] if each is not case else []
            continue
        shapes = [f"{node['dtype']}{node['shape']}" for node in _tensors(each.inputs["values"])]
        remark = f"Cut down from the real call, on {', '.join(shapes[:4]) or 'its weights'}."
        for cut in (_shortened, _repeating):
            yield cut(each.replace(remarks=(*each.remarks, remark)), copy.deepcopy(each.inputs))


def _symptoms(record: Record) -> object:
    errors = [
        seen.error and (seen.error["type"], seen.error["kind"]) for seen in record.observations
    ]
    return record.aspects, errors


def smallest(record: Record) -> Record:
    """The first stand-in that differs in the same way, or else the record itself."""
    tried = map(run, _stand_ins(record))
    return next((each for each in tried if _symptoms(each) == _symptoms(record)), record)
