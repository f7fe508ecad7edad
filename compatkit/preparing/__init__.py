"""Makes a Case from what a user gives: text, a script or a notebook, and the inputs.

`make` is the way in. `sources` reads the code, with `snippets`, `escapes` and `notebooks`. `inputs`
packs the values, and `carry` writes as source those that are not data.
"""
