"""Starts, feeds and kills workers.

One `compare` goes down this list. `runner` has a `sides.Side` for each target. A side takes a
`workers.Worker` from the `pool`, which has had it made by `starting`, and sends it a job over its
`connection`. The `guard` sees that nothing outlives this process.

`functions` calls any function in a worker, and `parallel` spreads such calls over several.
"""
