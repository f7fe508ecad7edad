"""What a project's files import: from torch by `*`, from each other, and from torch's packages."""

from __future__ import annotations

import ast
import functools
import importlib.metadata
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from ..knowledge import shipped
from ..preparing.snippets import torch_aliases

_PORTED = ("torch", "torchvision", "einops", "safetensors", "tensorboardX", "compatkit")
_NEEDS_TORCH = re.compile(r"torch\b(?![-_.])(?!.*extra ==)")
_MODELS = ("transformers", "diffusers", "timm")
"""Their models are torch's, whether or not they are installed, or require it."""


@functools.cache
def _distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


@functools.cache
def _is_built_on_torch(package: str) -> bool:
    names = _distributions().get(package, ())
    required = (each for name in names for each in importlib.metadata.requires(name) or ())
    return "torch" in package or package in _MODELS or any(map(_NEEDS_TORCH.match, required))


def _imported(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Each line that imports, with the dotted name. A relative one starts with a dot."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from ((node.lineno, f"{module}.{each.name}") for each in node.names)


class Imports:
    """For the texts of a project's files, by their names."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._trees = {name: ast.parse(text) for name, text in texts.items()}
        self._imports = {name: list(_imported(tree)) for name, tree in self._trees.items()}
        self._own = {part for name in texts for part in PurePosixPath(name).with_suffix("").parts}
        names = (dotted for found in self._imports.values() for _, dotted in found)
        self._named = {part for dotted in names for part in dotted.split(".")}

    def is_imported(self, name: str) -> bool:
        """Whether any import may mean this file."""
        path = PurePosixPath(name)
        return (path.parent.name if path.stem == "__init__" else path.stem) in self._named

    def has_torch(self, name: str) -> bool:
        """Whether the file imports torch, or another package's part for torch."""
        parts = {part for _, dotted in self._imports[name] for part in dotted.split(".")}
        return not parts.isdisjoint(("torch", "torchvision"))

    def has_own(self, name: str) -> bool:
        """Whether the file may import another of the project."""
        return any(each.partition(".")[0] in ("", *self._own) for _, each in self._imports[name])

    def is_linked(self, name: str) -> bool:
        """Whether the file may import another of the project, or be imported."""
        return self.has_own(name) or self.is_imported(name)

    def _starred_modules(self, name: str) -> list[str]:
        return [dotted[:-2] for _, dotted in self._imports[name] if dotted.endswith(".*")]

    def _starred_files(self, name: str) -> list[str]:
        """The files whose names `import *` may bring into this one, however indirectly."""
        found = [name]
        for each in found:
            stems = {module.rpartition(".")[2] for module in self._starred_modules(each)}
            paths = (PurePosixPath(other) for other in self._trees if other not in found)
            found += [
                str(path)
                for path in paths
                if (path.parent.name if path.stem == "__init__" else path.stem) in stems
            ]
        return found[1:]

    def starred(self, name: str) -> dict[str, str]:
        """The dotted name of all that `import *` may bring into a file from torch."""
        found, others = dict[str, str](), self._starred_files(name)
        modules = {module for each in (name, *others) for module in self._starred_modules(each)}
        for api in shipped.names() if modules else ():
            module, _, last = f"torch.{api}".rpartition(".")
            found |= {last: f"torch.{api}"} if module in modules else {}
        for other in others:
            found |= torch_aliases(self._trees[other], "torchvision")
        return found

    def starred_definitions(self, name: str) -> set[str]:
        """The functions and classes that `import *` may bring into a file from the project."""
        nodes = (node for other in self._starred_files(name) for node in self._trees[other].body)
        return {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}

    def of_torchs_packages(self) -> Iterator[tuple[str, int, str]]:
        """The file, line and package of each import of a package that is built on torch."""
        for name, found in self._imports.items():
            for line, package in dict.fromkeys((at, each.partition(".")[0]) for at, each in found):
                if package not in ("", *_PORTED, *self._own) and _is_built_on_torch(package):
                    yield name, line, package
