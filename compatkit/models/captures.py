"""`capture`: a model's runs as plain data, which can stand for it on another machine."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UsageError
from ..judge.models.recording import END_TO_END, MODEL_INPUT, Recording, Run
from ..views import wording
from ..views.blocks import Block, Sentence, Span, tagged
from ..views.progress import stages
from ..views.report import Report
from ..worker import failures
from . import capture_file
from .capture_file import Contents, Pass
from .copies import Inputs
from .frameworks import framework_of_model
from .live import LiveModel
from .sentences import where_it_ran


class Capture(Report):
    """A model's weights and inputs, and the values of its layers in each of its runs.

    `compare_models` takes it, or the file that `save` writes, in the place of the model.
    """

    def __init__(self, contents: Contents, live: LiveModel | None = None) -> None:
        self._contents = contents
        self.outline, self.conditions = contents.outline, contents.conditions
        self.live = live
        """The model, for as long as more runs may be asked for."""

    @classmethod
    def begin(cls, model: Any, what: str, inputs: Inputs, train: bool | None) -> Capture:
        """Starts one whose runs are made on request. An error calls the model `what`."""
        live = LiveModel(framework_of_model(model, what), model, inputs, train)
        return cls(Contents(live.outline, live.conditions, None, {}, live.store), live)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Capture:
        return cls(capture_file.read(Path(path).expanduser()))

    def recording(self, run: Run, kind: Pass = "forward") -> Recording:
        """Gives a run under the model's own names. One that cannot be had any more has an error."""
        recordings = self._contents.recordings
        key = kind, run.precision, run.compiled
        if key not in recordings and self.live:
            if kind == "forward":
                recordings[key] = self.live.forward(run)
            else:
                recordings[key] = self.live.backward(run, kind == "backward at every layer")
        return recordings.get(key) or _lacking()

    def keep_weights(self) -> None:
        """Writes the weights to the store, so that reading them needs the model no more."""
        if self.live:
            self.outline.values = self.live.store.put_all(self.outline.values)

    def give_weights(self, values: Mapping[str, np.ndarray]) -> None:
        """Has a live model's runs start from these weights, and forgets those made so far."""
        assert self.live
        self.live.given_weights = values
        self._contents.recordings.clear()

    def check_it_runs(self, run: Run) -> None:
        """Raises UsageError if the model fails on its inputs."""
        if error := self.recording(run).error:
            cause = wording.error_sentence(error)
            raise UsageError(
                f"the {self.conditions.framework} model itself fails on these inputs: {cause}"
            )

    @property
    def has_gradients(self) -> bool:
        return ("backward", "", False) in self._contents.recordings

    @property
    def is_training(self) -> bool:
        return bool(self.recording(END_TO_END).settings[""].values["training"])

    def inputs(self) -> Inputs:
        """Gives the arguments and the keywords, with arrays for tensors."""
        if self._contents.inputs is None:
            raise UsageError(
                "the capture's inputs hold objects that a file cannot, so pass the same ones again"
            )
        args, kwargs = capture_file.unpack(self._contents.inputs, self._contents.store)
        return args, kwargs

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, which holds no pickle. It replaces only an earlier capture."""
        capture_file.write(Path(path).expanduser(), self._contents)

    def blocks(self) -> Iterator[Block]:
        plain, conditions = self.recording(END_TO_END), self.conditions
        layers = wording.count(len(plain.counts()), "layer")
        mode = "training" if self.is_training else "evaluation"
        yield Sentence(Span(f"A capture of {layers} in {mode} mode", "bold"))
        inputs = (f"{e.dtype.name}{list(e.shape)}" for e in plain.values(MODEL_INPUT).values())
        notes = [("ran on", where_it_ran(conditions)), ("inputs", wording.join(inputs) or "none")]
        if switched_on := [name for name, is_on in conditions.flags.items() if is_on]:
            notes.append(("turned on", wording.join(switched_on)))
        has_float64 = not self.recording(Run("float64")).error
        notes.append(
            ("float64 run", "yes" if has_float64 else "none, so small gaps may stay in doubt")
        )
        notes.append(("gradients", "yes" if self.has_gradients else "none"))
        yield from tagged(notes)


def _lacking() -> Recording:
    return Recording(error=failures.describe(LookupError("the capture has no such run")))


def capture(
    model: Any,
    /,
    *inputs: Any,
    grad: bool = False,
    train: bool | None = None,
    kwargs: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Capture:
    """Runs copies of a torch or Paddle model on its own device, and keeps what a check needs.

    The values go to a temporary file as they are made. `.save(path)` keeps them.

    Args:
        inputs, keywords: What the model is called with. `kwargs` holds any whose name is taken.
        grad: Also keep the gradients of the parameters, of the inputs and between the layers.
        train: Put the model in training (True) or evaluation (False) mode. By default it keeps
            the mode that it has.
    """
    given = inputs, {**keywords, **(kwargs or {})}
    found = Capture.begin(model, "the first argument", given, train)
    live = found.live
    assert live
    if grad:
        check_has_gradients(found)
    found._contents.inputs = capture_file.pack(given, live.store)
    found.keep_weights()
    with stages() as say:
        say("running the model")
        found.check_it_runs(END_TO_END)
        for run, kind in _runs_to_keep(found, grad):
            say(f"running {kind} in {run.precision or 'its own precision'}")
            found.recording(run, kind)
    found.live = None
    return found


def check_has_gradients(found: Capture) -> None:
    """Prepares for a backward pass, or raises UsageError if there can be none."""
    if found.conditions.is_exported:
        raise UsageError(
            "an exported model is checked forward only; leave out grad= and optimizers="
        )
    if found.live:
        found.live.note_gradient_hooks()
    elif not found.has_gradients:
        raise UsageError("the capture has no gradients; make it with grad=True")


def _runs_to_keep(found: Capture, grad: bool) -> Iterator[tuple[Run, Pass]]:
    """Yields every run that a check may ask of the reference."""
    conditions = found.conditions
    precisions = ["", "float64"]
    if conditions.dtypes & {"float16", "bfloat16", "float64"}:
        precisions.append("float32")
    for precision in [""] if conditions.is_exported else precisions:
        yield Run(precision), "forward"
        if grad:
            yield Run(precision), "backward"
            yield Run(precision), "backward at every layer"
        if conditions.compilers and precision != "float64":
            yield Run(precision, compiled=True), "forward"
            if grad:
                yield Run(precision, compiled=True), "backward"
