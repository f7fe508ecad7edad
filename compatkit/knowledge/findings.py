"""Says what kind of difference a finding is, how much it matters, and which APIs it bears on.

A finding is a Record with the labels in docs/reference/atlas.md. Its title, the label `finding`, is
only for people to read.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from ..core.observation import Observation
from ..core.record import Record
from ..core.tensors import largest, leaves, to_array
from ..views import wording

DTYPES = {
    "float32": "f32", "float64": "f64", "float16": "f16", "bfloat16": "bf16",
    "int64": "i64", "int32": "i32", "int16": "i16", "int8": "i8", "uint8": "u8", "bool": "bool",
    "complex64": "c64", "complex128": "c128", "complex32": "c32",
    "uint16": "u16", "uint32": "u32", "uint64": "u64",
    "float8_e4m3fn": "f8e4", "float8_e4m3fnuz": "e4uz",
    "float8_e5m2": "f8e5", "float8_e5m2fnuz": "e5uz",
}  # fmt: skip
"""Each dtype's short name, the most used first."""

EXTRA_FORMS = {
    "position": "with options by position",
    "defaults": "with its defaults",
    "unpacked": "with its sizes one by one",
    "sizes": "with other sizes",
    "mixed": "with mixed dtypes",
    "number": "with a number for a tensor",
    "out": "with out=",
    "in place": "in place",
}
"""The ways of calling an op that op_db lacks, with the words that a finding's title uses."""

MISSING_API, MISSING_KEYWORD, MISSING_KERNEL = "missing API", "missing keyword", "missing kernel"
MISSING = (MISSING_API, MISSING_KEYWORD, MISSING_KERNEL)
"""The kinds into which `kind` splits the aspect `missing`."""

_SPELLINGS = ("method", "operator", "in place", "out", "unpacked")
"""The forms that are APIs of their own, so that a fault in one says nothing of the others."""
_SLIGHT = 1e-5
_UNEXPECTED_KEYWORD = re.compile(r"unexpected keyword argument '(\w+)'")


def kind(record: Record) -> str:
    """The aspects that differ, such as "value, dtype", or else one of `MISSING`."""
    aspects = ", ".join(record.aspects)
    error = next((seen.error for seen in record.observations[1:] if seen.error), None)
    if aspects != "missing" or not error:
        return aspects
    if error["kind"] == "absent":
        return MISSING_API
    # Files of the first release have no error kind for a keyword.
    if error["kind"] == "keyword" or re.search("keyword|too many arguments", error["message"]):
        return MISSING_KEYWORD
    return MISSING_KERNEL


def is_slight(record: Record) -> bool:
    """Whether only the last digits differ, as a float32 constant in a float64 kernel makes them."""
    gaps = [each.data.get("gap", math.inf) for each in record.differences]
    result = record.observations[0].result
    if math.inf in gaps or not result:
        return False
    sizes = (largest(to_array(leaf)) for _, leaf in leaves(result, "") if "data" in leaf)
    return bool(max(gaps, default=0) <= _SLIGHT * max(sizes, default=0))


def _missing_keyword(seen: Observation) -> str | None:
    found = _UNEXPECTED_KEYWORD.search(seen.error["message"]) if seen.error else None
    return found[1] if found else None


def missing_keyword(record: Record) -> str | None:
    """A keyword that the reference takes and a candidate does not."""
    reference, *candidates = record.observations
    if not reference.result:
        return None
    return next(filter(None, map(_missing_keyword, candidates)), None)


def error_messages(record: Record) -> list[str]:
    """Each side's error without its numbers, so that one fault reads alike at any size."""
    errors = (wording.error_sentence(seen.error) for seen in record.observations if seen.error)
    return [re.sub(r"[-\d, ]+", " ", text) for text in errors]


def dtypes_of(finding: Record) -> list[str]:
    """The dtypes in which a finding shows."""
    return list(finding.labels["dtypes"].split())


def rank(finding: Record) -> tuple[bool, ...]:
    """A key that sorts silent findings first, and among them those that ordinary code meets."""
    labels = finding.labels
    is_minor = "accepts" in finding.aspects or is_slight(finding)
    is_rare = {"float32", "int64"}.isdisjoint(dtypes_of(finding))
    is_unusual = "alias" in labels or labels.get("form") in EXTRA_FORMS
    is_varied = labels["variant"] != "plain"
    return not finding.silent, is_minor, is_rare, is_unusual, is_varied, bool(finding.case.sides)


def _is_about_one_spelling(finding: Record) -> bool:
    labels, found = finding.labels, kind(finding)
    if labels["form"] in _SPELLINGS and labels["variant"] == "plain":
        return True
    return found == MISSING_KEYWORD or (found == MISSING_API and not finding.case.sides)


def concerning(api: str, findings: Sequence[Record], every_spelling: bool = False) -> list[Record]:
    """Of an op's findings, those that bear on one of its APIs, or on `every_spelling` of it.

    Views, NaN and most dtypes are tried in one spelling only, so the others inherit what they show.
    """
    name = api.removeprefix("Tensor.").rstrip("_")
    own = [each for each in findings if api in each.labels["apis"].split()]
    causes = {each.labels["cause"] for each in own}
    inherited = [
        each
        for each in findings
        if each.labels["cause"] not in causes
        and each.labels.get("alias", name) == name
        and (every_spelling or not _is_about_one_spelling(each))
    ]
    return sorted([*own, *inherited], key=rank)
