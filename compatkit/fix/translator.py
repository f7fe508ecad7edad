"""Asks PaConvert what it would write for a call. It runs in a process of its own."""

from __future__ import annotations

import ast
import atexit
import contextlib
import functools
import os
from collections.abc import Sequence

from ..running.parallel import Died, Remote


def _converted(form: str) -> str | None:
    """None unless it is one expression: its other lines would have to be placed, and could not
    stand in a lambda or a comprehension."""
    from paconvert.converter import Converter
    from paconvert.utils import UtilsFileHelper

    UtilsFileHelper(os.devnull)
    tree = ast.parse(f"import torch\nresult = {form}")
    with contextlib.suppress(Exception):
        converter = Converter(log_dir="disable")
        converter.transfer_node(tree, "call.py")
        (statement,) = (each for each in tree.body if not isinstance(each, ast.Import))
        text = ast.unparse(statement.value)  # type: ignore[attr-defined]
        if converter.success_api_count == converter.torch_api_count and "torch" not in text:
            return ast.unparse(ast.parse(text))
    return None


def convert_all(forms: Sequence[str]) -> list[str | None]:
    return list(map(_converted, forms))


@functools.cache
def _process(pid: int) -> Remote:
    """By process id, as a fork must not share its parent's pipes."""
    remote = Remote()
    atexit.register(remote.close)
    return remote


def convert(forms: Sequence[str]) -> list[str | None]:
    with contextlib.suppress(Died):
        return _process(os.getpid()).call(__name__, "convert_all", list(forms)) if forms else []
    return [None] * len(forms)
