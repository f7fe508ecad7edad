"""Adapts the route through `paddle.jit.to_static(full_graph=True)`, which an export takes."""

from __future__ import annotations

import contextlib
import inspect
import linecache
import os
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle.jit.dy2static.convert_call_func import is_unsupported
from paddle.jit.dy2static.origin_info import global_origin_info_map
from paddle.jit.dy2static.program_translator import StaticFunction
from paddle.jit.dy2static.transformers import DygraphToStaticAst
from paddle.jit.dy2static.utils import UndefinedVar

from ...core.messages import Error, Request
from ...core.wire import Unchecked
from .. import graphs
from ..evidence import unwatched
from ..failures import file_name
from ..frames import SNIPPET, is_users
from ..patches import FOR_LIFE
from ..program import Program
from ..values import find
from .paddle import Paddle

_GRAPH_FILE = "<input graph>"


class ToStatic(Paddle):
    """Paddle runs eagerly, but for the snippet's functions and models, or the whole of it."""

    has_views = False

    def start(self, device: str) -> None:
        super().start(device)
        # Paddle's own report of an error would bury the message in a listing.
        os.environ["TRANSLATOR_DISABLE_NEW_ERROR"] = "1"
        # The first call imports all of NumPy, which would take each worker seconds.
        is_unsupported(Program)
        # Rewriting a syntax tree runs none of the user's code.
        FOR_LIFE.wrap(DygraphToStaticAst, "get_static_ast", unwatched())

    def session(self, request: Request) -> contextlib.AbstractContextManager[None]:
        self._converted: dict[Any, Any] = {}
        self._lines: dict[int, int] = {}
        """From a line of the function that a whole snippet has become, to the snippet's."""
        self._is_one_graph = (request["tool"] or {}).get("one_graph", False)
        """True for the port of a snippet that was one. Its helpers must not change that."""
        return super().session(request)

    def rewrite(self, program: Program, namespace: dict[str, Any]) -> None:
        given = [value for name, value in namespace.items() if not name.startswith("__")]
        has_parts = any(find(self.module_types, given)) or any(map(_is_users_code, given))
        has_parts = has_parts or graphs.has_functions_or_models(program.tree)
        if has_parts and not self._is_one_graph:
            namespace[graphs.CONVERT] = self._converting
            program.tree = graphs.with_converted_calls(program.tree)
        else:
            whole = graphs.as_one_function(program.tree)
            namespace[graphs.RUN], namespace[graphs.VALUES] = self._runner(whole, namespace), {}
            namespace[graphs.LIBRARY] = paddle
            program.tree, self._lines = whole.program, whole.lines

    def _to_static(self, code: Any) -> Any:
        if code not in self._converted:
            is_done = isinstance(getattr(code, "forward", code), StaticFunction)
            self._converted[code] = code if is_done else paddle.jit.to_static(code, full_graph=True)
        return self._converted[code]

    def _converting(self, callee: Any) -> Any:
        """Gives what to call in the place of something that the snippet is about to call."""
        if isinstance(callee, (*self.module_types, StaticFunction)):
            return self._to_static(callee)
        if isinstance(callee, types.MethodType):
            is_of_a_model = isinstance(callee.__self__, self.module_types)
            is_own = callee.__name__ == "forward" or is_users(callee.__func__)
            is_code = is_of_a_model and is_own and not callee.__name__.startswith("_")
        else:
            is_code = isinstance(callee, types.FunctionType) and is_users(callee)
            is_code = is_code and callee.__name__ != "<lambda>"  # Paddle cannot convert one alone
        if not is_code or inspect.isgeneratorfunction(callee):
            return callee

        def call(*args: Any, **kwargs: Any) -> Any:
            """An export has inputs. A function without a tensor, such as `main`, sets things up."""
            has_inputs = any(find(self.tensor_types, [args, kwargs]))
            return (self._to_static(callee) if has_inputs else callee)(*args, **kwargs)

        return call

    def _runner(self, whole: graphs.Whole, namespace: dict[str, Any]) -> Any:
        def run(library: Any) -> None:
            names = [name for name in whole.reads if name in namespace]
            inputs = [n for n in names if self.is_tensor(namespace[n]) or n in whole.variables]
            source = whole.source(inputs)
            linecache.cache[_GRAPH_FILE] = (len(source), None, source.splitlines(True), _GRAPH_FILE)
            made: dict[str, Any] = {}
            exec(compile(source, _GRAPH_FILE, "exec"), namespace, made)
            variables, values = self._to_static(made["graph"])(*map(namespace.get, inputs))
            for found, place in ((variables, namespace), (values, namespace[graphs.VALUES])):
                place.update({k: v for k, v in found.items() if not isinstance(v, UndefinedVar)})

        return run

    def synchronize(self, tensors: Sequence[Any]) -> None:
        super().synchronize(tensors)
        if not self._converted:
            raise Unchecked("nothing ran as a graph, as no function or model was given a tensor")

    def fill(self, tensor: Any, values: np.ndarray) -> Any:
        """In a graph that runs only once, a constant can stand for a draw."""
        if self.is_tensor(tensor):
            return super().fill(tensor, values)
        if not (self._lines and tensor.use_empty()):
            raise Unchecked("a graph draws its own numbers")
        constant = self.like(tensor, values)
        draw = tensor.get_defining_op()
        draw.get_parent_block().remove_op(draw)
        return constant

    def place_error(self, described: Error, error: BaseException) -> None:
        """Paddle runs a rewritten copy of the code, and knows only the line that each came from."""
        entry = error.__traceback__
        while entry:
            code = entry.tb_frame.f_code
            if origin := global_origin_info_map.get((code.co_filename, entry.tb_lineno)):
                file, line = origin.location.filepath, origin.location.lineno
                if file == _GRAPH_FILE:
                    file, line = SNIPPET, self._lines.get(line)
                if file == SNIPPET:
                    described["line"] = line
                described["traceback"] = described["traceback"].replace(
                    f'{code.co_filename}", line {entry.tb_lineno},',
                    f'{file_name(file)}", line {line or "?"},',
                )
                described.pop("source", None)
            entry = entry.tb_next
        if self._converted:
            described["stack"] = [each for each in described["stack"] if each[0] == SNIPPET]
            if described["line"]:
                described["stack"].append([SNIPPET, described["line"], 0])
            described["order"], described["vague"] = [], "to_static keeps only the line"


def _is_users_code(value: Any) -> bool:
    return isinstance(value, (types.FunctionType, type, types.ModuleType)) and is_users(value)
