"""Decides what a record's picture shows. `text` and `html` only paint it, so they agree."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..core.observation import Observation
from ..core.outcome import ASPECTS, NOTES, Difference, Outcome
from ..core.record import Record
from ..core.tensors import comparable, leaves, marks, members, to_array, widen
from ..judge.text import numbered
from ..judge.text import read as read_text
from ..worker.messages import Node
from . import wording
from .grids import Cell, Grid, describe_window, grids, window

GLYPHS = {"same": "=", "differs": "≠", "inconclusive": "?"}
_MAX_ROWS, _MAX_PANES, _MAX_FINDINGS = 8, 6, 12
_CELLS = 720
"""The most elements in one picture, which keeps its HTML under 100 KB."""

_PHRASES = {
    "value": "gives other values",
    "shape": "gives another shape",
    "dtype": "gives another dtype",
    "structure": "returns another kind of result",
    "mutation": "differs in what it changes in place",
    "grad": "gives other gradients",
    "accepts": "accepts what {reference} rejects",
    "raises": "rejects what {reference} accepts",
    "missing": "lacks an API, keyword or kernel",
    "container": "returns another container",
    "alias": "differs in view against copy",
    "requires_grad": "differs in requires_grad",
    "error-type": "raises another type of error",
    "rounding": "rounds differently",
}


@dataclass
class Pane:
    """One value, or one error, on one side."""

    heading: str
    grids: list[Grid] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    marked: bool = False
    """Whether the heading itself is part of the difference."""
    folded: tuple[str, str] | None = None
    """A title and a long text that varies by machine; the text form leaves it out."""


@dataclass
class Row:
    title: str
    sides: list[list[Pane]]


@dataclass
class Picture:
    verdict: str
    headline: str
    columns: list[tuple[str, str]]
    """Each side's label, and its version and device."""
    rows: list[Row]
    findings: list[tuple[str, str]]
    """A tag and a sentence."""
    listings: list[tuple[str, str]] = field(default_factory=list)
    """A title and some code."""
    caption: str = ""
    above: list[Pane] = field(default_factory=list)
    """What all sides share, shown once before them."""


def _clause(record: Record, outcome: Outcome) -> str:
    reference = record.observations[0]
    if outcome.verdict == "inconclusive":
        return outcome.doubts[0]
    if outcome.verdict == "same":
        agrees = "raises too" if reference.error else f"agrees with {reference.target}"
        return f"{outcome.target} {agrees}"
    counted = [d for d in outcome.differences if d.counts(record.case.strict)]
    if counted[0].aspect in ("crash", "hang"):
        return counted[0].text
    phrases = dict.fromkeys(_PHRASES[d.aspect].format(reference=reference.target) for d in counted)
    return f"{outcome.target} {wording.join(phrases)}"


def headline(record: Record) -> str:
    """The verdict as one line of plain words."""
    if record.verdict != "same":
        outcomes = sorted(record.outcomes, key=lambda outcome: outcome.verdict != record.verdict)
        clauses = "; ".join(dict.fromkeys(_clause(record, each) for each in outcomes))
        return f"{record.verdict}{' silently' if record.silent else ''}: {clauses}"
    first = record.observations[0]
    # That a rewrite agrees says nothing of the torch spelling, so the line must not seem to.
    names = wording.join(
        f"the {seen.target} rewrite"
        if target.framework == "paddle" and record.case.is_hand_written(target)
        else seen.target
        for target, seen in zip(record.case.targets, record.observations)
    )
    if first.error:
        return f"same: {'both' if len(record.observations) == 2 else 'all'} raise"
    kept = [*(first.variables or ()), *(["what is printed"] if first.output else ()), *first.files]
    scope = f" on {wording.join(kept)}" if kept and not first.has_value else ""
    if record.case.grad:
        scope += ", gradients included" + (" for the marked leaves" if first.own_leaves else "")
    return f"same: {names} agree{scope}"


def _differs_in(name: str, paths: set[str]) -> bool:
    return any(path.startswith(name) for path in paths)


