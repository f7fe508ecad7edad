"""The commands that work on notebooks."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from ..course.files import FIRST, LOCALES, copy_course, find, read


def register(commands: Any) -> None:
    def command(name: str, words: str, run: Any) -> Any:
        parser = commands.add_parser(name, help=words, description=words)
        parser.set_defaults(run=run)
        return parser.add_argument

    add = command("lab", "copy the course into a folder and open it in JupyterLab", _lab)
    add("folder", nargs="?", type=Path, help="default: compatkit-notebooks, with -zh for Chinese")
    add("--language", choices=LOCALES, default="en", help="zh is Simplified Chinese")
    add("--port", type=int)
    add("--no-browser", action="store_true", help="only print the address")
    add = command("new", "write and run a notebook on an API, from its card", _new)
    add("op", metavar="API", help="such as cumsum, F.relu or nn.LSTM")
    add("-o", "--output", type=Path, help="default: API.ipynb")
    for name, words, run in (
        ("check", "run notebooks under strict nbval", _check),
        ("record", "run notebooks and store their outputs", _record),
    ):
        add = command(name, words, run)
        add("paths", nargs="+", metavar="DIR", help="folders or notebooks")
        add("--keep-files", action="store_true", help="let the cells write their files for real")
    add = command("site", "export notebooks, the manual and the atlas as static HTML", _site)
    add("course", metavar="DIR", type=Path)
    add("site", metavar="OUT", type=Path)
    add("--language", choices=LOCALES, help="build the site in this language alone")


def _lab(arguments: argparse.Namespace) -> int:
    """Copies the course into a folder, and opens JupyterLab on it."""
    language = arguments.language
    usual = "compatkit-notebooks" if language == "en" else f"compatkit-notebooks-{language}"
    folder = Path(arguments.folder or usual).expanduser().absolute()
    if language == "en":
        copied, kept = copy_course(folder)
    else:
        from ..course.editions import copy_edition

        copied, kept = copy_edition(folder, language)
    if copied:
        print(f"Copied {len(copied)} notebooks into {folder}.")
    for path in kept:
        print(f"Kept your {path}. Move it away to get this version's.")
    command = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1"]
    command += [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{FIRST}"]
    command += [f"--port={arguments.port}"] if arguments.port else []
    command += ["--no-browser"] if arguments.no_browser else []
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")
    sys.stdout.flush()
    if os.name == "posix":  # become the server, so that Ctrl-C and kill reach it
        os.execv(sys.executable, command)
    return subprocess.call(command)


def _new(arguments: argparse.Namespace) -> int:
    """Writes a notebook about one API, and records its outputs."""
    from ..atlas.findings import known
    from ..course.record import record
    from ..course.starter import start

    path = arguments.output or Path(re.sub(r"\W", "_", arguments.op))
    path = path if path.suffix == ".ipynb" else path.with_name(f"{path.name}.ipynb")
    start(known(arguments.op), path)
    try:
        _, *remarks = record(path)
    except UsageError as error:  # as where another Paddle has mended a finding
        print(f"Wrote {path}, without outputs. {error}", file=sys.stderr)
    else:
        print(f"Wrote {path}. Open it in JupyterLab.", *remarks, sep="\n")
    return 0


def _check(arguments: argparse.Namespace) -> int:
    """Runs pytest with strict nbval on the notebooks."""
    paths = find(arguments.paths)
    has_code = False
    for path in paths:
        has_code |= any(cell.cell_type == "code" for cell in read(path).cells)
        if json.detect_encoding(path.read_bytes()) != "utf-8":
            raise UsageError(
                f"nbval cannot read {path}, which is not plain UTF-8 without a byte-order mark. "
                "`compatkit record` saves it so."
            )
    if not has_code:  # which pytest would take for a failure
        print("No code cells, so nothing to check.")
        return 0
    notebooks = [str(path.absolute()) for path in paths]
    options = ["-q", "-p", "compatkit.nbcheck", "-p", "no:cacheprovider"]
    options += ["--keep-files"] if arguments.keep_files else []
    return subprocess.call([sys.executable, "-m", "pytest", *options, *notebooks])


def _record(arguments: argparse.Namespace) -> int:
    from ..course.record import record

    for path in find(arguments.paths):
        print(*record(path, arguments.keep_files), sep="\n", flush=True)
    return 0


def _site(arguments: argparse.Namespace) -> int:
    from ..course.site import build

    pages = build(arguments.course, arguments.site, arguments.language)
    print(f"Wrote {pages} pages into {arguments.site}.")
    return 0
