"""The magics in a real kernel, and what nbval catches."""

import subprocess
import sys
import time

import nbformat
import psutil
import pytest
from jupyter_client.manager import start_new_kernel
from private_files import private_copies, wait_until

from compatkit.cli import main


@pytest.fixture(scope="module")
def kernel():
    manager, client = start_new_kernel(startup_timeout=120)
    run(client, "%load_ext compatkit\nimport numpy as np")
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def run(client, code):
    texts = []

    def keep(message):
        content = message["content"]
        texts.append(
            content.get("text")
            or content.get("evalue")
            or content.get("data", {}).get("text/plain", "")
        )

    client.execute_interactive(code, output_hook=keep, timeout=120)
    return "".join(texts)


def test_the_magic_takes_variables_from_the_notebook(kernel):
    _, client = kernel
    run(client, "import math as m\nx, n, i = np.arange(6)[2:], 2, len")
    cell = "%%compare -o r\nfor i in range(1):\n    n += i\nx.narrow(0, 0, m.floor(n))"
    assert "differs silently" in run(client, cell)
    assert run(client, "sorted(r.case.inputs['values'])") == "['i', 'm', 'n', 'x']"


NOTEBOOK = [
    "import torch\nfrom torch import nn\nfrom dataclasses import dataclass\nscale = 2",
    "def helper(x):\n    return x * scale",
    "@dataclass\nclass Config:\n    width: int = 3",
    """class Net(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(config.width, 2), nn.Dropout(0.5))

    def forward(self, x):
        return helper(self.layers(x))""",
    "model, x = Net(Config()).eval(), torch.randn(4, 3)",
    "class Net(nn.Module):\n    def forward(self, x):\n        return x.split(2)",
]


def test_the_notebooks_own_code_works_in_the_magics(kernel):
    _, client = kernel
    assert not "".join(run(client, cell) for cell in NOTEBOOK)
    run(client, "%%compare -o r\nscale = 5\nmodel(x)")  # the helper sees the cell's scale
    check = "r.verdict, scale, np.allclose(r['paddle'].value, model(x).detach() * 2.5, atol=1e-5)"
    assert run(client, check) == "('same', 2, True)"
    assert "part at line 3" in run(client, "%%trace\ny = model(x)\nz = Net()(torch.arange(6))")


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%%compare torch padle\n1", "Valid targets"),
        ("%%compare --nope\n1", "unrecognized arguments: --nope"),
        ("%%compare --expect value\n1", "expected value, found same"),
        ("%%compare\nexit.rewrite", "input 'exit'"),
        ("%%compare\n1\n# --- paddle\n1 +", "line 4: SyntaxError"),
        ("%%compare --fix\ntorch.arange(6).split(2)", "verified by running"),
        ("%%trace --expect 2\nx = torch.arange(6)\ny = x.split(2)", "expected 2, found 3"),
        ("%%trace --expect 3\nx = torch.arange(6)\ny = x.split(2)", "the sides part at line 3"),
        ("%%trace --expect 1\nx = torch.arange(6)\ny = x.split(2)", "expected 1, found"),
        ("%%compare --timeout C:\\new\\env\n1", r"C:\\new\\env"),
    ],
)
def test_flags_and_mistakes(kernel, cell, words):
    assert words in run(kernel[1], cell)


def test_interrupting_the_kernel_stops_the_work_and_keeps_a_sweep(kernel, tmp_path):
    manager, client = kernel
    code = f"import os\nwhile n == 2:\n    open(f'{tmp_path.as_posix()}/{{os.getpid()}}', 'w')\nn"
    client.execute(f"import compatkit as ck\ns = ck.sweep({code!r}, n=range(5), timeout=600)")
    wait_until(lambda: len(private_copies(tmp_path)) == 2, 120)
    time.sleep(1)  # for the kernel to read the answers before
    busy = [psutil.Process(int(path.name)) for path in private_copies(tmp_path)]
    manager.interrupt_kernel()
    assert run(client, "len(s), ck.compare('1').verdict") == "(2, 'same')"
    psutil.wait_procs(busy, timeout=5)  # a killed process takes a moment to end
    assert busy and not [each for each in busy if each.is_running() and each.status() != "zombie"]


def test_nbval_fails_on_a_changed_verdict_and_on_a_cleared_notebook(tmp_path):
    sources = [
        "import compatkit as ck\nfast = ['numpy', 'numpy']",
        "ck.compare('np.ones(2)', fast)",
        "ck.sweep('np.ones(n)', fast, n=range(70))",
    ]
    path = tmp_path / "kept.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)]), path)
    assert main(["record", str(path)]) == 0
    recorded = path.read_text()
    assert main(["record", str(path)]) == 0 and path.read_text() == recorded
    assert "model_id" not in recorded and "widgets" not in nbformat.reads(recorded, 4).metadata

    changed = recorded.replace("= same: numpy", "≠ differs: numpy")
    (tmp_path / "changed.ipynb").write_text(changed.replace("45  = same", "45  ≠ value"))
    cleared = nbformat.reads(recorded, 4)
    for cell in cleared.cells[:3]:
        cell.update(outputs=[], execution_count=None)
    nbformat.write(cleared, tmp_path / "cleared.ipynb")
    command = [sys.executable, "-m", "compatkit", "check", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    failed = [
        line.split()[1].partition("::")[0]
        for line in done.stdout.splitlines()
        if line.startswith("FAILED")
    ]
    assert done.returncode == 1
    assert failed == ["changed.ipynb"] * 2 + ["cleared.ipynb"] * 3
