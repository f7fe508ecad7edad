"""`%%compare` and its siblings. `%load_ext compatkit` registers them."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from IPython.core.error import UsageError as MagicError
from IPython.display import display

import compatkit as ck

from .core.errors import UsageError
from .core.targets import DEFAULT, Target, parse_targets
from .options import add_cpp_options, add_options, read_options, with_cpp_options
from .preparing.namespace import notebook_inputs
from .preparing.snippets import split_sides
from .running.pool import source
from .teaching import answers


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


def _words(line: str) -> list[str]:
    """Splits as a shell does, except that a backslash is itself, as in a Windows path."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape = True, ""
    try:
        return list(lexer)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _expect(result: Any, wanted: str) -> None:
    """Holds a result, or each test of a C++ cell, to the words of `--expect`."""
    for each in [result] if hasattr(result, "expect") else result:
        each.expect(*wanted.split(","))


def _parser(name: str, words: str) -> _Parser:
    """The flags of one magic."""
    parser = _Parser(prog=f"%%{name}", description=words, add_help=False)
    parser.add_argument("names", nargs="*", metavar="TARGET", help="default: torch paddle")
    add_options(parser, audit=name == "audit")
    parser.add_argument("--expect", help="fail unless exactly this differs: value,dtype or same")
    parser.add_argument("-o", "--out", metavar="NAME", help="also keep the result in this variable")
    if name == "compare_cpp":
        add_cpp_options(parser)
    if name in ("compare", "trace"):
        parser.add_argument("--fix", action="store_true", help="also show Paddle code that matches")
    return parser


def _options(arguments: argparse.Namespace, namespace: dict[str, Any]) -> dict[str, Any]:
    """The options that the flags give. A target may be the name of a variable that holds one."""
    arguments.targets = [*arguments.names, *(arguments.targets or ())]
    options = read_options(arguments)
    if targets := options.get("targets"):
        options["targets"] = [
            namespace[each] if isinstance(namespace.get(each), Target) else each for each in targets
        ]
    return options


def _run(name: str, cell: str, arguments: argparse.Namespace, namespace: dict[str, Any]) -> Any:
    """Calls the function that a magic is named after."""
    options = _options(arguments, namespace)
    if name == "audit":
        return ck.audit(cell, namespace=namespace, **options)
    code, sides = split_sides(cell)
    if name != "compare_cpp":
        inputs = notebook_inputs(namespace, [code, *sides.values()])
        return getattr(ck, name)(code, **sides, inputs=inputs, **options)
    from .cpp import gtest

    are_tests = gtest.has_tests(code)
    options = with_cpp_options(options, arguments, are_tests) | sides
    if are_tests:
        return gtest.compare_tests(code, path=Path("cell.cpp").absolute(), **options)
    return ck.compare_cpp(code, **options)


def _magic(shell: Any, name: str, words: str) -> Callable[[str, str], Any]:
    """Makes one cell magic."""
    parser = _parser(name, words)

    def magic(line: str, cell: str) -> Any:
        try:
            arguments = parser.parse_intermixed_args(_words(line))
            # The magic's own line is line 1, as in the editor.
            result = _run(name, "\n" + cell, arguments, shell.user_ns)
            if arguments.out:
                shell.user_ns[arguments.out] = result
            if arguments.expect:
                _expect(result, arguments.expect)
            if getattr(arguments, "fix", False):
                display(result)
                return result.fix(partial=True)
        except UsageError as error:
            raise MagicError(str(error)) from None
        return result

    magic.__doc__ = parser.format_help()
    return magic


_MAGICS = {
    "audit": "Runs the cell here on torch, and checks each call that it makes on Paddle.",
    "compare": "Runs the cell on each target and shows the results side by side.",
    "compare_cpp": "Builds a C++ function body, or some tests, against each target and compares.",
    "trace": "Finds the first line of the cell after which a value differs.",
}


def register(shell: Any) -> None:
    for target in parse_targets(DEFAULT):  # they load while the user reads on
        source(target).prepare()
    for name, words in _MAGICS.items():
        shell.register_magic_function(_magic(shell, name, words), "cell", name)
    answers.register(shell)
