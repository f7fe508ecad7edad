"""Tensors as NumPy arrays, and how one side's array is laid out against the other's."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import UsageError
from ..core.messages import Node
from ..core.tensors import to_array
from ..core.wire import Unchecked, is_inexact
from ..views.curves import real
from ..worker import objects
from ..worker.adapters.base import Adapter
from ..worker.adapters.paddle import Paddle
from ..worker.adapters.torch import Torch
from ..worker.values import children

TORCH, PADDLE = Torch(), Paddle()
Values = dict[str, np.ndarray]

_NEAR, _SAMPLE = 1e-2, 512


def read(tensor: Any) -> np.ndarray:
    """A copy of either framework's tensor."""
    adapter: Adapter = TORCH if TORCH.is_tensor(tensor) else PADDLE
    try:
        return to_array({**adapter.describe(tensor), "data": adapter.read(tensor)})
    except Unchecked as error:
        raise UsageError(str(error)) from None


def node(array: np.ndarray) -> Node:
    """Shares the bytes of an array that is as `read` gave it."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    whole = isinstance(base, bytes) and array.flags.c_contiguous and len(base) == array.nbytes
    data = base if whole else array.tobytes()
    return {"kind": "tensor", "dtype": array.dtype.name, "shape": [*array.shape], "data": data}


def build(adapter: Adapter, array: np.ndarray) -> Any:
    return adapter.build(array.dtype.name, array.shape, node(array)["data"])


def is_float(array: np.ndarray) -> bool:
    return is_inexact(array.dtype.name)


def is_mask(array: np.ndarray) -> bool:
    """torch's masks say what to hide and Paddle's what to keep, so only their effect counts."""
    if array.dtype == bool or not array.size:
        return bool(array.dtype == bool)
    return is_float(array) and not array.max() and bool(array.min() <= -1e4)


def is_sparse(tensor: Any) -> bool:
    if TORCH.is_tensor(tensor):
        return bool(tensor.layout != TORCH.lib.strided)
    return bool(PADDLE.is_tensor(tensor) and tensor.is_sparse())


def is_parameter(tensor: Any) -> bool:
    """Frozen or not."""
    return isinstance(tensor, (TORCH.lib.nn.Parameter, PADDLE.lib.base.framework.EagerParamBase))


def identical(a: np.ndarray, b: np.ndarray) -> bool:
    return node(a) == node(b)


def flatten(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """All that is inside containers, dataclasses and the user's objects, but for None."""
    members = children(value)
    if members is None and not (TORCH.is_tensor(value) or PADDLE.is_tensor(value)):
        members = list(objects.own_attributes(value).items()) or None
    if members is None or depth > 8:
        yield from [] if value is None else [(path, value)]
        return
    for key, member in members:
        yield from flatten(member, f"{path}[{key!r}]", depth + 1)


def replace(value: Any, new: Mapping[int, Any]) -> Any:
    """`value` with `new[id(old)]` for each `old` in it. What holds none of them is not copied."""
    if id(value) in new:
        return new[id(value)]
    if not any(id(leaf) in new for _, leaf in flatten(value, "")):
        return value
    if isinstance(value, tuple):
        members = [replace(each, new) for each in value]
        return type(value)(*members) if hasattr(value, "_fields") else tuple(members)
    if not (isinstance(value, (list, dict)) or dataclasses.is_dataclass(value)):
        return value  # such as a cache, which its owner goes on to read
    made: Any = copy.copy(value)
    for key, member in children(value) or ():
        made[key] = replace(member, new)
    for key, member in vars(value).items() if dataclasses.is_dataclass(value) else ():
        object.__setattr__(made, key, replace(member, new))
    return made


class Layout(NamedTuple):
    """How a Paddle array becomes torch's: batch first to time first, say, or NHWC to NCHW."""

    axes: tuple[int, ...]
    theirs: tuple[int, ...]
    ours: tuple[int, ...]

    @property
    def is_plain(self) -> bool:
        return self.ours == self.theirs and list(self.axes) == sorted(self.axes)

    def to_torch(self, array: np.ndarray) -> np.ndarray:
        return array.transpose(self.axes).reshape(self.ours)

    def to_paddle(self, array: np.ndarray) -> np.ndarray:
        turned = array.reshape([self.theirs[axis] for axis in self.axes])
        return turned.transpose([self.axes.index(axis) for axis in range(len(self.axes))])


def fit(
    ours: np.ndarray, theirs: np.ndarray, may_turn: bool, usual: Layout | None = None
) -> tuple[Layout | None, bool]:
    """The layout that suits best, and whether the values are then near. This judges nothing.

    `usual` is the one that arrays of these shapes last had.
    """
    plain = Layout(tuple(range(theirs.ndim)), theirs.shape, ours.shape)
    if ours.size != theirs.size or not (may_turn or plain.is_plain):
        return None, False
    if not ours.size:
        return plain, True
    places = np.random.default_rng(0).integers(0, ours.size, _SAMPLE)
    places[0] = ours.argmax()  # or a sample of sparse values would be all zeros
    wanted = np.nan_to_num(real(ours.flat[places]), posinf=0, neginf=0)

    def distance(axes: tuple[int, ...]) -> float:
        found = np.nan_to_num(real(theirs.transpose(axes).flat[places]), posinf=0, neginf=0)
        return float(np.abs(found - wanted).sum() / (np.abs(wanted).sum() or 1))

    options = {plain.axes: distance(plain.axes)}
    if may_turn and theirs.ndim <= 5 and options[plain.axes] > _NEAR / 100:
        options = {axes: distance(axes) for axes in itertools.permutations(plain.axes)}
    if options[best := min(options, key=options.__getitem__)] <= _NEAR:
        return plain._replace(axes=best), True
    fitting = [axes for axes in options if theirs.transpose(axes).shape == ours.shape]
    if not fitting:
        return None, False
    # The least bad order means nothing unless it stands out.
    likely = usual.axes if usual and usual.axes in options else fitting[0]
    best = min(fitting, key=options.__getitem__)
    return plain._replace(axes=best if options[best] < options[likely] / 3 else likely), False


def gap(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest difference over the largest element, for the plot."""
    if ours.shape != theirs.shape:
        return np.nan
    if not (ours.dtype == theirs.dtype and ours.dtype.char in "fd"):
        ours, theirs = real(ours), real(theirs)
    with np.errstate(all="ignore"):
        apart = np.abs(ours - theirs).max(initial=0)
        if not np.isfinite(apart):
            ours, theirs = np.nan_to_num(ours), np.nan_to_num(theirs)
            apart = np.abs(ours - theirs).max()
        return float(apart and apart / (max(ours.max(), -ours.min()) or apart))
