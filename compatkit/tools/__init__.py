"""Released import paths. The code lives in `compatkit.atlas`."""
