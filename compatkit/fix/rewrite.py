"""Writes a file's port: each site's choice in its place, Paddle's imports, and the helpers."""

from __future__ import annotations

import ast
import builtins
import io
import itertools
import re
import tokenize
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import libcst as cst
import libcst.matchers as m

from ..knowledge.helpers import bound_names, catalogue, free_names
from ..preparing.snippets import torch_aliases
from .option import Option
from .sites import File, Site, text_of, with_operands
from .tidying import KEPT, Tidier

_ATOMS = (
    cst.Name,
    cst.Attribute,
    cst.Call,
    cst.Subscript,
    cst.List,
    cst.BaseString,
    cst.Dict,
    cst.BaseComp,
)
_CODING = re.compile(r"\A(\s*(?:#.*\n\s*)??#.*?coding[:=][ \t]*)(?!utf-8\s)[-\w.]+", re.ASCII)
"""A coding line, by PEP 263. A port is saved as UTF-8, whatever the original was."""
_PARENTHESES = {"lpar": [cst.LeftParen()], "rpar": [cst.RightParen()]}


class Ported(NamedTuple):
    """The port of one file."""

    code: str
    body: str
    """Without the opening imports and the helpers."""
    skipped: int
    """The original's lines before those that `body` stands for."""


class _Names(cst.CSTTransformer):
    """Puts nodes in the place of variables, and leaves attributes and keywords as they are."""

    def __init__(self, nodes: Mapping[str, Any]) -> None:
        self._nodes = nodes
        self._tight: set[int] = set()
        self._skipped: set[int] = set()
        self._arguments: set[int] = set()

    def on_visit(self, node: Any) -> bool:
        self._skipped |= {id(getattr(node, name, None)) for name in ("attr", "keyword")}
        if isinstance(node, cst.Arg) and not node.star:
            self._arguments.add(id(node.value))
        elif isinstance(node, cst.Attribute | cst.Subscript):
            self._tight.add(id(node.value))
        elif isinstance(
            node, cst.BinaryOperation | cst.UnaryOperation | cst.IfExp | cst.Comparison
        ):
            self._tight |= set(map(id, node.children))
        return True

    def leave_Name(self, old: cst.Name, new: cst.Name) -> Any:
        if id(old) in self._skipped or old.value not in self._nodes:
            return new
        node = self._nodes[old.value]
        is_loose = isinstance(node, cst.GeneratorExp | cst.Tuple | cst.Yield | cst.NamedExpr)
        if id(old) in self._arguments and isinstance(node, cst.BinaryOperation):
            return node.with_changes(lpar=[], rpar=[])
        needs = is_loose or (id(old) in self._tight and not isinstance(node, _ATOMS))
        return node.with_changes(**_PARENTHESES) if needs and not node.lpar else node


def _comments(node: cst.CSTNode) -> list[str]:
    return [each.value for each in m.findall(node, m.Comment())]  # type: ignore[attr-defined]


def _laid_out_as(old: Any, new: Any) -> Any:
    """A call's arguments keep the line breaks and comments that follow them."""
    if not (isinstance(old, cst.Call) and isinstance(new, cst.Call) and old.args and new.args):
        return new
    if "\n" not in text_of(
        old.with_changes(
            func=cst.Name("f"), args=[a.with_changes(value=cst.Name("a")) for a in old.args]
        )
    ):
        return new
    free, args = list(old.args), []
    gap = old.args[0].comma if len(old.args) > 1 else cst.MaybeSentinel.DEFAULT
    gap = cst.MaybeSentinel.DEFAULT if isinstance(gap, cst.Comma) and _comments(gap) else gap
    for arg in new.args:
        before = next((each for each in free if text_of(each.value) == text_of(arg.value)), None)
        is_last = arg is new.args[-1]
        before = old.args[-1] if is_last else None if before is old.args[-1] else before
        free = [each for each in free if each is not before]
        layout = (
            {"comma": before.comma, "whitespace_after_arg": before.whitespace_after_arg}
            if before
            else {"comma": gap}
        )
        args.append(arg.with_changes(**layout))
    return new.with_changes(args=args, whitespace_before_args=old.whitespace_before_args)


def _binds_alike(old: Any, new: Any) -> bool:
    operators = (type(getattr(each, "operator", each)) for each in (old, new))
    return len(set(operators)) == 1


