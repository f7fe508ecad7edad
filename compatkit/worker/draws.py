"""Wraps the frameworks' random functions, so that they give the shared numbers."""

from __future__ import annotations

import inspect
import opcode
from typing import Any

import numpy as np

from .frames import caller, is_outside, owner
from .numbers import Draw
from .patches import FOR_LIFE, Function
from .randomness import Randomness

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
}  # fmt: skip
_KEYWORDS = (("mean", "low", "from", "min", "a"), ("std", "high", "to", "max", "b"))
_SHUFFLERS = ("torch.utils.data.", "paddle.io.")
"""Library code that uses `randperm` as the user would."""
_SAMPLERS = (
    "torch.distributions.categorical", "torch.distributions.utils", "paddle.distribution.normal",
)  # fmt: skip
"""Those that draw as the user would, and alike in both frameworks."""
_LOOKUPS = {
    code
    for name, code in opcode.opmap.items()
    if name.endswith(("_SUBSCR", "CONTAINS_OP", "MAP_ADD", "BUILD_MAP"))
}
"""The instructions that hash a value, and put nothing into a set."""


def _copy(tensor: Any) -> Any:
    return tensor.clone()


class Draws:
    def __init__(self, randomness: Randomness) -> None:
        self._random, self._adapter = randomness, randomness.adapter

    def install(self) -> None:
        adapter, wrap = self._adapter, FOR_LIFE.wrap
        wrap(np.random, "default_rng", self._seeded_rng)
        wrap(np.random, "seed", self._seeding_numpy)
        if (lib := adapter.lib) is np:
            return
        wrap(lib.Tensor, "__hash__", self._hashing)
        for holder, table in ((lib, _FUNCTIONS), (lib.Tensor, _METHODS)):
            for name, (kind, start) in table.items():
                wrap(holder, name, lambda real, k=kind, s=start: self._drawing(real, k, s))  # type: ignore[misc]
        for name in ("manual_seed", "seed"):
            wrap(lib, name, self._seeding)
        for name in ("zero_", "fill_", "set_value"):
            wrap(lib.Tensor, name, self._setting)
        for rank, name in enumerate(("dropout", "dropout1d", "dropout2d", "dropout3d")):
            wrap(lib.nn.functional, name, lambda real, r=rank: self._dropping(real, r))  # type: ignore[misc]
        wrap(lib.Tensor, "__init__", self._constructing)
        wrap(adapter.sampler, "__iter__", self._shuffling)
        adapter.watch_draws(self)

    def _seeded_rng(self, real: Function) -> Function:
        return lambda seed=None: real(self._random.entropy("default_rng") if seed is None else seed)

    def _seeding_numpy(self, real: Function) -> Function:
        def relay(seed: Any = None) -> None:
            real(seed)
            self._random.numpy_seeded(seed)

        return relay

    def _hashing(self, real: Function) -> Function:
        """A set orders tensors by their addresses, and two sides may agree on that by luck."""

        def relay(tensor: Any) -> Any:
            frame = caller()
            if owner(frame) == "user" and frame.f_code.co_code[frame.f_lasti] not in _LOOKUPS:
                self._random.has_hashed = True
            return real(tensor)

        return relay

    def _seeding(self, real: Function) -> Function:
        def relay(*args: Any, **kwargs: Any) -> Any:
            self._random.unshared()
            returned = real(*args, **kwargs)
            with self._random.our_part():
                self._random.restart(int(next(iter([*args, *kwargs.values()]), 0)))
            return returned

        return relay

    def _drawing(self, real: Function, kind: str, start: int | None) -> Function:
        random = self._random

        def draw(*args: Any, **kwargs: Any) -> Any:
            if random.busy:
                made = real(*args, **kwargs)
                if start == 1 and kind in ("normal", "uniform"):
                    self.record(made, self._distribution(kind, args[1:], kwargs))
                return made
            frame = caller()
            shuffles = kind == "permutation" and frame.f_globals["__name__"].startswith(_SHUFFLERS)
            if not (is_outside(frame) or shuffles or frame.f_globals["__name__"] in _SAMPLERS):
                return real(*args, **kwargs)
            wanted = None
            with random.our_part():  # first, as the call may write into an argument
                wanted = self._distribution(kind, () if start is None else args[start:], kwargs)
            with random.overwritten():
                made = real(*args, **kwargs)
            with random.our_part():
                if wanted and not (start == 1 and random.weights(made, wanted)):
                    turned = bool(args) and random.is_turned(args[0])
                    return random.fill(made, wanted, self._stream(kind, kwargs), turned)
            return made

        return draw

    @staticmethod
    def _stream(kind: str, kwargs: dict[str, Any]) -> str:
        if kind == "empty":
            return kind
        generator = kwargs.get("generator")
        return "draw" if generator is None else f"draw {generator.initial_seed()}"

    def _distribution(self, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Draw:
        """From either framework's spelling of the call."""
        if kind in ("bernoulli", "multinomial"):
            given = args[0] if args else kwargs.get("input", kwargs.get("x", 0.5))
            if kind == "bernoulli":
                return Draw(kind, self._plain(args[1] if args[1:] else kwargs.get("p", given)))
            replace = args[2] if args[2:] else kwargs.get("replacement", False)
            return Draw(kind, self._plain(given), replace)
        given = [each for each in args[:2] if not isinstance(each, (tuple, list))]
        pair: list[Any] = [0, None if kind == "integers" else 1]
        pair[: len(given)] = given
        for at, names in enumerate(_KEYWORDS):
            pair[at] = next((kwargs[name] for name in names if name in kwargs), pair[at])
        return Draw(kind, *map(self._plain, (0, pair[0]) if pair[1] is None else pair))

    def _plain(self, value: Any) -> Any:
        if isinstance(value, self._adapter.tensor_types):
            return self._adapter.as_floats(value)
        return value

    def _constructing(self, real: Function) -> Function:
        """`torch.Tensor(2, 3)` is uninitialised memory."""

        def construct(tensor: Any, *args: Any, **kwargs: Any) -> None:
            if self._adapter.name != "torch":  # whose tensors are complete after __new__
                real(tensor, *args, **kwargs)
            if args and all(type(each) is int for each in args) and is_outside(caller()):
                with self._random.our_part():
                    self._random.fill(tensor, Draw("empty"), "empty")

        return construct

    def _setting(self, real: Function) -> Function:
        def relay(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            done = real(tensor, *args, **kwargs)
            if is_outside(caller()):
                with self._random.our_part():
                    self._random.weights(tensor, None)
            return done

        return relay

    # What the adapters wrap with

    def record(self, tensor: Any, draw: Draw) -> None:
        self._random.recorded[id(tensor)] = tensor, draw

    def initialising(self, real: Function, at: int) -> Function:
        """For an initialiser, whose argument `at` is the tensor. It sets the real bounds."""
        random = self._random

        def initialise(*args: Any, **kwargs: Any) -> Any:
            if random.busy or not self._adapter.eager:
                return real(*args, **kwargs)
            with random.overwritten():
                done = real(*args, **kwargs)
                drew = self._adapter.drew()
            with random.our_part():
                tensor = args[at] if args[at:] else kwargs.get("tensor", kwargs.get("param"))
                wanted = random.recorded[id(tensor)][1] if drew else None
                if not random.weights(tensor, wanted) and wanted:
                    random.fill(tensor, wanted)
            return done

        return initialise

    def unnoticed(self, real: Function) -> Function:
        """For library code that draws a number which no result depends on."""

        def relay(*args: Any, **kwargs: Any) -> Any:
            self._random.unshared()
            try:
                return real(*args, **kwargs)
            finally:
                self._random.forget()

        return relay

    def overwriting(self, real: Function) -> Function:
        """For library code that makes parameters, and then sets them."""

        def relay(*args: Any, **kwargs: Any) -> Any:
            with self._random.overwritten():
                return real(*args, **kwargs)

        return relay

    @property
    def randomness(self) -> Randomness:
        return self._random

    # Dropout and shuffling

    def _dropping(self, real: Function, rank: int) -> Function:
        """`rank` is the number of last axes that are dropped together."""
        random, adapter, signature = self._random, self._adapter, inspect.signature(real)

        def drop(*args: Any, **kwargs: Any) -> Any:
            try:
                given = signature.bind(*args, **kwargs)
            except TypeError:
                return real(*args, **kwargs)
            given.apply_defaults()
            (first, x), *_ = given.arguments.items()
            options = given.arguments
            usual = options.get("axis") is None and options.get("data_format", "NC")[:2] == "NC"
            if random.busy or not (usual and self._may_drop(x, options["p"], options["training"])):
                return real(*args, **kwargs)
            with random.overwritten():
                options[first] = _copy(x) if options.get("inplace") else x
                made = real(*given.args, **given.kwargs)
            with random.our_part():
                return masked(x, made, given)
            return real(*args, **kwargs)

        def masked(x: Any, made: Any, given: inspect.BoundArguments) -> Any:
            options = given.arguments
            with random.overwritten():  # what the real function makes of the ones it keeps
                ones = adapter.lib.ones([2000] + [1] * (x.ndim - 1), dtype=x.dtype)
                options[next(iter(options))] = ones
                scale = adapter.as_floats(real(*given.args, **given.kwargs)).max()
            shape = tuple(made.shape[: made.ndim - rank])
            kept = random.stream("mask", shape).random(shape) >= options["p"]
            mask = np.broadcast_to(kept.reshape(shape + (1,) * rank) * scale, made.shape)
            noise = adapter.like(made, mask)
            return x.multiply_(noise) if options.get("inplace") else x * noise

        return drop

    def _may_drop(self, x: Any, p: Any, training: Any) -> bool:
        """The frameworks treat a dropped NaN differently, which a shared mask would hide."""
        adapter = self._adapter
        if not (training and isinstance(p, float) and 0 < p < 0.99 and adapter.eager):
            return False
        try:
            return isinstance(x, adapter.tensor_types) and np.isfinite(adapter.as_floats(x)).all()
        except Exception:
            return False

    def _shuffling(self, real: Function) -> Function:
        def shuffle(sampler: Any) -> Any:
            state = np.random.get_state()  # Paddle shuffles with NumPy
            with self._random.overwritten():
                order = list(real(sampler))
            np.random.set_state(state)
            with self._random.our_part():
                count = len(sampler.data_source)
                rng = self._random.stream("shuffle", (count, len(order)))
                self._random.note_shuffle()
                if sampler.replacement:
                    return iter(rng.integers(0, count, len(order)).tolist())
                rounds = [rng.permutation(count) for _ in range(0, len(order), count)]
                return iter(np.concatenate(rounds)[: len(order)].tolist())
            return iter(order)

        return shuffle
