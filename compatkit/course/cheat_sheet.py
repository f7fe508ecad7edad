"""The cheat sheet: the lessons' cells tagged `cheat`, each run again before it is listed."""

from __future__ import annotations

import ast
import difflib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from ..comparison import Comparison, compare
from ..core.errors import VerdictError
from ..core.messages import Node
from ..core.paths import gradient_owner
from ..core.tensors import to_array, widen
from ..preparing.snippets import split_sides
from ..results import compare_many
from ..views import blocks as b
from ..views import reasons, wording
from ..views.report import Report
from ..worker.probes.gradients import cotangent
from .files import find, read, section_name, shipped
from .messages import headings

_TOKEN = re.compile(r"\d+\.\d*|\w+|\S")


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


def _marked(code: str, port: str) -> tuple[b.Text, b.Text]:
    """The torch code and its rewrite, with a mark on what differs apart from `torch` itself."""
    old, new = (list(_TOKEN.finditer(each)) for each in (code, port))
    before, after = (["paddle" if t[0] == "torch" else t[0] for t in each] for each in (old, new))
    edits = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    changes = [places for kind, *places in edits if kind != "equal"]
    return (
        list(_spans(code, [old[start:end] for start, end, _, _ in changes], "old")),
        list(_spans(port, [new[start:end] for _, _, start, end in changes], "new")),
    )


def _spans(
    code: str, runs: list[list[re.Match[str]]], style: Literal["old", "new"]
) -> Iterator[b.Text]:
    """The code in pieces, with each run of tokens in a style."""
    done = 0
    for run in filter(None, runs):
        yield code[done : run[0].start()]
        done = run[-1].end()
        yield b.Span(code[run[0].start() : done], style)
    yield code[done:]


class _Trap(NamedTuple):
    """A lesson's cell tagged `cheat`: torch code that goes wrong on Paddle, and what to write."""

    title: str
    link: str
    code: str
    plain: str | None
    """The port that only renames, if torch's text does not run on Paddle."""
    port: str
    options: dict[str, Any]


def _title(path: Path, cells: list[Any]) -> str:
    """A notebook's first heading, or else its name."""
    prose = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    return next(iter(headings(prose)), path.stem).replace("`", "")


def _traps(path: Path, cells: list[Any]) -> Iterator[_Trap]:
    """The traps of one notebook, each with a link to its section."""
    link, plain = quote(path.as_posix()), None
    for cell in cells:
        tags = cell.metadata.get("tags", ())
        if cell.cell_type == "markdown":
            for heading in headings(cell.source):
                link = f"{quote(path.as_posix())}#{section_name(heading)}"
        elif "trap" in tags:
            plain = split_sides(cell.source)[1]["paddle"].strip()
        elif "cheat" in tags:
            magic, title, body = cell.source.split("\n", 2)
            code, sides = split_sides(body)
            options = {name: f"--{name}" in magic for name in ("grad", "distribution")}
            title = title.lstrip("# ").removeprefix("In Paddle, ")
            yield _Trap(title, link, code.strip(), plain, sides["paddle"].strip(), options)
            plain = None


def _row(trap: _Trap) -> b.Block:
    """Runs a trap. Raises unless it differs silently as it stands, and is `same` as rewritten."""
    before, after = compare_many([trap.code] * 2, paddle=[trap.plain, trap.port], **trap.options)
    if not before.silent or after.verdict != "same":
        raise VerdictError(f"{trap.link}: {trap.title!r} no longer holds:\n{before}\n{after}")
    if before.aspects == ["grad"]:
        torch, paddle = _gradients(trap, before)
    else:
        torch, paddle = (_brief(at, before) for at in (0, 1))
    port = trap.port.replace("\n", "\n" + " " * len("write: "))
    lines = b.tagged([("torch", torch), ("paddle", paddle), ("write", port)])
    how = "Paddle (only renamed)" if trap.plain else "Paddle"
    old, new = _marked(trap.code, trap.port)
    gives = b.Sentence(f"torch: {torch}"), b.Sentence(b.Span(f"{how}: {paddle}", "bold"))
    columns: list[list[b.Block]] = [
        [b.Verbatim(old), *gives],
        [b.Sentence(b.Span("In Paddle, write", "faint")), b.Verbatim(new)],
    ]
    title = b.Sentence(b.Span(trap.title, "bold", trap.link))
    return b.Either(
        text=[b.Fold(trap.title, lines, in_text="everything")],
        html=[title, b.Columns(columns), b.Gap(), b.Gap()],
    )


class CheatSheet(Report):
    """Under each lesson's title, its traps: what both sides give, and the code to write."""

    def __init__(self, folder: str | Path) -> None:
        self._blocks: list[b.Block] = []
        for path in find([folder]):
            cells = read(path).cells
            if rows := [_row(trap) for trap in _traps(path, cells)]:
                self._blocks += [b.Heading(_title(path, cells)), *rows]

    def blocks(self) -> list[b.Block]:
        return self._blocks


def cheat_sheet(folder: str | Path | None = None) -> CheatSheet:
    """Lists the cells tagged `cheat` in a folder of notebooks, by default the course's lessons."""
    return CheatSheet(shipped() / "ops" if folder is None else folder)
