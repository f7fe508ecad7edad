"""The places in a file at which a port may have to say something else."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import libcst as cst
import libcst.matchers as m
from libcst import metadata

from ..atlas.lookup import OPERATORS
from .probes.porting import Seen

Change = Callable[[int, Any], Any]
"""Is given an operand's position and node, and returns the node to take its place."""
TIGHT = (
    cst.Attribute, cst.Subscript, cst.Call, cst.BinaryOperation, cst.UnaryOperation, cst.IfExp,
    cst.Comparison, cst.ComparisonTarget, cst.BooleanOperation, cst.StarredElement, cst.Await,
    cst.FormattedStringExpression,
)  # fmt: skip
_EMPTY = cst.Module([])
_TORCHS = re.compile(r"torch($|\.(?!classes\.))")  # `torch.classes` holds those of C++ extensions
_LEAVING = ("numpy", "tolist", "item", "size", "numel", "dim", "load")
"""What these return is no tensor, or may not be."""
_LOGIC = m.BooleanOperation() | m.UnaryOperation(m.Not())
_COMPREHENSIONS = cst.GeneratorExp | cst.ListComp
_GROUPS = m.Attribute(attr=m.Name("param_groups"))
_RATE = m.Subscript(
    m.Subscript(_GROUPS, [m.SubscriptElement(m.Index(m.Integer("0")))]),
    [m.SubscriptElement(m.Index(m.SimpleString(m.MatchRegex(".lr."))))],
)  # fmt: skip


def text_of(node: cst.CSTNode) -> str:
    return _EMPTY.code_for_node(node)


@dataclass(eq=False)
class Site:
    kind: str
    """call, name, method, attribute, operator, index, store, augment, rate, a truth that is
    tested, or the gradients that a custom `backward` returns."""
    name: str
    """The name under torch, the member's, or the operator's special method. A truth is that of a
    condition (`__bool__`), of the `elements` in `any` or `all`, or of a value that `or` or `and`
    may return (`or`)."""
    node: Any
    file: str
    line: int
    last_line: int
    operands: list[str] = field(default_factory=list)
    """The source of each that is no literal. A literal has "" here, and stands in the form."""
    form: str = ""
    """What it says, with `_0`, `_1` and so on for the operands."""
    is_used: bool = True
    """False for a call that is a statement of its own, and for a class in `isinstance` or in an
    annotation."""
    is_tight: bool = False
    """Whether it is an operand of something that binds more tightly than a comma."""
    consumer: str = ""
    """The function that it is an argument of, or "a reading" in `[g["lr"] for g in ...]`."""
    target: str = ""
    """The variable that it is assigned to."""
    seen: Seen | None = None
    """None if it did not run."""
    owner: str = ""

    @property
    def api(self) -> str:
        return self.name if self.kind in ("call", "name") else f"{self.owner}.{self.name}"

    @property
    def may_be_torchs(self) -> bool:
        """`super()` must stay as it is for Python to see it, and a literal is no tensor."""
        if self.kind in ("attribute", "method", "truth"):
            return self.operands[0] not in ("", "super()")
        return self.kind in ("call", "name") or any(self.operands)

    @property
    def words(self) -> set[str]:
        """What a remedy's `when` may ask for. A call that did not run may be given a matrix."""
        taker = "init" if re.search(r"\binit\.\w+$", self.consumer) else self.consumer
        return {*(self.seen["words"] if self.seen else ["2-d"]), f"in {taker}"}


def _in_an_index(node: Any, change: Callable[[Any], Any]) -> Any:
    def part(element: Any) -> Any:
        fields = ("value",) if isinstance(element, cst.Index) else ("lower", "upper", "step")
        given = (name for name in fields if getattr(element, name) is not None)
        return element.with_changes(**{name: change(getattr(element, name)) for name in given})

    value = change(node.value)
    slices = [each.with_changes(slice=part(each.slice)) for each in node.slice]
    return node.with_changes(value=value, slice=slices)


