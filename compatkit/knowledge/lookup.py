"""From an API as people write it to its name in the shipped atlas."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from ..core.errors import UsageError
from ..core.operators import NAME_OF
from ..views import wording
from . import shipped

_OPERATORS = {**NAME_OF, "[]": "getitem"}
_SHORT = {
    "F": "nn.functional", "functional": "nn.functional", "init": "nn.init", "D": "distributions",
    "lr_scheduler": "optim.lr_scheduler", "data": "utils.data", "tensor": "Tensor", "": "Tensor",
    "model": "nn.Module", "module": "nn.Module", "Module": "nn.Module", "net": "nn.Module",
    "self": "nn.Module",
    "optimizer": "optim.Optimizer", "Optimizer": "optim.Optimizer", "dist": "distributed",
    "scheduler": "optim.lr_scheduler.LRScheduler",
}  # fmt: skip
_BASES = (("nn.", "nn.Module"), ("optim.lr_", _SHORT["scheduler"]), ("optim.", "optim.Optimizer"))
_FIRST = ("nn.functional.", "Tensor.", "nn.", "optim.", "linalg.", "fft.", "special.", "utils.")
"""Where to look first for a bare name."""
_MEASURED = ("forward", "__call__", "step", "sample", "log_prob", "entropy")
"""The members through which a class is measured."""
_VARIABLE = re.compile(r"\w*|[\w.]+\.(data|grad|weight|bias)")
"""What stands for a tensor, as in `x.view` and `self.weight.data.normal_`."""


def spelt(api: str) -> str:
    """An API as people write it, such as "F.pad" or "torch.nn.LSTM"."""
    return api if api.startswith("Tensor.") else f"torch.{api}".replace("torch.nn.functional", "F")


def _text(thing: Any) -> str:
    """The name of a function, method or class itself."""
    if isinstance(thing, str):
        return thing
    if isinstance(thing, ModuleType):
        return thing.__name__
    owner, _, name = str(getattr(thing, "__qualname__", "")).rpartition(".")
    if owner in ("Tensor", "TensorBase"):
        return f"Tensor.{name}"
    if not (name := getattr(thing, "__name__", "")):
        return str(thing)
    home = str(getattr(thing, "__module__", "")).replace("._C._nn", ".nn.functional")
    if owner[:1].isupper() and owner.isidentifier():
        return f"{home}.{owner}.{name}"
    if found := re.fullmatch(r"torch\._C\._(linalg|fft|special)", home):
        return f"torch.{name.replace('_', '.', 1)}" if name.startswith(found[1]) else name
    return f"{home.replace('torch._jit_internal', 'F')}.{name}"


def _ending(tail: str, among: Iterable[str], fold: bool = False) -> list[str]:
    def order(name: str) -> tuple[int, int]:
        homes = (at for at, home in enumerate(_FIRST) if name.startswith(home))
        return next(homes, len(_FIRST)) if "." in name else -1, len(name)

    tail = f".{tail.lower() if fold else tail}"
    return sorted((n for n in among if f".{n.lower() if fold else n}".endswith(tail)), key=order)


def _bare(name: str) -> Iterator[str]:
    """An op of that name comes before any other API."""
    names, ops = shipped.names(), shipped.about()["ops"]
    if name in ops or any(name in summary["aliases"] for summary in ops.values()):
        yield from (each for each in (name, f"Tensor.{name}", f"Tensor.{name}_") if each in names)
        yield name
    yield from (op for op in _ending(name, ops) if not op.startswith("masked."))
    yield from (op for op in _ending(name, ops, fold=True) if op.startswith(("nn.", "optim.")))
    yield from _ending(name, names)
    yield from _ending(name, names, fold=True)


def _dotted(name: str) -> Iterator[str]:
    names, about = shipped.names(), shipped.about()
    first, _, rest = name.partition(".")
    owner, _, last = name.rpartition(".")
    if name in names or name in about["ops"] or name in about["modules"]:
        yield name
    if first == "ctx":
        yield "autograd.Function"
    if first in _SHORT and rest:
        yield from _dotted(f"{_SHORT[first]}.{rest}")
    yield from _ending(name, names)
    if owner in about["scopes"]:  # all of whose names are known
        return
    if owner.rpartition(".")[2][:1].isupper():  # a class's member
        for kind in _dotted(owner) if "." in owner else _bare(owner):
            base = next((f"{b}.{last}" for home, b in _BASES if kind.startswith(home)), "")
            if kind in about["ops"] and last in _MEASURED:
                yield kind
            yield base if base in names else f"{kind}.{last}"
    elif any(f"{owner}.".startswith(f"{each}.") for each in about["modules"]):
        # As in `torch.nn.modules.rnn.LSTM`, which is also `torch.nn.LSTM`.
        homes = (owner.rsplit(".", depth)[0] for depth in range(1, owner.count(".") + 1))
        homes = (*homes, *[""] * (owner == "serialization"))  # type: ignore[assignment]
        yield from (each for home in homes if (each := f"{home}.{last}".lstrip(".")) in names)
        yield name
    elif f"Tensor.{last}" in names and _VARIABLE.fullmatch(owner):
        yield f"Tensor.{last}"


def _candidates(text: str) -> Iterator[str]:
    if symbol := re.fullmatch(r"(?:\w+ ?)?([^\w\s.()]+)(?: ?\w+)?", text):
        if symbol[1] in _OPERATORS:
            yield f"Tensor.__{_OPERATORS[symbol[1]]}__"
        elif symbol[1][-1] == "=" and symbol[1][:-1] in _OPERATORS:
            yield f"Tensor.__i{_OPERATORS[symbol[1][:-1]]}__"
    if indexed := re.fullmatch(r"\w+\[.*\]( ?=.*)?", text):
        yield "Tensor.__setitem__" if indexed[1] else "Tensor.__getitem__"
    root, _, rest = text.removeprefix("@").partition(".")
    if root == "paddle":
        theirs = (api for api, entry in shipped.names().items() if entry["paddle"] == rest)
        yield from sorted(theirs, key=lambda api: (api != rest, api.count(".") != rest.count(".")))
    name = rest if root in ("torch", "paddle", "th") else text
    if name != text and name in shipped.names():
        yield name
    if not re.fullmatch(r"\.?[\w.]*\w", name):
        return
    if "." in name:
        yield from _dotted(name)
        if name.startswith(("Tensor.", "functional.")):  # op_db has one op for function and method
            yield from (each for each in [name.partition(".")[2]] if each in shipped.about()["ops"])
    else:
        yield from _bare(name)
        yield from [name] if name in shipped.about()["modules"] else []


def find(given: Any) -> str | None:
    """The API that a name or an object stands for. A name in an unlisted module is trusted."""
    return next(_candidates(re.sub(r"\(.*", "", _text(given).strip(" `\t\r\n"))), None)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, if the last part of `name` is like some that are known."""
    last_parts = {each.rpartition(".")[2] for each in known}
    close = difflib.get_close_matches(name.rpartition(".")[2][:100], last_parts, 4)
    return f" Did you mean {wording.join(map(repr, close), last='or')}?" if close else ""


def require(given: Any) -> str:
    """As `find`, but raises UsageError in place of None."""
    if api := find(given):
        return api
    scope = _text(given).removeprefix("torch").lstrip(".")
    if _text(given) and scope in shipped.about()["scopes"]:
        raise UsageError(f"{_text(given)} is a module. Name a function or class in it.")
    hint = did_you_mean(_text(given), shipped.names())
    version = shipped.about()["op_db"].partition("+")[0]
    raise UsageError(f"torch {version} has no public API {_text(given)[:100]!r}.{hint}")


def namesakes(api: str) -> list[str]:
    """The APIs that it may be mistaken for, and the other spellings of its op."""

    def stem(name: str) -> str:
        return name.rpartition(".")[2].replace("_", "").lower()

    names, own = shipped.names(), stem(api)
    op = names[api].get("op") if api in names else None
    alike = (n for n, e in names.items() if stem(n) == own or (op and e.get("op") == op))
    return [name for name in alike if name != api]
