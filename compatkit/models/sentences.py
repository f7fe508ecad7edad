"""The sentences for the reason codes that only `judge/models/` gives."""

from __future__ import annotations

from collections.abc import Hashable

from ..knowledge.entries import paddles_keywords
from ..views.reasons import Facts, Sentences

_BOTH = "{name} is {left} in {a} and {right} in {b}"


def _setting(facts: Facts) -> str:
    """Says how Paddle's own layer is given torch's setting, if that is not by the same words."""
    name, value, classes = facts["name"], facts["left"], facts.get("classes", ["", ""])
    is_paddles_own = classes[1] and isinstance(value, Hashable)
    written = paddles_keywords(f"nn.{classes[0]}", name, value) if is_paddles_own else ""
    advice = f"; write {written}".replace("{", "{{").replace("}", "}}") if written else ""
    if name != "momentum":
        return _BOTH + advice
    in_paddle = f"{1 - value:g}, and the port has {1 - facts['right']:g}"
    return "momentum is {left:g} in torch, which Paddle writes as " + in_paddle + advice


SENTENCES: Sentences = {
    # Differences and notes
    "own-weight": "only {side} has the parameter {name}",
    "other-outputs": "{subject}{left:and} in {a}, {right:and} in {b}",
    "wrong-layout": "{subject}its axes are in another order than that layer wants",
    "mask-left-out": "{call} is given a mask in {a} only",
    "mask-inverted": "the mask of {call} is inverted in {b}",
    "drift": "{path} drifts further than one layer may, and agrees in float64",
    # Remarks and causes
    "rearranged": "the {end} of {name} is not torch's, and {block} makes up for it",
    "setting": _setting,
    "optimiser-setting": _BOTH,
    "running-variance": "in training, torch updates the running variance with the unbiased "
    "variance of a batch, and Paddle with the biased one",
    "one-mask": "it is given a mask in {side} only",
    "agrees-uncompiled": "the models agree without {compilers:and}",
    # Doubts
    "cut-short": "the port raised an error before all of this could be checked",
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
    "other-device": "{side} on {device} was not checked: its copy ran on the CPU, so move the "
    "models and the inputs there",
    "under-autocast": "autocast was not checked: Paddle has none on the CPU, so the models ran "
    "without it",
    "no-half-kernel": "the port was not checked: Paddle lacks a half-precision kernel on the CPU, "
    "so cast both models to float32",
    "gradient-hook": "the gradient hook on {side}'s {name} was not checked: a copy of a parameter "
    "has no hooks",
    "compiled-in-place": "the compiled torch model was not checked: a copy loses model.compile(), "
    "so pass torch.compile(model)",
    "compiled-reference-fails": "the compiled torch model was not checked: {error:error}",
    "no-static-backward": "a static graph's backward pass was not checked: it has one in training "
    "mode only, so pass train=True",
}
