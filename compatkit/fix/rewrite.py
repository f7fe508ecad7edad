"""Rewrites a torch snippet as Paddle code, with remedies at their call sites. Comments stay."""

from __future__ import annotations

import ast
import builtins
import copy
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ..views.export import for_paddle
from ..worker.probes.sites import key
from . import tidy
from .catalogue import Remedy, catalogue

Facts = dict[str, list[str]]
"""What `worker.sites` saw at each site."""
Use = tuple[Remedy, str]
"""A remedy, and the API that it stands in for."""

_PROPERTIES = ("T", "H", "mT", "mH", "real", "imag")
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
"""torch accepts these spellings too."""
_RENAMED = {"input", "other", "dim", "axis", "dims", "dim1", "dim2", "eps", "target", "inplace"}
_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.Eq: "eq", ast.NotEq: "ne",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.USub: "neg", ast.Invert: "invert",
}  # fmt: skip


def torch_aliases(tree: ast.AST) -> dict[str, str]:
    """The dotted name under torch that each imported name stands for."""
    aliases = {"torch": "torch"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            aliases.update({each.asname: each.name for each in node.names if each.asname})
        elif isinstance(node, ast.ImportFrom):
            aliases.update({n.asname or n.name: f"{node.module}.{n.name}" for n in node.names})
    return {name: full for name, full in aliases.items() if full.partition(".")[0] == "torch"}


def _holds(when: str, words: Collection[str]) -> bool:
    dtypes = [word.removeprefix("dtype ") for word in words if word.startswith("dtype ")]
    exact = any("float" not in dtype and "complex" not in dtype for dtype in dtypes)
    if when == "mixed or number":
        return len(dtypes) + any(word.startswith("python ") for word in words) > 1
    if when == "mixed":
        wider_number = "python complex" in words or ("python float" in words and exact)
        return len(dtypes) > 1 or wider_number or ("bool" in dtypes and "python int" in words)
    if when == "narrow":
        return any(dtype == "bool" or dtype.endswith(("t8", "t16")) for dtype in dtypes)
    return exact if when == "integer" else not when or when in words


def _native(api: str) -> str:
    name = api.removeprefix("Tensor.__").removesuffix("__")
    return f"operator.{name}{'_' * (name in ('and', 'or'))}" if name != api else f"paddle.{api}"


def _spellings(tree: ast.AST, inputs: Iterable[str]) -> dict[str, str]:
    """New names for those of ours, and the builtins, that the user's code binds otherwise."""
    bound = {**tidy.bound_names(tree), **{name: {""} for name in inputs}}
    ours, spellings = catalogue().definitions, {}
    for name, lines in bound.items():
        same = name in ours and {for_paddle(line) for line in lines} == {ours[name]}
        if (name in ours or hasattr(builtins, name)) and not same:
            free = (name + "_" * count for count in itertools.count(1))
            spellings[name] = next(each for each in free if each not in bound)
    return spellings


def _twin(api: str) -> str:
    """The out-of-place API behind an in-place one: "Tensor.add" for "Tensor.add_"."""
    return api.replace("__i", "__") if api.endswith("__") else api.removesuffix("_")


def _is_slicing(index: ast.expr) -> bool:
    """Whether an index is seen to hold only numbers, None, `...` and slices that go forwards."""
    if isinstance(index, ast.Tuple):
        return all(map(_is_slicing, index.elts))
    if isinstance(index, ast.Slice):
        return index.step is None or isinstance(index.step, ast.Constant)
    index = index.operand if isinstance(index, ast.UnaryOp) else index
    return isinstance(index, ast.Constant) and not isinstance(index.value, bool)


def _expressions(node: ast.AST) -> Iterator[ast.expr]:
    if isinstance(node, ast.expr):
        yield node
    for child in ast.iter_child_nodes(node):
        yield from _expressions(child)


class Rewrite(ast.NodeTransformer):
    """One pass over `code`, whose `inputs` are bound already. With `allowed=None` every remedy
    that fits is used."""

    def __init__(
        self, code: str, facts: Facts, allowed: Collection[Use] | None, inputs: Iterable[str] = ()
    ) -> None:
        self._facts, self._allowed = facts, allowed
        self.uses: list[Use] = []
        self._edits: list[tuple[Any, Any]] = []
        self._needed = ["paddle"]
        self._tree = ast.parse(code)
        self._aliases = torch_aliases(self._tree)
        self._spellings = _spellings(self._tree, inputs)
        self.visit(self._tree)
        edited = tidy.spliced(code, [(old, ast.unparse(new)) for old, new in self._edits])
        self.imports, self.body = tidy.hoisted(edited)
        """The script's import lines, and the snippet itself, ported."""
        if re.search(r"\bnp\b", code) and "np" not in self._spellings:
            self._needed.append("np")
        imports, self.helpers = (
            [tidy.renamed(text, self._spellings) for text in texts]
            for texts in catalogue().source(self._needed)
        )
        self.imports += imports + tidy.builtin_imports(self.helpers, self._spellings)
        self.code = "\n\n\n".join([tidy.header(self.imports), *self.helpers, self.body]) + "\n"

    def origins(self, sites: Iterable[list[int]]) -> list[list[list[int]]]:
        """For each of an error's `sites` in `code`, the places in the snippet that it stands for.
        A site inside a helper stands for none."""
        above = self.code.count("\n") - self.body.count("\n") - 1
        pairs = [
            ([new.end_lineno + above, new.end_col_offset], [old.end_lineno, old.end_col_offset])  # type: ignore[operator]
            for new, old in zip(_expressions(ast.parse(self.body)), _expressions(self._tree))
            if old.end_lineno
        ]
        return [[old for new, old in pairs if new[: len(site)] == site] for site in sites]  # type: ignore[misc]

    def _expression(self, text: str) -> Any:
        """Parses text of our own, which may name the catalogue's definitions and imports."""
        tree = ast.parse(text, mode="eval").body
        for node in _expressions(tree):
            node.end_lineno = None
            if isinstance(node, ast.Name):
                self._needed.append(node.id)
                node.id = self._spellings.get(node.id, node.id)
        return tree

    def _api(self, node: ast.AST) -> str | None:
        """Such as "nn.functional.pad", if `node` names something under torch."""
        path: list[str] = []
        while isinstance(node, ast.Attribute):
            path, node = [node.attr, *path], node.value
        if not isinstance(node, ast.Name) or node.id not in self._aliases:
            return None
        return ".".join([self._aliases[node.id], *path]).partition(".")[2]

    def _spelling(self, api: str, words: Collection[str], native: str, site: str) -> str:
        """What to call for `api`, at a call of the API `site`: `native` if no remedy applies."""
        fitting = [
            remedy
            for remedy in catalogue().for_api(api)
            if _holds(remedy.when, words)
            and (self._allowed is None or (remedy, site) in self._allowed)
        ]
        chosen = [remedy for remedy in fitting if not remedy.wraps][:1]
        text = chosen[0].name if chosen else native
        wrappers = [remedy for remedy in fitting if remedy.wraps]
        if in_place := [remedy for remedy in wrappers if remedy.name == "in_place"]:
            twin, wrappers = _twin(api), in_place
            text = self._spelling(twin, words, _native(twin), site)
        elif chosen:  # a stand-in takes torch's keywords already
            wrappers = [remedy for remedy in wrappers if remedy.when != "keyword"]
        for wrapper in wrappers:
            text = f"{wrapper.name}({text})"
        self.uses += (use for r in (*chosen, *wrappers) if (use := (r, site)) not in self.uses)
        return text

    def _callee(self, api: str, words: Collection[str]) -> Any:
        """What to call instead of `api`, or None if no remedy applies."""
        text = self._spelling(api, words, _native(api), api)
        return None if text == _native(api) else self._expression(text)

    def _words(self, *nodes: ast.AST) -> set[str]:
        return {word for node in nodes for word in self._facts.get(key(node), ())}

    def _member(self, node: Any, words: set[str]) -> Any:
        owner = next((kind for kind in ("Tensor", "Module") if kind in self._words(node)), None)
        return owner and self._callee(f"{owner}.{node.attr}", words)

    def _operator(self, name: str, words: set[str], *operands: Any) -> Any:
        if not any(word.startswith("dtype ") for word in words):
            return None
        callee = self._callee(f"Tensor.__{name}__", words)
        return callee and ast.Call(callee, [self.visit(each) for each in operands], [])

    def _call(self, node: Any) -> Any:
        given = {each.arg for each in node.keywords}
        words = self._words(node) | (given & {"out"}) | ({"keyword"} if given & _RENAMED else set())
        api, first, callee = self._api(node.func), [], None
        if api:
            callee = self._callee(api, words)
        elif isinstance(node.func, ast.Attribute):
            callee = self._member(node.func, words | self._words(node.func))
            first = [node.func.value]
        if not callee:  # what is called is not a value to be remedied by itself
            node.func.called = True
            return None
        arguments = [self.visit(each) for each in (*first, *node.args)]
        keywords = [
            ast.keyword(_NUMPY_KEYWORDS.get(each.arg, each.arg), self.visit(each.value))
            for each in node.keywords
        ]
        return ast.Call(callee, arguments, keywords)

    def _replacement(self, node: Any) -> Any:
        """The node that takes the place of `node`, with its children visited; or None."""
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            if self._api(node) == "":
                return self._expression("paddle")
            if hasattr(node, "called"):
                return None
            if api := self._api(node):
                return self._callee(api, ())
            if getattr(node, "attr", "") in _PROPERTIES and (callee := self._member(node, set())):
                return ast.Call(callee, [self.visit(node.value)], [])  # type: ignore[union-attr]
        elif isinstance(node, ast.BinOp):
            return self._operator(
                _OPERATORS[type(node.op)], self._words(node), node.left, node.right
            )
        elif isinstance(node, ast.UnaryOp) and type(node.op) in _OPERATORS:
            return self._operator(_OPERATORS[type(node.op)], self._words(node), node.operand)
        elif (
            isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _OPERATORS
        ):
            name = _OPERATORS[type(node.ops[0])]
            return self._operator(name, self._words(node), node.left, node.comparators[0])
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            return self._indexing("getitem", node)
        elif isinstance(node, ast.Assign) and [type(each) for each in node.targets] == [
            ast.Subscript
        ]:
            call = self._indexing("setitem", node.targets[0], node.value)
            return call and ast.Expr(ast.copy_location(call, node.targets[0]))
        elif isinstance(node, ast.AugAssign) and "Tensor" in self._words(node):
            target, loaded = node.target, copy.deepcopy(node.target)
            loaded.ctx = ast.Load()
            call = self._operator(
                f"i{_OPERATORS[type(node.op)]}", self._words(node), loaded, node.value
            )
            return call and ast.Assign([target], ast.copy_location(call, node), lineno=0)
        return None

    def _indexing(self, name: str, node: Any, *value: ast.expr) -> Any:
        index = ast.Subscript(ast.Name("np"), node.slice, ast.Load())
        words = self._words(node) | (set() if _is_slicing(node.slice) else {"index"})
        call = self._operator(name, words, node.value, index, *value)
        if call:
            index.value = self._expression("np.s_")
        return call

    def visit(self, node: Any) -> Any:
        before = len(self._edits)
        new = self._replacement(node) if hasattr(node, "lineno") else None
        if new is None:
            new = self.generic_visit(node)
            # Positions inside an f-string cannot be trusted, so it is written anew as a whole.
            if not isinstance(node, ast.JoinedStr) or len(self._edits) == before:
                return new
        self._edits[before:] = [(node, new)]
        return ast.copy_location(new, node)
