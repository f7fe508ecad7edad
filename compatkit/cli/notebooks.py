"""The commands that work on notebooks."""

from __future__ import annotations

import argparse
import importlib.util
import subprocess
import sys
from typing import Any

from ..model.errors import UsageError


def register(commands: Any) -> None:
    parser = commands.add_parser("check", help="run notebooks under strict nbval")
    parser.add_argument("paths", nargs="+", metavar="DIR", help="folders or notebooks")
    parser.set_defaults(run=_check)
    parser = commands.add_parser("record", help="run notebooks and store their outputs")
    parser.add_argument("paths", nargs="+", metavar="DIR", help="folders or notebooks")
    parser.set_defaults(run=_record)


def _check(arguments: argparse.Namespace) -> int:
    from ..lessons.files import find

    if not importlib.util.find_spec("nbval"):
        raise UsageError("this needs nbval: pip install nbval")
    notebooks = [str(path.absolute()) for path in find(arguments.paths)]
    options = ["-q", "-p", "compatkit.nbcheck", "-p", "no:cacheprovider"]
    return subprocess.call([sys.executable, "-m", "pytest", *options, *notebooks])


def _record(arguments: argparse.Namespace) -> int:
    from ..lessons.files import find
    from ..lessons.record import record

    for path in find(arguments.paths):
        print(f"{path}: {'recorded' if record(path) else 'unchanged'}", flush=True)
    return 0
