"""What every widget shares: a form that reads without a kernel, and a few controls."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import ipywidgets
import traitlets
from IPython import get_ipython

from .blocks import GLYPHS, Banner
from .html import to_html
from .saving import REDRAWN, WIDGET_VIEW, static_form

_SETTLE = 0.05
_STYLE = """<style>
.compatkit-panel {container-type: inline-size; width: 100%}
.compatkit-panel .widget-inline-hbox {max-width: calc(100% - 4px)}
.compatkit-panel .widget-html-content {min-width: 0}
.compatkit-panel .jp-RenderedHTMLCommon {padding-right: 0}
.compatkit-panel pre {overflow-wrap: anywhere; overflow: visible}
.compatkit-panel.jupyter-widgets-disconnected::before {
  content: "The kernel was restarted, so the result below no longer follows the controls. "
    "Run this cell again."
}
.compatkit-panel:not(.jupyter-widgets-disconnected):has(> .compatkit-echo:not(:empty))::before {
  content: "The kernel has not answered, so the result below is for the earlier settings. "
    "If the kernel was shut down, run this cell again.";
  animation: compatkit-not-yet 1s step-end
}
.compatkit-panel.jupyter-widgets-disconnected::before,
.compatkit-panel:has(> .compatkit-echo:not(:empty))::before {
  font: bold 1em var(--jp-ui-font-family); padding: 4px 8px; align-self: stretch;
  background: rgba(230, 159, 0, 0.3); color: var(--jp-ui-font-color0)
}
.compatkit-panel:has(> .compatkit-echo:not(:empty)) .widget-html {
  opacity: 0.35; animation: compatkit-not-yet-faded 1s step-end
}
.compatkit-panel.jupyter-widgets-disconnected .widget-html {opacity: 0.35}
@keyframes compatkit-not-yet {from {font-size: 0; padding: 0}}
@keyframes compatkit-not-yet-faded {from {opacity: 1}}
.compatkit-panel.jupyter-widgets-disconnected :is(.slider-container, select, button) {
  pointer-events: none; opacity: 0.5
}
.compatkit-code textarea {font-family: monospace; field-sizing: content; min-height: 5em}
.compatkit-head {text-align: center; overflow-wrap: anywhere}
.compatkit-sweep > button {white-space: normal; line-height: 18px; overflow-wrap: anywhere}
@container (max-width: 680px) {
  .compatkit-crowded .compatkit-head {writing-mode: vertical-rl; margin: auto; line-height: 1}
  .compatkit-crowded {--names: [no-names]}
  .compatkit-crowded .compatkit-name {grid-column: 1 / -1}
  .compatkit-crowded > .widget-button {padding: 0 !important; text-overflow: clip}
  .compatkit-sweep.compatkit-crowded > button {font-size: 0; line-height: 0; min-height: 24px}
  .compatkit-sweep.compatkit-crowded > button::before {content: var(--sign) / ""; font-size: 14px}
}
"""
_STYLE += "".join(f'.compatkit-{kind} {{--sign: "{sign}"}}' for kind, sign in GLYPHS.items())
_STYLE += "</style>"


def _inside(widget: ipywidgets.Widget) -> Iterator[ipywidgets.Widget]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _inside(child)


class _Echo(ipywidgets.Label):
    """A hidden label that the browser fills when a control moves, and that the kernel empties.

    JupyterLab does not tell a widget that its kernel was shut down, or has died. A label that
    stays filled does, and `_STYLE` then marks the panel as out of date.
    """

    value = traitlets.Any("").tag(sync=True)

    def __init__(self, controls: Iterable[ipywidgets.Widget]) -> None:
        super().__init__(layout={"display": "none"})
        self.add_class("compatkit-echo")
        self.observe(lambda _: setattr(self, "value", ""), "value")
        for control in controls:
            trait = "index" if "index" in control.keys else "value"
            if trait in control.keys and not isinstance(
                control, (ipywidgets.HTML, ipywidgets.Label)
            ):
                ipywidgets.jsdlink((control, trait), (self, "value"))


class _Redrawn:
    """Keeps a panel's present HTML in its cell, where `saving` finds it.

    Updating the panel's own output would rebuild the controls under the user's hand, so the HTML
    goes in the metadata of a second, empty output. That is sent only once something has changed.
    """

    def __init__(self, panel: Panel, kernel: Any, shown: str) -> None:
        self._panel, self._kernel, self._cell = panel, kernel, kernel.get_parent("shell")
        self._sent, self._kind = shown, "display_data"
        self._lock = threading.Lock()
        self._timer = threading.Timer(0, self._send)
        for widget in _inside(panel):
            widget.observe(self._changed, "value")

    def _changed(self, _: object) -> None:
        self._timer.cancel()
        self._timer = timer = threading.Timer(_SETTLE, self._send)
        timer.start()

    def _send(self) -> None:
        with self._lock:
            if (now := self._panel.html_form()) == self._sent:
                return
            content = {
                "data": {},
                "metadata": {REDRAWN: {self._panel.model_id: static_form(now)}},
                "transient": {"display_id": f"{self._panel.model_id}-{id(self)}"},
            }
            # Not `display`, which would send it to whichever cell ran last.
            self._kernel.session.send(self._kernel.iopub_socket, self._kind, content, self._cell)
            self._sent, self._kind = now, "update_display_data"


class Panel(ipywidgets.VBox):
    """A widget that also reads without a kernel, and whose whole text nbval checks.

    `html_form` is asked again whenever a value inside changes, and a saved notebook holds the
    last answer. The saved text stays the first, since that is what running the cell gives.
    """

    _ipython_display_ = None  # ipywidgets 7 would use it, and leave out the saved forms

    def __init__(self, children: Iterable[ipywidgets.Widget] = (), **options: Any) -> None:
        style = ipywidgets.HTML(_STYLE, layout={"display": "none"})
        children = list(children)
        echo = _Echo(widget for child in children for widget in _inside(child))
        super().__init__([*children, echo, style], **options)
        self.add_class("compatkit-panel")

    def text_form(self) -> str:
        raise NotImplementedError

    def html_form(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.text_form()

    def __repr__(self) -> str:
        return self.text_form()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        text, body = self.text_form(), self.html_form()
        if os.environ.get("COMPATKIT_WIDGETS") == "0":  # for a front end that tries, and fails
            return {"text/plain": text, "text/html": body}
        if kernel := getattr(get_ipython(), "kernel", None):
            _Redrawn(self, kernel, body)
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"text/plain": text, "text/html": static_form(body), WIDGET_VIEW: view}


class CodeBox(ipywidgets.VBox):
    """A text area, in a fixed-width font, that grows with its text."""

    def __init__(self, code: str) -> None:
        self.editor = ipywidgets.Textarea(code.strip("\n"), layout={"width": "auto"})
        self.editor.add_class("compatkit-code")
        # For browsers without `field-sizing`, which also counts wrapped lines.
        ipywidgets.dlink(
            (self.editor, "value"), (self.editor, "rows"), lambda text: max(4, text.count("\n") + 2)
        )
        super().__init__([self.editor])


def button(words: str) -> ipywidgets.Button:
    return ipywidgets.Button(description=words, layout={"width": "auto"})


def row(widgets: Iterable[ipywidgets.Widget]) -> ipywidgets.Box:
    """Side by side, on as many lines as it takes."""
    return ipywidgets.Box(list(widgets), layout={"flex_flow": "row wrap"})


def problem(error: Exception) -> str:
    """An exception as HTML, since one raised in a widget's callback is otherwise unseen."""
    return to_html([Banner("inconclusive", f"{type(error).__name__}: {error}")])
