"""Looks up the names and keywords that a port uses. One that Paddle lacks is sure to fail."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping

from ..knowledge import shipped
from ..knowledge.renames import Renames
from .option import Option
from .sites import Site

_DISTRIBUTED = re.compile(
    r"distributed(?!\.is_(available|initialized))\b|nn\.parallel\.(distributed\.)?Distributed"
)
_HOMES = {"Module": "nn.Layer", "Tensor": "Tensor"}
"""Paddle's class for each of torch's whose members are looked up."""


def _name(site: Site, node: ast.Attribute) -> str:
    """The name under paddle of a dotted name, or of a member of the site's object; or else ""."""
    text = ast.unparse(node)
    if re.fullmatch(r"paddle\.[\w.]+", text):
        return text.removeprefix("paddle.")
    torchs = f"{'nn.' * (site.owner == 'Module')}{site.owner}.{node.attr}"
    is_member = text == f"_0.{node.attr}" and site.kind in ("method", "attribute")
    # The user's own members, and those that torch gives each object, are not listed.
    is_listed = is_member and site.owner in _HOMES and torchs in shipped.names()
    return f"{_HOMES[site.owner]}.{node.attr}" if is_listed else ""


def _uses(site: Site, node: ast.AST) -> Iterator[tuple[str, list[str]]]:
    """Each name under paddle, with the keywords that it is called with."""
    callee = node.func if isinstance(node, ast.Call) else node
    inside = list(ast.iter_child_nodes(node))
    if isinstance(callee, ast.Attribute) and (name := _name(site, callee)):
        keywords = (each.arg for each in getattr(node, "keywords", ()))
        yield name, [each for each in keywords if each not in (None, "memory_format")]  # it goes
        inside = inside[1:]
    for child in inside:
        yield from _uses(site, child)


def look_up(chosen: Iterable[tuple[Site, Option]], renames: Renames) -> None:
    """Asks Paddle about many options at once, which is quicker than one by one."""
    uses = [each for site, option in chosen for each in _uses(site, ast.parse(option.text))]
    renames.look_up(name for name, _ in uses)
    renames.try_keywords((name, each) for name, keywords in uses for each in keywords)


def lacking(chosen: Mapping[Site, Option], matches: bool, renames: Renames) -> dict[Site, str]:
    """What Paddle lacks at each site. If the port `matches`, those that ran lack nothing."""
    open_ = [
        (site, option)
        for site, option in chosen.items()
        if not (matches and site.seen) and site.consumer != "an annotation"
    ]
    look_up(open_, renames)
    found = {site: why for site, own in open_ if (why := lacks(site, own, renames))}
    distributed = (site for site, _ in open_ if _DISTRIBUTED.match(site.api))
    return found | dict.fromkeys(distributed, "distributed code is not ported")


def lacks(site: Site, option: Option, renames: Renames) -> str:
    """A sentence on what Paddle lacks of this option, or "" if it has all."""
    if option.text.startswith("paddle.vision.") and not option.remedies:
        return f"torch{site.name} is not ported. If Paddle has one, it may compute something else"
    look_up([(site, option)], renames)
    for name, keywords in _uses(site, ast.parse(option.text)):
        if name not in renames.signatures:
            return f"Paddle has no paddle.{name}"
        if rejected := [each for each in keywords if (name, each) in renames.rejected]:
            return f"paddle.{name} has no keyword `{rejected[0]}`"
    return ""
