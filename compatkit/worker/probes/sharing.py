"""Notices writes to the memory that a tensor shares with a NumPy array.

NumPy keeps no count of its writes, so the bytes are compared by their checksum.
"""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np


class SharedArray:
    """An array whose memory is also a tensor's."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self._checksum = _checksum(array)

    @classmethod
    def of(cls, tensor: Any, array: Any) -> SharedArray | None:
        """Starts to watch an array, if the tensor shares its memory."""
        if not (isinstance(array, np.ndarray) and array.size and hasattr(tensor, "data_ptr")):
            return None
        return cls(array) if tensor.data_ptr() == array.ctypes.data else None

    def was_written(self) -> bool:
        """Whether the bytes have changed since this was last asked, or since the watch began."""
        before, self._checksum = self._checksum, _checksum(self.array)
        return self._checksum != before


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.ravel("K").view(np.uint8).data)
