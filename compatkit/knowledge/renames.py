"""Where Paddle only has another name or keyword, writes the call with that, to see what is behind.

Nothing else is mended, so that the values are those which a port by renaming would get. The names
are PaConvert's. Ours fill in where its table is silent, or names what this Paddle does not have.
"""

from __future__ import annotations

import ast
import functools
import importlib.metadata
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..core.case import Case
from ..core.errors import UsageError
from ..core.messages import Json
from ..core.targets import Target
from ..running.runner import run

REMARK = "Paddle's side has Paddle's names for the call and its keywords, and no other change."
Signatures = dict[str, list[str] | None]
"""By name under the framework, the parameters with their defaults, if they can be read."""

_NAMES = {
    r"ConvTranspose(\d)d$": r"Conv\1DTranspose",
    r"^(nn\.[A-Z]\w*\d)d$": r"\1D",
    r"solve_triangular$": "triangular_solve",
    r"^nn\.RNN": "nn.SimpleRNN",
    r"^optim\.SGD$": "optimizer.Momentum",
    r"^optim\.lr_scheduler\.(\w+)LR$": r"optimizer.lr.\1Decay",
    r"^optim\.lr_scheduler\.": "optimizer.lr.",
    r"^optim\.Optimizer\.zero_grad": "optimizer.Optimizer.clear_grad",
    r"^optim\.": "optimizer.",
    r"^nn\.Module\.zero_grad": "nn.Layer.clear_gradients",
    r"^utils\.data\.Sequential": "io.Sequence",
    r"^utils\.data\.": "io.",
    r"^distributions\.": "distribution.",
    r"^special\.": "",
    r"^(Tensor\.retain_grad)$": r"\1s",
    r"^(?=[a-z]\w*$)": "nn.functional.",
    r"^": "compat.",
}
_KEYWORDS = {
    "eps": "epsilon", "dim": "axis", "bias": "bias_attr", "input": "x", "target": "label",
    "lr": "learning_rate", "nesterov": "use_nesterov", "return_indices": "return_mask",
}  # fmt: skip
_ONLY_RENAME = (None, "GenericMatcher", "ChangeAPIMatcher", "ChangePrefixMatcher")
_OPPOSITES = ("left", "count_include_pad")
_UNNEEDED = ("inplace", "foreach", "fused", "enable_nested_tensor")
"""These change no result, and are left out on both sides."""
_SCHEDULED = re.compile(
    r"(optimizer = .*learning_rate=)([^,]+)(.*)\n(scheduler = [\w.]+\()optimizer(.*)"
)


def read_names(target: Target, **asked: list[str]) -> Json:
    """What `probes/names.py` finds."""
    case = Case("None", (target,), timeout=120)
    (seen,) = run(case, tool=lambda *_: {"name": "knowledge.probes.names", **asked}).observations
    if seen.extra is None:
        raise UsageError(f"cannot read the names in {target.spec}: {seen.reason or seen.error}")
    return dict(seen.extra)


@functools.cache
def _table() -> dict[str, Json]:
    """PaConvert's, which is read as data: importing it takes a second."""
    package = importlib.metadata.distribution("paconvert")
    table, aliases = (
        json.loads(Path(str(package.locate_file(f"paconvert/{name}_mapping.json"))).read_bytes())
        for name in ("api", "api_alias")
    )
    for name, other in aliases.items():
        same = {"paddle_api": other.replace("torch.", "paddle.", 1)}
        table.setdefault(name, same | table.get(other, {}))
    return {name.removeprefix("torch."): entry for name, entry in table.items()}


def _stem(name: str) -> str:
    return re.sub(r"_|LR|Decay|Simple", "", name.rpartition(".")[2]).lower()


def _listed(name: str) -> str:
    """PaConvert's name for it, unless that is only a part of what PaConvert writes."""
    entry = _table().get(name, {})
    theirs = entry.get("paddle_api", "")
    if not theirs.startswith("paddle.") or ("Tensor." in theirs) != ("Tensor." in name):
        return ""
    is_whole = entry.get("Matcher") in _ONLY_RENAME and "paddle_default_kwargs" not in entry
    return str(theirs.removeprefix("paddle.")) if is_whole or _stem(theirs) == _stem(name) else ""


