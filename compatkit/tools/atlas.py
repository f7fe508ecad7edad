"""A released import path."""

from ..atlas import atlas, cases, known, page

__all__ = ["atlas", "cases", "known", "page"]
