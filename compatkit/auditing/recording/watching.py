"""Installs all of an audit's watchers, and takes them away again."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator
from types import FrameType

import torch

from ..log import Log
from ..process import one_at_a_time
from . import blind_spots, constructors
from .attributes import Attributes
from .calls import Calls
from .coverage import Coverage
from .session import Session
from .training import Schedulers
from .weights import Weights


@contextlib.contextmanager
def watching(log: Log, repeats: float, block: FrameType | None) -> Iterator[None]:
    """Fills the log with what runs inside. `block` is the frame that has `with audit()`."""
    with one_at_a_time(), contextlib.ExitStack() as stack:
        session = Session(log, repeats, stack)
        weights = Weights(session)
        attributes = Attributes(session, weights)
        constructors.watch(session)
        blind_spots.watch(session)
        Schedulers(session)
        stack.enter_context(torch.compiler.set_stance("force_eager"))  # or it makes no calls
        stack.enter_context(Calls(session, attributes, weights))
        stack.enter_context(Coverage(session).watching(block))
        yield


def note_stop(log: Log, error: BaseException) -> None:
    """Tells the log of what the program raised, unless it has ended well by that."""
    if isinstance(error, SystemExit) and error.code in (0, None):
        return
    words = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
    ending = f"stopped with {words[:200].rstrip('.: ')}"
    if isinstance(error, KeyboardInterrupt):
        ending = "was interrupted"
    log.stops.append(f"The program {ending}. Its calls until then were checked.")
