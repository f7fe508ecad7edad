"""Spells samplers and batches in Paddle's own words."""

from __future__ import annotations

from .writing import call, spelling


@spelling("utils.data.DataLoader", always=True)
def sampled(
    dataset: str, batch_size: str = "1", *, sampler: str, drop_last: str | None = None, **rest: str
) -> str | None:
    """Paddle's DataLoader takes a sampler only inside a BatchSampler."""
    rest.pop("pin_memory", None)
    if sampler == "None" or rest.pop("shuffle", "False") != "False":
        return None
    own = call(
        "paddle.io.BatchSampler", sampler=sampler, batch_size=batch_size, drop_last=drop_last
    )
    return call("paddle.io.DataLoader", dataset, batch_sampler=own, **rest)


@spelling("utils.data.WeightedRandomSampler", always=True)
def weighted(weights: str, num_samples: str, replacement: str | None = None) -> str:
    """Paddle's is in `paddle.io`, and takes its weights only as an array."""
    given = f'np.array({weights}, "float64")'
    return call("paddle.io.WeightedRandomSampler", given, num_samples, replacement)
