"""The core's speed: a batch against a bare loop, a warm compare, the import, and growth."""

import os
import statistics
import subprocess
import sys
import time

import compatkit as ck

FORMS = [
    "torch.arange({n}.).repeat_interleave(2)",
    "torch.arange({n}).repeat(2, 2)",
    "torch.arange({n} * 2.).reshape({n}, 2).narrow(1, 1, 1)",
    "(torch.ones({n}, 3) * 0.5 + 1).sum(0)",
    "torch.linspace(0, 1, {n}).exp()",
]
SNIPPETS = [form.format(n=n) for n in range(2, 102) for form in FORMS]

GROWING = {
    "tensors in a list": lambda n: f"h = [x * i for i in range({n})]; h",
    "statements": lambda n: "h = []\n" + "h.append(x + 1)\n" * n,
    "variables": lambda n: "".join(f"v{i} = x + {i}\n" for i in range(n)),
    "prints": lambda n: f"for i in range({n}):\n    print(f'step {{i}}: {{x * i}}')",
    "draws": lambda n: f"[torch.randn(3) for i in range({n})]",
    "layers": lambda n: f"[torch.randn_like(torch.nn.Linear(3, 2)(x)) for i in range({n})]",
}
"""Code that does something `n` times with a tensor `x`."""

BARE_LOOP = """
import sys, time, numpy as np, torch, paddle
snippets = eval(sys.stdin.readline())
while sys.stdin.readline():
    start = time.perf_counter()
    for code in snippets:
        a, b = (eval(code, {"torch": lib}).numpy() for lib in (torch, paddle))
        np.testing.assert_allclose(b, a, rtol=1.3e-6, atol=1e-5)
    print(time.perf_counter() - start, flush=True)
"""


def start_loop(script):
    """Starts a bare loop on one thread. Leaving the `with` closes its input, which ends it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    env = {**os.environ, "OMP_NUM_THREADS": "1"}
    return subprocess.Popen([sys.executable, "-c", script], text=True, env=env, **pipes)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def growth(code_for):
    """How much longer 4,000 take than 400. Ten is in proportion."""
    small, large = (f"x = torch.ones(3)\n{code_for(n)}" for n in (400, 4000))
    times = {small: [], large: []}
    for code in (small, large) * 3:
        times[code].append(seconds(lambda c=code: ck.compare(c, timeout=120).expect()))
    return min(times[large]) / min(times[small])


def main():
    with start_loop(BARE_LOOP) as bare:
        print(SNIPPETS, file=bare.stdin, flush=True)
        assert all(r.verdict == "same" for r in ck.compare_many(SNIPPETS))
        loops, batches = [], []
        for _ in range(9):  # in turns, so that both meet the same machine
            print(file=bare.stdin, flush=True)
            loops.append(float(bare.stdout.readline()))
            batches.append(seconds(lambda: ck.compare_many(SNIPPETS)))
    loop, batch = (statistics.median(each) * 1000 / len(SNIPPETS) for each in (loops, batches))
    print(f"compare_many {batch:.2f} ms a case, bare loop {loop:.2f} ms: {batch / loop:.2f}x")

    warm = statistics.median(seconds(lambda c=code: ck.compare(c)) for code in SNIPPETS[:100])
    print(f"warm compare, back to back: {warm * 1000:.1f} ms")

    for name, code_for in GROWING.items():
        print(f"4,000 {name} against 400: {growth(code_for):.1f}x")

    for code in ("pass", "import compatkit", "from compatkit import compare"):
        runs = [seconds(lambda c=code: subprocess.run([sys.executable, "-c", c])) for _ in range(5)]
        print(f"python -c {code!r}: {statistics.median(runs):.3f} s")

    big = "torch.arange(10_002_000.).reshape(-1, 1000)[2:].narrow(0, 0, 10_000)"
    first, *later = (seconds(lambda: ck.compare(big)._repr_html_()) for _ in range(6))
    size = len(ck.compare(big)._repr_html_().encode())
    print(
        f"10 million differing elements: {statistics.median(later):.2f} s, {size // 1000} KB; "
        f"{first:.2f} s as the first drawing"
    )


if __name__ == "__main__":
    main()
