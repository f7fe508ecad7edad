"""`compatkit compare` and `compatkit trace`."""

from __future__ import annotations

import argparse
import difflib
import json
import sys
from pathlib import Path
from typing import Any

import compatkit as ck

from ..core.errors import UsageError
from ..options import add_cpp_options, add_options, read_options, with_cpp_options
from ..preparing.snippets import decode
from ..views import listing
from .outputs import check_outputs

EXIT = {"same": 0, "differs": 1, "inconclusive": 2}
_ARGS = "The script's arguments follow FILE. Put `--` before them if one is also an option here."
_FLAGS = ("--grad", "--strict", "--distribution", "--targets", "--paddle", "--rtol", "--atol")
"""If one of these were mistyped and passed to the script, the verdict could be a false `same`."""
_CPP = (".cpp", ".cc", ".cxx")


def register(commands: Any) -> None:
    for name, words in {
        "compare": "compare a snippet; exit 0 for same, 1 for differs, 2 otherwise",
        "trace": "find the first line after which a value differs; exit codes as for compare",
    }.items():
        usage = "%(prog)s [options] FILE [options] [--] [ARG ...]"
        parser = commands.add_parser(name, help=words, description=words, usage=usage, epilog=_ARGS)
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
        parser.add_argument(
            "--write",
            metavar="FOLDER",
            help="write the port there, never over a file; implies --fix",
        )
        if name == "compare":
            add_cpp_options(parser)
            parser.add_argument("-o", "--output", metavar="FILE", help="also save a results file")
        parser.set_defaults(run=_run, function=name)


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace | None:
    """Splits a command line into ours and the script's `args`. None for any other command."""
    if words[:1] not in (["compare"], ["trace"]):
        return None
    end = words.index("--") if "--" in words else len(words)
    arguments, unknown = parser.parse_known_args(words[:end])
    if unknown:
        start = words.index(arguments.file) + 1
        is_mistyped = any(difflib.get_close_matches(each, _FLAGS, 1, 0.85) for each in unknown)
        if is_mistyped or unknown != words[start:end]:
            parser.error(f"unknown option {unknown[0]}. Put the script's arguments after --")
    arguments.args = [*unknown, *words[end + 1 :]]
    return arguments


def _source(name: str) -> str | Path:
    return decode(sys.stdin.buffer.read(), "standard input") if name == "-" else Path(name)


def _as_data(fix: Any) -> dict[str, Any]:
    """A port as JSON data. The key `fix` only ever holds a verified one."""
    if not fix:
        return {"fix": None}
    data = {"code": fix.code, "explanation": fix.explanation, "files": fix.files}
    for name in ("remaining", "limits", "not_run"):
        data[name] = [line._asdict() for line in getattr(fix, name)]
    data["not_covered"] = fix.not_covered
    return {"fix": data} if fix.verified else {"fix": None, "partial_fix": data}


def _holds_tests(arguments: argparse.Namespace) -> bool:
    """Whether a C++ file has googletest tests, or builds those of other files."""
    from ..cpp import gtest, suite  # here, so that the other commands start without them

    text = suite.read(Path(arguments.file))
    return gtest.has_tests(text) or ("gtest/gtest.h" in text and bool(arguments.source))


def _function(arguments: argparse.Namespace) -> str:
    """The name of the public function that does what the command asks for this file."""
    if not arguments.file.lower().endswith(_CPP):
        return str(arguments.function)
    if arguments.function == "trace":
        raise UsageError("only Python can be traced")
    if arguments.fix or arguments.write:
        raise UsageError("--fix ports Python code only")
    return "compare_gtest" if _holds_tests(arguments) else "compare_cpp"


def _fix(result: Any, arguments: argparse.Namespace) -> None:
    """Looks for a port, prints it, and writes it if that was asked for."""
    fix = result.fix(partial=True)
    if arguments.json:
        print(json.dumps(result.to_dict() | _as_data(fix), allow_nan=False))
    elif fix:
        print(f"\n{fix}", flush=True)
    if not fix:
        print("compatkit: there is no port, as the code cannot be parsed.", file=sys.stderr)
    elif arguments.write:
        for path in fix.write(arguments.write):
            print(f"Wrote {path}{'' if fix.verified else ' (not verified)'}", file=sys.stderr)


def _run(arguments: argparse.Namespace) -> int:
    """Compares or traces a file, prints the result, and returns the verdict's exit code."""
    code = _source(arguments.file)
    sides = {n: _source(path) for n in ("paddle", "numpy") if (path := getattr(arguments, n))}
    output = getattr(arguments, "output", None)
    check_outputs(results=[output], inputs=[arguments.file, arguments.paddle, arguments.numpy])
    function, options = _function(arguments), read_options(arguments)
    are_tests = function == "compare_gtest"
    if arguments.args:
        if function.startswith("compare_"):
            raise UsageError("only a Python script takes arguments")
        options["args"] = arguments.args
    if function == "compare" and arguments.source:
        raise UsageError("--source is for C++ code")
    if function != "trace":
        options = with_cpp_options(options, arguments, are_tests)
    result = getattr(ck, function)(code, **sides, **options)
    verdict = listing.overall(result) if are_tests else result.verdict
    if not arguments.json:  # first, as a fix takes time, and a save may fail
        print(result, flush=True)
    if output:
        (result if are_tests else ck.Results([result])).save(output)
    if arguments.fix or arguments.write:
        _fix(result, arguments)
    elif arguments.json and are_tests:
        tests = [each.to_dict() for each in result]
        print(json.dumps({"verdict": verdict, "tests": tests}, allow_nan=False))
    elif arguments.json:
        print(json.dumps(result.to_dict(), allow_nan=False))
    return EXIT[verdict]
