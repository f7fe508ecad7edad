"""The part of an audit that runs beside the program, on torch, and fills a `Log`.

`watching` installs the watchers. They share a `Session`:

    calls        each call that torch reports, which `spelling` names and `snippets` writes down
    attributes   what the program reads on layers, optimisers and the like
    names        what it reads in torch's modules
    coverage     which of its lines ran
    blind_spots  threads, processes and TorchScript, whose calls go unchecked
    weights, views, arrays
                 what no single call shows: transposed weights, and shared memory
"""
