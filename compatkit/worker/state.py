"""Checks that the cases so far have left this process as it was, so that it may take another.

This decides no verdict, only whether the next case needs a fresh process. There are three checks:

- Calls of the functions that change a native setting are noted.
- The code of each case is searched for whatever could make a change that no copy would show.
- Settings, and the members of modules and classes, are compared with a copy.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import threading
import types
from typing import Any

import numpy as np

from . import bytecode
from .adapters.base import Adapter
from .files import VARIABLES
from .frames import OURS, caller, is_users, owner, owner_of
from .patches import FOR_LIFE, Function

_SETTER = re.compile(r"_*(set|use|enable|disable|register|add_safe|install)(_|err|bufsize|rec|swi)")
"""How the names begin of the functions whose calls are noted."""
_HARMLESS_SETTERS = ("set_grad_enabled", "enable_grad", "set_rng_state", "set_default_dtype")
"""What these change is compared anyway, or is reset for the next case."""
_SWITCH = re.compile(
    r"_*(set|enable|disable|register|enter)_(?!buffer|param|value|state_dict|hook|seed$|$)\w*"
    r"|__(kw)?defaults__|__code__|__future__|backends|library|import_module"
)
"""The names behind which a framework keeps a switch or a register that no copy would show."""
_WRITERS = {"setattr", "delattr", "vars", "__dict__", "__setattr__", "__globals__", "exec", "patch"}
"""The names by which code can set an attribute without an assignment."""
_STATELESS = re.compile(
    r"(torch|paddle|numpy|collections|os)(\.[a-z]\w*)*|__future__|abc|contextlib|copy|dataclasses"
    r"|enum|functools|io|itertools|math|numbers|operator|pathlib|random|re|string|time|typing|"
)
"""What a case may import and leave its worker in use. Others, such as logging, keep settings."""
_MAIN_MODULES = re.compile(
    r"builtins|numpy(\.random)?|(torch|paddle)(\.(nn(\.functional)?|linalg|fft))?"
)
"""These are always compared. The others only after code that imports, or sets an attribute."""
_UNWATCHED = (
    "__main__", "sys", "tempfile", "warnings", "threading", "linecache", "paddle.base.unique_name",
)  # fmt: skip
"""The modules whose members we replace ourselves for each case."""
_BOOKKEEPING = ("__warningregistry__", "__slotnames__", "__spec__", "__annotations__", "_abc_impl")

_Copy = tuple[Any, dict[str, Any]]
"""The members of a module or class as they are now, and as they were."""


class State:
    """The state of this process."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self.changed = False
        """Whether it is known already that the process must take no further case."""

    def install(self) -> None:
        """Wraps the functions that change a setting."""
        for module in (np, sys, *self._adapter.settings_modules()):
            for name, value in list(vars(module).items()):
                is_function = isinstance(value, (types.FunctionType, types.BuiltinFunctionType))
                if is_function and _SETTER.match(name) and name not in _HARMLESS_SETTERS:
                    FOR_LIFE.wrap(module, name, self._wrap_setter)

    def _wrap_setter(self, original: Function) -> Function:
        def set_and_note(*args: Any, **kwargs: Any) -> Any:
            frame = caller()
            # torch.backends turns the setting of an attribute into a call.
            if owner(frame) in ("user", "package") or ".backends" in frame.f_globals["__name__"]:
                self.changed |= not self._adapter.is_configuring
            return original(*args, **kwargs)

        return set_and_note

    def remember(self) -> None:
        """Takes the present state as the one to keep."""
        self.changed = self._must_compare_all = False
        self._quick_settings, self._slow_settings = self._adapter.settings(), self._settings()
        classes = (kind for kind in self._adapter.classes() if isinstance(kind, type))
        self._main_copies: list[_Copy] = list(map(_copy, classes))
        self._other_copies: list[_Copy] = []
        self._copy_modules(list(sys.modules.values()))

    def _copy_modules(self, modules: list[Any]) -> None:
        for module in {id(each): each for each in modules if _is_watched(each)}.values():
            is_main = _MAIN_MODULES.fullmatch(module.__name__)
            (self._main_copies if is_main else self._other_copies).append(_copy(module))
            for kind in list(vars(module).values()):
                if issubclass(type(kind), type) and vars(kind).get("__module__") == module.__name__:
                    self._other_copies.append(_copy(kind))

    def _settings(self) -> object:
        environment = dict(getattr(os.environ, "_data", os.environ))
        for name in VARIABLES:
            environment.pop(os.environ.encodekey(name), None)
        return (
            environment,
            np.geterr(),
            np.get_printoptions(),
            len(sys.meta_path),
            threading.active_count(),
            self._adapter.slow_settings(),
        )

    def after_case(self, imported: list[types.ModuleType], code: list[types.CodeType]) -> bool:
        """The quick check. True if the case's code may have set an attribute."""
        users = list(filter(is_users, imported))
        may_write = self._search(code, users)
        self._must_compare_all |= may_write or bool(imported)
        if len(imported) > len(users):
            libraries = [each for each in imported if each not in users]
            # What a case did to a module that it was the first to import cannot be seen.
            is_unseen = may_write or not self._adapter.imports_freely
            self.changed |= is_unseen or any(map(_is_third_party, libraries))
            self._copy_modules(libraries)
        try:
            self.changed |= self._adapter.settings() != self._quick_settings
        except Exception:  # a GPU that no longer answers
            self.changed = True
        return may_write

    def _search(self, code: list[types.CodeType], users: list[Any]) -> bool:
        """Searches the case's code and the user's modules. True if they may set an attribute."""
        code, own_packages = list(code), set()
        for module in users:
            own_packages.update(module.__name__.split("."))
            try:
                code += filter(None, [module.__loader__.get_code(module.__name__)])
            except Exception:  # its file has gone, or was never Python
                self.changed = True
        may_write = False
        for each in code:  # which grows as the code inside it is met
            code += bytecode.inner(each)
            names_a_writer, switches = _suspect_names(each.co_names)
            may_write = may_write or names_a_writer or bytecode.sets_attributes(each)
            imports = bytecode.imports(each)
            for name in imports:
                if name.partition(".")[0] not in own_packages and not _STATELESS.fullmatch(name):
                    self.changed = True
            if not switches.issubset(imports):
                self.changed = True
        return may_write

    def is_as_it_was(self) -> bool:
        """The thorough check, which takes up to a few milliseconds."""
        copies = self._main_copies
        if self._must_compare_all:
            copies, self._must_compare_all = copies + self._other_copies, False
        try:
            return self._settings() == self._slow_settings and all(
                now == then or _accept_bookkeeping(now, then) for now, then in copies
            )
        except Exception:  # an array has taken the place of something
            return False


