"""The atlas: every op in PyTorch's own test database, compared. docs/atlas.md explains it.

plan (which samples) -> samples (snippets) -> survey (run, with vetting and grouping) -> findings.
"""
