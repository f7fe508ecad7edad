"""`compatkit port`."""

from __future__ import annotations

import argparse
from typing import Any

import compatkit as ck

from ..options import read_options


def register(commands: Any) -> None:
    words = "port a folder of torch code to Paddle, and prove it by running it"
    epilog = "Exits 0 if every run is verified, 1 if not or there is none, and 2 on an error."
    parser = commands.add_parser("port", help=words, description=words, epilog=epilog)
    add = parser.add_argument
    add("project", metavar="PROJECT", help="a folder, in which nothing is changed")
    add("-o", "--output", metavar="FOLDER", required=True, help="the new folder")
    add(
        "--run",
        action="append",
        dest="runs",
        default=[],
        metavar="COMMAND",
        help='such as "train.py --epochs 1", "demo.ipynb" or "-m pytest"; may be repeated',
    )
    add("-t", "--targets", action="append", help="such as torch=/env/bin/python,paddle@gpu")
    add("--timeout", type=float, help="seconds after which a run counts as hanging; default: 3600")
    words = "run on the CPU what the code puts on a GPU"
    add("--cuda-as-cpu", action="store_true", default=None, help=words)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    found = ck.port(arguments.project, arguments.output, arguments.runs, **read_options(arguments))
    print(found)
    return 130 if found.interrupted else int(not found.verified)
