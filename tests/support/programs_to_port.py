"""The programs in `programs/whole/`, and how their ports are measured."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import compatkit as ck
from compatkit.fix.rewrite import helpers_of

FOLDER = Path(__file__).parents[1] / "programs/whole"
NAMES = sorted(["unet", *(path.stem for path in FOLDER.glob("*.py"))])
_TIMED = """
import contextlib, io, runpy, statistics, sys, time
sys.modules["torch"] = None
sys.path.insert(0, sys.argv[1])
mains = [runpy.run_path(path)["main"] for path in sys.argv[2:]]
times = [[], []]
for _ in range(9):
    for main, own in zip(mains, times):
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            main()
        own.append(time.perf_counter() - start)
print(statistics.median(times[0]) / statistics.median(times[1]))
"""


def path_of(name):
    return FOLDER / "unet" / "main.py" if name == "unet" else FOLDER / f"{name}.py"


def fixed(name):
    return ck.compare(path_of(name), timeout=120).fix(partial=True)


def resized(text, size):
    changed, count = re.subn(
        r"(?m)^SIZE = (\d+)", lambda found: f"SIZE = {size(int(found[1]))}", text
    )
    assert count == 1
    return changed


def growth(fix):
    """The port's own lines against the original's, and the lines of its helpers. None is blank."""
    draft = fix._draft
    old, new, helpers = (
        sum(bool(line.strip()) for text in texts for line in text.split("\n"))
        for texts in (
            draft.originals.values(),
            [fix.code, *fix.files.values()],
            helpers_of(fix.chosen.values()).values(),
        )
    )
    return (new - helpers) / old, helpers


def time_against_native(name, fix):
    """At twice the size, in one process without torch: the ratio of two medians of 9."""
    with tempfile.TemporaryDirectory() as folder:
        main, native = fix.write(folder)[0], Path(folder, "native.py")
        main.write_text(resized(main.read_text(), lambda size: 2 * size))
        native.write_text(
            resized((FOLDER / "native" / f"{name}.py").read_text(), lambda size: 2 * size)
        )
        command = [sys.executable, "-c", _TIMED, folder, main, native]
        return float(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)
