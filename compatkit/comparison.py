"""`compare`, and the Comparison that it returns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .core.observation import Observation
from .core.record import Record
from .core.targets import DEFAULT, Targets
from .judge.verdicts import paddle_differs_from_torch
from .preparing.make import make_case
from .preparing.sources import Code
from .running.runner import run
from .views import export
from .views.blocks import Block
from .views.picture import Picture, picture
from .views.report import ExportsTests, VerdictReport

if TYPE_CHECKING:
    from .fix.port import Fix

_SLICES = (
    "to step through a large tensor and read exact values, give the comparison a name, "
    "with %%compare -o r or r = ck.compare(…), and then run ck.slices(r)"
)


class Comparison(VerdictReport, ExportsTests, Record):
    """What each target did with a snippet, and the verdict. Displays as the side-by-side view."""

    def _picture(self) -> Picture:
        return self._advised(picture(self))

    def _advised(self, shown: Picture) -> Picture:
        """Adds what is known of the cause, and how to ask for a fix."""
        if paddle_differs_from_torch(self) and not self.case.sides:
            from .knowledge.matching import possible_cause

            if cause := possible_cause(self):
                shown.findings.insert(0, ("possible cause", cause))
            words = "looks for Paddle code that matches, and verifies it by running"
            shown.small_print.append(("fix", f".fix() or --fix {words}"))
        return shown

    def blocks(self) -> Iterable[Block]:
        shown = self._picture()
        if any(row.drawn and not row.drawn.is_list for row in shown.rows):
            shown.small_print.append(("slices", _SLICES))
        return shown.blocks()

    __iter__ = None  # indexing picks a side; it does not make this a sequence

    def __getitem__(self, target: str | int) -> Observation:
        """One side's Observation, by label or position: `r["paddle"].value`."""
        if isinstance(target, int):
            return self.observations[target]
        by_label = {seen.target: seen for seen in self.observations}
        if target not in by_label:
            raise KeyError(f"no target {target!r} here; there are {', '.join(by_label)}")
        return by_label[target]

    def _what_differs(self) -> list[str]:
        return self.aspects

    def _notes_found(self) -> list[str]:
        return self.notes

    def _in_a_failure(self) -> str:
        return f"{self.code.strip()}\n\n{self}"

    def fix(self, partial: bool = False) -> Fix | None:
        """Paddle code that has been run and matches the reference, or None if none was found.

        With `partial`, the best port so far in place of None, with `.remaining`.
        """
        from .fix import porter

        return porter.fix(self, partial=partial)

    def to_script(self, target: str | int | None = None) -> str:
        """A script that needs no compatkit: for one side, or one that runs and prints them all."""
        if target is None:
            return export.script(self)
        labels = [seen.target for seen in self.observations]
        return export.side_script(self, labels.index(self[target].target))

    def to_pytest(self) -> str:
        """A test that passes for as long as the verdict stays what it is now."""
        return export.pytest_test(self)

    def _cases_to_test(self) -> Iterable[Record]:
        return [self]

    def to_markdown(self) -> str:
        """A bug report, with versions and a script for each side."""
        return export.bug_report(self)


def compare(
    code: Code,
    targets: Targets = DEFAULT,
    paddle: Code | None = None,
    numpy: Code | None = None,
    inputs: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad: bool = False,
    strict: bool = False,
    timeout: float = 20,
    tf32: bool = False,
    path: str | os.PathLike[str] | None = None,
    cuda_as_cpu: bool = False,
    distribution: bool = False,
    args: Sequence[object] = (),
) -> Comparison:
    """Runs `code` on each target in a clean process, and compares the rest with the first.

    Args:
        code: A few lines of torch. `torch` and `np` are bound. The result is the last
            expression or, without one, the public variables. A `Path` is read, as a script or
            a notebook.
        targets: Two or more of torch, paddle, paddle:static, paddle:to_static, paddle:compat,
            paddle:convert and numpy, each with an optional @gpu, or `Target`s.
        paddle: Code that `paddle` and its two static routes run instead.
        numpy: Code for the `numpy` target, which it adds.
        inputs: Arrays, tensors and plain values, by the names that the code uses.
        rtol, atol: Replace the per-dtype tolerances for floats. Both 0 asks for exact.
        grad: Also compare gradients.
        strict: Let notes count as differences.
        timeout: Seconds after which a side counts as hanging.
        tf32: Allow TF32 arithmetic on a GPU.
        path: The file that text given as `code` came from, for `__file__` and its imports.
        cuda_as_cpu: On a CPU target, run on the CPU what the code puts on a GPU.
        distribution: Let each side draw its own random numbers and weights, and test whether the
            result's elements come from one distribution.
        args: A script's arguments, for `sys.argv`.
    """
    case = make_case(
        code, targets, paddle, numpy, inputs, rtol, atol, grad, strict, timeout, tf32,
        path=path, cuda_as_cpu=cuda_as_cpu, distribution=distribution, args=args,
    )  # fmt: skip
    return Comparison.of(run(case))


def assert_same(code: str | bytes, *args: Any, **options: Any) -> Comparison:
    """`compare`, but raises AssertionError unless the verdict is `same`. For test suites."""
    __tracebackhide__ = True
    return compare(code, *args, **options).expect()
