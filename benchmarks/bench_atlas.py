"""The atlas's speed and memory, and whether its findings reproduce without compatkit.

bench_atlas.py                 the quick default, then 100 shipped findings as plain scripts
bench_atlas.py --full [FLAGS]  the whole atlas; other flags go to `compatkit atlas`
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import compatkit as ck
from compatkit.model.journal import Journal
from compatkit.model.storage import read_header

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from plain_scripts import Ran, shows


def usage(root, memory):
    """CPU seconds so far, and proportional memory in bytes, of a process and all below it."""
    seconds = size = 0
    for process in [root, *root.children(recursive=True)]:
        try:
            seconds += sum(process.cpu_times()[:4])
            size += process.memory_full_info().pss if memory else 0
        except psutil.Error:
            continue
    return seconds, size


def measure(flags):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "atlas.jsonl")
        command = [sys.executable, "-m", "compatkit", "atlas", "--jobs", "2", "-o", path, *flags]
        start, machine, cpu, trace = time.perf_counter(), psutil.cpu_times(), 0, []
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            for tick in range(sys.maxsize):
                seconds, size = usage(process, memory=tick % 10 == 0)
                cpu, trace = max(cpu, seconds), trace + [size] * bool(size)
                time.sleep(0.3)
                if process.poll() is not None:
                    break
        wall = time.perf_counter() - start
        assert process.returncode == 0
        busy = sum(psutil.cpu_times()[:3]) - sum(machine[:3])
        journal = Journal(path, read_header(path))
        ops = [account for batch in journal.done for account in batch["ops"].values()]
        cases, size = len(journal), path.stat().st_size
    quarters = [max(trace[len(trace) * n // 4 :][: len(trace) // 4 + 1]) for n in range(4)]
    print(f"compatkit atlas --jobs 2 {' '.join(flags)}, on {os.cpu_count()} cores")
    print(f"  ops: {dict(Counter(op['status'] for op in ops))}")
    print(f"  {sum(op['samples'] for op in ops):,} samples, {cases:,} cases, {size / 1e6:.0f} MB")
    print(f"  {wall:.0f} s, {cases / wall:.0f} cases a second")
    print(f"  {cpu:.0f} CPU seconds, {cpu / cases * 1000:.2f} ms a case")
    print(f"  other work on the machine meanwhile: {max(busy - cpu, 0):.0f} CPU seconds")
    print(f"  peak memory in each quarter of the run: {[f'{q / 1e9:.2f} GB' for q in quarters]}")


def run_script(script):
    try:
        ran = subprocess.run(
            [sys.executable, "-I", "-"], input=script, capture_output=True, text=True, timeout=60
        )
    except subprocess.TimeoutExpired:
        return Ran(None, "")
    return Ran(ran.returncode, ran.stdout)


def reproduce(count=100):
    def check(finding):
        scripts = [finding.to_script(at) for at in (0, 1)]
        assert not any("import compatkit" in script for script in scripts)
        return shows(finding, *map(run_script, scripts))

    drawn = random.Random(0).sample(list(ck.known()), count)
    with ThreadPoolExecutor(2) as pool:
        failed = [finding for finding, ok in zip(drawn, pool.map(check, drawn)) if not ok]
    print(f"{count - len(failed)} of {count} random findings reproduce as plain scripts")
    for finding in failed:
        print(f"  not {finding.labels}")


if __name__ == "__main__":
    measure(sys.argv[1:])
    if not sys.argv[1:]:
        reproduce()
