"""What Paddle can say in its own words. `writing.py` says how to add a spelling."""

from . import layers, modules, tensors, training
from .writing import spellings_of

__all__ = ["layers", "modules", "spellings_of", "tensors", "training"]
