"""Python's operators, by the names of their special methods: "add" stands for `__add__`."""

from __future__ import annotations

ARITHMETIC = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "matmul": "@", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
}  # fmt: skip
"""Each also has a reflected method, such as `__radd__`, and one in place, such as `__iadd__`."""
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNARY = {"neg": "-", "pos": "+", "invert": "~"}

SIGN_OF = {**ARITHMETIC, **COMPARISONS, **UNARY}
NAME_OF = {sign: name for name, sign in {**UNARY, **ARITHMETIC, **COMPARISONS}.items()}
"""By sign. `+` and `-` are the binary ones."""

SPECIAL_METHOD_OF = {
    "div": "truediv", "true_divide": "truediv", "rdiv": "rtruediv", "floor_divide": "floordiv",
    "remainder": "mod", "positive": "pos", "bitwise_not": "invert",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
    "bitwise_left_shift": "lshift", "bitwise_right_shift": "rshift",
}  # fmt: skip
"""By torch's name for an op, where that is not its special method's."""

SPECIAL_METHODS = (
    *(f"__{form}{name}__" for name in ARITHMETIC for form in ("", "r", "i")),
    *(f"__{name}__" for name in (*COMPARISONS, *UNARY)),
    "__getitem__", "__setitem__", "__abs__", "__bool__", "__int__", "__float__", "__len__",
)  # fmt: skip
"""Those through which operators and built-in functions compute on a tensor."""
