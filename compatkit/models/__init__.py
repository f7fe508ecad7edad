"""Whole models: the audit before a port, and the layer check after it."""
