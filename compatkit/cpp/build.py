"""Builds cells into shared libraries, as few as possible, and remembers the outcome for each."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import threading
import time
import uuid
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from ..core.messages import Error
from ..running import pool
from ..running.workers import Cancelled, Unavailable
from . import cache, diagnostics
from .cell import Cell, translation_unit
from .probes.messages import COLUMNS, Build
from .toolchain import Toolchain

_SECONDS = 900
"""The longest that one run of the compiler may take."""

Entry = dict[str, Any]
"""A build's file in the cache: the name and `size` of its `library`, or its `error`."""


class Builder:
    """Gives each cell its library and symbol, or its error.

    Raises Unavailable if the build fails for a reason that is no cell's fault.
    """

    def __init__(
        self,
        tools: Toolchain,
        lease: cache.Lease,
        cancel: threading.Event,
        sources: Sequence[Path] = (),
    ) -> None:
        """`sources` are the user's files to link with each library of cells."""
        self.tools, self.lease, self.cancel, self._sources = tools, lease, cancel, sources
        here = Path(__file__).parent
        ours = [path.read_bytes() for path in sorted([*here.glob("*.py"), *here.glob("*/*.h")])]
        beside = (each for path in sources for each in (path, *sorted(path.parent.glob("*.h"))))
        self.key = cache.key(tools.key, ours, [each.read_bytes() for each in beside])
        """Errors are kept as this folder's code has read them, so that is part of it."""
        self._built: dict[str, Build] = {}
        self._held: set[Path] = set()

    def build(self, texts: Iterable[str]) -> dict[str, Build]:
        """What becomes of each cell, by its text."""
        keys: dict[str, str] = {}
        groups: dict[str, dict[str, Cell]] = {}
        for text in dict.fromkeys(texts):
            cell = Cell.of(text)
            fresh = uuid.uuid4() if cell.reads_own_headers else None
            key = keys[text] = cache.key(self.key, translation_unit({"": cell}), fresh)
            if entry := self._recall(key):
                self._built[key] = self._as_build(entry, f"cell_{key}")
            else:
                groups.setdefault(cell.lead if cell.can_share else key, {})[key] = cell
        for cells in groups.values():
            self._build(cells)
        return {text: self._built[key] for text, key in keys.items()}

    def _recall(self, key: str) -> Entry | None:
        """The cache's entry, if it is whole. Its library is then kept for this run."""
        path = self.lease.folder / f"{key}.json"
        try:
            entry: Entry = json.loads(path.read_bytes())
            os.utime(path)
            if "error" in entry:
                return {**entry, "error": dict(entry["error"])}
            library = self.lease.folder / entry["library"]
            held = library in self._held or self.lease.hold(library)
            if not held or library.stat().st_size != entry["size"]:
                return None
        except (OSError, ValueError, KeyError, TypeError):  # absent or damaged
            return None
        self._held.add(library)
        return entry

    def _as_build(self, entry: Entry, symbol: str) -> Build:
        if "error" in entry:
            return {"error": cast(Error, entry["error"])}
        return {"library": str(self.lease.folder / entry["library"]), "symbol": symbol}

    def _publish(self) -> Entry:
        library = self.lease.publish(self._scratch / "cells.so", f"{uuid.uuid4().hex}.so")
        return {"library": library.name, "size": library.stat().st_size}

    def _remember(self, key: str, entry: Entry) -> None:
        draft = self._scratch / "entry.json"
        draft.write_text(json.dumps(entry))
        draft.replace(self.lease.folder / f"{key}.json")

    def _build(self, cells: dict[str, Cell]) -> None:
        """Drops the cells that fail and builds the rest again, until a library comes out."""
        try:
            gtest = [self.tools.gtest] if next(iter(cells.values())).asserts else []
        except Unavailable as reason:
            self._built |= {key: {"unavailable": str(reason)} for key in cells}
            return
        while cells and (output := self._compile(cells, gtest)) is not None:
            errors = diagnostics.first_errors(output, cells)
            if not errors and (len(cells) == 1 or not diagnostics.is_about_code(output)):
                raise Unavailable(f"the compiler failed: {gist(output)}")
            if not errors:  # the output does not say whose fault it is
                items = list(cells.items())
                self._build(dict(items[: len(items) // 2]))
                cells = dict(items[len(items) // 2 :])
            for key, error in errors.items():
                self._built[key] = {"error": error}
                # The user may yet write that header, or finish editing it.
                if "No such file" not in error["message"] or error["kind"] == "absent":
                    self._remember(key, {"error": error})
                del cells[key]
        if cells:
            entry = self._publish()
            for key in cells:
                self._remember(key, entry)
                self._built[key] = self._as_build(entry, f"cell_{key}")

    def _assemble(self, name: str, *arguments: str | Path) -> str | None:
        """Compiles to the assembly file `name`, or returns what the compiler said."""
        if (failure := self._run(*self.tools.compile, *arguments, "-S", "-o", name)) is None:
            # addr2line reports no columns, so they are folded into the line numbers.
            places, path = re.compile(rb"(\n\t\.loc \d+) (\d{1,5}) (\d+)"), self._scratch / name
            path.write_bytes(places.sub(_fold, path.read_bytes()))
        return failure

    def _compile(self, cells: dict[str, Cell], libraries: list[str]) -> str | None:
        """Makes cells.so, or returns what the compiler said."""
        source = self._scratch / "cells.cpp"
        source.write_text(translation_unit(cells), "utf-8", errors="replace")
        includes = "-include", self._prelude, "-iquote", os.getcwd()
        if (failure := self._assemble("cells.s", *includes, source)) is not None:
            return failure
        link = "cells.s", *self._objects, *libraries, *self.tools.link, "-o", "cells.so"
        # A function that is declared and nowhere defined is missing too.
        failure = self._run(*link, "-Wl,-z,defs")
        return self._run(*link) if diagnostics.lacks_only_python(failure or "") else failure

    @cached_property
    def _objects(self) -> list[str]:
        """Compiles the `sources`. One that fails is no cell's fault."""
        names = [f"source{number}.o" for number in range(len(self._sources))]
        for name, path in zip(names, self._sources):
            if failure := self._run(*self.tools.compile, "-c", "-xc++", path, "-o", name):
                raise Unavailable(f"{path.name} does not compile: {gist(failure)}")
        return names

    @cached_property
    def _scratch(self) -> Path:
        return self.lease.scratch()

    @cached_property
    def _prelude(self) -> Path:
        """The header to include first, with its precompiled form beside it."""
        header = self._scratch / "prelude.h"
        header.write_text(self.tools.prelude)
        compiled = self.lease.folder / f"{self.tools.key}.gch"
        while not self.lease.hold(compiled):
            if (claim := self.lease.claim(self.tools.key)) is None:  # another kernel is at it
                self._pause(0.1)
                continue
            try:
                if not compiled.exists():
                    failure = self._run(*self.tools.compile, "-xc++-header", header, "-o", "made")
                    if failure is not None:
                        raise Unavailable(f"its headers do not compile: {gist(failure)}")
                    self.lease.publish(self._scratch / "made", compiled.name)
            finally:
                os.close(claim)
        header.with_suffix(".h.gch").symlink_to(compiled)
        return header

    def _pause(self, seconds: float) -> None:
        if self.cancel.wait(seconds):
            raise Cancelled

    def _run(self, *arguments: str | Path) -> str | None:
        """Runs the compiler. None if it succeeds, else its output."""
        log, deadline = self._scratch / "log", time.monotonic() + _SECONDS
        with log.open("wb") as output:
            process = subprocess.Popen(
                # It starts only once the guard knows of it, so that no kill can come between.
                ["/bin/sh", "-c", 'read go && exec "$@"', "sh", *self.tools.compiler, *arguments],
                stdin=subprocess.PIPE, stdout=output, stderr=output, cwd=self._scratch,
                env={**os.environ, "LC_ALL": "C", "TMPDIR": str(self._scratch)},
                start_new_session=True,
            )  # fmt: skip
        with process, pool.guard().watching(process.pid):
            assert process.stdin
            with process.stdin:
                process.stdin.write(b"\n")
            while process.poll() is None:
                self._pause(0.01)
                if time.monotonic() > deadline:
                    raise Unavailable(f"the compiler did not finish in {_SECONDS} s")
        if not process.returncode:
            return None
        said = log.read_text("utf-8", errors="replace").replace(f"{self._scratch}/", "")
        if re.search(r"precompiled header|read PCH", said):  # damaged; the next call makes it anew
            with contextlib.suppress(FileNotFoundError):
                (self.lease.folder / f"{self.tools.key}.gch").unlink()
            raise Unavailable("its precompiled header was damaged; run the cell again")
        return said or f"exit code {process.returncode}"


def _fold(place: re.Match[bytes]) -> bytes:
    return b"%s %d 0" % (place[1], int(place[2]) * COLUMNS + min(int(place[3]), COLUMNS - 1))


def gist(output: str) -> str:
    """The line of a compiler's output that says the most."""
    lines = output.strip().splitlines() or [""]
    return next((line for line in lines if "error" in line), lines[-1])[-300:]
