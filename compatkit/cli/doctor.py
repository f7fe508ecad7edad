"""`compatkit doctor`: versions, devices and what is missing."""

from __future__ import annotations

import argparse
import importlib.metadata
import platform
from typing import Any

import compatkit as ck

from ..core.targets import NAMES, Target
from ..cpp.toolchain import compiler
from ..running.pool import source
from ..running.workers import Unavailable
from ..views.text import table
from ..worker.files import landlock

_PACKAGES = {
    "jupyterlab": "to open the notebooks",
    "ipywidgets": "for the widgets",
    "pandas": "for to_frame()",
    "nbval": "for `compatkit check`",
    "hypothesis": "for search()",
    "distributed": "for --scheduler (the dask extra)",
}


def register(commands: Any) -> None:
    parser = commands.add_parser("doctor", help="print versions, devices and what is missing")
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help="such as paddle@gpu=/env/bin/python"
    )
    parser.set_defaults(run=_run)


def _probe(target: Target) -> list[str]:
    try:
        worker = source(target).take()
    except Unavailable as reason:
        return [str(target), "missing", str(reason)]
    worker.close()
    hello = worker.hello
    return [
        str(target),
        "ok",
        f"{target.framework} {hello['version']} on {target.device}, Python {hello['python']}",
    ]


def _run(arguments: argparse.Namespace) -> int:
    """Exits 1 if a target that was asked for (by default torch and paddle) cannot run."""
    needed = [Target(name) for name in arguments.targets or ("torch", "paddle")]
    others = (
        []
        if arguments.targets
        else [Target(name) for name in (*NAMES[2:], "torch@gpu", "paddle@gpu")]
    )
    machine = f"{platform.system()} {platform.machine()}"
    print(f"compatkit {ck.__version__}, Python {platform.python_version()}, {machine}\n")
    for target in (*needed, *others):
        if not target.on_gpu:
            source(target).prepare()
    rows = [_probe(target) for target in (*needed, *others)]
    for name, purpose in _PACKAGES.items():
        try:
            rows.append([name, "ok", importlib.metadata.version(name)])
        except importlib.metadata.PackageNotFoundError:
            rows.append([name, "missing", f"needed {purpose}"])
    try:
        rows.append(["C++ compiler", "ok", " ".join(compiler())])
    except Unavailable as reason:
        rows.append(["C++ compiler", "missing", str(reason)])
    if landlock.version():
        rows.append(["Landlock", "ok", "the kernel keeps runs from changing your files"])
    else:
        rows.append(["Landlock", "missing", "needed to compare code that starts a program"])
    print("\n".join(table(rows)))
    return int(any(row[1] != "ok" for row in rows[: len(needed)]))
