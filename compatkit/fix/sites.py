"""The places in a file at which a port may have to say something else."""

from __future__ import annotations

import ast
import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import libcst as cst
import libcst.matchers as m
from libcst import metadata

from ..core.operators import NAME_OF
from ..knowledge.arguments import current_name
from .probes.messages import Seen

Change = Callable[[int, Any], Any]
"""Is given an operand's position and node, and returns the node to take its place."""
TIGHT = (
    cst.Attribute, cst.Subscript, cst.Call, cst.BinaryOperation, cst.UnaryOperation, cst.IfExp,
    cst.Comparison, cst.ComparisonTarget, cst.BooleanOperation, cst.StarredElement, cst.Await,
    cst.FormattedStringExpression,
)  # fmt: skip
"""The nodes whose operands bind more tightly than a comma."""
_EMPTY = cst.Module([])
_TORCHS = re.compile(r"torch($|\.(?!classes\.))")  # `torch.classes` holds those of C++ extensions
_VISION = re.compile(r"^torchvision\b")
"""Its names are taken to be under `torch.vision`, as Paddle's are under `paddle.vision`."""
_UNARY = {cst.Minus: "__neg__", cst.BitInvert: "__invert__"}
_MAY_BE_LITERAL = cst.List | cst.Tuple | cst.UnaryOperation | cst.BinaryOperation
_LOGIC = m.BooleanOperation() | m.UnaryOperation(m.Not())
_COMPREHENSIONS = cst.GeneratorExp | cst.ListComp
_GROUPS = m.Attribute(attr=m.Name("param_groups"))
_RATE = m.Subscript(
    m.Subscript(_GROUPS, [m.SubscriptElement(m.Index(m.Integer("0")))]),
    [m.SubscriptElement(m.Index(m.SimpleString(m.MatchRegex(".lr."))))],
)  # fmt: skip


def text_of(node: cst.CSTNode) -> str:
    """The source of a node, as it was written."""
    return _EMPTY.code_for_node(node)


@dataclass(eq=False)
class Site:
    """One expression or statement that may use torch, and what a run saw there."""

    kind: str
    """call, name, method, attribute, operator, index, store, augment, rate, a setting that is
    assigned to, a truth that is tested, or the gradients that a custom `backward` returns."""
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
    """The function that it is an argument of, "a class" for a base, or "an annotation"."""
    target: str = ""
    """The variable that it is assigned to."""
    statement: str = ""
    """The statement, decorator or keyword that says nothing but this, if there is one."""
    seen: Seen | None = None
    """None if it did not run."""
    owner: str = ""
    """Either "torch", or the class of torch's that its first operand belongs to; or else empty."""

    @property
    def api(self) -> str:
        """Such as "nn.functional.pad" or "Tensor.split"."""
        return self.name if self.kind in ("call", "name") else f"{self.owner}.{self.name}"

    @property
    def may_be_torchs(self) -> bool:
        """Whether it is worth watching. A literal is no tensor, and `super()` must stay bare."""
        if self.kind in ("attribute", "method", "truth", "setting"):
            return self.operands[0] not in ("", "super()")
        return self.kind in ("call", "name") or any(self.operands)

    @property
    def words(self) -> set[str]:
        """What a remedy's `when` may ask for. A call that did not run may be given a matrix."""
        taker = "init" if re.search(r"\binit\.\w+$", self.consumer) else self.consumer
        return {*(self.seen["words"] if self.seen else ["2-d"]), f"in {taker}"}


def _in_an_index(node: Any, change: Callable[[Any], Any]) -> Any:
    """A subscript, with its value and each part of its index changed."""

    def part(element: Any) -> Any:
        fields = ("value",) if isinstance(element, cst.Index) else ("lower", "upper", "step")
        given = (name for name in fields if getattr(element, name) is not None)
        return element.with_changes(**{name: change(getattr(element, name)) for name in given})

    value = change(node.value)
    slices = [each.with_changes(slice=part(each.slice)) for each in node.slice]
    return node.with_changes(value=value, slice=slices)


