"""Generates inputs for a snippet, and shrinks a difference to its simplest case.

Hypothesis works through the same seeded examples twice. The first time they are only collected,
to be run as one fast batch. The second time it meets the best of them as a failure, and shrinks.
"""

from __future__ import annotations

import contextlib
import random
import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import hypothesis
from hypothesis import configuration, errors, strategies
from hypothesis.internal.conjecture.providers import HypothesisProvider

from ..comparison import Comparison
from ..core.case import Case
from ..core.errors import UsageError
from ..core.outcome import ASPECTS, STRICT
from ..core.record import Record
from ..core.targets import DEFAULT, Targets
from ..preparing.namespace import notebook_case
from ..running.runner import run, stream
from ..views import wording
from ..views.headline import headline
from ..views.progress import progress
from .axes import MAX_CASES, bind, check_used, split_keywords
from .found import Found, say_none
from .strategies import Generated, as_strategy, whole_number, written

_TIMEOUT = 5
_PATIENCE, _CRASH_COST = 10, 0.25
"""The seconds that a stage may lose to hangs and crashes, and what a crash counts for. They are
counted and not timed, so that a search ends alike on every machine."""
_MAX_FRESH_RUNS = 300
_LOCK = threading.RLock()

Values = Mapping[str, Any]


def _find(space: Any, wanted: Callable[[Values], bool], examples: int, seed: int) -> Values | None:
    """`hypothesis.find`, whatever the caller's profile, and leaving no folder behind.

    Hypothesis would mix in constants that it reads from the caller's own modules, and a seed
    would then give other examples after each import. It has no setting against that, and no way to
    restore its folder, so pyproject.toml admits only releases known to have these two names.
    """
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        verbosity=hypothesis.Verbosity.quiet,
    )
    with (
        _LOCK,
        tempfile.TemporaryDirectory() as home,
        mock.patch.object(configuration, "__hypothesis_home_directory", Path(home), create=True),
        mock.patch.object(HypothesisProvider, "_maybe_draw_constant", _no_constant, create=True),
    ):
        try:
            return dict(
                hypothesis.find(space, wanted, settings=settings, random=random.Random(seed))
            )
        except errors.NoSuchExample:
            return None
        except (errors.InvalidArgument, errors.Unsatisfiable) as error:
            raise UsageError(f"no inputs can be generated: {error}") from None


def _no_constant(*args: Any, **keywords: Any) -> None:
    return None


def _key(case: Case) -> str:
    return repr((case.code, case.targets, case.inputs))


def _elements(values: Values) -> int:
    return sum(value.elements for value in values.values() if isinstance(value, Generated))


class _Search:
    """One search: its examples, their records, and the time that hangs and crashes have cost."""

    def __init__(self, base: Case, aspects: list[str]) -> None:
        self.base, self.aspects = base, aspects
        self.examples: dict[str, Values] = {}
        self.records: dict[str, Record] = {}
        self.fresh: set[str] = set()
        """The keys of the records that come from a fresh process."""
        self.built: dict[str, Record] = {}
        """The records of the cases that only build inputs."""
        self.lost = 0.0
        self.gave_up = False

    def collect(self, values: Values) -> bool:
        """Notes an example, and tells Hypothesis to go on."""
        self.examples.setdefault(_key(bind(self.base, values)), values)
        return False

    def _charge(self, record: Record) -> None:
        statuses = {seen.status for seen in record.observations}
        # Capped, so that one hang never ends a stage however long the timeout is.
        self.lost += min(record.case.timeout, _PATIENCE / 2) if "hang" in statuses else 0
        self.lost += _CRASH_COST * ("crash" in statuses)

    def scan(self) -> None:
        """Runs the examples as a batch, until too many have hung or crashed."""
        keys = list(self.examples)
        cases = [bind(self.base, values) for values in self.examples.values()]
        with progress(len(cases)) as advance, contextlib.closing(stream(cases)) as records:
            for at, record in records:
                self.records[keys[at]] = record
                self._charge(record)
                advance(len(self.records))
                if self.lost >= _PATIENCE:
                    break
        self.lost = 0
        self._build([self.examples[key] for key in self.records])

    def _builder(self, values: Values) -> Case:
        """A case that only makes the inputs, and compares them exactly."""
        made = {name: value for name, value in values.items() if isinstance(value, Generated)}
        code = f"[{', '.join(made)}]"
        case = Case(code, self.base.targets, dict.fromkeys(self.base.sides, code), rtol=0, atol=0)
        device = {"device": values["device"]} if "device" in values else {}
        return bind(case.replace(timeout=self.base.timeout), {**made, **device})

    def _build(self, examples: Iterable[Values]) -> None:
        cases = {_key(case): case for case in map(self._builder, examples)}
        keys = [key for key in cases if key not in self.built]
        for at, record in stream([cases[key] for key in keys]):
            self.built[keys[at]] = record

    def unfair(self, values: Values) -> Record | None:
        """Why the sides do not start from equal inputs, if they do not."""
        record = self.built[_key(self._builder(values))]
        return record if record.verdict != "same" or record.observations[0].error else None

    def shows(self, aspect: str, values: Values) -> bool:
        """Whether these inputs give this difference in a fresh process."""
        case = bind(self.base, values)
        key = _key(case)
        if key not in self.fresh and (
            key not in self.records or aspect in self.records[key].aspects
        ):
            if self.lost >= _PATIENCE or len(self.fresh) >= _MAX_FRESH_RUNS:
                self.gave_up = True
                return False
            self.records[key] = run(case)
            self.fresh.add(key)
            self._charge(self.records[key])
        if aspect not in self.records[key].aspects:
            return False
        self._build([values])
        return not self.unfair(values)

    def best(self) -> tuple[str, Values] | None:
        """The first wanted aspect that some example confirms, and the smallest such example."""
        for aspect in self.aspects:
            keys = [k for k, r in self.records.items() if aspect in r.aspects]
            for values in sorted((self.examples[key] for key in keys), key=_elements):
                if not self.unfair(values) and self.shows(aspect, values):
                    return aspect, values
        return None

    def justify_none(self) -> list[Record]:
        """The examples that count. Raises unless they are evidence of agreement."""
        total, ran = len(self.examples), len(self.records)
        if ran < total or self.gave_up:
            raise UsageError(
                f"the search gave up after {ran} of {total} examples without a confirmed "
                "difference, as too many hung, crashed or did not repeat. Narrow the inputs, or "
                "lower timeout= so that more hangs fit."
            )
        unfair = [found for values in self.examples.values() if (found := self.unfair(values))]
        fair = [r for key, r in self.records.items() if not self.unfair(self.examples[key])]
        if not any(map(_checked, fair)):
            why, count = Counter(map(_why_unchecked, fair or unfair)).most_common(1)[0]
            raise UsageError(
                f"nothing was checked: {wording.count(total, 'example')} gave no results "
                f"to compare. For {count}, {'' if fair else 'building the inputs gave: '}{why}"
            )
        doubtful = [r for r in fair if r.verdict == "inconclusive"]
        for left_out, words in (
            (unfair, "could not be built alike"),
            (doubtful, "were inconclusive"),
        ):
            if left_out:
                first = ", ".join(f"{name} = {v}" for name, v in left_out[0].labels.items())
                message = f"{len(left_out)} of {total} examples {words}, such as {first}"
                warnings.warn(f"{message}: {_why_unchecked(left_out[0])}", stacklevel=3)
        return fair


