"""What a port could say at a site: Paddle's own words first, then PaConvert's, then a helper."""

from __future__ import annotations

import ast
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..core.syntax import parse
from ..knowledge import arguments, shipped
from ..knowledge.entries import spellings_of
from ..knowledge.helpers import catalogue
from ..knowledge.remedy import Remedy
from ..knowledge.renames import Renames
from ..knowledge.spellings import arguments_of
from . import translator
from .option import Option
from .sites import Site

CAST, CONVERTED = "cast", "PaConvert"
_CAST = "Paddle does not cast to one dtype by itself, as torch does."
_BY_POSITION = "Paddle names its arguments otherwise, or lacks one that changes nothing here."
_IN_PLACE = re.compile(r", inplace=\w+(?=[,)])|(?<=\()inplace=\w+(, |(?=\)))")
_DTYPE = re.compile(r".+\.(dtype|b?(float|int|uint|long|double|half|bool)\d*)")
_NOT_A_SLICE = re.compile(r"[\[(TF]|(^|, )_\d+(,|$)|:.*:[-_]")
"""In an index, more than numbers, None, `...` and slices that go forwards."""
_GRADIENTS = "Paddle wants a gradient for each tensor argument, and none for the others."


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


def _words_in(site: Site, form: str) -> Iterator[str]:
    """What a remedy's `when` may ask for, and the source shows."""
    constants = (n for n in ast.walk(ast.parse(form)) if isinstance(n, ast.Constant))
    numbers = {type(each.value).__name__ for each in constants} & {"int", "float", "complex"}
    yield from (f"python {kind}" for kind in numbers)
    if site.kind == "name" and not site.is_used:
        yield "class test"
    if "generator=_" in form:
        yield "a generator"
    if "out=" in form:
        yield "out"
    if site.operands and _DTYPE.fullmatch(site.operands[-1]):
        yield "a dtype"
    if site.kind in ("index", "store") and _NOT_A_SLICE.search(
        form.partition("[")[2].rpartition("]")[0]
    ):
        yield "index"


def _op_of(api: str) -> str:
    """Not for a write or an operator, which take their arguments otherwise."""
    return "" if api.endswith("_") else shipped.op_of(api)


def _plain(form: str) -> str:
    return re.sub(r"^torch\b", "paddle", form)


def _keywords(text: str) -> list[str]:
    return [str(n.arg) for n in ast.walk(ast.parse(text)) if isinstance(n, ast.keyword) and n.arg]


def _what_is_renamed(before: str, after: str) -> str:
    """A sentence on how two calls differ."""
    old, new = (text.removeprefix("_0.").partition("(")[0] for text in (_plain(before), after))
    gone = [f"`{each}`" for each in _keywords(before) if each not in _keywords(after)]
    name = f"calls it {new}" if new != old and re.fullmatch(r"[\w.]+", new) else ""
    said = [name, f"has no keyword {' or '.join(gone)}" if gone else ""]
    return f"Paddle {', and '.join(filter(None, said)) or 'takes its arguments otherwise'}."


