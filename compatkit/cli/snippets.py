"""`compatkit compare` and `compatkit trace`."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import compatkit as ck

from ..core.errors import UsageError
from ..core.snippets import decode
from ..fix.porter import NO_FIX
from ..options import add_options, read_options

EXIT = {"same": 0, "differs": 1, "inconclusive": 2}
_CPP = (".cpp", ".cc", ".cxx")


def register(commands: Any) -> None:
    for name, words in {
        "compare": "compare a snippet; exit 0 for same, 1 for differs, 2 otherwise",
        "trace": "find the first line after which a value differs; exit codes as for compare",
    }.items():
        parser = commands.add_parser(name, help=words, description=words)
        parser.add_argument(
            "file", metavar="FILE", help="Python or C++ source, a notebook, or - for standard input"
        )
        add_options(parser)
        parser.add_argument("--paddle", metavar="FILE", help="a hand-written Paddle side")
        parser.add_argument("--numpy", metavar="FILE", help="a hand-written NumPy side")
        parser.add_argument("--json", action="store_true", help="print everything as JSON")
        parser.add_argument(
            "--fix", action="store_true", help="also print Paddle code that matches"
        )
        parser.set_defaults(run=_run, function=name)


def _source(name: str) -> str | Path:
    return decode(sys.stdin.buffer.read(), "standard input") if name == "-" else Path(name)


def _run(arguments: argparse.Namespace) -> int:
    code = _source(arguments.file)
    sides = {n: _source(path) for n in ("paddle", "numpy") if (path := getattr(arguments, n))}
    function = arguments.function
    if arguments.file.lower().endswith(_CPP):
        if function == "trace":
            raise UsageError("only Python can be traced")
        function = "compare_cpp"
    result = getattr(ck, function)(code, **sides, **read_options(arguments))
    fix = result.fix() if arguments.fix else None
    if arguments.json:
        found = {"code": fix.code, "explanation": fix.explanation} if fix else None
        data = {**result.to_dict(), **({"fix": found} if arguments.fix else {})}
        print(json.dumps(data, allow_nan=False))
    else:
        print(result, *[f"\n{fix or NO_FIX}"] * arguments.fix, sep="\n")
    return EXIT[result.verdict]
