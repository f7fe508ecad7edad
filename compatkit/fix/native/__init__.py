"""What Paddle can say in its own words. `writing.py` says how to add a spelling."""

from . import data, layers, modules, optimisers, tensors, training, weights
from .writing import spellings_of

__all__ = ["data", "layers", "modules", "optimisers", "spellings_of", "tensors", "training", "weights"]
