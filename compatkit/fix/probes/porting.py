"""The tool behind `fix`: runs other text for the user's files, and watches what flows into calls.

Only a run tells `x.split(2)` on a tensor from `x.split(2)` on a string.
"""

from __future__ import annotations

import builtins
import contextlib
import importlib.machinery
import math
import os
import sys
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from ...worker.patches import Function
from ...worker.values import find

if TYPE_CHECKING:
    from ...worker.execute import Run
    from ...worker.program import Program

_OWNERS = ("Tensor", "Module", "Optimizer", "LRScheduler", "Distribution", "FunctionCtx")
_CALLS, _ELEMENTS = 3, 100_000
"""The most calls to keep of one site, and the most elements in one."""


class Call(TypedDict):
    texts: list[str]
    """Each operand as source."""
    tensors: dict[str, tuple[str, str, tuple[int, ...], bytes]]
    """Those that the texts name: dtype, and the NumPy dtype, shape and bytes of their values."""
    tracked: list[str]


class Seen(TypedDict):
    """What came to one site."""

    owner: str
    """The kind of its first operand."""
    words: list[str]
    calls: list[Call]
    fed: list[Call]
    """If it made a layer, what that was called with. A keyword's text starts with its name."""


class _Watcher:
    def __init__(self, run: Run) -> None:
        self.adapter, self.sites = run.adapter, dict[int, Seen]()
        self._pending: dict[int, dict[int, Any]] = {}
        self._kinds: set[object] = set()
        self._bases = run.adapter.lib.utils.weak.WeakIdKeyDictionary()
        """By a view's base, the site of the last `+=` on that view."""

    def _text(self, value: Any, call: Call, names: dict[int, str]) -> str:
        adapter = self.adapter
        if adapter.is_tensor(value):
            if id(value) not in names:
                count = len(names)
                name = names[id(value)] = "xyzuvw"[count] if count < 6 else f"x{count}"
                if (
                    value.numel() + sum(math.prod(t[2]) for t in call["tensors"].values())
                    > _ELEMENTS
                ):
                    raise ValueError
                data = value.detach().cpu().resolve_conj().resolve_neg()
                array = (data.double() if data.is_floating_point() else data.clone()).numpy()
                dtype = adapter.dtype_name(value.dtype)
                call["tensors"][name] = dtype, array.dtype.str, array.shape, array.tobytes()
                call["tracked"] += [name] if value.requires_grad else []
            return names[id(value)]
        if isinstance(value, (list, tuple)) and len(value) <= 1000:
            items = "".join(f"{self._text(each, call, names)}, " for each in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if type(value) is dict:
            pairs = (f"{key!r}: {self._text(each, call, names)}" for key, each in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, (np.ndarray, np.generic)) and value.size <= 1000:
            given = self._text(value.tolist(), call, names)
            return f"np.array({given}, {value.dtype.name!r})" + ("[()]" if not value.ndim else "")
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, adapter.device_types):
            return repr(str(value))
        plain = (bool, int, float, complex, str, slice, range, type(None), type(...))
        if type(value) in plain or isinstance(value, adapter.dtype_types):
            return repr(value)
        raise ValueError

    def _keep(self, site: int, into: list[Call], values: list[Any], prefixes: list[str]) -> None:
        tensors = [each for _, each in find(self.adapter.tensor_types, values)]
        with contextlib.suppress(Exception):  # an operand that cannot be written
            kind = (
                site,
                id(into),
                *((each.dtype, each.ndim, each.requires_grad) for each in tensors),
            )
            if len(into) < _CALLS and kind not in self._kinds:
                self._kinds.add(kind)
                call, names = Call(texts=[], tensors={}, tracked=[]), dict[int, str]()
                call["texts"] = [p + self._text(v, call, names) for p, v in zip(prefixes, values)]
                into.append(call)

    def _words(self, value: Any) -> list[str]:
        words = [f"python {type(value).__name__}"] if type(value) in (int, float, complex) else []
        if isinstance(value, list) and any(type(each) is dict and "lr" in each for each in value):
            words.append("rates")
        for _, tensor in find(self.adapter.tensor_types, value):
            words.append(f"dtype {self.adapter.dtype_name(tensor.dtype)}")
            with contextlib.suppress(Exception):  # a lazy parameter has no shape
                words.append(f"{tensor.ndim}-d")
        return words

    def _site(self, site: int) -> Seen:
        return self.sites.setdefault(site, Seen(owner="", words=[], calls=[], fed=[]))

    def _note(self, site: int, word: str) -> None:
        self._site(site)["words"] = sorted({*self._site(site)["words"], word})

    def _note_sharing(self, site: int, values: list[Any], is_augmented: bool) -> None:
        """Notes what makes a write to the first operand matter beyond that tensor.

        "shared": it is a `+=` on a parameter, or on a view whose base is used afterwards.
        "tracked view": it is a view, and autograd records the call.
        """
        torch = self.adapter.lib
        tensors = [each for _, each in find(self.adapter.tensor_types, values)]
        for base in (each for each in tensors if each in self._bases):
            self._note(self._bases.pop(base), "shared")
        if is_augmented and isinstance(values[0], torch.nn.Parameter):
            self._note(site, "shared")
        elif self.adapter.is_tensor(values[0]) and values[0]._base is not None:
            if is_augmented:
                self._bases[values[0]._base] = site
            if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
                self._note(site, "tracked view")

    def operand(self, site: int, at: int, count: int, value: Any, *target: Any) -> Any:
        """`target` is that of a `+=`, which comes first, and cannot be wrapped."""
        seen, pending = self._site(site), self._pending.setdefault(site, {})
        pending.update({at: value, **dict(enumerate(target))})
        if len(pending) == count:
            values = [each for _, each in sorted(self._pending.pop(site).items())]
            kinds = [k.__name__ for k in type(values[0]).__mro__ if k.__module__[:5] == "torch"]
            seen["owner"] = seen["owner"] or next((name for name in _OWNERS if name in kinds), "")
            seen["words"] = sorted({*seen["words"], *(w for v in values for w in self._words(v))})
            self._note_sharing(site, values, bool(target))
            self._keep(site, seen["calls"], values, [""] * count)
        return value

    def reached(self, site: int, callee: Any) -> Any:
        """For a call that has only literals."""
        self._keep(site, self._site(site)["calls"], [], [])
        return callee

    def made(self, site: int, layer: Any) -> Any:
        def note(_: Any, args: Any, kwargs: dict[str, Any]) -> None:
            prefixes = [*[""] * len(args), *(f"{name}=" for name in kwargs)]
            if kwargs or args[2:]:
                self._note(site, "keywords")
            self._keep(site, self._site(site)["fed"], [*args, *kwargs.values()], prefixes)

        if isinstance(layer, self.adapter.module_types):
            layer.register_forward_pre_hook(note, with_kwargs=True)  # type: ignore[attr-defined]
        return layer


