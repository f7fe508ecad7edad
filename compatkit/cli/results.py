"""The commands that work on results files: `compatkit diff` and `compatkit export`."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

from ..core.errors import UsageError
from .outputs import check_outputs


def register(commands: Any) -> None:
    words = "list what was fixed, broke and changed between two results files"
    parser = commands.add_parser(
        "diff",
        help=words,
        description=words,
        epilog="Exits 1 if a case differs in a new way; else 2 if a case went missing or became "
        "inconclusive, or a file is unusable; else 0.",
    )
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    parser.add_argument("--json", action="store_true", help="print every change as JSON")
    parser.set_defaults(run=_diff)

    words = "write a results file as CSV, JUnit XML or unit tests for Paddle"
    parser = commands.add_parser("export", help=words, description=words)
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--csv", metavar="OUT", help="one row a case")
    parser.add_argument("--junit", metavar="OUT", help="one test a case")
    parser.add_argument("--unittest", metavar="OUT", help="a test file that needs only Paddle")
    parser.set_defaults(run=_export)


def _diff(arguments: argparse.Namespace) -> int:
    from ..explore.changes import changes

    found = changes(arguments.old, arguments.new)
    if arguments.json:
        print(json.dumps(found.to_dict(), default=str))
    else:
        print(*(f"{run}: {', '.join(v)}" for run, v in found.versions.items()), found, sep="\n")
    return found.exit_code


def _export(arguments: argparse.Namespace) -> int:
    from ..core import storage
    from ..views import unittests
    from ..views.reports import write_csv, write_junit

    asked: dict[Any, str] = {
        write_csv: arguments.csv,
        write_junit: arguments.junit,
        unittests.export: arguments.unittest,
    }
    outputs = {write: path for write, path in asked.items() if path}
    if not outputs:
        raise UsageError("say what to write: --csv OUT, --junit OUT, --unittest OUT, or several")
    check_outputs(others=outputs.values(), inputs=[arguments.file])
    if storage.read_header(arguments.file).get("tool") == "models" and arguments.unittest:
        raise UsageError("a model's layers have no code to test; compare a snippet that calls one")
    for write, path in outputs.items():
        damaged: list[int] = []
        write(storage.read(arguments.file, damaged), path)
    if damaged:
        print(
            f"compatkit: {arguments.file} is cut or damaged, first at line {damaged[0]}. "
            "Only its whole records were exported.",
            file=sys.stderr,
        )
    return 2 if damaged else 0
