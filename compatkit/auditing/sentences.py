"""The words for each reason why an audit did not check a call."""

from __future__ import annotations

from typing import Any

from ..judge.audit import Reason
from ..views import wording

_WEIGHTS = {
    "transposed": "a Linear's weight, which Paddle keeps transposed",
    "reshaped": "a weight that Paddle keeps in another shape or under another name",
}

SENTENCES = {
    # No value goes unchecked.
    "name-only": "it computes no values of its own, so only its name was looked up",
    "housekeeping": "torch's own work in loading, printing or keeping accounts",
    "meta": "meta tensors hold no values",
    # The call was out of sight.
    "thread": "it ran in another thread",
    "process": "calls in another process, such as a DataLoader's worker, are not seen",
    "torchscript": "TorchScript is not replayed",
    "unreported": "torch does not tell what it was given; torch.tensor can be checked",
    "lines-hidden": "a debugger or coverage tool hides whether this ran",
    "functions-hidden": "a debugger or profiler hid which functions ran",
    # The call cannot be written down.
    "unwritable": "it could not be recorded: {}",
    "unsendable": "it cannot be sent to a worker: {}",
    "too-large": "its inputs are over {} MiB; use a smaller batch",
    "argument": "it takes a {}, which cannot be replayed",
    "subclass": "a {} is no plain tensor",
    "sparse": "sparse, nested and quantised tensors are not replayed",
    "packed": "packed sequences are not replayed",
    "unsupported": "this part of torch is not replayed",
    "second-order": "gradients of gradients are not checked",
    "ufunc": "a NumPy function such as np.exp is given a tensor, which Paddle refuses",
    "parametrised": "a parametrised layer is not replayed",
    "changed-layer": "the layer was changed after it was built, so no constructor call makes it",
    "mixed-modes": "the layer's parts are not all in one mode",
    "own-scheduler": "a scheduler of your own class is not replayed",
    "sparse-gradients": "sparse gradients are not replayed",
    "no-gradients": "its gradients could not be read",
    # Shared memory
    "unread-write": (
        "any other name or view for this tensor may miss the write on Paddle, though none was seen "
        "to be read"
    ),
    "views": "it writes into memory that is too large, or has too many views, to replay them",
    "numpy-write": (
        "a write passes between a tensor and a NumPy array, which share no memory on Paddle"
    ),
    # Weights that Paddle lays out otherwise
    "weight-replaced": "a tensor from elsewhere becomes {}",
    "weight-moved": "another kind of layer is given {}",
    "weight-hooked": "a hook gets the gradient of {}",
    "weight-printed": "it prints {}",
    "weight-combined": "another tensor meets {}",
    "weight-written": "it writes along an axis of {}",
    "weight-axes": "it tells apart the axes of {}",
    "weight-large": "it reads a large Linear's weight, which Paddle keeps transposed",
    "weight-names": "Paddle's layer lists its weights under other names",
    # The replay proves nothing.
    "fails-on-torch": "it does not run by itself on torch ({})",
    "no-place-for-weights": "Paddle's layer has no place for its weights",
    "sets-attribute": "it sets an attribute that Paddle lacks, which may then have no effect",
    "optional-attribute": (
        "Paddle lacks this attribute or has another value, and the program may allow for that"
    ),
    "lacks-names": "Paddle lacks {}; this code may allow for that",
    "lacks-keywords": "it is not replayed, and Paddle's signature lacks {}",
    "interrupted": "the check was interrupted",
}


def sentence(reason: Reason) -> str:
    """Says why a call was skipped."""
    code, about = reason
    if code.startswith("weight-"):
        about = _WEIGHTS.get(about)
    elif code.startswith("lacks-"):
        about = wording.join(about, 4)
    elif code == "fails-on-torch":
        error: Any = {"type": about[0], "message": about[1]}
        about = wording.error_sentence(error)
    return SENTENCES[code].format(about)
