"""Spells the functions of `nn.functional` and `linalg` in Paddle's own words."""

from __future__ import annotations

from .tensors import F
from .writing import call, spelling


@spelling("F.{alpha_dropout,feature_alpha_dropout}")
def alpha_dropped(name: str, input: str, p: str | None = None, training: str = "False") -> str:
    """By default Paddle's alpha dropout is training, and torch's is not."""
    return call(f"{F}.{name}", input, p, training=training)


@spelling("F.rrelu rrelu")
def randomly_leaky(
    input: str, lower: str | None = None, upper: str | None = None, training: str = "False"
) -> str:
    """By default Paddle's rrelu is training, and torch's is not. Its bounds must be floats."""
    lower, upper = (x if x is None or "." in x else f"float({x})" for x in (lower, upper))
    return call(f"{F}.rrelu", input, lower=lower, upper=upper, training=training)


@spelling("F.max_unpool{n}d")
def unpooled(
    n: str, input: str, indices: str, kernel_size: str, stride: str, padding: str, output_size: str
) -> str:
    """Paddle's sixth argument is the data format."""
    given = input, indices, kernel_size, stride, padding
    return call(f"{F}.max_unpool{n}d", *given, output_size=output_size)


@spelling("F.upsample_{nearest,bilinear}", "missing")
def upsampled(
    mode: str, input: str, size: str | None = None, scale_factor: str | None = None
) -> str:
    """Paddle has only interpolate."""
    corners = None if mode == "nearest" else "True"
    given = {"size": size, "scale_factor": scale_factor, "align_corners": corners}
    return call(f"{F}.interpolate", input, mode=f'"{mode}"', **given)


@spelling("F.{grid_sample,affine_grid}")
def unaligned(name: str, *args: str, **kwargs: str) -> str | None:
    """By default Paddle aligns the corners, and torch does not."""
    if len(args) > (4 if name == "grid_sample" else 2):
        return None
    return call(f"{F}.{name}", *args, **{"align_corners": "False", **kwargs})


@spelling("linalg.eigvals", "fault")
def eigenvalues(A: str) -> str:
    """Paddle's eigvals has no gradient, and its eig has."""
    return f"paddle.linalg.eig({A})[0]"
