"""Turns the judge's reason codes and data into sentences. `worded` does so for a whole record.

A sentence is a format string over the finding's data, or a function of a dict of those that gives
such a string. Beside the data it may use:

    {a}, {b}    the reference's label and the candidate's
    {subject}   "x: " for a difference about x, and nothing for one about the result
    {where}     " at line 3", if the data have the `line` of an error, and its `side`

`FORMS` has further format specifications, as in "{names:and}".
"""

from __future__ import annotations

import string
from collections.abc import Callable, Mapping
from typing import Any, TypeGuard, TypeVar, cast

from ..core import paths
from ..core.messages import SLOT, Node
from ..core.outcome import Difference, Statement
from ..core.record import Record
from ..core.tensors import NUMBERS
from . import wording

Facts = dict[str, Any]
Sentences = Mapping[str, str | Callable[[Facts], str]]
_Record = TypeVar("_Record", bound=Record)
_Text = TypeVar("_Text", bound=str)

_PATHS = {"": "the outcome", paths.RESULT: "the result", paths.PRINT: "the printed text"}


def _kind(outline: Facts) -> str:
    """Describes a kind of value, such as "a tensor float32[2]" or "a tuple of 2"."""
    kind = outline["kind"]
    if "length" in outline:
        return f"a {outline.get('container', 'dict')} of {outline['length']}"
    if kind in NUMBERS:
        return f"a Python {kind}"
    words = wording.kind_of(cast(Node, outline))
    if kind == "tensor":
        return f"an array {words}" if outline.get("array") else f"a tensor {words}"
    return words if kind == "None" else f"a {words}"


def sample(summary: str | dict[str, float]) -> str:
    """Describes one side of a `distribution` difference. Older files hold the words already."""
    if isinstance(summary, str):
        return summary
    if "mean" in summary:
        return f"mean {summary['mean']:.2g} and deviation {summary['deviation']:.2g}"
    return f"from {summary['least']:.4g} to {summary['greatest']:.4g}"


FORMS: dict[str, Callable[[Any], str]] = {
    "and": lambda names: names if isinstance(names, str) else wording.join(names),
    "or": lambda names: wording.join(names, last="or"),
    "error": lambda error: error if isinstance(error, str) else wording.error_sentence(error),
    "short-error": lambda error: wording.shorten(wording.error_sentence(error), 160),
    "path": lambda path: _PATHS.get(path, path),
    "line": lambda line: repr(wording.shorten(str(line).replace(SLOT, "…"), 80)),
    "number": wording.number,
    "plain": wording.plain,
    "kind": _kind,
    "sample": sample,
    "keys": lambda keys: f"keys {wording.shorten(', '.join(keys), 80) or 'none'}",
    "aliases": lambda names: f"shares memory with {wording.join(names)}" if names else "unshared",
}


def _both_sides(form: str = "") -> str:
    return f"{{subject}}{{left:{form}}} in {{a}}, {{right:{form}}} in {{b}}"


def _elements(facts: Facts) -> str:
    left, right = (wording.number(facts[side], facts["digits"]) for side in ("left", "right"))
    words = f"{left} in {{a}}, {right} in {{b}}"
    if "gap" in facts:
        words += " (off by {gap:.3g})"
    if facts["index"]:
        verb = "differs" if facts["count"] == 1 else "differ"
        size = wording.count(facts["of"], "element")
        words = f"{{count:,}} of {size} {verb}; worst at {{index}}: {words}"
    return "{subject}" + words


def _unset(facts: Facts) -> str:
    left, right = ("set", "unset") if facts["by_reference"] else ("unset", "set")
    return f"{{subject}}{left} in {{a}}, {right} in {{b}}"


def _deleted(facts: Facts) -> str:
    if facts["by_reference"]:
        return "{name} is deleted in {a}, and not in {b}"
    return "{name} is deleted in {b}, and not in {a}"


def _rejection(start: str, end: str = "") -> Callable[[Facts], str]:
    """Words one side's error, with its place if the other side raises too, but later."""

    def template(facts: Facts) -> str:
        if "both" not in facts:
            return start + end
        place = " ({place})" if "place" in facts else ""
        how = "at different places" if facts["both"] == "places" else "in different iterations"
        return f"{start}{place}{end}; both raise, but {how}"

    return template


