"""`audit`: runs a program on real torch, and checks each of its calls on Paddle.

`recording/` writes the calls into a `log`, `replay` runs them, and `report` shows the result. Only
`recording/` needs torch, and it is imported by the process that runs the program.
"""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from ..core.case import Case
from ..core.errors import UsageError
from ..core.targets import DEFAULT, Targets
from ..preparing.make import make_case
from ..preparing.sources import Code
from ..running.pool import source
from .log import Log
from .process import Program, recorded
from .report import Audit


def audit(
    code: Code | None = None,
    args: Sequence[str] = (),
    *,
    module: str | None = None,
    namespace: dict[str, Any] | None = None,
    keep_files: bool = False,
    repeats: int | str = 2,
    targets: Targets = DEFAULT,
    rtol: float | None = None,
    atol: float | None = None,
    strict: bool = False,
    timeout: float = 20,
) -> Audit | contextlib.AbstractContextManager[Audit]:
    """Finds every call that will differ on Paddle. Without code, use `with audit() as found:`.

    Args:
        code: Text, or the `Path` of a script or notebook. It runs once, in a process of its own.
        args: The command line's arguments for a script or module.
        module: Run this as `python -m` would, in place of `code`.
        namespace: The variables that text reads and sets. It then runs in this process, and
            writes its files for real, as a `with` block does.
        keep_files: Let the program write its files for real. By default they are discarded.
        repeats: How many like calls on one line to check, or "all". Four times as many are checked
            if their sizes differ, and always one with a new dtype, layout, NaN or infinity.
        targets, rtol, atol, strict, timeout: As for `compare`, for each call.
    """
    template = make_case("None", targets, rtol=rtol, atol=atol, strict=strict, timeout=timeout)
    if template.targets[0].framework != "torch" or "numpy" in (
        t.framework for t in template.targets
    ):
        raise UsageError("an audit needs torch as its first target, and cannot take numpy")
    if repeats != "all" and (type(repeats) is not int or repeats < 1):
        raise UsageError(f'repeats must be a whole number, 1 or more, or "all", not {repeats!r}')
    if code is not None and module is not None:
        raise UsageError("give code or module=, not both")
    if isinstance(args, str) or (args and not (module or isinstance(code, os.PathLike))):
        raise UsageError("args is a list of strings, for the Path of a script or for module=")
    if not isinstance(code, (str, bytes, os.PathLike, type(None))):
        raise UsageError(
            f"audit takes text or a Path, not a {type(code).__name__}. "
            "For live objects, call them inside `with ck.audit() as found:`."
        )
    if namespace is not None and (module is not None or isinstance(code, os.PathLike)):
        raise UsageError("a script, notebook or module runs in its own process, without namespace=")
    for target in template.targets:  # they load while torch does, and while the program runs
        source(target).prepare()
    most = math.inf if repeats == "all" else int(repeats)
    args = list(map(str, args))
    from .replay import check  # the process that only records has no use for it

    if module is not None or (code is not None and namespace is None):
        with recorded(Program(code, module, args, most, keep_files)) as log:
            return check(log, template, Audit())
    if code is None:
        return _block(template, most)
    from .recording import program

    log = Log()
    program.record(program.of_code(code, args, namespace, log), log, most)
    return check(log, template, Audit())


@contextlib.contextmanager
def _block(template: Case, repeats: float) -> Iterator[Audit]:
    """Records the calls of a `with` block, and checks them when it ends."""
    from .recording.watching import note_stop, watching
    from .replay import check

    found, log = Audit(), Log()
    with contextlib.ExitStack() as at_end, watching(log, repeats, block=sys._getframe(2)):
        at_end.callback(check, log, template, found)
        try:
            yield found
        except BaseException as error:
            note_stop(log, error)
            raise
