"""Runs compiled code eagerly, so that its layers can be watched, and notes that there was some."""

from __future__ import annotations

import sys
from typing import Any

from paddle.jit.dy2static.program_translator import ProgramTranslator, StaticFunction

from ..worker.patches import Function, Patches


def is_static(value: Any) -> bool:
    """Whether it is a function that `to_static` has made."""
    return isinstance(value, StaticFunction)


def turn_off(patches: Patches, met: set[str]) -> None:
    """Adds to `met` the name of each compiler that would have run."""

    def call_eagerly(function: Any, *args: Any, **kwargs: Any) -> Any:
        if ProgramTranslator().enable_to_static:
            met.add("to_static")
        return function.dygraph_function(*args, **kwargs)

    def declining(real: Function) -> Function:
        def choose_compiler(wanted: Any) -> None:
            if real(wanted):
                met.add("torch.compile")

        return choose_compiler

    patches.set(StaticFunction, "__call__", call_eagerly)
    if dynamo := sys.modules.get("torch._dynamo.eval_frame"):
        patches.wrap(dynamo, "_callback_from_stance", declining)
