"""The checks of a whole model: its result end to end, its gradients, and its training."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator

import numpy as np

from ...core import paths
from ...core.outcome import Difference, Doubt
from ...core.record import Record
from ..findings import difference, doubt, error_data, remark
from ..verdicts import withdraw
from .arrays import (
    ArrayPair,
    Compared,
    amend,
    compare_arrays,
    identical,
    set_values_aside,
    widest_gap,
    with_borrowed_second_runs,
    with_eager_second_runs,
)
from .evidence import Check, both, differing_settings, values_at
from .matching import Matcher, spelled
from .recording import (
    END_TO_END,
    LAYER_BY_LAYER,
    MODEL,
    MODEL_INPUT,
    MODEL_OUTPUT,
    Boundary,
    CallId,
    Keys,
    Models,
    Recording,
    Run,
)


def _compare(
    models: Models, read: Callable[[Run], Compared], run: Run, code: str, rounds: bool = False
) -> Record:
    """Rules on values that have come through the whole model. `read` gives those of a run."""
    exports = [at for at, side in enumerate(models.conditions) if side.is_exported]

    @functools.cache
    def eager(precision: str) -> Compared:
        return Compared({}) if precision and len(exports) == 2 else read(Run(precision))

    source = with_borrowed_second_runs(eager, exports[0]) if exports else eager
    source = with_eager_second_runs(read(run), source) if run.compiled else source
    return compare_arrays(models, source, code, may_drift=models.sees_layers, rounds=rounds)


def _set_aspect(record: Record, aspect: str, names: Container[str]) -> Record:
    """Says in what aspect the values of these names differ, where they do."""
    for each in record.differences:
        if each.aspect == "value" and each.path in names:
            each.aspect = aspect
    return record


def unchecked(models: Models, code: str, why: Doubt) -> Check:
    """Gives the row of a check that could not be made."""
    return Check(amend(compare_arrays(models, lambda precision: Compared({}), code), doubts=[why]))


# The result


def check_result(models: Models, run: Run, rounds: bool = False) -> Check:
    """Compares all that the models return, and what they write to their inputs.

    `rounds` is as in `compare_arrays`.
    """

    def read(run: Run) -> Compared:
        reference, port = both(models, run)
        outputs = values_at(models, MODEL_OUTPUT, run)
        arrays = {f"output{spelled(keys)}": pair for keys, pair in outputs.items()}
        return Compared(arrays | _written_inputs(reference, port), (reference.error, port.error))

    reference, port = both(models, run)
    record = _compare(models, read, run, "model(...)", rounds)
    _set_aspect(record, "mutation", _written_inputs(reference, port))
    outputs = values_at(models, MODEL_OUTPUT, run).values()
    if reference.error:  # only a compiled one gets this far
        why = doubt("compiled-reference-fails", error=error_data(reference.error))
        withdraw(record.outcomes[0], why)
    elif not port.error:
        kinds = reference.unreadable + port.unreadable
        doubts = [doubt("opaque", name="an output", kind=kind) for kind in kinds]
        if not any(values.size for values, _ in outputs):
            doubts.append(doubt("no-output"))
        if models.port(LAYER_BY_LAYER).error:
            doubts.append(doubt("cut-short"))
        amend(record, _other_structure(reference, port, models.sees_layers), doubts)
    return Check(record, {"drift": widest_gap(outputs)})


def _input_name(keys: Keys) -> str:
    return f"input{spelled(keys)} afterwards"


def _written_inputs(reference: Recording, port: Recording) -> dict[str, ArrayPair]:
    """Gives the inputs that either model has written to, as they were left."""

    def is_written(run: Recording, keys: Keys) -> bool:
        before = run.values(MODEL_INPUT).get(keys)
        return before is None or not identical(before, run.inputs_after[keys])

    return {
        _input_name(keys): (values, port.inputs_after[keys])
        for keys, values in reference.inputs_after.items()
        if keys in port.inputs_after and (is_written(reference, keys) or is_written(port, keys))
    }


def _other_structure(reference: Recording, port: Recording, has_keys: bool) -> Iterator[Difference]:
    """Finds what only one side returns or leaves in its inputs. An export keeps no keys."""
    runs = reference, port
    if lone := reference.inputs_after.keys() ^ port.inputs_after.keys():
        keys = min(lone, key=spelled)
        left, right = ("present" if keys in run.inputs_after else "absent" for run in runs)
        yield difference("mutation", "pair", _input_name(keys), left=left, right=right)

    matches = port.crossings[MODEL_OUTPUT].matches
    names = [[f"output{spelled(keys)}" for keys in run.values(MODEL_OUTPUT)] for run in runs]
    is_moved = has_keys and any(_is_moved(keys, match.keys) for keys, match in matches.items())
    if is_moved or not len(matches) == len(names[0]) == len(names[1]):
        ours, theirs = (each or ["nothing"] for each in names)
        yield difference("structure", "other-outputs", "the result", left=ours, right=theirs)


def _is_moved(ours: Keys, theirs: Keys) -> bool:
    """Says whether containers of one kind use other keys. A tuple may stand for a dict."""
    are_names = [[isinstance(key, str) for key in keys] for keys in (ours, theirs)]
    return ours != theirs and are_names[0] == are_names[1]


# Gradients


class GradientCheck:
    """Compares the gradients of the weights and the inputs, and finds where they first part."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._calls = models.reference(END_TO_END).calls
        self._origins: dict[str, tuple[Boundary, str]] = {}
        """For each gradient read so far: where its value is used, and whose backward gives it."""
        self._read = functools.cache(self._gradients)

    def check(self, run: Run) -> Check:
        """Compares the gradients at the end of the backward pass."""
        models, code = self._models, "loss.backward()"
        arrays, errors = self._read(run, False)
        if errors[0]:
            why = doubt("backward-fails", side=models.labels[0], error=error_data(errors[0]))
        elif not errors[1] and not any(a.any() or b.any() for a, b in arrays.values()):
            why = doubt("no-gradient")
        else:
            record = _compare(models, lambda run: self._read(run, False), run, code)
            return Check(_set_aspect(record, "grad", arrays))
        return unchecked(models, code, why)

    def layer_at_fault(self) -> str:
        """Names the layer at which the gradients first differ, on the way back."""
        if self._read(END_TO_END, False).errors[1]:
            return ""
        at_every_layer = not any(self._read(END_TO_END, True).errors)
        crossings = self._models.reference(END_TO_END).crossings
        names = list(self._read(END_TO_END, at_every_layer).arrays)
        # The weights are listed first, so a layer's come before the gradient of its input.
        for name in sorted(names, key=lambda each: -crossings[self._origins[each][0]].time):

            def source(precision: str, name: str = name) -> Compared:
                arrays, errors = self._read(Run(precision), at_every_layer)
                return Compared({name: arrays[name]} if name in arrays else {}, errors)

            if compare_arrays(self._models, source, may_drift=True).verdict == "differs":
                return self._origins[name][1]
        return ""

    def _gradients(self, run: Run, at_every_layer: bool) -> Compared:
        reference, port = self._models.backward(run, at_every_layer)
        pairs, arrays = self._models.correspondence, {}
        for weight in pairs.weights:
            if weight.name in reference.gradients and weight.name in port.gradients:
                name, layer = paths.of_gradient(weight.name), pairs.owner(weight.layer)
                arrays[name] = reference.gradients[weight.name], port.gradients[weight.name]
                self._origins[name] = Boundary(CallId(layer, 1), "input"), layer
        for at, ours in reference.crossings.items():
            theirs = port.crossings.get(at)
            if not (ours.gradients and theirs):
                continue
            for keys, match in Matcher().match(at, ours.values, theirs.values).items():
                if match.is_near and keys in ours.gradients and match.keys in theirs.gradients:
                    name = paths.of_gradient(f"{at.end}{spelled(keys)} of {at.call}")
                    arrays[name] = ours.gradients[keys], match.pick(theirs.gradients)
                    source = at.call if at.end == "input" else self._calls[at.call].caller or MODEL
                    self._origins[name] = at, source.layer
        return Compared(arrays, (reference.error, port.error))


