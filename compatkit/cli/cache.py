"""`compatkit cache`: shows or clears the C++ builds."""

from __future__ import annotations

import argparse
from typing import Any

from ..views.wording import count


def register(commands: Any) -> None:
    words = "show the cache of C++ builds, or clear it"
    parser = commands.add_parser("cache", help=words, description=words)
    parser.add_argument("--clear", action="store_true", help="remove all that is not in use")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    from ..cpp import cache  # here, so that the other commands start without it

    if arguments.clear:
        print(f"freed {cache.clear_cpp_cache() / 2**20:,.1f} MiB")
    sizes = cache.entries()
    kinds = [path.suffix for path in sizes]
    used, most = sum(sizes.values()) / 2**20, cache.limit() / 2**20
    builds, headers = kinds.count(".json"), kinds.count(".gch")
    print(f"{cache.folder()}: {used:,.1f} of {most:,.0f} MiB")
    print(f"{count(builds, 'build')}, {count(headers, 'precompiled header')}")
    return 0
