"""The rules for a whole model and its port. They work on recordings, and need no framework.

`check.check_models` is the way in. It asks for runs through `recording.Models`.
"""
