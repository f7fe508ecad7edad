"""Chooses what to write at each site, by trying its recorded calls and others like them."""

from __future__ import annotations

import dataclasses
import functools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..atlas.samples import VARIANTS, Sample, Trial
from ..atlas.vetting import vet
from ..core.case import Case
from ..core.messages import Error
from ..core.record import Record
from ..knowledge.renames import Renames
from ..running.runner import stream
from . import options
from .catalogue import catalogue
from .options import Option, Options
from .probes.messages import Operands as Call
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
REAL = ""
_RESIZED = "at another size"
_MAY_BE_ROUNDING = "precision", "no-second-opinion"
_WRITES = re.compile(r"(?<!requires_grad)(?<!_)_\(|\bin_place\(|\b(out|inplace)=")
_RARE = VARIANTS["nan"], VARIANTS["inf"], "on large values", "with a label of -100"


@dataclass(eq=False)
class Choice:
    site: Site
    options: Options
    trials: list[tuple[str, Trial]] = field(default_factory=list)
    """Each with the words for how it departs from a real call."""
    tried: dict[Option, dict[str, Record]] = field(default_factory=dict)
    """By those words, the trials in which it differs."""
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
        given = [v for call in seen["fed"] or seen["calls"] for _, v in _tensors(call).values()]
        return bool(given) and not any((values < 0).any() for values in given)

    def is_lucky(self, option: Option) -> bool:
        """Whether it matches here, and gives wrong values without an error at another size.

        Such a spelling computes something else, and may read past the end of a tensor.
        """
        failed = self.tried.get(option, {})
        if REAL in failed or _RESIZED not in failed:
            return False
        gaps = (each for each in failed[_RESIZED].differences if each.aspect == "value")
        return any(each.data.get("second_run") not in _MAY_BE_ROUNDING for each in gaps)

    def writes_through_a_view(self, option: Option) -> bool:
        """Whether it does so under autograd. In Paddle, the base's gradient misses such a write."""
        site = self.site
        into_an_index = site.kind == "augment" and site.operands[0].endswith("]")
        writes = site.kind == "store" or into_an_index or bool(_WRITES.search(option.text))
        return writes and "tracked view" in site.words

    def score(self, option: Option) -> tuple[int, ...]:
        failed = self.tried[option]
        grave = sum(map(_is_grave, failed.items()))
        wrong = 2 if REAL in failed else int(self.is_lucky(option))
        return wrong, grave, option.cost > SHORT, len(failed)


def _is_grave(failure: tuple[str, Record]) -> bool:
    return failure[1].silent and failure[0] not in _RARE


def _is_for_values(option: Option, chosen: Option) -> bool:
    """Whether it adds a cast or a wrapper for what a single call would have shown."""
    added = (each for each in option.remedies if each not in chosen.remedies)
    return any(r.name == options.CAST or (r.wraps and ("*" in r.apis or r.when)) for r in added)


def _filled(text: str, site: Site, call: Call) -> str:
    """With the operands as they came."""
    given = iter(call["texts"])
    texts = [next(given) if operand else "" for operand in site.operands]
    return re.sub(r"\b_(\d+)\b", lambda found: _atom(texts[int(found[1])]), text)


def _atom(text: str) -> str:
    return f"({text})" if text[:1] == "-" else text


def _tensors(call: Call) -> dict[str, tuple[str, np.ndarray]]:
    items = call["tensors"].items()
    return {
        name: (t["dtype"], np.frombuffer(t["data"], t["carrier"]).reshape(t["shape"]))
        for name, t in items
    }


def _others(sample: Sample) -> Iterator[tuple[str, Sample]]:
    """Ordinary inputs that the program did not happen to have."""

    def changed(change: Callable[[int, np.ndarray], np.ndarray]) -> Sample:
        tensors = {
            k: (d, np.asarray(change(at, v)))
            for at, (k, (d, v)) in enumerate(sample.tensors.items())
        }
        return dataclasses.replace(sample, tensors=tensors, varied=False)

    dtype, first = next(iter(sample.tensors.values()))
    if "float" in dtype:
        draw = np.random.default_rng(0).normal
        yield "on other values", changed(lambda at, v: v if at else draw(0, 2, v.shape).round())
        yield _RARE[2], changed(lambda at, v: v if at else draw(0, 200, v.shape).round())
    elif dtype.startswith("int"):
        yield "on other values", changed(lambda at, v: v if at else -np.flip(v))
    named = re.search(r"ignore_index(?:=\(?|\W: )(-?\d+)", sample.calls["call"])
    if named or re.search("cross_?entropy", sample.op, re.IGNORECASE):

        def ignoring(at: int, v: np.ndarray) -> np.ndarray:
            is_first = np.arange(v.size).reshape(v.shape) == 0
            return np.where(is_first & (v.dtype == np.int64), int(named[1]) if named else -100, v)

        yield "with an ignored label" if named else _RARE[3], changed(ignoring)
    for axis in dict.fromkeys([0, first.ndim - 1]) if first.ndim and first.size else ():
        length = first.shape[axis]
        # The length may recur by chance, or because a matrix must stay square.
        for axes in dict.fromkeys([(axis,), _axes_of(first, length)]):
            yield _RESIZED, changed(functools.partial(_resized, length, axes))


def _axes_of(values: np.ndarray, length: int) -> tuple[int, ...]:
    return tuple(axis for axis, own in enumerate(values.shape) if own == length)


