"""What a port could say at a site: Paddle's own words first, then PaConvert's, then a helper."""

from __future__ import annotations

import ast
import functools
import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ..core.syntax import parse
from ..knowledge import shipped
from ..knowledge.renames import Renames
from . import translator
from .catalogue import Remedy, catalogue
from .native import spellings_of
from .sites import Site

_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
"""torch accepts these spellings too."""
_RENAMED, _CONVERTED = (
    "Paddle has another name for it, or for a keyword.",
    "This is how PaConvert writes it.",
)
CAST = "cast"
_CAST = "Paddle does not cast to one dtype by itself, as torch does."


class Option(NamedTuple):
    """One thing that a port could say at a site, and the remedies that it uses."""

    text: str
    """Source, with the site's placeholders."""
    remedies: tuple[Remedy, ...] = ()

    @property
    def names(self) -> list[str]:
        return _names(self.text)

    @property
    def cost(self) -> int:
        """The lines of the helpers that it needs."""
        return _cost(tuple(self.names))


@functools.lru_cache(4096)
def _names(text: str) -> list[str]:
    return [node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)]


@functools.lru_cache(4096)
def _cost(names: tuple[str, ...]) -> int:
    texts = (text for text in catalogue().source(names).values() if not text.startswith("import "))
    return sum(bool(line) for text in texts for line in text.split("\n"))


def _holds(when: str, words: Collection[str]) -> bool:
    dtypes = [word.removeprefix("dtype ") for word in words if word.startswith("dtype ")]
    exact = any("float" not in dtype and "complex" not in dtype for dtype in dtypes)
    if when == "mixed or number":
        return len(dtypes) + any(word.startswith("python ") for word in words) > 1
    if when == "mixed":
        wider_number = "python complex" in words or ("python float" in words and exact)
        return len(dtypes) > 1 or wider_number or ("bool" in dtypes and "python int" in words)
    if when == "signed":
        return bool({*dtypes} - {"bool", "uint8"})
    if when == "narrow":
        return any(dtype == "bool" or dtype.endswith(("t8", "t16")) for dtype in dtypes)
    return exact if when == "integer" else when in ("", "view", *words)


def _op_of(api: str) -> str:
    """Not for a write or an operator, which take their arguments otherwise."""
    return "" if api.endswith("_") else shipped.op_of(api)


def _plain(form: str) -> str:
    return re.sub(r"^torch\b", "paddle", form)


