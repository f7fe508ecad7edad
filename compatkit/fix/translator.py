"""Asks PaConvert what it would write for a call. It runs in a process of its own."""

from __future__ import annotations

import ast
import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..running.functions import Died, call


class Converted(NamedTuple):
    """One expression, which can stand where the call did."""

    text: str
    defines: tuple[tuple[str, str], ...]
    """The name and source of each function or import that it needs."""


def _definitions(source: str) -> Iterator[tuple[str, str]]:
    """Raises ValueError if PaConvert's helpers do more than define names, as by patching Paddle."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            yield from ((a.asname or a.name, f"import {ast.unparse(a)}") for a in node.names)
        elif isinstance(node, ast.FunctionDef):
            yield node.name, ast.unparse(node)
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            yield node.targets[0].id, ast.unparse(node)
        else:
            raise ValueError(ast.unparse(node))


def _converted(form: str) -> Converted | None:
    from paconvert.converter import Converter
    from paconvert.utils import UtilsFileHelper

    helpers = UtilsFileHelper(os.devnull).code_map
    helpers.clear()
    tree = ast.parse(f"import torch\nresult = {form}")
    with contextlib.suppress(Exception):
        converter = Converter(log_dir="disable")
        converter.transfer_node(tree, "call.py")
        statement: Any
        (statement,) = (each for each in tree.body if not isinstance(each, ast.Import))
        text = ast.unparse(ast.parse(ast.unparse(statement.value).strip(), mode="eval"))
        if converter.success_api_count == converter.torch_api_count and "torch" not in text:
            return Converted(text, tuple(_definitions("\n".join(helpers.values()))))
    return None


def convert_all(forms: Sequence[str]) -> list[Converted | None]:
    return list(map(_converted, forms))


def convert(forms: Sequence[str]) -> list[Converted | None]:
    """PaConvert's text for each call, or None where it has none."""
    with contextlib.suppress(Died):
        return call(__name__, "convert_all", list(forms)) if forms else []
    return [None] * len(forms)
