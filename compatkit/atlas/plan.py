"""What an atlas covers: the caller's choice of ops and dtypes, and op_db's samples for them."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from ..core.case import Case
from ..core.errors import UsageError
from ..core.targets import DEFAULT, Targets
from ..knowledge import lookup, shipped
from ..knowledge.findings import DTYPES
from ..preparing.make import make_case
from ..running.functions import Died, call
from ..running.workers import Unavailable
from .probes.messages import Catalog, Entry, Samples
from .samples import Sample
from .written import written

Names = str | Iterable[Any] | None

TIMEOUT = 3
_SPELT_OTHERWISE = ("float32", "int64")
"""The dtypes in which aliases and the other forms of a call are tried."""
_PREFIX = re.compile(r"^(torch\.|paddle\.)?(Tensor\.)?")


class Batch(NamedTuple):
    """Some samples, how many op_db has, and by reason how many were left out."""

    samples: list[Sample]
    total: int
    left_out: dict[str, int]


def _ask(python: str, function: str, *arguments: Any) -> Any:
    """Calls a function of `probes/op_db.py`, in a process of its own that stays."""
    try:
        return call("_compatkit.atlas.probes.op_db", function, *arguments, python=python)
    except Died:
        raise
    except Unavailable as error:
        raise UsageError(f"cannot read op_db: {error}") from None
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and "torch.testing" not in str(error):
            raise UsageError(
                f"the atlas reads its samples from torch's op_db, which needs torch and numpy "
                f"in {python}: {error}"
            ) from None
        raise UsageError(
            "torch's op_db is private, and in this torch it is not what the atlas knows "
            f"({type(error).__name__}: {error}). The atlas is tested with torch 2.13; "
            "ck.known() needs no op_db."
        ) from None


@functools.cache
def _catalog(python: str) -> Catalog:
    try:
        found = cast(Catalog, _ask(python, "catalog"))
    except Died as error:
        raise UsageError(f"cannot load torch's op_db with {python}: {error}") from None
    own = {op: Entry(dtypes=["float32"], aliases=[], reason="") for op in written()}
    return {**found, "ops": own | found["ops"]}


def listed(names: Names, what: str) -> list[Any]:
    """An argument that names one thing or several, as a list. `what` is for an error's message."""
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    found = list(names) if isinstance(names, Iterable) and not callable(names) else [names]
    if not found:
        raise UsageError(f"{what} is empty; leave it out to take the default")
    return found


def find_ops(names: Names, ops: Mapping[str, Entry]) -> list[str]:
    """op_db's names for what people write: "narrow", "F.relu", "torch.clip", "conv1d"."""
    if names is None:
        return sorted(ops)
    found: list[str] = []
    for given in (str(each).strip() for each in listed(names, "the list of ops")):
        name = given if given in ops else re.sub(r"^F\.", "nn.functional.", _PREFIX.sub("", given))
        ending = [op for op in ops if op.endswith(f".{name}")]
        matches = (
            [op for op in ops if op == name]
            or [op for op in ops if name in ops[op]["aliases"]]
            or [op for op in ops if op == f"Tensor.{name}"]
            or [op for op in ending if not op.startswith("masked.")]
            or [op for op in [shipped.op_of(lookup.find(given) or "")] if op in ops]
        )
        if not matches:
            aliases = (alias for entry in ops.values() for alias in entry["aliases"])
            hint = lookup.did_you_mean(name, [*ops, *aliases])
            raise UsageError(f"torch's op_db has no op {given!r}.{hint}")
        found += matches
    return list(dict.fromkeys(found))


def _find_dtypes(names: Names) -> tuple[str, ...]:
    if names is None:
        return tuple(DTYPES)
    wanted = [_PREFIX.sub("", str(name).strip()) for name in listed(names, "the list of dtypes")]
    for name in wanted:
        if name not in DTYPES:
            hint = lookup.did_you_mean(name, DTYPES) or f" There are: {', '.join(DTYPES)}."
            raise UsageError(f"unknown dtype {name!r}.{hint}")
    return tuple(name for name in DTYPES if name in wanted)


