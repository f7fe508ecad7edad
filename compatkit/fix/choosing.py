"""Chooses what to write at each site, by trying its recorded calls and others like them."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..calls.call import Call
from ..calls.operand import Operand
from ..calls.varying import VARIANTS
from ..core.case import Case
from ..core.messages import Error
from ..core.record import Record
from ..judge import ports
from ..judge.single_call import review
from ..knowledge.renames import Renames
from ..running.runner import stream
from ..views.reasons import worded
from . import options
from .catalogue import catalogue
from .options import Option, Options
from .probes.messages import Operands
from .sites import Site

SHORT = 12
"""A helper of more lines is not worth it for rare inputs alone, or to prevent an error."""
_MAX_ROUNDS = 8
_NOT_REPLAYED = re.compile(
    r"save|load|.*seed|set_.*|.*grad(_.*|ients?)?|Tensor\.(backward|register_.*|to|cuda|data|data_ptr)"
    r"|nn\.(Parameter|Sequential|Module).*|nn\.(init|utils)\..*|empty.*|.*\.new_empty|Tensor|device"
    r"|Tensor\.or|(optim|utils|distributions|autograd|cuda|amp|jit|backends)\..*|Generator|compile|autocast"
)
"""These work on state that a recorded call does not have."""
_LAYER = re.compile(r"nn\.[A-Z]\w*")
_WRITES = re.compile(r"(?<!requires_grad)(?<!_)_\(|\bin_place\(|\b(out|inplace)=")

REAL, EVALUATING = "real", "evaluating"
"""Beside those of `VARIANTS`: a call as it was recorded, and the same in evaluation mode."""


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
    """Whether torch itself could replay a call."""

    @property
    def failures(self) -> dict[str, Record]:
        return self.tried.get(self.chosen, {})

    def hides_a_write(self, option: Option) -> bool:
        """Whether it drops an `inplace=` that had no negative number to change in this run."""
        seen, is_asked = self.site.seen, re.search("inplace=[T_]", self.site.form)
        if not (seen and is_asked) or "inplace=" in option.text:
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

    def writes_through_a_view(self, option: Option) -> bool:
        """Whether it does so under autograd. In Paddle, the base's gradient misses such a write."""
        site = self.site
        into_an_index = site.kind == "augment" and site.operands[0].endswith("]")
        writes = site.kind == "store" or into_an_index or bool(_WRITES.search(option.text))
        return writes and "tracked view" in site.words

    def score(self, option: Option) -> tuple[int, ...]:
        """A key that sorts the best of the tried options first."""
        failed = self.tried[option]
        grave = sum(record.silent and not _is_rare(variant) for variant, record in failed.items())
        wrong = 2 if REAL in failed else int(self.is_lucky(option))
        return wrong, grave, option.cost > SHORT, len(failed)


def _is_rare(variant: str) -> bool:
    return variant in VARIANTS and VARIANTS[variant].is_rare


def _is_for_values(option: Option, chosen: Option) -> bool:
    """Whether it adds a cast or a wrapper for what a single call would have shown."""
    added = (each for each in option.remedies if each not in chosen.remedies)
    return any(r.name == options.CAST or (r.wraps and ("*" in r.apis or r.when)) for r in added)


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
            yield trial(EVALUATING, made, fed, "layer = ", f"\nlayer.eval(){line}")


def _trials(choice: Choice, grad: bool) -> Iterator[Trial]:
    """The site's own calls, each followed by its variants."""
    for trial in _recorded_trials(choice, grad):
        yield trial
        if trial.variant == REAL:
            for variant, call in trial.call.variants():
                yield trial._replace(variant=variant, call=call)


