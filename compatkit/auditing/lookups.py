"""Asks Paddle for the names that a program used without a call that could be replayed."""

from __future__ import annotations

from collections import defaultdict

from ..atlas.findings import known
from ..calls.call import Call
from ..core.case import Case
from ..core.errors import UsageError
from ..core.record import Record
from ..judge import audit as rules
from ..judge.audit import FINDING, Reason
from ..knowledge.renames import Renames, read_names
from ..running.runner import run_many
from .findings import Findings
from .log import Log, Mention, Site, Snippet
from .summary import Listed

_NAME_ONLY = Reason("name-only")


def count_unreported_calls(log: Log, built: set[Site]) -> tuple[list[Snippet], list[Mention]]:
    """Counts the calls in the source that ran, though torch reported none of them.

    Returns snippets for those that the source spells out, and the calls that did not run.
    """
    reported = built | {site for site, usage in log.usages.items() if usage.ran}
    snippets, not_run = [], []
    for call in dict.fromkeys(log.mentions):
        if not call.is_call or call.site in reported:
            continue
        if not call.ran:
            not_run.append(call)
            continue
        usage = log.usage(call.site)
        usage.ran += 1
        usage.via = usage.via or call.via
        if call.code:
            snippets.append(Snippet(call.site, Call(call.code)))
        else:
            usage.by_name, usage.module = call.is_needed, call.module
            usage.keywords |= call.keywords
            usage.skipped[call.skip or _NAME_ONLY] += 1
    return snippets, not_run


class Lookups:
    """Adds a finding for each name that Paddle lacks, or a doubt if the program may not need it."""

    def __init__(self, log: Log, findings: Findings, template: Case, renames: Renames | None):
        self._log, self._findings = log, findings
        self._template, self._renames = template, renames

    def check_calls(self, not_run: list[Mention]) -> list[Listed]:
        """Looks up the calls that were not replayed. Returns what is known of those `not_run`."""
        usages = [usage for usage in self._log.usages.values() if usage.by_name]
        modules = {mention.site.api: mention.module for mention in not_run}
        modules |= {usage.site.api: usage.module for usage in usages}
        absent = {api: each for api, each in self._ask(modules).items() if rules.is_absent(each)}
        for usage in usages:
            api = usage.site.api
            if api in absent:
                usage.checked += 1
                usage.skipped.clear()
                self._findings.add(Record.of(absent[api]), usage)
            elif self._renames and (unknown := self._renames.unknown(api, usage.keywords)):
                reason = Reason("lacks-keywords", tuple(unknown))
                usage.skipped[reason] = usage.skipped.pop(_NAME_ONLY, 0)
        sites = dict.fromkeys(each.site for each in not_run)
        return [Listed(*site, 0, _what_is_known(site.api, site.api in absent)) for site in sites]

    def check_other_names(self) -> None:
        """Looks up the names that were only read, unless a call's finding is about them."""
        findings = self._findings
        names = [each for each in dict.fromkeys(self._log.mentions) if not each.is_call]
        names = [each for each in names if not findings.has(each.site.api, or_below=True)]
        modules = {each.site.api: each.module for each in names}
        records = self._ask({api: modules[api] for api in self._maybe_absent(list(modules))})
        doubted: dict[str, list[Site]] = defaultdict(list)
        for name in sorted(names, key=lambda each: -len(each.site.api)):  # a module comes last
            place, api = name.site
            ruling = api in records and rules.on_a_name(records[api], name.is_needed)
            if ruling == FINDING:
                if api != name.module or not findings.has(api, or_below=True):
                    usage = self._log.usage(name.site)
                    usage.by_name = True
                    findings.add_uncounted(Record.of(records[api]), usage)
            elif ruling:  # one doubt for a whole package, or for a line of the user's
                doubted[place.file.partition("/")[0] if name.via else str(place)].append(name.site)
        for sites in doubted.values():
            apis = tuple(sorted({site.api for site in sites}))
            self._log.usage(sites[-1]).doubts.add(Reason("lacks-names", apis))

    def _ask(self, modules: dict[str, str]) -> dict[str, Record]:
        """Runs a lookup of each name in `modules`, which has the module to import for it."""
        cases = [self._template.replace(code=_lookup(*each)) for each in modules.items()]
        return dict(zip(modules, run_many(cases)))

    def _maybe_absent(self, apis: list[str]) -> list[str]:
        """Rules out most of many names, in one run for each candidate."""
        if not apis:
            return []
        names = {api.removeprefix("torch."): api for api in apis}
        present = set(names)
        for target in self._template.targets[1:]:
            try:
                present &= set(read_names(target, names=list(names))["signatures"])
            except UsageError:
                return apis
        return [api for name, api in names.items() if name not in present]


def _lookup(api: str, module: str) -> str:
    """Code that fails where the name is absent."""
    api = api if api.startswith("torch") else f"torch.{api}"
    return f"import {module}\n{api} is not None" if module else f"{api} is not None"


def _what_is_known(api: str, is_absent: bool) -> str:
    """What the lookup and the atlas say of an API that did not run."""
    said = ["Paddle lacks this name."] if is_absent else []
    try:
        found = known(api)
    except UsageError:  # it is newer than the atlas, or no API of torch's
        return " ".join(said)
    said.append(f"In the atlas: {found.card.answer}.")
    causes = [each.labels["cause"] for each in found if each.silent]
    return " ".join([*said, *causes[:1]])
