"""Starts every process that needs our code in an interpreter that may not have it installed.

    python boot.py cases FRAMEWORK ROUTE DEVICE MEMORY [SOCKET]    a worker that runs cases
    python boot.py calls [PATH_ENTRY...]                           a worker that calls functions

A spawned child of a run executes this file too, with the global `parents_tree`.
"""

import importlib
import os
import sys
import types


def load(name: str) -> types.ModuleType:
    """Imports a module of this folder, with our package mounted as `_compatkit`.

    That runs no `compatkit/__init__.py`, and our module names cannot shadow the user's.
    """
    if "_compatkit" not in sys.modules:
        here = os.path.dirname(os.path.abspath(__file__))
        sys.path[:] = [
            entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)
        ]
        package = sys.modules["_compatkit"] = types.ModuleType("_compatkit")
        package.__path__ = [os.path.dirname(here)]
    return importlib.import_module(f"_compatkit.worker.{name}")


if "parents_tree" in globals():
    load("files").FILES.join(globals()["parents_tree"])
elif __name__ == "__main__" and sys.argv[1] == "calls":
    load("functions").main(*sys.argv[2:])
elif __name__ == "__main__":
    load("files").FILES.install()  # before any package can keep one of Python's file functions
    load("serve").main(*sys.argv[2:])
