"""Runs the recorded calls as ordinary Cases, a batch at a time, and sums up what they show."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

from ..core.case import Case
from ..core.record import Record
from ..judge import audit as rules
from ..judge.audit import FINDING, Reason
from ..knowledge import renames
from ..running.runner import run_many, stream
from ..views.progress import progress
from . import lookups
from .findings import Findings
from .log import Log, Site, Snippet
from .report import Audit
from .sentences import sentence
from .summary import Listed, Summary

_BATCH, _BATCH_BYTES = 100, 2**24


def check(log: Log, template: Case, audit: Audit) -> Audit:
    """Fills `audit` from a log, with the targets and options of `template`."""
    replay = _Replay(log, template)
    try:
        with log.file:
            replay.run()
    except KeyboardInterrupt:  # what has been judged is kept
        log.stops.append("The check was interrupted.")
        for usage in log.usages.values():
            if usage.settled < usage.kept:
                usage.skipped[Reason("interrupted")] = usage.ran - usage.settled
    shown = [finding.record for finding in replay.findings.in_order()]
    return audit.fill(replay.findings.journal, shown, replay.summary())


class _Replay:
    def __init__(self, log: Log, template: Case) -> None:
        self._log, self._template = log, template
        self._renames = renames.for_targets(template.targets)
        self.findings = Findings(self._renames)
        self._not_run: list[Listed] = []
        self._built: set[Site] = set()
        """The constructor calls that were replayed with their layer or optimiser."""
        self._unbuilt: dict[str, tuple[Site, Record]] = {}
        """By class, a failure to build an object of which only an attribute was wanted."""
        self._to_rename: list[tuple[Snippet, Record]] = []

    def run(self) -> None:
        log, findings = self._log, self.findings
        with progress(log.count, "call") as advance:
            done = 0
            for batch in log.batches(_BATCH, _BATCH_BYTES):
                self._run_batch(batch, lambda more, done=done: advance(done + more))
                done += len(batch)
            literal, not_run = lookups.count_unreported_calls(log, self._built)
            self._run_batch(literal, lambda _: None)
            names = lookups.Lookups(log, findings, self._template, self._renames)
            self._not_run = names.check_calls(not_run)
            for api, (site, record) in self._unbuilt.items():
                if not findings.has(api):
                    findings.add_uncounted(record, log.usage(site))
            names.check_other_names()
            findings.explain()
            findings.advise(log.origins, self._template)

    def _run_batch(self, batch: list[Snippet], advance: Callable[..., object]) -> None:
        snippets = [each for snippet in batch for each in self._completed(snippet)]
        records: dict[int, Record] = {}
        try:
            with contextlib.closing(stream(list(map(self._case, snippets)))) as judged:
                for at, record in judged:
                    records[at] = record
                    advance(min(len(records), len(batch)))
        finally:  # after an interrupt too
            settle = {"call": self._on_call, "write": self._on_write}
            for at in sorted(records):
                settle.get(snippets[at].role, self._on_attribute)(snippets[at], records[at])
        self._try_paddles_names()
        self.findings.explain()

    def _completed(self, snippet: Snippet) -> Iterator[Snippet]:
        """A write ends in the tensors that should show it: those that were read, then the rest."""
        if snippet.role != "write":
            yield snippet
            return
        aliases = self._log.aliases.get(snippet.write, {})
        for is_read, doubt in ((True, None), (False, Reason("unread-write"))):
            if names := sorted(name for name, read in aliases.items() if read == is_read):
                code = f"{snippet.call.code}\n{', '.join(names)}"
                yield snippet._replace(call=snippet.call.replace(code=code), doubt=doubt)

    def _case(self, snippet: Snippet) -> Case:
        call = snippet.call
        has_gradient = self._log.usages[snippet.site].has_gradient
        if snippet.with_gradients and has_gradient and not snippet.raised:
            call = call.replace(code=snippet.with_gradients, grad=True)
        names_cuda = "cuda" in call.code.replace("is_cuda", "")
        return call.case(self._template, remarks=snippet.remarks, cuda_as_cpu=names_cuda)

    def _on_call(self, snippet: Snippet, record: Record) -> None:
        usage = self._log.usages[snippet.site]
        if snippet.built_at:
            self._built.add(Site(snippet.built_at, snippet.site.api))
        if reason := rules.why_unusable(record, snippet.setup, snippet.raised):
            usage.skipped[reason] += 1
            return
        usage.checked += 1
        place = snippet.built_at if rules.fails_to_build(record, snippet.setup) else None
        self.findings.add(record, usage, snippet.built_at, place)
        if "missing" in record.aspects:
            self._to_rename.append((snippet, record))

    def _on_write(self, snippet: Snippet, record: Record) -> None:
        usage = self._log.usages[snippet.site]
        ruling = rules.on_a_write(record, is_read=not snippet.doubt)
        if ruling == FINDING:
            self.findings.add(record, usage)
        elif ruling and not self.findings.has_at(usage.site):
            usage.doubts.add(ruling)

    def _on_attribute(self, snippet: Snippet, record: Record) -> None:
        """If Paddle cannot even build the object, that is its class's finding, and is told once."""
        usage, owner = self._log.usages[snippet.site], snippet.site.api.rpartition(".")[0]
        ruling = rules.on_an_attribute(record, snippet.setup, snippet.doubt)
        is_usable = not rules.why_unusable(record, snippet.setup)
        if ruling and is_usable and rules.fails_to_build(record, snippet.setup):
            if not record.case.sides:
                site = Site(snippet.built_at or snippet.site.place, owner)
                self._unbuilt.setdefault(owner, (site, record))
                self._to_rename.append((snippet, record))
        elif ruling == FINDING:
            # The field of a result repeats its call, which may have been reported already.
            if snippet.setup.builds or not self.findings.has(owner):
                self.findings.add_uncounted(record, usage, snippet.built_at)
        elif ruling:
            usage.doubts.add(ruling)

    def _try_paddles_names(self) -> None:
        """Runs what Paddle lacks again under its own names, which may show other values."""
        waiting, self._to_rename = self._to_rename, []
        if not self._renames:
            return
        tries = [(each, case) for each in waiting if (case := self._renames.behind(each[1].case))]
        records = run_many([case for _, case in tries])
        for ((snippet, first), _), renamed in zip(tries, records):
            if rules.why_unusable(renamed, snippet.setup, snippet.raised):
                continue
            if snippet.role == "attribute":
                self._on_attribute(snippet, renamed)
            elif rules.gets_further(first, renamed, snippet.setup):
                self.findings.add(renamed, self._log.usages[snippet.site], snippet.built_at)

    def summary(self) -> Summary:
        """What to say of the findings, and of all other calls."""
        usages = self._log.usages.values()
        unchecked: list[Listed] = []
        passed_over: list[Listed] = []
        for usage in usages:
            if usage.skipped and not usage.checked:  # nor have the repeats been checked
                usage.skipped[next(iter(usage.skipped))] += usage.ran - usage.settled
            usage.skipped.update(sorted(usage.doubts))
            usage.ran = max(usage.ran, usage.settled)
            counts = Counter[tuple[str, bool]]()
            for reason, count in (+usage.skipped).items():
                counts[sentence(reason), rules.rules_out_same(reason)] += count
            for (words, matters), count in counts.items():
                (unchecked if matters else passed_over).append(Listed(*usage.site, count, words))
        return Summary(
            calls=sum(usage.ran for usage in usages),
            checked=sum(usage.checked for usage in usages),
            kinds=dict(self.findings.kinds),
            rows=[finding.row for finding in self.findings.in_order()],
            unchecked=unchecked,
            passed_over=passed_over,
            notes=sorted(self.findings.notes.values()),
            not_run=sorted(self._not_run),
            remarks=self._log.remarks,
            stops=self._log.stops,
        )
