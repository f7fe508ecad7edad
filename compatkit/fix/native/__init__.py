"""What Paddle can say in its own words. `writing.py` says how to add a spelling."""

from . import layers, operations, tensors, training
from .writing import spellings_of

__all__ = ["layers", "operations", "spellings_of", "tensors", "training"]
