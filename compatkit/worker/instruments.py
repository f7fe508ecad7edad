"""Sets up what watches every case of a worker. It is installed once, and reset for each case."""

from __future__ import annotations

from ..core.messages import Report, Request
from .adapters.base import Adapter
from .draws import Draws
from .exits import Exit
from .output import Output
from .probes.calls import Calls
from .randomness import Randomness
from .reading import KeptEncoder
from .saved import Saved
from .weights import Weights


class Instruments:
    """The watchers of one process. Making it wraps the framework's functions for good."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.randomness = Randomness(adapter)
        self.weights = Weights(adapter, self.randomness)
        self.output = Output(adapter)
        self.saved = Saved(adapter, self.output)
        self.exit = Exit()
        self.calls = Calls(adapter)
        draws = Draws(self.randomness, self.weights)
        for each in (draws, self.weights, self.output, self.saved, self.exit):
            each.install()

    def begin(self, request: Request, for_files: KeptEncoder) -> None:
        """Starts a case."""
        setup = request["setup"]
        self.output.begin(setup.get("focus"))
        self.weights.begin(setup.get("own_weights", ()))
        self.randomness.begin(setup)
        self.saved.begin(for_files)
        self.exit.begin()

    def shown(self) -> object:
        """Something that changes when a value is printed or saved, or a layer is trained."""
        return self.output.figures, self.saved.activity(), self.weights.training()

    def end(self, request: Request, report: Report) -> None:
        """Adds what was seen to a case's report."""
        self.randomness.add_to(report, request["rewritten"])
        self.weights.add_to(report)
        self.output.add_to(report)
        self.weights.release()
