"""What one run of a program leaves to be checked. It is plain data, and needs no torch."""

from __future__ import annotations

import pickle
import tempfile
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, Literal, NamedTuple

from ..calls.call import Call
from ..core.tensors import digest
from ..judge.audit import Reason, Setup
from .places import ORIGINS, Place

LOADER = "load_weights"
"""The input that gives a replayed layer the program's weights."""
LOADING = f"{LOADER}(layer)"
OTHER_NAME = "other_name"
"""In the replay of a `+=`, the variable that stands for any other that holds the same tensor."""


class Site(NamedTuple):
    """One API on one line."""

    place: Place
    api: str


@dataclass
class Usage:
    """Counts the calls at one site, and what became of them."""

    site: Site
    via: Place | None = None
    """The user's own line that first led here, if this one is in an installed package."""
    ran: int = 0
    kept: int = 0
    checked: int = 0
    skipped: Counter[Reason] = field(default_factory=Counter)
    doubts: set[Reason] = field(default_factory=set)
    """Why it may differ, even if each of its calls agrees by itself."""
    has_gradient: bool = False
    """Whether a backward pass came through one of its results."""
    by_name: bool = False
    """Whether all that can be asked of Paddle is that it has the name."""
    module: str = ""
    """The module that must be imported to reach that name."""
    keywords: set[str] = field(default_factory=set)
    """Those that such a call was written with."""

    @property
    def settled(self) -> int:
        """How many of the calls were checked or skipped. The others are repeats."""
        return self.checked + self.skipped.total()


class Snippet(NamedTuple):
    """A recorded call, with what the audit needs to replay it and to rule on the result."""

    site: Site
    call: Call
    role: Literal["call", "write", "attribute"] = "call"
    """A "write" repeats a call for the tensors that share its memory. Like an "attribute" of a
    layer or the like, it is only counted if it differs."""
    setup: Setup = Setup()
    built_at: Place | None = None
    """Where its layer, optimiser or scheduler was built."""
    remarks: tuple[str, ...] = ()
    with_gradients: str = ""
    """The code to run if the program differentiated this call."""
    raised: bool = False
    doubt: Reason | None = None
    """If set, a difference proves nothing, and leaves the site unchecked for this reason."""
    write: int = 0
    """A write's key in `Log.aliases`."""


class Mention(NamedTuple):
    """A use of one of torch's names, which may have made no call that torch reports."""

    site: Site
    ran: bool = True
    keywords: frozenset[str] = frozenset()
    code: str = ""
    """What replays it, if the source says all."""
    skip: Reason | None = None
    """Why its values go unchecked, if they do."""
    module: str = ""
    """The module that must be imported to reach it."""
    is_call: bool = True
    """If not, it is only counted if Paddle lacks the name."""
    is_needed: bool = True
    """Whether the program would stop if the name were absent."""
    via: Place | None = None


class Log:
    """Has the counts in memory, and keeps the snippets on disk until they are replayed."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self.usages: dict[Site, Usage] = {}
        self.mentions: list[Mention] = []
        self.aliases: dict[int, dict[str, bool]] = {}
        """By write, the variables of its snippet that could show it, each with whether the program
        read that tensor afterwards. One that it dropped unread is left out."""
        self.origins = ORIGINS
        self.remarks: list[str] = []
        self.stops: list[str] = []
        """Why the program did not run to its end as written, if it did not."""
        self.count = 0
        """Of the snippets."""
        self.file = file or tempfile.TemporaryFile()  # noqa: SIM115
        self._digests: set[Hashable] = set()

    def __getstate__(self) -> dict[str, Any]:
        """What a replay in another process needs, beside the file."""
        return {**vars(self), "_digests": set(), "file": None}

    def usage(self, site: Site) -> Usage:
        """The counts of a site, which start at nothing."""
        if site not in self.usages:
            self.usages[site] = Usage(site)
        return self.usages[site]

    def keep(self, snippet: Snippet) -> None:
        """Stores a snippet. One that is the same to the last bit as an earlier one is a repeat."""
        data = pickle.dumps(snippet, 5)
        key = snippet.site, snippet.call.code, len(data), digest(data)
        if key not in self._digests:
            self.file.write(data)
            self._digests.add(key)
            self.count += 1
            if snippet.role == "call":
                self.usages[snippet.site].kept += 1

    def batches(self, most: int, most_bytes: int) -> Iterator[list[Snippet]]:
        """Reads the snippets back, a few at a time."""
        self.file.seek(0)
        batch, start = [], 0
        for left in reversed(range(self.count)):
            batch.append(pickle.load(self.file))
            if not left or len(batch) >= most or self.file.tell() - start > most_bytes:
                yield batch
                batch, start = [], self.file.tell()
