"""Works with the dotted names of layers and weights."""

from __future__ import annotations

import re


def join(*parts: str) -> str:
    return ".".join(filter(None, parts))


def parent(name: str) -> str:
    return name.rpartition(".")[0]


def is_within(name: str, outer: str) -> bool:
    return not outer or name == outer or name.startswith(outer + ".")


def by_number(name: str) -> str:
    """Gives a key that sorts "layer2" before "layer10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)


def of_rnn_weight(key: str) -> str:
    """Gives torch's name for the weight of a cell in Paddle's RNN, and any other key as it is."""

    def renamed(found: re.Match[str]) -> str:
        depth, way, role = found.groups()
        return f"{role.replace('_ho', '_hr')}_l{depth}{'_reverse' if way == '_bw' else ''}"

    return re.sub(r"(?<![^.])(\d+)\.cell(_fw|_bw)?\.((?:weight|bias)_[ih][ho])$", renamed, key)