def _untracked(sample: Sample) -> Sample:
    tensors = {name: each.replace(tracked=False) for name, each in sample.tensors.items()}
    return sample.replace(tensors=tensors)


@dataclass(frozen=True)
class Plan:
    """How to run each op of an atlas, and the source of its samples."""

    template: Case
    """The targets, tolerances and timeout that every case has."""
    dtypes: tuple[str, ...]
    limit: int | None
    """The most samples for each of op_db's entries and dtypes."""
    grad: bool

    @classmethod
    def of(
        cls, dtypes: Names, limit: int | None, grad: bool, targets: Targets, **options: Any
    ) -> Plan:
        """From the arguments of `atlas`. Raises UsageError for one that is wrong."""
        if limit is not None and (type(limit) is not int or limit < 1):
            raise UsageError(f"samples must be a whole number, 1 or more, not {limit!r}")
        template = make_case("", targets, **{"timeout": TIMEOUT, **options})
        if any(target.framework == "numpy" for target in template.targets):
            raise UsageError("the atlas is torch code, which the numpy target cannot run")
        return cls(template, _find_dtypes(dtypes), limit, bool(grad))

    @property
    def _python(self) -> str:
        torches = (each.python for each in self.template.targets if each.framework == "torch")
        return next(torches, None) or sys.executable

    def catalog(self) -> Catalog:
        return _catalog(self._python)

    def dtypes_of(self, entry: Entry) -> list[str]:
        return [] if entry["reason"] else [each for each in self.dtypes if each in entry["dtypes"]]

    def _read(self, function: str, *arguments: Any) -> Batch:
        try:
            got: Samples = _ask(self._python, function, *arguments)
        except Died:
            return Batch([], 0, {"torch crashed while making its samples": 1})
        return Batch(list(map(Sample.of, got["samples"])), got["total"], got["left_out"])

    def samples(self, op: str, dtype: str) -> Batch:
        """The valid samples of an op in one dtype: op_db's, their other spellings, and our own."""
        found, total, left_out = self._read("samples", op, dtype, self.limit, self.grad)
        if dtype in _SPELT_OTHERWISE:
            more = self._read("other_spellings", op, dtype, self.limit, self.grad)
            found, left_out = found + more.samples, left_out | more.left_out
        own = written().get(op, []) if dtype == "float32" else []
        found += [each if self.grad else _untracked(each) for each in own[: self.limit]]
        return Batch(found, total + len(own), left_out)

    def count(self, op: str, dtypes: Iterable[str]) -> int:
        """How many samples op_db has. None of them is written."""
        return sum(self._read("samples", op, dtype, 0, False).total for dtype in dtypes)

    def errors(self, op: str) -> Batch:
        """The samples that torch must reject."""
        batch = self._read("errors", op)
        wanted = [sample for sample in batch.samples if sample.dtype in self.dtypes]
        return Batch(wanted, batch.total - len(batch.samples) + len(wanted), batch.left_out)


def atlas_cases(
    ops: Names = None,
    dtypes: Names = None,
    samples: int | None = None,
    grad: bool = False,
    targets: Targets = DEFAULT,
    **options: Any,
) -> Iterator[Case]:
    """The atlas's cases, without running them. The arguments are those of `atlas`.

    A case's code is one assignment for each tensor and then the call, on the last line. Its labels
    are `op`, `dtype`, `form`, `variant` and `sample`. Every op and dtype is the default here.
    """
    plan = Plan.of(dtypes, samples, grad, targets, **options)
    catalog = plan.catalog()["ops"]

    def of_op(op: str) -> Iterator[Sample]:
        wanted = plan.dtypes_of(catalog[op])
        for dtype in wanted:
            yield from plan.samples(op, dtype).samples
        if wanted:
            yield from plan.errors(op).samples

    return (
        trial.case(plan.template)
        for op in find_ops(ops, catalog)
        for sample in of_op(op)
        for trial in sample.trials()
    )
