"""What is known of Paddle without running anything. See docs/development/teaching-the-kit.md.

`topics/` has an entry for each API, which `entries` reads, and the `helpers` that ports copy.
`spellings` fills in an entry's template, `arguments` says a torch call in today's words, and
`renames` has Paddle's names for the rest.

`shipped` reads the findings of a whole atlas. `findings` says what a finding's labels mean,
`lookup` finds an API by any of its spellings, and `matching` the finding behind a comparison.
"""
