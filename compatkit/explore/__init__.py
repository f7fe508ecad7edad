"""Sweeps, searches, origins and changes, and their widgets."""
