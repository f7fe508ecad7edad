"""What `op_db` answers. It is apart from that module, so that it can be had without torch."""

from __future__ import annotations

from typing import TypedDict

from ...calls.probes.messages import PlainTensor


class Entry(TypedDict):
    """What op_db says of one op."""

    dtypes: list[str]
    aliases: list[str]
    reason: str
    """Why the op cannot be compared at all, if so."""


class Catalog(TypedDict):
    """Every op of one version of torch."""

    version: str
    ops: dict[str, Entry]


class PlainSample(TypedDict, total=False):
    """The fields of the atlas's `Sample`."""

    op: str
    name: str
    dtype: str
    tensors: dict[str, PlainTensor]
    forms: dict[str, str]
    apis: dict[str, str]
    alias: str
    when: str
    random: bool
    invalid: bool
    varied: bool


class Samples(TypedDict):
    """An op's samples, and how many could not be written."""

    samples: list[PlainSample]
    total: int
    """How many op_db has."""
    left_out: dict[str, int]
    """How many are not among `samples`, by reason."""
