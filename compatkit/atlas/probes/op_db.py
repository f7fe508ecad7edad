"""Reads PyTorch's own test inputs, `op_db`, as plain data. It runs in a process of its own."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import re
import sys
import unittest
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from ...calls.probes.writing import Unwritable, dtype_name
from . import module_db
from .forms import Guess, guesses
from .messages import Catalog, Entry, PlainSample, Samples
from .writing import REJECTED, SampleWriter, alike, collect, function_of, method_of, seed, shuffled

_USED = (
    "name", "variant_test_name", "aliases", "op", "supported_dtypes", "sample_inputs_func",
    "error_inputs_func", "supports_autograd",
)  # fmt: skip
_SEED = 42
"""The one that op_db's `wrapper_set_seed` uses, so that a random op can be reproduced."""
_FRESH = torch.Generator().manual_seed(_SEED).get_state()
_MOST_VARIED, _MOST_RANDOM, _MOST_IN_OTHER_FORMS = 6, 3, 8
"""Of each entry and dtype: the samples that get variants, the random ones, and those that are also
called in other ways."""
_VARIED_ALIASES = 2
_NONE: Samples = {"samples": [], "total": 0, "left_out": {}}
_NOT_REPRODUCED = "its snippet does not reproduce torch's own result"


def _zeroed(make: Any) -> Any:
    """A factory of uninitialised tensors, made to give zeros."""

    def zeroed(*args: Any, **kwargs: Any) -> Any:
        tensor = make(*args, **kwargs)
        if tensor.layout is torch.strided and not tensor.is_meta:
            tensor.untyped_storage().fill_(0)
        return tensor

    return zeroed


@functools.cache
def _entries() -> dict[str, list[Any]]:
    """Loads op_db, and gives its entries by op. An op has one for each of its variants."""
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


@functools.cache
def _layers_functions() -> dict[str, list[str]]:
    """By op, the functions that have samples from their layer. One may be an alias of its op."""
    ops = {alias: op for op, own in _entries().items() for e in own for alias in _aliases(e)}
    found = collections.defaultdict(list)
    for function in module_db.functions():
        found[function if function in _entries() else ops.get(function, function)].append(function)
    return found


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
    for name in (*module_db.entries(), *_layers_functions()):
        ops.setdefault(name, {"dtypes": ["float32"], "aliases": [], "reason": ""})
    # A renamed field of a sample would otherwise read as 636 ops that have no samples.
    if "add" not in ops or not samples("add", "float32", 1, False)["samples"]:
        raise ValueError("its samples of `add` no longer make a snippet")
    return {"version": str(torch.__version__), "ops": ops}


def _entries_in(op: str, dtype: str) -> list[Any]:
    wanted = getattr(torch, dtype, None)
    return [entry for entry in _entries().get(op, ()) if wanted in entry.supported_dtypes("cpu")]


def _shuffled_inputs(entry: Any, dtype: str) -> list[tuple[int, Any]]:
    """An entry's sample inputs with their positions, in an order that every run repeats."""
    chance = seed(entry.name, entry.variant_test_name, dtype)
    return shuffled(entry.sample_inputs_func(entry, "cpu", getattr(torch, dtype), False), chance)


def _writer(given: Any, rounded: bool = True) -> SampleWriter:
    return SampleWriter((given.input, *given.args), given.kwargs, rounded)


def _name(entry: Any, place: str) -> str:
    return f"{entry.variant_test_name} {place}".strip()


def _is_unspecified(entry: Any) -> bool:
    """Whether the op's values are arbitrary. Before 2.13, op_db does not say."""
    return bool(getattr(entry, "has_nondeterministic_output", "empty" in entry.name))


def _has_drawn() -> bool:
    """Whether random numbers were drawn since the generator was seeded with `_SEED`."""
    return not torch.equal(_FRESH, torch.default_generator.get_state())


def _expected(entry: Any, given: Any) -> tuple[SampleWriter, Any]:
    """Writes a sample input, and gives what op_db's own callable makes of its literals."""
    for rounded in (True, False):  # rounding can leave the op's domain
        writer = _writer(given, rounded)
        torch.default_generator.manual_seed(_SEED)
        with contextlib.suppress(Exception):
            return writer, writer.apply(entry.op)
    raise Unwritable(REJECTED)


