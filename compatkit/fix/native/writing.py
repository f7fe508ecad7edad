"""Calls that Paddle can say in its own words, which is better than any helper.

A spelling has torch's signature, and is given each argument as source. It returns source, which may
name the catalogue's helpers, or None if it cannot say this call.
"""

from __future__ import annotations

import ast
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ..catalogue import Kind, Remedy, apis_in

Spelling = Callable[..., str | None]
_Function = TypeVar("_Function", bound=Spelling)
_BY_API: dict[str, list[tuple[Remedy, Spelling, str]]] = defaultdict(list)


def spelling(
    apis: str, kind: Kind = "intended", always: bool = False, when: str = ""
) -> Callable[[_Function], _Function]:
    """Its docstring says what differs. With `always`, the plain call is not even tried.

    `{n}` stands for 1 to 3, and `{a,b}` for either; the function then takes that first.
    """

    def register(function: _Function) -> _Function:
        why = " ".join((function.__doc__ or "").split())
        for api, choice in apis_in(apis):
            remedy = Remedy(function.__name__, (api,), why, kind, when=when, always=always)
            _BY_API[api].append((remedy, function, choice))
        return function

    return register


def call(name: str, *args: str | None, **kwargs: str | None) -> str:
    """Without the arguments that are None."""
    keywords = (f"{key}={text}" for key, text in kwargs.items() if text is not None)
    return f"{name}({', '.join([*filter(None, args), *keywords])})"


def negated(text: str) -> str:
    return {"True": "False", "False": "True"}.get(text, f"not {text}")


def plus(a: str, b: str) -> str:
    return str(int(a) + int(b)) if a.isdigit() and b.isdigit() else b if a == "0" else f"{a} + {b}"


def spellings_of(api: str, form: str) -> Iterator[tuple[Remedy, str]]:
    """A method's or an attribute's object is the first argument."""
    node: Any = ast.parse(form).body[0]
    node = getattr(node, "value", node) if isinstance(node, ast.Expr) else node
    args: list[Any] = [ast.Name("_0")] if form.startswith("_0.") else []
    args += getattr(node, "args", getattr(node, "elts", ()))
    keywords = getattr(node, "keywords", ())
    if any(isinstance(each, ast.Starred) for each in args) or not all(k.arg for k in keywords):
        return
    texts, options = [*map(ast.unparse, args)], {k.arg: ast.unparse(k.value) for k in keywords}
    for name in dict.fromkeys([api, api.removeprefix("Tensor.")]):
        for remedy, function, choice in _BY_API.get(name, ()):
            given = [choice, *texts] if choice else texts
            try:
                inspect.signature(function).bind(*given, **options)
            except TypeError:
                continue
            if text := function(*given, **options):
                yield remedy, text
