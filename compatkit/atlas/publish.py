"""Makes the shipped file from a whole atlas's findings: adds names, causes, fixes and exercises.

    python -m compatkit.atlas.publish OP [OP ...]               measures these ops again
    python -m compatkit.atlas.publish FINDINGS [FINDINGS ...]   takes findings that are saved

A later file's ops take the place of an earlier one's. The shipped file is itself such a file.
After it, only the other files' ops get new fixes and exercises.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core import storage
from ..core.record import Record
from ..core.targets import DEFAULT, Target
from ..fix.porter import fix
from ..knowledge import renames, shipped
from ..knowledge.entries import entry
from ..knowledge.findings import (
    EXTRA_FORMS,
    MISSING,
    MISSING_API,
    MISSING_KERNEL,
    concerning,
    dtypes_of,
    kind,
    missing_keyword,
)
from ..knowledge.shipped import SHIPPED, Name
from ..running import parallel
from ..running.runner import run
from ..views import wording
from . import memory
from .exercises import exercises
from .plan import Plan
from .whole import atlas

SCOPES = (
    "", "Tensor", "nn", "nn.functional", "nn.init", "nn.Module", "nn.utils", "nn.utils.rnn",
    "nn.utils.parametrizations", "nn.utils.parametrize", "nn.utils.prune", "optim",
    "optim.Optimizer", "optim.lr_scheduler", "optim.lr_scheduler.LRScheduler", "optim.swa_utils",
    "distributions", "distributions.transforms", "utils", "utils.data", "utils.checkpoint",
    "autograd", "autograd.functional", "linalg", "fft", "special", "signal.windows", "cuda", "amp",
    "jit", "func", "random", "sparse", "testing", "distributed", "hub", "onnx",
)  # fmt: skip


def cause_key(finding: Record) -> str:
    """Tells a finding from the op's others, whichever of torch's samples shows it."""
    labels = finding.labels
    return " | ".join(filter(None, [labels["finding"], labels["detail"]]))


def written_cause(finding: Record) -> str:
    """A cause is filed under a finding's key, or under its title for all that have it."""
    causes = entry(finding.labels["op"]).causes
    return causes.get(cause_key(finding)) or causes.get(finding.labels["finding"], "")


def plain_cause(finding: Record, names: dict[str, Name]) -> str | None:
    """The cause of a finding that something is missing, which needs no explaining."""
    missing, error, api = kind(finding), finding.observations[1].error, finding.labels["api"]
    if missing not in MISSING or not error:
        return None
    if keyword := missing_keyword(finding):
        return f"Paddle has no keyword `{keyword}` here."
    if missing == MISSING_API and not finding.case.sides and api in names:
        other = names[api]["paddle"]
        if other != api:
            return f"Paddle calls it `paddle.{other}`." if other else "Paddle does not have it."
    if missing == MISSING_KERNEL and "kernel" in error["message"]:
        return f"Paddle has no CPU kernel for it in {wording.join(dtypes_of(finding), 20)}."
    return None


def _defaults(api: str, ours: list[str], theirs: list[str]) -> Iterator[str]:
    """A sentence for each default that differs. Paddle's None says nothing, so it never does."""
    has = {name: text for name, _, text in (each.partition("=") for each in theirs)}
    for name, _, default in (each.partition("=") for each in ours):
        other = renames.counterpart(api, name, list(has))
        if not default or not other or has[other] in ("None", default):
            continue
        with contextlib.suppress(ValueError, SyntaxError):
            if ast.literal_eval(default) == ast.literal_eval(has[other]):
                continue
        theirs_is = f"{other}={has[other]}" if has[other] else f"{other} is required"
        yield f"{name}={default} in torch, {theirs_is} in Paddle"


def _add_rejected(names: dict[str, Name]) -> None:
    """Notes the keywords that Paddle rejects. Samples miss them, as they mostly go by position."""

    def keywords(parameters: list[str] | None) -> list[str]:
        found = (each.partition("=")[0] for each in parameters or ())
        return [each for each in found if re.fullmatch(r"(?!from$)[a-zA-Z]\w*", each)]

    doubtful = [
        f"{api}:{keyword}"
        for api, name in names.items()
        if "op" in name and name["paddle"] == api and not api.endswith("__")
        for keyword in keywords(name["signatures"][0])
        if keyword not in keywords(name["signatures"][1])
    ]
    for api, keyword in renames.read_names(Target("paddle"), keywords=doubtful)["rejected"]:
        names[api].setdefault("rejected", []).append(keyword)


def _names(about: dict[str, Any]) -> dict[str, Any]:
    """Every public API of torch, with Paddle's name for it and both signatures."""
    measured = {api: op for op, summary in about["ops"].items() for api in summary["apis"]}
    measured |= {op: op for op in about["ops"] if op in measured}
    listed = renames.read_names(Target("torch"), scopes=[*SCOPES], names=[*measured, *about["ops"]])
    ours, paddle = listed["signatures"], renames.Renames(Target("paddle"))
    paddle.look_up([*ours, *measured])
    names: dict[str, Name] = {}
    for api in sorted({*ours, *measured}):
        other = (paddle.other_name(api) or "").removeprefix("paddle.") or None
        own, theirs = ours.get(api), paddle.signatures.get(other or "")
        defaults = list(_defaults(api, own or [], theirs or []))
        names[api] = Name(paddle=other, signatures=[own, theirs], defaults=defaults)
        namesakes = (each for each in (api, api.removeprefix("Tensor.")) if each in about["ops"])
        if op := measured.get(api) or next(namesakes, None):
            names[api]["op"] = op
    for api, near in paddle.built_on(n for n in names if not names[n]["paddle"]).items():
        names[api]["near"] = near
    _add_rejected(names)
    modules = sorted(set(listed["modules"]) - {*SCOPES})
    return {"names": names, "scopes": list(SCOPES), "modules": modules}


