"""Paddle stores a Linear's weight transposed. A variable that holds one is not the culprit."""

from __future__ import annotations

import numpy as np

from ..core.messages import Node
from ..core.tensors import to_array, widen
from ..worker.values import transposed


def turned(reference: Node, node: Node) -> Node:
    """`node` with each matrix that looks like the transpose of the reference's turned to match.

    If there is none, it is `node` itself.
    """
    if "items" in node and len(node["items"]) == len(reference.get("items", ())):
        items = list(map(turned, reference["items"], node["items"]))
        return node if items == node["items"] else {**node, "items": items}
    shape = node.get("shape", ())
    if len(shape) != 2 or reference.get("shape") != shape[::-1] or "complex32" in node["dtype"]:
        return node
    values = to_array(node)
    if shape[0] == shape[1]:
        theirs = widen(to_array(reference)).astype(complex)
        with np.errstate(all="ignore"):
            as_is, flipped = (np.abs(theirs - widen(v)).sum() for v in (values, values.T))
        if not flipped < as_is / 10:
            return node
    return transposed(node)
