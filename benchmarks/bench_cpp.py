"""C++ cells: the first one, a new one, a cached one, a batch and a file of tests."""

import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

import compatkit as ck

CELL = "auto x = at::arange({n} * 2, at::kLong);\nreturn x.reshape({{{n}, 2}}).transpose(0, 1);"
TEST = """TEST(Bench, Size{n}) {{
  at::Tensor x = at::arange({n} * 2, at::kLong).reshape({{{n}, 2}}).{call};
  ASSERT_EQ(x.numel(), {n} * 2);
  EXPECT_EQ(x.scalar_type(), at::kLong);
  EXPECT_EQ(x.contiguous().data_ptr<int64_t>()[0], 0);
}}
"""


def seconds(codes):
    start = time.perf_counter()
    for result in ck.compare_cpp_many(codes):
        result.expect()
    return time.perf_counter() - start


def tests(folder, line, seed):
    """A third of them do not compile on Paddle."""
    path = Path(folder, "bench_test.cpp")
    calls = ["reshape({-1})", "transpose(0, 1)", "narrow(1, 0, 2)"] * 10
    bodies = (TEST.format(n=n + seed, call=call) for n, call in enumerate(calls, 1))
    path.write_text(f"#include <gtest/gtest.h>\n{line}\n{''.join(bodies)}")
    start = time.perf_counter()
    results = ck.compare_gtest(path)
    assert len(results.where("same")) == 2 * len(results.where(aspect="missing")) == 20
    return time.perf_counter() - start


def compiling():
    """Processor time of the finished child processes, which other load does not stretch."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    cells = [CELL.format(n=n) for n in range(1, 57)]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["COMPATKIT_CACHE"] = folder
        print(f"first cell, precompiling the headers: {seconds(cells[:1]):.1f} s")
        before = compiling()
        new = statistics.median(seconds([cell]) for cell in cells[1:6])
        work = (compiling() - before) / 5
        print(f"new cell: {new:.1f} s (goal 5 s); both compilers together work {work:.1f} s")
        cached = statistics.median(seconds([cell]) for cell in cells[1:6] * 4)
        print(f"cached cell: {cached:.3f} s (goal 0.2 s)")
        batch = seconds(cells[6:])
        print(
            f"50 new cells in one call: {batch:.1f} s, {50 * new / batch:.0f}x faster than singly"
        )
        for words, line in (("", "//"), (", with torch/all.h", "#include <torch/all.h>")):
            taken = statistics.median(tests(folder, line, seed) for seed in range(3))
            print(f"new file of 30 tests{words}: {taken:.1f} s, {taken / new:.1f}x a new cell")
        print(f"new cell that uses torch::: {seconds(['return torch::ones({2});']):.1f} s")
        print(f"cache: {ck.clear_cpp_cache() / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
