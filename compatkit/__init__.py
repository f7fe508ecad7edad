"""See where PyTorch and PaddlePaddle differ. Start with `compare`, or `%load_ext compatkit`.

Each name is imported on first use, so importing this package loads no framework, widget or pandas.
"""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "comparison": ("Comparison", "assert_same", "compare"),
    "model.errors": ("UsageError", "VerdictError"),
    "model.observation": ("Observation",),
    "model.targets": ("Target",),
    "results": ("Results", "compare_many", "load"),
    "running.workers": ("shutdown",),
    "tools.atlas": ("atlas", "known"),
    "tools.axes": ("DEVICES", "DTYPES", "Expr", "LAYOUTS", "SHAPES", "SPECIAL_VALUES"),
    "tools.changes": ("changes",),
    "tools.cpp": ("clear_cpp_cache", "compare_cpp", "compare_cpp_many"),
    "tools.search": ("search", "tensors"),
    "tools.origins": ("origins",),
    "tools.sweep": ("sweep",),
    "tools.trace": ("trace",),
    "widgets.explorer": ("explore", "playground"),
    "widgets.teaching": ("exercise", "quiz"),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'compatkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOME_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: Any) -> None:
    importlib.import_module(".magics", __name__).register(shell)
