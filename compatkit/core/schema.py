"""What a stored record must hold, so that damage is named on loading and not met while showing.

Keys and kinds of value that are not listed here are tolerated, as later releases may add them.
"""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .outcome import ASPECTS, NOTES, STRICT, VERDICTS
from .tensors import NUMBERS, leaves, members
from .wire import ITEMSIZE

Check = Callable[[Any], None] | type
"""A function that raises Damaged, or the exact type that a value must have."""

MAX_DEPTH = 120
_MAX_AXES, _MAX_DIGITS = 64, 17
_TAGS = {"$bytes", "$float", "$complex", "$int"}


class Damaged(ValueError):
    def __init__(self, problem: str) -> None:
        self.problem, self.keys = problem, list[Any]()

    def __str__(self) -> str:
        path = ".".join(str(key) for key in reversed(self.keys) if key != "")
        return f"{path[:200] or 'it'} {self.problem}"


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Damaged(problem)


def _apply(check: Check, value: Any, key: Any) -> None:
    try:
        if not isinstance(check, type):
            check(value)
        elif type(value) is not check:
            raise Damaged(f"is not of the type {check.__name__}")
    except Damaged as damage:
        damage.keys.append(key)
        raise


def each(check: Check, container: type = list) -> Callable[[Any], None]:
    """A list's or a dict's members."""

    def run(value: Any) -> None:
        if not isinstance(value, (list, dict)) or type(value) is not container:
            raise Damaged(f"is not a {container.__name__}")
        if len(value) == 1 and container is dict and not _TAGS.isdisjoint(value):
            raise Damaged("is not a dict")
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if type(member) is not check:
                _apply(check, member, key)

    return run


def fields(needed: Mapping[str, Check], **optional: Check) -> Callable[[Any], None]:
    checks, names = {**needed, **optional}, set(needed)

    def run(value: Any) -> None:
        if type(value) is not dict or (len(value) == 1 and not _TAGS.isdisjoint(value)):
            raise Damaged("is not a dict")
        if not names <= value.keys():
            raise Damaged(f"lacks {min(names - value.keys())!r}")
        for key, member in value.items():
            check = checks.get(key)
            if check and type(member) is not check:
                _apply(check, member, key)

    return run


def one_of(values: Iterable[str]) -> Check:
    known = set(values)
    return lambda value: require(type(value) is str and value in known, "has an unknown value")


def _or_null(check: Check) -> Check:
    return lambda value: None if value is None else _apply(check, value, "")


def _number(value: Any) -> None:
    require(type(value) in (int, float) and 0 <= value < 1e308, "is not a number of 0 or more")


def _tagged(tag: str, *plain: type) -> Check:
    """One of the `plain` types, or the object that stands for what JSON lacks."""

    def run(value: Any) -> None:
        is_tagged = type(value) is dict and len(value) == 1 and type(value.get(tag)) is str
        require(is_tagged or type(value) in plain, f"is not of the type {tag[1:]}")

    return run


_BYTES = _tagged("$bytes")
_TEXTS, _INTS = each(str), each(int)
_TENSOR = fields(
    {"dtype": one_of(ITEMSIZE), "shape": _INTS},
    data=_BYTES, digest=_tagged("$int", int), strides=_INTS, offset=int, storage=int,
    aliases=_TEXTS, sparse=str, device=str,
)  # fmt: skip


def _tensor(node: dict[str, Any], stored: bool) -> None:
    _TENSOR(node)
    shape = node["shape"]
    count = math.prod(shape)  # Paddle gives some empty tensors an axis of -1
    is_possible = len(shape) <= _MAX_AXES and (not count or min(shape, default=1) > 0)
    require(is_possible and abs(math.prod(filter(None, shape))) < 2**58, "has an impossible shape")
    if count and (strides := node.get("strides")):
        fits = len(strides) == len(shape) and max(strides) < 2**58
        require(fits or "sparse" in node, "has strides that do not fit its shape")
    if stored:
        require(node.keys() >= {"storage", "strides", "offset"}, "lacks its place in a storage")
    elif "data" in node:
        size = count * ITEMSIZE[node["dtype"]]
        require(_size(node["data"]) == size, "has data that does not fit its shape")
    else:
        require("digest" in node, "lacks 'data'")


def _size(data: dict[str, str]) -> int:
    return len(base64.b64decode(data["$bytes"]))


