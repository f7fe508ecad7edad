"""Entry point of a worker process: `python boot.py FRAMEWORK ROUTE DEVICE MEMORY [SOCKET]`."""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    # This folder's module names must not shadow the user's, so it is mounted as a package.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    package = sys.modules["_compatkit_worker"] = types.ModuleType("_compatkit_worker")
    package.__path__ = [here]
    importlib.import_module("_compatkit_worker.files").FILES.install()
    importlib.import_module("_compatkit_worker.serve").main(*sys.argv[1:])
