"""Chooses what to write at each site, and lists what else to try if the whole does not match."""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ..core.case import Case
from ..core.messages import Error
from ..knowledge.helpers import catalogue
from ..knowledge.renames import Renames, of_target
from . import blockers, translator
from .classes import Chosen, Classes, class_of, strings_in
from .option import Option
from .options import CAST, Options, fits
from .sites import File, Site
from .trials import REAL, SHORT, Choice, Trier, eager
from .watching import torch_sites

_MAX_ROUNDS = 8
Moves = dict[str, list[Chosen]]
"""By API, other things that all its sites could say."""


def _kind(choice: Choice) -> Hashable:
    """What the sites share that are likely to need the same. A layer's sizes do not count."""
    site, form = choice.site, choice.options.form
    words = frozenset(word for word in site.words if not word.startswith("in "))
    dtypes = tuple(site.seen["dtypes"].items()) if site.seen else ()
    return site.api, re.sub(r"\b\d+\b", "0", form) if class_of(site) else form, words, dtypes


def _is_for_values(option: Option, chosen: Option) -> bool:
    """Whether it adds a cast or a wrapper for what a single call would have shown."""
    added = (each for each in option.remedies if each not in chosen.remedies)
    return any(r.name == CAST or (r.wraps and "*" in r.apis) for r in added)


def same_way(option: Option, among: Sequence[Option]) -> Option | None:
    """The one that uses the same remedies at another site, or else has the same reasons."""
    for field in ("name", "why"):
        wanted = [getattr(each, field) for each in option.remedies]
        for other in among:
            if [getattr(each, field) for each in other.remedies] == wanted:
                return other
    return None


