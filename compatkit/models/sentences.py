"""The sentences for the reason codes that only `judge/models/` gives."""

from __future__ import annotations

from collections.abc import Hashable

from ..judge.models.recording import Conditions
from ..knowledge.entries import paddles_keywords
from ..views.reasons import Facts, Sentences

_BOTH = "{name} is {left} in {a} and {right} in {b}"


def _setting(facts: Facts) -> str:
    """Says how Paddle's own layer is given torch's setting, if that is not by the same words."""
    name, value, classes = facts["name"], facts["left"], facts["classes"]
    is_to_paddle = facts["frameworks"] == ["torch", "paddle"]
    is_paddles_own = is_to_paddle and classes[1] and isinstance(value, Hashable)
    written = paddles_keywords(f"nn.{classes[0]}", name, value) if is_paddles_own else ""
    advice = f"; write {written}".replace("{", "{{").replace("}", "}}") if written else ""
    if name != "momentum" or "paddle" not in facts["frameworks"]:
        return _BOTH + advice
    if is_to_paddle:
        in_paddle = f"{1 - value:g}, and the port has {1 - facts['right']:g}"
        return "momentum is {left:g} in {a}, which Paddle writes as " + in_paddle + advice
    return _BOTH + ", in torch's terms; Paddle's momentum is 1 minus that"


def _flag(facts: Facts) -> str:
    return (
        "{name} is on in {a} and off in {b}"
        if facts["left"]
        else "{name} is off in {a} and on in {b}"
    )


def where_it_ran(side: Conditions) -> str:
    """Words a model's device and version, as in "the CPU with torch 2.13.0"."""
    device = "the CPU" if side.device == "cpu" else side.device
    return f"{device}{side.hardware and f' ({side.hardware})'} with {side.framework} {side.version}"


SENTENCES: Sentences = {
    # Differences and notes
    "own-weight": "only {side} has the parameter {name}",
    "other-outputs": "{subject}{left:and} in {a}, {right:and} in {b}",
    "wrong-layout": "{subject}its axes are in another order than that layer wants",
    "mask-left-out": "{call} is given a mask in {a} only",
    "mask-inverted": "the mask of {call} is inverted in {b}",
    "drift": "{path} drifts further than one layer may, and agrees in float64",
    "other-precision": "the weights are {left:and} in {a} and {right:and} in {b}",
    # Remarks and causes
    "rearranged": "the {end} of {name} is not {a}'s, and {block} makes up for it",
    "setting": _setting,
    "optimiser-setting": _BOTH,
    "flag": _flag,
    "running-variance": "in training, torch updates the running variance with the unbiased "
    "variance of a batch, and Paddle with the biased one. That matters only if you train on "
    "small batches and then evaluate. If you do not, pass train=False. If you do, take the "
    "BatchNorm that fix() or `compatkit port` writes, which updates it as torch does",
    "transposed": "{name} is the transpose of {a}'s, as when a Linear's weight is loaded as it "
    "was saved by the other framework; load it with ck.convert_weights",
    "padding-row": "for padding_idx, Paddle's Embedding gives zeros and torch's the row that it "
    "holds, which is not zero here; in Paddle leave padding_idx out, and in torch zero that row",
    "inner-dtype": "{name} is {left} in {a} and {right} in {b}, with the same values",
    "agrees-inverted": "it agrees if its mask is inverted in {b}",
    "one-mask": "it is given a mask in {side} only",
    "agrees-uncompiled": "the models agree without {compilers:and}",
    # Doubts
    "cut-short": "the port raised an error before all of this could be checked",
    "after-a-fault": "it was given other values than in {a}, as an earlier layer differs",
    "not-fed": "its values differ, and those of the block around it agree. Only a live model can "
    "show whether that block makes up for it",
    "unmatched": "these weights could not be paired: {names:and}. Use layers=, or give the port "
    'its weights and pass weights="own"',
    "interrupted": "the check was interrupted",
    "no-output": "the models return no tensor or number to compare",
    "all-nan": "both sides have nothing but NaN in {names:and}",
    "paired-by-order": "only their order pairs {first} and {second} with the port's layers, "
    "which may run in another; use layers=",
    "used-optimiser": "an optimiser keeps state from earlier steps, which may be why the values "
    "part; pass new ones",
    "other-halves": "the models cast to other half-precision dtypes: {left:and} against "
    "{right:and}",
    "half-epsilon": "a model asks for a dtype's epsilon, which cannot be followed into float64",
    # Doubts about what the copies lack
    "under-autocast": "autocast was not checked: the models ran without it; call this outside it",
    "no-half-kernel": "the port was not checked: it lacks a half-precision kernel, "
    "so cast both models to float32",
    "gradient-hook": "the gradient hook on {side}'s {name} was not checked: a copy of a parameter "
    "has no hooks",
    "compiled-in-place": "the compiled torch model was not checked: a copy loses model.compile(), "
    "so pass torch.compile(model)",
    "compiled-reference-fails": "the compiled reference was not checked: {error:error}",
    "no-static-backward": "a static graph's backward pass was not checked: it has one in training "
    "mode only, so pass train=True",
}
