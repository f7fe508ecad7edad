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
from typing import Any, TypeVar

from ..core.outcome import Difference, Statement
from ..core.record import Record
from . import wording

Facts = dict[str, Any]
Sentences = Mapping[str, str | Callable[[Facts], str]]
_Record = TypeVar("_Record", bound=Record)
_Text = TypeVar("_Text", bound=str)

_PATHS = {"": "the outcome", "result": "the result", "print": "the printed text"}

FORMS: dict[str, Callable[[Any], str]] = {
    "and": lambda names: names if isinstance(names, str) else wording.join(names),
    "or": lambda names: wording.join(names, last="or"),
    "error": lambda error: error if isinstance(error, str) else wording.error_sentence(error),
    "path": lambda path: _PATHS.get(path, path),
}

_PAIR = "{subject}{left} in {a}, {right} in {b}"
_GAP = " (off by {gap:.3g})"
_ELEMENTS = "{subject}{count} of {size} {differ}; worst at {index}: {left} in {a}, {right} in {b}"

SENTENCES: Sentences = {
    # Differences
    "pair": _PAIR,
    "number": _PAIR + _GAP,
    "elements": _ELEMENTS,
    "floats": _ELEMENTS + _GAP,
    "text": "{subject}{left!r} in {a}, {right!r} in {b}",
    "distribution": "{subject}another distribution: {left} in {a}, {right} in {b}",
    "changed-alone": "the last statement changed {name} in {side} only",
    "died": "{side} {how}",
    "accepts": "{a} rejects this{where} and {b} accepts it{both}",
    "raises": "{b} rejects this{where} and {a} accepts it{both}",
    "missing": "{b} lacks something that {a} has{where}{both}",
    "backward-fails": "backward fails in {side}: {error:error}",
    "assertion": "the assertion at {place} fails in {b} only: {message}",
    # Added to the sentence of a difference
    "precision": ". That is a matter of precision: in float64 the gap vanishes, "
    "but {size:.0e} of the largest element is too much to pass",
    "small-but-real": ". That is small, but it stays in another precision",
    "no-second-opinion": ". It could not be run in float64, to see whether that is rounding",
    # Notes
    "rounding": "{name} is off by {size}, which vanishes in {dtype}{others}",
    "init": "left to itself, {name} starts with a standard deviation of {left:.2g} in {a} "
    "and {right:.2g} in {b}{others}",
    # Remarks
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
    "too-slow": "{b} raises {error:error}, and {a} {left}; give it a longer timeout",
    "memory": "{side} ran out of memory (COMPATKIT_MEMORY_GIB sets the limit)",
    "no-gpu": "the snippet asks {side} for a GPU, which needs an @gpu target, or cuda_as_cpu=True",
    "no-device": "the snippet asks {side} for a kind of device that it does not have here: "
    "{error:error}",
    "no-gpu-cpp": "the cell asks {side} for a GPU, and C++ cells run on the CPU",
    "off-gpu": "the result of {side} was not on the GPU",
    "broken": "{whose} is broken{where}: {error:error}",
    "wrong-expectation": "a wrong expectation: the test fails in {a} itself, {how}",
    "skipped": "the test skips itself in {side}: {why}",
    "no-assertion": "the test asserts, prints and writes nothing; try variables=True",
    # Doubts when both raise
    "reference-lacks": "the reference has no such name or keyword: {error:error}",
    "candidate-lacks": "{b} stopped at something it lacks, not at the same fault: {error:error}",
    "own-failure": "{whose} fails by itself{where}: {error:error}",
    "vague": "both raise, but {why}, so perhaps not at the same call",
    "got-past": "{other} got past making {name}, where {side} stops{where}: {error:error}",
    "other-objection": "the sides stop at calls with other arguments, so perhaps for "
    "unrelated reasons. {a}: {left}; {b}: {right}",
    "other-iteration": "{a} stops in iteration {left} of a loop, and {b} in iteration {right}",
    # Doubts about values
    "opaque": "{name} is a {kind}, which cannot be compared",
    "too-large": "{name} is too large to compare closely, and is not the same to the last bit",
    "internals": "{name} differs, which may be how each framework keeps it",
    "private": "the private variable {name} differs",
    "dropped": "{name} differs, and the code neither prints nor keeps it",
    "terminal": "native code or a child process writes {left!r} in {a}, and {right!r} in {b}",
    "noise": "{name} is off by {size:.0e} of its largest element, which vanishes in float64. "
    "But {a}'s own rounding is about as large, so this precision cannot settle it",
    "reshuffles": "a seed makes the data loader repeat its order in {side} only: "
    "Paddle shuffles with np.random, and torch with its own generator",
    "idle-copies": "torch starts a Transformer stack with copies of one layer, and Paddle does "
    "not. The code never runs the stack, so shared weights may hide just what it asks about",
    "wording": "{name} differs, which may be its wording alone: {left!r} in {a}, {right!r} in {b}",
    "digits": "{name} is written with other digits on each side",
    "too-long": "{name} differs after the part that is compared closely",
    "absent": "{b} has no {names:and}; end both sides with the expression to compare",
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
    "unsteady": "{name} changes from run to run",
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
    "other-halves": "the models cast to other half-precision dtypes: {left} against {right}",
    "half-epsilon": "a model asks for a dtype's epsilon, which cannot be followed into float64",
    "untracked": "no gradient could be taken for {names:and}; "
    "write into a clone, or mark the inputs with requires_grad=True",
    "written": "no gradient could be taken for the use of {names:and} before a write in place; "
    "write into a clone, or mark the inputs with requires_grad=True",
    "no-gradient": "there is no gradient to compare; the result depends on no floating-point input",
    # On whole models
    "drift": "{name} drifts further than one layer may, and agrees in float64",
    "own-weight": "{side} alone has the parameter {name}",
    "wrong-layout": "{subject}its axes are in another order than that layer wants",
    "rearranged": "the {end} of {name} is not torch's, and {block} makes up for it",
    "running-variance": "in training, torch updates the running variance with the unbiased "
    "variance of a batch, and Paddle with the biased one",
    "cut-short": "the port raised an error before all of this could be checked",
    "no-output": "the models return no tensor or number to compare",
    "all-nan": "both sides have nothing but NaN in {names:and}",
    "one-mask": "it is given a mask in {side} only",
    "used-optimiser": "an optimiser keeps state from earlier steps, which may be why the values "
    "part; pass new ones",
    "interrupted": "the check was interrupted",
    "no-float64": "{name} is a little apart, and could not be run in float64 to see why",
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


def sample(summary: str | dict[str, float]) -> str:
    """Describes one side of a `distribution` difference. Older files hold the words already."""
    if isinstance(summary, str):
        return summary
    if "mean" in summary:
        return f"mean {summary['mean']:.2g} and deviation {summary['deviation']:.2g}"
    return f"from {summary['least']:.4g} to {summary['greatest']:.4g}"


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
    for outcome in record.outcomes:
        if not (outcome.differences or outcome.doubts or outcome.remarks):
            continue
        writer = _Writer(record, outcome.target, more)
        for difference in outcome.differences:
            difference.text = difference.text or writer.difference(difference)
        outcome.doubts = list(dict.fromkeys(map(writer.statement, outcome.doubts)))
        outcome.remarks = list(map(writer.statement, outcome.remarks))
    return record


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
        subject = "" if found.path in ("", "result") else f"{found.path}: "
        facts = {"subject": subject, "path": found.path, **found.details, **found.data}
        text = self._sentence(found.reason, facts)
        if "second_run" in found.data:
            text += self._sentence(found.data["second_run"], facts)
        return text

    def statement(self, found: _Text) -> _Text:
        if not isinstance(found, Statement) or found.is_worded:
            return found
        return type(found)(self._sentence(found.reason, found.data), found.reason, found.data)
