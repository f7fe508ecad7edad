"""Adapts the convert route."""

from __future__ import annotations

import ast
import contextlib
import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ...core.messages import Json
from ...core.wire import Unchecked
from .paddle import Paddle

_UNCONVERTED = ">>>>>>"


class Convert(Paddle):
    """Paddle runs what PaConvert makes of the text."""

    def provide_torch(self) -> None:
        try:
            from paconvert.converter import Converter
        except ImportError:
            raise Unchecked("PaConvert is not installed (pip install paconvert==3.3.1)") from None
        self._converter = Converter
        self._conversions = 0

    def bindings(self, native: bool) -> dict[str, Any]:
        return {"np": np, "paddle": self.lib}

    def settings(self) -> object:
        # PaConvert writes its helpers into the first output path that a process gave it, and they
        # patch paddle.Tensor. So each conversion uses up its process.
        return super().settings(), self._conversions

    def translate(self, code: str, inputs: Json) -> str:
        tree = ast.parse(code, "<snippet>")
        self._conversions += 1
        # It converts only what it has seen imported.
        imports = ["import numpy as np", "import torch"]
        imports += [
            f"import {n['value']} as {name}" for name, n in inputs.items() if n["kind"] == "module"
        ]
        body = [n for n in tree.body if getattr(n, "module", "") != "__future__"]
        try:
            converted = self._convert("\n".join([*imports, *map(ast.unparse, body)]) + "\n")
        except Exception as error:
            raise Unchecked(f"PaConvert failed: {error!r:.300}") from None
        lines = [line for line in converted.split("\n") if not line.startswith("#" * 10)]
        if left := next((line for line in lines if line.startswith(_UNCONVERTED)), None):
            message = f"PaConvert could not convert {left.removeprefix(_UNCONVERTED).strip()}"
            lines = [f"raise NotImplementedError({message!r})", *(f"# {line}" for line in lines)]
        return "\n".join(lines)

    def _convert(self, text: str) -> str:
        """Runs PaConvert, which works on files and prints a log."""
        with tempfile.TemporaryDirectory() as folder:
            source, converted = Path(folder, "torch_code.py"), Path(folder, "paddle_code.py")
            source.write_text(text, "utf-8")
            log = io.StringIO()
            with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
                self._converter(log_dir="disable").run(str(source), str(converted))
            return converted.read_text("utf-8")
