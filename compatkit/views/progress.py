"""A progress bar: a widget in a notebook, tqdm in a terminal, and nothing elsewhere."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from .saving import WIDGET_VIEW, static_form

_LONG_SECONDS = 5


def in_kernel() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def progress(total: int, unit: str = "case") -> Iterator[Callable[[int], object]]:
    """Gives a function to call with the number done so far. The bar leaves no output behind."""
    if not in_kernel() and not sys.stderr.isatty():
        yield lambda done: None
        return
    if not in_kernel():
        from tqdm import tqdm

        with tqdm(total=total, unit=f" {unit}s", leave=False, delay=1) as bar:
            yield lambda done: bar.update(done - bar.n)
        return

    import ipywidgets
    from IPython.display import display

    meter, words = ipywidgets.IntProgress(max=max(total, 1)), ipywidgets.Label()
    box = ipywidgets.HBox([meter, words])
    static = {"text/plain": "", "text/html": static_form("", "This cell had not finished.")}
    view = {"version_major": 2, "version_minor": 0, "model_id": box.model_id}
    handle = display({WIDGET_VIEW: view, **static}, raw=True, display_id=True)
    drawn = 0.0

    def advance(done: int) -> None:
        nonlocal drawn
        if time.monotonic() - drawn > 0.1:
            drawn, meter.value, words.value = (
                time.monotonic(),
                done,
                f"{done:,} of {total:,} {unit}s",
            )

    try:
        yield advance
    finally:
        handle.update({"text/plain": ""}, raw=True)
        for widget in (box, meter, words):
            widget.close()


@contextlib.contextmanager
def stages() -> Iterator[Callable[[str], None]]:
    """Gives a function to call with what is being done now. The line leaves no output behind."""
    if in_kernel():
        from IPython.display import display

        handle = display({"text/plain": ""}, raw=True, display_id=True)
        try:
            yield lambda words: handle.update({"text/plain": f"{words}…"}, raw=True)
        finally:
            handle.update({"text/plain": ""}, raw=True)
        return
    if not sys.stderr.isatty():  # a log gets the stages of long work
        started = time.monotonic()

        def log(words: str) -> None:
            if (seconds := time.monotonic() - started) > _LONG_SECONDS:
                print(f"[{seconds:.0f} s] {words}", file=sys.stderr, flush=True)

        yield log
        return
    from tqdm import tqdm

    with tqdm(bar_format="{elapsed} {desc}…", leave=False) as line:
        has_ended = threading.Event()

        def tick() -> None:
            while not has_ended.wait(1):
                line.refresh()

        (ticker := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield line.set_description_str
        finally:
            has_ended.set()
            ticker.join()