def _candidates(name: str) -> list[str]:
    others = (re.sub(old, new, name) for old, new in _NAMES.items())
    return list(dict.fromkeys([name, *filter(None, [_listed(name)]), *others]))


def _changes(api: str) -> dict[str, Any]:
    """PaConvert's names for the keywords, but for flags whose sense it turns round."""
    changes = _table().get(api, {}).get("kwargs_change", {})
    return {name: other for name, other in changes.items() if name not in _OPPOSITES}


def _references(node: ast.AST, parent: Any = None) -> Iterator[tuple[Any, str, ast.Call | None]]:
    """Each name under torch, and each method, taken for a tensor's; with its call, if any."""
    if isinstance(node, ast.Attribute):
        call = parent if isinstance(parent, ast.Call) and parent.func is node else None
        if found := re.fullmatch(r"torch\.([\w.]+)", ast.unparse(node)):
            yield node, found[1], call
            return
        if call:
            yield node, f"Tensor.{node.attr}", call
    for child in list(ast.iter_child_nodes(node)):
        yield from _references(child, node)


def either(flag: str, yes: str, no: str) -> str:
    """Source that gives `yes` or `no`, as the source `flag` is true or false."""
    return {"True": yes, "False": no}.get(flag, f"{yes} if {flag} else {no}")


def _keywords(api: str, call: ast.Call | None, parameters: list[str]) -> dict[str, str]:
    """Each under the name that `parameters` has for it, if any."""
    found, changes = {}, _changes(api)
    for keyword in (each for each in call.keywords if each.arg) if call else ():
        name, value = str(keyword.arg), ast.unparse(keyword.value)
        listed = changes.get(name)
        options = [
            [counterpart(api, name, parameters)],
            listed if isinstance(listed, list) else [""],
        ]
        if name == "betas" and "beta1" in parameters:
            pair = list(map(ast.unparse, getattr(keyword.value, "elts", ())))
            found["beta1"], found["beta2"] = pair if pair[1:] else (f"{value}[0]", f"{value}[1]")
        elif fitting := next((each for each in options if {*each} <= {*parameters}), None):
            found |= dict.fromkeys(map(str, fitting), value)
        elif name == "bidirectional":
            found["direction"] = either(value, "'bidirect'", "'forward'")
        elif name == "batch_first" and "time_major" in parameters:
            found["time_major"] = either(value, "False", "True")
        elif (name, value) != ("batch_first", "True") or "nn.Transformer" not in api:
            found[name] = value  # Paddle's Transformers always take the batch first
    return found


def counterpart(api: str, keyword: str, parameters: list[str]) -> str | None:
    """The one of Paddle's `parameters` that stands for torch's keyword."""
    listed = _changes(api).get(keyword)
    return next(
        (each for each in (keyword, listed, _KEYWORDS.get(keyword)) if each in parameters), None
    )


