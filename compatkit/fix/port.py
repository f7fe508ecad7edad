"""A port with its proof: what is verified, what is left, and how it is shown."""

from __future__ import annotations

import difflib
import functools
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import NamedTuple

from ..core.errors import UsageError
from ..core.inputs import needed_by
from ..core.record import Record
from ..core.snippets import free_names
from ..views import export, html, wording
from ..views.picture import headline
from ..views.shown import Shown
from ..views.source import input_lines
from ..worker.frames import SNIPPET
from .catalogue import Remedy
from .choosing import REAL, Choice
from .options import Option
from .program import roots_of
from .sites import Site

_KINDS = {"intended": "looks intended", "fault": "looks like a fault", "missing": "not in Paddle"}
_WEIGHTS = (
    "To load a torch checkpoint: model.set_state_dict(ck.convert_weights(path, model)). "
    "Every nn.Linear has torch's layout. Fresh weights may be drawn otherwise than in torch."
)
_CONTEXT, _MAX_LISTED = 2, 12


class Line(NamedTuple):
    """A line of the original, and what is to be said of it."""

    file: str
    """Empty for the snippet."""
    line: int
    source: str
    why: str

    def __str__(self) -> str:
        place = f"{os.path.basename(self.file)}, line" if self.file else "line"
        return f"{place} {self.line}: {wording.shorten(self.source, 100)}: {self.why}"


def _plain(line: str) -> str:
    return re.sub(r"\btorch\b", "paddle", line)


@dataclass
class Draft:
    """One way to write the program. Texts are by path, and the snippet's is ""."""

    originals: dict[str, str]
    ports: dict[str, str]
    body: str
    chosen: dict[Site, Option]
    proof: Record
    added: int
    """The lines above the snippet, which come from its `inputs=`."""

    def steps(self, file: str) -> list[tuple[str, int, int, int, int]]:
        """As `difflib` has them. A line that only says `paddle` for `torch` is unchanged."""
        old, new = (
            [*map(_plain, texts[file].splitlines())] for texts in (self.originals, self.ports)
        )
        return [*difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()]

    def origin(self, file: str, line: int) -> range:
        """The lines of the original that a line of the port may stand for; none for a helper's."""
        above = self.ports[file].count("\n") - self.body.count("\n") - 1 if not file else 0
        for tag, start, stop, first, last in self.steps(file) if line > above else ():
            if first < line <= last and tag == "equal":
                return range(start + line - first, start + line - first + 1)
            if first < line <= last:
                return range(start + 1, stop + 1)
        return range(0)

    def stop(self) -> tuple[str, range] | None:
        """Where in the original the port raises."""
        error = self.proof.observations[1].error
        frames = [*(error.get("stack") or [[SNIPPET, error["line"] or 0]])] if error else []
        for name, line, *_ in reversed(frames):
            files = (each for each in self.ports if (each or SNIPPET).endswith(name))
            if (file := next(files, None)) is not None and (lines := self.origin(file, line)):
                return file, lines
        return None

    @functools.cached_property
    def matches(self) -> bool:
        """The judge cannot tell whether two texts stop at the same line, but the rewrite can."""
        ours, theirs = (seen.error for seen in self.proof.observations)
        if self.proof.verdict != "same" or not (ours and theirs):
            return self.proof.verdict == "same"
        frames = ours.get("stack") or [[SNIPPET, ours["line"] or 0]]
        name, line, *_ = frames[-1]
        stop = self.stop()
        if name.startswith("<input "):
            return ours["type"] == theirs["type"]
        return bool(stop and line + (self.added if name == SNIPPET else 0) in stop[1])

    @property
    def may_improve(self) -> bool:
        return self.proof.observations[0].status in ("returned", "raised") and (
            self.proof.verdict != "inconclusive"
            or bool(self.proof.observations[1].error or self.proof.observations[0].weights)
        )


def _told(record: Record) -> str:
    error = record.observations[1].error
    if error and not record.observations[0].error:
        return f"Paddle raises {wording.error_sentence(error)}"
    found = (each.text for each in record.differences if each.counts(False))
    return next(found, headline(record))


