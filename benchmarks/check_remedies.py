"""Runs the atlas's samples for every op that has a remedy, without the remedies and with them.

    python benchmarks/check_remedies.py [OP ...] [--dtypes D ...] [--samples N] [--show N]

A sample that still differs is `left`; one that differs only with the remedies is `broken`.
"""

import argparse
import random
import re
import sys
from collections import Counter

from compatkit.atlas.plan import Plan
from compatkit.atlas.vetting import vet
from compatkit.core.targets import DEFAULT
from compatkit.fix.catalogue import catalogue
from compatkit.fix.porter import gather_facts
from compatkit.fix.rewrite import Rewrite
from compatkit.running.runner import run_many

COLUMNS = ("samples", "differed", "mended", "left", "broken", "unclear")
DTYPES = ("float32", "int64", "bool")
OPERATORS = {"__getitem__": "Tensor.__getitem__", "__rdiv__": "Tensor.__truediv__"}


def plan_for(dtypes=DTYPES, samples=None, grad=True):
    return Plan.of(dtypes, samples, grad, DEFAULT)


def remedied_ops(plan):
    """The ops of the atlas that a remedy names."""
    named = {api.removeprefix("Tensor.") for r in catalogue().remedies for api in r.apis}
    named |= {op for op, api in OPERATORS.items() if api.removeprefix("Tensor.") in named}
    ops = plan.catalog()["ops"]
    return sorted(op for op, entry in ops.items() if op in named and plan.dtypes_of(entry))


def trials_of(plan, op):
    dtypes = plan.dtypes_of(plan.catalog()["ops"][op])
    samples = [sample for dtype in dtypes for sample in plan.samples(op, dtype).samples]
    return [trial for sample in samples + plan.errors(op).samples for trial in sample.trials()]


def _ported(case, facts):
    """The case with its last line, the call, rewritten."""
    *inputs, call = case.code.split("\n")
    rewrite = Rewrite("\n" * len(inputs) + call, facts, None)
    lines = [*rewrite.imports, *rewrite.helpers, *inputs, rewrite.body]
    return case.replace(sides={"paddle": "\n".join(lines)})


def _vetted(trials, cases):
    records = run_many(cases)
    for record in records:
        # Helpers come before the inputs, so an error's line says nothing of who raised it.
        record.observations[1].code = record.case.sides.get("paddle")
    vet(list(zip(trials, records)))
    return records


def with_remedies(plan, trials):
    """Each trial's record, with every remedy that fits."""
    cases = [trial.case(plan.template) for trial in trials]
    return _vetted(trials, list(map(_ported, cases, gather_facts(cases))))


def outcome(before, after):
    if after.verdict == "differs":
        return "broken" if before.verdict == "same" else "left"
    if after.verdict == "inconclusive":
        return "unclear"
    return "mended" if before.verdict == "differs" else "same"


def show(records, count):
    """One example for each kind of difference that is left, shortest first."""
    kinds = {}
    for record in sorted(records, key=lambda record: len(record.code)):
        errors = [seen.error["message"][:150] for seen in record.observations if seen.error]
        kind = *record.aspects, re.sub(r"[\d\W]", "", "".join(errors))[:50]
        kinds.setdefault(kind, []).append((record, errors))
    for found in sorted(kinds.values(), key=len, reverse=True)[:count]:
        record, errors = found[0]
        code = "; ".join(
            line if len(line) < 130 else f"{line[:60]}...{line[-60:]}"
            for line in record.code.replace("torch.", "").splitlines()
        )
        what = errors or [each.text[:150] for each in record.differences[:1]]
        print(f"    {len(found)} x {', '.join(record.aspects)}: {code}\n        {what}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("ops", nargs="*", help="as op_db names them; all with a remedy by default")
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    parser.add_argument("--samples", type=int, help="at most so many for an op_db entry and dtype")
    parser.add_argument("--cases", type=int, help="at most so many for an op, drawn with a seed")
    parser.add_argument("--show", type=int, default=0, help="examples of what is left, for an op")
    parser.add_argument("--after", action="store_true", help="skip the run without remedies")
    arguments = parser.parse_args()
    plan = plan_for(arguments.dtypes, arguments.samples)
    totals, clean, ops = Counter(), 0, arguments.ops or remedied_ops(plan)
    print(f"{'op':<48}" + "".join(f"{column:>9}" for column in COLUMNS))
    for op in ops:
        trials = trials_of(plan, op)
        if arguments.cases and len(trials) > arguments.cases:
            kept = random.Random(0).sample(range(len(trials)), arguments.cases)
            trials = [trials[at] for at in sorted(kept)]
        after = with_remedies(plan, trials)
        plain = [trial.case(plan.template) for trial in trials]
        before = after if arguments.after else _vetted(trials, plain)
        counts = Counter(map(outcome, before, after))
        counts.update(samples=len(trials), differed=sum(r.verdict == "differs" for r in before))
        print(f"{op:<48}" + "".join(f"{counts[column]:>9}" for column in COLUMNS))
        show([record for record in after if record.verdict == "differs"], arguments.show)
        sys.stdout.flush()
        totals += counts
        clean += not counts["left"] + counts["broken"]
    print(f"{'total':<48}" + "".join(f"{totals[column]:>9}" for column in COLUMNS))
    print(f"{clean} of {len(ops)} ops have no difference left")


if __name__ == "__main__":
    main()
