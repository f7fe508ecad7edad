"""`compare_models` against PaDiff, on ResNet-18 and `paddle.vision`'s port of it.

Needs `pip install --no-deps padiff==0.2.0`. Each tool has a process of its own, as PaDiff patches
both frameworks when it is imported.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))


def checker(tool):
    """A function of both models, an input and whether to go backward. True if they agree."""
    if tool == "compatkit":
        import compatkit as ck

        return lambda *given, grad: ck.compare_models(*given, grad=grad).verdict == "same"
    import paddle
    import padiff

    def check(ours, theirs, x, grad):
        inputs = {"x": paddle.to_tensor(x.numpy())}, {"x": x}
        options = {"atol": 1e-4, "diff_phase": "both" if grad else "forward"}
        return padiff.auto_diff(theirs, ours, inputs, options=options)

    return check


def five_passes(x):
    """Seconds for the least that `compare_models` runs: two in float64, and Paddle's twice."""
    import paddle
    import torch
    from ported_models import resnets

    (ours, theirs, _), (wide, wide_port, _) = resnets(), resnets()
    y = paddle.to_tensor(x.numpy())
    wide_port.to(dtype="float64")
    passes = (ours, x), (theirs, y), (theirs, y), (wide.double(), x.double())
    start = time.perf_counter()
    with torch.no_grad(), paddle.no_grad():
        for model, given in (*passes, (wide_port, y.astype("float64"))):
            model(given)
    return time.perf_counter() - start


def measure(tool):
    check = checker(tool)
    import torch
    from ported_models import resnets

    x, found = torch.randn(2, 3, 224, 224), []
    for grad in (False, True):
        times = []
        for _ in range(5):
            ours, theirs, _ = resnets()
            start = time.perf_counter()
            with contextlib.redirect_stdout(sys.stderr):
                agrees = check(ours, theirs, x, grad=grad)
            times.append(time.perf_counter() - start)
        found += [statistics.median(times), agrees]
    ours, theirs, _ = resnets()
    theirs.layer2[0].bn1._epsilon = 1e-3
    with contextlib.redirect_stdout(sys.stderr):
        found.append(check(ours, theirs, x, grad=False))
    floor = statistics.median(five_passes(x) for _ in range(3)) if tool == "compatkit" else 0
    print(*map(float, found), floor)


def main():
    results = {}
    for tool in ("padiff", "compatkit"):
        with tempfile.TemporaryDirectory() as folder:  # for PaDiff's logs
            command = [sys.executable, os.path.abspath(__file__), tool]
            ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if ran.returncode:
            sys.exit(ran.stderr[-2000:])
        results[tool] = forward, a, both, b, c, floor = [*map(float, ran.stdout.split()[-6:])]
        print(
            f"{tool}: forward {forward:.2f} s, with gradients {both:.2f} s; "
            f"passes the right port: {bool(a)} and {bool(b)}; finds a wrong epsilon: {not c}"
        )
    ratios = (results["compatkit"][at] / results["padiff"][at] for at in (0, 2))
    print("{:.2f}x PaDiff's time forward, and {:.2f}x with gradients".format(*ratios))
    print(f"the five plain forward passes by themselves: {floor / results['padiff'][0]:.2f}x")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
