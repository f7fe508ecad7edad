"""A sweep as a matrix of verdicts, and a sentence on what the differing cases share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from ..core.record import Record
from . import html, listing, table, wording

Axes = dict[str, list[Any]]
_MAX_COLUMNS, _MAX_HTML_ROWS = 8, 100


def _condition(name: str, values: list[str], everything: list[str]) -> str:
    others = [value for value in everything if value not in values]
    if len(others) < len(values) - 1:
        return f"{name} is not {wording.join(others, 12, 'or')}"
    return f"{name} is {wording.join(values, 12, 'or')}"


def shared(axes: Axes, group: Sequence[Record], records: Sequence[Record]) -> str:
    """What the records in `group` have in common, among the conclusive `records`."""
    inside = set(map(id, group))
    if len(group) == len(records):
        return "in every case"

    def among(name: str, some: Sequence[Record]) -> list[str]:
        found = {str(record.labels[name]) for record in some}
        return [str(label) for label in axes[name] if str(label) in found]

    box = {n: among(n, group) for n in axes if among(n, group) != among(n, records)}
    matching = [r for r in records if all(str(r.labels[n]) in values for n, values in box.items())]
    only = " and ".join(_condition(n, values, among(n, records)) for n, values in box.items())
    if box and len(matching) == len(group):
        return f"only when {only}, and always then"
    outside = [record for record in matching if id(record) not in inside]
    sure = {n: [v for v in among(n, group) if v not in among(n, outside)] for n in axes}
    whenever = ", or ".join(_condition(n, v, among(n, matching)) for n, v in sure.items() if v)
    parts = [f"only when {only}"] if box else []
    if whenever:
        rest = sum(all(str(r.labels[n]) not in v for n, v in sure.items()) for r in group)
        others = f", and in {wording.count(rest, 'other case')}" if rest else ""
        parts.append(f"{'there, ' * bool(box)}whenever {whenever}{others}")
    return "; ".join(parts) or "with no pattern along any one axis"


def sentences(axes: Axes, records: Sequence[Record]) -> list[str]:
    judged = [record for record in records if record.verdict != "inconclusive"]
    lines = []
    for kind, start, pool in (
        ("differs", "Differs silently", judged),
        ("loud", "Differs with an error", judged),
        ("inconclusive", "Inconclusive", records),
    ):
        if group := [record for record in records if listing.kind(record) == kind]:
            lines.append(f"{start} {shared(axes, group, pool)}.")
            if kind == "inconclusive":
                doubts = (doubt for outcome in group[0].outcomes for doubt in outcome.doubts)
                lines[-1] += f" For one, {next(doubts)}."
    return lines


@dataclass
class Matrix:
    title: str
    verdict: str
    sentences: list[str]
    row_axes: list[str]
    columns: list[str]
    rows: list[tuple[list[str], list[Record | None]]]
    """Each row's labels and cells; None for a case that was not run."""


def matrix(axes: Axes, records: Sequence[Record], total: int) -> Matrix:
    narrow = [name for name, labels in axes.items() if len(labels) <= _MAX_COLUMNS]
    across = narrow[-1] if narrow and len(axes) > 1 else None
    row_axes = [name for name in axes if name != across]
    columns = [str(label) for label in axes[across]] if across else [""]
    found: dict[tuple[str, ...], dict[str, Record]] = {}
    for record in records:
        cells = found.setdefault(tuple(str(record.labels[name]) for name in row_axes), {})
        cells[str(record.labels[across]) if across else ""] = record
    ordered = sorted(found, key=lambda key: min(map(listing.rank, found[key].values())))
    title, verdict = listing.tally(records), listing.overall(records)
    if len(records) < total:
        title = f"interrupted with {total - len(records):,} not run; {title}"
        verdict = verdict.replace("same", "inconclusive")
    return Matrix(
        title,
        verdict,
        sentences(axes, records),
        row_axes,
        [f"{across}={label}" if across else "verdict" for label in columns],
        [(list(key), [found[key].get(label) for label in columns]) for key in ordered],
    )


def _rows(shown: Matrix, most: int | None = None) -> list[table.Row]:
    rows: list[table.Row] = [[*shown.row_axes, *shown.columns]]
    for key, cells in shown.rows[:most]:
        rows.append([*key, *(listing.badge(r) if r else "not run" for r in cells)])
    return rows


def as_text(shown: Matrix) -> str:
    lines = table.as_text(_rows(shown))
    return "\n".join([shown.title, *shown.sentences, *lines, table.LEGEND.text])


def heading(shown: Matrix) -> str:
    lines = "".join(f"<div>{escape(line)}</div>" for line in shown.sentences)
    return html.banner(shown.verdict, shown.title) + lines


def legend() -> str:
    return table.LEGEND.html


def as_html(shown: Matrix) -> str:
    rows = table.as_html(_rows(shown, _MAX_HTML_ROWS))
    rest = len(shown.rows) - _MAX_HTML_ROWS
    more = (
        f"<div>… and {wording.count(rest, 'more row')}; see .to_frame()</div>" if rest > 0 else ""
    )
    return html.scrolling(f"{heading(shown)}{rows}{more}<div>{legend()}</div>")
