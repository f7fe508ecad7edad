"""The flags that the magics and the command line share."""

from __future__ import annotations

import argparse
from typing import Any

from .core.errors import UsageError
from .core.targets import DEFAULT, Target, parse_targets

_PASSED = (
    "rtol",
    "atol",
    "grad",
    "strict",
    "timeout",
    "tf32",
    "cuda_as_cpu",
    "distribution",
    "repeats",
)
"""The flags that become keyword arguments of the same name."""


def add_options(parser: argparse.ArgumentParser, audit: bool = False) -> None:
    """Adds the flags of `compare`. An audit takes gradients and devices from its program."""
    add = parser.add_argument
    add(
        "-t",
        "--targets",
        action="append",
        help="such as torch,paddle:static,paddle=/env/bin/python",
    )
    add("--rtol", type=float, help="relative tolerance for floats")
    add("--atol", type=float, help="absolute tolerance for floats")
    add("--timeout", type=float, help="seconds after which a side counts as hanging")
    for flag, words in {
        "--grad": "compare gradients too",
        "--strict": "let notes count as differences",
        "--tf32": "allow TF32 on a GPU",
        "--cuda-as-cpu": "run on the CPU what the code puts on a GPU",
        "--distribution": "compare the results as samples of a distribution",
    }.items():
        if flag == "--strict" or not audit:
            add(flag, action="store_true", default=None, help=words)
    if audit:
        add("--repeats", type=int, metavar="N", help="how many like calls to check; default: 2")
        add("--all", action="store_const", const="all", dest="repeats", help="check every call")


def add_cpp_options(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that only C++ code takes."""
    for flags, metavar, words in (
        (
            ["--paddle-include"],
            "FOLDER",
            "C++ headers to put ahead of the wheel's, for Paddle only",
        ),
        (["-I", "--include"], "FOLDER", "more headers for C++ tests, on every side"),
        (["--source"], "FILE", "another file to build with C++ code"),
    ):
        parser.add_argument(*flags, action="append", metavar=metavar, help=words)
    parser.add_argument(
        "--variables", action="store_true", default=None,
        help="also compare the tensors that a C++ test leaves in its variables",
    )  # fmt: skip


def with_cpp_options(
    options: dict[str, Any], arguments: argparse.Namespace, are_tests: bool
) -> dict[str, Any]:
    """The options with those of the C++ flags added."""
    given = {
        "include": arguments.include,
        "sources": arguments.source,
        "variables": arguments.variables,
    }
    given = {name: value for name, value in given.items() if value}
    if given.keys() - {"sources"} and not are_tests:
        raise UsageError("-I and --variables are for C++ code with TEST(...)")
    if folders := arguments.paddle_include:
        given["targets"] = [
            Target(t.spec, t.python, t.name, folders) if t.framework == "paddle" else t
            for t in parse_targets(options.get("targets", DEFAULT))
        ]
    return options | given


def read_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `compare`: only those that were given."""
    options = {k: v for k, v in vars(arguments).items() if k in _PASSED and v is not None}
    if arguments.targets:
        options["targets"] = [
            name for each in arguments.targets for name in each.split(",") if name
        ]
    return options