_SCALARS: dict[str, Check] = {
    "bool": bool, "int": _tagged("$int", int), "float": _tagged("$float", float, int),
    "complex": _tagged("$complex"), "bytes": _BYTES, "None": type(None),
    **dict.fromkeys(("str", "dtype", "device", "module", "literal", "opaque"), str),
}  # fmt: skip
_KINDS = {
    **{kind: fields({"value": check}) for kind, check in _SCALARS.items()},
    "sequence": fields({"container": str, "items": list}),
    "dict": fields({"keys": _TEXTS, "items": list}),
    "text": fields({"value": str}, values=each(lambda node: _value(node)), words=_TEXTS),
}


def _value(node: Any, inputs: list[dict[str, Any]] | None = None) -> None:
    """`inputs` is given for an input, and collects its tensors."""
    require(type(node) is dict and type(node.get("kind")) is str, "is not a value with a kind")
    if node["kind"] == "tensor":
        _tensor(node, inputs is not None)
        if inputs is not None:
            inputs.append(node)
    elif node["kind"] in _KINDS:
        _KINDS[node["kind"]](node)
    else:
        require("value" in node or not node.keys() & {"dtype", "container"}, "has a wrong kind")
    if "items" in node:
        _apply(each(lambda item: _value(item, inputs)), node["items"], "items")
        keys = node.get("keys", node["items"])
        require(type(keys) is list and len(keys) == len(node["items"]), "has a key too many or few")
        require("keys" in node or not node.get("attributes"), "lacks 'keys'")


def _inputs(inputs: Any) -> None:
    tensors: list[dict[str, Any]] = []
    values = each(lambda node: _value(node, tensors), dict)
    fields({"values": values, "storages": each(_BYTES)})(inputs)
    sizes = dict(enumerate(map(_size, inputs["storages"])))
    for node in tensors:
        shape, strides, item = node["shape"], node["strides"], ITEMSIZE[node["dtype"]]
        length = node["offset"] + 1 + sum((n - 1) * step for n, step in zip(shape, strides))
        size = sizes.get(node["storage"], -1)
        fits = 0 in shape or (length * item <= size and min([node["offset"], *strides]) >= 0)
        fits = fits and len(strides) == len(shape)
        require(fits and size >= 0 and not size % item, "has a tensor that misfits its storage")


def _named_tensor(node: Any) -> None:
    _value(node)
    require(node.get("changed", "") in (True, False, None), "lacks 'changed'")


def _output(node: Any) -> None:
    _value(node)
    require(node["kind"] == "text", "is not a text")


def _init(figures: Any) -> None:
    each(_SCALARS["float"])(figures)
    require(len(figures) == 2, "is not a mean and a standard deviation")


def _span(span: Any) -> None:
    require(type(span) is list and list(map(type, span)) == [int] * 3, "is not three numbers")


def _line(line: Any) -> None:
    require(line is None or (type(line) is int and line >= 0), "is not a line number")


_VALUES = each(_value, dict)
_ERROR = fields(
    {"type": str, "message": str, "traceback": str, "line": _line, "kind": str},
    sites=each(_INTS),
    source=str,
)
_WEIGHT = fields(
    {"label": str, "drawn": bool, "value": _value, "grad": _value}, start=str, init=_init
)
_OBSERVATION = fields(
    {"target": str, "status": str},
    result=_or_null(_value), variables=_or_null(_VALUES), grads=_VALUES, settings=_VALUES,
    tensors=each(_named_tensor, dict), output=_or_null(_output), files=_VALUES, private=_VALUES,
    weights=each(_WEIGHT, dict),
    error=_or_null(_ERROR), grad_error=_or_null(_ERROR), code=_or_null(str),
    warnings=_TEXTS, untracked=_TEXTS, marked=_TEXTS, refused=_TEXTS, draws=each(int, dict),
    last=str, dropped=_VALUES, terminal=str,
    **dict.fromkeys(("reason", "log", "printed", "version", "python", "route", "device"), str),
)  # fmt: skip
_DETAILS = fields({}, position=int, digits=int, count=int, index=list, rtol=_number, atol=_number)
_ELEMENT = {"position", "digits", "count", "index"}
_DIFFERENCE = fields(
    {"aspect": str, "text": str}, path=str, details=_DETAILS, reason=str, data=fields({}, rule=str)
)
_OUTCOME = fields(
    {
        "target": str,
        "verdict": one_of(VERDICTS),
        "differences": each(_DIFFERENCE),
    },
    doubts=_TEXTS,
    reasons=each(fields({}, reason=str, data=fields({}))),
    remarks=_TEXTS,
)
_TARGET = fields({"spec": str}, python=_or_null(str), name=_or_null(str), include=_TEXTS)
_RECORD = fields(
    {
        "code": str,
        "targets": each(_TARGET),
        "observations": each(_OBSERVATION),
        "outcomes": each(_OUTCOME),
    },
    sides=each(str, dict), inputs=_or_null(_inputs), labels=fields({}), path=_or_null(str),
    rtol=_or_null(_number), atol=_or_null(_number), timeout=_number,
    grad=bool, strict=bool, tf32=bool, cuda_as_cpu=bool, distribution=bool,
    language=one_of(("python", "cpp")),
    remarks=_TEXTS, spans=each(each(_span), dict),
)  # fmt: skip