def _in_place_of(site: Site, node: Any, text: str, spelt: Mapping[str, Any]) -> Any:
    operands: dict[str, Any] = dict(spelt)
    text = text if '"' in text or "\\" in text else text.replace("'", '"')
    with_operands(site.kind, node, lambda at, each: operands.setdefault(f"_{at}", each))
    statement: Any = cst.parse_statement(text).body[0]  # type: ignore[index]
    made = statement.visit(_Names(operands))
    if site.kind in ("store", "augment"):
        return made.with_changes(semicolon=node.semicolon)
    made = _laid_out_as(node, made.value)
    needs = site.is_tight and not isinstance(made, _ATOMS) and not _binds_alike(node, made)
    if node.lpar:
        return made.with_changes(lpar=node.lpar, rpar=node.rpar)
    return made.with_changes(**_PARENTHESES) if needs else made


def _with_lost_comments(before: str, after: str) -> str:
    """One that stood by an argument or an import which is gone moves to the end of the file."""
    tokens = tokenize.generate_tokens(io.StringIO(before).readline)
    comments = Counter(each.string for each in tokens if each.type == tokenize.COMMENT)
    lost = [each for each, count in comments.items() for _ in range(count - after.count(each))]
    return "\n".join([after.rstrip("\n"), *lost, ""]) if lost else after


def _is_opening(statement: Any) -> bool:
    return m.matches(
        statement,
        m.SimpleStatementLine(
            [m.AtLeastN(m.Import() | m.ImportFrom() | m.Expr(m.SimpleString()), n=1)]
        ),
    )


def _free(name: str, taken: Collection[str]) -> str:
    return next(each for n in itertools.count(1) if (each := name + "_" * n) not in taken)


