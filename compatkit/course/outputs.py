"""The part of a cell's outputs that must be the same on every run."""

from __future__ import annotations

import copy
import re
from html.parser import HTMLParser
from typing import Any

from nbformat.v4 import new_output
from nbval.plugin import coalesce_streams

from ..core.outcome import ASPECTS, NOTES
from ..views.saving import OURS, REDRAWN, WIDGET_VIEW

VARIES = "output-varies"
"""The tag of a cell that gave two outputs in the two runs of `record`."""
USES_GPU = "uses-gpu"
"""The tag of a cell whose stored output is that of a machine without a GPU."""
UNTOUCHED = "compatkit_untouched"
"""The metadata of a widget as `record` stores it, before anyone has used its controls."""

_NOTE = "compatkit_note"
_WORDS = (
    "This output varied between two runs, so `compatkit check` compares only its verdicts and "
    "the kinds of its errors."
)
_INCIDENTAL = re.compile(r"(?<= at 0x)[0-9a-fA-F]+|(?<=\bIn\[)\d+(?=\])")
"""An object's address, and the number by which an audit names a cell."""
_VERSION = re.compile(r"\b\d+\.\d+\.\d+[\w.+]*")
_KINDS = "|".join(("same", "differs", "inconclusive", *ASPECTS, *NOTES))
_VERDICT = re.compile(
    r"^ *(?:[=≠!?] )?(?:same|differs|inconclusive)(?: silently)?:.*"  # a report's headline
    rf"|(?:^|(?<=  ))[=≠!?] (?:{_KINDS})\b"  # a row of a table
    r"|^(?:Passed|Not yet)\b",  # an answer to an exercise
    re.M,
)


def note() -> Any:
    """The output that tells a reader that the cell is tagged `VARIES`."""
    shown = re.sub("`(.*)`", r"<code>\1</code>", _WORDS)
    data = {"text/plain": _WORDS, "text/html": f'<i style="color:rgb(128,128,128)">{shown}</i>'}
    return new_output("display_data", data, metadata={_NOTE: True})


def is_widget(output: Any) -> bool:
    return bool(output.get("data", {}).get("text/html", "").startswith(OURS))


def may_hold_input(output: Any) -> bool:
    """Whether this is a widget that was saved live, with whatever was typed or chosen in it."""
    return is_widget(output) and UNTOUCHED not in output.metadata


class _Reader(HTMLParser):
    """Collects the text that is in view. A closed fold has details, such as rounding, that vary."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._in_summary = False
        self._closed: list[bool] = []
        """For each element around this place that can hide text, whether it does."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("details", "style", "script"):
            self._closed.append("open" not in dict(attrs))
        elif tag == "summary":
            self._in_summary = True

    def handle_endtag(self, tag: str) -> None:
        if tag in ("details", "style", "script"):
            del self._closed[-1:]
        elif tag == "summary":
            self._in_summary = False

    def handle_data(self, data: str) -> None:
        if not any(self._closed[:-1] if self._in_summary else self._closed) and data.strip():
            self.pieces.append(data.strip())


def words(page: str) -> str:
    """The text that HTML shows, a piece a line, without version numbers."""
    reader = _Reader()
    reader.feed(page)
    reader.close()
    return _VERSION.sub("VERSION", "\n".join(reader.pieces))


def _steady(kind: str, value: Any) -> Any:
    if kind.startswith("image/"):  # its bytes depend on the fonts and the drawing library
        return "a picture"
    if not isinstance(value, str):
        return value
    return _INCIDENTAL.sub("", words(value) if kind == "text/html" else value)


def comparable(outputs: list[Any], widgets: bool = True) -> list[Any]:
    """Outputs as they are compared. Without `widgets`, a widget counts by its text form alone."""
    kept = []
    for output in coalesce_streams(copy.deepcopy(outputs)):
        if output.get("name") == "stderr" or {_NOTE, REDRAWN} & {*output.get("metadata", ())}:
            continue
        if output.output_type == "stream":
            kept.append(new_output("stream", text=_INCIDENTAL.sub("", output.text)))
        elif output.output_type == "error":
            evalue = _INCIDENTAL.sub("", output.evalue)
            kept.append(new_output("error", ename=output.ename, evalue=evalue, traceback=[]))
        else:
            left_out = (
                {WIDGET_VIEW} if widgets or not is_widget(output) else {WIDGET_VIEW, "text/html"}
            )
            data = {k: _steady(k, v) for k, v in output.data.items() if k not in left_out}
            kept.append(new_output("display_data", data))
    return kept


def verdicts(outputs: list[Any]) -> list[str]:
    """The verdicts that the outputs state, without their numbers, and the kinds of error."""
    found = []
    for output in comparable(outputs):
        text = output.get("text") or output.get("data", {}).get("text/plain", "")
        found += [output.ename] if "ename" in output else _VERDICT.findall(text)
    return [re.sub(r"-?\d[\d.,e+-]*", "N", each.strip()) for each in found]
