"""What `compare_models` returns, and how it is shown. It needs neither framework."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from ..comparison import Comparison
from ..core.errors import VerdictError
from ..results import Results
from ..views import curves, figures, html, listing, table, wording
from ..views.picture import headline, kind, picture

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

_MAX_FAULTS, _MAX_ROWS, _FLOOR = 8, 400, 1e-9
_HEADER = "layer", "kind", "verdict", "alone", "end to end"


def _name(row: Comparison) -> str:
    call = row.labels.get("call", 1)
    name = row.labels.get("check") or row.labels["layer"] or "(the model)"
    return f"{name} (call {call})" if call > 1 else str(name)


def _size(gap: float | None) -> str:
    """Rounding is not told in digits, which change from one processor to the next."""
    if gap is None or np.isnan(gap):
        return ""
    return "< 1e-05" if gap < 1e-5 else f"{gap:.0e}"


class ModelComparison(Results):
    """A Comparison for each call of a layer, and for each check of the whole model."""

    @property
    def verdict(self) -> str:
        return listing.overall(self)

    @property
    def layer(self) -> str | None:
        """torch's dotted name of the first layer at fault: "" for the model's own `forward`."""
        return self.about["layer"]  # type: ignore[no-any-return]

    @property
    def unpaired(self) -> dict[str, list[str]]:
        """For "torch" and "paddle", the layers and weights that have no partner."""
        return self.about["unpaired"]  # type: ignore[no-any-return]

    def expect(self, verdict: str = "same") -> ModelComparison:
        """Raises AssertionError, with the report, unless this is the verdict."""
        __tracebackhide__ = True
        if self.verdict != verdict:
            raise VerdictError(f"expected {verdict}, found {self.verdict}\n\n{self}")
        return self

    def _rows(self) -> list[tuple[Comparison, dict[str, Any]]]:
        return list(zip(self, self.about["rows"]))

    def to_frame(self) -> pandas.DataFrame:
        """Also has a layer's `kind`, its `gap` alone, its `drift` end to end, and any `cause`."""
        rows = self.about["rows"]
        more = {name: [row.get(name) for row in rows] for name in ("kind", "gap", "drift")}
        causes = ["; ".join(row.get("causes", ())) for row in rows]
        return super().to_frame().drop(columns="code").assign(**more, cause=causes)

    def _faults(self) -> list[tuple[Comparison, dict[str, Any]]]:
        """The first layer at fault, the checks of the whole, and the other layers."""
        rows = [row for row in self._rows() if row[0].verdict != "same"]
        return sorted(
            rows,
            key=lambda row: (
                row[0].verdict != "differs",
                self.layer is None or row[0].labels.get("layer") != self.layer,
                "check" not in row[0].labels,
            ),
        )

    def _headline(self) -> str:
        if self.verdict == "same":
            checks = [row.labels["check"] for row in self if "check" in row.labels]
            layers = wording.count(
                len({r.labels["layer"] for r in self if "call" in r.labels}), "layer"
            )
            where = ["end to end", *(f"in {each}" for each in (layers, *checks[1:]))]
            return f"same: the port agrees with torch {wording.join(where)}"
        row, _ = self._faults()[0]
        if self.layer is None:
            return f"{headline(row)} ({_name(row)})"
        if not self.layer:
            return "differs: the first fault is in the model's own code, outside its layers"
        return f"differs: the first layer at fault is {self.layer!r}"

    def _findings(self) -> list[tuple[str, str]]:
        found = []
        for row, facts in self._faults()[:1]:
            found += [("cause", cause) for cause in facts.get("causes", ())]
            errors = [wording.error_sentence(s.error) for s in row.observations if s.error]
            found += [("raises", error) for error in errors]
            found += [(d.aspect, d.text) for d in row.differences if d.counts(False)][
                : 3 * (not errors)
            ]
        return found

    def _notes(self) -> list[tuple[str, str]]:
        idle: dict[str, list[str]] = {}
        for row, facts in self._rows():
            for cause in facts.get("causes", ()) if row.verdict == "same" else ():
                idle.setdefault(cause, []).append(_name(row))
        notes = [
            ("no effect here", f"{wording.join(at, 3)}: {cause}") for cause, at in idle.items()
        ]
        notes += [(f"unpaired in {s}", wording.join(n)) for s, n in self.unpaired.items() if n]
        return notes[:12] + [("setup", line) for line in self.about["setup"]]

    def _table(self, rows: list[tuple[Comparison, dict[str, Any]]]) -> list[table.Row]:
        body: list[table.Row] = [
            [
                _name(r),
                f.get("kind", ""),
                listing.badge(r),
                _size(f.get("gap")),
                _size(f.get("drift")),
            ]
            for r, f in rows
        ]
        return [_HEADER, *body] if body else []

    def _tally(self) -> str:
        return listing.tally(self).replace("case", "check", 1)

    def __str__(self) -> str:
        lines = [self._headline(), *(f"{tag}: {text}" for tag, text in self._findings())]
        lines += table.as_text(rows) if (rows := self._table(self._faults()[:_MAX_FAULTS])) else []
        return "\n".join(
            [*lines, self._tally(), *(f"{tag}: {text}" for tag, text in self._notes())]
        )

    def _repr_html_(self) -> str:
        faults = self._faults()
        parts = [
            html.banner(kind(faults[0][0]) if faults else "same", self._headline()),
            html.sentences(self._findings()),
            f'<div style="display:flex;flex-wrap:wrap;align-items:start">{self._plots()}</div>',
            *(_opening(*row, drawings=at == 0) for at, row in enumerate(faults[:_MAX_FAULTS])),
            html.fold(
                self._tally(),
                "".join(_opening(*row, False, True) for row in self._rows()[:_MAX_ROWS]),
            ),
            html.sentences(self._notes()),
        ]
        return html.scrolling("".join(parts))

    def _plots(self) -> str:
        rows = [(row, facts) for row, facts in self._rows() if "call" in row.labels]
        plots = _depth_plot(rows, self.layer) if len(rows) > 1 else ""
        for _, facts in self._rows():
            if (losses := facts.get("losses")) and len(losses[0]) == len(losses[1]):
                values = dict(zip(("torch", "paddle"), map(np.array, losses)))
                found = {"loss": curves.Curves(np.arange(len(losses[0])) + 1, values, {})}
                ends = f"{losses[0][-1]:.3g} in torch and {losses[1][-1]:.3g} in paddle"
                plots += curves.chart("step", found, [*values], f"Both losses, which end at {ends}")
        return plots


