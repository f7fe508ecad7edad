"""The convert route: Paddle runs what PaConvert makes of the text."""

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
    def provide_torch(self) -> None:
        try:
            from paconvert.converter import Converter
        except ImportError:
            raise Unchecked("PaConvert is not installed (pip install paconvert==3.3.1)") from None
        self._converter = Converter
        self._conversions = 0

    def bindings(self, native: bool) -> dict[str, Any]:
        return {"np": np, "paddle": self.lib}

    def state(self) -> object:
        # PaConvert writes its helpers into the first output path that a process gave it, and they
        # patch paddle.Tensor. So each conversion uses up its process.
        return super().state(), self._conversions

    def translate(self, code: str, inputs: Json) -> str:
        tree = ast.parse(code, "<snippet>")
        self._conversions += 1
        # It converts only what it has seen imported.
        imports = ["import numpy as np", "import torch"]
        imports += [
            f"import {n['value']} as {name}" for name, n in inputs.items() if n["kind"] == "module"
        ]
        body = [n for n in tree.body if getattr(n, "module", "") != "__future__"]
        with tempfile.TemporaryDirectory() as folder:
            source, converted = Path(folder, "torch_code.py"), Path(folder, "paddle_code.py")
            source.write_text("\n".join([*imports, *map(ast.unparse, body)]) + "\n", "utf-8")
            try:
                with (
                    contextlib.redirect_stdout(io.StringIO()),
                    contextlib.redirect_stderr(io.StringIO()),
                ):
                    self._converter(log_dir="disable").run(str(source), str(converted))
                text = converted.read_text("utf-8")
            except Exception as error:
                raise Unchecked(f"PaConvert failed: {error!r:.300}") from None
        lines = [line for line in text.split("\n") if not line.startswith("#" * 10)]
        if left := [
            line[len(_UNCONVERTED) :].strip() for line in lines if line.startswith(_UNCONVERTED)
        ]:
            refusal = f"raise NotImplementedError({'PaConvert could not convert ' + left[0]!r})"
            lines = [refusal, *(f"# {line}" for line in lines)]
        return "\n".join(lines)