def _sections(record: Record, seen: Observation) -> dict[str, Node]:
    """The values of one side that are worth showing, by the paths that differences use."""
    if not seen.result:
        return {}
    by_variables = all(each.variables is not None for each in record.observations if each.result)
    shown = dict(seen.variables or {}) if by_variables else {}
    if seen.has_value or not by_variables:
        shown["result"] = seen.result
    differing = {
        difference.path for difference in record.differences if difference.aspect in ASPECTS
    }
    shown.update({name: node for name, node in seen.tensors.items() if name in differing})
    shown.update({name: node for name, node in seen.files.items() if _differs_in(name, differing)})
    values = read_text(seen.output, seen.version).values if seen.output else []
    for path, node in numbered("print", values).items():
        if "data" in node and (by_variables or path in differing):
            shown[path] = node
    compared = record.observations[0].grads or seen.grads
    shown.update({f"grad of {name}": node for name, node in seen.grads.items() if name in compared})
    for key, weight in seen.weights.items():
        label = record.observations[0].weights.get(key, weight)["label"]
        for path, node in ((label, weight["value"]), (f"grad of {label}", weight["grad"])):
            if path in differing:
                shown[path] = node
    return shown


def _is_flat(node: Node) -> bool:
    """A short sequence of plain values, such as a shape, reads best on one line."""
    items = node.get("items", ())
    plain = all(item["kind"] != "tensor" and "items" not in item for item in items)
    return node["kind"] == "sequence" and plain and len(items) <= 16


def _align(path: str, nodes: list[Node | None]) -> Iterator[tuple[str, list[Node | None]]]:
    """Splits containers into one row per member for as long as the sides have one structure."""
    inside = [members(node, path) if node else None for node in nodes]
    keys = [list(each or ()) for each, node in zip(inside, nodes) if node]
    if keys[0] and all(k == keys[0] for k in keys) and not all(_is_flat(n) for n in nodes if n):
        for key in keys[0]:
            yield from _align(key, [each[key] if each else None for each in inside])
    else:
        yield path, nodes


def value_pane(
    node: Node, against: list[tuple[Node, Difference, bool]] | None = None, budget: int = 200
) -> Pane:
    """`against`: other sides' nodes, how each differs, and whether it is the reference."""
    rules = [(n, d.details, first) for n, d, first in against or () if "position" in d.details]
    digits = max([details["digits"] for _, details, _ in rules], default=wording.DIGITS)
    pane = Pane(wording.kind_of(node))
    if "items" in node:
        pane.lines = [", ".join(map(wording.plain, node["items"]))] if node["items"] else []
    elif node["kind"] != "tensor":
        if node["kind"] not in ("None", "opaque", "module"):
            pane.grids = grids((), lambda _: Cell(wording.plain(node, digits), bool(rules)))
    elif not node.get("data"):
        pane.lines = ["(no elements)" if "data" in node else "(unchanged)"]
    else:
        values = to_array(node)
        rules = [rule for rule in rules if "digest" not in rule[0] and comparable(node, rule[0])]
        focus = [0] * values.ndim
        if rules and values.ndim:
            flat = min(details["position"] for _, details, _ in rules)
            focus = [int(at) for at in np.unravel_index(flat, values.shape)]
        shown = window(values.shape, focus, budget)
        part = widen(np.asarray(values[shown]))
        marked = np.zeros(part.shape, bool)
        for other, details, is_reference in rules:
            theirs = np.asarray(to_array(other).reshape(values.shape)[shown])
            marked |= marks(theirs, part, details) if is_reference else marks(part, theirs, details)

        def cell(at: tuple[int, ...]) -> Cell:
            text = wording.number(part[at].item(), digits if marked[at] else wording.DIGITS)
            return Cell(text, bool(marked[at]))

        pane.grids = grids(shown, cell)
        pane.lines = [note] if (note := describe_window(values.shape, shown)) else []
    return pane