def _own_error(verb: str) -> Callable[[Facts], str]:
    """Words an error that is the code's, and no framework's."""

    def template(facts: Facts) -> str:
        whose = "the snippet" if facts["same_code"] else "the code for {side}"
        return f"{whose} {verb}{{where}}: {{error:error}}"

    return template


def _vague(facts: Facts) -> str:
    why = "not at one place in every run" if facts["why"] == "unsteady" else "{why}"
    return f"both raise, but {why}, so perhaps not at the same call"


def _rounding(facts: Facts) -> str:
    size = {
        "largest": "{size:.0e} of its largest element",
        "elements": "{size:.0e} of its elements",
        "noise": "noise around zero",
    }[facts["measure"]]
    others = f"; likewise {wording.count(facts['more'], 'more value')}" if facts["more"] else ""
    return f"{{name:path}} is off by {size}, which vanishes in {{dtype}}{others}"


def _init(facts: Facts) -> str:
    words = "by default, {name} starts with a standard deviation of {left:.2g} in {a} "
    words += "and {right:.2g} in {b}"
    if facts["more"]:
        words += f"; likewise for {wording.count(facts['more'], 'more weight')}"
    return words


SENTENCES: Sentences = {
    # Differences
    "pair": _both_sides(),
    "plain": _both_sides("plain"),
    "numbers": _both_sides("number"),
    "kinds": _both_sides("kind"),
    "keys": _both_sides("keys"),
    "aliases": _both_sides("aliases"),
    "text": _both_sides("line"),
    "containers": "{subject}a {left} in {a}, a {right} in {b}",
    "digests": "{subject}some values in {a}, other values in {b}",
    "elements": _elements,
    "floats": _elements,
    "unset": _unset,
    "deleted": _deleted,
    "distribution": "{subject}another distribution: {left:sample} in {a}, {right:sample} in {b}",
    "changed-alone": "the last statement changed {name} in {side} only",
    "died": "{side} {how}",
    "accepts": _rejection("{a} rejects this", " and {b} accepts it"),
    "raises": _rejection("{b} rejects this", " and {a} accepts it"),
    "missing": _rejection("{b} lacks something that {a} has"),
    "backward-fails": "backward fails in {side}: {error:error}",
    "assertion": "the assertion at {place} fails in {b} only: {message}",
    # Added to the sentence of a difference
    "precision": ". That is a matter of precision: in float64 the gap vanishes, "
    "but {size:.0e} of the largest element is too much to pass",
    "small-but-real": ". That is small, but it stays in another precision",
    "no-second-opinion": ". It could not be run in float64, to see whether that is rounding",
    # Notes
    "rounding": _rounding,
    "init": _init,
    # Remarks
    "printed-layer": "a printed layer's text is not compared, as each framework has its own",
    "shared-weights": "every side's layers were started from the same weights",
    "shared-clock": "the code reads a clock, so every side was given the same made-up one",
    "deciles": "each side drew its own numbers; shown are the least, the deciles and the greatest",
    "as-arrays": "{names:and} stayed NumPy, as the code uses it so",
    "cuda-as-cpu": "what the code puts on a GPU was run on the CPU",
    # Doubts about a side
    "unavailable": "{side} is unavailable: {why}",
    "unchecked": "{side} was not checked: {why}",
    "our-failure": "compatkit's own code failed: {error}",
    "paddles-input": "{name} comes from Paddle ({source}), so {side} would not be running torch. "
    "If a pasted fix has replaced it, run your torch import or definition of {name} again",
    "both-died": "{a} {left}, and {b} {right}",
    "too-slow": "{b} raises {type}, and {a} {left}; give it a longer timeout",
    "memory": "{side} ran out of memory (COMPATKIT_MEMORY_GIB sets the limit)",
    "no-gpu": "the snippet asks {side} for a GPU, which needs an @gpu target, or cuda_as_cpu=True",
    "no-device": "the snippet asks {side} for a kind of device that it does not have here: "
    "{error:error}",
    "no-gpu-cpp": "the cell asks {side} for a GPU, and C++ cells run on the CPU",
    "off-gpu": "the result of {side} was not on the GPU",
    "broken": _own_error("is broken"),
    "fails-in-reference": "a wrong expectation: the test fails in {a} itself, "
    "at {place}: {message}",
    "throws-in-reference": "a wrong expectation: the test fails in {a} itself, with {error:error}",
    "one-sided": "{b} was not checked: only one side has {name}, under an #if",
    "skipped": "the test skips itself in {side}: {why}",
    "no-assertion": "the test asserts, prints and writes nothing; try variables=True",
    # Doubts when both raise
    "reference-lacks": "the reference has no such name or keyword: {error:error}",
    "candidate-lacks": "{b} stopped at something it lacks, not at the same fault: {error:error}",
    "own-failure": _own_error("fails by itself"),
    "vague": _vague,
    "several-calls": "both raise, but {statement} makes several calls, "
    "so perhaps not at the same call",
    "two-errors": "both raise, but perhaps for unrelated reasons. "
    "{a}: {left:short-error}; {b}: {right:short-error}",
    # Doubts about values
    "opaque": "{name} is a {kind}, which cannot be compared",
    "too-large": "{name} is too large to compare closely, and is not the same to the last bit",
    "internals": "{name} differs, which may be how each framework keeps it",
    "private": "the private variable {name} differs",
    "dropped": "{name} differs, and the code neither prints nor keeps it",
    "terminal": "native code or a child process writes {left:line} in {a}, and {right:line} in {b}",
    "program": "the program `{name}` failed or was given an absolute path, "
    "so it may have used files outside the private folder",
    "noise": "{name:path} is off by {size:.0e} of its largest element, which vanishes in "
    "float64. But {a}'s own rounding is about as large, so this precision cannot settle it",
    "no-float64": "{name:path} is a little apart, and could not be run in float64 to see why",
    "reshuffles": "a seed makes the data loader repeat its order in {side} only: "
    "Paddle shuffles with np.random, and torch with its own generator",
    "idle-copies": "torch starts a Transformer stack with copies of one layer, and Paddle does "
    "not. The code never runs the stack, so shared weights may hide just what it asks about",
    "wording": "{name:path} differs, which may be its wording alone: "
    "{left:line} in {a}, {right:line} in {b}",
    "digits": "{name} is written with other digits on each side",
    "too-long": "{name:path} differs after the part that is compared closely",
    "absent": "{b} has no {names:or}; end both sides with the expression to compare",
    "no-value": "{side} does not end in a value; end both sides with the expression to compare",
    "nothing": "there is nothing to compare but inputs; end the snippet with an expression",
    "only-clock": "there is nothing to compare but the time",
    "random": "the values are random in {sides:and}, so only dtypes and shapes were compared",
    "one-backward": "only the code for {side} calls backward(), so no gradients were compared",
    "no-sample": "a test of distributions needs a tensor as the last expression",
    "patterned-sample": "the elements of {name} depend on their place or on each other, so they "
    "are no sample of one distribution. Compare one column, or one sum for each block",
    "small-sample": "{name} has under {least:,} elements, too few to show that it is drawn alike",
    "draws-apart": "the sides draw their random numbers in other shapes, order or ways",
    "unsteady": "{name:path} changes from run to run",
    "unmatched": "these weights could not be matched between the sides: {names:and}",
    # Doubts about gradients
    "numpy-gradients": "numpy has no gradients to compare",
    "bypassed": "a result was computed before the code's own backward(), which does not pass "
    "through it, so its gradient was not compared",
    "no-leaf": "{b} has no leaf {name} to differentiate",
    "other-leaf": "{name} holds other values in {b}, or in another layout, "
    "so its gradient was not compared",
    "not-marked": "{name} is trained in {side}, and not marked for training in {other}",
    "mask-leaf": "the gradient of {name} differs, but it may be only a mask; "
    "mark the inputs that count with requires_grad=True",
    "untracked": "no gradient could be taken for {names:and}; "
    "write into a clone, or mark the inputs with requires_grad=True",
    "written": "no gradient could be taken for the use of {names:and} before a write in place; "
    "write into a clone, or mark the inputs with requires_grad=True",
    "no-gradient": "there is no gradient to compare; the result depends on no floating-point input",
    # Doubts of the atlas
    "inputs-fail": "{side} cannot build the inputs",
    "lacks-constant": "{side} lacks the constant torch.{name}",
    "other-inputs": "{side} builds other inputs from the same literals",
    "random-op": "the values are random, so only dtypes and shapes were compared",
    "unspecified": "both results are valid: they differ in {what}, which is unspecified",
    "unconfirmed": "this kind of difference did not repeat in a fresh process",
}


