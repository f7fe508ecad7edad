"""Wraps the frameworks' random functions, so that they give the numbers of `randomness`."""

from __future__ import annotations

import functools
import inspect
import itertools
import opcode
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from .frames import caller, is_outside, is_users, owner
from .numbers import Draw
from .patches import FOR_LIFE, Function
from .randomness import Randomness
from .weights import Weights

WRAPS_THE_FRAMEWORK = True

# What each function draws, and where its distribution's parameters start among its arguments.
_FUNCTIONS = {
    "randn": ("normal", None), "randn_like": ("normal", None), "standard_normal": ("normal", None),
    "rand": ("uniform", None), "rand_like": ("uniform", None), "normal": ("normal", 0),
    "empty": ("empty", None), "empty_like": ("empty", None), "empty_strided": ("empty", None),
    "randint": ("integers", 0), "randint_like": ("integers", 1), "randperm": ("permutation", None),
    "bernoulli": ("bernoulli", 0), "multinomial": ("multinomial", 0),
}  # fmt: skip
_METHODS = {
    "normal_": ("normal", 1), "uniform_": ("uniform", 1), "bernoulli_": ("bernoulli", 1),
    "new_empty": ("empty", None), "bernoulli": ("bernoulli", 0), "multinomial": ("multinomial", 0),
    "exponential_": ("exponential", 1),
}  # fmt: skip
_KEYWORDS = (("mean", "low", "from", "min", "a", "lambd", "lam"), ("std", "high", "to", "max", "b"))
"""The names that the frameworks have for the two parameters of a distribution."""
_DROPOUTS = {"dropout": 0, "dropout1d": 1, "dropout2d": 2, "dropout3d": 3}
"""How many of the last axes each drops together."""
_PICKS = 1024
_SHUFFLERS = ("torch.utils.data.", "paddle.io.")
"""The frameworks' modules that use `randperm` as the user would."""
_SAMPLERS = (
    "torch.distributions.categorical", "torch.distributions.utils", "paddle.distribution.normal",
    "torch.distributions.normal", "torch.nn.utils.spectral_norm",
)  # fmt: skip
"""The frameworks' modules that draw as the user would, and alike in both frameworks."""
_LOOKUPS = {
    code
    for name, code in opcode.opmap.items()
    if name.endswith(("_SUBSCR", "CONTAINS_OP", "MAP_ADD", "BUILD_MAP"))
}
"""The instructions that hash a value, and put nothing into a set."""


