"""A port with its proof: what is verified, what is left, and how it is shown."""

from __future__ import annotations

import contextlib
import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..core.errors import UsageError
from ..core.inputs import needed_by
from ..core.record import Record
from ..core.storage import replacing
from ..core.syntax import free_names
from ..core.targets import Target
from ..judge.ports import has_no_result, is_verified
from ..knowledge.remedy import Remedy
from ..knowledge.renames import REMARK
from ..views import blocks as b
from ..views import export, wording
from ..views.headline import headline
from ..views.report import Report
from ..views.source import input_lines
from ..views.text import to_text
from .draft import Draft
from .limits import limits
from .program import has_a_model, roots_of, without_rebuilding
from .review import Line, Review, diff_lines, reasons, told
from .rewrite import Ported
from .rewritten import plain
from .sites import Site
from .trials import Choice

_WEIGHTS = (
    "To load torch's weights: model.set_state_dict(ck.convert_weights(path_or_model, model)). "
    "Every nn.Linear has torch's layout. Fresh weights may be drawn otherwise than in torch."
)
_LIVE_MODEL = (
    "This listing leaves out the weights of the model that you gave. Build it from the ported "
    "code, and load them as below. `.script` and `.write(folder)` have them."
)
_CONVERTED = "The port reads {} in Paddle's format, as `.write(folder)` saves it."
_BY_PACONVERT = "PaConvert wrote this port as a whole. It has no comments, and no call was varied."
_FOR_A_GRAPH = "The port avoids what a static graph lacks: in-place writes, views and size()."
_IN_USE = "with perturbed weights and a training step"
_THROUGH_A_VIEW = "it writes through a view, so gradients must match too"
_MAX_LISTED = 12
_UNUSED = {
    "gradients": "the models could not be compared in training mode",
    "evaluation": "the models' gradients could not be compared",
    "none": "the models could not be compared with other weights, or in training",
}
"""By how far the models were used, what that leaves open."""


def _told_of_use(use: Record) -> str:
    """The keys of that run's result say what each value is."""
    named = (re.search(r"\['(the .*?)'\]", each.path) for each in use.differences)
    return next((f"{found[1]} differs" for found in named if found), told(use))


def _not_covered(compared: Record, proved_on: Sequence[Target]) -> list[str]:
    """A sentence for each side of the comparison that the port's proof says nothing of."""
    sentences = []
    for target, outcome in zip(compared.case.targets[1:], compared.outcomes):
        if target not in proved_on:
            sentences.append(
                f"The port did not run on {target}, whose verdict stays `{outcome.verdict}`."
            )
        elif _has_own_side(compared):
            sentences.append(
                f"Your hand-written side was not used, verified or mended. Its verdict on {target} "
                f"stays `{outcome.verdict}`."
            )
    return sentences


def _has_own_side(record: Record) -> bool:
    """Whether the user wrote a Paddle side. The atlas and the audit write theirs, and say so."""
    return "paddle" in record.case.sides and REMARK not in record.case.remarks


