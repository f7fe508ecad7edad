"""The data that every other folder shares. It imports nothing else of the kit's.

A `case` runs on `targets`, each of which gives an `observation`. The judge makes an `outcome` for
each candidate, and a `record` holds it all. `storage` writes records, and `schema` checks them.
"""
