"""`paddle:to_static` against a bare loop that converts and runs the same function itself."""

import statistics

from bench_compare import seconds, start_loop

import compatkit as ck

STEP = "    x = (x @ x).tanh() + x * 0.5\n"
SIZES = {
    "1 line on 8 x 8": (1, 8),
    "200 lines on 8 x 8": (200, 8),
    "10 lines on 1024 x 1024": (10, 1024),
}
ROUNDS = 7

BARE_LOOP = """
import runpy, sys, tempfile, time, numpy as np, torch, paddle
for line in sys.stdin:
    function, argument = eval(line)
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:  # to_static reads the source
        print(function, file=file, flush=True)
        start = time.perf_counter()
        f = runpy.run_path(file.name)["f"]
        a = f(eval(argument, {"torch": torch}))
        b = paddle.jit.to_static(f, full_graph=True)(eval(argument, {"torch": paddle}))
        np.testing.assert_allclose(b.numpy(), a.numpy(), rtol=1.3e-6, atol=1e-5)
        print(time.perf_counter() - start, flush=True)
"""


def measure(bare, lines, width):
    """The medians of the kit's times and of the bare loop's, in milliseconds."""
    ours, loops, argument = [], [], f"torch.eye({width})"
    for number in range(ROUNDS):  # each has a new function, as Paddle caches what it converts
        function = f"def f(x):\n{STEP * lines}    return x + {number}"
        print((function, argument), file=bare.stdin, flush=True)
        loops.append(float(bare.stdout.readline()))
        code = f"{function}\nf({argument})"
        ours.append(seconds(lambda c=code: ck.compare(c, "torch,paddle:to_static").expect()))
    return statistics.median(ours) * 1000, statistics.median(loops) * 1000


def main():
    with start_loop(BARE_LOOP) as bare:
        for name, size in SIZES.items():
            ours, loop = measure(bare, *size)
            print(f"{name}: {ours:.0f} against {loop:.0f} ms, {ours / loop:.1f}x")


if __name__ == "__main__":
    main()
