"""The atlas: every op in PyTorch's own test database, compared."""

from .plan import cases

__all__ = ["cases"]
