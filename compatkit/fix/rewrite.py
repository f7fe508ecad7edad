"""Writes a file's port: each site's choice in its place, Paddle's imports, and the helpers."""

from __future__ import annotations

import ast
import builtins
import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import libcst as cst
import libcst.matchers as m

from ..knowledge.helpers import bound_names, catalogue, free_names
from ..preparing.snippets import torch_aliases
from .option import Option
from .sites import File, Site, text_of, with_operands

_TWINS = {"einops.layers.torch": "einops.layers.paddle", "safetensors.torch": "safetensors.paddle"}
_KEPT = re.compile(r"torch(\.nn(\.functional|\.init)?|\.linalg|\.fft)?")
"""The modules whose imports stay, so that the port can go on saying `nn` and `F`."""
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


class _Tidier(cst.CSTTransformer):
    """Turns the imports into Paddle's, and gives back the comments that a rewrite lost."""

    def __init__(self, used: Collection[str]) -> None:
        self._used = used

    def _line(self, module: str, name: str, alias: str) -> str | None:
        full = f"{module}.{name}".lstrip(".")
        if full == "torch" and alias == "torch" or (not module and alias == "torch"):
            return "import paddle"
        if not _KEPT.fullmatch(full) or alias not in self._used:
            return None
        text = f"from {module} import {name}" if module else f"import {name}"
        return text.replace("torch", "paddle", 1) + (f" as {alias}" if alias != name else "")

    def on_leave(self, old: Any, new: Any) -> Any:
        if not isinstance(new, cst.Import | cst.ImportFrom):
            return new
        text = text_of(new.with_changes(semicolon=cst.MaybeSentinel.DEFAULT))
        for ours, theirs in _TWINS.items():
            if re.search(rf"\b{re.escape(ours)}\b", text):
                return cst.parse_statement(text.replace(ours, theirs)).body[0]  # type: ignore[index]
        node: Any = ast.parse(text).body[0]
        module = "." * getattr(node, "level", 0) + (getattr(node, "module", "") or "")
        lines = [
            self._line(module, each.name, each.asname or each.name.partition(".")[0])
            if (module or each.name).partition(".")[0] == "torch"
            else f"import {ast.unparse(each)}"
            for each in node.names
        ]
        if module.partition(".")[0] != "torch" and (module or not re.search(r"\btorch\b", text)):
            return new
        kept = [cst.parse_statement(line).body[0] for line in lines if line]  # type: ignore[index]
        return cst.FlattenSentinel(kept) if kept else cst.RemoveFromParent()


def _with_lost_comments(before: cst.Module, after: cst.Module) -> cst.Module:
    """One that stood by an argument or an import which is gone moves to the end of the file."""
    lost = _comments(before)
    for comment in _comments(after):
        if comment in lost:
            lost.remove(comment)
    if not lost:
        return after
    footer = [cst.EmptyLine(comment=cst.Comment(each)) for each in lost]
    return after.with_changes(footer=[*after.footer, *footer])


def _declaring_utf8(module: cst.Module) -> cst.Module:
    text, count = _CODING.subn(r"\1utf-8", module.code)
    return cst.parse_module(text) if count else module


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
        if _KEPT.fullmatch(full) and full != "torch" and alias not in rest
    }


def _new_names(
    tree: ast.Module, source: Mapping[str, str], inputs: Sequence[str]
) -> dict[str, str]:
    """New names for those of `source`, and the builtins in it, that the user's code has taken."""
    imports = (node.names for node in tree.body if isinstance(node, ast.Import))
    has = {f"import {ast.unparse(alias)}" for aliases in imports for alias in aliases}
    gone = {alias for alias, full in torch_aliases(tree).items() if not _KEPT.fullmatch(full)}
    taken = {*bound_names(tree), *inputs} - gone - {n for n, text in source.items() if text in has}
    reads = (name for text in source.values() for name in free_names(ast.parse(text)))
    ours = {*source, *(name for name in reads if hasattr(builtins, name))}
    return {name: _free(name, taken) for name in ours & taken}


def _split(module: cst.Module) -> tuple[list[str], str]:
    """The lines of its opening imports and docstring, and the rest."""
    count = sum(1 for _ in itertools.takewhile(_is_opening, module.body))
    head = module.with_changes(body=module.body[:count], footer=[], has_trailing_newline=True)
    rest = module.with_changes(body=module.body[count:], header=[] if count else module.header)
    return head.code.strip("\n").split("\n") if count else [], rest.code.strip("\n")


def helpers_of(options: Iterable[Option]) -> dict[str, str]:
    """By name, all that these options need."""
    return {name: text for option in options for name, text in option.helpers.items()}


def module_of(helpers: Mapping[str, str]) -> str:
    """The text of a module that has these helpers."""
    imports, definitions = _helpers(helpers, {})
    head = '"""What Paddle needs to behave as torch does."""\n\n' + "\n".join(sorted(imports))
    return "\n\n\n".join([head, *definitions]) + "\n"


def port(
    file: File,
    chosen: Mapping[Site, Option],
    inputs: Sequence[str] = (),
    shared: str = "",
    keeps_imports: bool = True,
) -> Ported:
    """`inputs` are the names that are bound before it runs.

    The helpers are imported from the module `shared`, if there is one, and else pasted in. Unless
    it `keeps_imports`, it says `paddle.nn` where the file says `nn`.
    """
    tree = ast.parse(file.module.code)
    texts = {site: option.text for site, option in chosen.items() if site.file == file.name}
    source = helpers_of(chosen[site] for site in texts)
    if shared:
        named = {name for site in texts for name in chosen[site].names} & source.keys()
        source = {
            n: source[n] if source[n][:7] == "import " else f"from {shared} import {n}"
            for n in named
        }
    if not file.name:  # a snippet has these without asking
        source |= catalogue().source({"paddle", "np"} & {"paddle", *free_names(tree)} - {*inputs})
    spelt, short = _new_names(tree, source, inputs), _short_names(tree) if keeps_imports else {}
    nodes = {name: cst.Name(new) for name, new in spelt.items()}

    def change(site: Site, node: Any) -> Any:
        if site not in texts or (site.kind not in ("call", "name") and texts[site] == site.form):
            return node
        text = texts[site]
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
    module = _with_lost_comments(file.module, module.visit(_Tidier(used)))
    opening, body = _split(_declaring_utf8(module))
    imports, helpers = _helpers(source, spelt)
    if "paddle" not in {*used, *(name for text in helpers for name in free_names(ast.parse(text)))}:
        imports = [line for line in imports if line != "import paddle" or not file.name]
    lines = [*opening, *sorted(set(imports), key=lambda line: (line[0] == "f", line))]
    top = [line for at, line in enumerate(lines) if line[:7] != "import " or line not in lines[:at]]
    code = "\n\n\n".join(filter(None, ["\n".join(top), *helpers, body]))
    whole, rest = file.module.code.rstrip("\n"), _split(file.module)[1]
    return Ported(f"{code}\n", body, whole.count("\n") - rest.count("\n") + (not rest))
