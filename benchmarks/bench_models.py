"""`compare_models`: its time against PaDiff on ResNet-18, and its memory on BERT's layers.

Needs `pip install --no-deps padiff==0.2.0`. Each tool has a process of its own, as PaDiff patches
both frameworks when it is imported.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))

MEMORY_JOBS = ("compare", "capture")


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
    print(*map(float, found))


def memory(job):
    """The peak of this process and its children, above what the two models take."""
    import psutil
    import torch
    from ported_bert import Encoder
    from transformers import BertConfig
    from transformers.models.bert.modeling_bert import BertEncoder

    import compatkit as ck

    ours, theirs = BertEncoder(BertConfig(attn_implementation="eager")).eval(), Encoder(12)
    theirs.eval()
    inputs = torch.randn(1, 128, 768), torch.zeros(1, 1, 1, 128)
    weights = sum(each.nbytes for each in ours.parameters())
    process, peak, done = psutil.Process(), [0], threading.Event()

    def watch():
        while not done.wait(0.02):
            with contextlib.suppress(psutil.Error):
                used = sum(e.memory_full_info().pss for e in (process, *process.children()))
                peak[0] = max(peak[0], used)

    before, start = process.memory_full_info().pss, time.perf_counter()
    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        if job == "capture":
            ck.capture(ours, *inputs).save(Path(folder, "bert.capture"))
        else:
            ck.compare_models(ours, theirs, *inputs).expect("same")
    done.set()
    seconds = time.perf_counter() - start
    print(
        f"{job}: {(peak[0] - before) / weights:.1f}x the weights in extra memory, {seconds:.0f} s"
    )


def main():
    results = {}
    for tool in ("padiff", "compatkit"):
        with tempfile.TemporaryDirectory() as folder:  # for PaDiff's logs
            command = [sys.executable, os.path.abspath(__file__), tool]
            ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if ran.returncode:
            sys.exit(ran.stderr[-2000:])
        results[tool] = forward, a, both, b, c = [*map(float, ran.stdout.split()[-5:])]
        print(
            f"{tool}: forward {forward:.2f} s, with gradients {both:.2f} s; "
            f"passes the right port: {bool(a)} and {bool(b)}; finds a wrong epsilon: {not c}"
        )
    ratios = (results["compatkit"][at] / results["padiff"][at] for at in (0, 2))
    print("{:.2f}x PaDiff's time forward, and {:.2f}x with gradients".format(*ratios))
    for job in MEMORY_JOBS:
        subprocess.run([sys.executable, __file__, job], check=True)


if __name__ == "__main__":
    if not sys.argv[1:]:
        main()
    else:
        (memory if sys.argv[1] in MEMORY_JOBS else measure)(sys.argv[1])
