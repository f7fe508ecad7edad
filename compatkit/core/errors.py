"""The library's two exceptions."""


class UsageError(ValueError):
    """An argument or a file is not what compatkit needs. The message says what to change."""


class VerdictError(AssertionError):
    """A comparison did not come out as expected."""
