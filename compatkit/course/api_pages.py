"""The site's page and notebook for each API, and the page that searches them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from html import escape

from ..atlas import known, shipped
from ..atlas.card import STATES
from ..atlas.lookup import spelt
from ..atlas.webpage import SPELLINGS
from ..views.table import badge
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


@functools.cache
def file_name(api: str) -> str:
    """Some file systems take `torch.Tensor` for `torch.tensor`."""
    last = api.rpartition(".")[2]
    has_twin = last != last.lower() and api.removesuffix(last) + last.lower() in shipped.names()
    return f"torch.{api}-class" if has_twin else f"torch.{api}"


def pages() -> Iterator[tuple[str, str, str]]:
    """Each file's name in its folder, its title, and its HTML. A notebook has no title."""
    lines = []
    for api, name in shipped.names().items():
        found, file = known(f"torch.{api}"), file_name(api)
        card = found.card
        body = f"<h1><code>{escape(spelt(api))}</code></h1>"
        body += f'<div class="output">{card.html(lambda other: f"{file_name(other)}.html")}</div>'
        if found or "exercise" in name:
            yield f"{file}.ipynb", "", notebook(found)
            body += f'<p><a href="{file}.ipynb" download>Download this as a notebook</a></p>'
        yield f"{file}.html", spelt(api), body
        words = escape(f"{api} {name['paddle'] or ''} {card.state}".lower())
        mark = badge(STATES[card.state], card.state).html
        link = f'<a href="{file}.html">{escape(spelt(api))}</a>'
        lines.append(f'<li data-words="{words}">{link} {mark}')
    yield "index.html", "Every API", (
        '<h1>Every API</h1><input id="search" type="search" aria-label="Search" hidden '
        'placeholder="nn.LSTM, F.pad, x.view, silently" style="font:inherit;width:100%">'
        '<ul id="apis" style="display:flex;flex-direction:column;overflow-wrap:anywhere">'
        f"{''.join(lines)}</ul><script>{SPELLINGS}{_SEARCH}</script>"
    )  # fmt: skip
