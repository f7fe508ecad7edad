"""Reads PyTorch's own test inputs, `op_db`, as plain data. It runs in a process of its own."""

from __future__ import annotations

import collections
import functools
import gc
import re
import sys
import unittest
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from . import module_db, op_db_forms
from .op_db_calls import Call, Unwritable, alike, dtype_name, function_of, method_of, seed
from .op_db_messages import Catalog, Entry, PlainSample, Samples

_USED = (
    "name", "variant_test_name", "aliases", "op", "supported_dtypes", "sample_inputs_func",
    "error_inputs_func", "supports_autograd",
)  # fmt: skip
_SEED = 42
"""The one that op_db's `wrapper_set_seed` uses, so that a random op can be reproduced."""
_FRESH = torch.Generator().manual_seed(_SEED).get_state()
_VARIED, _RANDOM = 6, 3
"""Of each entry and dtype: the samples that get variants, and the random ones that are kept."""
_NONE: Samples = {"samples": [], "total": 0, "left_out": {}}
_FORMED = 8
"""Of each entry and dtype, the samples that are also called in other ways."""
_ELSEWHERE = "its snippet does not reproduce torch's own result"


def _zeroed(make: Any) -> Any:
    def zeroed(*args: Any, **kwargs: Any) -> Any:
        tensor = make(*args, **kwargs)
        if tensor.layout is torch.strided and not tensor.is_meta:
            tensor.untyped_storage().fill_(0)
        return tensor

    return zeroed


@functools.cache
def _entries() -> dict[str, list[Any]]:
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    torch.set_num_threads(1)
    # op_db imports expecttest, only for a base class of the tests that we never run.
    sys.modules.setdefault("expecttest", unittest)
    from torch.testing._internal.common_methods_invocations import op_db

    gc.freeze()  # it lives as long as this process
    # Uninitialised memory, written out, would make a snippet differ from run to run.
    for owner, name in ((torch, "empty"), (torch, "empty_like"), (torch.Tensor, "new_empty")):
        setattr(owner, name, _zeroed(getattr(owner, name)))
    by_name = collections.defaultdict(list)
    for entry in op_db:
        if lacking := [name for name in _USED if not hasattr(entry, name)]:
            raise AttributeError(f"its entries have no {lacking[0]}")
        by_name[entry.name].append(entry)
    return by_name


def catalog() -> Catalog:
    """Every op with its dtypes and aliases, and the reason if it cannot be compared at all."""
    ops: dict[str, Entry] = {}
    for name, entries in _entries().items():
        dtypes = {dtype_name(each) for entry in entries for each in entry.supported_dtypes("cpu")}
        aliases = {alias.name.removeprefix("torch.") for e in entries for alias in e.aliases}
        reason = ""
        if re.match(r"_[a-z]|torch\.", name):
            reason = "it is private to torch"
        elif not function_of(name) and not method_of(name):
            reason = "torch has no public function or method of this name"
        ops[name] = {"dtypes": sorted(dtypes), "aliases": sorted(aliases), "reason": reason}
    for name in module_db.entries():
        ops[name] = {"dtypes": ["float32"], "aliases": [], "reason": ""}
    # A renamed field of a sample would otherwise read as 636 ops that have no samples.
    if "add" not in ops or not samples("add", "float32", 1, False)["samples"]:
        raise ValueError("its samples of `add` no longer make a snippet")
    return {"version": str(torch.__version__), "ops": ops}


def _plain(entry: Any, call: Call, calls: dict[str, str], name: str, *rest: Any) -> PlainSample:
    return call.plain(entry.name, f"{entry.variant_test_name} {name}".strip(), calls, *rest)


def _is_unspecified(entry: Any) -> bool:
    """Whether the op's values are arbitrary. Before 2.13, op_db does not say."""
    return bool(getattr(entry, "has_nondeterministic_output", "empty" in entry.name))


def _reproduced(entry: Any, sample: Any, name: str) -> tuple[Call, dict[str, str], bool]:
    """The spellings that give what op_db's callable gives, and whether that is random."""
    generator = torch.default_generator
    for rounded in (True, False):  # rounding can leave the op's domain
        call = Call(sample, rounded)
        try:
            generator.manual_seed(_SEED)
            expected = call.by_op_db(entry)
            break
        except Exception:
            continue
    else:
        raise Unwritable("torch rejects it once its tensors are literals")
    calls, is_random = {}, _is_unspecified(entry)
    for form, text in call.spellings(name).items():
        generator.manual_seed(_SEED)
        try:
            if alike(expected, call.evaluate(text), not _is_unspecified(entry)):
                calls[form] = text
                is_random |= not torch.equal(_FRESH, generator.get_state())
        except Exception:
            continue
    if not calls:
        raise Unwritable(_ELSEWHERE)
    return call, calls, is_random


