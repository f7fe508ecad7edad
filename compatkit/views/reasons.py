"""The sentence for each reason that the judge gives. `a` is the reference, `b` the candidate."""

from __future__ import annotations

from typing import Any

_PAIR = "{subject}{left} in {a}, {right} in {b}"
_GAP = " (off by {gap:.3g})"
_ELEMENTS = "{subject}{count} of {size} {differ}; worst at {index}: {left} in {a}, {right} in {b}"

SENTENCES = {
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
    "backward-fails": "backward fails in {side}: {error}",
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
    "as-arrays": "{names} stayed NumPy, as the code uses it so",
    "cuda-as-cpu": "what the code puts on a GPU was run on the CPU",
    # Doubts about a side
    "unavailable": "{side} is unavailable: {why}",
    "unchecked": "{side} was not checked: {why}",
    "our-failure": "compatkit's own code failed: {error}",
    "paddles-input": "{name} comes from Paddle ({source}), so {side} would not be running torch. "
    "If a pasted fix has replaced it, run your torch import or definition of {name} again",
    "both-died": "{a} {left}, and {b} {right}",
    "too-slow": "{b} raises {error}, and {a} {left}; give it a longer timeout",
    "memory": "{side} ran out of memory (COMPATKIT_MEMORY_GIB sets the limit)",
    "no-gpu": "the snippet asks {side} for a GPU, which needs an @gpu target, or cuda_as_cpu=True",
    "no-device": "the snippet asks {side} for a kind of device that it does not have here: {error}",
    "no-gpu-cpp": "the cell asks {side} for a GPU, and C++ cells run on the CPU",
    "off-gpu": "the result of {side} was not on the GPU",
    "broken": "{whose} is broken{where}: {error}",
    "wrong-expectation": "a wrong expectation: the test fails in {a} itself, {how}",
    "skipped": "the test skips itself in {side}: {why}",
    "no-assertion": "the test asserts, prints and writes nothing; try variables=True",
    # Doubts when both raise
    "reference-lacks": "the reference has no such name or keyword: {error}",
    "candidate-lacks": "{b} stopped at something it lacks, not at the same fault: {error}",
    "own-failure": "{whose} fails by itself{where}: {error}",
    "vague": "both raise, but {why}, so perhaps not at the same call",
    "got-past": "{other} got past making {name}, where {side} stops{where}: {error}",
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
    "absent": "{b} has no {names}; end both sides with the expression to compare",
    "no-value": "{side} does not end in a value; end both sides with the expression to compare",
    "nothing": "there is nothing to compare but inputs; end the snippet with an expression",
    "only-clock": "there is nothing to compare but the time",
    "random": "the values are random in {sides}, so only dtypes and shapes were compared",
    "one-backward": "only the code for {side} calls backward(), so no gradients were compared",
    "no-sample": "a test of distributions needs a tensor as the last expression",
    "patterned-sample": "the elements of {name} depend on their place or on each other, so they "
    "are no sample of one distribution. Compare one column, or one sum for each block",
    "small-sample": "{name} has under {least:,} elements, too few to show that it is drawn alike",
    "draws-apart": "the sides draw their random numbers in other shapes, order or ways",
    "unsteady": "{name} changes from run to run",
    "unmatched": "these weights could not be matched between the sides: {names}",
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
    "untracked": "no gradient could be taken for {names}; "
    "write into a clone, or mark the inputs with requires_grad=True",
    "written": "no gradient could be taken for the use of {names} before a write in place; "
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
    "all-nan": "both sides have nothing but NaN in {names}",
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


def sentence(reason: str, data: dict[str, Any], names: tuple[str, str] = ("", "")) -> str:
    return SENTENCES[reason].format(a=names[0], b=names[1], **data)
