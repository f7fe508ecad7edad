"""Samples of our own, for what torch's test databases leave out. All are in float32."""

from __future__ import annotations

import functools

from ..samples import Sample
from . import chance, layers, tensors, training


@functools.cache
def written() -> dict[str, list[Sample]]:
    """All of them, by op, each named by its place among the op's."""
    found: dict[str, list[Sample]] = {}
    for topic in (layers, training, chance, tensors):
        for sample in topic.samples():
            own = found.setdefault(sample.op, [])
            own.append(sample.replace(name=f"own #{len(own)}"))
    return found
