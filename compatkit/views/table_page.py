"""Paints a searchable table of ops as one HTML file. Without scripts it only loses its search."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import NamedTuple

from .blocks import GLYPHS, KINDS, Block, Fold
from .html import to_html
from .markup import COLOURS

_STYLE = """
:root { color-scheme: light dark; --rule: rgba(128,128,128,.3); --cell: 2.3rem }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 66rem; margin: 0 auto;
  padding: 0 12px 4rem; background: Canvas; color: CanvasText }
h1 { font-size: 1.5rem; margin: 1rem 0 .3rem } p { margin: .4rem 0 }
code, pre { font-size: 13px; overflow-wrap: anywhere } small { opacity: .75 }
[hidden] { display: none !important }
#bar { position: sticky; top: 0; z-index: 1; background: Canvas;
  border-bottom: 1px solid var(--rule) }
form { display: flex; gap: 6px; padding: 8px 0 }
input, select { font: inherit; padding: 5px 8px; min-width: 0 } input { flex: 1 }
.line { display: flex; align-items: center; min-height: 1.7rem }
.name { flex: 1; min-width: 0; overflow-wrap: anywhere }
.cells { display: flex; gap: 1px } .cells > * { width: var(--cell); text-align: center }
.cells i { font: bold 14px/1.5rem system-ui, sans-serif } #bar .cells { font-size: 11px }
.cells i.picked { outline: 2px solid CanvasText; outline-offset: -2px }
.op { border-bottom: 1px solid var(--rule); scroll-margin-top: 6rem }
.op > summary { cursor: pointer } .op > summary::-webkit-details-marker { display: none }
.op > summary:hover, .op[open] > summary { background: rgba(128,128,128,.12) }
.op[open] > summary .name { font-weight: bold } .op > div { padding: 2px 0 10px 12px }
.op [data-columns] > summary { cursor: pointer; padding: 3px 0 }
table { border-collapse: collapse } td td, td th { padding: 1px 6px; text-align: right }
#ops { display: flex; flex-direction: column }
@media (max-width: 46rem) {
  .line { flex-wrap: wrap; padding: 2px 0 } .name, .cells { flex-basis: 100% }
  .cells > * { flex: 1; width: 0 } #bar .cells { font-size: 8px } .op > div { padding-left: 0 }
}
"""
SPELLINGS = """
const plain = word => word.replace(/^(torch|paddle)\\.|\\(.*/g, "")
  .replace(/^F\\./i, "nn.functional.").replace(/^(tensor|[a-z])?\\./, "Tensor.")
  .replace(/^(model|module)\\./, "nn.Module.").toLowerCase();
"""
"""JavaScript that turns an API's usual spellings into one."""
_SCRIPT = """
const $ = id => document.getElementById(id), ops = [...document.querySelectorAll(".op")];
const others = [...document.querySelectorAll("#others li")];
function filter() {
  const words = $("search").value.split(/\\s+/).filter(Boolean).map(plain);
  for (const line of others) line.hidden = !words.length || !words.every(word =>
    plain(line.textContent.split(":")[0]).includes(word)
    || line.textContent.toLowerCase().includes(word));
  let count = 0;
  for (const op of ops) {
    const wanted = ["", op.dataset.state].includes($("state").value);
    op.hidden = !(wanted && words.every(word => op.dataset.words.includes(word)));
    op.style.order = words.some(word => `.${op.id.toLowerCase()}`.endsWith(`.${word}`)) ? -1 : 0;
    count += !op.hidden;
  }
  $("count").textContent = count == 1 ? "1 op" : `${count} ops`;
}
function show(op, cell) {
  const column = cell ? COLUMNS[[...cell.parentNode.children].indexOf(cell)] : "";
  for (const each of op.querySelectorAll(".cells i")) each.classList.toggle("picked", each == cell);
  let count = 0;
  for (const fold of op.querySelectorAll("[data-columns]")) {
    fold.hidden = !!column && !fold.dataset.columns.split(" ").includes(column);
    fold.open = !fold.hidden && !count++;
  }
  op.querySelector(".scope").textContent = !cell ? "" :
    count ? `Those that show in ${column}:` : `In ${column}: ${WORDS[cell.classList[0]]}.`;
}
$("ops").addEventListener("click", event => {
  const op = event.target.closest(".op > summary")?.parentNode;
  const cell = event.target.closest("i[class]");
  if (!op) return;
  if (op.open && cell && !cell.classList.contains("picked")) event.preventDefault();
  show(op, cell);
});
function follow() {
  const op = ops.find(each => each.id == decodeURIComponent(location.hash.slice(1)));
  if (op) { op.open = true; show(op, null); op.scrollIntoView(); }
}
addEventListener("hashchange", follow);
$("form").oninput = filter;
$("form").onsubmit = () => false;
$("form").hidden = false;
filter();
follow();
"""


class Row(NamedTuple):
    """One op, which opens into its `summary` and its `folds`."""

    name: str
    note: str
    state: str
    search_text: str
    cells: Sequence[str]
    """The kind of verdict in each column, or "" for a blank."""
    summary: Iterable[Block]
    folds: Iterable[Fold]
    """A click on a cell shows those whose `data["columns"]` names the cell's column."""


def _row(row: Row) -> str:
    cells = "".join(
        f'<i class="{kind}">{GLYPHS[kind]}</i>' if kind else "<i></i>" for kind in row.cells
    )
    return (
        f'<details class="op" id="{escape(row.name)}" data-state="{row.state}" '
        f'data-words="{escape(row.search_text)}"><summary class="line">'
        f'<span class="name">{escape(row.name)} <small>{escape(row.note)}</small></span>'
        f'<span class="cells">{cells}</span></summary>'
        f'<div>{to_html(row.summary)}<p class="scope"></p>{to_html(row.folds)}</div></details>\n'
    )


def _share_styles(body: str) -> tuple[str, str]:
    """Moves inline styles, which would be most of the file, to a style sheet. Returns both."""
    shared: dict[str, int] = {}

    def share(tag: re.Match[str]) -> str:
        return f"{tag[1]} data-s={shared.setdefault(tag[2], len(shared))}"

    body = re.sub(r'(<[a-z]+(?: [a-z]+="[^"<>]*")*?) style="([^"]*)"', share, body)
    return body, "".join(f'[data-s="{at}"] {{ {style} }}\n' for style, at in shared.items())


def page(
    title: str,
    introduction: Iterable[Block],
    hint: str,
    states: Mapping[str, str],
    columns: Mapping[str, str],
    rows: Iterable[Row],
    others: Iterable[str],
) -> str:
    """The whole page. `hint` stands in the empty search box, and only a search shows `others`.

    `states` and `columns` have the words by which to show each.
    """
    body, shared = _share_styles("".join(map(_row, rows)))
    colours = "".join(f".{kind} {{ background: {COLOURS[kind]} }}\n" for kind in KINDS)
    meanings = {kind: meaning for kind, (_, meaning) in KINDS.items()}
    options = "".join(f'<option value="{name}">{words}</option>' for name, words in states.items())
    heads = "".join(f'<span title="{name}">{words}</span>' for name, words in columns.items())
    rest = f"""<div id="bar"><form id="form" hidden>
<input id="search" type="search" aria-label="Search" placeholder="{escape(hint)}">
<select id="state" aria-label="Show"><option value="">all ops</option>{options}</select></form>
<div class="line"><small class="name" id="count"></small><span class="cells">{heads}</span></div>
</div><main id="ops">
{body}</main><ul id="others">{"".join(f"<li hidden>{escape(line)}" for line in others)}</ul>
<script>const COLUMNS = {list(columns)}, WORDS = {meanings};{SPELLINGS}{_SCRIPT}</script>
"""
    return plain_page(title, introduction, colours + shared, rest)


def plain_page(title: str, blocks: Iterable[Block], styles: str = "", rest: str = "") -> str:
    """Some blocks as a page, light or dark as the reader has it. `rest` is HTML to follow them."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{_STYLE}{styles}</style></head>
<body><h1>{escape(title)}</h1>
{to_html(blocks)}
{rest}</body></html>
"""
