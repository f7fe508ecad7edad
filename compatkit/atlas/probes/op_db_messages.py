"""What `op_db` answers. It is apart from that module, so that it can be had without torch."""

from __future__ import annotations

from typing import TypedDict


class Entry(TypedDict):
    dtypes: list[str]
    aliases: list[str]
    reason: str
    """Why the op cannot be compared at all, if so."""


class Catalog(TypedDict):
    version: str
    ops: dict[str, Entry]


class PlainSample(TypedDict, total=False):
    """The fields of the atlas's `Sample`."""

    op: str
    name: str
    dtype: str
    tensors: dict[str, tuple[str, str, tuple[int, ...], bytes]]
    """Each variable's dtype, and the NumPy dtype, shape and bytes of its values."""
    calls: dict[str, str]
    apis: dict[str, str]
    alias: str
    when: str
    random: bool
    invalid: bool
    varied: bool
    leaves: list[str]


class Samples(TypedDict):
    samples: list[PlainSample]
    total: int
    """How many op_db has."""
    left_out: dict[str, int]
    """How many are not among `samples`, by reason."""
