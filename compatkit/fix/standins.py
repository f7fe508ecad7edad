"""The classes that can take the name of one of torch's layers, optimisers or schedulers.

Those with weights or state are written by hand. Any other is written here, as a subclass of
Paddle's own layer that takes torch's arguments and keeps them as attributes.
"""

from __future__ import annotations

import ast
import dataclasses
import textwrap
from collections.abc import Iterator

from ..knowledge import arguments
from ..knowledge.entries import entry
from ..knowledge.helpers import catalogue
from ..knowledge.remedy import Remedy
from ..knowledge.renames import Renames, counterpart
from ..knowledge.spellings import arguments_of
from .option import Option

_WHY = "Paddle's class takes other arguments, and does not keep them under torch's names."
_WRITES = """

    def forward(self, input):
        if not self.inplace:
            return super().forward(input)
        return write(input, super().forward(input.clone()))"""
_HANDLED = ("inplace", "size_average", "reduce", "device", "dtype")
"""Options that no layer of Paddle's need take: they are dropped, or become another."""


def _wrapped(start: str, items: str, end: str) -> str:
    """A line of code that is broken after commas."""
    text = items.replace(" ", "\0").replace(",\0", ", ") + end
    lines = textwrap.wrap(text, 100 - len(start), break_long_words=False, break_on_hyphens=False)
    return start + f"\n{' ' * len(start)}".join(lines).replace("\0", " ")


def _paddles_call(api: str, parameters: list[str], renames: Renames) -> tuple[str, list[str]]:
    """A call of Paddle's class on torch's parameters, and the parameters that it takes."""
    required = [each for each in parameters if "=" not in each]
    options = [each.partition("=")[0] for each in parameters if "=" in each]
    options = [each for each in options if each != "inplace"]
    spelling = next(iter(entry(api).spellings), None)
    other = renames.other_name(api)
    if spelling:
        is_used = {node.id for node in ast.walk(ast.parse(spelling.paddle)) if hasattr(node, "id")}
        taken = {name: name for name in options if name in is_used}
    elif other:
        theirs = renames.parameters(other.removeprefix("paddle."))
        taken = {name: own for name in options if (own := counterpart(api, name, theirs))}
    else:
        return "", []
    taken |= {name: name for name in ("size_average", "reduce") if name in options}
    given = ", ".join([*required, *(f"{own}={name}" for name, own in taken.items())])
    form = arguments.with_reduction(api, f"{other or 'layer'}({given})")
    if spelling and (found := arguments_of(form)):
        form = dataclasses.replace(spelling, only="True").write(*found) or ""
    return form, [*required, *taken]


def _subclass(api: str, renames: Renames) -> str:
    """The source of a subclass of Paddle's layer. It is empty if Paddle has none."""
    signature = arguments.parameters(api)
    parameters = [each for each in signature if each[0] != "*"]
    call, taken = _paddles_call(api, parameters, renames)
    if not (call and parameters):
        return ""
    base, _, given = call.partition("(")
    defaults = dict(each.partition("=")[::2] for each in parameters)
    lines = [
        f"class {api.rpartition('.')[2]}({base}):",
        _wrapped("    def __init__(", ", ".join(["self", *signature]), "):"),
    ]
    for name in (each for each in defaults if each not in (*taken, *_HANDLED)):
        lines.append(f"        if {name} != {defaults[name]}:")
        lines.append(f'            raise NotImplementedError("{base} has no {name}")')
    kept = ", ".join(f"{name}={name}" for name in defaults if name not in _HANDLED[1:])
    lines.append(_wrapped("        vars(self).update(", kept, ")"))
    lines.append(_wrapped("        super().__init__(", given, ""))
    return "\n".join(lines).replace("'", '"')


def _takes_torchs_arguments(api: str, renames: Renames) -> bool:
    """Whether Paddle's class of this name starts with torch's parameters."""
    if renames.other_name(api) != f"paddle.{api}" or entry(api).spellings:
        return False
    ours = [each.partition("=")[0] for each in arguments.parameters(api)]
    return renames.parameters(api)[: len(ours)] == ours


def stand_ins(api: str, renames: Renames, with_settings: bool) -> Iterator[Option]:
    """Each class for `api`, the first choice first. `with_settings`, it has torch's attributes."""
    name, written = api.rpartition(".")[2], catalogue().for_api(api)
    own = [each for each in written if each.name == name or each.is_paddles]
    yield from (Option(each.name, (each,)) for each in own)
    if not own and api.startswith("nn."):
        if _takes_torchs_arguments(api, renames) and not with_settings:
            yield Option(f"paddle.{api}")
        if source := _subclass(api, renames):
            yield Option(name, (Remedy(name, (api,), _WHY),), ((name, source),))
        if source and "inplace=False" in source:
            remedy = Remedy(f"{name} in place", (api,), "Paddle's layer does not work in place.")
            yield Option(name, (remedy,), ((name, source + _WRITES),))
    others = (Option(each.name, (each,)) for each in written if not (each in own or each.wraps))
    yield from sorted(others, key=lambda each: each.cost)
