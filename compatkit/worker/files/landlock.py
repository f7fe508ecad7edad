"""Has the Linux kernel refuse this process, and all that it starts, any write outside some folders.

Landlock needs no privilege. It came with Linux 5.13; see landlock(7).
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_WRITE_FILE, _MAKE_OR_REMOVE, _MOVE, _TRUNCATE = 1 << 1, 0b111111111 << 4, 1 << 13, 1 << 14
LIBC = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
"""The C library, loaded once, as that takes longer than a small case."""


def version() -> int:
    """Returns the kernel's version of Landlock, or 0 if there is none."""
    if sys.platform != "linux" or os.environ.get("COMPATKIT_LANDLOCK") == "0":
        return 0
    asked: int = LIBC.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)
    return max(asked, 0)


def allow_only(folders: list[str]) -> bool:
    """Forbids this process every write but to these folders, shared memory and devices.

    Returns False, having changed nothing, where there is no Landlock.
    """
    if sys.platform != "linux" or not (level := version()):
        return False
    write = _WRITE_FILE | (_TRUNCATE if level >= 3 else 0)
    change = write | _MAKE_OR_REMOVE | (_MOVE if level >= 2 else 0)
    ruleset = LIBC.syscall(_CREATE_RULESET, struct.pack("Q", change), ctypes.c_size_t(8), 0)
    allowed = {"/dev": write, "/proc": write, "/dev/shm": change, **dict.fromkeys(folders, change)}
    for folder in filter(os.path.isdir, allowed):
        opened = os.open(folder, os.O_PATH)
        rule = struct.pack("=Qi", allowed[folder], opened)
        LIBC.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        os.close(opened)
    LIBC.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    is_restricted: bool = LIBC.syscall(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_restricted