class Options:
    """Lists what a port could say at one site."""

    def __init__(
        self, site: Site, renames: Renames, stand_ins: Sequence[Option] | None, is_open: bool
    ) -> None:
        """A site that names a class has its `stand_ins` in place of helpers.

        `is_open` is as for `Classes`.
        """
        self.site, self._renames, self.stand_ins = site, renames, stand_ins
        self.form = self._whole = arguments.with_reduction(site.api, site.form)
        if (
            site.is_used
        ):  # the result need not also be written into the input; the proof shows if so
            self.form = _IN_PLACE.sub("", self.form)
        self._words = {*site.words, *_words_in(site, self.form), "" if is_open else "a snippet"}

    def _of(self, text: str, name: str, why: str) -> Option:
        return Option(text, (Remedy(name, (self.site.api,), why),))

    def _exists(self, api: str) -> bool:
        return self._renames.other_name(api) == f"paddle.{api}"

    @property
    def _is_named(self) -> bool:
        """Whether it is a function or a method, with a name that Paddle may have too."""
        site = self.site
        return site.kind in ("call", "name", "method") and site.owner in ("torch", "Tensor")

    # In Paddle's own words

    @functools.cached_property
    def plain(self) -> list[Option]:
        """The call as it stands, unless Paddle lacks the name."""
        is_there = not (self._is_named and self.site.name) or self._exists(self.site.api)
        return [Option(_plain(self.form))] if is_there else []

    def _with_paddles_names(self, form: str) -> str:
        site = self.site
        if site.kind == "method" and not self._renames.other_name(site.api):
            if not self._renames.other_name(site.name):
                return ""
            form = re.sub(r"^_0\.(\w+)\(", r"torch.\1(_0, ", form).replace(", )", ")")
        return self._renames.side(form) or _plain(form)

    @functools.cached_property
    def renamed(self) -> list[Option]:
        """With Paddle's name for it, and for its keywords."""
        text = self._with_paddles_names(self.form) if self._is_named else ""
        if text in ("", _plain(self.form)) or not parse(text):
            return []
        return [self._of(text, text.partition("(")[0], _what_is_renamed(self.form, text))]

    def _rearranged(self) -> Iterator[Option]:
        """With its keywords by position, or its options by keyword."""
        api = self.site.api
        forms = arguments.by_position(api, self.form, True), arguments.by_keyword(api, self.form)
        for at, form in enumerate((arguments.by_position(api, self.form), *forms)):
            text = self._with_paddles_names(form) if self._is_named and form != self.form else ""
            if text and parse(text):
                yield self._of(text, f"rearranged {at}", _BY_POSITION)

    def _gradients(self) -> Iterator[Option]:
        """A custom `backward` returns None for what is no tensor, and perhaps for some that are."""
        returned = [ast.unparse(each) for each in (arguments_of(self.form) or [[]])[0]]
        last_dropped = returned[:-1] if returned[-1:] == ["None"] else []
        for at, kept in enumerate(([each for each in returned if each != "None"], last_dropped)):
            if 0 < len(kept) < len(returned):
                remedy = Remedy(f"gradients {at}", (self.site.api,), _GRADIENTS, always=not at)
                yield Option(", ".join(kept), (remedy,))

    @functools.cached_property
    def spelt(self) -> list[Option]:
        """As its entry spells it. A function that is passed on becomes a lambda."""
        site = self.site
        if site.kind == "gradients":
            return list(self._gradients())
        if site.owner == "numpy":
            (remedy,) = (each for each in catalogue().remedies if each.name == "on_arrays")
            return [Option("on_arrays(" + self.form.replace("(", ", ", 1), (remedy,))]
        found, given = [], arguments_of(self.form)
        for each in (e for e in spellings_of(site.api) if _holds(e.remedy.when, self._words)):
            text = each.write(*given) if given else None
            is_passed_on = site.kind == "name" and site.is_used and self.stand_ins is None
            if is_passed_on and not (text or self.plain):
                text = each.as_lambda()
            found += [Option(text, (each.remedy,))] if text else []
        return list(filter(self.may_repeat, found))

    @property
    def forced(self) -> list[Option]:
        """Those to take even if the plain call matches, as no single call shows its fault."""
        if "shared" in self._words and not self.site.operands[0].endswith("]"):
            writes = (each for each in self._helped(self.form) if "in_place" in each.names)
            return sorted(writes, key=lambda each: each.cost)
        always = [each for each in self.spelt if each.remedies[0].always]
        if always or not any(each.always for each in catalogue().for_api(self.site.api)):
            return always
        helped = (each for each in self._helped(self._whole) if each.remedies[0].always)
        return [each for each in helped if self.site.is_used or not each.remedies[0].wraps]

    @functools.cached_property
    def native(self) -> list[Option]:
        """Those that are at hand, in the order in which to try them."""
        if self.stand_ins is not None and self.spelt:  # Paddle's class has other defaults
            return self.spelt
        return self.forced or sorted(
            [*self.plain, *self.spelt, *self.renamed], key=lambda e: e.cost
        )

    # With a helper

    def _parts(self, form: str) -> tuple[str, str, str]:
        """As a call of one function: Paddle's own, the arguments, and what goes before."""
        site = self.site
        node: Any = ast.parse(arguments.by_position(site.api, form)).body[0]
        if site.kind in ("call", "method"):
            given = ["_0"] if site.kind == "method" else []
            given += map(ast.unparse, [*node.value.args, *node.value.keywords])
            return f"paddle.{site.api}", ", ".join(given), ""
        name = site.name.strip("_")
        own = f"operator.{name}_" if name in ("and", "or") else f"operator.{name}"
        if site.kind in ("index", "store"):
            subscript = node.value if site.kind == "index" else node.targets[0]
            index = ast.unparse(ast.Subscript(ast.Name("np.s_"), subscript.slice))
            given = [ast.unparse(subscript.value), index]
            return own, ", ".join(given + [ast.unparse(node.value)] * (site.kind == "store")), ""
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
            names = filter(None, (api, api.removeprefix("Tensor."), _op_of(api)))
            others = list(filter(None, map(self._renames.other_name, names)))
            inner[:1] = [(other, ()) for other in others[:1]]
        for (text, used), count in itertools.product(inner, range(min(len(wrappers), 2) + 1)):
            for chosen in itertools.combinations(wrappers, count):
                wrapped = functools.reduce(lambda t, w: f"{w.name}({t})", chosen, text)
                yield wrapped, (*used, *chosen)
        plain_api = api.replace("__i", "__") if api.endswith("__") else api.removesuffix("_")
        is_write = self.site.kind == "augment" or re.search("[^_]_$", api)
        if plain_api != api and is_write and not api.startswith("nn.init"):
            (remedy,) = (each for each in catalogue().remedies if each.name == "in_place")
            out_of_place = own.replace("operator.i", "operator.").removesuffix("_")
            out_of_place += "_" if out_of_place.endswith((".and", ".or")) else ""
            for text, used in self._callees(plain_api, out_of_place):
                yield f"in_place({text})", (*used, remedy)

    def _helped(self, form: str) -> Iterator[Option]:
        site = self.site
        if site.kind in ("rate", "gradients", "truth", "setting"):
            return
        own, given, before = ("", "", "") if site.kind == "name" else self._parts(form)
        for callee, used in self._callees(site.api, own or f"paddle.{site.api}"):
            is_wrapped = any(each.wraps for each in used)
            if site.kind == "name":
                yield from [Option(callee, used)] if used and not is_wrapped else []
            elif (used or callee != own) and not (is_wrapped and site.kind == "attribute"):
                renamed = Remedy(callee, (site.api,), f"Paddle calls it {callee}.")
                yield Option(f"{before}{callee}({given})", used or (renamed,))

    def may_repeat(self, option: Option) -> bool:
        """An operand that is computed must not be computed twice."""
        return all(
            option.names.count(f"_{at}") <= 1
            or re.fullmatch(r"[\w.]+", text)
            or self.site.kind == "augment"
            for at, text in enumerate(self.site.operands)
        )

    def _cast(self, option: Option) -> Iterator[Option]:
        """With its tensors cast to one dtype: a wider one among them, or float32."""
        site = self.site
        is_expression = site.kind in ("call", "method", "operator")
        dtypes = site.seen["dtypes"] if site.seen and is_expression else {}
        floats = sorted({each for each in dtypes.values() if "float" in each}, key=lambda d: d[-2:])
        wanted = floats[-1:] or (["int64"] if len({*dtypes.values()}) > 1 else []) + ["float32"]
        for dtype in wanted:
            text = option.text
            for at in (at for at, own in dtypes.items() if own != dtype):
                text = re.sub(rf"\b_{at}\b", f'_{at}.astype("{dtype}")', text)
            if text != option.text:
                yield Option(text, (*option.remedies, Remedy(CAST, (site.api,), _CAST)))

    def further(self, converted: translator.Converted | None = None) -> list[Option]:
        """The options that are not `native`, the shortest first. `converted` is PaConvert's."""
        if self.stand_ins is not None:
            return list(self.stand_ins)
        found = [cast for each in self.native if not each.cost for cast in self._cast(each)]
        found += *self._rearranged(), *self.spelt
        if converted:
            why = _what_is_renamed(self.form, converted.text)
            why = why if self.plain else "Paddle does not have it."
            found.append(
                self._of(converted.text, CONVERTED, why)._replace(defines=converted.defines)
            )
        found += self._helped(self.form)
        if self.form != self._whole:
            found += [Option(_plain(self._whole)), *self._helped(self._whole)]
        texts = {_plain(self.form), *(each.text for each in self.native)}
        new = {each.text: each for each in reversed(found) if each.text not in texts}
        return sorted(filter(self.may_repeat, reversed(new.values())), key=lambda each: each.cost)

    @property
    def may_be_converted(self) -> bool:
        return self._is_named and self.site.kind != "name" and self.stand_ins is None

    def is_known_to_differ(self) -> bool:
        """Silently, on ordinary float32 or int64 input."""
        return any(
            each.silent
            and each.labels["variant"] not in ("error", "nan", "inf")
            and each.labels["form"] in ("function", "method", "layer", "defaults")
            and "state_dict" not in each.code
            and {"float32", "int64"} & {*each.labels["dtypes"].split()}
            for each in shipped.findings_of(shipped.op_of(self.site.api))
        )


def fits(option: Option) -> bool:
    """Whether a helper function's signature takes the call. A short one may take fewer."""
    call: Any = getattr(ast.parse(option.text).body[0], "value", None)
    source = catalogue().definitions.get(ast.unparse(getattr(call, "func", ast.Pass())), "")
    if not source.startswith("def "):
        return True
    has: Any = ast.parse(source).body[0].args  # type: ignore[attr-defined]
    names, given = [each.arg for each in has.args], {each.arg for each in call.keywords}
    if not arguments_of(option.text):  # what is unpacked may be any of torch's arguments
        return option.text.startswith("torch_") or bool(has.defaults[1:])
    needed = names[len(call.args) : len(names) - len(has.defaults)]
    takes = given <= {*names, *(each.arg for each in has.kwonlyargs)} or has.kwarg
    return bool(takes and given >= {*needed} and (len(call.args) <= len(names) or has.vararg))