def with_operands(kind: str, node: Any, change: Change) -> Any:
    """A site's node, with its operands changed."""
    positions = iter(range(10**6))

    def each(operand: Any) -> Any:
        return change(next(positions), operand)

    if kind == "truth":
        return each(node)
    if kind == "method":
        node = node.with_changes(func=node.func.with_changes(value=each(node.func.value)))
    if kind in ("call", "method"):
        return node.with_changes(args=[a.with_changes(value=each(a.value)) for a in node.args])
    if kind == "gradients":
        elements = [each_one.with_changes(value=each(each_one.value)) for each_one in node.elements]
        return node.with_changes(elements=elements)
    if kind == "attribute":
        return node.with_changes(value=each(node.value))
    if kind == "rate":
        return node.with_deep_changes(node.value.value, value=each(node.value.value.value))
    if kind == "index":
        return _in_an_index(node, each)
    if kind == "store":
        target = node.targets[0].with_changes(target=_in_an_index(node.targets[0].target, each))
        return node.with_changes(targets=[target], value=each(node.value))
    if kind == "augment":
        return node.with_changes(target=each(node.target), value=each(node.value))
    if isinstance(node, cst.UnaryOperation):
        return node.with_changes(expression=each(node.expression))
    if isinstance(node, cst.BinaryOperation):
        return node.with_changes(left=each(node.left), right=each(node.right))
    if isinstance(node, cst.Comparison):
        left, (other,) = each(node.left), node.comparisons
        right = other.with_changes(comparator=each(other.comparator))
        return node.with_changes(left=left, comparisons=[right])
    return node


def _is_literal(node: Any) -> bool:
    with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        ast.literal_eval(f"({text_of(node)})")
        return True
    return False


def _special(operator: Any, start: str = "") -> str | None:
    sign = re.sub(r"#.*|[\s\\]", "", text_of(operator))
    name = OPERATORS.get(sign.removesuffix("=") if start else sign)
    return name and f"__{start}{name}__"


