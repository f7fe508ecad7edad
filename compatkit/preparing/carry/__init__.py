"""Writes the steps that rebuild functions, classes, objects and layers in a worker."""