class _NoTorch:
    def find_spec(self, name: str, *_: Any) -> None:
        if name.partition(".")[0] == "torch":
            raise ModuleNotFoundError("a port must run without torch", name="torch")


def attach(run: Run, program: Program) -> None:
    """The tool's `files` are by path. With `alone`, torch cannot be imported."""
    tool = run.request["tool"] or {}

    def serving(real: Function) -> Function:
        def relay(loader: Any, name: str) -> Any:
            text = tool["files"].get(os.path.abspath(loader.path))
            if text is None:
                return real(loader, name)
            return compile(text, loader.path, "exec", dont_inherit=True)

        return relay

    if tool["files"]:
        loader: Any = importlib.machinery.SourceFileLoader
        loader.get_code = serving(loader.get_code)
        run.at_end.append(lambda: delattr(loader, "get_code"))
    if tool.get("alone"):
        run.namespace.pop("torch", None)
        hidden = {
            name: sys.modules.pop(name) for name in [*sys.modules] if name.split(".")[0] == "torch"
        }
        sys.meta_path.insert(0, finder := _NoTorch())
        run.at_end += lambda: sys.modules.update(hidden), lambda: sys.meta_path.remove(finder)
    else:
        watcher = _Watcher(run)
        run.report["extra"] = watcher.sites
        vars(builtins)["_watcher_"] = watcher
        run.adapter.lib.jit._state.disable()  # TorchScript could not compile the watched text
        run.leaky = True
