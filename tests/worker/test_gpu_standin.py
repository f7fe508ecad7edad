"""The tests of test_gpu.py on a stand-in device. They check our code, and nothing about a GPU."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import test_gpu

import compatkit as ck

HERE = Path(__file__).parent
NEEDS_HARDWARE = ("test_tf32_is_off_unless_asked",)
TESTS = [name for name in vars(test_gpu) if name.startswith("test_") and name not in NEEDS_HARDWARE]


@pytest.fixture(scope="module", autouse=True)
def stand_in():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(HERE / "standin"), prepend=os.pathsep)
        ck.shutdown()
        yield
    ck.shutdown()


@pytest.mark.parametrize("name", TESTS)
def test_on_the_stand_in(name):
    getattr(test_gpu, name)()


def test_the_hardware_check_tells_the_stand_in_from_a_gpu():
    check = runpy.run_path(str(HERE.parents[1] / "benchmarks" / "check_gpu.py"))
    seen = ck.compare(check["IDENTIFY"], test_gpu.TARGETS)[1]
    assert seen.value["real"] is False and seen.version.endswith("standin")
    found = []
    check["lesson"](found)
    assert {record.labels["part"] for record in found} == {"lesson"}


def test_the_default_device_reaches_factories_and_layers():
    made = "torch.randn(1), torch.empty(1), torch.randint(2, (1,)), torch.nn.Linear(1, 1).weight"
    code = f"torch.set_default_device('meta')\nraise OSError([t.is_meta for t in ({made})])"
    assert ck.compare(code, ["torch", "torch"])[0].error["message"] == str([True] * 4)


def test_the_results_file_has_no_paths(tmp_path):
    check = runpy.run_path(str(HERE.parents[1] / "benchmarks" / "check_gpu.py"))
    result = ck.compare(f"raise OSError({str(HERE)!r})", ["torch", "torch"])
    check["save"](tmp_path / "gpu.jsonl.xz", [result], {"gpu": "none"})
    saved = ck.load(tmp_path / "gpu.jsonl.xz")
    assert saved.about["gpu"] == "none" and str(HERE.parents[1]) not in str(saved[0].to_dict())


def test_captures_on_the_stand_in():
    script = f"""
import runpy, standin_device
from compatkit.worker.adapters import torch_device
standin_device.install(torch_device)
print(runpy.run_path({str(HERE.parents[1] / "benchmarks" / "check_gpu.py")!r})["captures"]("gpu:0"))
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "'in_bfloat16': 'same'" in ran.stdout
