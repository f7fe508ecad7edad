"""How much `fix()` mends of the shipped findings, beside PaConvert alone; and the twelve programs.

    bench_fix.py [OP ...] [--sample N] [--show]   the findings, of these ops or of N drawn ones
    bench_fix.py --programs [NAME ...] [--show]   each port's length, its time against native,
                                                  and the time to find it

A silent finding counts by itself. The others count by API: one is mended if all its findings are.
"""

import argparse
import random
import sys
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

import compatkit as ck
from compatkit.fix.proving import Prover
from compatkit.running import parallel

sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parents[1] / "tests/support")]
import programs_to_port as programs  # noqa: E402


def attempt(task):
    """For each finding of an op: what is left by `fix`, and whether PaConvert alone matches."""
    op, alone = task
    found = []
    for finding in ck.known([op, op]):
        port, case = finding.fix(partial=True), finding.case
        options = {"grad": case.grad, "distribution": case.distribution, "timeout": 10}
        converted = alone and ck.compare(case.code, ["torch", "paddle:convert"], **options)
        left = "; ".join(each.why for each in port.remaining)
        title = f"{op}: {finding.labels['finding']}\n    {finding.code[-200:]!r}\n    {left[:250]}"
        is_converted = bool(converted) and converted.verdict == "same"
        found.append((finding.labels["api"], finding.silent, port.verified, is_converted, title))
    return found


def findings(arguments):
    from bench_fix import attempt  # the jobs cannot import from `__main__`

    ops = sorted({each.labels["op"] for each in ck.known(arguments.names or None)})
    ops = random.Random(0).sample(ops, arguments.sample) if arguments.sample else ops
    silent, rest = [], defaultdict(list)
    tasks = [(op, not arguments.show) for op in ops]
    for found in parallel.spread(attempt, tasks, arguments.jobs, None):
        for api, is_silent, *mended, title in found:
            (silent if is_silent else rest[api]).append(mended)
            if arguments.show and not mended[0]:
                print("SILENT" if is_silent else "LOUD", title, flush=True)
    by_api = [[all(column) for column in zip(*rows)] for rows in rest.values()]
    for words, rows in (("silent findings", silent), ("APIs with other findings", by_api)):
        ours, theirs = (sum(row[at] for row in rows) / max(len(rows), 1) for at in (0, 1))
        alone = "" if arguments.show else f", PaConvert alone {theirs:.1%}"
        print(f"{len(rows):,} {words}: fix() mends {ours:.1%}{alone}")


def timed_fix(name):
    """A program's fix, with the seconds that it took and those of one proof of a port."""
    proofs, prove = [], Prover._proved

    def timed(*args):
        started, draft = time.monotonic(), prove(*args)
        proofs.append(time.monotonic() - started)
        return draft

    compared = ck.compare(programs.path_of(name), timeout=120)
    with mock.patch.object(Prover, "_proved", timed):
        started, fix = time.monotonic(), compared.fix(partial=True)
    return fix, time.monotonic() - started, max(proofs)


def ports(arguments):
    for name in arguments.names or programs.NAMES:
        fix, seconds, proof = timed_fix(name)
        print(fix if arguments.show else "", end="")
        own, helpers = programs.growth(fix)
        words = (
            f"{name}: verified {fix.verified}, {own:.2f}x the length, {helpers} lines of helpers"
        )
        words += f", found in {seconds:.1f} s: {seconds / proof:.1f}x its proof"
        if fix.verified and (programs.FOLDER / "native" / f"{name}.py").exists():
            words += f", {programs.time_against_native(name, fix):.2f}x the time of native Paddle"
        print(words, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--programs", action="store_true")
    parser.add_argument("--sample", type=int)
    parser.add_argument("--show", action="store_true", help="list what is left, and skip PaConvert")
    parser.add_argument("-j", "--jobs", type=int, default=2)
    arguments = parser.parse_args()
    (ports if arguments.programs else findings)(arguments)
