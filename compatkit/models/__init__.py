"""`capture`, `compare_models` and `convert_weights`. This folder runs, records, pairs and reports.

Only `frameworks/` imports torch or Paddle, and each only once a model of it is met. The verdict
rules are in `judge/models/`.
"""
