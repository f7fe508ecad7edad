"""Records a program in a process of its own, where its files are private and its modules fresh."""

from __future__ import annotations

import codecs
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from ..core.errors import UsageError
from ..preparing.sources import Code
from ..running import pool
from ..running.sides import working_directory
from ..running.workers import ending
from ..views import wording
from ..worker.files import FILES
from .log import Log

_START = """
import sys
scratch, files, *sys.path[:] = sys.argv[1:]
from compatkit.worker.files import FILES
if files == "private":
    FILES.protect(scratch)
from compatkit.auditing.process import main
main(scratch)
"""
_MOST_NAMES = 3
_KEEP = "keep_files=True (--keep-files)"
_RUNNING = threading.Lock()


@dataclass
class Program:
    """What to run, as `audit` was given it."""

    code: Code | None
    module: str | None
    args: list[str]
    repeats: float
    keep_files: bool


@contextlib.contextmanager
def one_at_a_time() -> Iterator[None]:
    """Raises UsageError if this process is recording a program already."""
    if not _RUNNING.acquire(blocking=False):
        raise UsageError("an audit is running already, and they cannot be nested")
    try:
        yield
    finally:
        _RUNNING.release()


@contextlib.contextmanager
def recorded(program: Program) -> Iterator[Log]:
    """Runs the program. Its log can be read until the block ends."""
    with pool.guard().private_folder() as scratch:
        Path(scratch, "program").write_bytes(pickle.dumps(program))
        with one_at_a_time():
            exit_code = _run(scratch, "kept" if program.keep_files else "private")
        yield _read(Path(scratch), exit_code)


def _read(scratch: Path, exit_code: int) -> Log:
    if not (scratch / "log").exists():
        lost = Log()
        lost.stops.append(
            f"The program's process ended ({ending(exit_code)}), and its calls were lost with it."
        )
        return lost
    log: Log | UsageError = pickle.loads((scratch / "log").read_bytes())
    if isinstance(log, UsageError):
        raise log
    log.file = (scratch / "snippets").open("rb")
    return log


def _run(scratch: str, files: str) -> int:
    """Waits for the process, and passes its output and an interrupt on. Gives its exit code."""
    is_terminal = sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__
    pipe = None if is_terminal else subprocess.PIPE
    relayed = {} if is_terminal else {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    sys.stdout.flush()
    process = subprocess.Popen(
        [sys.executable, "-Pc", _START, scratch, files, *map(os.path.abspath, sys.path)],
        stdout=pipe, stderr=pipe, env={**os.environ, **relayed}, start_new_session=True,
        cwd=working_directory(),
    )  # fmt: skip
    pairs = [(process.stdout, sys.stdout), (process.stderr, sys.stderr)] if pipe else []
    relays = [threading.Thread(target=_relay, args=pair, daemon=True) for pair in pairs]
    try:
        with pool.guard().watching(process.pid):
            for relay in relays:
                relay.start()
            return _wait(process)
    finally:
        process.wait()
        for relay in relays:
            relay.join(1)


def _wait(process: subprocess.Popen[bytes]) -> int:
    """Passes the first interrupt on to the program. A second one ends the audit."""
    try:
        return process.wait()
    except KeyboardInterrupt:
        if sys.platform != "win32":  # there the console has told it
            os.killpg(process.pid, signal.SIGINT)
        return process.wait()


def _relay(pipe: Any, stream: TextIO) -> None:
    with pipe:
        for text in codecs.iterdecode(iter(pipe.read1, b""), "utf-8", "replace"):
            stream.write(text)


def main(scratch: str) -> None:
    """Runs in the program's process, and leaves what `recorded` reads."""
    program = pickle.loads(Path(scratch, "program").read_bytes())
    answer: Log | UsageError
    try:
        answer = _record(program, scratch)
    except UsageError as error:
        answer = error
    Path(scratch, "draft").write_bytes(pickle.dumps(answer))
    os.replace(Path(scratch, "draft"), Path(scratch, "log"))


def _record(program: Program, scratch: str) -> Log:
    from .recording.program import of_code, of_module, record

    sys.dont_write_bytecode = True
    with open(os.path.join(scratch, "snippets"), "wb") as file:
        log = Log(file)
        if program.code is None:
            run = of_module(str(program.module), program.args)
        else:
            run = of_code(program.code, program.args, None, log)
        record(run, log, program.repeats)
    if not program.keep_files:
        _note_private_files(log)
    return log


def _note_private_files(log: Log) -> None:
    """Says what the program wrote, and where keeping that private may have changed its course."""
    if FILES.refused:
        log.stops.append(f"The program was stopped: {FILES.refused}. {_KEEP} lets it.")
    if programs := [f"`{each}`" for each in FILES.doubtful_programs()]:
        log.stops.append(
            f"It started {wording.join(programs, _MOST_NAMES)}, which failed or may have missed a "
            f"private file. {_KEEP} lets it use the real files."
        )
    if names := list(FILES.written()):
        listed = wording.join(names, _MOST_NAMES)
        log.remarks.append(f"What it wrote was discarded: {listed}. {_KEEP} keeps it.")
