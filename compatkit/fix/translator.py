"""Asks PaConvert what it would write for a call. It runs in a process of its own."""

from __future__ import annotations

import ast
import contextlib
import os
from collections.abc import Sequence

from ..running.functions import Died, call


def _converted(form: str) -> str | None:
    """PaConvert's text for a call, if it is one expression, which can stand where the call did."""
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


def convert(forms: Sequence[str]) -> list[str | None]:
    """PaConvert's text for each call, or None where it has none."""
    with contextlib.suppress(Died):
        return call(__name__, "convert_all", list(forms)) if forms else []
    return [None] * len(forms)
