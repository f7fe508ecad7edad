"""Every check that needs a GPU: `python benchmarks/check_gpu.py OUT.jsonl.xz`.

It needs torch, NumPy, msgspec, ml_dtypes and pytest, and runs from a clone. The results file holds
the GPU lesson's comparisons and the findings of a slice of the atlas, told apart by the label
`part`.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import copy
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
import types
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import compatkit as ck  # noqa: E402
from compatkit.core import storage  # noqa: E402
from compatkit.core.record import Record  # noqa: E402

TARGETS = ["torch", "torch@gpu"]
LESSON = ROOT / "notebooks" / "ops" / "20_cpu_and_gpu.ipynb"
MAX_BYTES, MAX_IDLE_MIB = 200_000, 128
# Those that can trip a device-side assert are last: each assert costs a new worker.
OPS = """
    add sum matmul sort relu mul mean mm topk gelu div prod bmm argsort silu pow var addmm median
    softmax exp std linalg.norm mode log_softmax log cumsum linalg.inv kthvalue layer_norm sqrt
    cumprod linalg.det unique linear tanh logsumexp linalg.solve argmax conv2d sigmoid cummax dot
    max max_pool2d round amax where clamp avg_pool2d remainder floor_divide cat linspace
    interpolate cross_entropy index_select embedding gather scatter_add
"""
IDENTIFY = """
real = torch.ones(1).device.type == "cuda" and hasattr(torch._C, "_cuda_getDeviceCount")
name = torch.cuda.get_device_name() if real else "a stand-in"
{"real": real, "name": name, "cuda": torch.version.cuda}
"""
RESERVED = "torch.cuda.memory_reserved() if torch.ones(1).is_cuda else 0"
ATLAS = """
import sys, compatkit as ck
path, jobs, samples, targets, ops = sys.argv[1:]
ck.atlas(ops, "float32 int64", samples=int(samples), targets=targets, timeout=40, path=path,
         jobs=int(jobs))
