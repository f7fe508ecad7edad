"""C++ cells: one ATen function body, built against each framework's wheel and compared.

`cell` cuts up the text, `toolchain` finds the compiler and the wheel, `build` makes a shared
library and keeps it in the `cache`, and `compare` has `probes/library.py` load and call it.
`gtest` does the same for a file of tests, which `suite` builds.
"""
