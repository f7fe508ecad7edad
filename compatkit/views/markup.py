"""The colours, styles and small pieces of HTML that the painters share.

An untrusted notebook loses style sheets and GitHub loses all CSS, so the markup is real tables,
colours are inline and translucent (they suit both themes), and every mark is bold with a glyph.
Nor is there a media query, so whatever may not fit is a flex item, which moves to the next line.
"""

from __future__ import annotations

from html import escape

# From the Okabe-Ito palette, which stays distinct under the common colour deficiencies.
COLOURS = {
    "same": "rgba(0,114,178,0.22)",
    "differs": "rgba(213,94,0,0.38)",
    "loud": "rgba(230,159,0,0.22)",
    "inconclusive": "rgba(128,128,128,0.22)",
}
LEFT = "text-align:left;vertical-align:top"
FAINT = "color:rgb(128,128,128);font-weight:normal"
RULE = "1px solid rgba(128,128,128,0.4)"
WRAPPING = "display:flex;flex-wrap:wrap;align-items:flex-start"

# `navigator.clipboard` is missing on a server reached over plain http; `execCommand` is not.
_COPY = (
    "let p=[...parentNode.querySelectorAll('pre')].pop();"
    "document.addEventListener('copy',e=>{e.preventDefault();"
    "e.clipboardData.setData('text/plain',p.textContent);value='Copied'},{once:true});"
    "getSelection().selectAllChildren(p);document.execCommand('copy')"
)
# An untrusted notebook drops the handler, and `var()` with it, so no dead button is left showing.
_BUTTON = "display:none;display:var(--_,revert);float:right;font-size:11px;cursor:pointer"


def copyable(body: str) -> str:
    """`body`, which is HTML, with a button that copies the text of its last `pre`.

    It needs no kernel, so it works on a static page too.
    """
    handlers = f'onclick="{_COPY}" onblur="value=\'Copy\'"'
    return f'<div><input type="button" value="Copy" style="{_BUTTON}" {handlers}>{body}</div>'


def pre(text: str) -> str:
    """Text in a fixed-width font, whose long lines wrap."""
    style = "white-space:pre-wrap;word-break:normal;overflow-wrap:break-word"
    style += ";text-align:left;margin:2px 0"
    return f'<pre style="{style};background-color:rgba(0,0,0,0)">{escape(text)}</pre>'


def folded_text(title: str, text: str) -> str:
    """A title that opens into a long text."""
    return f"<details><summary>{escape(title)}</summary>{pre(text)}</details>"
