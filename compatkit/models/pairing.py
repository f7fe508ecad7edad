"""Pairs two models' layers by their dotted names, or else by order and shape."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ..core.errors import UsageError
from .names import by_number, join

Shapes = tuple[tuple[int, ...], ...]
Given = Mapping[str, str | None]

_WRAPPERS = {"module", "_orig_mod", "_layers", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
"""The names under which data-parallel classes and compilers keep the model that they are given."""


def _is_numbered(names: list[str]) -> bool:
    """Says whether the names differ only in their numbers, and are in the order of those."""
    return len(_series(names)) == 1 and names == sorted(names, key=by_number)


def _series(names: Iterable[str]) -> dict[str, list[str]]:
    """Groups the names that are the same but for their numbers."""
    found = defaultdict(list)
    for name in names:
        found[re.sub(r"\d+", "", name)].append(name)
    return found


def _likeness(ours: str, theirs: str) -> int:
    """Counts the words that two names share. One may be cut short, as `query` is in `q_proj`."""
    left, right = ({w.lower() for w in re.findall("[A-Z]?[a-z]+|[A-Z]", n)} for n in (ours, theirs))
    return sum(any(a.startswith(b) or b.startswith(a) for b in right) for a in left)


def _by_words(ours: list[str], theirs: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Splits equally many layers of each side into the sets whose names are alike, and the rest."""
    left, right = _series(ours), _series(theirs)
    scores = {(a, b): _likeness(a, b) for a in left for b in right}
    for (a, b), score in scores.items():
        others = [scores[a, o] for o in right if o != b] + [scores[o, b] for o in left if o != a]
        if score > max(others, default=0) and len(left[a]) == len(right[b]):
            yield left[a], right[b]
            ours = [name for name in ours if name not in left[a]]
            theirs = [name for name in theirs if name not in right[b]]
    yield ours, theirs


