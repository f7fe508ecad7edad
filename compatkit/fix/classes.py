"""Ports layers, optimisers and schedulers by name: one class for all the sites of each.

A program may subclass a layer, pass its class around, unpack its arguments or read its settings.
No rewriting of calls can follow that, so then the name is bound to a stand-in. Paddle's own class
is the first choice where the program only builds and calls it.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from ..knowledge import arguments, shipped
from ..knowledge.entries import entry, spellings_of
from ..knowledge.helpers import catalogue
from ..knowledge.remedy import Remedy
from ..knowledge.renames import Renames
from ..knowledge.spellings import arguments_of
from .option import Option
from .sites import Site
from .standins import stand_ins

Chosen = dict[Site, Option]

_CLASS = re.compile(
    r"(nn|optim|optim\.lr_scheduler)\.(?!Module|Parameter|Sequential\b|RNNBase|RNNCellBase)[A-Z]\w*"
)
_SHARED = ("weight", "bias", "training", "forward", "__class__", "flatten_parameters", "step")
"""The members that Paddle's own classes have too."""
_TRAINING = ("Optimizer", "LRScheduler")
_FOUND_BY_NAME = "What `getattr` finds must be the ported class."


def class_of(site: Site) -> str:
    """The class that a site names, also as in `nn.Embedding.from_pretrained`; or else ""."""
    found = _CLASS.match(site.name) if site.kind in ("call", "name") else None
    return found[0] if found else ""


def _settings(api: str) -> set[str]:
    return {each.partition("=")[0] for each in arguments.parameters(api)} - {*_SHARED}


def _is_spelt(site: Site) -> bool:
    """Whether Paddle has words of its own for this call."""
    given = arguments_of(site.form)
    return bool(given and any(each.write(*given) for each in spellings_of(site.api)))


def _has_own_state(api: str) -> bool:
    """Whether it has a stand-in that was written by hand, under its own name."""
    return any(each.name == api.rpartition(".")[2] for each in catalogue().for_api(api))


def strings_in(text: str) -> set[str]:
    nodes = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant))
    return {node.value for node in nodes if isinstance(node.value, str)}


class Classes:
    """The classes that a program uses, and which of them need a stand-in."""

    def __init__(
        self,
        sites: Sequence[Site],
        strings: Collection[str],
        renames: Renames,
        is_open: bool = False,
    ) -> None:
        """`sites` are all of the program's, and `strings` the literals in it.

        A project `is_open`: code that did not run may ask anything of a layer or an optimiser, and
        may load torch's weights. It gets every stand-in that has torch's weights or state.
        """
        self._all, self._renames, self.is_open = sites, renames, is_open
        self.sites: dict[str, list[Site]] = defaultdict(list)
        """By class, those that name it."""
        for site in filter(class_of, sites):
            self.sites[class_of(site)].append(site)
        self._lookups = {
            site: [api for each in sorted(strings) if self._is_class(api := f"{site.name}.{each}")]
            for site in sites
            if site.kind == "name" and site.consumer == "getattr"
        }
        """Each module that `getattr` is given, with the classes in it that a string names."""
        self.apis = [*dict.fromkeys([*self.sites, *sum(self._lookups.values(), [])])]
        renames.look_up(self.apis)
        self._with_settings = set(self._whose_settings_are_used())
        self._stand_ins = {
            api: list(stand_ins(api, renames, api in self._with_settings)) for api in self.apis
        }
        self.needed = {api for api in self.apis if self._needs_a_stand_in(api, strings)}
        """Those for which Paddle's own class will not do."""
        if self._needs_torchs_optimisers():
            self.needed |= {api for api in self.apis if api.startswith("optim.")}

    @staticmethod
    def _is_class(api: str) -> bool:
        return bool(_CLASS.fullmatch(api)) and api in shipped.names()

    def _whose_settings_are_used(self) -> Iterator[str]:
        """On a line that did not run, the object may be of any class that the program tests for."""
        tested = {api for api, own in self.sites.items() if any(not s.is_used for s in own)}
        for site in self._all:
            if site.kind == "name" and site.consumer == "a class":
                yield class_of(site)
            if site.kind not in ("attribute", "method", "setting") or site.name in _SHARED:
                continue
            if site.seen and f"nn.Module.{site.name}" not in shipped.names():
                yield from (word[3:] for word in site.words if word.startswith("is "))
            elif not site.seen and site.operands[0] != "self":
                yield from (api for api in tested if site.name in _settings(api))

    def _needs_a_stand_in(self, api: str, strings: Collection[str]) -> bool:
        calls = [site for site in self.sites.get(api, ()) if site.kind == "call"]
        values = [site for site in self.sites.get(api, ()) if site.kind == "name" and site.is_used]
        is_named = api.rpartition(".")[2] in strings
        if values or any(api in found for found in self._lookups.values()):
            return True
        if not calls:  # it is only tested for
            return not self._renames.other_name(api)
        used = {site.api for site in self._all}
        return (
            is_named
            or (self.is_open and _has_own_state(api))
            or api in self._with_settings
            or any(each.always for each in catalogue().for_api(api))
            or any(used.intersection(each.unless) for each in entry(api).spellings)
            or any(site.api != api or not arguments_of(site.form) for site in calls)
            or (
                any(e.remedy.always for e in entry(api).spellings)
                and not all(map(_is_spelt, calls))
            )
        )

    def _needs_torchs_optimisers(self) -> bool:
        """Optimisers and schedulers work together, so either all are Paddle's own or none is."""
        for site in self._all:
            is_call = site.kind == "call" and class_of(site).startswith("optim.")
            is_member = site.owner in _TRAINING and site.name not in _SHARED
            if site.name == "param_groups" or (is_call and "groups" in site.words):
                return True
            if (is_call or is_member) and not _is_spelt(site):
                return True
        return any(api.startswith("optim.") for api in self.needed)

    def stand_ins(self, site: Site) -> list[Option]:
        """What a site says with each stand-in for its class, the first choice first."""
        api = class_of(site)
        rest = site.form.removeprefix(f"torch.{api}")
        return [each._replace(text=each.text + rest) for each in self._stand_ins[api]]

    def count(self, api: str) -> int:
        """How many stand-ins there are for a class."""
        return len(self._stand_ins[api])

    def bound(self, api: str, rank: int = 0) -> Chosen:
        """What the sites say once a class's name is bound to the stand-in of this rank."""
        if not api.startswith("optim."):
            return {site: self.stand_ins(site)[rank] for site in self.sites.get(api, ())}
        family = [each for each in self.sites if each.startswith("optim.") and self.count(each)]
        members = {site: Option(site.form) for site in self._all if site.owner in _TRAINING}
        return members | {s: self.stand_ins(s)[0] for each in family for s in self.sites[each]}

    def found_by_name(self, ranks: dict[str, int]) -> Chosen:
        """For each `getattr(nn, kind)`, a namespace that has the stand-ins."""
        found = {}
        for site, apis in self._lookups.items():
            own = {api: self._stand_ins[api][ranks[api]] for api in apis if self.count(api)}
            if own := {api: each for api, each in own.items() if each.remedies}:
                home = "paddle.nn" if site.name == "nn" else "paddle.optimizer"
                given = ", ".join(f"{api.rpartition('.')[2]}={e.text}" for api, e in own.items())
                remedy = Remedy("having", (site.api,), _FOUND_BY_NAME)
                defines = sum((each.defines for each in own.values()), ())
                found[site] = Option(f"having({home}, {given})", (remedy,), defines)
        return found
