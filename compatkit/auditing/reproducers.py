"""Makes a finding small enough to read and to paste. Each stand-in is run before it counts."""

from __future__ import annotations

from collections.abc import Iterator

from ..calls.call import Call
from ..calls.shrinking import tensors_in
from ..core.case import Case
from ..core.messages import Inputs
from ..core.record import Record
from ..running.runner import run
from .ledger import LOADING


def _without_weights(case: Case) -> Case:
    """The case of a layer, which now keeps the weights that it is built with."""
    assert case.inputs
    values = {name: node for name, node in case.inputs["values"].items() if name != "load_weights"}
    used = {node["storage"] for node in tensors_in(values)}
    storages = [data if at in used else b"" for at, data in enumerate(case.inputs["storages"])]
    sides = {name: code.replace(f"\n{LOADING}", "") for name, code in case.sides.items()}
    code = case.code.replace(f"\n{LOADING}", "")
    return case.replace(code=code, sides=sides, inputs=Inputs(values=values, storages=storages))


def _cut_down(case: Case) -> Iterator[Case]:
    """The case on smaller tensors, with a remark that names the real ones."""
    real = tensors_in(case.inputs["values"]) if case.inputs else ()
    shapes = [f"{node['dtype']}{node['shape']}" for node in real]
    remark = f"Cut down from the real call, on {', '.join(shapes[:4]) or 'its weights'}."
    for smaller in Call(case.code, inputs=case.inputs).smaller():
        yield case.replace(inputs=smaller.inputs, remarks=(*case.remarks, remark))


def _stand_ins(record: Record) -> Iterator[Case]:
    """Simpler cases, the simplest first. An error seldom depends on a layer's weights."""
    if LOADING in record.case.code and not record.silent:
        bare = _without_weights(record.case)
        yield from list(_cut_down(bare)) or [bare]
    yield from _cut_down(record.case)


def _symptoms(record: Record) -> object:
    errors = [
        seen.error and (seen.error["type"], seen.error["kind"]) for seen in record.observations
    ]
    return record.aspects, errors


def smallest(record: Record) -> Record:
    """The first stand-in that differs in the same way, or else the record itself."""
    tried = map(run, _stand_ins(record))
    return next((each for each in tried if _symptoms(each) == _symptoms(record)), record)