class Fix(Shown):
    """Paddle code, and the run that compared it with the reference where torch cannot be imported."""

    def __init__(self, draft: Draft, choices: Sequence[Choice]) -> None:
        self._draft, self.proof = draft, draft.proof
        self.code = draft.ports[""]
        """A stand-alone script, also valid as `paddle=` with the same `inputs=`."""
        self.body = draft.body
        """The snippet's own lines in `code`, without the imports and helpers."""
        self.files = {path: text for path, text in draft.ports.items() if path}
        """By the original's path, the port of each of the user's modules that it imports."""
        self.uses = [
            *dict.fromkeys((r, s.api) for s, o in draft.chosen.items() for r in o.remedies)
        ]
        self.remedies: list[Remedy] = [*dict.fromkeys(remedy for remedy, _ in self.uses)]
        failed = [(c.site, c.tried.get(draft.chosen[c.site], {})) for c in choices]
        wrong = [
            self._line(site, f"{site.api}: {_told(f[REAL])}") for site, f in failed if REAL in f
        ]
        stops = bool(self.proof.observations[0].error)
        self.verified = draft.matches and not (stops and wrong)
        self.remaining = [] if self.verified else self._remaining(wrong)
        """Each line that still differs, and why."""
        self.limits = wrong if self.verified else []
        """The lines that match in this run, and would not on some other inputs."""
        self.limits += (
            self._line(site, f"{site.api} differs {wording.join(found)}")
            for site, found in failed
            if found and REAL not in found
        )
        idle = (c.site for c in choices if not c.site.seen and c.site.kind != "name")
        self.not_run = [*{(s.file, s.line): self._line(s, "it did not run") for s in idle}.values()]
        """The lines with torch's calls that never ran. They are ported, and not verified."""

    def _at(self, file: str, line: int, why: str) -> Line:
        lines = self._draft.originals[file].split("\n")
        shown = (
            self.proof.case.shown_line(line - self._draft.added)
            if not file and line > self._draft.added
            else line
        )
        return Line(file, shown, lines[min(line, len(lines)) - 1].strip(), why)

    def _line(self, site: Site, why: str) -> Line:
        return self._at(site.file, site.line, why)

    def _remaining(self, wrong: list[Line]) -> list[Line]:
        if stop := self._draft.stop():
            found = self._at(stop[0], stop[1][0], _told(self.proof))
            return wrong if found[:2] in [each[:2] for each in wrong] else [*wrong, found]
        last = len(self._draft.originals[""].rstrip().split("\n"))
        return wrong or [self._at("", last, _told(self.proof))]

    def _reasons(self) -> list[tuple[str, str]]:
        by_why: dict[tuple[str, str, str], list[str]] = {}
        for remedy, api in self.uses:
            by_why.setdefault((remedy.kind, remedy.why, remedy.link), []).append(api)
        reasons = [
            (f"{wording.join(dict.fromkeys(apis))} ({_KINDS[kind]}): {why}", link)
            for (kind, why, link), apis in by_why.items()
        ]
        return reasons or [("No remedy is needed.", "")]

    @property
    def explanation(self) -> str:
        return "\n".join(f"{words} {link}".strip() for words, link in self._reasons())

    @property
    def script(self) -> str:
        """`code`, after lines that rebuild the `inputs=`, and printing its result."""
        return export.side_script(self.proof, 1)

    @property
    def changed(self) -> str:
        """The snippet's lines that say more than `paddle` for `torch`, as they are in the port."""
        old = {_plain(line).replace("'", '"') for line in self._draft.originals[""].split("\n")}
        lines = self.body.split("\n")
        new = [line for line in lines if line.replace("'", '"') not in old]
        return textwrap.dedent("\n".join(new or lines[-1:]))

    def write(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes the port and its modules into `folder`, laid out as the original. No file that
        exists is touched."""
        case, folder = self.proof.case, Path(folder).expanduser()
        texts = {Path(case.path or "snippet").with_suffix(".py").name: self._whole()}
        for path, text in self.files.items():
            root = next(each for each in roots_of(case) if Path(path).is_relative_to(each))
            texts[str(Path(path).relative_to(root))] = text
        if taken := [str(folder / name) for name in texts if (folder / name).exists()]:
            raise UsageError(f"nothing was written, as {wording.join(taken)} would be overwritten")
        try:
            for name, text in texts.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("x", encoding="utf-8") as file:
                    file.write(text)
        except OSError as error:
            raise UsageError(f"cannot write into {folder}: {error.strerror}") from None
        return [folder / name for name in texts]

    def _whole(self) -> str:
        """`code`, with the variables that it takes from a notebook."""
        given = needed_by(self.code, self.proof.case.inputs)
        if not given or not (names := free_names(self.code) & given["values"].keys()):
            return self.code
        lines = input_lines(
            {**given, "values": {n: given["values"][n] for n in sorted(names)}}, "paddle"
        )
        made = re.sub(r"\btorch\.", "paddle.", "\n".join(lines))
        imports = (
            "import numpy as np\n"
            if "np." in made and "import numpy as np" not in self.code
            else ""
        )
        head = self.code.removesuffix(f"{self.body}\n")
        return f"{imports}{head or 'import paddle' + chr(10)}{made}\n\n{self.body}\n"

    def _rows(self, file: str) -> Iterator[tuple[str, str, list[Remedy]]]:
        """Each line of the diff: its sign, its text, and the reasons for it."""
        draft = self._draft
        old, new = draft.originals[file].splitlines(), draft.ports[file].splitlines()
        for tag, start, stop, first, last in draft.steps(file):
            if tag == "equal":
                lines = new[first:last]
                lines[_CONTEXT:-_CONTEXT] = (
                    ["…"] if len(lines) > 2 * _CONTEXT + 1 else lines[_CONTEXT:-_CONTEXT]
                )
                yield from ((" ", line, []) for line in lines)
                continue
            # The imports and helpers that come before a changed first line are no part of it.
            spare = (
                max(last - first - (stop - start), 0) if not new[first].strip() or first == 0 else 0
            )
            yield from (("+", line, []) for line in new[first : first + spare])
            is_paired = last - first - spare == stop - start
            for at, span in enumerate(
                [range(n, n + 1) for n in range(start, stop)] if is_paired else [range(start, stop)]
            ):
                own = (o for s, o in draft.chosen.items() if s.file == file and s.line - 1 in span)
                reasons = [*{r.why: r for option in own for r in option.remedies}.values()]
                added = new[first + spare + at :][:1] if is_paired else new[first + spare : last]
                yield from (("-", old[n], []) for n in span)
                yield from (("+", line, [] if n else reasons) for n, line in enumerate(added))

    @property
    def diff(self) -> str:
        """Against the original, with the reason under each change. `paddle` for `torch` is none."""
        lines = []
        for file in self._draft.ports:
            lines += [f"--- {os.path.basename(file)}"] if file else []
            for sign, text, reasons in self._rows(file):
                lines += [f"{sign} {text}".rstrip(), *(f"  ^ {each.why}" for each in reasons)]
        return "\n".join(lines)

    def _title(self) -> str:
        if self.verified:
            return f"verified by running, without torch. {headline(self.proof)}"
        return f"not verified: the best port so far, with {wording.count(len(self.remaining), 'line')} left"

    def _notes(self) -> list[tuple[str, str]]:
        notes = []
        for tag, lines in (
            ("left", self.remaining),
            ("limit", self.limits),
            ("not run", self.not_run),
        ):
            notes += ((tag, str(each)) for each in lines[:_MAX_LISTED])
            notes += [(tag, f"and {len(lines) - _MAX_LISTED} more")] if lines[_MAX_LISTED:] else []
        has_weights = any(seen.weights for seen in self.proof.observations)
        return [*notes, ("weights", _WEIGHTS)] if has_weights else notes

    def __str__(self) -> str:
        notes = (f"{tag}: {words}" for tag, words in self._notes())
        return "\n".join(
            [f"{'=' if self.verified else '?'} {self._title()}", *notes, "", self.diff]
        )

    def _diff_html(self, file: str) -> str:
        colours = {
            "+": html.COLOURS["same"],
            "-": html.COLOURS["inconclusive"],
            " ": "rgba(0,0,0,0)",
        }
        rows = [f"<div><b>{escape(os.path.basename(file))}</b></div>"] if file else []
        for sign, text, reasons in self._rows(file):
            why = " ".join(
                escape(each.why)
                + (f' <a href="{escape(each.link)}">Upstream</a>' if each.link else "")
                for each in reasons
            )
            style = f"background-color:{colours[sign]};font-family:monospace;white-space:pre-wrap"
            rows.append(
                '<div style="display:flex;flex-wrap:wrap;font-size:12px">'
                f'<div style="{style};flex:3 1 40em;min-width:0;padding:0 4px">{escape(f"{sign} {text}")}</div>'
                f'<div style="flex:1 1 18em;padding-left:8px">{why}</div></div>'
            )
        return "".join(rows)

    def _repr_html_(self) -> str:
        top = html.banner("same" if self.verified else "inconclusive", self._title())
        diffs = "".join(map(self._diff_html, self._draft.ports))
        files = {"The whole script": self._whole(), **self.files}
        folds = (html.fold(os.path.basename(name), html.code(text)) for name, text in files.items())
        return html.scrolling(top + html.sentences(self._notes()) + diffs + "".join(folds))