def _row(record: Record, path: str, nodes: list[Node | None], budget: int) -> Row:
    found = [[d for d in outcome.differences if d.path == path] for outcome in record.outcomes]
    sides: list[list[Pane]] = []
    for at, node in enumerate(nodes):
        if node is None:
            sides.append([])
        elif node.get("items") and not _is_flat(node):
            inner = list(itertools.islice(leaves(node, ""), _MAX_PANES + 1))
            panes = [value_pane(leaf, None, budget // len(inner)) for _, leaf in inner[:_MAX_PANES]]
            for (key, _), pane in zip(inner, panes):
                pane.heading = f"{wording.shorten(key, 60)} {pane.heading}"
            sides.append(
                [Pane(wording.kind_of(node)), *panes, *[Pane("…")] * (len(inner) > _MAX_PANES)]
            )
        else:
            pairs = [(nodes[0], found[at - 1])] if at else list(zip(nodes[1:], found))
            against = [(other, d, bool(at)) for other, ds in pairs if other for d in ds]
            sides.append([value_pane(node, against, budget)])
        mine = found[at - 1] if at else [d for each in found for d in each]
        if sides[-1]:
            sides[-1][0].marked = any(d.aspect in ("shape", "dtype", "structure") for d in mine)
    return Row("" if path == "result" else wording.shorten(path, 80), sides)


def _failure(record: Record, at: int) -> list[Pane]:
    seen = record.observations[at]
    if not seen.error:
        folded = ("its last output", seen.log) if seen.log.strip() else None
        return [] if seen.result else [Pane(seen.status, lines=[seen.reason], folded=folded)]
    error, lines = seen.error, [wording.error_sentence(seen.error)]
    source = (seen.code or record.case.code_for(record.case.targets[at])).split("\n")
    if error["line"] and error["line"] <= len(source):
        place = record.case.place(error["line"], record.case.targets[at])
        lines.append(f"{place}: {wording.shorten(source[error['line'] - 1].strip(), 160)}")
    if "source" in error:
        lines.append(wording.shorten(f"in {error['source']}", 200))
    full = f"{error['traceback']}{error['type']}: {error['message']}"
    return [Pane("raises", lines=lines, folded=("full error", full))]


def _printed(seen: Observation) -> list[Pane]:
    lines = seen.printed.splitlines()
    shown = [wording.shorten(line, 120) for line in lines[:6]] + ["…"] * (len(lines) > 6)
    folded = ("all that was kept", seen.printed[:4000]) if shown != lines else None
    return [Pane("", lines=shown, folded=folded)] if lines else []


def picture(record: Record) -> Picture:
    observations = record.observations
    sections = [_sections(record, seen) for seen in observations]
    aligned = [
        row
        for path in dict.fromkeys(path for section in sections for path in section)
        for row in _align(path, [section.get(path) for section in sections])
    ]
    aligned = list(dict(aligned).items())  # a tensor in a container is listed by itself too
    differing = {d.path for d in record.differences if d.aspect in ASPECTS}
    chosen = sorted(
        sorted(range(len(aligned)), key=lambda i: aligned[i][0] not in differing)[:_MAX_ROWS]
    )
    budget = min(200, _CELLS // (len(observations) * max(len(chosen), 1)))
    rows = [_row(record, *aligned[index], budget) for index in chosen]
    failures = [_failure(record, at) for at in range(len(observations))]
    if not rows:
        rows.append(Row("", failures))
    else:
        rows[0].sides = [failure or panes for failure, panes in zip(failures, rows[0].sides)]
    if any(seen.printed for seen in observations):
        rows.append(Row("printed", [_printed(seen) for seen in observations]))
    if any(seen.warnings for seen in observations):
        texts = ["\n".join(seen.warnings)[:2000] for seen in observations]
        rows.append(
            Row("", [[Pane("", folded=("warnings", text))] if text else [] for text in texts])
        )

    title = headline(record)
    findings = [
        (d.aspect if d.aspect in ASPECTS else f"note, {d.aspect}", d.text)
        for d in record.differences
        # The headline and the panes already tell the whole of a plain error or crash.
        if d.path or d.aspect in ("grad", *NOTES) or d.data.get("both")
    ]
    findings += [
        ("unchecked", d) for each in record.outcomes for d in each.doubts if d not in title
    ]
    remarks = (*record.case.remarks, *(r for each in record.outcomes for r in each.remarks))
    findings += [("setup", remark) for remark in remarks]
    findings = [(tag, wording.shorten(text, 400)) for tag, text in dict.fromkeys(findings)]
    if len(findings) > _MAX_FINDINGS:
        findings[_MAX_FINDINGS:] = [("…", "more differences are in .differences")]
    if hidden := len(aligned) - len(chosen):
        findings.append(("not shown", wording.count(hidden, "more value")))
    columns = [
        (seen.target, " on ".join(filter(None, (seen.version, seen.device))))
        for seen in observations
    ]
    listings = [(f"{seen.target} ran", seen.code) for seen in observations if seen.code]
    caption = ", ".join(f"{name} = {value}" for name, value in record.labels.items())
    title, caption = wording.shorten(title, 600), wording.shorten(caption, 600)
    return Picture(record.verdict, title, columns, rows, findings, listings, caption)
