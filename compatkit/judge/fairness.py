"""Reruns a case whose first run says more about how we set it up than about the frameworks."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Generator
from typing import NamedTuple

from ..core.case import Case
from ..core.messages import PRINTED, Setup
from ..core.observation import Observation
from ..core.tensors import leaves
from ..views import wording
from ..views.reasons import sentence
from ..worker.inputs import array_inputs, with_arrays
from . import errors, training

_MAX_TRIES = 16


class Ask(NamedTuple):
    """A run that the judge wants. The answer has an observation for each of the case's targets."""

    case: Case
    setup: Setup


Seen = list[Observation]


def fair_run(case: Case, seen: Seen) -> Generator[Ask, Seen, tuple[Case, Setup, Seen]]:
    setup: Setup = {}
    if case.inputs and (seen[0].error or seen[0].as_arrays) and array_inputs(case.inputs):
        case, seen = yield from _arrays(case, seen)
    if case.grad and (outputs := _outputs(case, seen)) is not None:
        setup["outputs"] = outputs
        seen = yield Ask(case, setup)
    if case.grad and any(each.marked for each in seen):
        seen = yield from _marks(case, setup, seen)
    if own := _started_apart(seen):
        setup["own_weights"] = own
        seen = yield Ask(case, setup)
    if case.language == "python" and seen[0].error:
        seen = yield from _stops(case, setup, seen)
    elif case.language == "python" and all(each.result for each in seen) and _says_little(seen[0]):
        setup["dropped"] = True
        seen = yield Ask(case, setup)
    return case, setup, seen


def _says_little(seen: Observation) -> bool:
    """Whether the run gave only words and numbers, which may have nothing to do with its work."""
    if seen.variables is not None and not seen.computed:
        return bool(seen.output and seen.touched)
    if not (seen.result and seen.may_drop) or seen.files:
        return False
    if seen.has_value and seen.result["kind"] not in ("int", "bool", "str"):
        return False
    printed = seen.output.get("values", []) if seen.output else []
    gradients = [*seen.grads.values(), *(each["grad"] for each in seen.weights.values())]
    shown = (leaf for node in (*printed, *gradients) for _, leaf in leaves(node, ""))
    return bool(seen.output or seen.has_value) and all(leaf["kind"] != "tensor" for leaf in shown)


def _arrays(case: Case, seen: Seen) -> Generator[Ask, Seen, tuple[Case, Seen]]:
    """An array arrives as a tensor. If the code uses it as an array, it stays one."""
    assert case.inputs
    names, used = array_inputs(case.inputs), seen[0].as_arrays
    subsets = (
        each for size in range(len(names)) for each in itertools.combinations(names, size + 1)
    )
    tries = itertools.chain([tuple(used)] if used else [], subsets)
    for chosen in dict.fromkeys(itertools.islice(tries, _MAX_TRIES)):
        changed = case.replace(inputs=with_arrays(case.inputs, chosen))
        (reference,) = yield Ask(changed.replace(targets=case.targets[:1], grad=False), {})
        # Code that is wrong for a tensor may be right for an array, and then leave torch out.
        by_numpy = used or (seen[0].error and seen[0].error.get("by") == "other")
        if reference.result and not reference.as_arrays and (reference.touched or by_numpy):
            remark = sentence("as-arrays", {"names": wording.join(chosen)})
            changed = changed.replace(remarks=(*case.remarks, remark))
            return changed, (yield Ask(changed, {}))
    return case, seen


def _outputs(case: Case, seen: Seen) -> list[str] | None:
    """A hand-written side has variables of its own. Only what is compared may be differentiated."""
    returned = [each for each in seen if each.result]
    if not (seen[0].result and any(map(case.is_hand_written, case.targets))):
        return None
    if all(each.variables is None for each in returned):
        orders = {tuple(p for p, _ in leaves(each.result, "")) for each in seen if each.result}
        return [] if len(orders) > 1 else None
    if any(each.has_value for each in returned):
        return []
    names = (name for name in seen[0].variables or () if not name.endswith(".grad"))
    shared = [name for name in names if all(name in (each.variables or ()) for each in returned)]
    return shared + [PRINTED] * bool(seen[0].output)


def _marks(case: Case, setup: Setup, seen: Seen) -> Generator[Ask, Seen, Seen]:
    """`grad=True` marks the inputs as it meets them, which must not break the code."""
    given = case.inputs["values"] if case.inputs else {}
    # A port that runs backward() and forgets to mark its leaves must not have that done for it.
    own = (each for each in seen if each.own_leaves or (each.own_backward and seen[0].own_leaves))
    ours, kept = seen[0].marked, seen[0].grads.keys()
    if any(set(each.marked).difference(given) for each in own):
        setup["marks"] = "given"
        seen = yield Ask(case, setup)
    elif any(set(each.marked).difference(given, ours) & kept for each in seen):
        # A mark of ours hides a port's own, in the next statement. If it has any, it has said all.
        again = yield Ask(case, {**setup, "marks": "given"})
        if all(each.own_leaves for each in again):
            setup["marks"], seen = "given", again
        else:
            for each, bare in zip(seen, again):
                each.marked = [n for n in each.marked if n in given or n not in bare.grads]
    if not any(each.error for each in seen) or not any(each.marked for each in seen):
        return seen
    marked = [name for each in seen for name in each.marked]
    for setup["marks"] in ("inner", "none"):
        seen = yield Ask(case, setup)
        if not any(each.error for each in seen):
            break
    if setup["marks"] == "none":
        seen[0] = dataclasses.replace(seen[0], untracked=list(dict.fromkeys(marked)))
    return seen


def _started_apart(seen: Seen) -> list[str]:
    """The weights that one side's code initialises, and another leaves to its default."""
    return sorted(
        {
            key
            for candidate in (seen[1:] if seen[0].weights else ())
            for key, pair in training.paired(seen[0], candidate)[0].items()
            if {weight.get("start") for weight in pair} == {"own", "shared"}
        }
    )


def _stops(case: Case, setup: Setup, seen: Seen) -> Generator[Ask, Seen, Seen]:
    """Where two sides raise, finds out in which iteration, and in whose call."""
    first = seen[0].error
    assert first
    same_code = (case.code_for(each) == case.code_for(case.targets[0]) for each in case.targets[1:])
    if not any(
        each.error and errors.needs_a_closer_look(first, each.error, same and not each.code)
        for each, same in zip(seen[1:], same_code)
    ):
        return seen
    places = [place for each in seen if each.error for place in each.error.get("stack", ())]
    again = yield Ask(case, {**setup, "watch": places})
    for before, now in zip(seen, again):
        if before.error and now.error and now.error["stack"] == before.error["stack"]:
            before.error.update({"visits": now.error["visits"], "by": now.error["by"]})
            if "call" in now.error:
                before.error["call"] = now.error["call"]
        elif before.error:
            before.error["vague"] = "not at one place in every run"
    return seen
