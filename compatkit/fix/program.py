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
from typing import Any

from ..core.case import Case
from ..core.messages import Inputs
from ..core.syntax import hoist_futures, parse
from ..views.source import input_lines
from ..worker.rebuild import _Rebuild

_MAX_FILES = 200


def _called(node: Any) -> str:
    value = getattr(node, "value", None)
    return ast.unparse(value.func) if isinstance(value, ast.Call) else ""


def _definitions(tree: ast.Module) -> list[Any]:
    """The statements that rebuild functions and classes, as `def` and `class`."""
    made: dict[str, Any] = {}
    kept: list[Any] = []
    for node in tree.body:
        call: Any = getattr(node, "value", None)
        target = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else ""
        if _called(node) == "_Rebuild.function":
            made[target] = ast.parse(call.args[3].value).body[0].body[-1].body[-1]
            kept += (
                made[target],
                ast.parse(f"{target} = {getattr(made[target], 'name', 0)}").body[0],
            )
        elif _called(node) == "_Rebuild.new_class" and not call.args[2].keys:
            made[target] = ast.parse(f"class {call.args[0].value}: pass").body[0]
            made[target].bases, made[target].keywords = call.args[1].elts, call.keywords
            kept += made[target], ast.parse(f"{target} = {made[target].name}").body[0]
        elif _called(node) == "setattr" and {*map(ast.unparse, call.args[::2])} <= made.keys():
            owner, method = (made[ast.unparse(each)] for each in call.args[::2])
            owner.body = [*(e for e in owner.body if not isinstance(e, ast.Pass)), method]
            at = kept.index(method)
            kept[at : at + 2] = []
            kept = [
                e for e in kept if not ast.unparse(e).startswith(f"{ast.unparse(call.args[2])}.")
            ]
        elif target.endswith(".__defaults__") and (name := target.partition(".")[0]) in made:
            made[name].args.defaults = call.elts
        elif target.endswith(".__kwdefaults__") and (name := target.partition(".")[0]) in made:
            given, has = {k.value: v for k, v in zip(call.keys, call.values)}, made[name].args
            has.kw_defaults = [given.get(each.arg) for each in has.kwonlyargs]
        elif not re.match(r"_in\d+\.(__name__|__qualname__|cell_contents)", target.lstrip("(")):
            kept.append(node)
    return kept


def _unrolled(inputs: Inputs) -> str:
    """A notebook's imports, functions, classes and models as plain source. The proof checks it."""
    text = "\n".join(input_lines(inputs, "torch")).replace(inspect.getsource(_Rebuild), "")
    text = "\n".join(map(ast.unparse, _definitions(ast.parse(text))))
    for scope in re.findall(r"(?m)^(_in\d+) = (?:\{'__name__'|globals\(\))", text):
        text = re.sub(rf"\b{scope}\['(\w+)'\]", r"\1", text)
    text = re.sub(r"(?m)^(\w+) = (torch[\w.]*)$", r"import \2 as \1", text)
    text = re.sub(r"(?m)^(\w+) = __import__\('([\w.]+)'.*", r"import \2 as \1", text)
    named = re.findall(r"(?m)^(_in\d+) = ([^\W_]\w*)$", text)
    named += [(ours, name) for name, ours in re.findall(r"(?m)^([^\W_]\w*) = (_in\d+)$", text)]
    named += [
        (ours, name) for name, ours in re.findall(r"(?m)^from \S+ import (\w+) as (_in\d+)$", text)
    ]
    for ours, name in named:
        text = re.sub(rf"\b{ours}\b", name, text)
    lines = re.sub(r"(?m)\b(import (\w+)) as \2$", r"\1", text).split("\n")
    unused = r"(\w+) = \1|import \w+ as _in\d+|_in\d+ = (\{'__name__'.*|\S*(CellType|globals)\(\))"
    lines = [line for line in lines if not re.fullmatch(unused, line) or _is_needed(line, text)]
    imports = dict.fromkeys(line for line in lines if line.startswith(("import ", "from ")))
    rest = "\n".join(line for line in lines if line not in imports)
    if "_Rebuild." not in rest:
        imports.pop("from typing import Any", None)
    machinery = [inspect.getsource(_Rebuild)] if "_Rebuild." in rest else []
    return "\n".join([*imports, *machinery, rest]).strip()


def machinery_in(text: str) -> range:
    """The lines that rebuild a live model, which are not the user's."""
    before, found, _ = text.partition(inspect.getsource(_Rebuild))
    return range(start := before.count("\n") + 1, start + found.count("\n"))


def _is_needed(line: str, text: str) -> bool:
    name = re.search(r"_in\d+", line)
    others = re.sub(r"(?m)^_in\d+ = \w+\.CellType\(\)$", "", text.replace(line, ""))
    return bool(name and re.search(rf"\b{name[0]}\b", others))


def flattened(case: Case) -> tuple[Case, int]:
    """The case with its code among the `inputs=` written out, and how many lines that adds."""
    inputs = case.inputs
    if not inputs:
        return case, 0
    has_code = any(step["kind"] != "data" for step in inputs.get("steps", ()))
    kinds = "'kind': '(module|built)'" if has_code else "^{'kind': 'module'"
    moved = {k: node for k, node in inputs["values"].items() if re.search(kinds, str(node))}
    if not moved:
        return case, 0
    steps = inputs.get("steps", [])
    above = _unrolled(
        Inputs(values=moved, storages=inputs["storages"], steps=steps if has_code else [])
    )
    values = {name: node for name, node in inputs["values"].items() if name not in moved}
    rest = Inputs(values=values, storages=inputs["storages"], steps=[] if has_code else steps)
    futures, code = hoist_futures(case.code)
    text = "\n".join([*futures, above, code])
    return case.replace(code=text, inputs=rest), text.count("\n") - case.code.count("\n")


def _imported(text: str, folder: Path, roots: list[Path]) -> Iterator[Path]:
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
