"""Decides what a record's picture shows. `text` and `html` only paint it, so they agree."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..core.messages import Node
from ..core.observation import Observation
from ..core.outcome import ASPECTS, NOTES, Outcome
from ..core.record import Record
from ..core.tensors import leaves, members
from ..judge.text import numbered
from ..judge.text import read as read_text
from . import wording
from .blocks import GLYPHS as GLYPHS
from .blocks import Banner, Block, Code, Fold, Panes, Sentence, Sides, Span, tagged
from .blocks import Row as Row
from .panes import Pane, paired_pane, value_pane
from .places import where
from .reasons import sentence
from .values import is_series, item_differences, pair_up

_ERRORS = {"raises", "missing", "crash", "hang", "error-type"}
_MAX_ROWS, _MAX_PANES, _MAX_FINDINGS = 8, 6, 12
_CELLS = 720
"""The most elements in one picture, which keeps its HTML under 100 KB."""
_CELLS_BY_A_DRAWING = 12
"""Of a matrix. A vector shows half as many, in one row."""
WEIGHTED = "gradients are of the results' sum, weighted unevenly: 0.125, 1, 1.875 and so on"

_PHRASES = {
    "value": "gives other values",
    "shape": "gives another shape",
    "dtype": "gives another dtype",
    "structure": "returns another kind or length of result",
    "mutation": "differs in what it changes in place",
    "grad": "gives other gradients",
    "accepts": "accepts what {reference} rejects",
    "raises": "rejects what {reference} accepts",
    "missing": "lacks an API, keyword or kernel",
    "container": "returns another container",
    "alias": "differs in which tensors share memory",
    "requires_grad": "differs in requires_grad",
    "error-type": "raises another type of error",
    "rounding": "rounds differently",
}


@dataclass
class Picture:
    """The parts of a record's side-by-side view. A feature may change them before `blocks`."""

    verdict: str
    """A verdict, or "loud" for a difference that comes with an error."""
    headline: str
    columns: list[tuple[str, str]]
    """Each side's label, and its version and device."""
    rows: list[Row]
    findings: list[tuple[str, str]]
    """The explanation, which comes first: each a tag and a sentence."""
    listings: list[tuple[str, str]] = field(default_factory=list)
    """A title and some code."""
    caption: str = ""
    above: list[Pane] = field(default_factory=list)
    """What all sides share, shown once before them."""
    notes: list[tuple[str, str]] = field(default_factory=list)
    """Like `findings`, for what does not bear on the verdict and so comes last."""
    small_print: list[tuple[str, str]] = field(default_factory=list)
    """What would repeat under every result. The HTML folds it, and the text leaves it out."""

    def blocks(self, drawings: bool = True, more: Iterable[Block] = ()) -> list[Block]:
        """A page of many pictures may do without `drawings`. `more` goes before the notes."""
        shown: list[Block] = [Banner(self.verdict, self.headline)]
        if self.caption:
            shown.append(Sentence(["with ", Span(self.caption, "code")]))
        shown += tagged(self.findings)
        shown += [Panes(self.above), Sides(self.columns, self.rows, drawings), *more]
        shown += tagged(self.notes)
        for title, code in self.listings:
            shown.append(Fold(f"{title}:", [Code(code, indent=0)], True, "everything"))
        if self.small_print:
            tags = Span(", ".join(tag for tag, _ in self.small_print), "faint")
            shown.append(Fold(tags, tagged(self.small_print)))
        return shown


def kind(record: Record) -> str:
    """A note that `strict` counts, such as view against copy, comes with no error either."""
    is_loud = not record.silent and not {*_ERRORS, "grad"}.isdisjoint(record.aspects)
    return "loud" if record.verdict == "differs" and is_loud else record.verdict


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
    if scope and record.case.language == "cpp":
        scope = f" on {wording.count(len(kept), 'value')}"
    if record.case.distribution:
        scope = " in distribution"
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
    if is_series(nodes):
        yield path, nodes
        return
    inside = [members(node, path) if node else None for node in nodes]
    keys = [list(each or ()) for each, node in zip(inside, nodes) if node]
    if keys[0] and all(k == keys[0] for k in keys) and not all(_is_flat(n) for n in nodes if n):
        for key in keys[0]:
            yield from _align(key, [each[key] if each else None for each in inside])
    else:
        yield path, nodes


