"""The atlas's speed and memory, and whether its findings reproduce without compatkit.

bench_atlas.py              the quick default; any flags go to `compatkit atlas`
bench_atlas.py --full       the whole atlas
bench_atlas.py --cost       the time of a tensor op's case, against a bare loop
bench_atlas.py --repeat     the same ops again and again in one process, to show any leak
bench_atlas.py --reproduce  100 random shipped findings, each side in a new plain Python
bench_atlas.py --notebooks  the notebooks of 30 random APIs, made and then checked
"""

import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import compatkit as ck
from compatkit.core.journal import Journal
from compatkit.core.storage import read_header

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from plain_scripts import run_script, shows

PARTS = 5
BARE_LOOP = """
import sys, time, numpy as np, torch, paddle
codes = [code.strip().rpartition("\\n") for code in eval(sys.stdin.read())]
start = time.perf_counter()
for setup, _, call in codes:
    try:
        scopes = ({"torch": lib, "np": np} for lib in (torch, paddle))
        a, b = ((exec(setup, own), eval(call, own))[1] for own in scopes)
        np.testing.assert_allclose(b.numpy(), a.numpy(), rtol=1e-4, atol=1e-4)
    except Exception:  # both reject it
        pass
print(time.perf_counter() - start)
"""


def usage(root):
    """CPU seconds so far, and proportional memory in bytes, of a process and all below it."""
    seconds = size = 0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
            size += process.memory_full_info().pss
    return seconds, size


def measure(flags):
    flags = flags if {"-j", "--jobs"} & set(flags) else ["--jobs", "2", *flags]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "atlas.jsonl")
        path.touch()
        command = [sys.executable, "-m", "compatkit", "atlas", "-o", path, *flags]
        start, machine = time.perf_counter(), sum(psutil.cpu_times()[:3])
        cpu, written, trace = 0, 0, []
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process, path.open("rb") as file:
            while process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    seconds, size = usage(process)
                    cpu, written = max(cpu, seconds), written + file.read().count(b'\n{"verdict"')
                    trace.append((written, size))
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(5)  # reading the memory is costly
        wall, busy = time.perf_counter() - start, sum(psutil.cpu_times()[:3]) - machine
        assert process.returncode == 0
        journal = Journal(path, read_header(path))
        ops = [summary for batch in journal.done for summary in batch["ops"].values()]
        found = sum(len(batch["findings"]) for batch in journal.done)
        cases, size = len(journal), path.stat().st_size
    print(f"compatkit atlas {' '.join(flags)}, on {os.cpu_count()} cores")
    print(f"  {len(ops)} ops: {dict(Counter(op['status'] for op in ops))}; {found:,} findings")
    print(f"  {sum(op['samples'] for op in ops):,} samples, {cases:,} cases, {size / 1e6:.0f} MB")
    print(f"  {wall:.0f} s, {cases / wall:.0f} cases a second")
    print(f"  {cpu:.0f} CPU seconds, {cpu / cases * 1000:.2f} ms a case")
    print(f"  other work on the machine meanwhile: {max(busy - cpu, 0):.0f} CPU seconds")
    print(f"  peak memory of all its processes: {max(size for _, size in trace) / 1e9:.2f} GB")
    for part in range(1, PARTS + 1):
        low, high = cases * (part - 1) // PARTS, cases * part // PARTS
        # Cases are written in bursts, so a reading stands for all up to the next one.
        spans = zip(trace, [written for written, _ in trace[1:]] + [cases])
        sizes = [size for (written, size), until in spans if written <= high and until >= low]
        print(f"    from case {low:,} to {high:,}: {max(sizes) / 1e9:.2f} GB")


def repeat(ops="add clamp conv1d narrow sort sum max_pool1d", iterations=10):
    """The work stays the same, so only memory that grows with the number of cases can show."""
    cases = 0
    for iteration in range(1, iterations + 1):
        cases += len(ck.atlas(ops))
        if iteration % (iterations // PARTS) == 0:
            print(f"after {cases:,} cases: {usage(psutil.Process())[1] / 1e9:.2f} GB")


def cost(ops="add mul cumsum exp sum stack matmul"):
    """Whole atlas runs, in turns with a loop that runs each case's code on both frameworks."""
    cases = ck.atlas(ops, "float32")
    codes = [each.code for each in cases.where("same") if not each.case.sides]
    ratios = []
    for _ in range(5):
        ran = subprocess.run(
            [sys.executable, "-c", BARE_LOOP], input=repr(codes), text=True, capture_output=True
        )
        start = time.perf_counter()
        count = len(ck.atlas(ops, "float32"))
        ratios.append(((time.perf_counter() - start) / count, float(ran.stdout) / len(codes)))
    ours, bare = (1000 * statistics.median(each) for each in zip(*ratios))
    print(f"{count:,} cases: {ours:.2f} ms each, against {bare:.2f} ms: {ours / bare:.2f}x")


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


def notebooks(count=30):
    def check(api):
        with tempfile.TemporaryDirectory() as folder:
            steps = (["new", f"torch.{api}", "-o", "n"], ["check", "n.ipynb"])
            commands = ([sys.executable, "-m", "compatkit", *step] for step in steps)
            ran = (subprocess.run(each, cwd=folder, capture_output=True) for each in commands)
            return not any(each.returncode for each in ran)

    names = ck.known().about["names"]
    drawn = random.Random(0).sample([api for api in names if "op" in names[api]], count)
    with ThreadPoolExecutor(2) as pool:
        failed = [api for api, ok in zip(drawn, pool.map(check, drawn)) if not ok]
    print(f"{count - len(failed)} of {count} generated notebooks pass", *failed)


if __name__ == "__main__":
    if sys.argv[1:] == ["--reproduce"]:
        reproduce()
    elif sys.argv[1:] == ["--notebooks"]:
        notebooks()
    elif sys.argv[1:] == ["--cost"]:
        cost()
    elif sys.argv[1:] == ["--repeat"]:
        repeat()
    else:
        measure(sys.argv[1:])