class Draws:
    """The wrappers. Those without an underscore are for the adapters' `watch_draws`."""

    def __init__(self, randomness: Randomness, weights: Weights) -> None:
        self.randomness, self._weights, self._adapter = randomness, weights, randomness.adapter

    def install(self) -> None:
        adapter, wrap = self._adapter, FOR_LIFE.wrap
        wrap(np.random, "default_rng", self._wrap_default_rng)
        wrap(np.random, "seed", self._wrap_numpy_seed)
        if (lib := adapter.lib) is np:
            return
        for holder, table in ((lib, _FUNCTIONS), (lib.Tensor, _METHODS)):
            for name, (kind, start) in table.items():
                wrap(holder, name, functools.partial(self.wrap_draw, kind, start))
        for name, axes in _DROPOUTS.items():
            wrap(lib.nn.functional, name, functools.partial(self._wrap_dropout, axes))
        for name in ("manual_seed", "seed"):
            wrap(lib, name, self._wrap_seed)
        for name in ("zero_", "fill_", "set_value"):
            wrap(lib.Tensor, name, self._wrap_setter)
        wrap(lib.Tensor, "__init__", self._wrap_constructor)
        wrap(lib.Tensor, "__hash__", self._wrap_hash)
        wrap(adapter.sampler, "__iter__", self._wrap_sampler)
        adapter.watch_draws(self)

    # Seeds

    def _wrap_default_rng(self, original: Function) -> Function:
        def default_rng(seed: Any = None) -> Any:
            return original(self.randomness.next_seed("default_rng") if seed is None else seed)

        return default_rng

    def _wrap_numpy_seed(self, original: Function) -> Function:
        def seed_and_note(seed: Any = None) -> None:
            original(seed)
            self.randomness.note_numpy_seed(seed)

        return seed_and_note

    def _wrap_seed(self, original: Function) -> Function:
        def seed_and_restart(*args: Any, **kwargs: Any) -> Any:
            self.randomness.unshared()
            generator = original(*args, **kwargs)
            seed, *_ = *args, *kwargs.values(), 0
            with self.randomness.or_give_up():
                self.randomness.restart(int(seed))
            return generator

        return seed_and_restart

    def _wrap_hash(self, original: Function) -> Function:
        """A set orders tensors by their addresses, and two sides may agree on that by luck."""

        def hash_and_note(tensor: Any) -> Any:
            frame = caller()
            if owner(frame) == "user" and frame.f_code.co_code[frame.f_lasti] not in _LOOKUPS:
                self.randomness.has_hashed = True
            return original(tensor)

        return hash_and_note

    # Functions that draw

    def wrap_draw(self, kind: str, start: int | None, original: Function) -> Function:
        """`start` is where the distribution's parameters start among the arguments."""
        randomness = self.randomness

        def draw(*args: Any, **kwargs: Any) -> Any:
            parameters = () if start is None else args[start:]
            if randomness.is_paused:
                tensor = original(*args, **kwargs)
                if start == 1 and kind in ("normal", "uniform"):  # it may be an initialiser's
                    self.record(tensor, self._distribution(kind, parameters, kwargs))
                return tensor
            if not _is_users_draw(kind, caller()):
                return original(*args, **kwargs)
            wanted = None
            with randomness.or_give_up():  # first, as the call may write into an argument
                wanted = self._distribution(kind, parameters, kwargs)
            stream = _stream_name(kind, kwargs)
            if "generator" in kwargs and is_users(type(kwargs["generator"])):  # a port's own
                del kwargs["generator"]
            with randomness.overwritten():
                tensor = original(*args, **kwargs)
            with randomness.or_give_up():
                if wanted and not (start == 1 and self._weights.initialise(tensor, wanted)):
                    transposed = bool(args) and self._weights.is_transposed(args[0])
                    return randomness.fill(tensor, wanted, stream, transposed)
            return tensor

        return draw

    def _distribution(self, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Draw:
        """Reads the parameters of a distribution from either framework's spelling of a call."""
        if kind in ("bernoulli", "multinomial"):
            given = args[0] if args else kwargs.get("input", kwargs.get("x", 0.5))
            if kind == "bernoulli":
                return Draw(kind, self._as_numbers(args[1] if args[1:] else kwargs.get("p", given)))
            replace = args[2] if args[2:] else kwargs.get("replacement", False)
            return Draw(kind, self._as_numbers(given), replace)
        given = [each for each in args[:2] if not isinstance(each, (tuple, list))]  # not a shape
        pair: list[Any] = [0, None if kind == "integers" else 1]
        pair[: len(given)] = given
        for at, names in enumerate(_KEYWORDS):
            pair[at] = next((kwargs[name] for name in names if name in kwargs), pair[at])
        if pair[1] is None:  # randint(high)
            pair = [0, pair[0]]
        return Draw(kind, *map(self._as_numbers, pair))

    def _as_numbers(self, value: Any) -> Any:
        return self._adapter.as_floats(value) if self._adapter.is_tensor(value) else value

    def _wrap_constructor(self, original: Function) -> Function:
        """`torch.Tensor(2, 3)` is uninitialised memory."""

        def construct(tensor: Any, *args: Any, **kwargs: Any) -> None:
            if self._adapter.name != "torch":  # whose tensors are complete after __new__
                original(tensor, *args, **kwargs)
            if args and all(type(each) is int for each in args) and is_outside(caller()):
                with self.randomness.or_give_up():
                    self.randomness.fill(tensor, Draw("empty"), "empty")

        return construct

    # Initialisers

    def _wrap_setter(self, original: Function) -> Function:
        """The user may initialise a weight with a constant."""

        def set_and_note(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            returned = original(tensor, *args, **kwargs)
            if is_outside(caller()):
                with self.randomness.or_give_up():
                    self._weights.initialise(tensor, None)
            return returned

        return set_and_note

    def record(self, tensor: Any, draw: Draw) -> None:
        """Notes the distribution from which an initialiser has drawn."""
        self.randomness.recorded[id(tensor)] = tensor, draw

    def note_chosen(self, parameter: Any) -> None:
        """Notes that the user has chosen the initialiser of a layer's new parameter."""
        self.randomness.chosen.add(id(parameter))

    def _recorded_for(self, tensor: Any) -> Draw:
        """Raises KeyError if an initialiser drew in a way that we do not know."""
        return self.randomness.recorded[id(tensor)][1]

    def wrap_initialiser(self, position: int, original: Function) -> Function:
        """Shares what an initialiser draws into its argument at `position`, within its bounds."""
        randomness = self.randomness

        def initialise(*args: Any, **kwargs: Any) -> Any:
            if randomness.is_paused or not self._adapter.eager:
                return original(*args, **kwargs)
            with randomness.overwritten():
                returned = original(*args, **kwargs)
                drew = self._adapter.drew()
            with randomness.or_give_up():
                by_name = kwargs.get("tensor", kwargs.get("param"))
                tensor = args[position] if len(args) > position else by_name
                wanted = self._recorded_for(tensor) if drew else None
                is_weight = self._weights.initialise(tensor, wanted)
                if wanted and not is_weight:
                    randomness.fill(tensor, wanted)
            return returned

        return initialise

    def wrap_harmless(self, original: Function) -> Function:
        """For the framework's code that draws a number on which no result depends."""

        def call_and_forget(*args: Any, **kwargs: Any) -> Any:
            self.randomness.unshared()
            try:
                return original(*args, **kwargs)
            finally:
                self.randomness.forget()

        return call_and_forget

    def wrap_overwriting(self, original: Function) -> Function:
        """For the framework's code that makes random parameters, and then sets them."""

        def call_paused(*args: Any, **kwargs: Any) -> Any:
            with self.randomness.overwritten():
                return original(*args, **kwargs)

        return call_paused

    # Dropout and shuffling

    def _wrap_dropout(self, axes: int, original: Function) -> Function:
        randomness, signature = self.randomness, inspect.signature(original)
        first = next(iter(signature.parameters))

        def dropout(*args: Any, **kwargs: Any) -> Any:
            try:
                call = signature.bind(*args, **kwargs)
            except TypeError:
                return original(*args, **kwargs)
            call.apply_defaults()
            options, x = call.arguments, call.arguments[first]
            if randomness.is_paused or not self._can_share_mask(x, options):
                return original(*args, **kwargs)
            with randomness.overwritten():
                options[first] = _copy(x) if options.get("inplace") else x
                dropped = original(*call.args, **call.kwargs)
            with randomness.or_give_up():
                return apply_mask(x, dropped, call)
            return original(*args, **kwargs)

        def apply_mask(x: Any, dropped: Any, call: inspect.BoundArguments) -> Any:
            adapter, options = self._adapter, call.arguments
            with randomness.overwritten():  # to see how it scales the elements that it keeps
                options[first] = adapter.lib.ones([2000] + [1] * (x.ndim - 1), dtype=x.dtype)
                scale = adapter.as_floats(original(*call.args, **call.kwargs)).max()
            lead = min(dropped.ndim, 2) if axes == 2 else dropped.ndim - axes
            shape, ones = tuple(dropped.shape[:lead]), (1,) * (dropped.ndim - lead)
            kept = randomness.stream("mask", shape).random(shape) >= options["p"]
            factors = np.broadcast_to(kept.reshape(shape + ones) * scale, dropped.shape)
            mask = adapter.like(dropped, factors)
            return x.multiply_(mask) if options.get("inplace") else x * mask

        return dropout

    def _can_share_mask(self, x: Any, options: dict[str, Any]) -> bool:
        adapter, p = self._adapter, options["p"]
        if options.get("axis") is not None or options.get("data_format", "NC")[:2] != "NC":
            return False
        if not (options["training"] and isinstance(p, float) and 0 < p < 0.99 and adapter.eager):
            return False
        try:  # The frameworks treat a dropped NaN differently, which a shared mask would hide.
            return adapter.is_tensor(x) and bool(np.isfinite(adapter.as_floats(x)).all())
        except Exception:
            return False

    def _wrap_sampler(self, original: Function) -> Function:
        randomness = self.randomness

        def shuffle(sampler: Any) -> Any:
            state = np.random.get_state()  # Paddle shuffles with NumPy
            with randomness.overwritten():
                order = iter(original(sampler))
                first = list(itertools.islice(order, 1 if sampler.replacement else None))
            np.random.set_state(state)
            with randomness.or_give_up():
                if sampler.replacement:
                    return self._shared_picks(len(sampler.data_source), len(sampler))
                return iter(self._shared_order(len(sampler.data_source), len(first)))
            return itertools.chain(first, order)

        return shuffle

    def _shuffling(self, count: int, length: int) -> np.random.Generator:
        stream = self.randomness.stream("shuffle", (count, length))
        self.randomness.note_shuffle()
        return stream

    def _shared_order(self, count: int, length: int) -> list[int]:
        stream = self._shuffling(count, length)
        rounds = [stream.permutation(count) for _ in range(0, length, count)]
        return list(map(int, np.concatenate(rounds)[:length]))

    def _shared_picks(self, count: int, length: int) -> Iterator[int]:
        """An endless loader asks for billions, so they are drawn in lots, as a port's are."""
        for start in range(0, length, _PICKS):
            size = min(_PICKS, length - start)
            yield from map(int, self._shuffling(count, size).integers(0, count, size))


def _is_users_draw(kind: str, frame: types.FrameType) -> bool:
    """Whether the other sides can be expected to make the draw that this frame asks for."""
    if is_outside(frame):
        return True
    module = frame.f_globals["__name__"]
    if (kind, module) == ("exponential", "torch.nn.functional"):  # a port's gumbel_softmax does too
        return True
    return module in _SAMPLERS or (kind == "permutation" and module.startswith(_SHUFFLERS))


def _stream_name(kind: str, kwargs: dict[str, Any]) -> str:
    if kind == "empty":  # or uninitialised memory would use up the random numbers
        return kind
    generator: Any = kwargs.get("generator")
    return f"draw {generator.initial_seed()}" if hasattr(generator, "initial_seed") else "draw"


def _copy(tensor: Any) -> Any:
    """A function of its own, so that the call does not count as the user's."""
    return tensor.clone()
