"""The code that runs inside a framework's interpreter.

That interpreter may be another Python (3.9 or later) without compatkit. So this package uses only
the standard library, NumPy and the framework, and imports its own modules relatively.
"""
