"""The command line. Each module adds its subcommands with `register`."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence

from ..core.errors import UsageError
from . import atlas, audit, cache, doctor, notebooks, port, results, snippets


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit code."""
    parser = argparse.ArgumentParser(
        prog="compatkit", description="See where PyTorch and Paddle differ."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (snippets, port, audit, atlas, results, notebooks, cache, doctor):
        module.register(commands)
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = snippets.parse(parser, words) or parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(arguments.run(arguments))
    except (UsageError, OSError) as error:
        print(f"compatkit: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    except Exception:  # Python's own exit code, 1, would read as "differs"
        sys.excepthook(*sys.exc_info())
    return 2
