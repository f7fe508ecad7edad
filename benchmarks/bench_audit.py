"""`compatkit audit` against a plain run of one script, and its memory over a long training."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

GENERATE = """\
from transformers import AutoModelForCausalLM, AutoTokenizer
name = "distilbert/distilgpt2"
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name)
prompt = tokenizer("The capital of France is", return_tensors="pt")
print(tokenizer.decode(model.generate(**prompt, max_new_tokens=20, do_sample=False)[0]))
"""
TRAIN = """\
import sys, time, psutil, torch
from torch import nn
model = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 10))
optimizer = torch.optim.AdamW(model.parameters())
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.999)
start = time.perf_counter()
for step in range(1, 1001):
    x, y = torch.randn(128, 64), torch.randint(10, (128,))
    loss = nn.functional.cross_entropy(model(x[:, :64] * 2), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    scheduler.step()
    if step in (100, 1000):
        print(f"step {step}: {psutil.Process().memory_info().rss / 2**20:.1f} MiB", end=", ")
print(f"{time.perf_counter() - start:.1f} ms a step")
"""


def measure(*command):
    """Seconds, peak MiB and output. Memory is summed over all processes, shared pages once."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, *command], stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                sizes = (each.memory_full_info() for each in family)
                peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))
            time.sleep(0.2)
        seconds = time.perf_counter() - start
        output.seek(0)
        lines = output.read().split("\n")
    assert process.returncode in (0, 1) and lines[0], f"{command} failed"
    return seconds, peak / 2**20, lines


def main():
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(GENERATE)
        measure(script)  # downloads the model, and warms the disk's cache
        for _ in range(3):
            plain, audit = measure(script), measure("-m", "compatkit", "audit", script)
            assert plain[2][0] == audit[2][0]
            print(
                f"distilgpt2: plain {plain[0]:.1f} s and {plain[1]:,.0f} MiB; "
                f"audit {audit[0]:.1f} s and {audit[1]:,.0f} MiB; "
                f"{audit[0] / plain[0]:.1f}x the time, {audit[1] / plain[1]:.1f}x the memory"
            )
        print(audit[2][2])
        script.write_text(TRAIN)
        print("training, plain:", measure(script)[2][0])
        print("training, audit:", measure("-m", "compatkit", "audit", script)[2][0])


if __name__ == "__main__":
    main()