class Renames:
    """Paddle's names and keywords for torch's, checked against one installed Paddle."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._asked: set[str] = set()
        self._tried: set[tuple[str, str]] = set()
        self.signatures: Signatures = {}
        """Of the names that have been looked up, and exist."""
        self.rejected: set[tuple[str, str]] = set()
        """Each name with a keyword that was tried, and that it does not take."""

    def look_up(self, names: Iterable[str]) -> None:
        """Many at once are much quicker than one by one."""
        if new := {each for name in names for each in _candidates(name)} - self._asked:
            self.signatures |= read_names(self._target, names=sorted(new))["signatures"]
            self._asked |= new

    def try_keywords(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Adds to `rejected`. A signature does not show aliases, so each other keyword is tried."""
        known = (pair for pair in pairs if pair[0] in self.signatures)
        if new := {(n, k) for n, k in known if k not in self.parameters(n)} - self._tried:
            found = read_names(self._target, keywords=sorted(map(":".join, new)))["rejected"]
            self.rejected.update(map(tuple, found))
            self._tried |= new

    def parameters(self, name: str) -> list[str]:
        """The names of those of a name under paddle, which must have been looked up."""
        return [each.partition("=")[0] for each in self.signatures.get(name) or ()]

    def _known(self, name: str) -> list[str]:
        """The candidates that exist. One of a quite other name must take the arguments in order."""
        given = [each for each in _table().get(name, {}).get("args_list", ()) if each[0] != "*"]

        def fits(other: str) -> bool:
            if other != _listed(name) or _stem(other) == _stem(name):
                return True
            theirs = self.parameters(other)[other.startswith("Tensor.") :]
            ours = (counterpart(name, each, theirs) for each in given[:2] if each != "out")
            in_order = all(each in (None, *theirs[at : at + 1]) for at, each in enumerate(ours))
            return self.signatures[other] is not None and in_order

        return [each for each in _candidates(name) if each in self.signatures and fits(each)]

    def _respell(self, node: Any, name: str, call: ast.Call | None) -> None:
        known = {n: self.parameters(n) for n in self._known(name)}
        if name == "nn.RNN":  # Paddle's is another thing, which wraps a cell
            known.pop(name, None)
        if name in known:  # PaConvert's would be another function, to be called in another way
            known = {n: found for n, found in known.items() if n in (name, f"compat.{name}")}
        fitting = (n for n, found in known.items() if {*_keywords(name, call, found)} <= {*found})
        if not (chosen := next(fitting, next(iter(known), None))):
            return
        if chosen != name:
            *owner, node.attr = chosen.split(".")
            node.value = (
                node.value if owner == ["Tensor"] else ast.Name(".".join(["torch", *owner]))
            )
        if call:
            keywords = _keywords(name, call, known[chosen])
            if re.fullmatch(r"optimizer\.\w+", chosen) and call.args:
                keywords["parameters"] = ast.unparse(call.args.pop(0))
            unpacked = [each for each in call.keywords if not each.arg]
            call.keywords = [ast.keyword(key, ast.Name(text)) for key, text in keywords.items()]
            call.keywords += unpacked

    def other_name(self, api: str) -> str | None:
        """Paddle's name for it, which may be the same."""
        self.look_up([name := api.removeprefix("torch.")])
        return next((f"paddle.{n}" for n in self._known(name)), None)

    def built_on(self, apis: Iterable[str]) -> dict[str, str]:
        """What PaConvert writes each with, if this Paddle has that."""
        listed = {api: _table().get(api, {}).get("paddle_api", "") for api in apis}
        theirs = {api: n.removeprefix("paddle.") for api, n in listed.items() if "paddle." in n}
        self.look_up(theirs.values())
        return {api: name for api, name in theirs.items() if name in self.signatures}

    def unknown(self, api: str, keywords: set[str]) -> list[str]:
        """The keywords that Paddle's signature does not show. It may take them all the same."""
        if not keywords:
            return []
        self.look_up([name := api.removeprefix("torch.")])
        return sorted(keywords.difference(self.parameters(name) or keywords))

    def side(self, code: str) -> str | None:
        """`code` with Paddle's names. None if there are no others."""
        tree = ast.parse(code)
        before, references = ast.unparse(tree), list(_references(tree))
        self.look_up(name for _, name, _ in references)
        for reference in reversed(references):  # an argument first, as it is then taken as text
            self._respell(*reference)
        if (side := ast.unparse(tree)) == before:
            return None
        side = side.replace("torch.", "paddle.")
        if found := _SCHEDULED.match(side):  # Paddle's scheduler has the rate, and comes first
            start, rate, end, scheduler, rest = found.groups()
            made = scheduler.removeprefix("scheduler = paddle.")[:-1]
            given = rate + rest if "learning_rate" in self.parameters(made) else rest[2:]
            side = f"{scheduler}{given}\n{start}scheduler{end}{side[found.end() :]}"
            side = side.replace("optimizer.param_groups[0]['lr']", "optimizer.get_lr()")
        return side

    def behind(self, case: Case) -> Case | None:
        """The case with Paddle's names on Paddle's side. None if there are no others."""
        tree = ast.parse(case.code)
        before = ast.unparse(tree)
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            call.keywords = [each for each in call.keywords if each.arg not in _UNNEEDED]
        code = ast.unparse(tree)
        if not (side := self.side(code)) and code == before:
            return None
        sides = {"paddle": side or code.replace("torch.", "paddle.")}
        return case.replace(code=code, sides=sides, remarks=(*case.remarks, REMARK))


def for_targets(targets: Iterable[Target]) -> Renames | None:
    """None unless a target runs hand-written Paddle code."""
    ports = (each for each in targets if each.framework == "paddle" and not each.route)
    return next(map(of_target, ports), None)


of_target = functools.cache(Renames)
