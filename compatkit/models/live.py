"""Runs a model of this process: forward, backward, or for some steps of training."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import UsageError
from ..core.wire import is_inexact
from ..judge.models.matching import is_mask
from ..judge.models.recording import MODEL, MODEL_INPUT, Boundary, Conditions, Keys, Recording, Run
from ..worker import failures
from .copies import Inputs, copy_inputs, copy_model
from .crashes import Crash, Trail, in_a_child
from .environment import running
from .frameworks.base import Framework
from .nested import flatten, tensors_in
from .outline import Layer, Outline, outline_of, settings_of
from .recorder import Recorder, Tensors, Visitor
from .store import Lazy, TemporaryStore


class Training(NamedTuple):
    """The steps that one model is to take."""

    optimiser: Any
    loss: Callable[[Any], Any] | None
    steps: int


class LiveModel:
    """A user's model with its inputs. Each run is made on new copies of both, on its own device."""

    def __init__(
        self, framework: Framework, model: Any, inputs: Inputs, train: bool | None
    ) -> None:
        self.framework, self._model, self._train = framework, model, train
        given = [each for each in tensors_in(inputs) if framework.is_tensor(each)]
        held = [e for e in (*model.parameters(), *model.buffers()) if framework.has_values(e)]
        devices = [framework.device_of(each) for each in held or given]
        device = next((each for each in devices if each != "cpu"), "cpu")
        self.conditions = framework.conditions_of(model, device)
        self.outline = outline_of(framework, model)
        if self.conditions.is_exported:  # it has no layers, and its weights have lost their names
            self.outline = Outline(framework.name, layers={"": Layer("", "", False)})
        with framework.on_device(device):
            self._inputs = copy_inputs(framework, device, inputs)
        of_weights, of_inputs = (
            {framework.dtype_name(each.dtype) for each in tensors}
            for tensors in (model.parameters(), tensors_in(self._inputs))
        )
        self.conditions.weight_dtypes, self.conditions.dtypes = of_weights, of_weights | of_inputs
        self.store = TemporaryStore()
        self.given_weights: Mapping[str, np.ndarray] = {}
        """The values that the copies get in the place of their own, by key."""

    def note_gradient_hooks(self) -> None:
        """Looks for a hook on a parameter, which a copy would lack."""
        for name, each in self._model.named_parameters():
            if self.framework.requires_grad(each) and self.framework.has_gradient_hook(each):
                self.conditions.hooked_parameter = self.conditions.hooked_parameter or name

    def note_optimiser(self, optimiser: Any) -> None:
        """Raises UsageError unless it is this model's."""
        framework, name = self.framework, self.framework.name
        if (groups := framework.optimiser_groups(optimiser)) is None:
            raise UsageError(
                f"optimizers= has one for each model, in their order, and has no {name} optimiser "
                f"for the {name} model"
            )
        if not set(map(id, tensors_in(groups))) & set(map(id, self._model.parameters())):
            raise UsageError(f"the {name} optimiser holds no parameter of the {name} model")
        self.conditions.optimiser = framework.optimiser_settings(optimiser)
        self.conditions.optimiser_has_stepped = framework.has_stepped(optimiser)

    def forward(self, run: Run, visit: Visitor | None = None) -> Recording:
        """Records every layer's values, and the weights that the run may have written to."""

        def job(trail: Trail | None) -> Recording:
            recorder = Recorder(self.framework, self.store, trail, lambda call: True, visit)
            model, _ = self._copy(run, grad=False)
            inputs = self._copy_inputs(run)
            with self._recording(recorder, model, run, grad=False):
                recorder.call(model, inputs)
            is_training = any(
                each.values["training"] for each in recorder.recording.settings.values()
            )
            keys = [e.key for e in self.outline.weights if is_training or not e.is_parameter]
            recorder.recording.weights = self._kept_weights(model, keys)
            return recorder.recording

        return self._run(job, run)

    def backward(self, run: Run, at_every_layer: bool) -> Recording:
        """Records the gradients of the weights and the inputs, and if asked between layers."""
        framework = self.framework
        zeros: dict[tuple[Boundary, Keys], Any] = {}

        def add_zeros(recording: Recording, at: Boundary, tensors: Tensors) -> Tensors:
            """A zero that is added at a boundary collects the gradient that passes there."""
            new = {}
            for keys, tensor in tensors.items() if at_every_layer or at == MODEL_INPUT else ():
                if tensor.is_floating_point() and not is_mask(recording.values(at)[keys]):
                    zeros[at, keys] = zero = framework.lib.zeros_like(tensor)
                    framework.require_grad(zero)
                    new[keys] = tensor + zero
            return new

        def job(trail: Trail | None) -> Recording:
            recorder = Recorder(
                framework,
                self.store,
                trail,
                lambda call: at_every_layer or call == MODEL,
                add_zeros,
            )
            model, _ = self._copy(run, grad=True)
            inputs, state, found = self._copy_inputs(run), framework.state_of(model), {}
            weights = {e.key: state[e.key] for e in self.outline.weights if is_inexact(e.dtype)}
            with self._recording(recorder, model, run, grad=True):
                result = recorder.call(model, inputs)
                found = self._differentiate(result, [*zeros.values(), *weights.values()])

            def gradient_of(leaf: Any) -> np.ndarray:
                gradient = found.get(id(leaf))
                return framework.to_array(
                    framework.lib.zeros_like(leaf) if gradient is None else gradient
                )

            recording = recorder.recording
            for at, crossing in recording.crossings.items():
                here = {keys: zeros[at, keys] for keys in crossing.values if (at, keys) in zeros}
                crossing.gradients = self.store.put_all(Lazy(here, gradient_of))
            recording.gradients = self.store.put_all(Lazy(weights, gradient_of))
            return recording

        return self._run(job, run)

    def _differentiate(self, result: Any, leaves: list[Any]) -> dict[int, Any]:
        """Gives by id the gradient of each leaf that takes one, from fixed noise at each output."""
        framework = self.framework
        wanted = {id(each): each for each in leaves if framework.requires_grad(each)}
        outputs = [
            e for _, e in flatten(result) if framework.is_tensor(e) and framework.requires_grad(e)
        ]
        if not (outputs and wanted):
            return {}
        starts = list(map(self._noise_like, outputs))
        return dict(zip(wanted, framework.gradients(outputs, [*wanted.values()], starts)))

    def _noise_like(self, tensor: Any) -> Any:
        """Gives numbers that depend on the shape alone, so that two captures take the same."""
        noise = np.asarray(
            np.random.default_rng(0).standard_normal(tuple(tensor.shape), np.float32)
        )
        return self.framework.to_tensor(noise, self.framework.device_of(tensor)).to(tensor.dtype)

    def train(self, run: Run, training: Training) -> Recording:
        """Records the loss of each step, and then the weights."""
        framework = self.framework

        def job(trail: Trail | None) -> Recording:
            recorder = Recorder(framework, self.store, trail, lambda call: False)
            model, optimiser = self._copy(run, True, training.optimiser)
            batch = self._copy_inputs(run)
            with self._recording(recorder, model, run, grad=True):
                for _ in range(training.steps):
                    framework.clear_gradients(optimiser)
                    inputs = copy_inputs(framework, self.conditions.device, batch)
                    output = recorder.call(model, inputs)
                    if trail:
                        trail.mark("the loss")
                    loss = (training.loss or self._default_loss)(output)
                    loss.backward()
                    optimiser.step()
                    recorder.recording.losses.append(framework.to_array(loss).reshape(()))
            recorder.recording.weights = self._kept_weights(model, list(self.outline.values))
            return recorder.recording

        return self._run(job, run)

    def _default_loss(self, output: Any) -> Any:
        """Gives the first output if it is one number, or else its squared distance from noise."""
        first = next(each for each in tensors_in(output) if each.is_floating_point())
        return ((first - self._noise_like(first)) ** 2).mean() if first.shape else first

    def _run(self, job: Callable[[Trail | None], Recording], run: Run) -> Recording:
        """Does a job on the model's device, and in a process of its own where that is possible."""
        framework, device = self.framework, self.conditions.device

        def here(trail: Trail | None) -> Recording:
            with framework.on_device(device):
                try:
                    return job(trail)
                except UsageError:
                    raise
                except Exception as error:
                    if not run.precision:
                        raise
                    return Recording(error=failures.describe(error))  # the device cannot hold it

        def apart(trail: Trail) -> tuple[Recording, Conditions]:
            framework.after_fork()
            recording = here(trail)
            if trail.crash:
                recording.error = failures.describe(trail.crash)
            return recording, self.conditions

        # A static graph runs on threads, which a forked process would wait for in vain.
        if run.compiled or self.conditions.is_exported or not framework.may_fork(device):
            return here(None)
        try:
            recording, conditions = in_a_child(apart)
        except Crash as crash:
            raise UsageError(f"the {framework.name} model cannot be run: {crash}") from None
        vars(self.conditions).update(vars(conditions))
        return recording

    def _copy(self, run: Run, grad: bool, optimiser: Any = None) -> tuple[Any, Any]:
        framework = self.framework
        model, optimiser = copy_model(
            framework, self._model, optimiser, run.precision, self.given_weights
        )
        if self._train:
            model.train()
        elif self._train is not None:
            model.eval()
        layers = [layer for _, layer in framework.submodules(model)]
        framework.prepare_copy(layers, optimiser, run.precision, grad)
        return model, optimiser

    def _copy_inputs(self, run: Run) -> Inputs:
        return copy_inputs(self.framework, self.conditions.device, self._inputs, run.precision)

    @contextlib.contextmanager
    def _recording(self, recorder: Recorder, model: Any, run: Run, grad: bool) -> Iterator[None]:
        framework = self.framework
        layers = {n: e for n, e in framework.submodules(model) if n in self.outline.layers}
        recorder.recording.settings = {n: settings_of(framework, e) for n, e in layers.items()}
        inner = {} if run.compiled else {name: each for name, each in layers.items() if name}
        with running(framework, self.conditions, run, grad), recorder.watching(inner):
            yield

    def _kept_weights(self, model: Any, keys: list[str]) -> Lazy[str]:
        state = self.framework.state_of(model)
        return self.store.put_all(Lazy({key: state[key] for key in keys}, self.framework.to_array))
