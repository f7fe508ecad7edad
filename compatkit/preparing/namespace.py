"""The notebook's variables, as inputs for code that is typed into the notebook."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..core.case import Case
from ..core.errors import UsageError
from ..core.syntax import free_names
from ..core.targets import Targets
from .carry.variables import PREBOUND
from .inputs import NotebookInputs, pack
from .make import make_case
from .snippets import clean
from .sources import Code


def _can_send(name: str, value: Any) -> bool:
    try:
        pack({name: value})
    except UsageError:
        return False
    return True


def notebook_inputs(
    namespace: dict[str, Any], codes: Iterable[str], without: Collection[str] = ()
) -> NotebookInputs:
    """The notebook's variables that the code reads, other than those named in `without`."""
    inputs = NotebookInputs({}, namespace)
    for code in codes:
        for name, rebound in free_names(clean(code)).items():
            is_hidden = name in PREBOUND or name in without or name.startswith("__")
            given = name in namespace and not is_hidden
            # A name that the cell binds itself, such as a loop's, may be anything out here.
            if given and (not rebound or _can_send(name, namespace[name])):
                inputs[name] = namespace[name]
    return inputs


def notebook_case(
    code: Code,
    targets: Targets,
    axes: Iterable[str] = (),
    inputs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Case:
    """`make_case`, for a snippet that also sees the variables of the notebook, if one is running.

    `inputs` and `axes`, the names that the caller will assign, win over a variable. Code that is
    read from a file sees no variable.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not shell or isinstance(code, os.PathLike) or not isinstance(inputs, Mapping | None):
        return make_case(code, targets, inputs=inputs, **options)
    case, given = make_case(code, targets, **options), inputs or {}
    codes = [case.code, *case.sides.values()]
    variables = notebook_inputs(shell.user_ns, codes, without={*axes, *given})
    variables.update(given)
    return case.replace(inputs=pack(variables, codes=codes))