class _Written(NamedTuple):
    """A sample input, in the forms that give what op_db's own callable gives."""

    entry: Any
    name: str
    dtype: str
    writer: SampleWriter
    forms: dict[str, str]
    is_random: bool

    @classmethod
    def of(cls, entry: Any, at: int, given: Any, dtype: str, spelling: str) -> _Written:
        """`spelling` is the op's name, or an alias. Raises Unwritable if no form will do."""
        writer, expected = _expected(entry, given)
        forms, is_random = {}, _is_unspecified(entry)
        for form, code in writer.forms(spelling).items():
            torch.default_generator.manual_seed(_SEED)
            with contextlib.suppress(Exception):
                if alike(expected, writer.evaluate(code), values=not _is_unspecified(entry)):
                    forms[form] = code
                    is_random = is_random or _has_drawn()
        if not forms:
            raise Unwritable(_NOT_REPRODUCED)
        return cls(entry, _name(entry, f"#{at}"), dtype, writer, forms, is_random)

    @property
    def sizes(self) -> list[int]:
        return [each.values.size for each in self.writer.values.values()]

    @property
    def pattern(self) -> str:
        """Its code and shapes, without their numbers."""
        shapes = [each.values.shape for each in self.writer.values.values()]
        return re.sub(r"-?\d+", "0", str([self.forms, shapes]))

    def sample(self, varied: bool, grad: bool) -> PlainSample:
        is_tracked = grad and varied and self.entry.supports_autograd
        tracked = self.writer.differentiable(next(iter(self.forms.values()))) if is_tracked else []
        plain = self.writer.sample(self.entry.name, self.name, self.forms, self.dtype, tracked)
        return {**plain, "random": self.is_random, "varied": varied}

    def in_other_forms(self, spelling: str) -> Iterator[PlainSample]:
        """The sample in those of the forms that op_db lacks which torch takes."""
        writer, tried = self.writer, set(self.forms.values())
        for alternatives in guesses(writer, self.forms, spelling, self.dtype):
            guess = next((each for each in alternatives if _takes(writer, each)), None)
            if not guess:
                continue
            if (guess.changed or guess.code not in tried) and (self.is_random or not _has_drawn()):
                forms = {guess.form: guess.code}
                plain = writer.sample(
                    self.entry.name, self.name, forms, self.dtype, (), guess.changed
                )
                plain["random"] = _has_drawn()
                yield {**plain, "apis": {guess.form: guess.api}} if guess.api else plain
            tried.add(guess.code)


def _takes(writer: SampleWriter, guess: Guess) -> bool:
    torch.default_generator.manual_seed(_SEED)
    try:
        writer.evaluate(guess.code, writer.build(guess.changed))
    except Exception:
        return False
    return True


