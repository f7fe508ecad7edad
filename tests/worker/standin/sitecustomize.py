"""With this folder on PYTHONPATH, a `torch@gpu` worker runs on the stand-in device."""

import importlib
import sys

if sys.orig_argv[2:6] == ["cases", "torch", "", "gpu"]:
    import_module = importlib.import_module

    def with_stand_in(name, package=None):
        module = import_module(name, package)
        if name == ".adapters.torch":
            importlib.import_module = import_module
            import_module("standin_device").install(import_module(f"{name}_device", package))
        return module

    importlib.import_module = with_stand_in
