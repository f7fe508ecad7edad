"""Lets a test see what running workers have written, which is how it finds them."""

import tempfile
import time
from pathlib import Path


def private_copies(folder, pattern="*"):
    """The files that workers have made in their own copies of the folder."""
    inside = Path(folder).resolve().relative_to("/")
    return list(Path(tempfile.gettempdir()).glob(f"ck-private-*/root/{inside}/{pattern}"))


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
