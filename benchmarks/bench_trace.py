"""`trace` against `compare`, in turns, on the six programs in tests/programs/short."""

import statistics
import time
from pathlib import Path

import compatkit as ck


def main():
    ck.compare("1")
    for path in sorted(Path(__file__).parent.parent.glob("tests/programs/short/*.py")):
        times = {ck.compare: [], ck.trace: []}
        for _ in range(9):
            for function, taken in times.items():
                start = time.perf_counter()
                function(path.read_text())
                taken.append((time.perf_counter() - start) * 1000)
        compare, trace = map(statistics.median, times.values())
        print(
            f"{path.stem}: compare {compare:.0f} ms, trace {trace:.0f} ms, {trace / compare:.1f}x"
        )


if __name__ == "__main__":
    main()
