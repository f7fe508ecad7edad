"""Shows an atlas's table and its findings, as blocks and as a page of its own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from ..core.record import Record
from ..knowledge.findings import DTYPES, dtypes_of
from ..views import blocks as b
from ..views import headline, table_page, wording
from ..views.picture import picture
from .table import STATES, Row, Table

BLANK = "Blank: not run."
SEARCH_HINT = "An API or a finding: F.pad, NaN"

_MAX_OPS, _MAX_FINDINGS, _MAX_PICTURES = 40, 60, 20
_SETUP = re.compile(
    r"(?m)^(\w+ = torch\.(tensor|zeros)\(\[?.*dtype=|for weight in |.*\(weight, 0.5\)).*\n"
)
_INTRODUCTION = (
    "The samples of PyTorch's own test suite, and more of our own, run on each side. A row "
    "opens into its findings; a cell shows those for its dtype. Each snippet was confirmed in a "
    "fresh process. An op that agrees does so on these samples, which is no proof for others."
)


def call_of(finding: Record) -> str:
    """A finding's example without the lines that make its tensors, or a layer's weights."""
    lines = _SETUP.sub("", finding.code).split("\n")
    if len(lines) > 3:
        lines = [line for line in lines if f"torch.{finding.labels['op']}" in line] or lines
    return wording.shorten("; ".join(map(str.strip, lines)), 110)


def dtype_names(finding: Record) -> str:
    """Such as "f32 f64"."""
    return " ".join(DTYPES[each] for each in dtypes_of(finding))


def and_more(count: int, shown: int, noun: str) -> list[b.Block]:
    """A line that counts what is not shown, if anything is not."""
    if count <= shown:
        return []
    return [b.Sentence(f"… and {wording.count(count - shown, f'more {noun}')}")]


def _example(finding: Record, drawings: bool) -> Iterator[b.Block]:
    """A finding's snippet, its side-by-side view, and what to write instead."""
    labels = finding.labels
    yield b.Code(finding.code)
    if side := finding.case.sides.get("paddle"):
        yield b.Fold("The same under Paddle's names", [b.Code(side)])
    shown = picture(finding)
    shown.caption = ""
    yield from shown.blocks(drawings)
    if "instead" in labels:
        helper = ", with the helper below it" if "\ndef " in labels["paddle"] else ""
        advice = f" this{helper}. It has been run, and matches."
        yield b.Sentence([b.Span("In Paddle, write", "bold"), advice])
        yield b.Code(labels["instead"], whole=labels["paddle"])
    elif labels.get("cause"):
        yield b.Sentence(b.Span("No Paddle code that matches is known.", "faint"))


def finding_fold(
    finding: Record,
    prefix: str = "",
    opened: bool = False,
    with_cause: bool = True,
    more: Iterable[b.Block] = (),
) -> b.Fold:
    """A line that opens into a finding's example, and then into `more`."""
    cause = finding.labels.get("cause", "") if with_cause else ""
    title: list[b.Text] = [
        prefix,
        b.Badge(headline.kind(finding), finding.labels["finding"]),
        b.Span(f" {dtype_names(finding)} ", "faint"),
        b.Span(cause, "prose") if cause else b.Span(call_of(finding), "code"),
    ]
    inside = [*_example(finding, drawings=opened), *more]
    return b.Fold(title, inside, opened, data={"columns": finding.labels["dtypes"]})


def heading(table: Table) -> Iterator[b.Block]:
    """The tally of ops and of findings. Only the HTML has the versions."""
    yield b.Banner(table.kind, table.title, glyph_in_text=False)
    if len(table.rows) > 1:
        yield b.Sentence(table.subtitle)
    yield b.Either(html=[b.Sentence(b.Span(table.versions, "faint"))])


def _grid(table: Table) -> b.Table:
    rows: list[list[b.Text]] = [["", *(DTYPES[dtype] for dtype in table.dtypes)]]
    for row in table.rows[:_MAX_OPS]:
        kinds = map(row.cell, table.dtypes)
        rows.append([row.op, *(b.Badge(kind) if kind else "" for kind in kinds)])
    return b.Table(rows)


def _finding_lines(table: Table) -> Iterator[b.Block]:
    for at, each in enumerate(table.findings[:_MAX_FINDINGS]):
        op = f"{each.labels['op']}: " if len(table.rows) > 1 else ""
        badge = b.Badge(headline.kind(each), op + each.labels["finding"])
        yield b.Sentence([f"[{at}] ", badge, f" ({dtype_names(each)})"])
        yield b.Code(call_of(each), indent=6)
    yield from and_more(len(table.findings), _MAX_FINDINGS, "finding")


def _finding_folds(table: Table) -> Iterator[b.Block]:
    for at, each in enumerate(table.findings[:_MAX_PICTURES]):
        if len(table.rows) > 1:
            yield finding_fold(each, f"[{at}] {each.labels['op']} ")
        else:
            yield finding_fold(each, f"[{at}] ", opened=at == 0)
    yield from and_more(len(table.findings), _MAX_PICTURES, "finding")


def table_blocks(table: Table) -> Iterator[b.Block]:
    """The grid of ops by dtypes, and then the findings."""
    yield from heading(table)
    if len(table.rows) > 1:
        yield _grid(table)
        yield from and_more(len(table.rows), _MAX_OPS, "op")
        yield b.LEGEND
        yield from (b.Sentence(r.sentence()) for r in table.rows[:_MAX_OPS] if not r.is_compared)
    elif table.dtypes:
        yield b.Either(html=[_grid(table)])
    yield b.Either(text=_finding_lines(table), html=_finding_folds(table))


def _note(row: Row) -> str:
    """What stands beside an op's name on the page."""
    if not row.is_compared:
        return row.state
    if not row.findings:
        return ""
    first, *rest = row.findings
    return f"{first.labels['finding']}, +{len(rest)}" if rest else str(first.labels["finding"])


def _page_row(row: Row, dtypes: Sequence[str]) -> table_page.Row:
    left_out = {} if row.state == "skipped" else row.summary["left_out"]
    remarks = (b.Span(f"Left out ({n:,}): {reason}.", "faint") for reason, n in left_out.items())
    return table_page.Row(
        name=row.op,
        note=_note(row),
        state=row.state,
        search_text=row.search_text,
        cells=[row.cell(dtype) for dtype in dtypes] if row.is_compared else [],
        summary=[b.Sentence(row.sentence()), *map(b.Sentence, remarks)],
        folds=map(finding_fold, row.findings),
    )


def page(table: Table, unmeasured: Sequence[str]) -> str:
    """The whole table as one HTML file. `unmeasured` has a line for each API that is no row."""
    return table_page.page(
        title=f"Atlas: {table.versions}",
        introduction=[
            b.Sentence([b.Span(f"{table.title}.", "bold"), f" {table.subtitle}."]),
            b.Gap(),
            b.Sentence(_INTRODUCTION),
            b.Gap(),
            b.Sentence([b.LEGEND.text, b.Span(BLANK, "faint")]),
        ],
        hint=SEARCH_HINT,
        states={state: many for state, (_, many) in STATES.items()},
        columns={dtype: DTYPES[dtype] for dtype in table.dtypes},
        rows=(_page_row(row, table.dtypes) for row in table.rows),
        others=unmeasured,
    )
