"""Control-to-redraw in the kernel: from a slider's new value to the view's new HTML."""

import statistics
import time

import compatkit as ck


def main():
    explorer = ck.explore("torch.arange(200.).reshape(40, 5)[row:].narrow(0, 0, 4)", row=(0, 30))
    times = []
    for step in range(100):
        start = time.perf_counter()
        explorer.controls["row"].value = step % 31
        explorer.wait()
        times.append((time.perf_counter() - start) * 1000)
        assert f"row = {step % 31}<" in explorer.view.value
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"control to redraw: median {median:.0f} ms, 95th percentile {slow:.0f} ms")


if __name__ == "__main__":
    main()
