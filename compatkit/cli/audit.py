"""`compatkit audit`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import compatkit as ck

from ..core.errors import UsageError
from ..options import add_options, read_options
from .outputs import check_outputs
from .snippets import EXIT


def register(commands: Any) -> None:
    words = "run a program on torch, and check each call that it makes on Paddle"
    parser = commands.add_parser(
        "audit",
        help=words,
        description=words,
        usage="%(prog)s [options] (FILE | -m MODULE) [ARG ...]",
        epilog="Options go before FILE; what follows it is the program's. Exits 0 for same, 1 for "
        "differs, and 2 otherwise, as when the program fails or a call could not be checked.",
    )
    add_options(parser, audit=True)
    parser.add_argument(
        "--keep-files", action="store_true", help="let the program write its files for real"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="also save a results file")
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "program", nargs=argparse.REMAINDER, metavar="FILE", help="a script or a notebook"
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    if not (words := [*(arguments.module or ()), *arguments.program]):
        raise UsageError("say what to audit: a script, a notebook, or -m MODULE")
    name, *args = words
    program = {"module": name} if arguments.module else {"code": Path(name)}
    check_outputs(results=[arguments.output], inputs=[None if arguments.module else name])
    found = ck.audit(
        args=args, keep_files=arguments.keep_files, **program, **read_options(arguments)
    )
    print(found)
    if arguments.output:
        found.save(arguments.output)
    return EXIT[found.verdict]