class _Finder(cst.CSTVisitor):
    METADATA_DEPENDENCIES = (
        metadata.PositionProvider,
        metadata.QualifiedNameProvider,
        metadata.ExpressionContextProvider,
        metadata.ParentNodeProvider,
    )

    def __init__(self, file: str) -> None:
        self.file, self.sites = file, list[Site]()
        self._inner: set[int] = set()
        """The nodes that are parts of `optimizer.param_groups[0]["lr"]`, which is one site."""
        self._annotations: set[int] = set()

    def _api(self, node: Any) -> str | None:
        """The name under torch. A snippet need not import it."""
        if not re.fullmatch(
            r"[\w.]+",
            text := re.sub(
                r"[\s\\]", "", text_of(node) if m.matches(node, m.Name() | m.Attribute()) else "?"
            ),
        ):
            return None
        root = node
        while isinstance(root, cst.Attribute):
            root = root.value
        names = [each.name for each in self.get_metadata(metadata.QualifiedNameProvider, root, ())]
        found = (name + text.removeprefix(root.value) for name in names or [root.value])
        return next((name[6:] for name in found if _TORCHS.match(name)), None)

    def _is_read(self, node: Any) -> bool:
        context = self.get_metadata(metadata.ExpressionContextProvider, node, None)
        return context == metadata.ExpressionContext.LOAD

    def _kind(self, node: Any, parent: Any) -> tuple[str, str | None]:
        is_read = self._is_read(node)
        if isinstance(node, cst.Tuple) and isinstance(parent, cst.Return):
            return "gradients", "backward" if self._is_in_backward(parent) else None
        if isinstance(node, cst.Call):
            if api := self._api(node.func):
                return "call", api
            return "method", node.func.attr.value if isinstance(node.func, cst.Attribute) else None
        if isinstance(node, cst.Name | cst.Attribute):
            is_part = any(
                getattr(parent, name, None) is node for name in ("func", "keyword", "attr")
            )
            if is_part or not is_read:
                return "", None
            if (api := self._api(node)) is not None:
                is_whole = not (isinstance(parent, cst.Attribute) and self._is_read(parent))
                return "name", api if is_whole else None
            return "attribute", node.attr.value if isinstance(node, cst.Attribute) else None
        if isinstance(node, cst.Subscript) and is_read:
            return ("rate", "lr") if m.matches(node, _RATE) else ("index", "__getitem__")
        if m.matches(node, m.Assign(targets=[m.AssignTarget(m.Subscript())])):
            return "store", "__setitem__"
        if isinstance(node, cst.AugAssign):
            return "augment", _special(node.operator, "i")
        if isinstance(node, cst.UnaryOperation):
            return "operator", {"-": "__neg__", "~": "__invert__"}.get(
                text_of(node.operator).strip()
            )
        if isinstance(node, cst.BinaryOperation):
            return "operator", _special(node.operator)
        if isinstance(node, cst.Comparison) and len(node.comparisons) == 1:
            return "operator", _special(node.comparisons[0].operator)
        return "", None

    def on_visit(self, node: Any) -> bool:
        if isinstance(node, cst.Import | cst.ImportFrom | cst.MatchPattern):
            return False
        if isinstance(node, cst.Annotation):
            self._annotations |= set(map(id, m.findall(node, m.DoNotCare())))  # type: ignore[arg-type]
        if not isinstance(node, cst.BaseExpression | cst.Assign | cst.AugAssign):
            return True
        if isinstance(node, cst.List | cst.Tuple | cst.UnaryOperation | cst.BinaryOperation):  # noqa: SIM102
            if _is_literal(node):
                return False
        parent = self.get_metadata(metadata.ParentNodeProvider, node)
        kind, name = self._kind(node, parent) if id(node) not in self._inner else ("", None)
        if kind == "rate":
            self._inner |= {id(node.value), id(node.value.value)}  # type: ignore[union-attr]
        if (truth := self._truth(node)) and not m.matches(node, _LOGIC | m.Comparison()):
            self._add("truth", truth, node)
        if id(node) in self._annotations:
            if kind == "name" and name is not None:
                self._add(kind, name, node, is_used=False, consumer="an annotation")
        elif name is not None:
            site = self._add(kind, name, node, is_tight=isinstance(parent, TIGHT))
            site.is_used = not isinstance(parent, cst.Expr) and not self._is_tested(node)
            if isinstance(parent, cst.Assign) and parent.value is node:
                site.target = text_of(parent.targets[0].target)
            elif isinstance(parent, cst.Arg):
                call: Any = self.get_metadata(metadata.ParentNodeProvider, parent)
                site.consumer = text_of(getattr(call, "func", parent))
            elif isinstance(parent, cst.CompFor):
                whole = self.get_metadata(metadata.ParentNodeProvider, parent)
                only_reads = m.matches(
                    getattr(whole, "elt", whole), m.Subscript() | m.FormattedString()
                )
                site.consumer = "a reading" if only_reads else ""
        return kind != "name" or name is None

    def _add(self, kind: str, name: str, node: Any, **rest: Any) -> Site:
        at = self.get_metadata(metadata.PositionProvider, node)
        self.sites.append(Site(kind, name, node, self.file, at.start.line, at.end.line, **rest))
        _describe(self.sites[-1])
        return self.sites[-1]

    def _truth(self, node: Any) -> str | None:
        """The name of its site, if its truth is tested."""
        above = self.get_metadata(metadata.ParentNodeProvider, node)
        if isinstance(above, cst.BooleanOperation):
            whole = self._truth(above)
            if whole == "__bool__":
                return whole
            return "or" if above.left is node or whole == "or" else None
        if isinstance(above, _COMPREHENSIONS) and above.elt is node:
            return "__bool__" if self._taker(above) in ("any", "all") else None
        if self._taker(node) in ("any", "all"):
            return None if isinstance(node, _COMPREHENSIONS) else "elements"
        is_tested = getattr(above, "test", None) is node or m.matches(above, _LOGIC)
        return "__bool__" if is_tested or self._taker(node) == "bool" else None

    def _taker(self, node: Any) -> str:
        """The function that it is an argument of, if that is a plain name."""
        above = self.get_metadata(metadata.ParentNodeProvider, node)
        if not isinstance(above, cst.Arg) or above.star or above.value is not node:
            return ""
        called = getattr(self.get_metadata(metadata.ParentNodeProvider, above), "func", None)
        return called.value if isinstance(called, cst.Name) else ""

    def _is_in_backward(self, node: Any) -> bool:
        while not isinstance(node, cst.FunctionDef):
            node = self.get_metadata(metadata.ParentNodeProvider, node)
        is_static = any(text_of(each.decorator) == "staticmethod" for each in node.decorators)
        return is_static and node.name.value == "backward"

    def _is_tested(self, node: Any) -> bool:
        above = self.get_metadata(metadata.ParentNodeProvider, node)
        while isinstance(above, cst.Arg | cst.Element | cst.Tuple):
            above = self.get_metadata(metadata.ParentNodeProvider, above)
        is_class = isinstance(node, cst.Name | cst.Attribute)
        return is_class and m.matches(above, m.Call(m.Name("isinstance") | m.Name("issubclass")))


