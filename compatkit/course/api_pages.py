"""The site's page and notebook for each API, and the page that searches them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from html import escape

from ..atlas.card import STATES
from ..atlas.findings import Findings, known
from ..knowledge import shipped
from ..knowledge.lookup import spelt
from ..views.blocks import Badge
from ..views.html import inline, to_html
from ..views.table_page import SPELLINGS
from .starter import notebook

_SEARCH = """
const box = document.getElementById("search"), lines = [...document.querySelectorAll("#apis li")];
box.hidden = false;
box.value = new URLSearchParams(location.search).get("q") || "";
(box.oninput = () => {
  const words = box.value.split(/\\s+/).filter(Boolean).map(plain);
  for (const line of lines) {
    line.hidden = !words.every(word => line.dataset.words.includes(word));
    const ends = words.some(word => `.${line.dataset.words.split(" ")[0]}`.endsWith(`.${word}`));
    line.style.order = ends ? -1 : 0;
  }
})();
"""
_THEME = """<script>
if (["light", "dark"].includes(localStorage.theme))
  document.documentElement.style.colorScheme = localStorage.theme;
</script>"""
"""Follows the choice of the theme button on Sphinx's pages."""


@functools.cache
def file_name(api: str) -> str:
    """The name of an API's files. Some file systems take `torch.Tensor` for `torch.tensor`."""
    last = api.rpartition(".")[2]
    clashes = last != last.lower() and api.removesuffix(last) + last.lower() in shipped.names()
    return f"torch.{api}-class" if clashes else f"torch.{api}"


@functools.cache
def _known(api: str) -> Findings:
    return known(f"torch.{api}")


def navigation(up: str) -> str:
    """The links at the top of a page. `up` leads to the site's root."""
    links = {"index": "Course", "api/index": "Every API"}
    anchors = (f'<a href="{up}{name}.html">{words}</a> ' for name, words in links.items())
    return f"{_THEME}<nav>{''.join(anchors)}</nav>"


def pages() -> Iterator[tuple[str, str]]:
    """Each file's name and text. They are too many to be Sphinx's."""
    for api, name in shipped.names().items():
        found, file, title = _known(api), file_name(api), escape(spelt(api))
        body = to_html(found.card.blocks(lambda other: f"{file_name(other)}.html"))
        if found or "exercise" in name:
            yield f"{file}.ipynb", notebook(found)
            body += f'<p><a href="{file}.ipynb" download>Download this as a notebook</a></p>'
        yield f"{file}.html", (
            '<!doctype html>\n<html lang="en" class="card"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<title>{title} · compatkit</title><link rel="stylesheet" href="../_static/style.css">'
            f'{navigation("../")}<h1><code>{title}</code></h1><div class="output">{body}</div>'
            "</html>\n"
        )  # fmt: skip


def search(folder: str) -> str:
    """The HTML of a box over the list of the pages in `folder`, the silent differences first."""
    lines = []
    for api in sorted(shipped.names(), key=lambda api: [*STATES].index(_known(api).card.state)):
        name, state = shipped.names()[api], _known(api).card.state
        words = escape(f"{api} {name['paddle'] or ''} {state}".lower())
        link = f'<a href="{folder}{file_name(api)}.html">{escape(spelt(api))}</a>'
        lines.append(f'<li data-words="{words}">{link} {inline(Badge(STATES[state], state))}</li>')
    return (
        '<input id="search" type="search" aria-label="Find an API" hidden '
        'placeholder="nn.LSTM, F.pad, x.view, silently" style="font:inherit;width:95%">'
        '<ul id="apis" style="display:flex;flex-direction:column;overflow-wrap:anywhere">'
        f"{''.join(lines)}</ul><script>{SPELLINGS}{_SEARCH}</script>"
    )
