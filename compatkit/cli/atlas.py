"""`compatkit atlas` and `compatkit known`."""

from __future__ import annotations

import argparse
import contextlib
from typing import Any

from .outputs import check_outputs

_PASSED = ("dtypes", "full", "samples", "grad", "rtol", "atol", "timeout", "path", "jobs")


def register(commands: Any) -> None:
    words = "compare ops on PyTorch's own test inputs; exit 0 once all are accounted for"
    parser = commands.add_parser("atlas", help=words, description=words)
    add = parser.add_argument
    add("names", nargs="*", metavar="OP", help="such as narrow; default: a quick look at every op")
    add("--dtypes", type=str, nargs="+", metavar="DTYPE", help="only these")
    add("--full", action="store_true", help="every sample and dtype of every op")
    add("--samples", type=int, metavar="N", help="at most this many for each entry and dtype")
    add("--grad", action="store_true", help="compare gradients too")
    add("-t", "--targets", action="append", help="such as torch@gpu,paddle@gpu")
    add("--rtol", type=float, help="relative tolerance for floats")
    add("--atol", type=float, help="absolute tolerance for floats")
    add("--timeout", type=float, help="seconds after which a side counts as hanging")
    add("-o", "--output", dest="path", metavar="FILE", help="every case; resumes a stopped run")
    add("--findings", metavar="FILE", help="only the findings, as a results file (.xz compresses)")
    add("--html", metavar="FILE", help="the findings as one page")
    add("-j", "--jobs", type=int, metavar="N", help="local processes to use")
    add("--scheduler", metavar="ADDRESS", help="a Dask cluster to use instead")
    parser.set_defaults(run=_atlas)

    words = "say whether an API is safe on Paddle, why not, and what to write; nothing runs"
    parser = commands.add_parser("known", help=words, description=words)
    parser.add_argument("names", nargs="*", metavar="API", help="such as nn.LSTM or F.pad")
    parser.add_argument("--html", metavar="FILE", help="write it as one page")
    parser.set_defaults(run=_known)


def _split(values: list[str] | None) -> list[str] | None:
    return [name for each in values for name in each.split(",") if name] if values else None


def _atlas(arguments: argparse.Namespace) -> int:
    from ..atlas.whole import atlas
    from ..running.parallel import dask_executor

    check_outputs(results=[arguments.findings], others=[arguments.path, arguments.html])
    options = {name: getattr(arguments, name) for name in _PASSED}
    options.update(dtypes=_split(arguments.dtypes), targets=_split(arguments.targets))
    with contextlib.ExitStack() as stack:
        if arguments.scheduler:
            options["executor"] = stack.enter_context(dask_executor(arguments.scheduler))
        given = {name: value for name, value in options.items() if value is not None}
        results = atlas(_split(arguments.names), **given)
    if arguments.findings:
        results.findings.save(arguments.findings)
    return _show(results, arguments.html)


def _known(arguments: argparse.Namespace) -> int:
    from ..atlas.findings import known

    check_outputs(others=[arguments.html])
    if arguments.html or not arguments.names:
        return _show(known(_split(arguments.names)), arguments.html)
    names = (
        each for name in arguments.names for each in ([name] if "(" in name else name.split(","))
    )
    print(*[known(name) for name in names if name], sep="\n\n")
    return 0


def _show(results: Any, path: str | None) -> int:
    print(results)
    if path:
        results.to_html(path)
    return 0
