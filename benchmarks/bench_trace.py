"""`trace` against `compare`, in turns, on the programs in tests/programs/short.

Each runs as it is and with tensors of megabytes. Processor time includes that of the workers.
"""

import statistics
import time
from pathlib import Path

import psutil

import compatkit as ck

FOLDER = Path(__file__).parent.parent / "tests/programs/short"
LARGER = {
    "greedy_decoding": {"12, 8, 4": "8000, 256, 4"},
    "grouped_query_attention": {"width=16": "width=512", "(2, 5, 16)": "(4, 128, 512)"},
    "rotary_embedding": {"(2, 6, 8)": "(64, 1024, 8)"},
    "swin_position_index": {"3, 3": "24, 24"},
    "top_p_sampling": {"(2, 10)": "(8, 50000)", "(2, 1)": "(8, 1)"},
    "training_step": {"(6, 1, 5, 5)": "(64, 1, 64, 64)", "(6,)": "(64,)"},
}
ROUNDS = 7


def processor_seconds():
    me, total = psutil.Process(), 0.0
    for process in (me, *me.children(recursive=True)):
        try:
            total += sum(process.cpu_times()[:4])
        except psutil.NoSuchProcess:  # its parent has its time now
            continue
    return total


def measure(name, code):
    elapsed = {ck.compare: [], ck.trace: []}
    used = dict.fromkeys(elapsed, 0.0)
    for _ in range(ROUNDS):
        for function in elapsed:
            before, start = processor_seconds(), time.perf_counter()
            function(code)
            elapsed[function].append(time.perf_counter() - start)
            used[function] += processor_seconds() - before
    compare, trace = (statistics.median(each) * 1000 for each in elapsed.values())
    print(
        f"{name}: compare {compare:.0f} ms, trace {trace:.0f} ms, {trace / compare:.1f}x; "
        f"in processor time {used[ck.trace] / used[ck.compare]:.1f}x"
    )


def main():
    ck.trace("1")
    for name, sizes in LARGER.items():
        code = (FOLDER / f"{name}.py").read_text()
        measure(name, code)
        for small, large in sizes.items():
            assert small in code
            code = code.replace(small, large)
        measure(f"{name}, large", code)


if __name__ == "__main__":
    main()
