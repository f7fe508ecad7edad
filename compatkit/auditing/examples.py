"""Makes a finding small enough to read and to paste. Each smaller form is run before it counts."""

from __future__ import annotations

from collections.abc import Iterator

from ..calls.call import Call
from ..calls.shrinking import tensors_in
from ..core.case import Case
from ..core.messages import Inputs
from ..core.record import Record
from ..running.runner import run
from .log import LOADER, LOADING


def smallest(record: Record) -> Record:
    """The first simpler case that differs in the same way, or else the record itself."""
    tried = map(run, _simpler(record))
    return next((each for each in tried if _symptoms(each) == _symptoms(record)), record)


def _symptoms(record: Record) -> object:
    errors = (seen.error for seen in record.observations)
    return record.aspects, [error and (error["type"], error["kind"]) for error in errors]


def _simpler(record: Record) -> Iterator[Case]:
    """Simpler cases, the simplest first. An error seldom depends on a layer's weights."""
    inputs = record.case.inputs
    if inputs and LOADER in inputs["values"] and not record.silent:
        bare = _without_weights(record.case, inputs)
        yield from list(_cut_down(bare)) or [bare]
    yield from _cut_down(record.case)


def _without_weights(case: Case, inputs: Inputs) -> Case:
    """The case of a layer, which now keeps the weights that it is built with."""
    values = {name: node for name, node in inputs["values"].items() if name != LOADER}
    used = {node["storage"] for node in tensors_in(values)}
    storages = [data if at in used else b"" for at, data in enumerate(inputs["storages"])]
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
