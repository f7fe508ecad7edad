"""Tries an option against torch, on the calls that came to its site and on others like them."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..calls.call import Call
from ..calls.operand import Operand
from ..calls.varying import VARIANTS
from ..core.case import Case
from ..core.messages import Error
from ..core.record import Record
from ..core.targets import Target
from ..judge import ports
from ..judge.single_call import review
from ..running.runner import stream
from ..views.reasons import worded
from .option import Option
from .options import Options
from .probes.messages import Operands
from .sites import Site

SHORT = 12
"""A helper of more lines is not worth it to prevent an error on other inputs."""
REAL, EVALUATING = "real", "evaluating"
"""Beside those of `VARIANTS`: a call as it was recorded, and the same in evaluation mode."""

_NOT_REPLAYED = re.compile(
    r"save|load|.*seed|set_.*|.*grad(_.*|ients?)?|Tensor\.(backward|register_.*|to|cuda|data|data_ptr)"
    r"|nn\.(Parameter|Sequential|Module).*|nn\.(init|utils)\..*|empty.*|.*\.new(_empty)?|Tensor|device"
    r"|Tensor\.or|(optim|utils|distributions|autograd|cuda|amp|jit|backends)\..*|Generator|compile|autocast"
    r"|(vision|hub|onnx|distributed|serialization|accelerator)\..*"
)
"""These work on state that a recorded call does not have."""
_SMALL, _LARGE = 1024, 100_000
"""The most elements of a call that is tried as it is, and of one that is tried at all."""
_KEPT_AXES = ((), (1,), (-1,), (1, -1), (-2, -1))
_LAYER = re.compile(r"nn\.[A-Z]\w*")
_WRITES = re.compile(r"(?<!requires_grad)(?<!_)_\(|\bin_place\(|\b(out|inplace)=")


def eager(target: Target) -> Target:
    """Plain Paddle, on the device and in the interpreter of `target`."""
    return Target(f"paddle@{target.device}", target.python)


class Trial(NamedTuple):
    """A call on which to try a site's options."""

    variant: str
    call: Call
    operands: Operands
    """What fills the placeholders of an option."""
    before: str
    after: str
    """The code around the site's own."""


@dataclass(eq=False)
class Choice:
    """The options at one site, how each has fared, and the best so far."""

    site: Site
    options: Options
    trials: list[Trial] = field(default_factory=list)
    tried: dict[Option, dict[str, Record]] = field(default_factory=dict)
    """For each option that was tried, by variant, the trial in which it differs."""
    chosen: Option = Option("")
    further: list[Option] | None = None
    is_informed: bool = False
    """Whether torch itself could replay a call, here or at a site like it."""

    @property
    def failures(self) -> dict[str, Record]:
        return self.tried.get(self.chosen, {})

    def hides_a_write(self, option: Option) -> bool:
        """Whether it drops an `inplace=` that had no negative number to change in this run."""
        seen, is_asked = self.site.seen, re.search("inplace=[T_]", self.site.form)
        if not (seen and is_asked) or "write" in option.helpers:
            return False
        given = [t for call in seen["fed"] or seen["calls"] for t in call["tensors"].values()]
        return bool(given) and not any((Operand.of(each).values < 0).any() for each in given)

    def is_lucky(self, option: Option) -> bool:
        """Whether it matches here, and gives wrong values without an error at another size.

        Such a spelling computes something else, and may read past the end of a tensor.
        """
        failed = self.tried.get(option, {})
        return (
            REAL not in failed and "resized" in failed and ports.has_wrong_values(failed["resized"])
        )

    def writes_through(self, option: Option, view: str) -> bool:
        """Whether it writes through such a view. In Paddle, the base's gradient misses that."""
        site = self.site
        into_an_index = site.kind == "augment" and site.operands[0].endswith("]")
        writes = site.kind == "store" or into_an_index or bool(_WRITES.search(option.text))
        return writes and view in site.words

    def score(self, option: Option) -> tuple[int, ...]:
        """A key that sorts the best of the tried options first.

        Rare input, such as NaN, does not count: it is not worth leaving Paddle's own kernel.
        """
        failed = self.tried[option]
        ordinary = [record for variant, record in failed.items() if not _is_rare(variant)]
        wrong = 2 if REAL in failed else int(self.is_lucky(option))
        return wrong, sum(each.silent for each in ordinary), option.cost > SHORT, len(ordinary)


def _is_rare(variant: str) -> bool:
    return variant in VARIANTS and VARIANTS[variant].is_rare


def _filled(text: str, site: Site, operands: Operands) -> str:
    """An option's text, with the operands that came to the site for its placeholders."""
    given = iter(operands["texts"])
    texts = [next(given) if operand else "" for operand in site.operands]
    return re.sub(r"\b_(\d+)\b", lambda found: _atom(texts[int(found[1])]), text)


def _atom(text: str) -> str:
    return f"({text})" if text[:1] == "-" else text


