"""Decides whose fault it is when C++ code does not build: the framework's, or the code's own."""

from __future__ import annotations

from ..core.messages import Error
from ..core.observation import Observation

FORGOT_INCLUDE = "forgot-include"
"""The kind of a build error that a standard header would mend."""


def blame_build(
    seen: Observation, error: Error, is_reference: bool, builds_elsewhere: bool
) -> None:
    """Makes `seen` a run that raised the build's error, as `absent` or as `broken`.

    Text that builds on another side lacks something here, whatever the compiler calls it. Without
    that evidence, only a candidate is believed to lack a name.
    """
    if error["kind"] == FORGOT_INCLUDE:  # the other framework's headers just happen to bring it
        kind = "broken"
    elif builds_elsewhere:
        kind = "absent"
    else:
        kind = "broken" if is_reference else error["kind"]
    seen.status, seen.reason, seen.error = "raised", "", {**error, "kind": kind}
