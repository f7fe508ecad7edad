"""Writes torch's values as the source of what a test expects."""

from __future__ import annotations

from ...core.literals import dict_source, list_source, literal
from ...core.messages import Node
from ...core.tensors import to_array, widen
from .. import wording

_MAX_ELEMENTS = 5000


class NotExportable(Exception):
    """A test cannot stand for the case. The text says why."""


def array_source(node: Node) -> str:
    """Writes a tensor as a NumPy array. A dtype that NumPy lacks becomes float32."""
    if "data" not in node or "sparse" in node or to_array(node).size > _MAX_ELEMENTS:
        raise NotExportable(f"it has a sparse tensor, or one of over {_MAX_ELEMENTS:,} elements")
    values = to_array(node)
    dtype = values.dtype.name if values.dtype.isbuiltin == 1 else "float32"
    if not values.size:
        return f"np.zeros({node['shape']}, {dtype!r})"
    # The shortest digits that give the same float32 again
    shortest = (
        values.astype(str).astype(float)
        if dtype in ("float32", "float16") and dtype == values.dtype
        else widen(values)
    )
    return f"np.array({literal(shortest.tolist())}, {dtype!r})"


def _sample(node: Node) -> str:
    """A record keeps a sample's deciles between its extremes, unless its form differs."""
    if (node["dtype"], node["shape"]) == ("float64", [11]):
        return f"Sample({literal(tuple(to_array(node)[1:-1].tolist()))})"
    return f"Sample(dtype={node['dtype']!r}, shape={tuple(node['shape'])})"


def expected_source(node: Node, is_random: bool) -> str:
    """Writes one of torch's values, as `LikeTorch.check` takes it."""
    kind = node["kind"]
    if kind == "tensor" and is_random:
        return _sample(node)
    if kind == "tensor":
        is_plain = to_array(node).dtype.isbuiltin == 1 if "data" in node else True
        special = "ndarray" if node.get("array") else "" if is_plain else node["dtype"]
        return f"Typed({special!r}, {array_source(node)})" if special else array_source(node)
    if "items" in node and not node.get("attributes"):
        items = [expected_source(each, is_random) for each in node["items"]]
        return dict_source(zip(node["keys"], items)) if kind == "dict" else list_source(items)
    if kind == "dtype":
        return f"paddle.{node['value']}"
    if kind in ("bool", "int", "float", "complex", "str", "None"):
        return literal(node.get("value"))
    raise NotExportable(f"its result holds a {wording.kind_of(node)}")


def is_writable(node: Node) -> bool:
    try:
        return bool(expected_source(node, is_random=False))
    except NotExportable:
        return False