def _examples(names: dict[str, Name], by_op: dict[str, list[Record]]) -> dict[str, list[str]]:
    """For each API, its findings' code and then that of its smallest samples."""
    plan, found = Plan.of(None, 20, False, DEFAULT), dict[str, list[str]]()
    for api, name in names.items():
        own = (
            f for f in concerning(api, by_op.get(name.get("op", ""), [])) if f.labels["api"] == api
        )
        sound = (f for f in own if not (f.case.distribution or {"crash", "hang"} & {*f.aspects}))
        found[api] = [f.code for f in sound if not f.case.grad][:3]
    for op in sorted({name["op"] for name in names.values()}):
        dtypes = plan.dtypes_of(plan.catalog()["ops"][op])
        samples = (s for dtype in dtypes[:2] for s in plan.samples(op, dtype).samples)
        trials = [trial for sample in samples for trial in sample.plain_trials()]
        for trial in sorted(
            trials, key=lambda t: (t.call.size < 2, t.form in EXTRA_FORMS, t.call.size)
        ):
            if trial.api in found and len(found[trial.api]) < 6:
                found[trial.api].append(trial.call.source())
    return found


def _add_what_takes_runs(
    names: dict[str, Name], by_op: dict[str, list[Record]], remade: set[str]
) -> None:
    """Exercises, and differences in memory. Ops that were not `remade` keep the shipped ones."""
    new = {api: name for api, name in names.items() if name.get("op") in remade}
    for api in (names.keys() - new.keys()) & shipped.names().keys():
        old = shipped.names()[api]
        if "exercise" in old:
            names[api]["exercise"] = old["exercise"]
        if "memory" in old:
            names[api]["memory"] = old["memory"]
    for api, exercise in exercises(_examples(new, by_op)).items():
        names[api]["exercise"] = exercise
    agreeing = {
        api: name["op"]
        for api, name in new.items()
        if name["paddle"] == api and not concerning(api, by_op[name["op"]])
    }
    for api, words in memory.differences(agreeing).items():
        names[api]["memory"] = words


def _fixed(lines: list[dict[str, Any]]) -> list[dict[str, str]]:
    """For each finding, the labels that hold its port. They are empty if there is none."""
    labels: list[dict[str, str]] = []
    for line in lines:
        port = fix(Record.from_dict(line))
        if port and run(port.proof.case).verdict == "same":  # it may have matched stray memory once
            labels.append({"paddle": port.code, "instead": port.changed})
        else:
            labels.append({})
    return labels


def publish(paths: list[Path], jobs: int, fixes: bool) -> None:
    """Writes the shipped file from these files of findings."""
    about: dict[str, Any] = {"ops": {}}
    by_op: dict[str, list[Record]] = {}
    remade: set[str] = set()
    for path in paths:
        header = storage.read_header(path)
        if len(paths) == 1 or path.resolve() != SHIPPED.resolve():
            remade.update(header["ops"])
        about = {**header, **about, "ops": about["ops"] | header["ops"]}
        by_op |= {op: [] for op in header["ops"]}
        for finding in storage.read(path):
            by_op[finding.labels["op"]].append(finding)
    findings = [each for op in sorted(by_op) for each in by_op[op]]
    about |= _names(about)
    for each in findings:
        each.labels["cause"] = written_cause(each) or plain_cause(each, about["names"]) or ""
        if not each.labels["cause"]:
            print(f"{each.labels['op']} needs a cause for {cause_key(each)!r}")
    for op, own in by_op.items():
        keys = {key for each in own for key in (cause_key(each), each.labels["finding"])}
        for key in entry(op).causes.keys() - keys:
            print(f"{op} has an unused cause for {key!r}")
    _add_what_takes_runs(about["names"], by_op, remade)
    if fixes:
        new = [each for each in findings if each.labels["op"] in remade]
        tasks = ([each.to_dict() for each in new[at : at + 20]] for at in range(0, len(new), 20))
        ports = (port for batch in parallel.spread(_fixed, tasks, jobs, None) for port in batch)
        for each, port in zip(new, ports):
            kept = {k: v for k, v in each.labels.items() if k not in ("paddle", "instead")}
            each.case = each.case.replace(labels=kept | port)
    storage.write(SHIPPED, findings, about)


def main(given: list[str], jobs: int, fixes: bool) -> None:
    """`given` are files of findings, or else ops to measure."""
    if all(Path(each).is_file() for each in given):
        return publish(list(map(Path, given)), jobs, fixes)
    with tempfile.TemporaryDirectory() as folder:
        atlas(given, grad=True).findings.save(path := Path(folder, "new.jsonl"))
        publish([SHIPPED, path], jobs, fixes)


if __name__ == "__main__":
    from compatkit.atlas import publish as this  # the jobs cannot import from `__main__`

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("given", nargs="+", metavar="OP_OR_FINDINGS")
    parser.add_argument("-j", "--jobs", type=int, default=2)
    parser.add_argument("--keep-fixes", dest="fixes", action="store_false", help="much quicker")
    this.main(**vars(parser.parse_args()))
