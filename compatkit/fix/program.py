"""Gathers all that a case runs of the user's: the snippet, a notebook's definitions, and files."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import inspect
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..core.case import Case
from ..core.inputs import nodes_in
from ..core.messages import InputNode, Inputs, InputStep
from ..core.syntax import hoist_futures, parse
from ..views.source import input_lines
from ..worker.rebuild import _Rebuild

_MAX_FILES = 200
_MARK = "  # rebuilds an input"


def _is_code(node: InputNode, has_code_steps: bool) -> bool:
    """Whether an input is one that the port must hold as source, and not take as data."""
    if not has_code_steps:
        return bool(node["kind"] == "module")
    return any(each["kind"] in ("module", "built") for each in nodes_in([node]))


def flattened(case: Case) -> tuple[Case, int]:
    """The case with the code among its inputs written above the snippet, and the lines added."""
    inputs = case.inputs
    if not inputs:
        return case, 0
    steps, storages = inputs.get("steps", []), inputs["storages"]
    has_code = any(step["kind"] != "data" for step in steps)
    moved = {name: node for name, node in inputs["values"].items() if _is_code(node, has_code)}
    if not moved:
        return case, 0
    kept = {name: node for name, node in inputs["values"].items() if name not in moved}
    if has_a_model(case):
        given = (pair for step in steps for pair in step["values"].items())
        kept |= {name: node for name, node in given if node["kind"] == "tensor"}
        has_own_class = any(".__class__ = " in step["code"] for step in steps)
        steps = [_without_numbers(step, has_own_class) for step in steps]
    above = Inputs(values=moved, storages=storages, steps=steps if has_code else [])
    rest = Inputs(values=kept, storages=storages, steps=[] if has_code else steps)
    futures, code = hoist_futures(case.code)
    text = "\n".join([*futures, *input_lines(above, "torch"), code])
    return case.replace(code=text, inputs=rest), text.count("\n") - case.code.count("\n")


def machinery_in(text: str) -> range:
    """The lines of the class that loads a live model's weights."""
    before, found, _ = text.partition(inspect.getsource(_Rebuild))
    start = before.count("\n") + 1
    return range(start, start + found.count("\n"))


def _imported(text: str, folder: Path, roots: list[Path]) -> Iterator[Path]:
    """The files under `roots` that `text` imports. Its relative imports start at `folder`."""
    for node in ast.walk(parse(text) or ast.Pass()):
        names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        homes = roots
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{each.name}".strip(".") for each in node.names]
            homes = [folder, *folder.parents][node.level - 1 :][:1] if node.level else roots
        for parts in (name.split(".") for name in names):
            for home in homes if parts[0] not in ("torch", "paddle", "numpy") else ():
                for end in range(1, len(parts) + 1):
                    path = home.joinpath(*parts[:end])
                    yield from filter(Path.is_file, [path / "__init__.py", Path(f"{path}.py")])


def roots_of(case: Case) -> list[Path]:
    """Where the code finds the user's modules."""
    return [*([Path(case.path).parent] if case.path else []), Path.cwd()]


def own_files(case: Case) -> dict[str, str]:
    """By path, the text of each module that the code imports from beside it, however indirectly."""
    roots, found = roots_of(case), dict[str, str]()
    waiting = [*_imported(case.code, roots[0], roots)]
    while waiting and len(found) < _MAX_FILES:
        if (name := os.path.abspath(path := waiting.pop())) not in (*found, case.path):
            with contextlib.suppress(OSError, SyntaxError, UnicodeError):  # nor can Python read it
                found[name] = importlib.util.decode_source(path.read_bytes())
                waiting += _imported(found[name], path.parent, roots)
    return {name: text for name, text in found.items() if parse(text)}


def _without_numbers(step: InputStep, hides_all: bool) -> InputStep:
    """A step that rebuilds a live model. Its tensors stay inputs, and its line gets `_MARK`."""
    tensors = [name for name, node in step["values"].items() if node["kind"] == "tensor"]
    code = re.sub(
        r"\b_given\d+", lambda m: f"{m[0]}.clone()" if m[0] in tensors else m[0], step["code"]
    )
    if step["kind"] in ("data", "layer") and (
        hides_all or re.search(r"_Rebuild|_given|\.training = True", code)
    ):
        code = "\n".join(line + _MARK for line in code.split("\n"))
    values = {name: node for name, node in step["values"].items() if name not in tensors}
    return {**step, "code": code, "values": values}


def has_a_model(case: Case) -> bool:
    """Whether a live model is among the inputs."""
    return any(
        step["kind"] == "layer" for step in (case.inputs.get("steps", []) if case.inputs else ())
    )


def rebuilding_lines(text: str) -> set[int]:
    """The lines that rebuild a live model with its weights. A port shows the model's class."""
    lines = enumerate(text.split("\n"), 1)
    return {*machinery_in(text), *(at for at, line in lines if line.endswith(_MARK))}


def without_rebuilding(text: str) -> str:
    hidden = rebuilding_lines(text)
    kept = "\n".join(line for at, line in enumerate(text.split("\n"), 1) if at not in hidden)
    return re.sub(r"\n{4,}", "\n\n\n", kept).lstrip("\n") if hidden else text