def _describe(site: Site) -> None:
    def placeholder(at: int, operand: Any) -> Any:
        site.operands.append("" if _is_literal(operand) else text_of(operand))
        return cst.Name(f"_{at}") if site.operands[-1] else operand

    node = with_operands(site.kind, site.node, placeholder)
    if site.kind == "call":
        node = node.with_changes(func=cst.parse_expression(f"torch.{site.name}"))
    text = text_of(node).rstrip("; ")
    if site.kind == "name":
        text = f"torch.{site.name}".rstrip(".")
    if site.kind == "truth":
        text = f"({text}).bool()" if site.name == "elements" else f"bool({text})"
    is_statement = site.kind in ("store", "augment")
    site.form = ast.unparse(ast.parse(text if is_statement else f"({text})"))


@dataclass
class File:
    """One file of the program. The snippet's name is ""."""

    name: str
    module: cst.Module
    sites: list[Site]

    @classmethod
    def of(cls, name: str, text: str) -> File:
        wrapper, finder = metadata.MetadataWrapper(cst.parse_module(text), True), _Finder(name)
        wrapper.visit(finder)
        return cls(name, wrapper.module, finder.sites)

    def changed(self, change: Callable[[Site, Any], Any]) -> cst.Module:
        """`change` is given each site with its node, in which the inner sites are done."""
        by_node: dict[int, list[Site]] = {}
        for site in reversed(self.sites):  # a call before the test of its truth
            by_node.setdefault(id(site.node), []).append(site)

        class Changer(cst.CSTTransformer):
            def on_leave(self, old: Any, new: Any) -> Any:
                for site in by_node.get(id(old), ()):
                    new = change(site, new)
                return new

        return self.module.visit(Changer())

    def watched(self, numbers: dict[Site, int]) -> str:
        """The text, with every site telling `probes/porting.py` of its operands."""

        def told(member: str, *values: Any) -> cst.Call:
            args = (cst.Integer(str(each)) if isinstance(each, int) else each for each in values)
            return cst.Call(
                cst.parse_expression(f"_watcher_.{member}"), [cst.Arg(_bare(each)) for each in args]
            )

        def change(site: Site, node: Any) -> Any:
            number, count = numbers[site], sum(map(bool, site.operands))

            def wrap(at: int, operand: Any) -> Any:
                if site.kind == "augment":
                    target = cst.parse_expression(text_of(site.node.target))
                    return told("operand", number, 1, 2, operand, target) if at else operand
                return told("operand", number, at, count, operand) if site.operands[at] else operand

            if not site.may_be_torchs:
                return node
            node = with_operands(site.kind, node, wrap)
            if site.kind == "truth":  # `if(x):` has no space to spare
                return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
            if site.kind == "call" and not count:
                node = node.with_changes(func=told("reached", number, node.func))
            return (
                told("made", number, node)
                if site.kind == "call" and site.name[:3] == "nn."
                else node
            )

        return self.changed(change).code


def _bare(node: Any) -> Any:
    """In parentheses if it could not be an argument among others."""
    needs = isinstance(node, cst.GeneratorExp | cst.Yield | cst.Tuple) and not node.lpar
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]) if needs else node


def settle_owners(sites: list[Site]) -> Iterator[Site]:
    """Those that are torch's. Where one did not run, its operand's name or maker must tell."""
    owners = {
        s.operands[0]: s.seen["owner"] for s in sites if s.seen and s.operands and s.seen["owner"]
    }
    assigned = set[tuple[str, str]]()
    inner_first = sites[::-1]
    for site in sorted(inner_first, key=lambda s: s.last_line):
        if site.kind in ("call", "name"):
            site.owner = "torch"
        elif site.kind == "gradients":
            site.owner = "Function"
        elif site.seen:
            has_tensor = any(word.startswith("dtype") for word in site.words)
            site.owner = "Tensor" if site.kind == "operator" and has_tensor else site.seen["owner"]
        elif site.kind in ("method", "operator") and (site.file, site.operands[0]) in assigned:
            site.owner = "Tensor"
        else:
            site.owner = next(
                filter(None, map(owners.get, site.operands[: 1 + (site.kind == "operator")])), ""
            )
        gives_tensor = site.owner == "Tensor" and site.kind not in ("attribute", "truth")
        gives_tensor |= site.kind == "call" and site.name.islower()
        assigned.discard((site.file, site.target))
        if gives_tensor and site.name not in _LEAVING:
            assigned |= {(site.file, site.target)} if site.target else set()
            if not site.seen:
                owners.setdefault(text_of(site.node), "Tensor")
    return (
        site
        for site in sites
        if site.owner == "Tensor" or (site.owner and not site.name.startswith("__"))
    )