class Options:
    """Lists what a port could say at one site."""

    def __init__(self, site: Site, renames: Renames) -> None:
        self.site, self._renames = site, renames
        self.form = site.form
        """A result that is used need not also be written into the input. The proof shows if so."""
        if site.is_used:
            self.form = re.sub(r", inplace=\w+|inplace=\w+(, )?", "", self.form)
        self._node: Any = ast.parse(self.form).body[0]
        literals = (
            type(n.value).__name__ for n in ast.walk(self._node) if isinstance(n, ast.Constant)
        )
        self._words = site.words | {
            f"python {kind}" for kind in literals if kind in ("int", "float", "complex")
        }
        self._words |= {"class test"} if site.kind == "name" and not site.is_used else set()
        self._words |= {"out"} if "out=" in self.form else set()
        self._words |= {"index"} if self._has_an_index() else set()

    def _has_an_index(self) -> bool:
        """Whether it is more than numbers, None, `...` and slices that go forwards."""
        index = re.search(r"\[(.*)\]", self.form) if self.site.kind in ("index", "store") else None
        return bool(index and re.search(r"[\[(TF]|(^|, )_\d+(,|$)|:.*:[-_]", index[1]))

    def _of(self, text: str | None, name: str, why: str) -> Iterator[Option]:
        if text and parse(text):  # a keyword cannot be made of `*args` or `**kwargs`
            yield Option(text, (Remedy(name, (self.site.api,), why, "intended"),))

    def _as_a_function(self) -> str:
        return re.sub(r"^_0\.(\w+)\(", r"torch.\1(_0, ", self.form).replace(", )", ")")

    @functools.cached_property
    def renamed(self) -> list[Option]:
        site = self.site
        if site.owner not in ("torch", "Tensor") or site.kind not in ("call", "name", "method"):
            return []
        is_absent = site.kind == "method" and not self._renames.other_name(site.api)
        form = self._as_a_function() if is_absent else self.form
        if is_absent and not self._renames.other_name(site.name):
            return []
        text = self._renames.side(form) or (_plain(form) if is_absent else "")
        return [*self._of(text, text.partition("(")[0], _RENAMED)]

    def _parts(self) -> tuple[str, str, str]:
        """As a call of one function: Paddle's own, the arguments, and what goes before."""
        site, node = self.site, self._node
        if site.kind in ("call", "method"):
            for keyword in node.value.keywords:
                keyword.arg = _NUMPY_KEYWORDS.get(keyword.arg, keyword.arg)
            given = ["_0"] if site.kind == "method" else []
            given += map(ast.unparse, [*node.value.args, *node.value.keywords])
            return f"paddle.{site.api}", ", ".join(given), ""
        name = site.name.strip("_")
        own = f"operator.{name}_" if name in ("and", "or") else f"operator.{name}"
        if site.kind in ("index", "store"):
            subscript = node.value if site.kind == "index" else node.targets[0]
            given = [
                ast.unparse(subscript.value),
                f"np.s_[{ast.unparse(subscript).partition('[')[2]}",
            ]
            return (
                own,
                ", ".join([*given, ast.unparse(node.value)] if site.kind == "store" else given),
                "",
            )
        if site.kind == "augment":
            return own, f"_0, {ast.unparse(node.value)}", "_0 = "
        operands = (n for n in ast.iter_child_nodes(node.value) if isinstance(n, ast.expr))
        return own, ", ".join(map(ast.unparse, operands)), ""

    def _callees(self, api: str, own: str) -> Iterator[tuple[str, tuple[Remedy, ...]]]:
        """Each stand-in, and Paddle's own, under every set of the wrappers that fit."""
        fitting = [
            each for each in catalogue().for_api(api, _op_of(api)) if _holds(each.when, self._words)
        ]
        wrappers = [each for each in fitting if each.wraps and each.name != "in_place"]
        inner = [(own, ()), *((each.name, (each,)) for each in fitting if not each.wraps)]
        if own.startswith("paddle.") and not self._exists(api):
            others = (
                self._renames.other_name(each)
                for each in (api, api.removeprefix("Tensor."), _op_of(api))
                if each
            )
            inner[:1] = [(other, ()) for other in [next(filter(None, others), None)] if other]
        for (text, used), count in itertools.product(inner, range(min(len(wrappers), 2) + 1)):
            for chosen in itertools.combinations(wrappers, count):
                yield (
                    functools.reduce(lambda t, w: f"{w.name}({t})", chosen, text),
                    (*used, *chosen),
                )
        plain_api = api.replace("__i", "__") if api.endswith("__") else api.removesuffix("_")
        for remedy in (each for each in catalogue().remedies if each.name == "in_place"):
            is_write = self.site.kind == "augment" or re.search("[^_]_$", api)
            if plain_api != api and is_write and not api.startswith("nn.init"):
                out_of_place = own.replace("operator.i", "operator.").removesuffix("_")
                out_of_place += "_" if out_of_place.endswith((".and", ".or")) else ""
                for text, used in self._callees(plain_api, out_of_place):
                    yield f"in_place({text})", (*used, remedy)

    def _exists(self, api: str) -> bool:
        return self._renames.other_name(api) == f"paddle.{api}"

    def _helped(self) -> Iterator[Option]:
        site = self.site
        if site.kind in ("rate", "gradients", "truth"):
            return
        own, given, before = ("", "", "") if site.kind == "name" else self._parts()
        for callee, used in self._callees(site.api, own or f"paddle.{site.api}"):
            is_wrapped = any(each.wraps for each in used)
            if used and site.kind == "name" and not is_wrapped:
                yield Option(callee, used)
            elif (
                (used or callee != own)
                and site.kind != "name"
                and not (is_wrapped and site.kind == "attribute")
            ):
                renamed = Remedy(callee, (site.api,), _RENAMED, "intended")
                yield Option(f"{before}{callee}({given})", used or (renamed,))

    def _may_repeat(self, option: Option) -> bool:
        """An operand that is computed must be computed once, neither more nor less."""
        return all(
            option.names.count(f"_{at}") <= 1
            or re.fullmatch(r"[\w.]+", text)
            or self.site.kind == "augment"
            for at, text in enumerate(self.site.operands)
        )

    @functools.cached_property
    def plain(self) -> list[Option]:
        """The call as it stands, unless Paddle lacks the name."""
        site = self.site
        is_named = site.kind in ("call", "name", "method") and site.owner in ("torch", "Tensor")
        is_there = not (is_named and site.name) or self._exists(site.api)
        return [Option(_plain(self.form))] if is_there else []

    @functools.cached_property
    def spelt(self) -> list[Option]:
        """In Paddle's own words. A bare class has those of a call that only changes its name."""
        site, is_name = self.site, self.site.kind == "name"
        found = spellings_of(site.api, f"{self.form}(_0, _1)" if is_name else self.form)
        if is_name:
            found = ((r, text[:-8]) for r, text in found if re.fullmatch(r"[\w.]+\(_0, _1\)", text))
        fitting = (Option(text, (each,)) for each, text in found if _holds(each.when, self._words))
        return list(filter(self._may_repeat, fitting))

    @functools.cached_property
    def native(self) -> list[Option]:
        """Those that are at hand, in the order in which to try them."""
        forced = self.forced
        return forced or sorted([*self.plain, *self.spelt, *self.renamed], key=lambda e: e.cost)

    @property
    def forced(self) -> list[Option]:
        """Those to take even if the plain call matches, as no single call shows its fault."""
        if "shared" in self._words and not self.site.operands[0].endswith("]"):
            writes = (each for each in self._helped() if "in_place" in each.names)
            return sorted(writes, key=lambda each: each.cost)
        return [each for each in self.spelt if each.remedies[0].always]

    def _cast(self, option: Option) -> Iterator[Option]:
        """With its tensors cast to one dtype: a wider one among them, or float32."""
        site = self.site
        if not (site.seen and site.seen["calls"]) or site.kind not in (
            "call",
            "method",
            "operator",
        ):
            return
        call, places = site.seen["calls"][0], [at for at, text in enumerate(site.operands) if text]
        dtypes = {
            at: call["tensors"][t]["dtype"]
            for at, t in zip(places, call["texts"])
            if t in call["tensors"]
        }
        floats = sorted({each for each in dtypes.values() if "float" in each}, key=lambda d: d[-2:])
        wanted = floats[-1:] or (["int64"] if len({*dtypes.values()}) > 1 else []) + ["float32"]
        remedy = Remedy(CAST, (site.api,), _CAST, "intended")
        for dtype in wanted:
            text = option.text
            for at in (at for at, own in dtypes.items() if own != dtype):
                text = re.sub(rf"\b_{at}\b", f'_{at}.astype("{dtype}")', text)
            if text != option.text:
                yield Option(text, (*option.remedies, remedy))

    def has_strange_keywords(self) -> bool:
        """Whether Paddle's signature lacks one. It may take it all the same."""
        keywords = {
            str(n.arg) for n in ast.walk(self._node) if isinstance(n, ast.keyword) and n.arg
        }
        return bool(self.spelt and self._renames.unknown(self.site.api, keywords))

    def further(self, converted: str | None) -> list[Option]:
        """The others, the shortest first. `converted` is PaConvert's text."""
        found = [cast for each in self.native if not each.cost for cast in self._cast(each)]
        found += *self._of(converted, "PaConvert", _CONVERTED), *self._helped()
        if self.form != self.site.form:
            whole = Options(self.site, self._renames)
            whole.form, whole._node = self.site.form, ast.parse(self.site.form).body[0]
            found += [Option(_plain(whole.form)), *whole._helped()]
        texts = {_plain(self.form), *(each.text for each in self.native)}
        new = {each.text: each for each in reversed(found) if each.text not in texts}
        return sorted(filter(self._may_repeat, reversed(new.values())), key=lambda each: each.cost)

    def is_known_to_differ(self) -> bool:
        """Silently, on valid float32 or int64 input."""
        return any(
            each.silent
            and each.labels["variant"] != "error"
            and each.labels["form"] in ("function", "method", "layer")
            and "state_dict" not in each.code
            and {"float32", "int64"} & {*each.labels["dtypes"].split()}
            for each in shipped.findings_of(shipped.op_of(self.site.api))
        )


def is_class(option: Option) -> bool:
    return catalogue().definitions.get(option.text, "").startswith("class ")


def fits(option: Option) -> bool:
    """Whether a helper function's signature takes the call. A short one may take fewer."""
    call: Any = getattr(ast.parse(option.text).body[0], "value", None)
    source = catalogue().definitions.get(ast.unparse(getattr(call, "func", ast.Pass())), "")
    if not source.startswith("def "):
        return True
    has: Any = ast.parse(source).body[0].args  # type: ignore[attr-defined]
    names, given = [each.arg for each in has.args], {each.arg for each in call.keywords}
    needed = names[len(call.args) : len(names) - len(has.defaults)]
    takes = given <= {*names, *(each.arg for each in has.kwonlyargs)} or has.kwarg
    return bool(takes and given >= {*needed} and (len(call.args) <= len(names) or has.vararg))


def further(many: list[Options]) -> list[list[Option]]:
    is_call = [
        each.site.kind in ("call", "method") and each.site.owner in ("torch", "Tensor")
        for each in many
    ]
    texts = iter(translator.convert([each.form for each, wanted in zip(many, is_call) if wanted]))
    return [each.further(next(texts) if wanted else None) for each, wanted in zip(many, is_call)]
