"""Finds the compiler and a target's wheel, and knows the flags that build against it."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from ..core.targets import Target
from ..running.workers import Unavailable
from . import cache

_OURS = Path(__file__).parent
_COMPAT = "include/paddle/phi/api/include/compat"
_INCLUDES = {
    "torch": ("include", "include/torch/csrc/api/include"),
    "paddle": ("include", "include/third_party", _COMPAT, f"{_COMPAT}/torch/csrc/api/include"),
}
_LIBRARIES = {
    "torch": ("lib/libtorch_python.so", "lib/libtorch_cpu.so", "lib/libc10.so"),
    "paddle": ("base/libpaddle.so", "libs/libphi_core.so", "libs/libphi.so", "libs/libcommon.so"),
}
_FLAGS = (
    "-std=c++20",  # for both, so that a feature of the language is never "missing" on one side
    "-fPIC", "-fvisibility=hidden", "-g1", "-w", "-fdiagnostics-color=never",
    "-ftrack-macro-expansion=0",  # an error inside a macro is reported at the user's line
    "-ftoplevel-reorder", "--param=ggc-min-heapsize=1000000",  # these only save time
)  # fmt: skip
_GOLD = "-fuse-ld=gold"
"""It links twice as fast."""
_ENVIRONMENT = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX")
_PROBE = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import ctypes, importlib.util, os, sysconfig
print(os.path.dirname(importlib.util.find_spec(sys.argv[1]).origin))
print(sysconfig.get_paths()["include"])
ctypes.CDLL("libstdc++.so.6")
mapped = next(line for line in open("/proc/self/maps") if "/libstdc++." in line)
print(mapped[mapped.index("/") :].rstrip())
"""
_INSTALL = "install g++ 11 or later (apt install g++, or conda install gxx), or name one in CXX"


@dataclass(frozen=True)
class Toolchain:
    """The compiler, with the flags and libraries that build against one target."""

    root: str
    """The framework's package folder."""
    compile: tuple[str, ...]
    libraries: tuple[str, ...]
    runtime: str
    """The libstdc++ that the target's interpreter loads."""
    compiler: tuple[str, ...]
    prelude: str
    """The text of the header that is precompiled."""
    key: str
    """Changes with the compiler, the flags, the headers, the wheel and our own C++."""

    @property
    def link(self) -> tuple[str, ...]:
        """What follows the compiler's name and the file to link."""
        gold = [_GOLD] if _links_with_gold(self.compiler, shutil.which("ld.gold")) else []
        wrap = "-Wl,--wrap=__gxx_personality_v0"  # see cell.h
        # libstdc++ comes first, as the frameworks have copies of some of its functions.
        return "-shared", *self._standard_library(), *self.libraries, wrap, *gold

    def _standard_library(self) -> list[str]:
        """What a newer compiler needs beyond the interpreter's libstdc++ is linked in."""
        if not self._is_newer:
            return ["-lstdc++"]
        return [self.runtime, "-static-libstdc++", "-Wl,--exclude-libs,libstdc++.a"]

    @property
    def _is_newer(self) -> bool:
        """Whether the compiler's libstdc++ is newer than the interpreter's."""
        own = _ask((*self.compiler, "-print-file-name=libstdc++.so"), None).strip()
        return _version(own) > _version(self.runtime)

    def program(self, name: str) -> str:
        """One of binutils: the compiler's own, if it has one, as conda's does."""
        asked = (*self.compiler, f"-print-prog-name={name}")
        if not (path := shutil.which(_ask(asked, None).strip())):
            raise Unavailable(f"{name} was not found; install binutils")
        return path

    @property
    def gtest(self) -> str:
        """googletest's library. Raises Unavailable without it."""
        for name in ("libgtest.a", "libgtest.so"):
            asked = (*self.compiler, f"-print-file-name={name}")
            if os.path.isabs(path := _ask(asked, time.time()).strip()):
                if name.endswith(".so") and self._is_newer:
                    raise Unavailable(
                        f"{os.path.normpath(path)} needs a newer libstdc++ than this Python loads; "
                        "use the Python of the compiler's environment, or name another g++ in CXX"
                    )
                return path
        raise Unavailable(
            "assertions need googletest (apt install libgtest-dev, or conda install gtest)"
        )


