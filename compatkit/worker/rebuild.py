"""What the steps of an inputs message call. Saved results name these methods, so they stay.

`function`, `new_class` and `restore` are called only by the results files of older releases.
"""

from __future__ import annotations

from typing import Any


class _Rebuild:
    """Puts functions, classes, objects and layers back together, on either framework."""

    # Exported scripts hold a copy of this class, so it uses nothing from around it but `Any`.

    @staticmethod
    def function(filename: str, scope: Any, cells: Any, source: str) -> Any:
        """`source` nests the function in a class in a function, which declare its free names."""
        import linecache
        import types

        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        code = compile(source, filename, "exec", dont_inherit=True)
        for _ in range(3):
            code = [each for each in code.co_consts if isinstance(each, types.CodeType)][-1]
        closure = tuple(cells[name] for name in code.co_freevars)
        return types.FunctionType(code, scope, None, None, closure)

    @staticmethod
    def new_class(name: str, bases: Any, members: Any, **keywords: Any) -> Any:
        import types

        def fill(body: Any) -> None:
            for key, value in {"__module__": "__main__", **members}.items():
                body[key] = value  # an enum's body does not notice `update`

        return types.new_class(name, bases, keywords, fill)

    @staticmethod
    def restore(value: Any, state: Any, items: Any, pairs: Any) -> None:
        """The second half of the pickle protocol."""
        if state is not None and hasattr(type(value), "__setstate__"):
            value.__setstate__(state)
        elif state is not None:
            plain, slots = state if isinstance(state, tuple) else (state, None)
            if plain:
                vars(value).update(plain)
            for name, member in (slots or {}).items():
                object.__setattr__(value, name, member)
        for item in items:
            value.append(item)
        for key, item in pairs:
            value[key] = item

    @staticmethod
    def spelling(layer: Any, name: str) -> str:
        """What a library layer calls the weight or sublayer that has this name in torch."""
        in_paddle = {
            "running_mean": ["_mean"],
            "running_var": ["_variance"],
            "weight": ["_weight", "scale"],
            "multihead_attn": ["cross_attn"],
        }
        for spelling in (name, *in_paddle.get(name, ())):
            if getattr(layer, spelling, None) is not None:
                return spelling
        raise LookupError(f"this side's {type(layer).__name__} has no counterpart of {name}")

    @classmethod
    def part(cls, layer: Any, name: str) -> Any:
        return getattr(layer, cls.spelling(layer, name))

    @classmethod
    def replace(cls, layer: Any, name: str, part: Any) -> None:
        setattr(layer, cls.spelling(layer, name), part)

    @classmethod
    def load(cls, layer: Any, name: str, value: Any, trainable: bool) -> None:
        """Gives a library layer a weight that is in torch's layout."""
        if not hasattr(value, "stop_gradient"):
            weight = cls.part(layer, name)
            weight.data = value
            weight.requires_grad_(trainable)
        elif "proj_" in name and hasattr(layer, "q_proj") and not hasattr(layer, name):
            which, _, role = name.split("_")  # Paddle's attention has a Linear for each of q, k, v
            for letter, piece in zip("qkv", value.chunk(3)) if which == "in" else [(which, value)]:
                cls.load(getattr(layer, f"{letter}_proj"), role, piece, trainable)
        elif name != "num_batches_tracked":  # Paddle keeps no such count
            weight = cls.part(layer, name)
            homes = [(kind.__module__, kind.__name__) for kind in type(layer).__mro__]
            linear = [home for home, kind in homes if kind == "Linear"]
            if name == "weight" and linear[:1] == ["paddle.nn.layer.common"]:
                value = value.T
            if 1 in (value.ndim, weight.ndim):  # as LayerNorm's, which is flat in Paddle
                value = value.reshape(weight.shape)
            if value.dtype == weight.dtype:
                weight.set_value(value.contiguous())
            else:
                weight.data = value.contiguous()
            weight.stop_gradient = not trainable
