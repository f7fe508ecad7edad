"""Settles a verdict, by asking for more runs where one run leaves a question open.

An inquiry is a generator: it yields what it wants run, and is sent the observations. So the judge
starts no process, and the runner can put many cases' questions to one worker. The steps are:

1. `fairness` runs the case again if the first run says more about our setup than about the code.
2. `diff` finds what differs in that run. Where nothing does, that is usually the end.
3. `float64` tells rounding from a fault, and `chance` tells chance from one.
"""

from __future__ import annotations

from ..core.case import Case
from ..core.messages import Setup
from ..core.observation import Observation
from ..core.outcome import Difference
from ..core.record import Record
from . import chance, distributions, fairness, float64, rounding
from .diff import Pair, are_plainly_same, judge_without_reruns
from .findings import remark
from .reruns import Ask, Asking, ReadsTheClock, Trial
from .trees import TreeDiff, differ
from .verdicts import decide


def inquire(case: Case, observations: list[Observation]) -> Asking[tuple[Record, Setup]]:
    """Gives the record, not yet worded, and the setup under which its observations were made."""
    if len(observations) == 1:
        return Record(case, observations, []), {}
    if case.distribution:
        own_draws: Setup = {"own_draws": True}
        observations = yield Ask(case, own_draws)
        return distributions.judged(case, observations), own_draws
    if are_plainly_same(case, observations):
        outcomes = [decide(seen.target, [], [], case.strict) for seen in observations[1:]]
        return Record(case, observations, outcomes), {}
    if case.language != "python" and any(seen.random for seen in observations):
        return judge_without_reruns(case, observations), {}

    case, setup, observations = yield from fairness.fair_run(case, observations)
    trial = Trial(case, setup, observations)
    try:
        yield from _confirm(trial)
    except ReadsTheClock:
        trial = yield from _retry_with_a_shared_clock(trial)
    if case.cuda_as_cpu:
        for pair in trial.pairs:
            pair.remarks.append(remark("cuda-as-cpu"))
    return Record(case, trial.observations, [pair.outcome() for pair in trial.pairs]), trial.setup


def _confirm(trial: Trial) -> Asking[None]:
    """Reruns the case, and makes notes or doubts of what rounding or chance explains."""
    if trial.is_random:  # chance first, as it leaves less to ask about
        yield from chance.rule_out_chance(trial)
        yield from _rule_out_rounding(trial)
    elif any(pair.diff.found or pair.diff.borderline for pair in trial.pairs):
        confirmed = yield from _rule_out_rounding(trial)
        yield from chance.rule_out_chance(trial, confirmed)
    else:
        return
    for at in range(len(trial.pairs)):
        yield from chance.rule_out_swapped_draws(trial, at)


def _retry_with_a_shared_clock(real: Trial) -> Asking[Trial]:
    """Starts again, with a made-up clock that reads alike on every side."""
    setup: Setup = {**real.setup, "clock": True}
    observations = yield Ask(real.case, setup)
    trial = Trial(real.case, setup, observations)
    yield from _confirm(trial)
    for pair, before in zip(trial.pairs, real.pairs):
        pair.remarks.append(remark("shared-clock"))
        if pair.returned and _tells_only_the_time(pair, before):
            pair.diff.doubt("only-clock")
    return trial


def _tells_only_the_time(made_up: Pair, real: Pair) -> bool:
    """Says whether every one of the reference's values changed with the clock."""
    now, before = made_up.diff.compared, real.diff.compared
    values = ((now[path][0], before[path][0]) for path in now.keys() & before.keys())
    return all(differ(a, b) for a, b in values if "items" not in a and "values" not in a)


def _rule_out_rounding(trial: Trial) -> Asking[list[Difference]]:
    """Applies the rulings of the float64 run. Gives the differences that it showed again."""
    if not any(float64.find_gaps(pair.diff) for pair in trial.pairs):
        return []
    rulings = yield from float64.rule_on_gaps(trial.case, trial.pairs, trial.again, trial.focus)
    confirmed = []
    for pair, gaps in zip(trial.pairs, rulings):
        diff = pair.diff
        withdrawn = {id(d) for gap in gaps if gap.verdict != "differs" for d in gap.differences}
        diff.withdraw(lambda difference: id(difference) in withdrawn)  # noqa: B023
        for gap in gaps:
            if gap.verdict == "inconclusive":
                diff.doubt(gap.reason, name=gap.path, size=gap.size)
            elif gap.verdict == "differs":
                upheld = _uphold(diff, gap)
                confirmed += upheld if gap.is_steady else []
        _note_rounding(diff, [gap for gap in gaps if gap.verdict == "same"])
    return confirmed


def _uphold(diff: TreeDiff, gap: float64.Gap) -> list[Difference]:
    """Gives the differences of a gap that is no rounding, each with what the second run showed."""
    differences = gap.differences
    if not differences:  # it is within the tolerance, so nothing has been reported yet
        floats = diff.borderline[gap.path]
        if found := diff.beyond(*diff.compared[gap.path], gap.path, floats.allowed):
            found.aspect = floats.aspect
            differences = [found]
    if gap.reason:
        for difference in differences:
            difference.data.update(second_run=gap.reason, size=gap.size)
    return differences


def _note_rounding(diff: TreeDiff, passed: list[float64.Gap]) -> None:
    """Notes the largest gap that has passed, for each precision in which some vanished."""
    for precision in dict.fromkeys(gap.vanishes_in for gap in passed):
        gaps = [gap for gap in passed if gap.vanishes_in == precision]
        # Around zero a gap may be as large as the values, which says little of the others.
        measurable = [gap for gap in gaps if gap.size < rounding.LARGEST]
        gap = max(measurable or gaps, key=lambda each: (each.size, each.path))
        if diff.compared[gap.path][0].get("dtype", "").startswith(("int", "uint", "bool")):
            measure = "elements"
        else:
            measure = "largest" if measurable else "noise"
        note = diff.report("rounding", "rounding", name=gap.path, size=gap.size, measure=measure)
        note.data.update(dtype=precision, more=len(gaps) - 1)