def _recorded_trials(choice: Choice, grad: bool) -> Iterator[Trial]:
    """The site's own calls. With `grad`, every float tensor is tracked."""
    site, seen = choice.site, choice.site.seen
    if not seen or site.owner not in ("torch", "Tensor") or _NOT_REPLAYED.fullmatch(site.api):
        return

    def trial(variant: str, operands: Operands, given: Operands, before: str, after: str) -> Trial:
        tensors = {name: Operand.of(each) for name, each in given["tensors"].items()}
        if grad:
            tensors = {name: t.replace(tracked="float" in t.dtype) for name, t in tensors.items()}
        code = before + _filled(choice.options.form, site, operands) + after
        call = Call(code, tensors, api=site.api.removeprefix("Tensor."))
        return Trial(variant, call, operands, before, after)

    if not _LAYER.fullmatch(site.api):
        after = "\nx" if site.kind in ("store", "augment") else ""
        yield from (trial(REAL, each, each, "", after) for each in seen["calls"])
    elif seen["calls"] and not seen["calls"][0]["tensors"]:
        for fed in seen["fed"]:
            made, line = seen["calls"][0], f"\nlayer({', '.join(fed['texts'])})"
            yield trial(REAL, made, fed, "layer = ", line)
            if re.search("Norm|Dropout|RReLU|Attention|Transformer", site.api):
                yield trial(EVALUATING, made, fed, "layer = ", f"\nlayer.eval(){line}")


def _cropped(call: Call, whole: tuple[int, ...]) -> Call:
    """The call on a corner of each tensor. The axes in `whole` stay, and odd sizes stay odd."""

    def corner(values: np.ndarray) -> np.ndarray:
        kept = {axis % values.ndim for axis in whole if axis < values.ndim} if values.ndim else ()
        sizes = (n if at in kept else (6 if at else 2) + n % 2 for at, n in enumerate(values.shape))
        return np.array(values[tuple(map(slice, sizes))])

    tensors = {
        name: each.replace(values=corner(each.values)) for name, each in call.tensors.items()
    }
    return call.replace(tensors=tensors)


class Trier:
    """Runs trials, and remembers every run."""

    def __init__(self, template: Case, error: Error | None, cancel: threading.Event | None) -> None:
        """`error` is the one with which the program ends on torch."""
        self.template, self._error, self._cancel = template, error, cancel
        self._records: dict[object, Record] = {}

    def _smaller(self, trials: list[Trial]) -> list[Trial | None]:
        """Each large trial on the first corner of its tensors that torch takes, or else None."""
        found: list[Trial | None] = [each if each.call.size <= _SMALL else None for each in trials]
        on_torch = self.template.replace(targets=self.template.targets[:1])
        for whole in _KEPT_AXES:
            calls = {at: _cropped(t.call, whole) for at, t in enumerate(trials) if not found[at]}
            calls = {at: call for at, call in calls.items() if call.size <= 4 * _SMALL}
            cases = [call.case(on_torch, packed=True) for call in calls.values()]
            records = dict(stream(cases, self._cancel))
            for index, at in enumerate(calls):
                if records[index].observations[0].status == "returned":
                    found[at] = trials[at]._replace(call=calls[at])
        return found

    def prepare(self, choices: Sequence[Choice], in_full: bool) -> None:
        """Gives each site its trials: its own calls, and the variants of the smallest.

        A large call is cut down, as the proof will run it anyway. `in_full`, it is tried as well.
        """
        recorded = [
            (c, trial) for c in choices for trial in _recorded_trials(c, self.template.grad)
        ]
        for choice in choices:
            choice.trials = []
        for (choice, trial), small in zip(recorded, self._smaller([t for _, t in recorded])):
            choice.trials += [small] if small else []
            choice.trials += (
                [trial] if in_full and small is not trial and trial.call.size < _LARGE else []
            )
        for choice in (each for each in choices if "large" not in each.site.words):
            real = (t for t in choice.trials if t.variant == REAL and t.call.size <= 4 * _SMALL)
            for trial in sorted(real, key=lambda each: (each.call.size < 2, each.call.size))[:1]:
                variants = trial.call.variants()
                choice.trials += (trial._replace(variant=n, call=call) for n, call in variants)

    def _case(self, choice: Choice, option: Option, trial: Trial) -> Case:
        code = trial.before + _filled(option.text, choice.site, trial.operands) + trial.after
        side = "\n".join([*option.helpers.values(), code.replace("torch.", "paddle.")])
        return trial.call.replace(side=side).case(self.template, packed=True)

    def _run(self, runs: Sequence[tuple[Choice, Option, Trial]]) -> list[Record]:
        """The record of each trial. One that has run before is not run again."""
        cases = [self._case(*each) for each in runs]
        keys = [(c.code, c.sides["paddle"], _numbers_of(c), c.grad) for c in cases]
        new = list({key: at for at, key in enumerate(keys) if key not in self._records}.values())
        records = dict(stream([cases[at] for at in new], self._cancel))
        for index, at in enumerate(new):
            record, (_, _, trial) = records[index], runs[at]
            if not any(seen.error for seen in record.observations):
                review(record, trial.call)
            self._records[keys[at]] = worded(record)
        return [self._records[key] for key in keys]

    def run(self, wanted: Sequence[tuple[Choice, Option]], only_real: bool = False) -> None:
        """Runs each option on its site's trials, and notes in `tried` where it differs."""
        runs = [
            (choice, option, trial)
            for choice, option in wanted
            for trial in choice.trials
            if trial.variant == REAL or not only_real
        ]
        for choice, option in wanted:
            choice.tried[option] = {}
        for (choice, option, trial), record in zip(runs, self._run(runs)):
            is_real, failed = trial.variant == REAL, choice.tried[option]
            fails = ports.call_fails(
                record,
                expected=self._error if is_real else None,
                uses_helper=option.cost > 0,
                is_layer=bool(_LAYER.fullmatch(choice.site.api)),
            )
            choice.is_informed |= is_real and fails is not None
            has_worse = trial.variant in failed and failed[trial.variant].silent
            if fails and not has_worse:
                failed[trial.variant] = record


def _numbers_of(case: Case) -> object:
    return tuple(node["value"] for node in case.inputs["values"].values()) if case.inputs else ()