class Chooser:
    """Runs options against torch on each site's trials, and remembers every run."""

    def __init__(
        self, template: Case, renames: Renames, error: Error | None, cancel: threading.Event | None
    ) -> None:
        """`error` is the one with which the program ends on torch."""
        self._template, self._renames, self._error, self._cancel = template, renames, error, cancel
        self._records: dict[object, Record] = {}

    def _case(self, choice: Choice, option: Option, trial: Trial) -> Case:
        helpers = catalogue().source(option.names).values()
        code = trial.before + _filled(option.text, choice.site, trial.operands) + trial.after
        side = "\n".join([*helpers, code.replace("torch.", "paddle.")])
        return trial.call.replace(side=side).case(self._template, packed=True)

    def _run(self, runs: Sequence[tuple[Choice, Option, Trial]]) -> list[Record]:
        """The record of each trial. One that has run before is not run again."""
        cases = [self._case(*each) for each in runs]
        keys = [(c.code, c.sides["paddle"], str(c.inputs), c.grad) for c in cases]
        new = list({key: at for at, key in enumerate(keys) if key not in self._records}.values())
        records = dict(stream([cases[at] for at in new], self._cancel))
        for index, at in enumerate(new):
            record, (_, _, trial) = records[index], runs[at]
            if not any(seen.error for seen in record.observations):
                review(record, trial.call)
            self._records[keys[at]] = worded(record)
        return [self._records[key] for key in keys]

    def _try(self, wanted: Sequence[tuple[Choice, Option]], only_real: bool = False) -> None:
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

    def _work_through(self, waiting: dict[int, tuple[Choice, list[Option]]]) -> None:
        """Tries each site's options in order, until one is good enough."""
        self._try([(c, option) for c, rest in waiting.values() for option in rest], only_real=True)
        for choice, rest in waiting.values():
            choice.chosen = choice.chosen if choice.chosen.text else next(iter(rest), Option(""))
            for option in [each for each in rest if not choice.tried[each]]:
                del choice.tried[option]
            rest[:] = [each for each in rest if each not in choice.tried]
        for _ in range(_MAX_ROUNDS):
            wanted = [
                (c, rest.pop(0))
                for c, rest in waiting.values()
                if rest and self._may_gain(c, rest[0])
            ]
            self._try(wanted)
            for choice, _ in wanted:
                choice.chosen = min(choice.tried, key=choice.score)

    @staticmethod
    def _may_gain(choice: Choice, option: Option) -> bool:
        if choice.chosen not in choice.tried:
            return True
        real, grave, _, count = choice.score(choice.chosen)
        return bool(real or grave or (count and option.cost <= SHORT))

    def extend(self, choices: Sequence[Choice]) -> None:
        """Gives them their further options."""
        new = [each for each in choices if each.further is None]
        for choice, found in zip(new, options.further([each.options for each in new])):
            choice.further = found

    def alternatives(self, choices: Sequence[Choice]) -> dict[Site, list[Option]]:
        """For each site, the other options that give the right values too, as far as is known.

        They may mend what no single call shows: a copy for a view, or a layer's first weights.
        """
        self.extend(choices)
        left: list[tuple[Choice, Option]] = []
        for c in choices:
            others = (*c.options.native, *c.options.spelt, *(c.further or ()))
            left += (
                (c, each)
                for each in dict.fromkeys(others)
                if each != c.chosen
                and each.remedies
                and not (c.is_informed and _is_for_values(each, c.chosen))
            )
        untried = [(c, each) for c, each in left if c.is_informed and each not in c.tried]
        self._try(untried)
        found: dict[Site, list[Option]] = {}
        for c, each in left:
            if not c.is_informed or c.score(each)[:2] <= (
                False,
                c.score(c.chosen)[1] if c.chosen in c.tried else 0,
            ):
                found.setdefault(c.site, []).append(each)
        return found

    def choose(self, sites: Sequence[Site]) -> list[Choice]:
        self._renames.look_up(
            name for s in sites if s.name for name in (s.api, s.api.removeprefix("Tensor."))
        )
        choices = [Choice(site, Options(site, self._renames)) for site in sites]
        for choice in choices:
            choice.trials = list(_trials(choice, self._template.grad))
        testable = [each for each in choices if each.trials]
        self._work_through({id(c): (c, [*c.options.native]) for c in testable})
        unsettled = [c for c in testable if c.failures or not c.chosen.text]
        self.extend(unsettled)
        self._work_through({id(c): (c, [*(c.further or ())]) for c in unsettled})
        tests = [c for c in choices if c.site.kind == "name" and not c.site.is_used]
        for choice in (c for c in choices if not c.is_informed and c not in tests):
            self._guess(choice, choices)
        self._unite(choices)
        for choice in tests:
            self._guess(choice, choices)
        for choice in (each for each in choices if not each.chosen.text):
            choice.chosen = Option(choice.site.form.replace("torch.", "paddle.", 1))
        return choices

    def _unite(self, choices: Sequence[Choice]) -> None:
        """A class that is passed around by name may be tested for, so its calls build it too."""
        names = (c for c in choices if c.site.kind == "name" and c.site.is_used)
        classes = {c.site.api: c.chosen for c in names if options.is_class(c.chosen)}
        wanted = [
            (c, own._replace(text=own.text + c.options.form.removeprefix(f"torch.{c.site.api}")))
            for c in choices
            if c.site.kind == "call" and (own := classes.get(c.site.api))
        ]
        self._try(wanted)
        for choice, option in wanted:
            choice.chosen = choice.chosen if REAL in choice.tried[option] else option

    def _guess(self, choice: Choice, others: Sequence[Choice]) -> None:
        """With no call to try: what a like call got, or a remedy if the API is known to differ."""
        site, known = choice.site, choice.options
        choice.tried.clear()
        found = known.forced if "shared" in site.words else []
        alike = (c for c in others if (c.site.api, c.options.form) == (site.api, known.form))
        found += (c.chosen for c in alike if c.is_informed)
        found += (each for each in known.spelt if each.remedies[0].always or not known.plain)
        is_class_test = site.kind == "name" and not site.is_used
        if is_class_test:  # the classes that the port builds
            like = (c for c in others if c.site.api == site.api)
            built = (c.chosen for c in like if c.site.kind == "call" or c.site.is_used)
            made = {(name := e.text.partition("(")[0]): e._replace(text=name) for e in built}
            own = [each for each in made.values() if options.is_class(each)]
            texts = [*(e.text for e in own), *(t for t in made if t.startswith("paddle."))]
            is_one = len(texts) == 1 or site.consumer == "an annotation"
            found += (e if is_one else e._replace(text=f"({', '.join(texts)})") for e in own)
        differs = not is_class_test and known.is_known_to_differ()
        if not found and (differs or not known.plain or known.has_strange_keywords()):
            self.extend([choice])
            further = [e for e in choice.further or () if options.fits(e) and e.remedies]
            helpers = [e for e in further if e.cost and not any(r.wraps for r in e.remedies)]
            converted = [each for each in further if not each.cost]
            found += [] if is_class_test else known.spelt
            found += helpers if differs else []
            found += known.renamed if site.kind != "method" else []
            found += [*converted, *helpers, *known.renamed]
        choice.chosen = next(iter([*found, *known.plain]), Option(""))
