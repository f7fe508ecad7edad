"""Turns a torch program into Paddle code that has been seen to match it. See docs/reference/fix.md.

`porter` tells the whole story. `sites` finds where a port may have to differ, and `watching` sees
what flows there. `options` lists what each could say, `classes` and `standins` do so for layers and
optimisers, and `choosing` picks by `trials`. `rewrite` writes the port, `proving` runs it,
`searching` tries other options, and `blockers` looks up what did not run. `port` is the result.
`statements` serves the audit, and `project/` uses the same parts for a whole folder.
"""
