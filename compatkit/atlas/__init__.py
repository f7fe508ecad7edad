"""The atlas: every op in PyTorch's own test database, compared. See docs/reference/atlas.md.

`whole` shares the ops out. For a few of them, `survey` runs the `samples` that `plan` reads, with
`rewriting` for what a candidate lacks; `grouping` and `confirming` then make findings. `findings`
holds the results, which `table`, `report`, `card` and `widget` show. `publish` remakes the shipped
findings in `knowledge/`.
"""