@functools.lru_cache(1024)
def _suspect_names(names: tuple[str, ...]) -> tuple[bool, frozenset[str]]:
    """Whether any of these names can set an attribute, and those that may flip a switch."""
    return not _WRITERS.isdisjoint(names), frozenset(filter(_SWITCH.fullmatch, names))


def _copy(module_or_class: Any) -> _Copy:
    return vars(module_or_class), dict(vars(module_or_class))


def _is_watched(module: Any) -> bool:
    if not isinstance(module, types.ModuleType) or "__name__" not in vars(module):
        return False
    is_ours = str(vars(module).get("__file__")).startswith(OURS)
    return not is_ours and module.__name__ not in _UNWATCHED


def _is_third_party(module: types.ModuleType) -> bool:
    """Whether it is of a package other than those that every worker loads."""
    if module.__name__.partition(".")[0] in ("numpy", "ml_dtypes"):
        return False
    return owner_of(str(vars(module).get("__file__") or "<built in>"), module.__name__) == "package"


def _accept_bookkeeping(now: Any, then: dict[str, Any]) -> bool:
    """Updates a copy if all that changed is Python's own doing, such as a submodule's arrival."""
    absent = object()
    for name in now.keys() | then.keys():
        value = now.get(name, absent)
        if value is not then.get(name, absent) and name not in _BOOKKEEPING:
            is_submodule = isinstance(value, types.ModuleType) and value.__name__.endswith(name)
            if name in then or not is_submodule:
                return False
    then.clear()
    then.update(now)
    return True
