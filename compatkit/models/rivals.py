"""Finds the layers that were paired by the order in which they run, and could run in another."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from .arrays import identical
from .taps import Boundary, Key
from .twins import FREE, Guidance, Twins


def _lineage(twins: Twins, layer: str) -> list[Key]:
    """The calls from the model's own down to the first that uses this layer."""
    calls = twins.reference("").calls
    found = [(twins.owner(layer), 1)]
    while caller := calls[found[0]].caller:
        found.insert(0, caller)
    return found


def _feeds(twins: Twins, first: Key, second: Key) -> bool:
    """Whether the port's second call takes what the first gives, so that their order is fixed."""
    spoilt = Guidance(0, Boundary(first, "output"))
    before, after = (
        twins.port("", each).values(Boundary(second, "input")) for each in (FREE, spoilt)
    )
    if before is None or after is None:
        return before is not None
    return any(path not in after or not identical(before[path], after[path]) for path in before)


def around(twins: Twins, key: Key) -> Iterator[tuple[str, str]]:
    """The pairs of torch's layers whose mix-up would show as a fault in this call."""
    if twins.port("", FREE).error:  # no choice among weights of one shape mends that
        return
    for rivals in twins.plan.pairing.rivals:
        for pair in itertools.pairwise(rivals):
            first, second = (_lineage(twins, layer) for layer in pair)
            shared = sum(a == b for a, b in zip(first, second))
            involved = first[shared - 1 :] + second[shared:]
            if key[0] not in {name for name, _ in involved}:
                continue
            branches = first[shared : shared + 1] + second[shared : shared + 1]
            if len(branches) < 2 or not _feeds(twins, *branches):
                yield pair
