"""Where Paddle only has another name or keyword, writes the call with that, to see what is behind.

Nothing else is mended, so that the values are those which a port by renaming would get.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..core.case import Case
from ..core.targets import Target
from ..running.runner import run

_NAMES = {
    r"ConvTranspose(\d)d$": r"Conv\1DTranspose",
    r"([a-z])(\d)d$": r"\1\2D",
    r"^nn\.RNN": "nn.SimpleRNN",
    r"^optim\.SGD$": "optimizer.Momentum",
    r"^optim\.RMSprop$": "optimizer.RMSProp",
    r"^optim\.lr_scheduler\.ReduceLR": "optimizer.lr.Reduce",
    r"^optim\.lr_scheduler\.(\w+)LR$": r"optimizer.lr.\1Decay",
    r"^optim\.lr_scheduler\.": "optimizer.lr.",
    r"^optim\.Optimizer\.zero_grad": "optimizer.Optimizer.clear_grad",
    r"^nn\.Module\.zero_grad": "nn.Layer.clear_gradients",
    r"^utils\.data\.": "io.",
    r"^distributions\.": "distribution.",
    r"^": "compat.",
}
_KEYWORDS = {
    "eps": "epsilon", "dim": "axis", "bias": "bias_attr", "input": "x", "target": "label",
    "lr": "learning_rate", "nesterov": "use_nesterov", "alpha": "rho",
    "norm_first": "normalize_before", "return_indices": "return_mask",
}  # fmt: skip
_UNNEEDED = ("inplace", "foreach", "fused", "enable_nested_tensor")
"""These change no result, and are left out on both sides."""
_SCHEDULED = re.compile(r"(.*learning_rate=)([^,]+)(.*)\n(scheduler = [\w.]+\()optimizer(.*)")
_SIGNATURES = """\
import inspect, operator
def parameters(name):
    try:
        return list(inspect.signature(operator.attrgetter(name)(torch)).parameters)
    except (AttributeError, TypeError, ValueError):
        return None
[parameters(name) for name in {!r}]"""


def _calls(tree: ast.AST) -> Iterator[tuple[Any, str]]:
    """Each with its name under torch. Any other method is taken for a tensor's."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            found = re.fullmatch(r"torch\.([\w.]+)", ast.unparse(node.func))
            yield node, found[1] if found else f"Tensor.{node.func.attr}"


def _candidates(name: str) -> list[str]:
    others = (re.sub(old, new, name) for old, new in _NAMES.items())
    return list(dict.fromkeys(re.sub(r"^optim\.", "optimizer.", each) for each in (name, *others)))


def _keywords(call: ast.Call, parameters: list[str]) -> dict[str, str]:
    """Each under the name that `parameters` has for it, if any."""
    found = {}
    for name, value in ((str(each.arg), ast.unparse(each.value)) for each in call.keywords):
        if name in parameters:
            found[name] = value
        elif name == "betas":
            found["beta1"], found["beta2"] = value.strip("()[]").split(", ")
        elif name == "bidirectional":
            found["direction"] = repr("bidirect" if value == "True" else "forward")
        elif name == "batch_first" and "time_major" in parameters:
            found["time_major"] = str(value != "True")
        elif (name, value) != ("batch_first", "True"):  # as Paddle's Transformers always are
            found[_KEYWORDS[name] if _KEYWORDS.get(name) in parameters else name] = value
    return found


class Renames:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._parameters: dict[str, list[str] | None] = {}

    def _look_up(self, names: Iterable[str]) -> None:
        wanted = {each for name in names for each in _candidates(name)}
        if new := sorted(wanted - self._parameters.keys()):
            found = run(Case(_SIGNATURES.format(new), (self._target,))).observations[0].value
            self._parameters.update(zip(new, found or [None] * len(new)))

    def _respell(self, call: ast.Call, name: str) -> None:
        known = {n: found for n in _candidates(name) if (found := self._parameters[n])}
        fitting = (n for n, found in known.items() if _keywords(call, found).keys() <= {*found})
        if not (chosen := next(fitting, None)):
            return
        keywords = _keywords(call, known[chosen])
        if re.fullmatch(r"optimizer\.\w+", chosen):
            keywords["parameters"] = ast.unparse(call.args.pop(0))
        if not chosen.startswith("Tensor."):
            call.func = ast.Name(f"paddle.{chosen}")
        call.keywords = [ast.keyword(key, ast.Name(value)) for key, value in keywords.items()]

    def other_name(self, api: str) -> str | None:
        self._look_up([name := api.removeprefix("torch.")])
        found = (each for each in _candidates(name) if self._parameters[each] is not None)
        return next((f"paddle.{each}" for each in found), None)

    def unknown(self, api: str, keywords: set[str]) -> list[str]:
        """The keywords that Paddle's signature does not show. It may take them all the same."""
        if not keywords:
            return []
        self._look_up([name := api.removeprefix("torch.")])
        return sorted(keywords.difference(self._parameters[name] or keywords))

    def behind(self, case: Case) -> Case | None:
        """The case with Paddle's names on Paddle's side. None if there are no others."""
        tree = ast.parse(case.code)
        before = ast.unparse(tree)
        self._look_up(name for _, name in _calls(tree))
        for call, _ in _calls(tree):
            call.keywords = [each for each in call.keywords if each.arg not in _UNNEEDED]
        code = ast.unparse(tree)
        for call, name in list(_calls(tree)):
            self._respell(call, name)
        side = ast.unparse(tree).replace("torch.", "paddle.")
        if side == before.replace("torch.", "paddle."):
            return None
        if found := _SCHEDULED.match(side):  # Paddle's scheduler has the rate, and comes first
            start, rate, end, scheduler, rest = found.groups()
            side = f"{scheduler}{rate}{rest}\n{start}scheduler{end}{side[found.end() :]}"
            side = side.replace("optimizer.param_groups[0]['lr']", "optimizer.get_lr()")
        remark = (
            "Paddle's side has Paddle's names for the call and its keywords, and no other change."
        )
        return case.replace(code=code, sides={"paddle": side}, remarks=(*case.remarks, remark))
