"""`compatkit port` against the plain runs of the original and of its port: time and memory.

    bench_port.py                                      the project in tests/programs/project
    bench_port.py PROJECT RUN [--python INTERPRETER]   any other; it runs in a copy

Memory is the peak of the proportional set size, over all of a command's processes.
"""

import argparse
import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

OWN = Path(__file__).parents[1] / "tests/programs/project"


def measured(command, folder):
    """Its seconds and its peak MiB."""
    started, peak = time.monotonic(), 0
    process = psutil.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.25)
    assert process.returncode == 0, command
    return time.monotonic() - started, peak / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", nargs="?", default=OWN)
    parser.add_argument("run", nargs="?", default="train.py --epochs 30")
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # or torch's plain run would be mostly compiling
    targets = f"torch={arguments.python},paddle={arguments.python}"
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(arguments.project, Path(scratch, "original"))
        command = [sys.executable, "-m", "compatkit", "port", "original", "-o", "ported"]
        seconds, memory = measured([*command, "--run", arguments.run, "-t", targets], scratch)
        plain = [arguments.python, *shlex.split(arguments.run)]
        runs = [measured(plain, Path(scratch, name)) for name in ("original", "ported")]
    for name, (own_seconds, own_memory) in zip(("torch", "the port"), runs):
        print(f"{name}: {own_seconds:.1f} s, {own_memory:,.0f} MiB")
    both_seconds, both_memory = map(sum, zip(*runs))
    print(f"porting: {seconds:.1f} s, {seconds / both_seconds:.1f}x both (goal 10x)")
    print(f"porting: {memory:,.0f} MiB, {memory / both_memory:.1f}x both (goal 3x)")


if __name__ == "__main__":
    main()
