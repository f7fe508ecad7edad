"""`%%compare` and its siblings. `%load_ext compatkit` registers them."""

from __future__ import annotations

import argparse
import contextlib
import shlex
from collections.abc import Callable
from typing import Any, NoReturn

from IPython.core.error import UsageError as MagicError
from IPython.display import display

import compatkit as ck

from .core.errors import UsageError
from .core.inputs import pack
from .core.snippets import clean, free_names, split_sides
from .core.targets import Target
from .fix.porter import NO_FIX
from .options import add_options, read_options

_BOUND = ("torch", "paddle", "np")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


def _inputs(namespace: dict[str, Any], codes: list[str]) -> dict[str, Any]:
    """The notebook's variables that the code reads."""
    inputs = {}
    for code in codes:
        for name, rebound in free_names(clean(code)).items():
            if name in namespace and name not in _BOUND and not name.startswith("__"):
                # A name that the cell binds itself, such as a loop's, may be anything out here.
                with contextlib.suppress(*[UsageError] * rebound):
                    pack({name: namespace[name]} if rebound else None)
                    inputs[name] = namespace[name]
    return inputs


def _magic(shell: Any, name: str, words: str) -> Callable[[str, str], Any]:
    parser = _Parser(prog=f"%%{name}", description=words, add_help=False)
    parser.add_argument("names", nargs="*", metavar="TARGET", help="default: torch paddle")
    add_options(parser)
    parser.add_argument("--expect", help="fail unless exactly this differs: value,dtype or same")
    parser.add_argument("-o", "--out", metavar="NAME", help="also keep the result in this variable")

    if name != "compare_cpp":
        parser.add_argument("--fix", action="store_true", help="also show Paddle code that matches")

    def magic(line: str, cell: str) -> Any:
        namespace = shell.user_ns
        try:
            try:
                arguments = parser.parse_intermixed_args(shlex.split(line, comments=True))
            except ValueError as error:
                raise UsageError(str(error)) from None
            arguments.targets = [*arguments.names, *(arguments.targets or ())]
            options = read_options(arguments)
            if targets := options.get("targets"):
                options["targets"] = [
                    namespace[each] if isinstance(namespace.get(each), Target) else each
                    for each in targets
                ]
            code, sides = split_sides(cell)
            if name != "compare_cpp":
                options["inputs"] = _inputs(namespace, [code, *sides.values()])
            result = getattr(ck, name)(code, **sides, **options)
            if arguments.out:
                namespace[arguments.out] = result
            if arguments.expect:
                result.expect(*arguments.expect.split(","))
            if getattr(arguments, "fix", False):
                display(result)
                return result.fix() or print(NO_FIX)
        except UsageError as error:
            raise MagicError(str(error)) from None
        return result

    magic.__doc__ = parser.format_help()
    return magic


_MAGICS = {
    "compare": "Runs the cell on each target and shows the results side by side.",
    "compare_cpp": "Builds the cell, a C++ function body, against each target and compares.",
    "trace": "Finds the first line of the cell after which a value differs.",
}


def register(shell: Any) -> None:
    for name, words in _MAGICS.items():
        shell.register_magic_function(_magic(shell, name, words), "cell", name)
