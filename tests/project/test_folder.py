"""The new folder, bad input, and the command line."""

import os
import signal
import subprocess
import sys
import time

import pytest

import compatkit as ck
from compatkit.cli import main

CODE = "import torch\n\nprint(torch.arange(6).split(2))\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "project").mkdir()
    (folder / "main.py").write_text(CODE)
    return folder


def large(path):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(33 * 2**20)


def test_the_exit_code_is_0_only_if_there_are_runs_and_all_are_verified(project, capsys):
    assert main(["port", "project", "-o", "proved", "--run", "main.py"]) == 0
    assert main(["port", "project", "-o", "unrun"]) == 1
    assert "not verified, as no run was given" in capsys.readouterr().out
    assert "paddle.compat.split(" in (project.parent / "unrun/main.py").read_text()


def test_an_existing_folder_is_never_written_to(project, capsys):
    (project.parent / "ported").mkdir()
    for name in ("ported", "project"):
        assert main(["port", "project", "-o", name]) == 2
        assert "exists, and is left as it is" in capsys.readouterr().err
    assert not os.listdir("ported") and os.listdir(project) == ["main.py"]


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ("mian.py", "mian.py is not there"),
        ("main.py > log", "with no shell"),
        ("cd .. && python project/main.py", "which is no folder in"),
        ("main.py 'open", "no closing quotation"),
        ("../project.py", "is not there"),
    ],
)
def test_a_bad_run_is_refused_before_any_work(project, run, words):
    with pytest.raises(ck.UsageError, match=words):
        ck.port(project, "ported", [run])
    assert os.listdir() == ["project"]


def test_a_run_may_change_its_folder_and_set_variables(project):
    (project / "demo").mkdir()
    (project / "demo/size.txt").write_text("3")
    (project / "net.py").write_text("import torch\nlayer = torch.nn.Linear(3, 1)\n")
    lines = "import os, torch, net", "size = int(open(os.environ['FILE']).read())"
    (project / "demo/run.py").write_text("\n".join([*lines, "print(net.layer(torch.ones(size)))"]))
    port = ck.port(project, "ported", ["cd demo && FILE=size.txt PYTHONPATH=.. python run.py"])
    assert port.verified and (port.folder / "demo/paddle_helpers.py").is_symlink()


def test_large_data_is_linked_and_what_may_be_written_is_copied(project):
    for name in ("data/big.bin", "corpus.bin", "best.pth", "cache.bin", "plots/2.png"):
        large(project / name)
    (project / "data/labels.txt").write_text("1")
    (project / "README").write_text("Hello")
    (project / "latest").symlink_to(project / "README")
    for name in (".git", "env"):
        (project / name).mkdir()
        (project / name / "pyvenv.cfg").touch()
    (project / "main.py").write_text(
        CODE + "open('cache.bin', 'w').write('new')\nopen('plots/1.png', 'w')\n"
    )
    port = ck.port(project, project / "ported", ["main.py"])
    assert port.verified and port.linked == ["corpus.bin", "data/"]
    found = {str(p.relative_to(port.folder)): p for p in port.folder.rglob("*") if p.is_file()}
    links = {name for name, path in found.items() if path.is_symlink()}
    assert links == {"corpus.bin", "data/big.bin", "data/labels.txt", "latest"}
    assert found["latest"].resolve() == found["README"]
    copies = {name for name in found.keys() - links if "report" not in name}
    assert copies == {"README", "best.pth", "cache.bin", "plots/2.png", "main.py"}


def test_a_checkpoint_behind_a_link_is_converted_in_the_port_alone(project):
    (shared := project.with_name("shared")).mkdir()
    save = "import torch; torch.save({'w': torch.ones(2).bfloat16()}, 'shared/w.bin')"
    subprocess.run([sys.executable, "-c", save], check=True)
    before = (shared / "w.bin").read_bytes()
    (project / "weights").symlink_to(shared)
    (project / "main.py").write_text("import torch\nprint(torch.load('weights/w.bin'))\n")
    port = ck.port(project, "ported", ["main.py"])
    assert port.verified and port.converted == ["weights/w.bin"]
    assert (shared / "w.bin").read_bytes() == before != (port.folder / "weights/w.bin").read_bytes()


def test_files_as_people_save_them(project):
    text = "# coding: gbk\n# 模型\n" + CODE
    (project / "main.py").write_bytes(text.replace("\n", "\r\n").encode("gbk"))
    (project / "main.py").chmod(0o755)
    (project / "old.py").write_text("import torch\nprint torch.ones(1)\n")
    (project / "native.py").write_text("import torch\n\ntorch.classes.load_library('ops.so')\n")
    (project / "paddle_helpers.py").write_text("import torch\nmine = torch.nn.Linear(1, 1)\n")
    port = ck.port(project, "ported", ["main.py"])
    written = (port.folder / "main.py").read_bytes().decode()
    assert port.verified and written.startswith(
        "# coding: utf-8\r\n# 模型\r\nimport paddle\r\n\r\n"
    )
    assert os.access(port.folder / "main.py", os.X_OK)
    assert [each[:2] for each in port.remaining] == [("native.py", 3), ("old.py", 2)]
    assert "from paddle_helpers_ import Linear" in (port.folder / "paddle_helpers.py").read_text()


def test_an_interrupt_leaves_the_best_port_so_far(project, tmp_path):
    (project / "slow.py").write_text("import time\nopen('begun', 'w')\ntime.sleep(200)\n")
    command = [sys.executable, "-m", "compatkit", "port", "project", "-o", "ported"]
    (scratch := tmp_path / "scratch").mkdir()
    process = subprocess.Popen(
        [*command, "--run", "main.py", "--run", "slow.py"],
        stdout=subprocess.PIPE, text=True, env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )  # fmt: skip
    while process.poll() is None and not any("begun" in names for *_, names in os.walk(scratch)):
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    printed = process.communicate(timeout=100)[0]
    assert process.returncode == 130 and printed.startswith("? interrupted, and not verified")
    assert "paddle.compat.split(" in (tmp_path / "ported/main.py").read_text()
    assert sorted(os.listdir()) == ["ported", "project", "scratch"]


@pytest.mark.parametrize("command", ["compare", "trace"])
def test_compare_and_trace_take_a_scripts_arguments(project, command):
    code = "import sys, torch\nparts = torch.arange(4).split(int(sys.argv[-1]))\nparts[0] + 1\n"
    (project / "main.py").write_text(code)
    assert main([command, "project/main.py", "--size", "2"]) == 0
    assert main([command, "--strict", "project/main.py", "--size", "1"]) == 1
    assert main([command, "project/main.py", "--timeout", "30", "--", "--timeout", "2"]) == 0
    with pytest.raises(SystemExit):
        main([command, "project/main.py", "--strcit", "2"])


def test_the_arguments_are_part_of_a_case(project):
    (project / "main.py").write_text("import sys\ntorch.ones(int(sys.argv[1]))\n")
    result = ck.compare(project / "main.py", args=[3]).expect("same")
    ck.Results([result]).save("saved.jsonl")
    assert ck.load("saved.jsonl")[0].case.args == ("3",) and "args=('3',)" in result.to_pytest()
    assert "sys.argv = [__file__, '3']" in result.to_script("paddle")
    with pytest.raises(ck.UsageError, match="args= is a list"):
        ck.compare("1", args="--epochs 1")