def tolerance(found: Difference) -> str:
    """Gives the tolerance that a finite gap between floats went beyond; for anything else, ""."""
    if "gap" not in found.data or "rtol" not in found.details:
        return ""
    rtol, atol = found.details["rtol"], found.details["atol"]
    return f"rtol {rtol:g}, atol {atol:.3g}" if rtol or atol else "exact"


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec in FORMS:
            return FORMS[format_spec](value)
        return format(value, format_spec)


def sentence(
    reason: str, data: Facts, names: tuple[str, str] = ("", ""), more: Sentences | None = None
) -> str:
    """Words one finding. `names` are the two sides' labels, and `more` a feature's sentences."""
    facts = {"a": names[0], "b": names[1], "subject": "", "where": "", **data}
    template = (more or {}).get(reason) or SENTENCES[reason]
    return _Formatter().vformat(template(facts) if callable(template) else template, (), facts)


def worded(record: _Record, more: Sentences | None = None) -> _Record:
    """Gives each finding of the record its sentence, in place. Those that have one keep it.

    The runner does this for the records that it returns. A feature that judges without the runner,
    or adds findings later, calls it itself, with `more` for reason codes of its own.
    """
    if any(map(_lacks_words, record.case.remarks)):
        writer = _Writer(record, "", more)
        remarks = tuple(str(writer.statement(each)) for each in record.case.remarks)
        record.case = record.case.replace(remarks=remarks)
    for outcome in record.outcomes:
        if not (outcome.differences or outcome.doubts or outcome.remarks):
            continue
        writer = _Writer(record, outcome.target, more)
        for difference in outcome.differences:
            difference.text = difference.text or writer.difference(difference)
        outcome.doubts = list(dict.fromkeys(map(writer.statement, outcome.doubts)))
        outcome.remarks = list(map(writer.statement, outcome.remarks))
    return record


