"""See where PyTorch and PaddlePaddle differ. Start with `compare`, or `%load_ext compatkit`.

Each name is imported on first use, so importing this package loads no framework, widget or pandas.
"""

from __future__ import annotations

import importlib
import sys
import types
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "comparison": ("Comparison", "assert_same", "compare"),
    "core.errors": ("UsageError", "VerdictError"),
    "core.observation": ("Observation",),
    "core.targets": ("Target",),
    "loading": ("load",),
    "results": ("Results", "compare_many"),
    "running.pool": ("shutdown",),
    "atlas.findings": ("known",),
    "atlas.plan": ("atlas_cases",),
    "atlas.whole": ("atlas",),
    "auditing": ("audit",),
    "course.catalogues": ("translated",),
    "course.files": ("SOLUTIONS",),
    "course.cheat_sheet": ("cheat_sheet",),
    "cpp.cache": ("clear_cpp_cache",),
    "cpp.compare": ("compare_cpp", "compare_cpp_many"),
    "cpp.gtest": ("compare_gtest",),
    "explore.axes": ("DEVICES", "DTYPES", "Expr", "LAYOUTS", "SHAPES", "SPECIAL_VALUES"),
    "explore.changes": ("changes",),
    "explore.explorer": ("explore", "playground"),
    "explore.memory": ("memory",),
    "explore.origins": ("origins",),
    "explore.plot": ("plot",),
    "explore.search": ("search",),
    "explore.slices": ("slices",),
    "explore.strategies": ("tensors",),
    "explore.sweep": ("sweep",),
    "models.captures": ("capture",),
    "models.check": ("compare_models",),
    "models.weights": ("convert_weights",),
    "project.porter": ("port",),
    "teaching.exercise": ("exercise",),
    "teaching.quiz": ("quiz",),
    "trace.run": ("trace",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


class _Package(types.ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the folder `trace` must not hide the function `trace`, nor `atlas` its own."""
        if not (name in _HOME_OF and isinstance(value, types.ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'compatkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOME_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: Any) -> None:
    importlib.import_module(".magics", __name__).register(shell)
