"""Ports a folder of code, and checks the port by its command lines. See docs/reference/projects.md.

`porter` tells the whole story. `sources` reads the code, and `commands` the runs. `recording` runs
each on torch, `fix/` chooses what to write, `writing` writes it, and `proving` runs it on Paddle.
`output` makes the new folder, and `report` is the result.
"""
