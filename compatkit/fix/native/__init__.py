"""What Paddle can say in its own words. `writing.py` says how to add a spelling."""

from . import functional, layers, spectra, tensors, training
from .writing import spellings_of

__all__ = ["functional", "layers", "spectra", "spellings_of", "tensors", "training"]