def with_operands(kind: str, node: Any, change: Change) -> Any:
    """A site's node, with its operands changed."""
    positions = itertools.count()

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
    if kind in ("attribute", "setting"):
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


def _special_method(operator: Any, start: str = "") -> str | None:
    """Such as "__add__" for the node of `+`. `start` is "i" for that of `+=`."""
    sign = re.sub(r"#.*|[\s\\]", "", text_of(operator))
    name = NAME_OF.get(sign.removesuffix("=") if start else sign)
    return name and f"__{start}{name}__"


class _Finder(cst.CSTVisitor):
    """Lists the sites of a module, outer ones before those inside them."""

    METADATA_DEPENDENCIES = (
        metadata.PositionProvider,
        metadata.ScopeProvider,
        metadata.ExpressionContextProvider,
    )

    def __init__(self, file: str, starred: Mapping[str, str]) -> None:
        self.file, self.sites, self._starred = file, list[Site](), starred
        self._inner: set[int] = set()
        """The nodes that are parts of `optimizer.param_groups[0]["lr"]`, which is one site."""
        self._annotations: set[int] = set()
        self._path: list[Any] = [None]
        self._parents: dict[int, Any] = {}

    def _api(self, node: Any) -> str | None:
        """The name under torch. A snippet need not import it."""
        if not isinstance(node, cst.Name | cst.Attribute):
            return None
        text = re.sub(r"[\s\\]", "", text_of(node))
        if not re.fullmatch(r"[\w.]+", text):
            return None
        root: Any = node
        while isinstance(root, cst.Attribute):
            root = root.value
        scope = self.get_metadata(metadata.ScopeProvider, root, None)
        names = [each.name for each in scope.get_qualified_names_for(root)] if scope else []
        names = names or [self._starred.get(root.value, root.value)]
        found = (_VISION.sub("torch.vision", n) + text.removeprefix(root.value) for n in names)
        api = next((name.partition(".")[2] for name in found if _TORCHS.match(name)), None)
        return api and current_name(api)

    def _is_read(self, node: Any) -> bool:
        context = self.get_metadata(metadata.ExpressionContextProvider, node, None)
        return context == metadata.ExpressionContext.LOAD

    def _kind(self, node: Any, parent: Any) -> tuple[str, str | None]:
        """The kind and the name of the node's site. The name is None if it is no site."""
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
            if isinstance(parent, cst.AssignTarget) and isinstance(node, cst.Attribute):
                is_own = m.matches(node.value, m.Name("self"))
                return "setting", None if is_own else node.attr.value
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
            return "augment", _special_method(node.operator, "i")
        if isinstance(node, cst.UnaryOperation):
            return "operator", _UNARY.get(type(node.operator))
        if isinstance(node, cst.BinaryOperation):
            return "operator", _special_method(node.operator)
        if isinstance(node, cst.Comparison) and len(node.comparisons) == 1:
            return "operator", _special_method(node.comparisons[0].operator)
        return "", None

    def on_leave(self, node: Any) -> None:
        self._path.pop()

    def on_visit(self, node: Any) -> bool:
        self._parents[id(node)] = self._path[-1]
        self._path.append(node)
        if isinstance(node, cst.Import | cst.ImportFrom | cst.MatchPattern):
            return False
        if isinstance(node, cst.Annotation):
            self._annotations |= set(map(id, m.findall(node, m.DoNotCare())))  # type: ignore[arg-type]
        if not isinstance(node, cst.BaseExpression | cst.Assign | cst.AugAssign):
            return True
        if isinstance(node, _MAY_BE_LITERAL) and _is_literal(node):
            return False
        parent = self._parent(node)
        kind, name = self._kind(node, parent) if id(node) not in self._inner else ("", None)
        if kind == "rate":
            self._inner |= {id(node.value), id(node.value.value)}  # type: ignore[union-attr]
        if (truth := self._truth(node)) and not m.matches(node, _LOGIC | m.Comparison()):
            self._add("truth", truth, node)
        if id(node) in self._annotations:
            if kind == "name" and name is not None:
                self._add(kind, name, node, is_used=False, consumer="an annotation")
        elif name is not None:
            self._note_use(self._add(kind, name, node), parent)
        return kind != "name" or name is None

    def _note_use(self, site: Site, parent: Any) -> None:
        """Fills in what becomes of the site's value."""
        site.is_tight = isinstance(parent, TIGHT)
        site.is_used = not isinstance(parent, cst.Expr) and not self._is_tested(site.node)
        if isinstance(parent, cst.Expr | cst.Decorator):
            site.statement = "@" * isinstance(parent, cst.Decorator) + text_of(site.node)
        elif isinstance(parent, cst.Assign) and parent.value is site.node:
            site.target = text_of(parent.targets[0].target)
            if site.operands[:1] == [site.target] and not parent.targets[1:]:
                site.statement = text_of(parent)
        elif isinstance(target := self._parent(parent), cst.AssignTarget):  # its setting is set
            assignment = self._parent(target)
            site.statement = "" if assignment.targets[1:] else text_of(assignment)
        elif isinstance(parent, cst.Arg):
            taker = self._parent(parent)
            site.consumer = text_of(taker.func) if isinstance(taker, cst.Call) else "a class"
            if m.matches(parent, m.Arg(keyword=m.Name("memory_format"))):
                site.statement = f"memory_format={text_of(site.node)}"

    def _parent(self, node: Any) -> Any:
        return self._parents[id(node)]

    def _add(self, kind: str, name: str, node: Any, **rest: Any) -> Site:
        at = self.get_metadata(metadata.PositionProvider, node)
        self.sites.append(Site(kind, name, node, self.file, at.start.line, at.end.line, **rest))
        _describe(self.sites[-1])
        return self.sites[-1]

    def _truth(self, node: Any) -> str | None:
        """The name of its site, if its truth is tested."""
        above = self._parent(node)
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
        above = self._parent(node)
        if not isinstance(above, cst.Arg) or above.star or above.value is not node:
            return ""
        called = getattr(self._parent(above), "func", None)
        return called.value if isinstance(called, cst.Name) else ""

    def _is_in_backward(self, node: Any) -> bool:
        """Whether the function around it is the `backward` of a custom autograd function."""
        while not isinstance(node, cst.FunctionDef):
            node = self._parent(node)
        is_static = any(text_of(each.decorator) == "staticmethod" for each in node.decorators)
        return is_static and node.name.value == "backward"

    def _is_tested(self, node: Any) -> bool:
        """Whether it is a class that `isinstance` or `issubclass` tests for."""
        above = self._parent(node)
        while isinstance(above, cst.Arg | cst.Element | cst.Tuple):
            above = self._parent(above)
        is_class = isinstance(node, cst.Name | cst.Attribute)
        return is_class and m.matches(above, m.Call(m.Name("isinstance") | m.Name("issubclass")))


def _describe(site: Site) -> None:
    """Fills in the site's `operands` and its `form`."""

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
    text: str
    module: cst.Module
    sites: list[Site]

    @classmethod
    def of(
        cls,
        name: str,
        text: str,
        ours: Collection[int] = (),
        starred: Mapping[str, str] | None = None,
    ) -> File:
        """Parses a text, and finds its sites, but for those on the lines that are `ours`.

        `starred` has the dotted name of what `import *` may have brought from torch.
        """
        wrapper = metadata.MetadataWrapper(cst.parse_module(text), True)
        wrapper.visit(finder := _Finder(name, starred or {}))
        return cls(name, text, wrapper.module, [s for s in finder.sites if s.line not in ours])

    def changed(self, change: Callable[[Site, Any], Any]) -> cst.Module:
        """The module with each site's node replaced by `change`, inner sites first."""
        by_node: dict[int, list[Site]] = {}
        for site in reversed(self.sites):  # a call before the test of its truth
            by_node.setdefault(id(site.node), []).append(site)

        class Changer(cst.CSTTransformer):
            def on_leave(self, old: Any, new: Any) -> Any:
                for site in by_node.get(id(old), ()):
                    new = change(site, new)
                return new

        return self.module.visit(Changer())