def _opening(row: Comparison, facts: dict[str, Any], drawings: bool, brief: bool = False) -> str:
    """A line of the table, which opens into its Comparison. It wraps on a narrow page."""
    gaps = (
        f"{name} {size}"
        for name, key in zip(_HEADER[3:], ("gap", "drift"))
        if (size := _size(facts.get(key)))
    )
    cells = (
        (9, listing.badge(row).html),
        (16, f"<code>{escape(_name(row))}</code>"),
        (10, escape(facts.get("kind", ""))),
        (0, f'<span style="{html.FAINT}">{escape(", ".join(gaps))}</span>'),
    )
    line = " ".join(
        f'<span style="display:inline-block;min-width:{w}em">{c}</span>' for w, c in cells
    )
    shown = picture(row)
    shown.caption, shown.small_print = "", []
    shown.findings[:0] = [("cause", cause) for cause in facts.get("causes", ())]
    if brief:  # the numbers of hundreds of layers would fill megabytes
        shown.rows = []
    inside = html.paint(shown, drawings)
    return (
        f'<details style="padding:2px 0;font-size:13px"><summary>{line}</summary>{inside}</details>'
    )


def _depth_plot(rows: list[tuple[Comparison, dict[str, Any]]], first: str | None) -> str:
    at = np.arange(len(rows)) + 1
    alone, drift = (
        np.array([f[key] for _, f in rows]).clip(_FLOOR, 1e3) for key in ("gap", "drift")
    )
    wrong = np.array([row.verdict == "differs" for row, _ in rows])
    named = [i for i, (row, _) in enumerate(rows) if row.labels["layer"] == first]

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot(yscale="log", xlabel="layers, in the order in which they finish")
        axes.set_ylabel("relative gap")
        axes.plot(at, drift, color=figures.BLUE, linewidth=1.8, label="end to end")
        axes.plot(at[~wrong], alone[~wrong], ".", color=figures.INK, markersize=4, label="alone")
        if wrong.any():
            heights = np.nan_to_num(alone[wrong], nan=1)
            axes.plot(at[wrong], heights, "x", color=figures.VERMILION, mew=1.8, label="at fault")
        for i in sorted(named, key=lambda i: not wrong[i])[:1]:
            axes.axvline(at[i], color=figures.VERMILION, linewidth=0.8, linestyle="dotted")
            side = "left" if i < len(rows) / 2 else "right"
            words = f" {wording.shorten(_name(rows[i][0]), 36)} "
            axes.text(at[i], 1, words, ha=side, va="top", transform=axes.get_xaxis_transform())
        axes.set_ylim(_FLOOR / 2, 30 * max(np.nanmax([*alone, *drift, 0]), 1e-5))
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        ticks = [10.0**power for power in range(-9, 4, 3) if 10.0**power < axes.get_ylim()[1]]
        axes.set_yticks(ticks, ["0" if tick == _FLOOR else f"{tick:.0e}" for tick in ticks])
        axes.minorticks_off()
        figure.legend(loc="outside upper left", ncols=3)

    alt = f"The gap at each of {len(rows)} layers, alone and end to end. {wrong.sum()} at fault."
    return figures.image(draw, alt, 520, 240)
