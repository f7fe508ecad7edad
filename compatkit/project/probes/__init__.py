"""The part of this feature that runs in a framework's interpreter, as `worker/` does."""