class Tree:
    """A model's layers. `weighted` has the shapes of each one's own weights, in order."""

    def __init__(self, weighted: dict[str, Shapes], others: Iterable[str] = ()) -> None:
        self.weighted = weighted
        self.children: dict[str, dict[str, str]] = {"": {}}
        self.holds: dict[str, list[str]] = defaultdict(list)
        """For each layer, the weighted ones in it."""
        for name in (*others, *weighted):
            above = ""
            for part in name.split(".") if name else ():
                above = self.children[above].setdefault(part, join(above, part))
                self.children.setdefault(above, {})
        for name in weighted:
            parts = name.split(".") if name else []
            for depth in range(len(parts) + 1):
                self.holds[join(*parts[:depth])].append(name)

    def numbering(self, name: str) -> set[str]:
        """Gives the keys of a layer's children that hold weights."""
        return {key for key, child in self.children[name].items() if self.holds[child]}

    def unwrapped(self, name: str) -> str:
        """Gives the layer inside any wrappers, such as `module._orig_mod` for the model itself."""
        inside = self.children[name]
        if len(inside) == 1 and inside.keys() <= _WRAPPERS and name not in self.weighted:
            return self.unwrapped(*inside.values())
        return name

    def check(self, name: object, side: str) -> None:
        """Raises UsageError unless this is the name of a layer."""
        if not isinstance(name, str) or name not in self.children:
            close = difflib.get_close_matches(str(name), self.children, 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise UsageError(
                f"layers= names {name!r}, which is no layer of the {side} model.{hint}"
            )


class Pairing:
    """Has in `pairs` the second model's name for each of the first's layers that has a partner.

    `ordered` is False where the first's order is lost, as in a safetensors file.
    """

    def __init__(self, ours: Tree, theirs: Tree, given: Given, ordered: bool = True) -> None:
        self.ours, self.theirs, self._ordered = ours, theirs, ordered
        self.pairs: dict[str, str] = {}
        self.by_order: set[str] = set()
        self.interchangeable: list[list[str]] = []
        """Sets of the first model's layers that nothing but their order tells apart."""
        self.barred = {name for name, other in given.items() if other is None}
        self._taken: set[str] = set()
        named = {name: other for name, other in given.items() if other is not None}
        for name in given:
            ours.check(name, "first")
        for name, other in named.items():
            theirs.check(other, "second")
            if other in self._taken:
                raise UsageError(f"layers= pairs {other!r} with two layers")
            self._add(name, other)
        for start in (*named.items(), *self._tops()):
            self._by_name(*start)
        for scope in sorted(self.pairs, key=len, reverse=True):
            self._by_shape(scope, self.pairs[scope])
        self._by_shape("", "")
        self._by_contents()
        for scope, other in list(self.pairs.items()):
            self._by_position(scope, other)

    def unsettled(self) -> tuple[list[str], list[str]] | None:
        """Finds each side's layers of one shape whose order is a guess, as no numbers state it."""
        for ours in self.interchangeable:
            sides = (self.ours, ours), (self.theirs, [self.pairs[name] for name in ours])
            kinds = min(len({tree.weighted[name] for name in names}) for tree, names in sides)
            if kinds < len(ours) and not all(_is_numbered(names) for _, names in sides):
                return ours, sides[1][1]
        return None

    def _add(self, name: str, other: str, by_order: bool = False) -> None:
        self.pairs[name] = other
        self._taken.add(other)
        if by_order:
            self.by_order.add(name)

    def _tops(self) -> list[tuple[str, str]]:
        """Pairs the models themselves. One may be a part of the other, as a task's `bert` is."""

        def shared(tops: tuple[str, str]) -> int:
            ours, theirs = (
                {name[len(top) :].lstrip(".") for name in tree.holds[top]} - {""}
                for tree, top in zip((self.ours, self.theirs), tops)
            )
            return len({name for name in ours & theirs if not name[0].isdigit()})

        top, other_top = self.ours.unwrapped(""), self.theirs.unwrapped("")
        tops = [(top, other_top)]
        tops += [(self.ours.unwrapped(n), other_top) for n in self.ours.children[top].values()]
        tops += [(top, self.theirs.unwrapped(n)) for n in self.theirs.children[other_top].values()]
        best = tops[0] if shared(tops[0]) else max(tops, key=shared)
        if "" not in self.pairs and best[0] not in self.pairs and best[1] not in self._taken:
            self._add(*best)
        return [best, max(tops, key=shared)]  # both may have a head of one name beside that part

    def _by_name(self, scope: str, other_scope: str) -> None:
        """Pairs the children of one name in two paired layers, and then theirs."""
        ours, theirs = self.ours, self.theirs
        mine, others = ours.children[scope], theirs.children[other_scope]
        # One layer more in a Sequential shifts every number after it.
        aligned = ours.numbering(scope) == theirs.numbering(other_scope)
        for key, name in mine.items():
            other = others.get(key)
            if other is None or name in self.pairs or other in self._taken:
                continue
            if key.isdigit() and not (aligned and (ours.holds[name] or len(mine) == len(others))):
                continue
            if name not in self.barred:
                name, other = ours.unwrapped(name), theirs.unwrapped(other)
            sides = (ours, name), (theirs, other)
            is_leaf = [each in tree.weighted and not tree.numbering(each) for tree, each in sides]
            if any(is_leaf) and any(tree.numbering(each) for tree, each in sides):
                continue  # one side wraps the layer in another
            if name not in self.barred:
                self._add(name, other)
            self._by_name(name, other)

    def _by_shape(self, scope: str, other_scope: str) -> None:
        """Pairs the weighted layers that are left in two paired ones: by shape, words and order."""
        mine = [n for n in self.ours.holds[scope] if n not in self.pairs and n not in self.barred]
        others = [name for name in self.theirs.holds[other_scope] if name not in self._taken]
        groups: dict[Shapes, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for at, (tree, names) in enumerate(((self.ours, mine), (self.theirs, others))):
            for name in names:
                groups[tree.weighted[name]][at].append(name)
        even = [(left, right) for left, right in groups.values() if len(left) == len(right)]
        ranks = [
            [[len(shape) for shape in tree.weighted[name]] for name in names]
            for tree, names in ((self.ours, mine), (self.theirs, others))
        ]
        if len(even) < len(groups) and ranks[0] == ranks[1]:  # a layer has the wrong size
            even = [(mine, others)]
        for left, right in (each for group in even for each in _by_words(*group)):
            if self._ordered or len(_series(left)) == 1:
                if len(left) > 1:
                    self.interchangeable.append(left)
                for name, other in zip(left, right):
                    self._add(name, other, by_order=True)

    def _by_contents(self) -> None:
        """Pairs the blocks whose layers are paired with each other."""
        free = {
            frozenset(self.theirs.holds[name]): name
            for name in self.theirs.children
            if name and name not in self._taken
        }
        for name in self.ours.children:
            inside = frozenset(self.pairs.get(each, "") for each in self.ours.holds[name])
            if name and inside in free and inside and name not in (*self.pairs, *self.barred):
                self._add(name, free.pop(inside), by_order=True)
                self._by_name(name, self.pairs[name])

    def _by_position(self, scope: str, other_scope: str) -> None:
        """Pairs by their order the children that have no weights, such as activations."""
        mine, others = (
            [name for name in tree.children[top].values() if not (tree.holds[name] or name in used)]
            for tree, top, used in (
                (self.ours, scope, self.pairs),
                (self.theirs, other_scope, self._taken),
            )
        )
        for name, other in zip(mine, others) if len(mine) == len(others) else ():
            if name not in self.barred:
                self._add(name, other, by_order=True)