def _shapes_at(path: str, seen: dict[str, Any]) -> list[list[int]]:
    """Of each value with this path. One that holds no numbers counts as empty."""
    roots = [("result", seen.get("result")), *(seen.get("variables") or {}).items()]
    roots += [*seen.get("tensors", {}).items(), *seen.get("files", {}).items()]
    printed = (seen.get("output") or {}).get("values", ())
    anywhere: list[Any] = []  # what the path may stand for, though it does not name it
    if path.startswith("print ") and seen.get("output"):
        anywhere = [*printed, {"kind": "int"}]  # or a number in the text
    elif path.startswith("result") and seen.get("variables") is not None:
        anywhere = [*printed, *seen["variables"].values()]  # what the last statement gave
    roots += [(path, leaf) for node in anywhere for _, leaf in leaves(node, "")]
    roots += [(f"grad of {name}", node) for name, node in seen.get("grads", {}).items()]
    for weight in seen.get("weights", {}).values():
        label = weight["label"]
        roots += [(label, weight["value"]), (f"grad of {label}", weight["grad"])]
    found = []
    for name, node in roots:
        if node and name == path:
            plain = [] if node["kind"] in NUMBERS else [0]
            found.append(node["shape"] if node["kind"] == "tensor" else plain)
        elif node and path.startswith(name):
            roots += (members(node, name) or {}).items()
    return found


def _is_inside(index: list[Any], shape: list[int]) -> bool:
    inside = (type(at) is int and 0 <= at < length for at, length in zip(index, shape))
    return len(index) == len(shape) and all(inside)


def _check_outcome(outcome: dict[str, Any], pair: list[dict[str, Any]], strict: bool) -> None:
    aspects = {difference["aspect"] for difference in outcome["differences"]}
    require(not strict or aspects <= {*ASPECTS, *NOTES}, "has an unknown aspect")
    differs = bool(aspects.intersection((*ASPECTS, *STRICT) if strict else ASPECTS))
    belied = outcome["verdict"] == ("same" if differs else "differs")
    require(not belied, "has differences that belie its verdict")
    require(outcome["verdict"] != "inconclusive" or outcome.get("doubts"), "lacks its doubt")
    for difference in outcome["differences"]:
        details = difference.get("details", {})
        if details.keys() & _ELEMENT:
            shapes = [_shapes_at(difference.get("path", ""), seen) for seen in pair]
            size = min(max(map(math.prod, side), default=math.inf) for side in shapes)
            require(
                details.keys() >= _ELEMENT
                and (not shapes[0] or any(_is_inside(details["index"], s) for s in shapes[0]))
                and 0 <= details["position"] < size
                and 0 < details["digits"] <= _MAX_DIGITS
                and ("rtol" in details) == ("atol" in details),
                "has a difference whose details do not fit its values",
            )


def check_depth(data: dict[str, Any]) -> None:
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        inner = (one.values() if type(one) is dict else one for one in level)
        level = [m for values in inner for m in values if type(m) is dict or type(m) is list]
        if not level:
            return
    raise Damaged("is nested too deeply")


def check_record(data: Any) -> None:
    """`data` is a record's JSON."""
    _RECORD(data)
    seen = data["observations"]
    paired = 1 < len(data["outcomes"]) + 1 == len(seen) == len(data["targets"])
    require(paired, "has targets, observations and outcomes that do not pair up")
    for outcome, candidate in zip(data["outcomes"], seen[1:]):
        _check_outcome(outcome, [seen[0], candidate], data.get("strict", False))
