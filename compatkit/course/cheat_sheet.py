"""The cheat sheet: the lessons' cells tagged `cheat`, each run again before it is listed."""

from __future__ import annotations

import math
from html import escape
from pathlib import Path

from ..comparison import Comparison
from ..core.errors import VerdictError
from ..core.observation import Observation
from ..core.snippets import split_sides
from ..core.tensors import to_array, widen
from ..results import compare_many
from ..views import html, wording
from ..views.shown import Shown
from ..worker.messages import Node
from .files import find, read


def _value(node: Node, with_dtype: bool) -> str:
    if "items" in node:
        items = [_value(item, with_dtype) for item in node["items"]]
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    if node["kind"] != "tensor":
        return wording.plain(node)

    def nested(value: object) -> str:
        return (
            f"[{', '.join(map(nested, value))}]"
            if isinstance(value, list)
            else wording.number(value)
        )

    small = 0 < math.prod(node["shape"]) <= 12
    values = nested(widen(to_array(node)).tolist()) if small else f"shape {node['shape']}"
    return f"{node['dtype']} tensor {values}" if with_dtype else values


def _brief(seen: Observation, trap: Comparison) -> str:
    """What one side gave, as far as it shows the difference."""
    if not seen.result:
        return "raises"
    if trap.aspects == ["grad"]:
        name = trap.differences[0].path.removeprefix("grad of ")
        return f"{name}.grad is {_value(seen.grads[name], False)}"
    with_dtype = "dtype" in trap.aspects or (
        "structure" in trap.aspects and "items" not in seen.result
    )
    printed = seen.output.get("values", []) if seen.output else []
    nodes = [seen.result] if seen.variables is None else [*seen.variables.values(), *printed]
    return wording.shorten(", ".join(_value(node, with_dtype) for node in nodes), 90)


class CheatSheet(Shown):
    def __init__(self, folder: str | Path) -> None:
        """Raises unless each trap differs silently as it stands, and is `same` as rewritten."""
        entries = []
        for path in find([folder]):
            for cell in read(path).cells:
                if "cheat" in cell.metadata.get("tags", ()):
                    magic, title, body = cell.source.split("\n", 2)
                    code, sides = split_sides(body)
                    entries.append(
                        (
                            title.lstrip("# "),
                            code.strip(),
                            sides["paddle"].strip(),
                            path,
                            "--grad" in magic,
                        )
                    )
        self._rows = []
        for title, code, paddle, path, grad in entries:
            trap, port = compare_many([code, code], paddle=[None, paddle], grad=grad)
            if not trap.silent or port.verdict != "same":
                raise VerdictError(f"{path}: {title!r} no longer holds:\n{trap}\n{port}")
            torch_gives, paddle_gives = (_brief(seen, trap) for seen in trap.observations)
            self._rows.append((title, code, torch_gives, paddle_gives, paddle, path))

    def __str__(self) -> str:
        return "\n".join(
            f"{title}\n    torch: {torch}\n    paddle: {paddle}\n    write: "
            + port.replace("\n", "\n" + " " * 11)
            for title, _, torch, paddle, port, _ in self._rows
        )

    def _repr_html_(self) -> str:
        rows = (
            [
                f'<a href="{escape(path.as_posix())}"><b>{escape(title)}</b></a>{html.pre(code)}'
                f"torch: {escape(torch)} · <b>Paddle: {escape(paddle)}</b>",
                html.pre(port),
            ]
            for title, code, torch, paddle, port, path in self._rows
        )
        return html.scrolling(html.table(["This torch code differs", "In Paddle, write"], rows))
