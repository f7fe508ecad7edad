"""Writes the caller's functions, classes, objects and layers as one plain Python program.

A worker runs that program before the snippet, an exported script prints it, and `fix()` ports it.
`steps` holds the program, and each other module writes one kind of value.
"""
