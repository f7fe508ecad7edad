"""Lists the folders in which libraries keep what they download or compile.

These are written for real, so that the work is done once. Only the library that owns a folder may
do so: what the user's code saves there is private, as anywhere else.
"""

from __future__ import annotations

import contextlib
import functools
import getpass
import os
import sys
import tempfile
import types
from typing import NamedTuple

_shared: dict[str, tuple[str, ...]] = {}
"""By folder, the modules that own it."""


class _Cache(NamedTuple):
    folder: str
    real: str
    """The same without links."""
    owners: tuple[str, ...]
    is_usual: bool


def _setting(name: str, *default: str) -> str:
    """Returns the folder that an environment variable names, or else the default."""
    return os.path.abspath(os.path.expanduser(os.environ.get(name) or os.path.join(*default)))


def _ended(folder: str) -> str:
    """Ends a folder's path with a separator, so that only what is in it starts the same."""
    return os.path.join(folder, "")


def compiled_kernels() -> str:
    """Returns torch's folder for compiled kernels, which is in the real temporary folder."""
    user = "user"
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return _setting("TORCHINDUCTOR_CACHE_DIR", tempfile.gettempdir(), f"torchinductor_{user}")


@functools.cache
def look_up() -> list[_Cache]:
    """Finds where the environment puts each cache. A server does so once for all its forks."""
    cache = _setting("XDG_CACHE_HOME", "~/.cache")
    hugging_face = _setting("HF_HOME", cache, "huggingface")
    hub = _setting("HF_HUB_CACHE", _setting("HUGGINGFACE_HUB_CACHE", hugging_face, "hub"))
    torch = _setting("TORCH_HOME", cache, "torch")
    paddle = ("paddle.utils.download", "paddle.dataset", "paddle.hapi.hub")
    usual = {
        hub: ("huggingface_hub",),
        _setting("HF_XET_CACHE", hugging_face, "xet"): ("huggingface_hub",),
        os.path.join(torch, "hub"): ("torch.hub",),
        os.path.expanduser("~/.cache/paddle"): paddle,
        compiled_kernels(): ("torch._inductor", "torch._dynamo", "torch._functorch", "triton"),
        _setting("MPLCONFIGDIR", cache, "matplotlib"): ("matplotlib.font_manager",),
    }
    others = {
        os.path.join(hugging_face, "modules"): ("transformers.dynamic_module_utils",),
        _setting("TORCH_EXTENSIONS_DIR", cache, "torch_extensions"): ("torch.utils.cpp_extension",),
        _setting("MODELSCOPE_CACHE", cache, "modelscope"): ("modelscope.hub",),
        _setting("PPNLP_HOME", "~/.paddlenlp"): ("paddlenlp.utils",),
        _setting("PADDLE_PDX_CACHE_HOME", "~/.paddlex"): ("paddlex",),
        os.path.join(cache, "clip"): ("clip", "open_clip"),
        os.path.join(cache, "whisper"): ("whisper",),
        os.path.expanduser("~/.matplotlib"): ("matplotlib.font_manager",),
        os.path.expanduser("~/.nv"): (),  # the CUDA driver's, which is native code
    }
    return [
        _Cache(_ended(folder), _ended(os.path.realpath(folder)), owners, folder in usual)
        for folder, owners in {**usual, **others}.items()
    ]


def share(cwd: str) -> list[str]:
    """Chooses the folders. The usual ones are made now, as a run cannot make them."""
    inside = _ended(cwd)
    for cache in look_up():
        if not os.path.isdir(cache.folder):
            if not cache.is_usual:
                continue
            with contextlib.suppress(OSError):
                os.makedirs(cache.folder)
        if not inside.startswith(cache.real):
            _shared[cache.folder] = _shared[cache.real] = cache.owners
    return list(_shared)


def add(folder: str) -> None:
    """Shares a folder of compatkit's own. This comes before the first run."""
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    _shared[_ended(folder)] = ("",)


def holds(path: str) -> bool:
    """Whether the path is in a shared folder."""
    return (path + os.sep).startswith(tuple(_shared))


def is_download(path: str) -> bool:
    """Whether the path is in a shared folder, and that folder's owner is asking for it."""
    if not holds(path):
        return False
    inside = path + os.sep
    owners = tuple(o for folder in _shared if inside.startswith(folder) for o in _shared[folder])
    frame: types.FrameType | None = sys._getframe()
    while frame and not str(frame.f_globals.get("__name__")).startswith(owners):
        frame = frame.f_back
    return frame is not None
