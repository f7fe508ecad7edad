"""An atlas or its findings from a results file."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..core import storage
from ..core.record import Record
from ..core.schema import each, fields, one_of, require
from ..knowledge.findings import DTYPES
from ..knowledge.findings import kind as kind_of
from .findings import Atlas, Findings

_SUMMARY = fields(
    {
        "status": one_of(("compared", "absent", "skipped")),
        "reason": str,
        "aliases": each(str),
        "left_out": each(int, dict),
        "cases": each(each(int, dict), dict),
    }
)
_ABOUT = fields({"versions": each(str, dict), "ops": each(_SUMMARY, dict)})
_NAME = fields({"signatures": list, "defaults": each(str)})
_CARD = fields({"card": str, "count": int, "names": each(_NAME, dict), "see_also": each(str, dict)})
_BATCHES = each(fields({"ops": dict, "findings": list}))
_CASE = fields({"op": str, "dtype": one_of(DTYPES), "variant": str})
_FINDING = fields({"op": str, "finding": str, "dtypes": str, "variant": str})


def _checked(found: list[Record], about: dict[str, Any]) -> Findings:
    """An op that has lost its findings must not read as one that agrees."""
    _ABOUT(about)
    for finding in found:
        _FINDING(finding.labels)
        known = finding.labels["op"] in about["ops"] and finding.verdict == "differs"
        require(
            known and DTYPES.keys() >= {*finding.labels["dtypes"].split()}, "has a stray finding"
        )
    with_findings = {finding.labels["op"] for finding in found}
    if "card" in about:  # it has only the findings of one spelling
        _CARD(about)
        require(len(found) == about["count"], "lacks some findings")
        for finding in found:
            fields({"cause": str})(finding.labels)
        return Findings(found, about)
    for op, summary in about["ops"].items():
        differs = any(tally.keys() & {"differs", "loud"} for tally in summary["cases"].values())
        if differs or summary["status"] == "absent":
            require(op in with_findings, f"lacks the findings of {op}")
    return Findings(found, about)


def findings_of(batches: list[Any], about: dict[str, Any]) -> Findings:
    """`batches` are a journal's, each with the summaries and the findings of some ops."""
    _BATCHES(batches)
    ops = {op: summary for batch in batches for op, summary in batch["ops"].items()}
    found = [storage.record(data) for batch in batches for data in batch["findings"]]
    return _checked(found, {**about, "ops": {**about.get("ops", {}), **ops}})


def _regroup(cases: list[Record]) -> list[Record]:
    """For a file with cases alone: the shortest example of each op's kinds of difference."""
    groups = defaultdict(list)
    for case in cases:
        if case.verdict == "differs":
            _CASE(case.labels)
            groups[case.labels["op"], kind_of(case)].append(case)
    found = []
    for (_, kind), group in groups.items():
        best = min(group, key=lambda case: (case.labels["variant"] != "plain", len(case.code)))
        shown = {case.labels["dtype"] for case in group}
        dtypes = " ".join(dtype for dtype in DTYPES if dtype in shown)
        labels = {**best.labels, "finding": kind, "dtypes": dtypes, "cases": len(group)}
        found.append(Record(best.case.replace(labels=labels), best.observations, best.outcomes))
    return found


def restore(records: list[Record], about: dict[str, Any], batches: list[Any]) -> Atlas | Findings:
    """Raises ValueError if the parts do not fit together."""
    fields({}, ops=dict)(about)
    if batches:
        return Atlas(records, findings_of(batches, about))
    require("ops" in about, "has no finished op")
    if all("finding" in record.labels for record in records):
        return _checked(records, about)
    return Atlas(records, _checked(_regroup(records), about))
