"""Ports one statement of a program by itself, in the way that a proven port of its calls did."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import NamedTuple

from ..core.case import Case
from ..core.syntax import parse
from ..knowledge.arguments import current_name
from ..knowledge.renames import Renames
from ..preparing.snippets import torch_aliases
from . import blockers, rewrite
from .choosing import Chooser, same_way
from .classes import Chosen, Classes, class_of
from .option import Option
from .port import Fix
from .probes.messages import Seen
from .sites import File, Site
from .trials import Choice, Trier
from .watching import torch_sites

_OWNERS = {"nn.Module": "Module", "optim.Optimizer": "Optimizer", "Tensor": "Tensor"}
_OWNERS["optim.lr_scheduler.LRScheduler"] = "LRScheduler"


class PortedStatement(NamedTuple):
    """A statement in Paddle."""

    text: str
    code: str
    """With the imports and helpers that it needs."""
    options: dict[str, Option]
    """What it says for each of the APIs that were asked for, and that it could port."""


def statement_at(text: str, line: int) -> str:
    """The simple statement on a line, or the expression in a block's header, under its imports."""
    if not (tree := parse(text)):
        return ""
    nodes = (n for n in ast.walk(tree) if isinstance(n, ast.stmt | ast.expr))
    on_the_line = (n for n in nodes if n.lineno <= line <= (n.end_lineno or 0))
    simple = (n for n in on_the_line if isinstance(n, ast.expr) or not hasattr(n, "body"))
    node = max(simple, key=lambda each: len(ast.unparse(each)), default=None)
    aliases = torch_aliases(tree).items()
    imports = [f"import {full} as {alias}" for alias, full in aliases if alias != full]
    return "\n".join([*imports, ast.unparse(node)]) if node else ""


def _is_of(site: Site, api: str) -> bool:
    """Whether a site may be a use of `api`, such as "nn.LSTM" or "optim.SGD.param_groups"."""
    if site.kind in ("call", "name"):
        return site.name == api or bool(class_of(site) and api.startswith(f"{site.name}."))
    owner, _, member = api.rpartition(".")
    return owner in _OWNERS and site.name == member


def _proven(port: Fix | None, api: str) -> tuple[Site, Option] | None:
    """The site of a port that is about `api`, with what it says."""
    found = [pair for pair in port.chosen.items() if _is_of(pair[0], api)] if port else []
    return max(reversed(found), key=lambda pair: len(pair[1].remedies), default=None)


def _in_the_same_way(option: Option, choice: Choice, chooser: Chooser) -> Option | None:
    chooser.extend([choice])
    own = [*choice.options.native, *(choice.further or ())]
    return same_way(option, own) if option.remedies else next(iter(choice.options.plain), None)


def port_statement(
    statement: str, ports: Mapping[str, Fix | None], renames: Renames, template: Case
) -> PortedStatement:
    """`ports` has, for some APIs of the statement, a verified port of a call or None."""
    file = File.of("", statement)
    names = {api: current_name(api.removeprefix("torch.")) for api in ports}
    proven = {api: _proven(port, names[api]) for api, port in ports.items()}
    targets = [(api, site) for api in ports for site in file.sites if _is_of(site, names[api])]
    for api, site in targets:
        owner = _OWNERS.get(names[api].rpartition(".")[0], "")
        seen = (pair := proven[api]) and pair[0].seen
        site.seen = Seen(owner=owner, words=[], dtypes={}, calls=[], fed=[])
        if seen:
            site.seen["words"], site.seen["dtypes"] = seen["words"], seen["dtypes"]
    sites = torch_sites(file.sites)
    chooser = Chooser(sites, Classes(file.sites, (), renames), renames, Trier(template, None, None))
    chosen: Chosen = chooser.choose()
    choices, ported_at = {each.site: each for each in chooser.choices}, {}
    for api, site in sorted(targets, key=lambda t: (p := proven[t[0]]) and p[1].cost or 0):
        pair = proven[api]
        found = _in_the_same_way(pair[1], choices[site], chooser) if pair else chosen.get(site)
        if found and found.remedies and not blockers.lacks(site, found, renames):
            chosen[site], ported_at[api] = found, site
    ported = rewrite.port(file, chosen, keeps_imports=False)
    return PortedStatement(
        ported.body, ported.code, {api: chosen[s] for api, s in ported_at.items()}
    )
