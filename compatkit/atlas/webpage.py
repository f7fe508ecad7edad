"""The atlas as one HTML file that needs nothing else. Without scripts it only loses its search."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape

from ..views import html
from ..views.table import KINDS, LEGEND
from .view import BLANK, DTYPES, STATES, Row, Table, finding_html, glyph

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
.op > div > details > summary { cursor: pointer; padding: 3px 0 }
table { border-collapse: collapse } td td, td th { padding: 1px 6px; text-align: right }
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
  const dtype = cell ? DTYPES[[...cell.parentNode.children].indexOf(cell)] : "";
  for (const each of op.querySelectorAll(".cells i")) each.classList.toggle("picked", each == cell);
  let count = 0;
  for (const finding of op.querySelectorAll("[data-dtypes]")) {
    finding.hidden = !!dtype && !finding.dataset.dtypes.split(" ").includes(dtype);
    finding.open = !finding.hidden && !count++;
  }
  op.querySelector(".scope").textContent = !cell ? "" :
    count ? `Those that show in ${dtype}:` : `In ${dtype}: ${WORDS[cell.className.split(" ")[0]]}.`;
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
_INTRODUCTION = (
    "The samples of PyTorch's own test suite, and more of our own, run on each side. A row "
    "opens into its findings; a cell shows those for its dtype. Each snippet was confirmed in a "
    "fresh process. An op that agrees does so on these samples, which is no proof for others."
)


def _row(table: Table, row: Row) -> str:
    cells = "".join(
        f'<i class="{cell}">{glyph(cell)}</i>' if (cell := row.cell(dtype)) else "<i></i>"
        for dtype in table.dtypes
    )
    is_bare = row.state in ("absent", "skipped")
    note = row.state if is_bare else "".join(each.labels["finding"] for each in row.findings[:1])
    note += f", +{len(row.findings) - 1}" * (len(row.findings) > 1 and not is_bare)
    left_out = "".join(
        f"<br>Left out ({count:,}): {escape(reason)}."
        for reason, count in row.summary["left_out"].items()
        if row.state != "skipped"
    )
    return (
        f'<details class="op" id="{escape(row.op)}" data-state="{row.state}" '
        f'data-words="{escape(row.words)}"><summary class="line">'
        f'<span class="name">{escape(row.op)} <small>{escape(note)}</small></span>'
        f'<span class="cells">{cells * (not is_bare)}</span></summary>'
        f"<div><p>{escape(row.sentence())}<small>{left_out}</small></p>"
        f'<p class="scope"></p>{"".join(map(finding_html, row.findings))}</div></details>\n'
    )


def share_styles(body: str) -> tuple[str, str]:
    """The pictures style themselves inline, for notebooks; here that would be most of the file."""
    shared: dict[str, int] = {}

    def share(tag: re.Match[str]) -> str:
        return f"{tag[1]} data-s={shared.setdefault(tag[2], len(shared))}"

    body = re.sub(r'(<[a-z]+(?: [a-z]+="[^"<>]*")*?) style="([^"]*)"', share, body)
    return body, "".join(f'[data-s="{at}"] {{ {style} }}\n' for style, at in shared.items())


def page(table: Table, others: Sequence[str] = ()) -> str:
    """`others` has a line for each API that is no row, which only a search shows."""
    rows, shared = share_styles("".join(_row(table, row) for row in table.rows))
    colours = "".join(f".{kind} {{ background: {html.COLOURS[kind]} }}\n" for kind in KINDS)
    words = {kind: meaning for kind, (_, meaning) in KINDS.items()}
    states = "".join(f'<option value="{state}">{name}</option>' for state, name in STATES.items())
    columns = "".join(f'<span title="{dtype}">{DTYPES[dtype]}</span>' for dtype in table.dtypes)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Atlas: {escape(table.versions)}</title>
<style>{_STYLE}{colours}{shared}#ops {{ display: flex; flex-direction: column }}</style></head>
<body><h1>Atlas: {escape(table.versions)}</h1>
<p><b>{escape(table.title)}.</b> {escape(table.subtitle)}.</p>
<p>{_INTRODUCTION}</p><p>{LEGEND.html} <small>{BLANK}</small></p>
<div id="bar"><form id="form" hidden>
<input id="search" type="search" aria-label="Search" placeholder="An API or a finding: F.pad, NaN">
<select id="state" aria-label="Show"><option value="">all ops</option>{states}</select></form>
<div class="line"><small class="name" id="count"></small><span class="cells">{columns}</span></div>
</div><main id="ops">
{rows}</main><ul id="others">{"".join(f"<li hidden>{escape(line)}" for line in others)}</ul>
<script>const DTYPES = {table.dtypes}, WORDS = {words};{SPELLINGS}{_SCRIPT}</script></body></html>
"""
