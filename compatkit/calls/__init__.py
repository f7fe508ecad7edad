"""One recorded call, which the atlas, the audit, the fixer and the search all work with.

`probes/writing.py` writes live arguments down. `call.Call` holds the result, and gives its
`source()`, its `variants()` and its `smaller()` forms.
"""