class Chooser:
    """Holds a Choice for each of a program's sites that is torch's."""

    def __init__(self, sites: Sequence[Site], classes: Classes, renames: Renames, trier: Trier):
        self._classes, self.renames, self._trier = classes, renames, trier
        renames.look_up(n for s in sites if s.name for n in (s.api, s.api.removeprefix("Tensor.")))
        is_open = classes.is_open
        self.choices = [
            Choice(s, Options(s, renames, classes.stand_ins(s) if class_of(s) else None, is_open))
            for s in sites
        ]
        self._ranks: dict[str, int] = {}
        """By class, the stand-in that its name is bound to."""

    @classmethod
    def of(
        cls,
        files: Sequence[File],
        case: Case,
        error: Error | None = None,
        cancel: threading.Event | None = None,
        is_open: bool = False,
    ) -> Chooser:
        """For files that have been watched, with the targets and options of `case`.

        `error` is the one with which they end on torch. `is_open` is as for `Classes`.
        """
        reference, target = case.targets[0], eager(case.targets[1])
        options: dict[str, Any] = {"rtol": case.rtol, "atol": case.atol, "grad": case.grad}
        trier = Trier(Case("", (reference, target), timeout=3, **options), error, cancel)
        sites, renames = [site for file in files for site in file.sites], of_target(target)
        torchs = torch_sites(sites)
        strings = {each for file in files for each in strings_in(file.text)}
        return cls(torchs, Classes(sites, strings, renames, is_open), renames, trier)

    def choose(self, every_site: bool = False) -> Chosen:
        """Takes the best option at each site. Of like sites only one is tried, unless asked."""
        leaders: dict[Hashable, Choice] = {}
        wanted = [each for each in self.choices if every_site or self._is_in_doubt(each)]
        for choice in wanted:
            leaders.setdefault(_kind(choice), choice)
        self._trier.prepare(wanted if every_site else list(leaders.values()), every_site)
        for choice in self.choices:
            choice.tried, choice.chosen, choice.is_informed = {}, Option(""), False
        testable = [each for each in self.choices if each.trials]
        self._work_through([(each, self._first_options(each)) for each in testable])
        unsettled = [each for each in testable if not each.tried or any(each.score(each.chosen))]
        self.extend(unsettled)
        self._work_through([(each, [*(each.further or ())]) for each in unsettled])
        self._choose_without_trials(leaders)
        return self._united({each.site: each.chosen for each in self.choices})

    def _choose_without_trials(self, leaders: dict[Hashable, Choice]) -> None:
        """A site that was not tried follows one like it that was, or else is guessed."""
        informed = {(c.site.api, c.options.form): c for c in self.choices if c.is_informed}
        untried = [each for each in self.choices if not each.is_informed]
        blockers.look_up(((c.site, e) for c in untried for e in c.options.native), self.renames)
        for choice in untried:
            same_form = informed.get((choice.site.api, choice.options.form))
            like = leaders.get(_kind(choice)) or same_form
            if not (like and like.is_informed and self._follow(choice, like)):
                self._guess(choice)

    def _is_in_doubt(self, choice: Choice) -> bool:
        """Whether a trial is worth its time. A stand-in that is always taken needs none."""
        if not choice.site.seen or "large" in choice.site.words:
            return False
        if class_of(choice.site) not in self._classes.needed:
            return True
        return not any(r.always for each in self._first_options(choice) for r in each.remedies)

    def _first_options(self, choice: Choice) -> list[Option]:
        is_bound = class_of(choice.site) in self._classes.needed
        return [*(choice.options.stand_ins or ())][:1] if is_bound else [*choice.options.native]

    def _work_through(self, waiting: list[tuple[Choice, list[Option]]]) -> None:
        """Tries each site's options in order, until one is good enough."""
        for _ in range(_MAX_ROUNDS):
            wanted = [(c, rest) for c, rest in waiting if rest and self._may_gain(c, rest[0])]
            found = self._next_that_pass(wanted)
            self._trier.run(found)
            for choice, _ in wanted:
                choice.chosen = min(choice.tried, key=choice.score)

    def _next_that_pass(
        self, waiting: list[tuple[Choice, list[Option]]]
    ) -> list[tuple[Choice, Option]]:
        """Takes options off each list until one is right on the real calls."""
        found: list[tuple[Choice, Option]] = []
        while waiting:
            wanted = [(choice, rest.pop(0)) for choice, rest in waiting]
            self._trier.run(
                [(c, each) for c, each in wanted if each not in c.tried], only_real=True
            )
            found += ((c, each) for c, each in wanted if REAL not in c.tried[each])
            failed = (pair for pair, (c, each) in zip(waiting, wanted) if REAL in c.tried[each])
            waiting = [(choice, rest) for choice, rest in failed if rest]
        return found

    @staticmethod
    def _may_gain(choice: Choice, option: Option) -> bool:
        if choice.chosen not in choice.tried:
            return True
        real, grave, _, count = choice.score(choice.chosen)
        return bool(real or grave or (count and option.cost <= SHORT))

    def extend(self, choices: Sequence[Choice]) -> None:
        """Gives them their further options."""
        new = [each for each in choices if each.further is None]
        forms = [each.options.form for each in new if each.options.may_be_converted]
        converted = dict(zip(forms, translator.convert(forms)))
        for choice in new:
            choice.further = choice.options.further(converted.get(choice.options.form))

    def _follow(self, choice: Choice, leader: Choice) -> bool:
        """Gives a site what a site like it got, if it can say that."""
        is_same = choice.options.form == leader.options.form and not class_of(choice.site)
        own = [*choice.options.native, *(choice.options.stand_ins or ())]
        found = leader.chosen if is_same else same_way(leader.chosen, own)
        if found and is_same and not choice.options.may_repeat(found):
            return False
        if found:
            choice.chosen, choice.is_informed = found, True
            choice.tried = {found: {k: v for k, v in leader.failures.items() if k != REAL}}
        return bool(found)

    def _guess(self, choice: Choice) -> None:
        """With no call to try: Paddle's own words, or a helper if the API is known to differ.

        Where the line ran, the proof shows whether Paddle's own will do.
        """
        known, site = choice.options, choice.site
        choice.tried = {}
        own = [*known.forced, *known.spelt, *known.plain, *known.renamed]
        if class_of(site) in self._classes.needed:
            own = self._first_options(choice) or own
        elif site.seen and not class_of(site):
            own = known.native
        is_plain = not (site.seen or class_of(site) or known.forced or known.spelt)
        differs = is_plain and known.is_known_to_differ()
        found = None if differs else self._first_that_exists(site, own)
        if not found:
            self.extend([choice])
            further = [each for each in choice.further or () if fits(each) and each.remedies]
            further = [each for each in further if not any(r.wraps for r in each.remedies)]
            written = [each for each in further if each.remedies[0] in catalogue().remedies]
            found = self._first_that_exists(site, [*(written if differs else ()), *own, *further])
        choice.chosen = found or next(iter(own), Option(site.form.replace("torch", "paddle", 1)))

    def _first_that_exists(self, site: Site, options: list[Option]) -> Option | None:
        return next((e for e in options if not blockers.lacks(site, e, self.renames)), None)

    def _united(self, chosen: Chosen) -> Chosen:
        """With one class for each of torch's: a stand-in at all its sites, or Paddle's own."""
        classes, self._ranks = self._classes, {}
        for api in filter(classes.count, classes.apis):
            calls = [site for site in classes.sites.get(api, ()) if site.kind == "call"]
            pairs = ((chosen[site], classes.stand_ins(site)) for site in calls)
            ranks = [found.index(own) for own, found in pairs if own.remedies and own in found]
            if ranks or api in classes.needed:
                self._ranks[api] = max(ranks, default=0)
        for sites in classes.sites.values():  # `isinstance` must test for the class that is built
            built = next((chosen[site] for site in sites if site.kind == "call"), Option(""))
            if built.text.startswith("paddle."):
                name = built._replace(text=built.text.partition("(")[0])
                chosen |= {site: name for site in sites if site.kind == "name"}
        for api, rank in self._ranks.items():
            chosen |= classes.bound(api, rank)
        return chosen | classes.found_by_name(self._ranks)

    def moves(self, chosen: Chosen) -> Moves:
        """The other options that give the right values too, as far as is known.

        They may mend what no single call shows: a copy for a view, or a layer's first weights.
        """
        moves: Moves = {}
        for api in self._classes.sites:
            ranks = range(self._ranks.get(api, -1) + 1, self._classes.count(api))
            moves[api] = [self._classes.bound(api, rank) for rank in ranks]
        by_api: dict[str, dict[Site, list[Option]]] = {}
        for choice, option in self._alternatives(chosen):
            by_api.setdefault(choice.site.api, {}).setdefault(choice.site, []).append(option)
        for api, left in by_api.items():
            steps = itertools.zip_longest(*left.values())
            moves[api] = [{site: e for site, e in zip(left, step) if e} for step in steps]
        return {api: found for api, found in moves.items() if found}

    def _alternatives(self, chosen: Chosen) -> Iterator[tuple[Choice, Option]]:
        is_free = [c for c in self.choices if not class_of(c.site) and chosen[c.site] == c.chosen]
        choices = [each for each in is_free if each.site.seen]
        self.extend(choices)
        left = [
            (c, each)
            for c in choices
            for each in dict.fromkeys((*c.options.native, *(c.further or ())))
            if each != c.chosen and each.remedies and fits(each)
            if not (c.is_informed and _is_for_values(each, c.chosen))
            if not blockers.lacks(c.site, each, self.renames)
        ]
        self._trier.run([(c, e) for c, e in left if c.trials and e not in c.tried], only_real=True)
        return ((c, each) for c, each in left if REAL not in c.tried.get(each, ()))