def _lacks_words(text: str) -> TypeGuard[Statement]:
    return isinstance(text, Statement) and not text.is_worded


class _Writer:
    """Words the findings on one candidate."""

    def __init__(self, record: Record, candidate: str, more: Sentences | None) -> None:
        labels = [seen.target for seen in record.observations]
        self._case, self._more = record.case, more
        self._names = labels[0], candidate
        self._targets = dict(zip(labels, record.case.targets))

    def _sentence(self, reason: str, data: Facts) -> str:
        if data.get("line"):
            place = self._case.place(data["line"], self._targets.get(data.get("side", "")))
            data = {"place": place, "where": f" at {place}", **data}
        return sentence(reason, data, self._names, self._more)

    def difference(self, found: Difference) -> str:
        if "position" in found.details and "digits" not in found.details:
            # The pictures show the values with as many digits as the sentence does.
            numbers = found.data["left"], found.data["right"]
            found.details["digits"] = wording.digits_to_tell(*numbers)
        subject = "" if found.path in ("", paths.RESULT) else f"{found.path}: "
        facts = {"subject": subject, "path": found.path, **found.details, **found.data}
        text = self._sentence(found.reason, facts)
        if "second_run" in found.data:
            text += self._sentence(found.data["second_run"], facts)
        return text

    def statement(self, found: _Text) -> _Text:
        if not _lacks_words(found):
            return found
        words = self._sentence(found.reason, found.data)
        return cast(_Text, type(found)(words, found.reason, found.data))
