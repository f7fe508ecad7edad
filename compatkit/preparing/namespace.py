"""The notebook's variables, as inputs for code that is typed into the notebook."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..core.errors import UsageError
from ..core.syntax import free_names
from .carry.variables import PREBOUND
from .inputs import NotebookInputs, pack
from .snippets import clean


def _can_send(name: str, value: Any) -> bool:
    try:
        pack({name: value})
    except UsageError:
        return False
    return True


def notebook_inputs(namespace: dict[str, Any], codes: Iterable[str]) -> NotebookInputs:
    """The notebook's variables that the code reads."""
    inputs = NotebookInputs({}, namespace)
    for code in codes:
        for name, rebound in free_names(clean(code)).items():
            given = name in namespace and name not in PREBOUND and not name.startswith("__")
            # A name that the cell binds itself, such as a loop's, may be anything out here.
            if given and (not rebound or _can_send(name, namespace[name])):
                inputs[name] = namespace[name]
    return inputs
