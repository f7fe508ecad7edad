"""Tells a layer that is wrong from one that is given the wrong mask, by trying another."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from . import settings
from .arrays import gap, is_mask
from .matching import match
from .taps import ROOT, Boundary, Call, Key, Pass, remasked
from .twins import GUIDED, Guidance, Twins

_AGREES = 1e-4


class Fault(NamedTuple):
    caller: Key
    """The call whose own code should have passed another mask."""
    left: str
    right: str
    """What the mask is in torch and in the port."""


def given(twins: Twins, key: Key) -> list[bool]:
    """For each side, whether this call is given a mask."""
    runs = twins.reference(""), twins.port("", GUIDED)
    return [any(map(is_mask, (run.values(Boundary(key, "input")) or {}).values())) for run in runs]


def _dropped(mask: Any) -> None:
    return None


def _inverted(mask: Any) -> Any:
    """A mask of floats is added to the scores, and has zeros where it keeps them."""
    return (mask == 0).astype(mask.dtype) * -1e9 if mask.is_floating_point() else ~mask


def _agree(key: Key, *runs: Pass) -> bool:
    at = Boundary(key, "output")
    ours, theirs = (run.values(at) or {} for run in runs)
    matched = match(at, ours, theirs).items() if ours and theirs else ()
    gaps = [gap(ours[path], each.seen(theirs)) for path, each in matched]
    return bool(gaps) and all(each < _AGREES for each in gaps)


def _is_stock(twins: Twins, key: Key) -> bool:
    return settings.is_library(twins.modules[1][twins.pairs[key[0]]])


def fault(twins: Twins, key: Key) -> Fault | None:
    """For a call whose output differs: the fault in its mask, if that explains it."""
    masked = given(twins, key)
    if key == ROOT or not any(masked) or (all(masked) and not _is_stock(twins, key)):
        return None

    def drop(at: Boundary, call: Call, tensors: dict[str, Any]) -> Mapping[str, Any]:
        return remasked(call, tensors, _dropped) if at == (key, "input") else {}

    if not masked[1]:
        runs = Pass(twins.sides[0], twins.names(0), "", drop), twins.port("", GUIDED)
        words = "given", "left out"
    else:
        change = _inverted if masked[0] else _dropped
        runs = twins.reference(""), twins.port("", Guidance(remasked=(key, change)))
        words = ("as that layer wants it", "inverted") if masked[0] else ("left out", "given")
    if not _agree(key, *runs):
        return None
    calls = twins.reference("").calls
    caller = calls[key].caller or ROOT
    while caller != ROOT and (len(set(given(twins, caller))) > 1 or _is_stock(twins, caller)):
        caller = calls[caller].caller or ROOT  # it only hands on what it gets
    return Fault(caller, *words)
