"""What imports, the lack of fork and `torch.optim` cost, each as a ratio."""

import os
import statistics
import subprocess
import sys

from bench_compare import BARE_LOOP, SNIPPETS, seconds

import compatkit as ck

TRAIN = "w = torch.ones(3, requires_grad=True)\n(w * w).sum().backward()\n{}\nw"


def warm(codes, **options):
    ck.compare(codes[0], **options)
    return statistics.median(seconds(lambda c=c: ck.compare(c, **options)) for c in codes)


def batch_of_imports():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    env = {**os.environ, "OMP_NUM_THREADS": "1"}
    codes = [f"import torch\n{code}" for code in SNIPPETS]
    with subprocess.Popen([sys.executable, "-c", BARE_LOOP], text=True, env=env, **pipes) as bare:
        print(SNIPPETS, file=bare.stdin, flush=True)
        assert all(r.verdict == "same" for r in ck.compare_many(codes))
        loops, batches = [], []
        for _ in range(9):
            print(file=bare.stdin, flush=True)
            loops.append(float(bare.stdout.readline()))
            batches.append(seconds(lambda: ck.compare_many(codes)))
        bare.stdin.close()
    return statistics.median(batches) / statistics.median(loops)


def main():
    print(f"a batch that imports torch, against the bare loop: {batch_of_imports():.2f}x")
    step = TRAIN.format("torch.optim.SGD([w], 0.1).step()")
    port = "paddle.optimizer.SGD(0.1, [w]).step()"
    with_optim = warm([step] * 20, paddle=TRAIN.format(port))
    print(f"with torch.optim, against without: {with_optim / warm([TRAIN.format('')] * 20):.2f}x")
    forked = warm(SNIPPETS[:100])
    os.environ["COMPATKIT_START"] = "spawn"
    print(f"a warm compare without fork, against with: {warm(SNIPPETS[:100]) / forked:.2f}x")


if __name__ == "__main__":
    main()
