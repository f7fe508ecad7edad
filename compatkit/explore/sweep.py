"""`sweep`: one snippet over the product of its axes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable
from typing import Any, Self, TypedDict

from ..core.errors import UsageError
from ..core.record import Record
from ..core.schema import check, require
from ..core.targets import DEFAULT, Targets
from ..preparing.namespace import notebook_case
from ..results import Labels, Results
from ..running.runner import stream
from ..views.blocks import Block
from ..views.progress import progress
from . import matrix, summary
from .axes import product, split_keywords


class _About(TypedDict):
    """What a results file keeps of a sweep, beside its records."""

    axes: dict[str, list[Any]]
    total: int


class Sweep(Results):
    """Results that display as a matrix."""

    @classmethod
    def restore(cls, records: list[Record], about: dict[str, Any]) -> Self:
        """From a results file. Raises ValueError if the records do not fit the axes."""
        check(about, _About)
        for name, labels in about["axes"].items():
            found = {str(r.labels[name]) if name in r.labels else None for r in records}
            require(found <= set(map(str, labels)), f"has a case that is not on the axis {name!r}")
        return cls(records, about)

    @property
    def interrupted(self) -> bool:
        return len(self) < int(self.about["total"])

    @property
    def summary(self) -> str:
        """Which cases differ, in words; how many, if they follow no short rule."""
        found = summary.sentences(self.about["axes"], self, self.about["total"], counts=True)
        return " ".join(found) or f"No case{' that ran' if self.interrupted else ''} differs."

    @functools.cached_property
    def _labels(self) -> Labels:
        axes = self.about["axes"]
        return Labels({name: dict.fromkeys(map(str, axes[name])) for name in axes}, closed=True)

    def _matrix(self) -> matrix.Matrix:
        return matrix.matrix(self.about["axes"], self, self.about["total"])

    def blocks(self) -> Iterable[Block]:
        return self._matrix().blocks()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        from .matrix_widget import MatrixView

        return MatrixView(self._matrix())._repr_mimebundle_()


def sweep(code: str, /, targets: Targets = DEFAULT, **keywords: Any) -> Sweep:
    """Runs `code` for every combination of the axes: `sweep("x.sum(dim)", dim=[0, 1], x=[...])`.

    Each keyword that is not an option of `compare` is an axis: a list of values, or a dict of
    labels and values, for a name in the snippet. An interrupt keeps the cases that finished.
    In a notebook, any other name is that variable of the notebook.
    """
    options, axes = split_keywords(keywords)
    if not axes:
        raise UsageError("give at least one axis, such as dtype=ck.DTYPES")
    labels, cases = product(notebook_case(code, targets, axes, **options), axes)
    done = {}
    with (
        contextlib.suppress(KeyboardInterrupt),
        progress(len(cases)) as advance,
        contextlib.closing(stream(cases)) as records,
    ):
        for index, record in records:
            done[index] = record
            advance(len(done))
    return Sweep([done[index] for index in sorted(done)], {"axes": labels, "total": len(cases)})
