"""The atlas: every op in PyTorch's own test database, compared. docs/atlas.md explains it.

plan (which samples) -> samples (snippets) -> survey (run, with vetting and grouping) -> findings.
"""

from .findings import known, page
from .plan import cases
from .whole import atlas

__all__ = ["atlas", "cases", "known", "page"]
