"""The files that a command writes: none replaces an input, and none is left half done."""

import os
from pathlib import Path

import pytest

import compatkit as ck
from compatkit.cli import main


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run.py").write_text("import torch\nimport model\ntorch.ones(model.SIZE)\n")
    Path("port.py").write_text("import paddle\npaddle.ones([2])\n")
    Path("model.py").write_text("SIZE = 2\n")
    Path("link.py").symlink_to("run.py")
    ck.known(["narrow", "relu"]).save("found.jsonl")
    os.link("found.jsonl", "again.jsonl")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("compare run.py -o ./run.py", "named twice"),
        ("compare run.py -o link.py", "named twice"),
        ("compare run.py --paddle port.py -o port.py", "named twice"),
        ("compare run.py -o model.py", "not a results file"),
        ("compare run.py -o absent/out.jsonl", "writable folder"),
        ("atlas narrow --findings model.py", "not a results file"),
        ("atlas narrow -o out --html out", "named twice"),
        ("known narrow --html .", "writable folder"),
        ("export found.jsonl --csv again.jsonl", "named twice"),
    ],
)
def test_a_command_refuses_before_it_starts(command, words, capsys):
    before = contents()
    assert main(command.split()) == 2
    shown = capsys.readouterr()
    assert words in shown.err and not shown.out and contents() == before


def test_earlier_results_and_an_empty_file_are_replaced():
    Path("empty").touch()
    for name in ("found.jsonl", "empty"):
        assert main(["compare", "run.py", "-o", name]) == 0
        assert [each.verdict for each in ck.load(name)] == ["same"]


def test_a_page_that_does_not_fit_leaves_the_old_one(capsys):
    resource = pytest.importorskip("resource")
    Path("page.html").write_text("old")
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        code = main(["known", "narrow", "--html", "page.html"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert code == 2 and "cannot write" in capsys.readouterr().err and contents() == before