def _resized(length: int, axes: tuple[int, ...], place: int, values: np.ndarray) -> np.ndarray:
    """Changes a length by one: on `axes` in the first tensor, and wherever the others have it."""
    kept = np.arange(length - 1 if length > 2 else length + 1) % length
    size = values.size
    for axis in _axes_of(values, length) if place else axes:
        values = values.take(kept, axis)
    if values.size > size and values.dtype.kind in "fc":  # a repeated row would make it singular
        np.atleast_2d(values)[..., -1, -1] /= 2
    return values


class Chooser:
    def __init__(
        self, template: Case, renames: Renames, error: Error | None, cancel: threading.Event | None
    ) -> None:
        """`error` is the one with which the program ends on torch."""
        self._template, self._renames, self._error, self._cancel = template, renames, error, cancel
        self._shapes: dict[int, tuple[Call, str]] = {}
        """By the id of a trial: the site's operands, and the lines around the call."""
        self._records: dict[object, Record] = {}

    def _add_trials(self, choice: Choice) -> None:
        site = choice.site
        if (
            not site.seen
            or site.owner not in ("torch", "Tensor")
            or _NOT_REPLAYED.fullmatch(site.api)
        ):
            return
        is_layer = bool(re.fullmatch(r"nn\.[A-Z]\w*", site.api))
        ending = "\nx" if site.kind in ("store", "augment") else ""
        plans = [(call, call, f"\0{ending}", REAL) for call in site.seen["calls"] if not is_layer]
        for made in (each for each in site.seen["calls"][:1] if is_layer and not each["tensors"]):
            for fed in site.seen["fed"]:
                line = f"layer({', '.join(fed['texts'])})"
                plans.append((made, fed, f"layer = \0\n{line}", REAL))
                plans.append((made, fed, f"layer = \0\nlayer.eval()\n{line}", "in evaluation mode"))
        op = site.api.removeprefix("Tensor.")
        for operands, given, around, words in plans:
            tensors = _tensors(given)
            code = around.replace("\0", _filled(choice.options.form, site, operands))
            dtype = next((dtype for dtype, _ in tensors.values()), "float32")
            leaves = (
                [k for k, (d, _) in tensors.items() if "float" in d]
                if self._template.grad
                else [k for k, t in given["tensors"].items() if t["tracked"]]
            )
            is_varied = bool(tensors) and not words
            sample = Sample(op, "", dtype, tensors, {"call": code}, varied=is_varied, leaves=leaves)
            found = [(VARIANTS[each.variant] or words, each) for each in sample.trials()]
            found += (
                (how, Trial(each, "call", "plain"))
                for how, each in (_others(sample) if is_varied else ())
            )
            for how, trial in found:
                self._shapes[id(trial)] = operands, around
                choice.trials.append((how, trial))

    def _case(self, choice: Choice, option: Option, trial: Trial) -> Case:
        operands, around = self._shapes[id(trial)]
        helpers = catalogue().source(option.names).values()
        text = around.replace("\0", _filled(option.text, choice.site, operands)).replace(
            "torch.", "paddle."
        )
        sample = dataclasses.replace(trial.sample, side="\n".join([*helpers, text]))
        return Trial(sample, "call", trial.variant).case(self._template, packed=True)

    def _fails(self, choice: Choice, option: Option, how: str, record: Record) -> bool | None:
        """None if the trial says nothing."""
        ours, theirs = record.observations
        if ours.status != "returned":
            if not (how == REAL and ours.error and self._error):
                return None
            if ours.error["message"] != self._error["message"]:
                return None
            is_alike = not (option.cost and theirs.error) or _is_deliberate(
                ours.error, theirs.error
            )
            return record.verdict != "same" or not is_alike
        is_layer = choice.site.api[3:4].isupper()
        counted = {*record.aspects} - ({"mutation"} if is_layer else set())
        return bool(counted or theirs.error)

    def _try(self, wanted: Sequence[tuple[Choice, Option]], only_real: bool = False) -> None:
        runs = [
            (choice, option, how, trial)
            for choice, option in wanted
            for how, trial in choice.trials
            if how == REAL or not only_real
        ]
        cases = [self._case(choice, option, trial) for choice, option, _, trial in runs]
        keys = [(c.code, c.sides["paddle"], str(c.inputs), c.grad) for c in cases]
        new = {key: at for at, key in enumerate(keys) if key not in self._records}
        records = dict(stream([cases[at] for at in new.values()], self._cancel))
        for index, (key, at) in enumerate(new.items()):
            self._records[key] = record = records[index]
            if not any(seen.error for seen in record.observations):
                vet([(runs[at][3], record)])
        for choice, option in wanted:
            choice.tried[option] = {}
        for (choice, option, how, _), key in zip(runs, keys):
            fails = self._fails(choice, option, how, self._records[key])
            choice.is_informed |= how == REAL and fails is not None
            failed = choice.tried[option]
            if fails and not (how in failed and failed[how].silent):  # the worst of its kind
                failed[how] = self._records[key]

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
            self._add_trials(choice)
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


def _is_deliberate(ours: Error, theirs: Error) -> bool:
    """An error inside a helper must be of torch's type, and not for want of a kernel."""
    return theirs["type"] == ours["type"] and (
        theirs.get("by") == "user" or theirs["kind"] == "rejected"
    )