def aligned(record: Record) -> list[tuple[str, list[Node | None]]]:
    """Each value worth showing: its path, and its node on each side."""
    sections = [_sections(record, seen) for seen in record.observations]
    paths = dict.fromkeys(path for section in sections for path in section)
    rows = (row for path in paths for row in _align(path, [each.get(path) for each in sections]))
    return list(dict(rows).items())  # a tensor in a container is listed by itself too


def _row(record: Record, path: str, nodes: list[Node | None], budget: int) -> Row:
    found = [[d for d in outcome.differences if d.path == path] for outcome in record.outcomes]
    values = pair_up(record, path, nodes)
    drawn = values if values and values.is_large else None
    sides: list[list[Pane]] = []
    for at, node in enumerate(nodes):
        mine = found[at - 1] if at else [d for each in found for d in each]
        if node is None:
            sides.append([])
        elif values and at in values.sides:
            few = _CELLS_BY_A_DRAWING // (2 if values.reference.ndim == 1 else 1)
            room = min(budget, few) if drawn else budget
            sides.append([paired_pane(values, at, room)])
        elif node.get("items") and not _is_flat(node):
            inner = list(itertools.islice(leaves(node, ""), _MAX_PANES + 1))
            panes = [value_pane(leaf, None, budget // len(inner)) for _, leaf in inner[:_MAX_PANES]]
            for (key, _), pane in zip(inner, panes):
                pane.heading = f"{wording.shorten(key, 60)} {pane.heading}"
            sides.append(
                [Pane(wording.kind_of(node)), *panes, *[Pane("…")] * (len(inner) > _MAX_PANES)]
            )
        else:
            sides.append([value_pane(node, mine, budget)])
        if sides[-1]:
            sides[-1][0].marked = any(d.aspect in ("shape", "dtype", "structure") for d in mine)
    return Row("" if path == "result" else wording.shorten(path, 80), sides, drawn)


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


def _findings(record: Record, rows: list[Row], title: str) -> list[tuple[str, str]]:
    drawn = [row.drawn for row in rows if row.drawn]
    findings = []
    for at, outcome in enumerate(record.outcomes, 1):
        mine = [values for values in drawn if at in values.differing]
        lists = [item_differences(outcome.differences, v.path) for v in mine if v.is_list]
        later = {id(items[key]) for items in lists for key in sorted(items)[1:]}
        findings += [
            (d.aspect if d.aspect in ASPECTS else f"note, {d.aspect}", d.text)
            for d in outcome.differences
            if d.counts(record.case.strict) and id(d) not in later
            # The headline and the panes already tell the whole of a plain error or crash.
            if d.path or d.aspect in ("grad", *NOTES) or d.data.get("both")
        ]
        for values in mine:
            words = where(values, at)
            if values.is_list:
                steps = f"{values.marked(at).sum():,} of {values.reference.size:,} steps"
                words = ", ".join(filter(None, (f"at {steps}", words)))
            whose = f"{outcome.target}'s " if len(record.outcomes) > 1 else ""
            findings += [("where", f"{whose}{values.path} differs {words}")] if words else []
    doubts = (d for each in record.outcomes for d in each.doubts if d not in title)
    return _capped([*findings, *(("unchecked", doubt) for doubt in doubts)])


def _notes(record: Record) -> list[tuple[str, str]]:
    notes = [d for d in record.differences if not d.counts(record.case.strict)]
    remarks = (*record.case.remarks, *(r for each in record.outcomes for r in each.remarks))
    first = record.observations[0]
    has_gradients = first.grads or any(d.aspect == "grad" for d in record.differences)
    if record.case.grad and has_gradients and not first.own_backward:
        remarks += (WEIGHTED,)
    return _capped(
        [*((f"note, {d.aspect}", d.text) for d in notes), *(("setup", r) for r in remarks)]
    )


def _capped(findings: list[tuple[str, str]]) -> list[tuple[str, str]]:
    kept = [(tag, wording.shorten(text, 400)) for tag, text in dict.fromkeys(findings)]
    if len(kept) > _MAX_FINDINGS:
        kept[_MAX_FINDINGS:] = [("…", "more differences are in .differences")]
    return kept


def _without_a_gpu(record: Record) -> Picture | None:
    """One line, if nothing else is to be said."""
    idle = record.observations[1:]
    if record.verdict != "inconclusive" or not all(s.reason.startswith("no GPU:") for s in idle):
        return None
    title = f"inconclusive: no GPU here, so {wording.join(s.target for s in idle)} did not run"
    return Picture("inconclusive", title, [(s.target, "") for s in record.observations], [], [])


def _where_it_ran(seen: Observation) -> str:
    version = "" if seen.target.endswith(seen.version) else seen.version
    return " on ".join(filter(None, (version, seen.device)))


def picture(record: Record) -> Picture:
    """If its values cannot be shown, it has just the verdict, and a list of many still shows."""
    try:
        return _whole_picture(record)
    except Exception as error:
        columns = [(seen.target, "") for seen in record.observations]
        findings = [("not shown", sentence("our-failure", {"error": f"{error!r:.300}"}))]
        return Picture(kind(record), headline(record), columns, [], findings)


def _whole_picture(record: Record) -> Picture:
    if idle := _without_a_gpu(record):
        return idle
    observations, values = record.observations, aligned(record)
    differing = {d.path for d in record.differences if d.aspect in ASPECTS}
    differing |= {path.rpartition("[")[0] for path in differing}  # a list is shown whole
    chosen = sorted(
        sorted(range(len(values)), key=lambda i: values[i][0] not in differing)[:_MAX_ROWS]
    )
    budget = min(200, _CELLS // (len(observations) * max(len(chosen), 1)))
    rows = [_row(record, *values[index], budget) for index in chosen]
    failures = [_failure(record, at) for at in range(len(observations))]
    if not rows:
        rows.append(Row("", failures))
    else:
        rows[0].sides = [failure or panes for failure, panes in zip(failures, rows[0].sides)]
    if any(seen.printed for seen in observations):
        rows.append(Row("printed", [_printed(seen) for seen in observations]))
    if any(seen.warnings for seen in observations):
        quiet = Pane("", lines=["no warning"])
        texts = ["\n".join(seen.warnings)[:2000] for seen in observations]
        rows.append(Row("", [[Pane("", folded=("warnings", t)) if t else quiet] for t in texts]))

    title, notes = headline(record), _notes(record)
    findings = _findings(record, rows, title)
    if hidden := len(values) - len(chosen):
        notes.append(("not shown", wording.count(hidden, "more value")))
    rules = dict.fromkeys(d.data["rule"] for d in record.differences if "rule" in d.data)
    small_print = [("tolerance", "; ".join(list(rules)[:4]))] if rules else []
    columns = [(seen.target, _where_it_ran(seen)) for seen in observations]
    listings = [(f"{seen.target} ran", seen.code) for seen in observations if seen.code]
    labels = record.labels
    if labels.keys() >= {"finding", "apis"}:  # the atlas's others are for its cards and searches
        labels = {name: labels[name] for name in ("api", "dtype", "variant") if name in labels}
    caption = ", ".join(f"{name} = {value}" for name, value in labels.items())
    title, caption = wording.shorten(title, 600), wording.shorten(caption, 600)
    return Picture(
        kind(record), title, columns, rows, findings, listings, caption, [], notes, small_print
    )