class Fix(Report):
    """Paddle code, and the run that compared it with the reference, with torch out of reach."""

    def __init__(
        self,
        draft: Draft,
        choices: Sequence[Choice],
        sites: Sequence[Site],
        compared: Record,
        targets: Sequence[Target],
        lacking: Mapping[Site, str],
    ) -> None:
        """`compared` is what a fix was asked of, and `targets` are those that the port ran on.

        `lacking` says of each site that cannot run what Paddle lacks.
        """
        self._compared = compared.case
        self._is_paconverts = not draft.chosen and any(site.owner for site in sites)
        self._draft, self.proof, self._targets = draft, draft.proof, targets
        self._is_second_port = _has_own_side(compared)
        self._has_a_reference = draft.proof.observations[0].status in ("returned", "raised")
        self._roots = roots_of(compared.case)
        self.not_covered = _not_covered(compared, targets)
        """A sentence for each compared side that `verified` is not about."""
        self.code = without_rebuilding(draft.ports[""].code)
        """The port. It is valid as `paddle=` with the same `inputs=`, unless one is a model."""
        self.body = without_rebuilding(draft.ports[""].body)
        """The snippet's own lines in `code`, without the imports and helpers."""
        self.files = {path: port.code for path, port in draft.ports.items() if path}
        """By the original's path, the port of each of the user's modules that it imports."""
        self.files |= draft.helpers
        self.chosen = draft.chosen
        self.remedies: list[Remedy] = [
            *dict.fromkeys(each for option in draft.chosen.values() for each in option.remedies)
        ]
        review = Review(draft.chosen, choices, self._at)
        wrong, blocked = review.wrong(), review.lucky() + review.lines(lacking)
        self.verified = is_verified(self.proof, draft.matches, bool(wrong), bool(blocked))
        if self.proof.case.grad and not compared.case.grad:
            views = (
                c.site for c in choices if c.writes_through(draft.chosen[c.site], "tracked view")
            )
            wrong += (self._line(site, f"{_THROUGH_A_VIEW}: {told(self.proof)}") for site in views)
        self.remaining = [] if self.verified else self._remaining(wrong + blocked)
        """Each line that still differs, and why."""
        self.limits = wrong if self.verified else []
        """The lines that match in this run, and would not on some other inputs."""
        self.limits += (self._at(*each) for each in limits(draft, choices, sites))
        if draft.mode in _UNUSED:
            last = draft.originals[""].rstrip().count("\n") + 1
            self.limits.append(self._at("", last, _UNUSED[draft.mode]))
        self.limits = list(dict.fromkeys(self.limits))
        self.not_run = review.not_run(sites, lacking) if self._has_a_reference else []
        """The lines that never ran, and may work on torch's objects. They are not verified."""

    def _at(self, file: str, line: int, why: str) -> Line:
        lines = self._draft.originals[file].split("\n")
        shown = (
            self._compared.shown_line(line - self._draft.added)
            if not file and line > self._draft.added
            else line
        )
        return Line(file, shown, lines[min(line, len(lines)) - 1].strip(), why)

    def _line(self, site: Site, why: str) -> Line:
        return self._at(site.file, site.line, why)

    def _remaining(self, wrong: list[Line]) -> list[Line]:
        draft, wrong = self._draft, sorted({each[:2]: each for each in reversed(wrong)}.values())
        why = (
            told(draft.proof)
            if draft.deciding is draft.proof
            else f"{_IN_USE}: {_told_of_use(draft.deciding)}"
        )
        if stop := draft.stop():
            found = self._at(stop[0], stop[1][0], why)
            return wrong if found[:2] in [each[:2] for each in wrong] else sorted([found, *wrong])
        last = self._at("", len(draft.originals[""].rstrip().split("\n")), why)
        is_explained = wrong and (draft.matches or not self._all_idle(wrong))
        return wrong if is_explained else [*wrong, last]

    def _all_idle(self, lines: list[Line]) -> bool:
        """Whether none of these lines ran, so that they cannot be why the proof failed."""
        ran = {self._line(site, "")[:2] for site in self._draft.chosen if site.seen}
        return ran.isdisjoint(each[:2] for each in lines)

    def _reasons(self) -> list[tuple[str, str]]:
        respelt = [(_FOR_A_GRAPH, "")] if self._draft.is_for_a_graph else []
        return [*reasons(self.chosen), *respelt] or [
            (_BY_PACONVERT if self._is_paconverts else "No remedy is needed.", "")
        ]

    @property
    def explanation(self) -> str:
        return "\n".join(f"{words} {link}".strip() for words, link in self._reasons())

    @property
    def script(self) -> str:
        """`code`, after lines that rebuild the `inputs=`, and printing its result."""
        proof = self.proof
        if self.files:  # it must import their ports, and not the originals beside its old path
            proof = Record(proof.case.replace(path=None), proof.observations, proof.outcomes)
        return export.side_script(proof, 1)

    @property
    def changed(self) -> str:
        """The snippet's lines that say more than `paddle` for `torch`, as they are in the port."""
        old = {plain(line).replace("'", '"') for line in self._draft.originals[""].split("\n")}
        lines = self.body.split("\n")
        new = [line for line in lines if line.replace("'", '"') not in old]
        return textwrap.dedent("\n".join(new or lines[-1:]))

    def write(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes the port, its modules and its checkpoints into `folder`, laid out as the original.

        Either all are written or none is, and no file that exists is touched.
        """
        folder, modules = Path(folder).expanduser(), dict[Path, str | bytes]()
        for original, text in (self.files | self._draft.checkpoints).items():
            root = next(each for each in self._roots if Path(original).is_relative_to(each))
            modules[folder / Path(original).relative_to(root)] = text
        main = folder / Path(self.proof.case.path or "snippet").with_suffix(".py").name
        while main in modules:  # model.ipynb may import model.py
            main = main.with_stem(f"{main.stem}_")
        texts = {main: self._whole(self._draft.ports[""]), **modules}
        if taken := [str(path) for path in texts if os.path.lexists(path)]:
            raise UsageError(f"nothing was written, as {wording.join(taken)} would be overwritten")
        try:
            with contextlib.ExitStack() as stack:
                for path, text in texts.items():
                    partial = stack.enter_context(replacing(path))
                    partial.parent.mkdir(parents=True, exist_ok=True)
                    partial.write_bytes(text.encode() if isinstance(text, str) else text)
        except BaseException:
            for path in filter(os.path.isfile, texts):  # those that had got their names
                path.unlink()
            raise
        return list(texts)

    def _whole(self, port: Ported) -> str:
        """A port of the snippet, with the variables that it takes from a notebook."""
        given = needed_by(port.code, self.proof.case.inputs)
        if not given or not (names := free_names(port.code) & given["values"].keys()):
            return port.code
        lines = input_lines(
            {**given, "values": {n: given["values"][n] for n in sorted(names)}}, "paddle"
        )
        made = re.sub(r"\btorch\.", "paddle.", "\n".join(lines))
        imports = (
            "import numpy as np\n"
            if "np." in made and "import numpy as np" not in port.code
            else ""
        )
        head = port.code.removesuffix(f"{port.body}\n")
        return f"{imports}{head or 'import paddle' + chr(10)}{made}\n\n{port.body}\n"

    @property
    def diff(self) -> str:
        """Against the original, with the reason under each change. `paddle` for `torch` is none."""
        return to_text([self._listing()])

    def _listing(self, whole: str = "") -> b.Listing:
        lines = []
        for file in self._draft.ports:
            if file:
                lines.append(b.Line(f"--- {os.path.basename(file)}", bold=True))
            lines += diff_lines(self._draft, file)
        return b.Listing(lines, whole)

    def _title(self) -> str:
        what = "a new port, not your hand-written side; " if self._is_second_port else ""
        if self.verified:
            names = [str(each) for each in self._targets]
            where = "" if names == ["paddle"] else f", on {wording.join(names)}"
            where += f", also {_IN_USE}" if self._draft.mode == "training" else ""
            shown = self._draft.use if has_no_result(self.proof) else self.proof
            assert shown
            return f"{what}verified by running where torch is absent{where}. {headline(shown)}"
        if not self._has_a_reference:
            advice = (
                "; give a longer timeout" if self.proof.observations[0].status == "hang" else ""
            )
            return f"{what}not verified: torch gave no result to compare the port with{advice}"
        left = f"{wording.count(len(self.remaining), 'line')} left"
        if self._draft.matches:
            return f"{what}not verified: it matches as far as it ran. {left}"
        if self.proof.observations[1].error and not self.proof.observations[0].error:
            left += ", and whatever comes after the error"
        return f"{what}not verified: the best port so far. {left}"

    def _notes(self) -> list[tuple[str, str]]:
        notes = [("not covered", each) for each in self.not_covered]
        for tag, lines in (
            ("left", self.remaining),
            ("limit", self.limits),
            ("not run", self.not_run),
        ):
            notes += ((tag, str(each)) for each in lines[:_MAX_LISTED])
            notes += [(tag, f"and {len(lines) - _MAX_LISTED} more")] if lines[_MAX_LISTED:] else []
        notes += [("graph", _FOR_A_GRAPH)] if self._draft.is_for_a_graph else []
        notes += [("model", _LIVE_MODEL)] if has_a_model(self._compared) else []
        notes += (("checkpoint", _CONVERTED.format(Path(p).name)) for p in self._draft.checkpoints)
        has_weights = any(seen.weights for seen in self.proof.observations)
        return [*notes, ("weights", _WEIGHTS)] if has_weights else notes

    def blocks(self) -> Iterator[b.Block]:
        yield b.Banner("same" if self.verified else "inconclusive", self._title())
        yield from b.tagged(self._notes())
        yield b.Gap()
        yield self._listing(whole=self._whole(Ported(self.code, self.body, 0)))
        for path, text in self.files.items():
            yield b.Fold(os.path.basename(path), [b.Code(text)])
