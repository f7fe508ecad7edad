"""Runs the recorded calls as ordinary Cases, a batch at a time, and gathers what they show."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ..atlas import renames
from ..atlas.findings import known
from ..core import storage
from ..core.case import Case
from ..core.errors import UsageError
from ..core.journal import Journal
from ..core.record import Record
from ..fix.porter import fix
from ..running.runner import run_many, stream
from ..views import listing, wording
from ..views.headline import kind
from ..views.progress import progress
from .ledger import BY_NAME, LOADING, Call, Entry, Ledger, Unseen
from .places import Place
from .reproducers import smallest
from .summary import Advice, Listed, Row, Summary

_BATCH, _BATCH_BYTES = 100, 2**24
_BUILDS = re.compile(r"(layer|optimizer|scheduler|loader|kind) = ")
_INTERRUPTED = "the check was interrupted", False
_UNREAD = "another name or view would miss this write on Paddle, but was not seen to be read"


def _stopped_at(record: Record) -> str:
    """The line of the snippet at which a candidate raised; "" if none did."""
    for target, seen in zip(record.case.targets[1:], record.observations[1:]):
        if seen.error and seen.error["line"] and not seen.code:
            return record.case.code_for(target).split("\n")[seen.error["line"] - 1]
    return ""


def _stops_early(record: Record) -> bool:
    """Whether a candidate raised while it built the object whose attribute is asked for."""
    return bool(_BUILDS.match(_stopped_at(record)))


def _unusable(record: Record, call: Call) -> str:
    """Why the record would be about the replay, and not about the call."""
    if (error := record.observations[0].error) and not call.raised:
        return f"it does not run by itself on torch ({wording.error_sentence(error)})"
    if _stopped_at(record) == LOADING:
        return "Paddle's layer has no place for its weights"
    return ""


def _labels(place: Place, api: str) -> dict[str, Any]:
    cell = {"cell": place.cell} if place.cell else {}
    return {"file": place.file, **cell, "line": place.line, "api": api}


def _changed_lines(before: str, after: str) -> str:
    """Those of a port that say more than `paddle` for `torch`."""

    def plain(line: str) -> str:
        return line.replace("torch.", "paddle.").replace("'", '"')

    old = {LOADING, *map(plain, before.split("\n"))}
    return "\n".join(line.strip() for line in after.split("\n") if plain(line) not in old)


def _known(api: str) -> str:
    """What the atlas says of an API that did not run."""
    try:
        found = known(api)
    except UsageError:  # it is newer than the atlas, or no API of torch's
        return ""
    causes = (each.labels["cause"] for each in found if each.silent)
    return f"In the atlas: {found.card.headline.partition(': ')[2]}. {next(causes, '')}".strip()


class Replay:
    def __init__(self, ledger: Ledger, model: Case) -> None:
        """`model` has the targets and the options."""
        self.ledger, self._model = ledger, model
        self.journal = Journal(None, {})
        self._kinds: Counter[str] = Counter()
        self._found: dict[tuple[Any, ...], tuple[Record, Row]] = {}
        self._advice: dict[tuple[Any, ...], Advice | None] = {}
        self._notes: dict[tuple[Place, str, str], Listed] = {}
        self._not_run: list[Listed] = []
        self._unbuilt: list[tuple[Call, Record]] = []
        self._built: set[tuple[Place | None, str]] = set()
        self._renames = renames.for_targets(model.targets)

    def _case(self, call: Call) -> Case:
        entry = self.ledger.entries[call.key]
        grad = bool(call.with_gradients and entry.has_gradient and not call.raised)
        code = call.with_gradients if grad else call.code
        return self._model.replace(
            code=code, inputs=call.inputs, grad=grad, remarks=call.remarks,
            labels=_labels(*call.key), cuda_as_cpu="cuda" in code.replace("is_cuda", ""),
        )  # fmt: skip

    def _add(
        self,
        record: Record,
        entry: Entry,
        place: Place,
        behind: Record | None,
        quickly: bool = False,
    ) -> None:
        """`behind` is the same call under Paddle's names. `quickly` runs nothing more."""
        record.case = record.case.replace(labels=_labels(place, entry.api))
        self.journal.add([storage.line(record)], None)
        self._kinds[kind(record)] += 1
        key = place, entry.api, record.verdict, *record.aspects, bool(record.case.sides)
        if record.verdict == "same":
            for note in (each for each in record.differences if each.aspect in ("alias", "init")):
                self._notes[place, entry.api, note.aspect] = Listed(
                    place, entry.api, entry.ran, note.text
                )
        elif key not in self._found:
            via = entry.via or (entry.place if place != entry.place else None)
            row = Row(place, entry.api, via, entry.ran, None, len(self.journal) - 1)
            self._found[key] = record, row  # so that an interrupt keeps it
            if record.verdict == "differs" and not quickly:
                small = smallest(record)
                advice = self._advise(small, behind, (entry.place, entry.api, record.code))
                self._found[key] = small, row._replace(advice=advice)

    def _advise(self, record: Record, behind: Record | None, key: tuple[Any, ...]) -> Advice | None:
        if behind and behind.verdict == "same":
            side = behind.case.sides["paddle"]
            why = "Paddle spells it otherwise. The values agree."
            return Advice(_changed_lines(record.code, side), why, "")
        if not (record.case.sides and key in self._advice):
            self._advice[key] = None
            if self._renames and (port := fix(record)):
                self._advice[key] = Advice(port.changed, port.explanation, port.code)
        if not self._advice[key] and self._renames and self.ledger.entries[key[:2]].by_name:
            name = self._renames.other_name(key[1])
            return Advice(name, "Paddle's name for it. Nothing was compared.", "") if name else None
        return self._advice[key]

    def _settle(self, call: Call, record: Record) -> None:
        entry = self.ledger.entries[call.key]
        if call.member:
            self._settle_member(call, record)
            return
        self._built.add((call.made_at, entry.api))
        if call.extra:
            if record.silent and not _unusable(record, call):
                if entry.is_write_missed:
                    self._add(record, entry, entry.place, None)
                else:
                    entry.doubt(_UNREAD)
            return
        if why := _unusable(record, call):
            entry.skipped[why, False] += 1
            return
        entry.checked += 1
        stop, behind = _stopped_at(record), None
        if (
            "missing" in record.aspects
            and self._renames
            and (case := self._renames.behind(record.case))
        ):
            (behind,) = run_many([case])
            is_stuck = "missing" in behind.aspects and _stopped_at(behind)[:8] == stop[:8]
            behind = None if is_stuck or _unusable(behind, call) else behind
        self._add(record, entry, _BUILDS.match(stop) and call.made_at or entry.place, behind)
        if behind:
            self._add(behind, entry, entry.place, None)

    def _settle_member(self, call: Call, record: Record) -> None:
        """If Paddle cannot even build the object, that is its class's finding, and is told once."""
        entry = self.ledger.entries[call.key]
        error = record.observations[0].error
        if record.verdict == "same" or (error and error["type"] == "AttributeError"):
            return  # in the second case it is the program's own attribute
        if why := _unusable(record, call):
            entry.doubt(why)
            return
        if _stops_early(record):
            self._unbuilt.append((call, record))
            case = self._renames and self._renames.behind(record.case)
            if not case:
                return
            (record,) = run_many([case])
            if record.verdict == "same" or _stops_early(record) or _unusable(record, call):
                return
        if call.doubt:
            entry.doubt(call.doubt)
        elif _BUILDS.match(call.code) or not self._is_told(
            entry.api.rpartition(".")[0], exactly=True
        ):
            self._count(record, entry)

    def _count(self, record: Record, entry: Entry) -> None:
        """Adds a record for what was not counted while the program ran."""
        entry.ran = max(entry.ran, entry.checked + entry.skipped.total() + 1)
        entry.checked += 1
        self._add(record, entry, entry.place, None)

    def _is_told(self, api: str, exactly: bool = False) -> bool:
        """Whether there is a finding for this name, or for one under it."""
        found = (row.api for record, row in self._found.values() if record.verdict == "differs")
        return any(each == api or (not exactly and each.startswith(f"{api}.")) for each in found)

    def _batch(self, calls: list[Call], advance: Callable[[int], object], before: int) -> None:
        records: dict[int, Record] = {}
        try:
            with contextlib.closing(stream(list(map(self._case, calls)))) as judged:
                for at, record in judged:
                    records[at] = record
                    advance(before + len(records))
            while records:
                at = min(records)
                self._settle(calls[at], records.pop(at))
        except KeyboardInterrupt:  # what has been judged is kept as it is
            for at, record in records.items():
                entry = self.ledger.entries[calls[at].key]
                if not (calls[at].extra or calls[at].member or _unusable(record, calls[at])):
                    entry.checked += 1
                    self._add(record, entry, entry.place, None, quickly=True)
            raise

    def _look_up(self, unseen: list[Unseen]) -> None:
        """Asks Paddle for the names of what was not replayed, or did not run."""
        entries, not_run = self.ledger.entries, []
        seen = {*self._built, *(key for key, entry in entries.items() if entry.ran)}
        modules, literal = {each.api: each.module for each in unseen}, []
        for each in unseen:
            key = each.place, each.api
            if key in seen:
                continue
            if not each.ran:
                not_run.append(key)
                continue
            entry = self.ledger.entry(*key)
            entry.ran, entry.via = entry.ran + 1, entry.via or each.via
            if each.code:
                literal.append(Call(key, each.code, None))
            else:
                entry.by_name, entry.module = each.is_certain, each.module
                entry.keywords |= each.keywords
                entry.skipped[(each.skip, False) if each.skip else (BY_NAME, True)] += 1
        self._batch(literal, lambda _: None, 0)
        named = [entry for entry in entries.values() if entry.by_name]
        apis = list(dict.fromkeys([*(each.api for each in named), *(api for _, api in not_run)]))
        answers = self._ask(apis, modules | {each.api: each.module for each in named})
        absent = {api for api, record in answers.items() if record.aspects == ["missing"]}
        for place, api in dict.fromkeys(not_run):
            words = f"Paddle lacks this name. {_known(api)}" if api in absent else _known(api)
            self._not_run.append(Listed(place, api, 0, words.strip()))
        for entry in named:
            if entry.api in absent:
                entry.checked += 1
                entry.skipped.clear()
                self._add(Record.of(answers[entry.api]), entry, entry.place, None)
            elif self._renames and (odd := self._renames.unknown(entry.api, entry.keywords)):
                why = f"it is not replayed, and Paddle's signature lacks {wording.join(odd)}"
                entry.skipped[why, False] = entry.skipped.pop((BY_NAME, True), 0)

    def _ask(self, apis: list[str], modules: dict[str, str]) -> dict[str, Record]:
        cases = [self._model.replace(code=_probe(api, modules[api])) for api in apis]
        return dict(zip(apis, run_many(cases)))

    def _look_up_others(self, names: list[Unseen]) -> None:
        """Reports the names that Paddle lacks, unless a call's finding has done so."""
        for call, record in self._unbuilt:
            api = call.key[1].rpartition(".")[0]
            if not self._is_told(api, exactly=True):
                self._count(record, self.ledger.entry(call.made_at or call.key[0], api))
        modules = {each.api: each.module for each in names if not self._is_told(each.api)}
        answers = self._ask(_maybe_absent(list(modules), self._model), modules)
        absent = {api for api, record in answers.items() if record.verdict != "same"}
        doubted: dict[str, list[Unseen]] = {}
        for each in sorted(names, key=lambda each: -len(each.api)):
            if each.api not in absent:
                continue
            if not (each.is_certain and answers[each.api].aspects == ["missing"]):
                package = each.place.file.partition("/")[0] if each.via else str(each.place)
                doubted.setdefault(package, []).append(each)
            elif each.api != each.module or not self._is_told(each.api):
                entry = self.ledger.entry(each.place, each.api)
                entry.by_name = True
                self._count(Record.of(answers[each.api]), entry)
        for listed in doubted.values():
            first, apis = listed[-1], wording.join(sorted({each.api for each in listed}), 4)
            why = f"Paddle lacks {apis}; this code may allow for that"
            self.ledger.entry(first.place, first.api).doubt(why)

    def run(self, unseen: Iterable[Unseen]) -> bool:
        """False if it was interrupted."""
        done = 0
        try:
            with progress(self.ledger.count, "call") as advance:
                for calls in self.ledger.batches(_BATCH, _BATCH_BYTES):
                    self._batch(calls, advance, done)
                    done += len(calls)
                unseen = list(dict.fromkeys(unseen))
                self._look_up([each for each in unseen if each.is_call])
                self._look_up_others([each for each in unseen if not each.is_call])
        except KeyboardInterrupt:
            for entry in self.ledger.entries.values():
                if entry.checked + entry.skipped.total() < entry.kept:
                    entry.skipped[_INTERRUPTED] = entry.ran - entry.checked - entry.skipped.total()
            return False
        return True

    def results(self, remarks: list[str], stops: list[str]) -> tuple[list[Record], Summary]:
        """The records to show, and what to say of them and of all other calls."""
        entries = self.ledger.entries.values()
        for entry in entries:  # a repeat of what was skipped has not been checked either
            if entry.skipped and not entry.checked:
                entry.skipped[next(iter(entry.skipped))] += entry.ran - entry.skipped.total()
            for why in entry.doubts:
                entry.skipped[why, False] += 1
                entry.ran = max(entry.ran, entry.checked + entry.skipped.total())
        skipped = [
            (Listed(entry.place, entry.api, count, why), harmless)
            for entry in entries
            for (why, harmless), count in entry.skipped.items()
            if count
        ]
        found = sorted(
            self._found.values(), key=lambda pair: (listing.rank(pair[0]), pair[1].place)
        )
        return [record for record, _ in found], Summary(
            calls=sum(entry.ran for entry in entries),
            checked=sum(entry.checked for entry in entries),
            kinds=dict(self._kinds),
            rows=[row for _, row in found],
            unchecked=[each for each, harmless in skipped if not harmless],
            passed_over=[each for each, harmless in skipped if harmless],
            notes=sorted(self._notes.values()),
            not_run=sorted(self._not_run),
            remarks=remarks,
            stops=stops,
        )


def _maybe_absent(apis: list[str], model: Case) -> list[str]:
    """Rules out most of many names in one run for each target."""
    names, found = [api.removeprefix("torch.") for api in apis], set(apis)
    for target in model.targets[1:] if apis else ():
        try:
            found &= {f"torch.{n}" for n in renames.read_names(target, names=names)["signatures"]}
        except UsageError:
            return apis
    return [api for api in apis if api not in found]


def _probe(api: str, module: str) -> str:
    """Code that fails where the name is absent."""
    api = api if api.startswith("torch") else f"torch.{api}"
    return f"import {module}\n{api} is not None" if module else f"{api} is not None"
