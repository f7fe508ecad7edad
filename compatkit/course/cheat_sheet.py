"""The cheat sheet: the lessons' cells tagged `cheat`, each run again before it is listed."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ..comparison import Comparison, compare
from ..core.errors import VerdictError
from ..core.messages import Node
from ..core.paths import gradient_owner
from ..core.tensors import to_array, widen
from ..preparing.snippets import split_sides
from ..results import compare_many
from ..views import reasons, wording
from ..views.blocks import Block, Columns, Either, Fold, Gap, Sentence, Span, Verbatim, tagged
from ..views.report import Report
from ..worker.probes.gradients import cotangent
from .files import find, read, shipped


def _value(node: Node, with_dtype: bool, divisor: float | None = None) -> str:
    """A value in a few characters: its numbers if it is small, and else its shape."""
    if "items" in node:
        items = [_value(item, with_dtype) for item in node["items"]]
        return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
    if node["kind"] != "tensor":
        return wording.plain(node)

    def nested(value: object) -> str:
        return (
            f"[{', '.join(map(nested, value))}]"
            if isinstance(value, list)
            else wording.number(value)
        )

    small = 0 < math.prod(node["shape"]) <= 12
    values = f"shape {node['shape']}"
    if small:
        array = widen(to_array(node))
        values = nested((array / divisor if divisor else array).tolist())
    return f"{node['dtype']} tensor {values}" if with_dtype else values


def _summed(code: str) -> str:
    """The code with its last value summed."""
    *before, last = map(ast.unparse, ast.parse(code).body)
    return "\n".join([*before, f"({last}).sum()"])


def _gradients(entry: _Trap, trap: Comparison) -> list[str]:
    """Each side's gradient as `backward()` gives it, without the weights of `grad=True`."""
    name, how, weight = gradient_owner(trap.differences[0].path) or "", "", 1.0
    if not trap.observations[0].own_backward:
        trap = compare(_summed(entry.code), paddle=entry.plain and _summed(entry.plain), grad=True)
        if trap.aspects != ["grad"]:
            raise VerdictError(f"{entry.link}: the sum of the result hides the trap:\n{trap}")
        how, weight = " after .sum().backward()", cotangent(1, 0).item()
    gradients = (seen.grads[name] for seen in trap.observations)
    return [f"{name}.grad is {_value(each, False, weight)}{how}" for each in gradients]


def _brief(at: int, trap: Comparison) -> str:
    """What one side gave, as far as it shows the difference."""
    seen, first = trap.observations[at], trap.differences[0]
    if first.reason == "distribution":
        return reasons.sample(first.data["right" if at else "left"])
    if not seen.result:
        return "raises"
    with_dtype = "dtype" in trap.aspects or (
        "structure" in trap.aspects and "items" not in seen.result
    )
    printed = seen.output.get("values", []) if seen.output else []
    nodes = [seen.result] if seen.has_value else [*(seen.variables or {}).values(), *printed]
    return wording.shorten(", ".join(_value(node, with_dtype) for node in nodes), 90)


class _Trap(NamedTuple):
    """A lesson's cell tagged `cheat`: torch code that goes wrong on Paddle, and what to write."""

    title: str
    link: str
    code: str
    plain: str | None
    """The port that only renames, if torch's text does not run on Paddle."""
    port: str
    options: dict[str, Any]


def _traps(path: Path) -> Iterator[_Trap]:
    """The traps of one notebook, each with a link to its section."""
    link, plain = quote(path.as_posix()), None
    for cell in read(path).cells:
        tags = cell.metadata.get("tags", ())
        if cell.cell_type == "markdown":
            for heading in re.findall(r"(?m)^##+ (.*)", cell.source):
                section = heading.replace("`", "").strip().replace(" ", "-")
                link = f"{quote(path.as_posix())}#{quote(section)}"
        elif "trap" in tags:
            plain = split_sides(cell.source)[1]["paddle"].strip()
        elif "cheat" in tags:
            magic, title, body = cell.source.split("\n", 2)
            code, sides = split_sides(body)
            options = {name: f"--{name}" in magic for name in ("grad", "distribution")}
            title = title.lstrip("# ").removeprefix("In Paddle, ")
            yield _Trap(title, link, code.strip(), plain, sides["paddle"].strip(), options)
            plain = None


class CheatSheet(Report):
    """Each trap of some lessons, with what both sides give and the code that mends it."""

    def __init__(self, folder: str | Path) -> None:
        """Raises unless each trap differs silently as it stands, and is `same` as rewritten."""
        self._rows: list[tuple[_Trap, str, str]] = []
        for each in (entry for path in find([folder]) for entry in _traps(path)):
            sides = [each.plain, each.port]
            trap, port = compare_many([each.code] * 2, paddle=sides, **each.options)
            if not trap.silent or port.verdict != "same":
                raise VerdictError(f"{each.link}: {each.title!r} no longer holds:\n{trap}\n{port}")
            if trap.aspects == ["grad"]:
                torch, paddle = _gradients(each, trap)
            else:
                torch, paddle = (_brief(at, trap) for at in (0, 1))
            self._rows.append((each, torch, paddle))

    def blocks(self) -> Iterator[Block]:
        for trap, torch, paddle in self._rows:
            port = trap.port.replace("\n", "\n" + " " * len("write: "))
            lines = tagged([("torch", torch), ("paddle", paddle), ("write", port)])
            how = "Paddle (only renamed)" if trap.plain else "Paddle"
            gives: list[Block] = [Verbatim(trap.code), Sentence(f"torch: {torch}")]
            columns: list[list[Block]] = [
                [*gives, Sentence(Span(f"{how}: {paddle}", "bold"))],
                [Sentence(Span("In Paddle, write", "faint")), Verbatim(trap.port)],
            ]
            yield Either(
                text=[Fold(trap.title, lines, in_text="everything")],
                html=[
                    Sentence(Span(trap.title, "bold", trap.link)),
                    Columns(columns),
                    Gap(),
                    Gap(),
                ],
            )


def cheat_sheet(folder: str | Path | None = None) -> CheatSheet:
    """Lists the cells tagged `cheat` in a folder of notebooks, by default the course's lessons."""
    return CheatSheet(shipped() / "ops" if folder is None else folder)
