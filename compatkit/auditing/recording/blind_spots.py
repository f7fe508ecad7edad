"""Lists as unchecked what runs in another thread, in another process or as TorchScript."""

from __future__ import annotations

import concurrent.futures.thread
import contextlib
import multiprocessing.process
import sys
import threading
from typing import Any

import torch

from ...preparing.carry.layers import library_class
from ...worker.patches import Function
from . import frames, spelling
from .apis import public_name
from .layers import is_library_layer
from .session import Session


class _InAnotherThread(torch.overrides.TorchFunctionMode):
    """Counts a thread's calls. A mode only covers the thread that entered it."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._session.is_over:
            # A pool may have been given torch's function itself, and then the program has no frame.
            caller = frames.split(sys._getframe(1))[0] or sys._getframe(1)
            api = spelling.name_of(func)
            with contextlib.suppress(Exception):
                api = spelling.of_native_call(func, args, {}, caller).api
            self._session.skip(caller, api, "thread")
        return func(*args, **(kwargs or {}))


def watch(session: Session) -> None:
    """Installs the wrappers and the hook that notice such work."""

    def in_thread(run: Function) -> Function:
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            if torch._C._len_torch_function_stack():
                return run(*args, **kwargs)
            with _InAnotherThread(session):
                return run(*args, **kwargs)

        return wrapped

    def before_process(_: Any) -> None:
        if session.is_on and (caller := next(frames.stack(), None)):
            session.skip(caller, "multiprocessing.Process", "process")

    def after_script(script: Any, args: Any, kwargs: Any, caller: Any, is_direct: bool) -> None:
        if is_direct:
            session.skip(caller, "torch.jit.script", "torchscript")

    def before_layer(layer: Any, args: Any) -> None:
        """This hook also runs in threads that are older than the audit."""
        is_script = isinstance(layer, torch.jit.ScriptModule)
        is_unseen = is_script or (session.is_in_another_thread and is_library_layer(layer))
        if is_unseen and (caller := frames.split(sys._getframe(1))[0]):
            api = public_name(library_class(layer))
            session.skip(caller, api, "torchscript" if is_script else "thread")

    patches = session.patches
    patches.wrap(threading.Thread, "_bootstrap_inner", in_thread)
    patches.wrap(concurrent.futures.thread._WorkItem, "run", in_thread)  # its thread may be older
    session.before(multiprocessing.process.BaseProcess, "start", before_process)
    session.as_one_call(torch._C.ScriptFunction, "__call__", after_script)
    session.as_one_call(torch._C.ScriptMethod, "__call__", after_script)
    hook = torch.nn.modules.module.register_module_forward_pre_hook(before_layer)
    session.at_end.enter_context(hook)
