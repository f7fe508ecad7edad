"""A sample of an op, and the trials that are made from it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..calls.call import Call
from ..calls.operand import Operand
from ..core.case import Case
from ..core.record import Record
from ..judge.single_call import review
from ..knowledge.renames import REMARK
from ..views.reasons import worded
from .probes.messages import PlainSample

_VARIANTS = ("offset", "strided", "nan", "inf", "grad")
"""Those of `calls.varying.VARIANTS` that the atlas tries. op_db has other values and sizes."""


@dataclass(frozen=True)
class Sample:
    """Some tensors, and one call of an op on them, in each of its forms."""

    op: str
    name: str
    """Its place in op_db, such as "#3" or "bilinear #3"."""
    dtype: str
    tensors: dict[str, Operand]
    forms: dict[str, str]
    """The snippet's last lines, by form, such as function, method or operator."""
    apis: dict[str, str] = field(default_factory=dict)
    """By form, the name that the call uses, if that is not the op's."""
    alias: str = ""
    """Another name of the op, under which it is called."""
    when: str = ""
    """What sets it apart from the op's other samples, in the words of a finding."""
    distribution: bool = False
    """Whether to compare the distribution of its result."""
    random: bool = False
    invalid: bool = False
    """Whether torch rejects it."""
    varied: bool = False
    """Whether it is also tried on views, with NaN and under autograd."""
    rewritten: bool = False
    """Whether its call was rewritten to get past a name or keyword that a candidate lacks."""
    side: str = ""
    """Its one form under Paddle's names, if it needs them."""

    @classmethod
    def of(cls, plain: PlainSample) -> Sample:
        """From what the reader of op_db has sent."""
        tensors = {name: Operand.of(each) for name, each in plain["tensors"].items()}
        fields: dict[str, Any] = {**plain, "tensors": tensors}
        return cls(**fields)

    def replace(self, **changes: Any) -> Sample:
        return dataclasses.replace(self, **changes)

    @property
    def is_drawn(self) -> bool:
        """Whether its result depends on random numbers."""
        return self.random or self.distribution

    @property
    def first_form(self) -> str:
        return next(iter(self.forms))

    def api(self, form: str) -> str:
        """The name under torch that one form calls."""
        return self.apis.get(form, self.op)

    def trial(self, form: str) -> Trial:
        """The sample as it is, in one form."""
        call = Call(self.forms[form], self.tensors, self.op, self.side)
        return Trial(self, form, "error" if self.invalid else "plain", call)

    def plain_trials(self) -> list[Trial]:
        """The sample as it is, in each form."""
        return [self.trial(form) for form in self.forms]

    def varied_trials(self) -> list[Trial]:
        """Its variants, which only the first form gets."""
        if not self.varied:
            return []
        variants = self.trial(self.first_form).call.variants(_VARIANTS)
        return [Trial(self, self.first_form, name, call) for name, call in variants]

    def trials(self) -> list[Trial]:
        return self.plain_trials() + self.varied_trials()


@dataclass(frozen=True)
class Trial:
    """One sample, in one form and one variant: what a case is written from."""

    sample: Sample
    form: str
    variant: str
    """"plain", "error", or a name in `calls.varying.VARIANTS`."""
    call: Call

    @property
    def api(self) -> str:
        return self.sample.api(self.form)

    @property
    def is_baseline(self) -> bool:
        """Whether it is the sample as it is, in its first form."""
        return self.variant == "plain" and self.form == self.sample.first_form

    @property
    def odd_shape(self) -> str:
        """Words for an empty or a 0-d input. Empty if the shapes are ordinary."""
        arrays = [operand.values for operand in self.call.tensors.values()]
        if any(not values.size for values in arrays):
            return "on an empty tensor"
        return "on a 0-d tensor" if arrays and not arrays[0].ndim else ""

    def case(self, template: Case, packed: bool = False) -> Case:
        """The call's case, with the labels that place it in the atlas. See `Call.case`."""
        sample = self.sample
        labels = {
            "op": sample.op, "dtype": sample.dtype, "form": self.form, "variant": self.variant,
            "sample": sample.name, "api": self.api,
        }  # fmt: skip
        if sample.alias:
            labels["alias"] = sample.alias
        if sample.rewritten:
            labels["respelt"] = "yes"
        remarks = (REMARK,) if sample.side else ()
        return self.call.case(
            template, packed, labels=labels, distribution=sample.distribution, remarks=remarks
        )

    def review(self, record: Record) -> None:
        """Has the judge withdraw those of the record's differences that are no fault of the op."""
        review(record, self.call, self.sample.random, is_own_sample=self.form == "own")
        worded(record)

    def with_fixed_weights(self) -> Trial:
        """The trial with constant weights, as outside compatkit each side would draw its own."""

        def fixed(code: str, library: str) -> str:
            fill = (
                f"for weight in layer.parameters():\n    {library}.nn.init.constant_(weight, 0.5)"
            )
            return re.sub(r"(?m)^layer = .*", rf"\g<0>\n{fill}", code, count=1)

        call = self.call
        call = call.replace(code=fixed(call.code, "torch"), side=fixed(call.side, "paddle"))
        return dataclasses.replace(self, call=call)

    def smaller(self, thorough: bool) -> Iterator[Trial]:
        """The trial on fewer numbers. See `Call.smaller`."""
        for call in self.call.smaller(thorough):
            if self.variant == "strided":  # a single row is contiguous even when transposed
                _, call = next(call.variants(["strided"]))
            yield dataclasses.replace(self, call=call)


Tried = tuple[Trial, Record]
"""A trial, and what came of it."""