def _helpers(needed: Mapping[str, str], spelt: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Their imports and their definitions, with the names in `spelt` changed."""
    imports, definitions = [], []
    for name, text in needed.items():
        if text.startswith(("import ", "from ")):
            imports.append(
                f"{text.partition(' as ')[0]} as {spelt[name]}" if name in spelt else text
            )
            continue
        reads = {name, *free_names(ast.parse(text).body[0])} & spelt.keys()
        imports += (f"from builtins import {n} as {spelt[n]}" for n in reads if n not in needed)
        nodes = {each: cst.Name(spelt[each]) for each in reads}
        definitions.append(cst.parse_module(text).visit(_Names(nodes)).code if nodes else text)
    return imports, definitions


def _short_names(tree: ast.Module) -> dict[str, str]:
    """By Paddle's module, the name under which the whole file has imported torch's."""
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    rest = bound_names(ast.Module([node for node in tree.body if node not in imports], []))
    return {
        full.replace("torch", "paddle", 1): alias
        for alias, full in torch_aliases(ast.Module([*imports], [])).items()
        if KEPT.fullmatch(full) and full != "torch" and alias not in rest
    }


def _new_names(
    tree: ast.Module, source: Mapping[str, str], inputs: Collection[str]
) -> dict[str, str]:
    """New names for those of `source`, and the builtins in it, that the user's code has taken."""
    imports = (node.names for node in tree.body if isinstance(node, ast.Import))
    has = {f"import {ast.unparse(alias)}" for aliases in imports for alias in aliases}
    aliases = torch_aliases(tree, "torchvision").items()
    gone = {alias for alias, full in aliases if not KEPT.fullmatch(full)}
    taken = {*bound_names(tree), *inputs} - gone - {n for n, text in source.items() if text in has}
    reads = (name for text in source.values() for name in free_names(ast.parse(text)))
    ours = {*source, *(name for name in reads if hasattr(builtins, name))}
    return {name: _free(name, taken) for name in ours & taken}


def _split(module: cst.Module, keeps_header: bool) -> tuple[list[str], str]:
    """The lines of its opening imports and docstring, and the rest.

    If it `keeps_header`, the comments at its top open it even where no import follows them.
    """
    count = sum(1 for _ in itertools.takewhile(_is_opening, module.body))
    if not (count or keeps_header):
        return [], module.code.rstrip("\n")
    head = module.with_changes(body=module.body[:count], footer=[], has_trailing_newline=True)
    rest = module.with_changes(body=module.body[count:], header=[])
    opening = head.code.strip("\n")
    blank = head.code.removeprefix(opening + "\n") if opening and not count else ""
    return opening.split("\n") if opening else [], (blank + rest.code).rstrip("\n")


def _needed(source: Mapping[str, str], used: set[str]) -> dict[str, str]:
    """Those of `source` that are `used`, or that these use. A dropped statement needs none."""
    waiting = list(used)
    for name in waiting:
        reads = free_names(ast.parse(source[name]))
        waiting += [each for each in {*reads} & source.keys() if each not in waiting]
    return {name: text for name, text in source.items() if name in waiting}


def helpers_of(options: Iterable[Option]) -> dict[str, str]:
    """By name, all that these options need."""
    return {name: text for option in options for name, text in option.helpers.items()}


def module_of(helpers: Mapping[str, str]) -> str:
    """The text of a module that has these helpers."""
    imports, definitions = _helpers(helpers, {})
    head = '"""What Paddle needs to behave as torch does."""\n\n' + "\n".join(sorted(imports))
    return "\n\n\n".join([head, *definitions]) + "\n"


def _imports_from(shared: str, names: Collection[str], spelt: Mapping[str, str]) -> list[str]:
    """One statement that imports the helpers, on as many lines as it takes."""
    listed = [f"{name} as {spelt[name]}" if name in spelt else name for name in sorted(names)]
    line = f"from {shared} import {', '.join(listed)}"
    if len(line) <= 100:
        return [line] if names else []
    return [f"from {shared} import (", *(f"    {each}," for each in listed), ")"]


def _changed(
    file: File, chosen: Mapping[Site, Option], spelt: Mapping[str, str], short: Mapping[str, str]
) -> tuple[cst.Module, set[str]]:
    """The file with each site's choice in its place, and the names that it then uses."""
    nodes, tidier = {name: cst.Name(new) for name, new in spelt.items()}, Tidier()

    def change(site: Site, node: Any) -> Any:
        option = chosen.get(site)
        if not option or (site.kind not in ("call", "name") and option.text == site.form):
            return node
        if site.statement and any(each.kind == "runtime" for each in option.remedies):
            return tidier.mark(site.statement)
        text = option.text
        for full in sorted(short, key=len, reverse=True):
            text = re.sub(rf"(?<![\w.]){re.escape(full)}(?=\.|$)", short[full], text)
        callee, _, rest = text.partition("(")
        if (
            site.kind == "call"
            and re.fullmatch(r"[\w.]+", callee)
            and rest == site.form.partition("(")[2]
        ):  # only the name changes
            return node.with_changes(func=cst.parse_expression(callee).visit(_Names(nodes)))
        return _in_place_of(site, node, text, nodes)

    module = file.changed(change)
    used = {node.id for node in ast.walk(ast.parse(module.code)) if isinstance(node, ast.Name)}
    text = _with_lost_comments(file.text, tidier.tidied(module, used))
    return cst.parse_module(_CODING.sub(r"\1utf-8", text)), used


def port(
    file: File,
    chosen: Mapping[Site, Option],
    inputs: Collection[str] = (),
    shared: str = "",
    keeps_imports: bool = True,
) -> Ported:
    """`inputs` are the names that are bound before it runs.

    The helpers are imported from the module `shared`, if there is one, and else pasted in. Unless
    it `keeps_imports`, it says `paddle.nn` where the file says `nn`.
    """
    tree = ast.parse(file.text)
    options = [chosen[site] for site in file.sites if site in chosen]
    source = helpers_of(options)
    if shared:
        named = {name for each in options for name in each.names} & source.keys()
        source = {n: source[n] if source[n][:7] == "import " else "" for n in named}
    if not file.name:  # a snippet has these without asking
        source |= catalogue().source({"paddle", "np"} & {"paddle", *free_names(tree)} - {*inputs})
    spelt, short = _new_names(tree, source, inputs), _short_names(tree) if keeps_imports else {}
    module, used = _changed(file, chosen, spelt, short)
    source = _needed(source, {name for name in source if spelt.get(name, name) in used})
    if not file.name:
        source.setdefault("paddle", "import paddle")
    opening, body = _split(module, keeps_header=bool(file.name))
    imports, helpers = _helpers({name: text for name, text in source.items() if text}, spelt)
    lines = [*opening, *sorted(set(imports), key=lambda line: (line[0] == "f", line))]
    top = [line for at, line in enumerate(lines) if line[:7] != "import " or line not in lines[:at]]
    top += _imports_from(shared, [name for name, text in source.items() if not text], spelt)
    gap = "\n\n\n"
    if shared and file.name:  # its layout stays
        gap = "\n" * (1 + len(body) - len(body.lstrip("\n")))
    body = body.lstrip("\n")
    code = gap.join(filter(None, ["\n".join(top), *helpers, body]))
    rest = _split(file.module, keeps_header=bool(file.name))[1].lstrip("\n")
    skipped = file.text.rstrip("\n").count("\n") - rest.count("\n") + (not rest)
    return Ported(f"{code}\n", body, skipped)
