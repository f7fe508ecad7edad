"""Rebuilds an atlas, or its findings, from a results file."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, TypedDict

from ..core import storage
from ..core.record import Record
from ..core.schema import check, require
from ..knowledge.findings import DTYPES, dtypes_of, kind
from ..knowledge.shipped import Name
from .findings import Atlas, Findings
from .table import Summary


class _About(TypedDict):
    versions: dict[str, str]
    ops: dict[str, Summary]


class _AboutACard(TypedDict):
    card: str
    count: int
    names: dict[str, Name]
    see_also: dict[str, str]


class _Batch(TypedDict):
    """What a journal notes once some ops are finished."""

    ops: dict[str, Any]
    findings: list[Any]


class _CaseLabels(TypedDict):
    op: str
    dtype: str
    variant: str


class _FindingLabels(TypedDict):
    op: str
    finding: str
    dtypes: str
    variant: str


def _checked(found: list[Record], about: dict[str, Any]) -> Findings:
    """Raises Damaged if a finding is lost, as its op would then read as agreeing."""
    check(about, _About)
    for finding in found:
        check(finding.labels, _FindingLabels)
        belongs = finding.labels["op"] in about["ops"] and DTYPES.keys() >= set(dtypes_of(finding))
        require(belongs and finding.verdict == "differs", "has a stray finding")
    if "card" in about:  # it has only the findings of one spelling
        check(about, _AboutACard)
        check([finding.labels.get("cause") for finding in found], list[str])
        require(len(found) == about["count"], "lacks some findings")
        return Findings(found, about)
    with_findings = {finding.labels["op"] for finding in found}
    for op, summary in about["ops"].items():
        differs = any(tally.keys() & {"differs", "loud"} for tally in summary["cases"].values())
        if differs or summary["status"] == "absent":
            require(op in with_findings, f"lacks the findings of {op}")
    return Findings(found, about)


def findings_of(batches: list[Any], about: dict[str, Any]) -> Findings:
    """The findings in a journal's `batches`, each of which has those of some ops."""
    check(batches, list[_Batch])
    ops = {op: summary for batch in batches for op, summary in batch["ops"].items()}
    found = [storage.record(data) for batch in batches for data in batch["findings"]]
    return _checked(found, {**about, "ops": {**about.get("ops", {}), **ops}})


def _regroup(cases: list[Record]) -> list[Record]:
    """For a file that has only cases, the shortest example of each op's kinds of difference."""
    groups = defaultdict(list)
    for case in cases:
        if case.verdict == "differs":
            check(case.labels, _CaseLabels)
            require(case.labels["dtype"] in DTYPES, "has a case of an unknown dtype")
            groups[case.labels["op"], kind(case)].append(case)
    found = []
    for (_, title), group in groups.items():
        best = min(group, key=lambda case: (case.labels["variant"] != "plain", len(case.code)))
        shown = {case.labels["dtype"] for case in group}
        dtypes = " ".join(dtype for dtype in DTYPES if dtype in shown)
        labels = {**best.labels, "finding": title, "dtypes": dtypes, "cases": len(group)}
        found.append(Record(best.case.replace(labels=labels), best.observations, best.outcomes))
    return found


def restore(records: list[Record], about: dict[str, Any], batches: list[Any]) -> Atlas | Findings:
    """What was saved. Raises ValueError if the parts do not fit together."""
    check(about.get("ops", {}), dict)
    if batches:
        return Atlas(records, findings_of(batches, about))
    require("ops" in about, "has no finished op")
    if all("finding" in record.labels for record in records):
        return _checked(records, about)
    return Atlas(records, _checked(_regroup(records), about))
