"""Makes findings: a reason code with plain data, and no words.

The data are stored in results files, so they are small and fit JSON: names, numbers, shapes, and
lists of those. `views.reasons.worded` adds the sentences once a record has left the judge.
"""

from __future__ import annotations

from typing import Any

from ..core.messages import Error
from ..core.outcome import Difference, Doubt, Remark

MAX_EXCERPT = 200
"""How many characters of a text, or keys of a dict, a finding keeps."""


def difference(aspect: str, reason: str, path: str = "", **data: Any) -> Difference:
    """Makes a difference, or a note, about the value at `path`."""
    return Difference(aspect, path=path, reason=reason, data=data)


def doubt(reason: str, **data: Any) -> Doubt:
    """Makes a finding that something could not be checked."""
    return Doubt.unworded(reason, data)


def remark(reason: str, **data: Any) -> Remark:
    """Makes a remark on what a verdict rests on."""
    return Remark.unworded(reason, data)


def error_data(error: Error) -> dict[str, str]:
    """Gives the part of an error that a finding keeps."""
    return {"type": error["type"], "message": error["message"]}