def compiler() -> tuple[str, ...]:
    """The compiler's command. Raises Unavailable without one."""
    if sys.platform != "linux":
        raise Unavailable("C++ cells need Linux")
    given = os.environ.get("CXX", "").strip() or "g++"
    try:
        name, *arguments = [given] if shutil.which(given) else shlex.split(given)
    except ValueError:
        name, arguments = given, []
    if not (path := shutil.which(name)):
        raise Unavailable(f"no C++ compiler ({name} was not found); {_INSTALL}")
    return os.path.abspath(path), *arguments


@functools.cache
def _ask(command: tuple[str, ...], stamp: object) -> str:
    """A program's output, remembered for as long as `stamp` is the same and it succeeds."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60
    )
    return os.fsdecode(done.stdout)


@functools.cache
def _links_with_gold(command: tuple[str, ...], gold: str | None) -> bool:
    """It is tried, as the one on the path may belong to another compiler."""
    if not gold:
        return False
    with tempfile.TemporaryDirectory() as folder:
        trial = [*command, _GOLD, "-shared", "-xc++", "-", "-o", os.path.join(folder, "trial.so")]
        return subprocess.run(trial, input=b"", capture_output=True).returncode == 0


def _version(library: str) -> list[int]:
    return [int(part) for part in Path(library).resolve().name.split(".") if part.isdigit()]


def _stamp(path: Path | str) -> tuple[str, int, int]:
    status = os.stat(path)
    return os.fspath(path), status.st_size, status.st_mtime_ns


@functools.cache
def _has_new_abi(stamp: tuple[str, int, int]) -> bool:
    return b"__cxx11" in Path(stamp[0]).read_bytes()


def _headers(folder: Path) -> Path:
    """A checkout's root stands for its compatibility headers."""
    inside = folder / _COMPAT.removeprefix("include/")
    return inside if inside.is_dir() else folder


def find(target: Target) -> Toolchain:
    """The toolchain for a target, found without importing it. Raises Unavailable, with advice."""
    command, name = compiler(), target.framework
    try:
        version = _ask((*command, "--version"), _stamp(command[0]))
    except (OSError, subprocess.SubprocessError):
        raise Unavailable(f"the C++ compiler does not run; {_INSTALL}") from None
    try:
        probe = target.python or sys.executable, "-c", _PROBE, name
        *_, package, python_headers, runtime = _ask(
            probe, os.environ.get("PYTHONPATH")
        ).splitlines()
    except (OSError, ValueError, subprocess.SubprocessError):
        raise Unavailable(f"{name} is not installed in its interpreter") from None
    root = Path(package)
    libraries = [root / each for each in _LIBRARIES[name]]
    headers = root / (_COMPAT if name == "paddle" else "include")
    for path in (headers / "ATen/ATen.h", *libraries):
        if not path.exists():
            raise Unavailable(f"this {name} has no {path.name}, which C++ cells need")

    prelude = f"#include <with_{name}.h>\n"
    watched = [headers / "ATen/ATen.h", *libraries]
    own = [_headers(Path(each)) for each in target.include]
    watched += (path for each in own for path in sorted(each.rglob("*.h")))
    if name == "paddle":  # its ATen.h leaves out some operators, which are not missing for that
        operators = {path.name for each in (*own, headers) for path in each.glob("ATen/ops/*.h")}
        prelude += "".join(f"#include <ATen/ops/{each}>\n" for each in sorted(operators))
        watched += sorted(headers.rglob("*.h"))  # a contributor edits these in place
    flags = [*_FLAGS, f"-D_GLIBCXX_USE_CXX11_ABI={_has_new_abi(_stamp(libraries[-1])):d}"]
    ahead = (path for each in own for path in (each, each / "torch/csrc/api/include"))
    for each in (
        _OURS / "include",
        *ahead,
        *(root / each for each in _INCLUDES[name]),
        python_headers,
    ):
        flags += ["-isystem", str(each)]
    ours = [(_OURS / "include" / each).read_bytes() for each in (f"with_{name}.h", "cell.h")]
    environment = [os.environ.get(each) for each in _ENVIRONMENT]
    stamps = [_stamp(each) for each in (Path(command[0]), *watched)]
    key = cache.key(command, version, flags, runtime, prelude, ours, environment, stamps)
    return Toolchain(
        package, tuple(flags), tuple(map(str, libraries)), runtime, command, prelude, key
    )
