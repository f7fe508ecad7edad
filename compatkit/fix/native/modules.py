"""Layers that Paddle has, with their options in another order."""

from __future__ import annotations

from .writing import call, spelling


@spelling("nn.GroupNorm")  # type: ignore[untyped-decorator, unused-ignore]
def group_norm(groups: str, channels: str, eps: str, affine: str) -> str:
    """Paddle takes `affine` by name only."""
    return call("paddle.nn.GroupNorm", groups, channels, eps, affine=affine)
