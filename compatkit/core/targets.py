"""Where a snippet runs: `framework[:route][@device]`, optionally in another interpreter."""

from __future__ import annotations

import difflib
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass

from .errors import UsageError

NAMES = (
    "torch", "paddle", "paddle:static", "paddle:to_static", "paddle:compat", "paddle:convert",
    "numpy",
)  # fmt: skip
DEFAULT = ("torch", "paddle")
_Path = str | os.PathLike[str]


def _parse_spec(spec: str) -> tuple[str, str, str]:
    """The framework, route and device in text such as `paddle:static@gpu`."""
    kind, at, device = spec.strip().lower().partition("@")
    if kind not in NAMES:
        close = difflib.get_close_matches(kind, NAMES, 1)
        raise UsageError(
            f"unknown target {spec!r}. {f'Did you mean {close[0]!r}? ' if close else ''}"
            f"Valid targets: {', '.join(NAMES)}; add @gpu or @gpu:1 for a GPU."
        )
    device = device.replace("cuda", "gpu") if at else "cpu"
    if not re.fullmatch(r"cpu|gpu(:\d+)?", device):
        raise UsageError(f"unknown device in {spec!r}. Valid devices: cpu, gpu, cuda, gpu:1.")
    if kind == "numpy" and device != "cpu":
        raise UsageError("numpy runs on the CPU only")
    framework, _, route = kind.partition(":")
    return framework, route, device


@dataclass(frozen=True, init=False, repr=False)
class Target:
    """A framework, with the route, device and interpreter on which it runs.

    Write `Target("paddle@gpu", python="/env/bin/python")`, or just `paddle@gpu=/env/bin/python`.
    `name` replaces the label that pictures show. For C++, `include` puts one or more folders of
    headers ahead of the wheel's.
    """

    framework: str
    route: str
    device: str
    python: str | None
    name: str | None
    include: tuple[str, ...]

    def __init__(
        self,
        spec: str,
        python: _Path | None = None,
        name: str | None = None,
        include: _Path | Iterable[_Path] | None = None,
    ) -> None:
        if not isinstance(spec, str):
            raise UsageError(f"a target is text such as 'paddle@gpu', not {spec!r}")
        if not isinstance(name, str | None):
            raise UsageError(f"a target's name is text, not {name!r}")
        spec, _, interpreter = spec.partition("=")
        framework, route, device = _parse_spec(spec)
        path = os.path.expanduser(python or interpreter.strip())
        # Not resolved: a virtual environment's python is a link out of the environment.
        found = os.path.abspath(shutil.which(path) or path) if path else None
        fields = dict(framework=framework, route=route, device=device, python=found, name=name)
        folders = [include] if isinstance(include, str | os.PathLike) else include or ()
        headers = tuple(os.path.abspath(os.path.expanduser(each)) for each in folders)
        self.__dict__.update(fields, include=headers)

    @property
    def spec(self) -> str:
        """The framework, route and device as text, such as `paddle:static@gpu`."""
        route = f":{self.route}" if self.route else ""
        return f"{self.framework}{route}{'' if self.device == 'cpu' else '@' + self.device}"

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def is_a_graph(self) -> bool:
        """Whether it records the code as a static graph, and runs that."""
        return self.route in ("static", "to_static")

    @property
    def takes_a_port(self) -> bool:
        """Whether it can run Paddle's own text. The compat and convert routes take torch's."""
        return not self.route or self.is_a_graph

    def on(self, device: str) -> Target:
        """The same target on another device."""
        return Target(
            f"{self.spec.partition('@')[0]}@{device}", self.python, self.name, self.include
        )

    def __str__(self) -> str:
        if self.name or not self.python:
            return self.name or self.spec
        folders = [p for p in self.python.split(os.sep)[:-1] if p not in ("bin", "Scripts")]
        return f"{self.spec} ({folders[-1] or self.python})"

    def __repr__(self) -> str:
        given = {"python": self.python, "name": self.name, "include": [*self.include]}
        extra = "".join(f", {key}={value!r}" for key, value in given.items() if value)
        return f"Target({self.spec!r}{extra})"


Targets = str | Iterable[str | Target]


def parse_targets(targets: Targets) -> tuple[Target, ...]:
    """Two or more targets from a list, or from text with commas or spaces between them."""
    if isinstance(targets, str):
        targets = targets.replace(",", " ").split()
    elif isinstance(targets, Target):
        targets = [targets]
    parsed = tuple(each if isinstance(each, Target) else Target(each) for each in targets)
    if len(parsed) < 2:
        raise UsageError("give two or more targets; the first is the reference")
    return parsed


def labels(targets: Iterable[Target]) -> list[str]:
    """A distinct label for each target."""
    names = [str(target) for target in targets]
    return [
        f"{name} #{names[:at].count(name) + 1}" if name in names[:at] else name
        for at, name in enumerate(names)
    ]
