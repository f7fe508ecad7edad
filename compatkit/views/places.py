"""Says where in a value the differences lie. Every phrase is tested against all the elements."""

from __future__ import annotations

import math

import numpy as np

from . import wording
from .values import Values, plane

_FEW = 6
"""The most positions worth listing, and the fewest elements worth finding a rule for."""


def where(values: Values, at: int) -> str:
    """Says where a candidate differs, such as "only on the border". Empty if nothing is brief."""
    side = values.sides[at]
    if not side.rule or side.rule["count"] in (1, side.array.size) and not values.is_list:
        return ""
    mask = values.marked(at)
    if mask.all() or not mask.any():
        return ""
    return _by_position(mask) or ("" if values.is_list else _by_value(values, at, mask))


def _positions(hit: np.ndarray, noun: str) -> str:
    """Names exactly the positions that are hit."""
    found = np.flatnonzero(hit)
    first, last = found[0], found[-1]
    word, nouns = ("at", "indices") if noun == "index" else ("in", f"{noun}s")
    if len(found) == 1:
        return f"{word} {noun} {first}"
    if last - first + 1 == len(found) and len(found) > 2:
        is_tail = last == len(hit) - 1
        return f"from {noun} {first} on" if is_tail else f"{word} {nouns} {first} to {last}"
    if len(found) <= _FEW:
        return f"{word} {nouns} {wording.join(map(str, found))}"
    if not np.diff(found, 2).any():
        return f"{word} {nouns} {first}, {found[1]}, {found[2]}, … {last}"
    return ""


def _by_position(mask: np.ndarray) -> str:
    """Describes the marked elements by their rows, columns and other axes."""
    axes = range(mask.ndim)
    if sum(length > 1 for length in mask.shape) < 2:
        hit = mask.reshape(-1)
        if words := _positions(hit, "index"):
            return words if words.startswith("from") else f"only {words}"
        first = int(hit.argmax())
        return f"only from index {first} on, and not at every one" if first >= len(hit) / 4 else ""
    hits = [np.asarray(mask.any(tuple(a for a in axes if a != axis))) for axis in axes]
    rows, columns, channels = plane(mask.shape)
    nouns = {channels: "channel", rows: "row", columns: "column"}
    phrases = {
        axis: words if axis in nouns else f"{words} along dimension {axis}"
        for axis, hit in enumerate(hits)
        if not hit.all() and (words := _positions(hit, nouns.get(axis, "index")))
    }
    # A triangle misses a row and a column, and to name those would say little.
    if all(axis not in phrases or hits[axis].mean() > 0.8 for axis in (rows, columns)):
        flat = mask.any(tuple(axis for axis in axes if axis not in (rows, columns)))
        if pattern := _pattern(np.asarray(flat)):
            phrases |= {rows: pattern, columns: ""}
    listed = ", ".join(filter(None, phrases.values()))
    return f"only {listed}" if listed else ""


def _pattern(flat: np.ndarray) -> str:
    """Names a border, stripes or a triangle that holds all of a matrix's marks."""
    for width in (1, 2, 3):
        inside = flat[width:-width, width:-width]
        if inside.size * 3 >= flat.size and not inside.any():
            return "on the border" + (f", {width} elements deep" if width > 1 else "")
    rows, columns = np.asarray(flat.all(1)), np.asarray(flat.all(0))
    if rows.any() and columns.any() and not flat[~rows][:, ~columns].any() and not rows.all():
        across, down = _positions(rows, "row"), _positions(columns, "column")
        if across and down:
            return f"in stripes, {across} and {down}"
        counts = wording.count(int(rows.sum()), "row"), wording.count(int(columns.sum()), "column")
        return f"in stripes, {wording.join(counts)}"
    if flat.shape[0] == flat.shape[1]:
        above, on, below = np.triu(flat, 1).any(), flat.diagonal().any(), np.tril(flat, -1).any()
        if not (above and below):
            parts = [word for word, hit in (("on", on), ("above", above), ("below", below)) if hit]
            return f"{' and '.join(parts)} the diagonal"
    return ""


def _by_value(values: Values, at: int, mask: np.ndarray) -> str:
    """Describes the marked elements by their values, such as being negative or NaN."""
    for side in (values.sides[0], values.sides[at]):
        for words, test in (("NaN", np.isnan), ("infinite", np.isinf)):
            if np.array_equal(test(side.array), mask):
                return f"exactly where {side.name} is {words}"
    ours, name = values.reference, values.sides[0].name
    if ours.dtype.kind in "cb" or not _FEW <= np.count_nonzero(mask) <= mask.size - _FEW:
        return ""
    with np.errstate(invalid="ignore"):
        for words, rule in (("negative", np.less), ("zero", np.equal), ("positive", np.greater)):
            if np.array_equal(rule(ours, 0), mask):
                return f"exactly where {name} is {words}"
        for word, sign in (("below", 1), ("above", -1)):
            signed = ours.astype(np.float64) * sign
            limit = _round_above(float(signed[mask].max()))
            beyond, count = np.count_nonzero(signed < limit), np.count_nonzero(mask)
            # A limit that many agreeing elements pass too would be true, and explain nothing.
            if math.isfinite(limit) and beyond - count <= min(count, mask.size - count) / 10:
                how = "exactly" if beyond == count else "only"
                return f"{how} where {name} is {word} {limit * sign + 0:g}"
    return ""


def _round_above(value: float) -> float:
    """The next number of two digits that is above `value`."""
    if not (math.isfinite(value) and abs(value) > 1e-300):
        return math.nan
    step = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
    limit = float(f"{(math.floor(value / step) + 1) * step:.2g}")
    return limit if limit > value else math.nan