def samples(op: str, dtype: str, limit: int | None, grad: bool) -> Samples:
    """An op's samples in one dtype, at most `limit` for each of its entries in op_db."""
    if op not in _entries():
        is_wanted = dtype == "float32" and op in module_db.entries()
        return module_db.samples(op, limit, grad) if is_wanted else _NONE
    found: list[PlainSample] = []
    most_varied = min(max(limit // 3, 1), _VARIED) if limit else _VARIED
    total, left_out = 0, collections.Counter[str]()
    for entry in _entries()[op]:
        if getattr(torch, dtype, None) not in entry.supported_dtypes("cpu"):
            continue
        chance = seed(op, entry.variant_test_name, dtype)
        try:
            given = list(entry.sample_inputs_func(entry, "cpu", getattr(torch, dtype), False))
        except Exception as error:
            left_out[f"op_db cannot make its samples ({type(error).__name__})"] += 1
            continue
        total += len(given)
        kept: dict[int, PlainSample] = {}
        varied = drawn = 0
        for tried, at in enumerate(chance.sample(range(len(given)), len(given))):
            if len(kept) == limit:
                left_out["it is beyond the number of samples asked for"] += len(given) - tried
                break
            try:
                call, calls, is_random = _reproduced(entry, given[at], op)
                if is_random and (drawn := drawn + 1) > _RANDOM:
                    raise Unwritable(f"it is random, and {_RANDOM} such samples are enough")
            except Unwritable as reason:
                left_out[str(reason)] += 1
                continue
            roomy = any(values.size > 1 for _, values in call.tensors.values())
            vary = roomy and not is_random and (varied := varied + 1) <= most_varied
            wanted = grad and vary and entry.supports_autograd
            leaves = call.differentiable(next(iter(calls.values()))) if wanted else []
            plain = _plain(entry, call, calls, f"#{at}", dtype)
            kept[at] = {**plain, "random": is_random, "varied": vary, "leaves": leaves}
        found += [kept[at] for at in sorted(kept)]
    return {"samples": found, "total": total, "left_out": dict(left_out)}


def _aliases(entry: Any) -> list[str]:
    """Paddle may have another function under each, or none."""
    names = [alias.name.removeprefix("torch.") for alias in entry.aliases]
    bare = entry.name.removeprefix("nn.functional.")
    is_twin = bare not in _entries() and (function_of(bare) or method_of(bare))
    return list(dict.fromkeys([*names, bare] if is_twin else names))


def _in_other_forms(
    entry: Any, call: Call, calls: dict[str, str], name: str, spelling: str, dtype: str
) -> Iterator[PlainSample]:
    tried = set(calls.values())
    for options in op_db_forms.guesses(call, calls, spelling, dtype):
        for form in options:
            torch.default_generator.manual_seed(_SEED)
            try:
                call.evaluate(form.text, call.build(form.tensors))
            except Exception:
                continue
            is_new = form.tensors or form.text not in tried
            tried.add(form.text)
            if is_new and torch.equal(_FRESH, torch.default_generator.get_state()):
                plain = _plain(entry, call, {form.name: form.text}, name, dtype, form.tensors)
                yield {**plain, "apis": {form.name: form.api}} if form.api else plain
            break


def other_spellings(op: str, dtype: str, limit: int | None, grad: bool) -> Samples:
    """Some of the op's samples under its aliases, and in the forms that op_db lacks."""
    found: list[PlainSample] = []
    most = max(limit // 5, 1) if limit else _FORMED
    for entry in _entries().get(op, ()):
        if getattr(torch, dtype) not in entry.supported_dtypes("cpu") or _is_unspecified(entry):
            continue
        chance = seed(op, entry.variant_test_name, dtype)
        try:
            given = list(entry.sample_inputs_func(entry, "cpu", getattr(torch, dtype), False))
        except Exception:  # `samples` has said so
            continue
        order = chance.sample(range(len(given)), len(given))[:limit]
        for spelling in (op, *_aliases(entry)):
            patterns: set[object] = set()
            for at in order:
                try:
                    call, calls, is_random = _reproduced(entry, given[at], spelling)
                except Unwritable:
                    continue
                shapes = [values.shape for _, values in call.tensors.values()]
                pattern = re.sub(r"-?\d+", "0", str([calls, shapes]))
                is_roomy = all(map(all, shapes)) and max(map(np.prod, shapes), default=2) > 1
                if is_random or pattern in patterns or not is_roomy:
                    continue
                patterns.add(pattern)
                made = list(_in_other_forms(entry, call, calls, f"#{at}", spelling, dtype))
                if spelling != op:
                    is_varied = len(patterns) <= 2
                    wanted = grad and is_varied and entry.supports_autograd
                    leaves = call.differentiable(next(iter(calls.values()))) if wanted else []
                    plain = _plain(entry, call, calls, f"#{at}", dtype)
                    made.insert(0, {**plain, "varied": is_varied, "leaves": leaves})
                    made = [{**each, "alias": spelling} for each in made]
                found += made
                if len(patterns) == most:
                    break
    return {**_NONE, "samples": found}


def _rejects(call: Call, text: str, expected: Any) -> bool:
    try:
        call.evaluate(text)
    except Exception as error:
        pattern = expected.error_regex or ""
        return isinstance(error, expected.error_type) and bool(re.search(pattern, str(error)))
    return False


def errors(op: str) -> Samples:
    """As `samples`, for the inputs that torch must reject."""
    found: list[PlainSample] = []
    total, left_out = 0, collections.Counter[str]()
    for entry in _entries().get(op, ()):
        seed(op, entry.variant_test_name)
        try:
            given = list(entry.error_inputs_func(entry, "cpu")) if entry.error_inputs_func else []
        except Exception as error:
            left_out[f"op_db cannot make its error inputs ({type(error).__name__})"] += 1
            continue
        total += len(given)
        for at, expected in enumerate(given):
            try:
                call = Call(expected.sample_input, rounded=True)
                spellings = call.spellings(op).items()
                calls = {form: text for form, text in spellings if _rejects(call, text, expected)}
                if not calls:
                    raise Unwritable(_ELSEWHERE)
            except Unwritable as reason:
                left_out[str(reason)] += 1
                continue
            dtype = next((dtype for dtype, _ in call.tensors.values()), "float32")
            found.append({**_plain(entry, call, calls, f"error #{at}", dtype), "invalid": True})
    return {"samples": found, "total": total, "left_out": dict(left_out)}
