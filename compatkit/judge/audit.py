"""The rules of an audit, which replays each call of a program by itself.

A replay is judged like any other snippet. These rules say what its record proves about the
program, and they give a `Reason` for whatever stays unchecked. `auditing/sentences.py` words those.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from ..core.messages import Error
from ..core.outcome import together
from ..core.record import Record


class Reason(NamedTuple):
    """Why a call went unchecked."""

    code: str
    about: Any = ""
    """What its sentence names: a string, or a tuple of them."""


class Setup(NamedTuple):
    """The lines with which a replay starts, before it gets to the call."""

    builds: int = 0
    """How many of them build a layer, an optimiser or the like."""
    loads_weights: bool = False
    """Whether the next one gives that layer the program's weights."""


FINDING: Literal["finding"] = "finding"
Ruling = Literal["finding"] | Reason | None
"""What a record makes of a call: a finding, a call that stays unchecked, or nothing to report."""

_NO_VALUES = {"name-only", "housekeeping", "meta"}
"""The reasons for skipping a call that computes no values."""
_NOTES = ("alias", "init")
"""The notes that an audit lists, as they may matter once calls are put together."""


def verdict(of_calls: Iterable[str], unchecked: int, was_stopped: bool) -> str:
    """An audit's verdict. Calls that went unchecked or were never reached might differ."""
    if unchecked or was_stopped:
        return together([*of_calls, "inconclusive"])
    return together(of_calls)


def rules_out_same(reason: Reason) -> bool:
    """Whether a call that was skipped for this reason might give other values."""
    return reason.code not in _NO_VALUES


def is_worth_a_note(aspect: str) -> bool:
    """Whether to list a call that agrees but for a note of this aspect."""
    return aspect in _NOTES


def _candidates_error(record: Record) -> Error | None:
    """The first that has a line in the replay's own code, and not in a conversion of it."""
    errors = (seen.error for seen in record.observations[1:] if not seen.code)
    return next((error for error in errors if error and error["line"]), None)


def _line_of_error(record: Record) -> int:
    error = _candidates_error(record)
    return (error["line"] or 0) if error else 0


def fails_to_build(record: Record, setup: Setup) -> bool:
    """Whether a candidate raised in the constructor, which then is what differs."""
    return 0 < _line_of_error(record) <= setup.builds


def why_unusable(record: Record, setup: Setup, raised: bool = False) -> Reason | None:
    """Why the record is about the replay, and not about the call. `raised` is the real call's."""
    if (error := record.observations[0].error) and not raised:
        return Reason("fails-on-torch", (error["type"], error["message"]))
    if setup.loads_weights and _line_of_error(record) == setup.builds + 1:
        return Reason("no-place-for-weights")
    return None


def gets_further(first: Record, renamed: Record, setup: Setup) -> bool:
    """Whether a call that Paddle lacks shows anything new when it has Paddle's names."""
    before, after = _candidates_error(first), _candidates_error(renamed)
    if "missing" not in renamed.aspects or not (before and after):
        return True
    if fails_to_build(first, setup):
        return not fails_to_build(renamed, setup)
    return (before["line"], before["type"]) != (after["line"], after["type"])


def on_a_write(record: Record, is_read: bool) -> Ruling:
    """Rules on a write, as the other names and views for its tensor see it.

    If they miss it, that only proves a difference where the program went on to read one. An error
    on Paddle is left to the replays of the write and of the views themselves.
    """
    if record.observations[0].error or record.verdict == "inconclusive":
        return Reason("unread-write")
    if not record.silent:
        return None
    return FINDING if is_read else Reason("unread-write")


def on_an_attribute(record: Record, setup: Setup, doubt: Reason | None) -> Ruling:
    """Rules on an attribute that was read from a like object.

    With a `doubt`, a difference proves nothing, as when the program only asked with `hasattr`.
    """
    error = record.observations[0].error
    is_programs_own = error and error["type"] == "AttributeError"
    if record.verdict == "same" or is_programs_own:
        return None
    return why_unusable(record, setup) or doubt or FINDING


def is_absent(lookup: Record) -> bool:
    """Whether the record of a name's lookup shows that Paddle lacks the name."""
    return lookup.aspects == ["missing"]


def on_a_name(lookup: Record, is_needed: bool) -> Ruling:
    """Rules on a name that the program read. `is_needed` says that it would stop without it."""
    if lookup.verdict == "same":
        return None
    return FINDING if is_needed and is_absent(lookup) else Reason("lacks-names")
