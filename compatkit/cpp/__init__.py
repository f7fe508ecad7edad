"""C++ cells: one ATen function body, built against each framework's wheel and compared.

`cell` cuts up the text, `toolchain` finds the compiler and the wheel, `build` makes a shared
library and keeps it in the `cache`, and `compare` has `worker/probes/cpp.py` load and call it.
`gtest` does the same for a file of tests, which `suite` builds.
"""

from .cache import clear_cpp_cache
from .compare import compare_cpp, compare_cpp_many
from .gtest import compare_gtest

__all__ = ["clear_cpp_cache", "compare_cpp", "compare_cpp_many", "compare_gtest"]
