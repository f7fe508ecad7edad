"""Entry point of a worker process: `python boot.py FRAMEWORK ROUTE DEVICE MEMORY [SOCKET]`."""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    # This folder's module names must not shadow the user's, so it is mounted as a package.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    package = sys.modules["_compatkit"] = types.ModuleType("_compatkit")
    package.__path__ = [os.path.dirname(here)]
    importlib.import_module("_compatkit.worker.files").FILES.install()
    importlib.import_module("_compatkit.worker.serve").main(*sys.argv[1:])