def _samples_of(entry: Any, dtype: str, limit: int | None, grad: bool) -> Samples:
    try:
        inputs = _shuffled_inputs(entry, dtype)
    except Exception as error:
        return {**_NONE, "left_out": {f"op_db cannot make its samples ({type(error).__name__})": 1}}
    most_varied = min(max(limit // 3, 1), _MOST_VARIED) if limit else _MOST_VARIED

    def write(at: int, given: Any, before: list[PlainSample]) -> list[PlainSample]:
        written = _Written.of(entry, at, given, dtype, entry.name)
        if written.is_random and sum(each["random"] for each in before) == _MOST_RANDOM:
            raise Unwritable(f"it is random, and {_MOST_RANDOM} such samples are enough")
        can_vary = max(written.sizes, default=0) > 1 and not written.is_random
        varied = can_vary and sum(each["varied"] for each in before) < most_varied
        return [written.sample(varied, grad)]

    return collect(inputs, write, limit)


def _together(parts: Iterable[Samples]) -> Samples:
    found: list[PlainSample] = []
    total, left_out = 0, collections.Counter[str]()
    for part in parts:
        found += part["samples"]
        total += part["total"]
        left_out.update(part["left_out"])
    return {"samples": found, "total": total, "left_out": dict(left_out)}


def samples(op: str, dtype: str, limit: int | None, grad: bool) -> Samples:
    """An op's samples in one dtype, at most `limit` for each of its entries in op_db."""
    parts = [_samples_of(each, dtype, limit, grad) for each in _entries_in(op, dtype)]
    if dtype == "float32" and op in module_db.entries():
        parts.append(module_db.samples(op, limit, grad))
    for function in _layers_functions().get(op, ()) if dtype == "float32" else ():
        found = module_db.function_samples(function, limit, grad)
        alias = "" if function == op else function
        own: list[PlainSample] = [{**each, "op": op, "alias": alias} for each in found["samples"]]
        parts.append({**found, "samples": own})
    return _together(parts)


def _aliases(entry: Any) -> list[str]:
    """The op's other names. Paddle may have another function under each, or none."""
    names = [alias.name.removeprefix("torch.") for alias in entry.aliases]
    bare = entry.name.removeprefix("nn.functional.")
    if bare not in _entries() and (function_of(bare) or method_of(bare)):
        names.append(bare)
    return list(dict.fromkeys(names))


def _distinct(entry: Any, inputs: list[Any], dtype: str, spelling: str) -> Iterator[_Written]:
    """The ordinary samples among `inputs`, one of each pattern."""
    patterns = set()
    for at, given in inputs:
        try:
            written = _Written.of(entry, at, given, dtype, spelling)
        except Unwritable:
            continue
        is_ordinary = all(written.sizes) and max(written.sizes, default=2) > 1
        if is_ordinary and written.pattern not in patterns:
            patterns.add(written.pattern)
            yield written


def _other_spellings_of(
    entry: Any, dtype: str, limit: int | None, grad: bool
) -> Iterator[PlainSample]:
    try:
        inputs = _shuffled_inputs(entry, dtype)[:limit]
    except Exception:  # `samples` has said so
        return
    most = max(limit // 5, 1) if limit else _MOST_IN_OTHER_FORMS
    for written in itertools.islice(_distinct(entry, inputs, dtype, entry.name), most):
        yield from written.in_other_forms(entry.name)
    for alias in _aliases(entry):
        for at, written in enumerate(
            itertools.islice(_distinct(entry, inputs, dtype, alias), most)
        ):
            made = [
                written.sample(at < _VARIED_ALIASES and not written.is_random, grad),
                *written.in_other_forms(alias),
            ]
            for each in made:
                yield {**each, "alias": alias}


def other_spellings(op: str, dtype: str, limit: int | None, grad: bool) -> Samples:
    """Some of the op's samples under its aliases, and in the forms that op_db lacks."""
    entries = [entry for entry in _entries_in(op, dtype) if not _is_unspecified(entry)]
    found = [each for entry in entries for each in _other_spellings_of(entry, dtype, limit, grad)]
    return {**_NONE, "samples": found}


def _rejects(writer: SampleWriter, code: str, expected: Any) -> bool:
    """Whether the code raises the error that op_db expects."""
    try:
        writer.evaluate(code)
    except Exception as error:
        pattern = expected.error_regex or ""
        return isinstance(error, expected.error_type) and bool(re.search(pattern, str(error)))
    return False


def _invalid_sample(entry: Any, at: int, expected: Any) -> PlainSample:
    writer = _writer(expected.sample_input)
    forms = writer.forms(entry.name)
    forms = {form: code for form, code in forms.items() if _rejects(writer, code, expected)}
    if not forms:
        raise Unwritable(_NOT_REPRODUCED)
    dtype = next((each.dtype for each in writer.values.values()), "float32")
    return {
        **writer.sample(entry.name, _name(entry, f"error #{at}"), forms, dtype),
        "invalid": True,
    }


def _errors_of(entry: Any) -> Samples:
    seed(entry.name, entry.variant_test_name)
    try:
        inputs = list(entry.error_inputs_func(entry, "cpu")) if entry.error_inputs_func else []
    except Exception as error:
        why = f"op_db cannot make its error inputs ({type(error).__name__})"
        return {**_NONE, "left_out": {why: 1}}
    return collect(list(enumerate(inputs)), lambda at, each, _: [_invalid_sample(entry, at, each)])


def errors(op: str) -> Samples:
    """As `samples`, for the inputs that torch must reject."""
    return _together(map(_errors_of, _entries().get(op, ())))