"""


def timed(targets: list[str]) -> float:
    start = time.perf_counter()
    ck.compare("torch.arange(6.0).reshape(2, 3).sum(0)", targets, timeout=60).expect()
    return time.perf_counter() - start


def latency() -> dict[str, float]:
    """Seconds for a first and for a warm `compare`."""
    found = {}
    for name, targets in (("cpu", ["torch", "torch"]), ("gpu", TARGETS)):
        ck.shutdown()
        found[f"{name}_first"] = round(timed(targets), 3)
        found[f"{name}_warm"] = round(statistics.median(timed(targets) for _ in range(5)), 4)
    return found


def device_mib() -> int | None:
    """What all processes hold on the first GPU, contexts included."""
    command = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    try:
        return int(subprocess.check_output(command, text=True, timeout=20).split()[0])
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        return None


def memory() -> dict[str, Any]:
    """MiB that an idle worker holds after a case that takes 1 GiB."""
    before = device_mib()
    large = "import os\n[os.getpid(), torch.ones(2**28).max().item()]"
    worker = ck.compare(large, TARGETS, timeout=60)[1].value[0]
    time.sleep(1)
    idle = device_mib()
    pid, held = ck.compare(f"import os\n[os.getpid(), {RESERVED}]", TARGETS)[1].value
    return {"before": before, "idle": idle, "reserved": held // 2**20, "reused": pid == worker}


def lesson(found: list[Record]) -> None:
    """Runs the cells that name a GPU, after the assignments that they need from the others."""
    cells = json.loads(LESSON.read_text(encoding="utf-8"))["cells"]
    texts = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    texts = [text for text in texts if not text.startswith("%")]
    nodes = (node for text in texts if "@gpu" in text for node in ast.walk(ast.parse(text)))
    needed = {node.id for node in nodes if isinstance(node, ast.Name)}
    number = 0

    def compare(code: str, targets: list[str], **options: Any) -> Any:
        """Leaves out the frameworks that are not installed."""
        targets = [each for each in targets if find_spec(ck.Target(each).framework)]
        if len(targets) < 2:
            return types.SimpleNamespace(verdict="inconclusive")
        result = ck.compare(code, targets, **options)
        labels = {"part": "lesson", "cell": number, "targets": " ".join(targets)}
        found.append(Record(result.case.replace(labels=labels), *_rest(result)))
        return result

    kit = types.SimpleNamespace(**{name: getattr(ck, name) for name in ("Target", "load")})
    kit.compare = compare
    namespace = {"np": np, "ck": kit}
    for text in texts:
        tree = ast.parse(text)
        if "@gpu" in text:
            number += 1
        else:
            tree.body = [
                each
                for each in tree.body
                if isinstance(each, ast.Assign) and getattr(each.targets[0], "id", "") in needed
            ]
        exec(compile(tree, LESSON.name, "exec"), namespace)
    if not any(seen.used_gpu for record in found for seen in record.observations):
        raise AssertionError("no cell of the lesson used the GPU")


def _rest(record: Record) -> tuple[Any, Any]:
    return record.observations, record.outcomes


def captures(device: str) -> dict[str, Any]:
    """Captures a model on the device, and checks it against the same model on the CPU."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64), nn.Flatten(), nn.Linear(64 * 36, 8)
    model, x = nn.Sequential(*layers).eval(), torch.randn(4, 3, 8, 8)
    on_device = copy.deepcopy(model).to(device)
    with (
        tempfile.TemporaryDirectory() as folder,
        torch.backends.cudnn.flags(True, allow_tf32=False),
    ):
        path = Path(folder, "net.capture")
        ck.capture(on_device, x, grad=True).save(path)
        right = ck.compare_models(path, model).expect("same")
        assert f"ran on {device}" in str(right), right
        ck.compare_models(model, on_device, x, grad=True).expect("same")
        model[1].eps = 1e-3
        assert ck.compare_models(path, model).layer == "1", "a wrong epsilon was missed"
        model[1].eps = 1e-5
        size = path.stat().st_size
    with torch.backends.cudnn.flags(True, allow_tf32=True):
        loose = ck.compare_models(ck.capture(model, x), ck.capture(on_device, x))
    assert "TF32 in convolutions is off in torch and on in torch@gpu" in str(loose), loose
    halves = ck.compare_models(model.bfloat16(), on_device.bfloat16(), x.bfloat16()).expect("same")
    return {"bytes": size, "with_tf32": loose.verdict, "in_bfloat16": halves.verdict}


def atlas(path: Path, found: list[Record]) -> dict[str, Any]:
    """Reads as much as the atlas has finished."""
    whole = ck.load(path)
    for each in whole.findings:
        labels = {**each.labels, "part": "atlas"}
        found.append(Record(each.case.replace(labels=labels), *_rest(each)))
    doubts = Counter(d.reason for r in whole for each in r.outcomes for d in each.doubts)
    counts = {"verdicts": dict(Counter(r.verdict for r in whole)), "doubts": dict(doubts)}
    return {**whole.findings.about, **counts, "findings": len(whole.findings)}


def save(path: Path, records: list[Record], about: dict[str, Any]) -> None:
    """Without this machine's paths, and without the largest findings if the file is too large."""
    places = {str(ROOT), sys.prefix, sys.base_prefix, str(Path.home()), tempfile.gettempdir()}

    def scrubbed(data: Any) -> Any:
        text = json.dumps(data)
        for place in sorted(places - {os.sep}, key=len, reverse=True):
            text = text.replace(json.dumps(place + os.sep)[1:-1], ".../")
        return json.loads(text)

    kept = [Record.from_dict(scrubbed(each.to_dict())) for each in records]
    while True:
        storage.write(path, kept, scrubbed({**about, "left_out": len(records) - len(kept)}))
        if path.stat().st_size <= MAX_BYTES or not kept:
            return
        del kept[max(range(len(kept)), key=lambda at: len(storage.line(kept[at])))]


