"""The Copy button of a block of code. It needs no kernel, so it works on a static page too."""

# `navigator.clipboard` is missing on a server reached over plain http; `execCommand` is not.
_COPY = (
    "let p=[...parentNode.querySelectorAll('pre')].pop();"
    "document.addEventListener('copy',e=>{e.preventDefault();"
    "e.clipboardData.setData('text/plain',p.textContent);value='Copied'},{once:true});"
    "getSelection().selectAllChildren(p);document.execCommand('copy')"
)
# An untrusted notebook drops the handler, and `var()` with it, so no dead button is left showing.
_STYLE = "display:none;display:var(--_,revert);float:right;font-size:11px;cursor:pointer"


def copyable(body: str) -> str:
    """`body`, which is HTML, with a button that copies the text of its last `pre`."""
    handlers = f'onclick="{_COPY}" onblur="value=\'Copy\'"'
    return f'<div><input type="button" value="Copy" style="{_STYLE}" {handlers}>{body}</div>'
