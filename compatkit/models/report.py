"""What `compare_models` returns, and how it is shown. It needs neither framework."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from ..comparison import Comparison
from ..core.errors import UsageError
from ..core.outcome import together
from ..results import Results
from ..views import listing, wording
from ..views.blocks import (
    Banner,
    Block,
    Drawing,
    Either,
    Entries,
    Entry,
    Fold,
    Span,
    Table,
    Text,
    tagged,
)
from ..views.headline import headline, kind
from ..views.picture import picture
from ..views.report import VerdictReport
from . import plots

if TYPE_CHECKING:
    import pandas

_MAX_FAULTS, _MAX_ROWS, _MAX_NOTES = 8, 400, 12
_GAPS = {"gap": "by itself", "drift": "end to end"}


class _Row(NamedTuple):
    """One check, and its figures: a layer's `kind`, `gap` and `drift`, `losses` and `causes`."""

    check: Comparison
    figures: dict[str, Any]

    @property
    def name(self) -> str:
        labels = self.check.labels
        name = labels.get("check") or labels["layer"] or "(the model)"
        return f"{name} (call {labels['call']})" if labels.get("call", 1) > 1 else str(name)

    @property
    def causes(self) -> list[tuple[str, str]]:
        return [("cause", cause) for cause in self.figures.get("causes", ())]

    def size(self, figure: str) -> str:
        """Words a gap. Rounding gets no digits, since they change from one processor to another."""
        gap = self.figures.get(figure, np.nan)
        if np.isnan(gap):
            return ""
        return "< 1e-05" if gap < 1e-5 else f"{gap:.0e}"

    def cells(self) -> list[Text]:
        """Gives its line of the table in the text."""
        badge = listing.verdict_badge(self.check)
        return [self.name, self.figures.get("kind", ""), badge, *map(self.size, _GAPS)]

    def entry(self, values: bool = True, drawings: bool = False) -> Entry:
        """Gives its line in HTML, which opens into the side-by-side view."""
        name, layer_kind, badge, *sizes = self.cells()
        gaps = ", ".join(f"{words} {size}" for words, size in zip(_GAPS.values(), sizes) if size)
        cells = [badge, Span(str(name), "code"), layer_kind, Span(gaps, "faint")]
        return Entry(cells, self._inside(values, drawings))

    def _inside(self, values: bool, drawings: bool) -> Iterator[Block]:
        shown = picture(self.check)
        shown.caption, shown.small_print = "", []
        shown.findings[:0] = self.causes
        if not values:
            shown.rows = []
        yield from shown.blocks(drawings)

    def findings(self) -> list[tuple[str, str]]:
        """Gives its causes, and then its errors or its first few differences."""
        errors = [seen.error for seen in self.check.observations if seen.error]
        if errors:
            return self.causes + [("raises", wording.error_sentence(each)) for each in errors]
        found = [(d.aspect, d.text) for d in self.check.differences if d.counts(False)]
        return self.causes + found[:3]


class ModelComparison(Results, VerdictReport):
    """A Comparison for each call of a layer, and for each check of the whole model."""

    @property
    def verdict(self) -> str:
        return together(check.verdict for check in self)

    @property
    def layer(self) -> str | None:
        """The first model's name for the first layer at fault: "" for its own `forward`."""
        return self.about["layer"]  # type: ignore[no-any-return]

    @property
    def unpaired(self) -> dict[str, list[str]]:
        """By each side's label, such as "torch", the layers and weights that have no partner."""
        return self.about["unpaired"]  # type: ignore[no-any-return]

    def to_frame(self) -> pandas.DataFrame:
        """One row a check, with a layer's `kind`, own `gap`, `drift` end to end, and `cause`."""
        rows = self.about["rows"]
        more = {name: [row.get(name) for row in rows] for name in ("kind", *_GAPS)}
        causes = ["; ".join(row.get("causes", ())) for row in rows]
        return super().to_frame().drop(columns="code").assign(**more, cause=causes)

    def blocks(self) -> Iterator[Block]:
        rows = list(map(_Row, self, self.about["rows"]))
        faults = self._faults(rows)[:_MAX_FAULTS]
        if faults:
            yield Banner(kind(faults[0].check), self._blame(faults[0]), glyph_in_text=False)
            yield from tagged(faults[0].findings())
        else:
            yield Banner("same", self._agreement(), glyph_in_text=False)
        yield from self._plots(rows)
        if faults:
            table = Table([["layer", "kind", "verdict", *_GAPS.values()], *map(_Row.cells, faults)])
            entries = Entries([row.entry(drawings=row is faults[0]) for row in faults])
            yield Either(text=[table], html=[entries])
        # The values of hundreds of layers would fill megabytes.
        everything = Entries([row.entry(values=False) for row in rows[:_MAX_ROWS]])
        yield Fold(listing.tally(self).replace("case", "check", 1), [everything], in_text="title")
        yield from tagged(self._notes(rows))

    def _cases_to_test(self) -> NoReturn:
        raise UsageError("a model's layers have no code to test; compare a snippet that calls one")

    def _what_differs(self) -> list[str]:
        return list(dict.fromkeys(aspect for check in self for aspect in check.aspects))

    def _faults(self, rows: list[_Row]) -> list[_Row]:
        """Lists the first layer at fault, then the checks of the whole, then the other layers."""

        def order(row: _Row) -> tuple[bool, ...]:
            labels = row.check.labels
            is_first = self.layer is not None and labels.get("layer") == self.layer
            return row.check.verdict != "differs", not is_first, "check" not in labels

        return sorted((row for row in rows if row.check.verdict != "same"), key=order)

    def _agreement(self) -> str:
        checks = [each.labels["check"] for each in self if "check" in each.labels]
        layers = {each.labels["layer"] for each in self if "call" in each.labels}
        places = [wording.count(len(layers), "layer")] if layers else []
        agreement = wording.join(["end to end", *(f"in {each}" for each in places + checks[1:])])
        precision = self.about.get("precision")
        verdict = f"same in {precision}" if precision else "same"
        return f"{verdict}: the port agrees with {self[0][0].target} {agreement}"

    def _blame(self, first: _Row) -> str:
        if self.layer is None:
            return f"{headline(first.check)} ({first.name})"
        if not self.layer:
            return "differs: the first fault is in the model's own code, outside its layers"
        return f"differs: the first layer at fault is {self.layer!r}"

    def _plots(self, rows: list[_Row]) -> Iterator[Block]:
        layers = [
            plots.Point(
                row.name,
                row.figures["gap"],
                row.figures["drift"],
                is_wrong=row.check.verdict == "differs",
                is_blamed=row.check.labels["layer"] == self.layer,
            )
            for row in rows
            if "call" in row.check.labels
        ]
        if len(layers) > 1:
            yield Drawing(lambda: plots.gaps_by_depth(layers))
        for row in rows:
            ours, theirs = row.figures.get("losses", ((), ()))
            if ours and len(ours) == len(theirs):
                yield Drawing(functools.partial(plots.losses, ours, theirs))

    def _notes(self, rows: list[_Row]) -> list[tuple[str, str]]:
        harmless = defaultdict(list)
        for row in rows:
            if row.check.verdict == "same":
                for _, cause in row.causes:
                    harmless[cause].append(row.name)
        notes = [("no effect here", f"{wording.join(at, 3)}: {c}") for c, at in harmless.items()]
        notes += [(f"unpaired in {s}", wording.join(n)) for s, n in self.unpaired.items() if n]
        return notes[:_MAX_NOTES] + [("setup", line) for line in self.about["setup"]]
