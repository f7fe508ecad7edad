"""A project of our own, ported with every kind of run, and then used as its owner would."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import compatkit as ck

PROGRAMS = Path(__file__).parents[1] / "programs"
RUNS = [
    "train.py --epochs 3",
    "python train.py --resume",
    "tools/predict.py 3 1 4",
    "-m pytest checks/check_nets.py",
    "tools/demo.ipynb",
]
CELLS = [
    "%matplotlib inline\nfrom torch.nn import Linear  # a layer",
    "import torch\n%time rows = torch.arange(6.0).split(2)\n!echo done",
    "%%bash\necho torch.ones",
    "Linear(2, 1)(rows[1])",
]
WEIGHTS = "import torch, nets; torch.save(nets.Tagger().state_dict(), 'weights.pt')"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def python(folder, *args, torch=True):
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    if not torch:
        (blocker := folder.parent / "no_torch").mkdir(exist_ok=True)
        (blocker / "torch.py").write_text("raise ImportError('no torch here')")
        environment["PYTHONPATH"] = str(blocker)
    options = dict(cwd=folder, env=environment, capture_output=True, text=True, timeout=200)
    done = subprocess.run([sys.executable, *args], **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = shutil.copytree(PROGRAMS / "project", tmp_path_factory.mktemp("port") / "project")
    cells = [new_markdown_cell("# A demo"), *map(new_code_cell, CELLS)]
    nbformat.write(new_notebook(cells=cells), folder / "tools/demo.ipynb")
    python(folder, "-c", WEIGHTS)
    shutil.copy(folder / "weights.pt", folder / "older.pt")
    return folder, contents(folder)


@pytest.fixture(scope="module")
def port(original):
    return ck.port(original[0], original[0].with_name("ported"), RUNS)


def test_every_kind_of_run_is_verified(port):
    assert [(run.command, run.verified) for run in port.runs] == [(r, True) for r in RUNS], port
    assert port.verified and not port.interrupted


def test_the_original_is_untouched_and_no_run_leaves_a_file(original, port):
    folder, before = original
    assert contents(folder) == before
    names = {str(path.relative_to(port.folder)) for path in contents(port.folder)}
    assert names - {str(path.relative_to(folder)) for path in before} == {
        "paddle_helpers.py",
        "tools/paddle_helpers.py",
        "compatkit-report.txt",
        "compatkit-report.html",
    }
    assert (port.folder / "tools/paddle_helpers.py").is_symlink()


def test_the_port_reads_the_converted_checkpoint_without_torch(original, port):
    command = "tools/predict.py", "7", "7", "2", "19"
    ours, theirs = python(original[0], *command), python(port.folder, *command, torch=False)
    np.testing.assert_allclose(np.float64(theirs.split()), np.float64(ours.split()), atol=2e-4)
    assert port.converted == ["weights.pt"]
    assert [each.why for each in port.limits if each.file == "older.pt"] == [
        "no run loads this file, so it is still in torch's format"
    ]


def test_the_port_trains_with_workers_and_resumes_from_its_own_checkpoint(port, tmp_path):
    folder = shutil.copytree(port.folder, tmp_path / "ported", symlinks=True)
    python(folder, "train.py", "--epochs", "2", torch=False)
    printed = python(folder, "train.py", "--epochs", "2", "--resume", torch=False)
    assert "epoch 3: rate 0.01," in printed and "epoch 4: rate 0.005," in printed
    assert len(list(folder.glob("logs/*/events.out.tfevents.*"))) == 2


def test_what_cannot_be_ported_is_listed_all_at_once(port):
    assert [(each.file, each.line, each.why) for each in port.remaining] == [
        ("tools/many_gpus.py", 3, "the package torch_scatter is built on torch"),
        ("tools/many_gpus.py", 7, "distributed code is not ported"),
    ]
    assert "paddle.nn.MaxPool2D(2)" in (port.folder / "tools/many_gpus.py").read_text()
    assert ("tools/many_gpus.py", 8) in [each[:2] for each in port.not_run]


def test_comments_and_layout_stay_and_torchs_runtime_becomes_comments(original, port):
    layers = (port.folder / "nets/layers.py").read_text()
    assert layers.startswith('#!/usr/bin/env python\n"""The parts of the network."""\n\nimport ')
    assert "\n# The layers\nfrom paddle import nn\n" in layers
    assert "\n\n\n# Not needed in Paddle: @torch.jit.script\ndef halves(x):\n" in layers
    train = (port.folder / "train.py").read_text()
    assert (
        "    # Not needed in Paddle: cudnn.benchmark = True  # faster on a GPU\n    pass" in train
    )
    assert "\n# Not needed in Paddle: model = torch.compile(model)\n" in train
    assert "model = Tagger().to(device)\n" in train
    name = "nets/__init__.py"
    assert (port.folder / name).read_bytes() == (original[0] / name).read_bytes()


def test_a_notebook_keeps_its_cells_and_magics(port):
    cells = json.loads((port.folder / "tools/demo.ipynb").read_text())["cells"]
    title, first, second, shell, last = ("".join(cell["source"]) for cell in cells)
    assert (title, shell, last) == ("# A demo", *CELLS[2:])
    assert first == "%matplotlib inline\n# a layer"
    assert second.startswith("import paddle\nfrom paddle_helpers import Linear\n%time rows = padd")
    assert second.endswith("\n!echo done") and "torch" not in second


def test_the_report_has_the_curves_the_conditions_and_the_diff(port):
    long, short = port.runs[:2]
    assert [len(each) for each in long.losses.values()] == [30, 30]
    np.testing.assert_allclose(*short.losses.values(), rtol=1e-3)
    assert "first 10 steps" in long.notes[0] and "first" not in " ".join(short.notes)
    assert "worker processes" in long.notes[-2] and "Dropout" in long.notes[-1]
    text, page = (port.folder / "compatkit-report.txt").read_text(), port.page.read_text()
    for words in ("5 runs verified", "distributed code is not ported", "tools/predict.py"):
        assert words in text and words in page and words in str(port)
    assert "+         self.both = Linear(width, 2 * width)" in text and "Linear keeps" in text
    assert page.count("data:image/png") == 2 and "self.both" not in str(port)


def test_torchvisions_transforms_and_datasets(tmp_path, require):
    packages = os.environ.get("COMPATKIT_TORCHVISION")
    require(packages, "COMPATKIT_TORCHVISION does not name a folder that has torchvision")
    (tmp_path / "project").mkdir()
    shutil.copy(PROGRAMS / "pictures.py", tmp_path / "project")
    command = [sys.executable, "-m", "compatkit", "port", "project", "-o", "ported"]
    done = subprocess.run(
        [*command, "--run", "pictures.py"],
        cwd=tmp_path, env={**os.environ, "PYTHONPATH": packages}, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("= 1 run verified, where torch is absent\n")