def start(*arguments: object, log: Path) -> subprocess.Popen[bytes]:
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with log.open("wb") as file:
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT, env={**os.environ, "PYTHONPATH": path}, stdout=file, stderr=file,
        )  # fmt: skip


def finish(process: subprocess.Popen[bytes], deadline: float, log: Path) -> None:
    try:
        code = process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        process.kill()
        code = process.wait()
        print("Stopped at the time limit.")
    if code:
        print(log.read_text(errors="replace")[-5000:])
        raise SystemError(f"it ended with code {code}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--ops", default=OPS, help="the slice of the atlas")
    parser.add_argument("--samples", type=int, default=4, help="for each op and dtype")
    parser.add_argument("--jobs", type=int, default=max((os.cpu_count() or 1) - 4, 1))
    parser.add_argument("--seconds", type=float, default=240, help="the time limit")
    given = parser.parse_args()
    began = time.monotonic()
    deadline, failed = began + given.seconds, []
    records: list[Record] = []

    @contextlib.contextmanager
    def check(name: str) -> Iterator[None]:
        try:
            yield
        except Exception:
            failed.append(name)
            print(traceback.format_exc(limit=-1)[-1500:])
        shown = {k: v for k, v in about.get(name, {}).items() if k != "ops"}
        state = "FAILED" if name in failed else "ok"
        print(f"{time.monotonic() - began:4.0f} s  {name}: {state} {shown or ''}", flush=True)

    seen = ck.compare(IDENTIFY, TARGETS, timeout=60)[1]
    if seen.status != "returned":
        print(f"torch@gpu cannot run: {seen.reason or seen.error}")
        return 1
    gpu = seen.value
    versions = dict(torch=seen.version, cuda=gpu["cuda"], python=seen.python, numpy=seen.numpy)
    about: dict[str, Any] = {"tool": "check_gpu", "gpu": gpu["name"], "versions": versions}
    print(gpu["name"], versions, flush=True)
    with check("latency"):  # these two need the machine to themselves
        about["latency"] = latency()
    with check("memory"):
        about["memory"] = memory()
        assert about["memory"]["reserved"] <= MAX_IDLE_MIB, "an idle worker keeps its memory"
    with check("captures"):
        about["captures"] = captures("cuda:0") if gpu["real"] else {}
    with tempfile.TemporaryDirectory() as folder:
        journal, tests_log, atlas_log = (Path(folder, n) for n in ("atlas.jsonl", "t.log", "a.log"))
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--noconftest", "-c"]
        tests = start(
            "-m", "pytest", *options, os.devnull, "tests/worker/test_gpu.py", log=tests_log
        )
        jobs = min(given.jobs, 12)
        survey = start(
            "-c", ATLAS, journal, jobs, given.samples, " ".join(TARGETS), given.ops, log=atlas_log
        )
        with check("lesson"):
            lesson(records)
            about["lesson"] = dict(Counter(each.verdict for each in records))
        with check("tests"):
            finish(tests, deadline, tests_log)
            about["tests"] = {"summary": tests_log.read_text().splitlines()[-1]}
            assert "passed" in about["tests"]["summary"], "no test ran"
        with check("atlas"):
            try:
                finish(survey, deadline, atlas_log)
            finally:
                about["atlas"] = atlas(journal, records)
                print(f"{len(about['atlas']['ops'])} ops finished.")
    kinds = Counter(each.labels["op"] for each in records if each.labels["part"] == "atlas")
    print("Findings:", ", ".join(f"{op} {count}" for op, count in kinds.items()) or "none")
    if not gpu["real"]:
        print("Nothing was saved: this is a stand-in device, not a GPU.")
        return 2
    save(given.output, records, {**about, "failed": failed})
    print(f"Saved {given.output}, {given.output.stat().st_size} bytes.")
    print(f"FAILED: {', '.join(failed)}" if failed else "All checks passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
