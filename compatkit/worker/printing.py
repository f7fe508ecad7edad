"""What a snippet prints: the text, within bounds, and the values behind it.

Each framework prints a tensor in its own way, so it is the values that get compared.
"""

from __future__ import annotations

import contextlib
import io
import zlib
from typing import Any

from .adapters.base import Adapter
from .values import Encoder, holds_data
from .wire import Node

_MAX_TEXT = 10_000
_MAX_PRINTS = 1000


class Output(io.StringIO):
    def write(self, text: str) -> int:
        room = _MAX_TEXT - self.tell()
        if room >= 0:
            super().write(text if len(text) <= room else text[:room] + "\n[cut]")
        return len(text)


class Prints:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._fields: list[Any] = []
        self._bytes = 0
        self.values: dict[str, Node] = {}
        self.latest: Node | None = None
        self.checksum = 0
        """Of all that was printed and is not in `values`."""

    def field(self, value: Any) -> Any:
        """Sees each value that an f-string inside a `print` call formats."""
        self._fields.append(value)
        return value

    def print(self, *values: Any, **options: Any) -> None:
        texts = [value for value in values if isinstance(value, str)]
        texts = [each for each in self._fields if isinstance(each, str)] if self._fields else texts
        data = [value for value in (*self._fields, *values) if not isinstance(value, str)]
        self._fields = []
        if data and not self._keep(data[0] if len(data) == 1 else data):
            texts += map(str, data)
        self.checksum = zlib.crc32("".join(texts).encode(errors="replace"), self.checksum)
        print(*values, **options)

    def _keep(self, value: Any) -> bool:
        """False if only its text can speak for it."""
        with contextlib.suppress(Exception):
            encoder = Encoder(self._adapter)
            encoder.spent = self._bytes
            if holds_data(node := encoder.encode(value)):
                self.latest = node
                if len(self.values) >= _MAX_PRINTS:
                    return False
                self.values[f"print {len(self.values) + 1}"] = node
                self._bytes = encoder.spent
            return True  # a model's description, say, holds nothing to compare
        return False
