"""What Paddle can say in its own words. `writing.py` says how to add a spelling."""

from . import (
    data,
    functional,
    layers,
    operations,
    optimisers,
    spectra,
    tensors,
    training,
    weights,
)
from .writing import spellings_of

__all__ = [
    "data",
    "functional",
    "layers",
    "operations",
    "optimisers",
    "spectra",
    "spellings_of",
    "tensors",
    "training",
    "weights",
]
