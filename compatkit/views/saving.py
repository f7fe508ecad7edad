"""A Jupyter server extension that saves our widgets as their static forms.

JupyterLab prefers a widget to the HTML beside it even when the widget died with its kernel, and
then shows only an error. So the saved file must not name the widget. The server imports this
module as it starts, which is why it needs nothing else.
"""

from __future__ import annotations

from typing import Any

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
OURS = '<div class="compatkit-static"'
"""How the HTML beside each of our widgets starts. Other outputs are never touched."""
REDRAWN = "compatkit_redrawn"
"""The metadata of an empty output that brings a widget's newer HTML, by the widget's id."""


def static_form(body: str, note: str = "Run this cell for its live controls.") -> str:
    return f'{OURS} style="color:rgb(128,128,128)"><i>{note}</i></div>{body}'


def settled(outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A cell's outputs with each of our widgets as its newest static form alone."""
    kept, newer = [], {}
    for output in outputs:
        if redrawn := output.get("metadata", {}).get(REDRAWN):
            newer.update(redrawn)
        else:
            kept.append(output)
    for output in kept:
        data = output.get("data", {})
        if WIDGET_VIEW in data and "".join(data.get("text/html", "")).startswith(OURS):
            data["text/html"] = newer.get(data.pop(WIDGET_VIEW)["model_id"], data["text/html"])
    return kept


def before_save(model: dict[str, Any], **_: Any) -> None:
    if model.get("type") == "notebook":
        for cell in model.get("content", {}).get("cells", ()):
            if "outputs" in cell:
                cell["outputs"] = settled(cell["outputs"])


def _load_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(before_save)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]
