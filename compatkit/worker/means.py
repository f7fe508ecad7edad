"""What compiled code could do to its process. This decides no verdict, only who runs next."""

from __future__ import annotations

import dis
import functools
import re
import types
from typing import NamedTuple

from .program import nested

_WRITES = (dis.opmap["STORE_ATTR"], dis.opmap["DELETE_ATTR"])
_IMPORT = dis.opmap["IMPORT_NAME"]
_WRITERS = {"setattr", "delattr", "vars", "__dict__", "__setattr__", "__globals__", "exec", "patch"}
_SETTING = re.compile(
    r"_*(set|enable|disable|register|enter)_(?!buffer|param|value|state_dict|hook|seed$|$)\w*"
    r"|__(kw)?defaults__|__code__|__future__|backends|library|import_module"
)
"""The names behind which a framework keeps a switch or a register that no copy would show."""


class Means(NamedTuple):
    writes: bool
    """Whether it may set an attribute of anything but `self`."""
    switches: bool
    imports: frozenset[str]


@functools.lru_cache(2048)
def means(code: types.CodeType) -> Means:
    writes, imports, names = False, set[str](), set[str]()
    for each in nested(code):
        names.update(each.co_names)
        if any(op in each.co_code[::2] for op in (*_WRITES, _IMPORT)):
            steps = list(dis.get_instructions(each))
            imports.update(step.argval for step in steps if step.opcode == _IMPORT)
            writes |= any(b.opcode in _WRITES and not _is_self(a) for a, b in zip(steps, steps[1:]))
    switches = any(map(_SETTING.fullmatch, names - imports))
    return Means(writes or not names.isdisjoint(_WRITERS), switches, frozenset(imports))


def _is_self(load: dis.Instruction) -> bool:
    """From Python 3.13 on, one instruction may load two variables."""
    name = load.argval[-1] if load.opname == "LOAD_FAST_LOAD_FAST" else load.argval
    return load.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and name == "self"
