"""What imports, the lack of fork and `torch.optim` cost, each as a ratio."""

import os
import statistics

from bench_compare import BARE_LOOP, SNIPPETS, seconds, start_loop

import compatkit as ck

TRAIN = "w = torch.ones(3, requires_grad=True)\n(w * w).sum().backward()\n{}\nw"


def warm(codes, **options):
    ck.compare(codes[0], **options)
    return statistics.median(seconds(lambda c=c: ck.compare(c, **options)) for c in codes)


def batch_of_imports():
    codes = [f"import torch\n{code}" for code in SNIPPETS]
    with start_loop(BARE_LOOP) as bare:
        print(SNIPPETS, file=bare.stdin, flush=True)
        assert all(r.verdict == "same" for r in ck.compare_many(codes))
        loops, batches = [], []
        for _ in range(9):
            print(file=bare.stdin, flush=True)
            loops.append(float(bare.stdout.readline()))
            batches.append(seconds(lambda: ck.compare_many(codes)))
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
