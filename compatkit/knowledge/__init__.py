"""What is known of Paddle without running anything. The atlas, the fixer and the audit read it.

`shipped` reads the findings of a whole atlas, and `causes.toml` explains each. `findings` says what
a finding's labels mean, `lookup` finds an API by any of its spellings, `matching` finds the finding
behind a comparison, and `renames` has Paddle's names for torch's.
"""
