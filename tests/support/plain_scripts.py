"""Judges whether a finding shows in its exported scripts, with none of compatkit's diff."""

import json
import os
import re
import subprocess
import sys
from typing import NamedTuple

import numpy as np

# Loads a framework once and forks for each script, which is 50 times faster than a new Python.
_FORKING = """
import json, os, signal, sys, tempfile
__import__(sys.argv[1])
results = []
for script in json.load(sys.stdin):
    with tempfile.TemporaryFile("w+") as output:
        if not os.fork():
            os.dup2(output.fileno(), 1)
            signal.alarm(20)
            try:
                exec(script, {"__name__": "__main__"})
            except Exception:
                os._exit(1)
            sys.stdout.flush()
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.wait()[1])
        output.seek(0)
        results.append((None if code == -signal.SIGALRM else code, output.read()))
assert "compatkit" not in sys.modules
print(json.dumps(results))
"""
_NUMBER = re.compile(r"(?:-|(?<![\w.]))(?:nan|inf|\d[\d.]*(?:e[-+]?\d+)?)|True|False")
_DTYPE = re.compile(r"(?:torch|paddle)\.(\w+)")
_HEADING = re.compile(r"(\w+)(\[[\d, ]*\]) ")


class Ran(NamedTuple):
    code: int | None
    """The exit code; None if it hung."""
    printed: str


def run_forked(framework, scripts):
    ran = subprocess.run(
        [sys.executable, "-I", "-c", _FORKING, framework],
        input=json.dumps(scripts),
        capture_output=True,
        text=True,
        check=True,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
    )
    return [Ran(*each) for each in json.loads(ran.stdout.splitlines()[-1])]


def run_script(script):
    try:
        ran = subprocess.run(
            [sys.executable, "-I", "-"], input=script, capture_output=True, text=True, timeout=60
        )
    except subprocess.TimeoutExpired:
        return Ran(None, "")
    return Ran(ran.returncode, ran.stdout)


def _values_differ(a, b):
    words = [_NUMBER.findall(_HEADING.sub("", text)) for text in (a, b)]
    left, right = ([float({"True": 1, "False": 0}.get(w, w)) for w in each] for each in words)
    return len(left) != len(right) or not np.allclose(left, right, 1e-8, 0, equal_nan=True)


def _distributions_differ(a, b):
    """A script prints eleven quantiles of each sample. Its least and greatest are mostly chance."""
    left, right = (np.array(_NUMBER.findall(_HEADING.sub("", t)), float) for t in (a, b))
    if left.shape != right.shape or left.size % 11:
        return _values_differ(a, b)
    left, right = (each.reshape(-1, 11)[:, 1:-1] for each in (left, right))
    return bool((0.04 * np.ptp(left, axis=1) < np.abs(left - right).T).any())


def shows(finding, a, b):
    """Whether each of the finding's aspects can be seen in how the two scripts ended."""
    returned = a.code == b.code == 0
    dtypes, shapes = (
        [[found[part] for found in _HEADING.findall(each.printed)] for each in (a, b)]
        for part in (0, 1)
    )
    differ = _distributions_differ if finding.case.distribution else _values_differ
    values = returned and differ(a.printed, b.printed)
    fails_going_back = any(each.reason == "backward-fails" for each in finding.differences)
    seen = {
        "value": values,
        "mutation": values or (fails_going_back and b.code == 1),  # the write is what it trips on
        "grad": (a.code, b.code) == (0, 1) if fails_going_back else values,
        **dict.fromkeys(("raises", "missing"), (a.code, b.code) == (0, 1)),
        "dtype": returned
        and (dtypes[0] != dtypes[1] or _DTYPE.findall(a.printed) != _DTYPE.findall(b.printed)),
        "shape": returned and shapes[0] != shapes[1],
        "structure": returned and a.printed != b.printed,
        "accepts": (a.code, b.code) == (1, 0),
        "crash": any(each.code is not None and each.code < 0 for each in (a, b)),
        "hang": None in (a.code, b.code),
    }
    return all(seen[aspect] for aspect in finding.aspects)