# Training


def check_training(models: Models, run: Run) -> Check:
    """Compares the losses of some training steps, and the weights after them."""

    def read(run: Run) -> Compared:
        reference, port = models.train(run)
        if reference.error or port.error:
            return Compared({}, (reference.error, port.error))
        arrays = {"losses": (np.array(reference.losses), np.array(port.losses))}
        arrays |= {name: (values, port.weights[name]) for name, values in reference.weights.items()}
        return Compared(arrays, (reference.error, port.error))

    record, trained = _compare(models, read, run, "optimizer.step()"), models.train(run)
    # An optimiser's state belongs to the weights on which it stepped, so it counts only where
    # both have one and the port kept its weights.
    stepped = [side.optimiser_has_stepped for side in models.conditions]
    is_unfair = any(stepped) and (models.correspondence.weights_are_copied or not all(stepped))
    if trained[0].random_calls:
        set_values_aside(record, doubt("random", sides=[models.labels[0]]))
    elif record.verdict == "differs" and is_unfair:
        set_values_aside(record, doubt("used-optimiser"))
    ours, theirs = filter(None, (side.optimiser for side in models.conditions))
    settings = differing_settings(ours, theirs, "the optimiser")
    causes = [
        remark("optimiser-setting", name=name, left=a, right=b) for name, (a, b) in settings.items()
    ]
    return Check(record, {"losses": [list(map(float, each.losses)) for each in trained]}, causes)
