"""A record's side-by-side view: its headline, the sentences that explain it, and its values."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from ..core.observation import Observation
from ..core.outcome import ASPECTS, NOTES, Difference, Outcome
from ..core.record import Record
from . import wording
from .blocks import Banner, Block, Code, Either, Fold, Panes, Row, Sentence, Sides, Span, tagged
from .headline import headline, kind
from .panes import Pane
from .places import where
from .reasons import SENTENCES, sentence, tolerance
from .rows import rows_of
from .values import Values, item_differences

_MAX_FINDINGS = 12
WEIGHTED = "gradients weighted unevenly"
_WEIGHTS = (
    "they are the gradients of a weighted sum of the result's elements, "
    "with the weights 0.125, 1, 1.875 and so on"
)
_INIT = "init differs"
_IN_BRIEF = {
    SENTENCES["shared-weights"]: "shared weights",
    SENTENCES["deciles"]: "deciles shown",
}
"""A few words for each remark that is made on every comparison of its kind."""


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
    brief: dict[str, str] = field(default_factory=dict)
    """A few words for each note that many results share, and its sentence, which the HTML folds."""
    small_print: list[tuple[str, str]] = field(default_factory=list)
    """Tags and sentences for the same fold, which the text leaves out."""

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
        if self.brief:
            shown.append(Either(text=[Sentence(", ".join(self.brief), "notes")]))
        if folded := [*self.brief.items(), *self.small_print]:
            shown.append(Fold(Span(", ".join(tag for tag, _ in folded), "faint"), tagged(folded)))
        return shown


def _differences(record: Record, outcome: Outcome, drawn: list[Values]) -> Iterator[Difference]:
    """The differences that need a sentence of their own."""
    # Of a long list, such as losses, only the first item that differs is told.
    lists = [item_differences(outcome.differences, each.path) for each in drawn if each.is_list]
    later = {id(items[key]) for items in lists for key in sorted(items)[1:]}
    for each in outcome.differences:
        # The headline and the panes already tell the whole of a plain error or crash.
        says_more = each.path or each.aspect in ("grad", *NOTES) or each.data.get("both")
        if each.counts(record.case.strict) and says_more and id(each) not in later:
            yield each


def _place(values: Values, at: int) -> str:
    """Where in a large value a candidate differs, if that can be said briefly."""
    words = where(values, at)
    if not values.is_list:
        return words
    items = f"in {values.marked(at).sum():,} of {values.reference.size:,} items"
    return f"{items}, {words}" if words else items


def _tag(difference: Difference) -> str:
    return difference.aspect if difference.aspect in ASPECTS else f"note, {difference.aspect}"


def findings(
    record: Record, rows: Iterable[Row] = (), without: Collection[Difference] = ()
) -> list[tuple[str, str]]:
    """The sentences that explain the verdict: each difference, where it lies, and each doubt."""
    drawn = [row.drawn for row in rows if row.drawn]
    found = []
    for at, outcome in enumerate(record.outcomes, 1):
        differing = [values for values in drawn if at in values.differing]
        told = (each for each in _differences(record, outcome, differing) if each not in without)
        found += [(_tag(each), each.text) for each in told]
        whose = f"{outcome.target}'s " if len(record.outcomes) > 1 else ""
        for values in differing:
            if words := _place(values, at):
                found.append(("where", f"{whose}{values.path} differs {words}"))
    headlined = [each.doubts[0] for each in record.outcomes if each.verdict == "inconclusive"]
    doubts = (doubt for each in record.outcomes for doubt in each.doubts if doubt not in headlined)
    return _capped([*found, *(("unchecked", doubt) for doubt in doubts)])


def _notes(record: Record) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """What does not bear on the verdict, as a picture's `notes` and its `brief`."""
    notes: list[tuple[str, str]] = []
    brief: dict[str, str] = {}
    for note in record.differences:
        if note.aspect == "init" and not record.case.strict:
            earlier = brief.get(_INIT)
            brief[_INIT] = f"{earlier}. {note.text}" if earlier else note.text
        elif not note.counts(record.case.strict):
            notes.append((_tag(note), note.text))
    for remark in (*record.case.remarks, *(r for each in record.outcomes for r in each.remarks)):
        if remark in _IN_BRIEF:
            brief[_IN_BRIEF[remark]] = remark
        else:
            notes.append(("setup", remark))
    first = record.observations[0]
    has_gradients = first.grads or any(d.aspect == "grad" for d in record.differences)
    if record.case.grad and has_gradients and not first.own_backward:
        brief[WEIGHTED] = _WEIGHTS
    return _capped(notes), brief


def _capped(sentences: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Without repeats, and cut to what a reader will read."""
    kept = [(tag, wording.shorten(text, 400)) for tag, text in dict.fromkeys(sentences)]
    if len(kept) > _MAX_FINDINGS:
        kept[_MAX_FINDINGS:] = [("…", "more differences are in .differences")]
    return kept


def _without_a_gpu(record: Record) -> Picture | None:
    """One line, if nothing else is to be said."""
    idle = record.observations[1:]
    if record.verdict != "inconclusive" or not all(s.lacks_gpu for s in idle):
        return None
    title = f"inconclusive: no GPU here, so {wording.join(s.target for s in idle)} did not run"
    return Picture("inconclusive", title, [(s.target, "") for s in record.observations], [], [])


def _where_it_ran(seen: Observation) -> str:
    version = "" if seen.target.endswith(seen.version) else seen.version
    return " on ".join(filter(None, (version, seen.device)))


def _caption(record: Record) -> str:
    """The case's labels, such as its place in a sweep."""
    labels = record.labels
    if labels.keys() >= {"finding", "apis"}:  # the atlas's others are for its cards and searches
        labels = {name: labels[name] for name in ("api", "dtype", "variant") if name in labels}
    return wording.shorten(", ".join(f"{name} = {value}" for name, value in labels.items()), 600)


def picture(record: Record) -> Picture:
    """Decides what a record shows. If its values cannot be shown, it still has its verdict."""
    try:
        return _without_a_gpu(record) or _whole_picture(record)
    except Exception as error:
        columns = [(seen.target, "") for seen in record.observations]
        failure = ("not shown", sentence("our-failure", {"error": f"{error!r:.300}"}))
        return Picture(kind(record), headline(record), columns, [], [failure])


def _whole_picture(record: Record) -> Picture:
    rows, hidden = rows_of(record)
    notes, brief = _notes(record)
    shown = Picture(
        verdict=kind(record),
        headline=wording.shorten(headline(record), 600),
        columns=[(seen.target, _where_it_ran(seen)) for seen in record.observations],
        rows=rows,
        findings=findings(record, rows),
        listings=[(f"{seen.target} ran", seen.code) for seen in record.observations if seen.code],
        caption=_caption(record),
        notes=notes,
        brief=brief,
    )
    if hidden:
        shown.notes.append(("not shown", wording.count(hidden, "more value")))
    if rules := dict.fromkeys(filter(None, map(tolerance, record.differences))):
        shown.small_print.append(("tolerance", "; ".join(list(rules)[:4])))
    return shown
