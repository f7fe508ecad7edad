"""Says in a sentence which cases of a sweep differ, where a short and true sentence exists.

A rule is only offered once it has been checked against every case.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..core.record import Record
from ..views import headline, wording

Axes = dict[str, list[Any]]
Point = tuple[str, ...]
"""A case's label on each axis."""
Box = dict[int, set[str]]
"""By axis, the labels that a case may have. An axis that is left out is free."""

_MAX_NAMED, _MAX_LENGTH = 6, 130
_CONSTANTS = {"None", "nan", "inf"}
_STARTS = {
    "differs": ("Differs silently", "differs silently"),
    "loud": ("Differs with an error", "differs with an error"),
    "inconclusive": ("Inconclusive", "is inconclusive"),
}


class _Space:
    """The cases that ran, as points."""

    def __init__(self, axes: Axes, records: Sequence[Record]) -> None:
        self.names = list(axes)
        self.points = [tuple(str(r.labels[name]) for name in axes) for r in records]
        ran = [{point[at] for point in self.points} for at in range(len(axes))]
        self.labels = [[v for v in each if str(v) in met] for each, met in zip(axes.values(), ran)]

    def around(self, points: set[Point]) -> Box:
        """The smallest box that holds these points."""
        found = ({point[at] for point in points} for at in range(len(self.names)))
        return {at: met for at, met in enumerate(found) if len(met) < len(self.labels[at])}

    def inside(self, box: Box) -> set[Point]:
        """The points that ran and lie in a box."""
        return {p for p in self.points if all(p[at] in labels for at, labels in box.items())}

    def _condition(self, at: int, chosen: set[str], negate: bool) -> str | None:
        """Words for some labels of one axis, such as "dim is 0 or 1". None if they are too many."""
        name, labels = self.names[at], self.labels[at]
        texts = [label for label in labels if isinstance(label, str)]
        # Words would run into the sentence: `pairs is all but one`, `padding is same`.
        quoted = any(not text or (" " in text and text[0] not in "([") for text in texts) or (
            len(texts) < len(labels) and any(text.isalpha() for text in set(texts) - _CONSTANTS)
        )
        shown = {str(v): f'"{v}"' if quoted and v in texts else str(v) for v in labels}
        if len(chosen) > 3 and all(type(label) in (int, float) for label in labels):
            rising = [str(label) for label in sorted(labels)]
            run = [label for label in rising if label in chosen]
            if rising[rising.index(run[0]) :][: len(run)] == run:
                return f"{name} is between {run[0]} and {run[-1]}"
        ours = [words for label, words in shown.items() if label in chosen]
        others = [words for label, words in shown.items() if label not in chosen]
        if negate and len(others) == 1 and len(ours) > 3:
            return f"{name} is not {others[0]}"
        if len(ours) > _MAX_NAMED:
            return None
        return f"{name} is {wording.join(ours, _MAX_NAMED, 'or')}"

    def words(self, box: Box, negate: bool = True) -> str | None:
        """Such as "dim is 1 and op is amax or amin". A list comes last, where it is clear."""
        order = sorted(box, key=lambda at: len(box[at]))
        parts = [self._condition(at, box[at], negate and len(box) > 1) or "" for at in order]
        if not (parts and all(parts)):
            return None
        lists = sum(len(labels) > 1 for labels in box.values())
        return ", and ".join(parts) if lists > 1 else wording.join(parts, len(parts))

    def rules(self, group: set[Point], only: str) -> Iterator[str]:
        """Sentences that are true of the cases in `group` and of no other, the plainest first."""
        box, rest = self.around(group), set(self.points) - group
        outside = self.around(rest)
        unless = self.inside(outside) == rest and self.words(outside, negate=False)
        if self.inside(box) == group and (words := self.words(box)):
            named, excepted = (sum(map(len, each.values())) for each in (box, outside))
            if not unless or named <= max(excepted + 1, 3):
                always = ", and always then" if only and len(box) < len(self.names) else ""
                yield f"{only}when {words}{always}"
        if unless:
            yield f"except when {unless}"
        for at in range(len(self.names)):
            whole = {at: {point[at] for point in group} - {point[at] for point in rest}}
            left = group - self.inside(whole)
            second = self.around(left)
            if not (whole[at] and left and self.inside(second) <= group):
                continue
            for axis in list(second):  # a condition that rules nothing out is not worth its words
                wider = {other: labels for other, labels in second.items() if other != axis}
                second = wider if self.inside(wider) <= group else second
            if (one := self.words(whole)) and (two := self.words(second)):
                yield f"when {one}, and also when {two}"

    def bounds(self, group: set[Point]) -> Iterator[str]:
        """One axis that holds all of `group`, and not much else."""
        boxes = [{at: labels} for at, labels in self.around(group).items()]
        for box in sorted(boxes, key=lambda box: len(self.inside(box))):
            size = len(self.inside(box))
            if size <= min(2 * len(group), len(self.points) * 2 / 3) and (words := self.words(box)):
                yield f"only when {words}: in {len(group):,} of those {size:,} cases"


def _everything_raises(records: Sequence[Record], case: str) -> str:
    """Says so if a side raises in every case, since agreement then means little."""
    sides = list(zip(*(record.observations for record in records)))
    always = [side for side in sides if all(seen.error for seen in side)]
    if not always:
        return ""
    names = [
        side[0].target if len({s.target for s in side}) == 1 else side[0].target.partition("@")[0]
        for side in always  # a `device` axis gives one side several labels
    ]
    where = f"in {wording.join(names)}"
    if len(always) == len(sides):
        where = "on both sides" if len(sides) == 2 else "on every side"
    if always[0] is sides[0] or len(always) == len(sides) - 1:
        where += ", so no results were compared"
    errors = [wording.error_sentence(s.error).rstrip(".") for s in always[0] if s.error]
    if len(set(errors)) == 1:
        return f"Every {case} raises {where}. The error in {names[0]} is {errors[0]}."
    return f"Every {case} raises {where}."


def sentences(axes: Axes, records: Sequence[Record], total: int, counts: bool = False) -> list[str]:
    """Says which cases differ. With `counts`, those that follow no short rule are counted."""
    if not records:
        return []
    space, kinds = _Space(axes, records), [headline.kind(record) for record in records]
    interrupted = len(records) < total
    case = "case that ran" if interrupted else "case"
    # A case that was not judged may differ too, so then nothing differs "only" somewhere else.
    only = "" if interrupted or "inconclusive" in kinds else "only "
    raising = _everything_raises(records, case)
    lines = [raising] if raising else []
    for kind, (start, verb) in _STARTS.items():
        count = kinds.count(kind)
        group = {point for point, each in zip(space.points, kinds) if each == kind}
        if not count or (raising and count == len(records) and kind == "loud"):
            continue
        rules: list[str] = []
        if count < len(records) == len(set(space.points)):
            rules = [*space.rules(group, only), *(space.bounds(group) if only else ())]
        rule = next((rule for rule in rules if len(rule) <= _MAX_LENGTH), "")
        if count == len(records):
            lines.append(f"Every {case} {verb}.")
        elif rule:
            lines.append(f"{start} {rule}{', among the cases that ran' if interrupted else ''}.")
        elif counts or kind == "inconclusive":
            plural = verb.replace("differs", "differ").replace("is ", "are ")
            lines.append(f"{count:,} of {len(records):,} cases {verb if count == 1 else plural}.")
        if kind == "inconclusive":
            doubts = (d for each in records[kinds.index(kind)].outcomes for d in each.doubts)
            lines[-1] += f" {'The' if count == 1 else 'One'} reason: {next(doubts).rstrip('.')}."
    return lines
