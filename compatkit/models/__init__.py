"""`compare_models` and `convert_weights`. This folder pairs, runs, records and reports.

The verdict rules are in `judge/models/`.
"""