def _checked(record: Record) -> bool:
    """Whether the values of all sides were compared."""
    returned = all(seen.status == "returned" for seen in record.observations)
    doubted = any(outcome.doubts for outcome in record.outcomes)
    return returned and not doubted and "shape" not in record.aspects


def _why_unchecked(record: Record) -> str:
    error = next((seen.error for seen in record.observations if seen.error), None)
    if error and record.verdict != "inconclusive":
        return f"{headline(record)} ({wording.error_sentence(error)})"
    return headline(record)


def search(
    code: str | bytes,
    /,
    targets: Targets = DEFAULT,
    *,
    aspect: str | Iterable[str] | None = None,
    examples: int = 300,
    seed: int = 0,
    **keywords: Any,
) -> Comparison | None:
    """The simplest inputs on which `code` differs, or None if no example does, which it says.

    The result was run in a fresh process, and its `.code` stands alone. docs/reference/widgets.md
    defines "simplest". Raises UsageError rather than return None if no results could be compared.

    Args:
        aspect: One or several aspects to look for, the first preferred. By default any will do,
            in the order value, shape, dtype, the other silent ones, then those that raise.
        examples: How many inputs to try before shrinking.
        seed: Another seed tries other inputs.
        keywords: The options of `compare` (`timeout` is 5 here), and the snippet's names. Each
            name takes `tensors()`, any Hypothesis strategy, a (low, high) or (low, high, step)
            tuple, a list of choices, or a fixed value.
    """
    options, names = split_keywords(keywords)
    whole_number("examples", examples, 1, MAX_CASES)
    whole_number("seed", seed, 0, 2**64)
    asked = (
        list(aspect) if isinstance(aspect, Iterable) and not isinstance(aspect, str) else [aspect]
    )
    if aspect is not None and not (asked and all(each in (*ASPECTS, *STRICT) for each in asked)):
        raise UsageError(f"unknown aspect {aspect!r}. Valid: {', '.join((*ASPECTS, *STRICT))}.")
    needs = {"grad": "grad" in asked, "strict": any(each in STRICT for each in asked)}
    options |= {name: True for name, needed in needs.items() if needed}
    base = notebook_case(code, targets, names, **{"timeout": _TIMEOUT, **options})
    if not names:
        raise UsageError("search needs a name to generate values for, such as x=ck.tensors()")
    check_used(base, names)
    drawn = [as_strategy(name, given).map(written) for name, given in names.items()]
    space = strategies.tuples(*drawn).map(lambda values: dict(zip(names, values)))

    state = _Search(base, [each for each in asked if each] or [*ASPECTS, *STRICT])
    _find(space, state.collect, examples, seed)
    state.scan()
    if not (best := state.best()):
        say_none(state.justify_none(), [each for each in asked if each])
        return None
    found, start = best
    most = _elements(start)
    smallest = _find(
        space, lambda v: _elements(v) <= most and state.shows(found, v), examples, seed
    )
    if state.gave_up:
        warnings.warn("shrinking was cut short, so a simpler case may exist", stacklevel=2)
    return Found.by(state.records[_key(bind(base, smallest or start))], smallest or start)
