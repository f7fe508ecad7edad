"""An exported test file runs without torch, and passes and fails as the kit's verdicts say."""

import os
import random
import re
import subprocess
import sys

import numpy as np
import pytest

import compatkit as ck
from compatkit.cli import main
from compatkit.knowledge import shipped
from compatkit.running.runner import run_many
from compatkit.views.unittests import classes_of

NAMED = ["repeat", "meshgrid", "split_with_sizes", "narrow", "numel", "repeat_interleave"]
STATIC = ck.Target("torch"), ck.Target("paddle:static")


def outcomes(path):
    """Runs the file where torch and the kit cannot be imported. Gives each test's last word."""
    for name in ("torch", "compatkit"):
        (path.parent / f"{name}.py").write_text("raise ImportError")
    quiet = {**os.environ, "GLOG_minloglevel": "3"}
    ran = subprocess.run([sys.executable, path, "-v"], capture_output=True, text=True, env=quiet)
    assert re.search(r"\nRan \d+ test", ran.stderr), ran.stderr[-3000:]
    lines = re.findall(
        r"(?ms)^test_(\w+) \(__main__\.(\w+)\.\w+\)\s.*?\b(ok$|FAIL$|ERROR$|skipped)", ran.stderr
    )
    return {(name, mode): word for mode, name, word in lines}, ran.stderr


def disagreements(records, folder):
    """Lists the tests that end otherwise than the verdict on their case says."""
    ck.Results(records).to_unittest(folder / "test_it.py")
    ended, log = outcomes(folder / "test_it.py")
    classes = [each for each in classes_of(records) if not each.skipped]
    in_static = [each for each in classes if ended[each.name, "static"] != "skipped"]
    static = run_many([each.record.case.replace(targets=STATIC, grad=False) for each in in_static])
    verdicts = {(each.name, "dygraph"): each.record.verdict for each in classes}
    verdicts |= {(each.name, "static"): found.verdict for each, found in zip(in_static, static)}
    allowed = {
        "same": ["ok"],
        "differs": ["FAIL", "ERROR"],
        "inconclusive": ["ok", "FAIL", "ERROR"],
    }
    return [
        (*key, verdict, ended[key])
        for key, verdict in verdicts.items()
        if ended[key] not in allowed[verdict]
    ]


def drawn(seed):
    measured = sorted(api for api, name in shipped.names().items() if "op" in name)
    return random.Random(seed).sample(measured, 30)


@pytest.mark.parametrize(
    "apis", [NAMED, drawn(int(os.environ.get("SEED", 0)))], ids=["named", "drawn"]
)
def test_the_tests_of_cards_end_as_the_verdicts_say(apis, tmp_path):
    records = [each for api in apis for each in ck.known(api)._cases_to_test()]
    classes = classes_of(records)
    assert len([each for each in classes if not each.skipped]) > max(
        3 * len(apis), 0.85 * len(classes)
    )
    assert not disagreements(records, tmp_path)


def test_a_card_covers_each_way_to_call_and_repeats_none():
    text = ck.known("add").to_unittest()
    for call in [
        "paddle.add(x, y)",
        "x.add(y)",
        "paddle.add(input=x, other=y)",
        "out=out",
        "x + y",
    ]:
        assert call in text
    bodies = re.findall(r"(?s)def compute.*?(?=def test|@)", text)
    assert (
        6 < len(bodies) == len(set(bodies)) < 25 and "torch." not in text.partition("class Test")[2]
    )
    in_place = ck.known("Tensor.add_").to_unittest()
    assert "x.add_(y)" in in_place and "@unittest.skip('a static graph has no in-place" in in_place


SNIPPETS = {
    "x = torch.randn(2, 3)\nx.softmax(1)": "same",
    "torch.arange(6).split(2)": "differs",
    "torch.arange(6).reshape(2, 3).numel()": "differs",
    "x = torch.arange(4.0)\ny = x[1:]\ny.add_(torch.ones(3))": "same",
    "from torch import nn\na = nn.functional.relu(torch.ones(2) / 0)\nb = a.sum().item()": "same",
    "torch.ones(2) + torch.ones(3)": "same",
    "torch.tensor([1.5], dtype=torch.bfloat16), torch.zeros(0, 2), torch.ones(1).dtype": "same",
    "layer = torch.nn.Linear(3, 3)\nx = torch.randn(2, 3)\nlayer(x)": "same",
    "x = torch.randn(4, 200)\n(x * 100).cumsum(1)[:, -1]": "same",
    's = \'"""\\nimport os\'  # """\ntorch.ones(1), s': "same",
}


def test_the_tests_of_snippets_end_as_the_verdicts_say(tmp_path):
    results = ck.compare_many(SNIPPETS)
    assert [each.verdict for each in results] == list(SNIPPETS.values())
    more = [
        ck.compare("x * scale", inputs={"x": np.arange(3, dtype="float32"), "scale": 2}, grad=True),
        ck.compare("torch.ones(2).sum()", paddle="paddle.ones([2]).sum() * (1 + 1e-3)"),
        ck.compare("torch.rand(20000)", distribution=True),
        ck.compare("torch.rand(4000)", paddle="paddle.rand([4000]) ** 2", distribution=True),
        *ck.sweep("torch.arange(4).split(size)", size=[1, 2, 3]),
    ]
    assert not [each.skipped for each in classes_of([*results, *more]) if each.skipped]
    assert not disagreements([*results, *more], tmp_path)


def test_a_crash_fails_its_own_test_and_no_other(tmp_path):
    crash = "import ctypes\nctypes.string_at(0)"
    results = ck.compare_many(["torch.ones(1)", "torch.ones(2)"], paddle=[crash, None])
    results.to_unittest(tmp_path / "test_it.py")
    assert list(outcomes(tmp_path / "test_it.py")[0].values()) == ["FAIL", "FAIL", "ok", "ok"]


def test_a_case_that_no_test_can_stand_for_is_skipped_or_refused():
    results = ck.compare_many(
        ["torch.randn(3).sum()", "import einops\ntorch.ones(1)", "torch.ones(1)"]
    )
    assert results.to_unittest().count("@unittest.skip(") == 2
    for result, words in zip(results, ["in no variable", "imports einops"]):
        with pytest.raises(ck.UsageError, match=words):
            result.to_unittest()


def test_the_command_writes_the_same_file_and_replaces_none_of_the_users(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    results = ck.atlas("narrow", "float32", samples=2).where(variant="plain")
    results.save("run.jsonl")
    for _ in range(2):
        assert main(["export", "run.jsonl", "--unittest", "test_narrow.py"]) == 0
    assert (tmp_path / "test_narrow.py").read_text() == results.to_unittest()
    (tmp_path / "mine.py").write_text("precious")
    assert main(["export", "run.jsonl", "--unittest", "mine.py"]) == 2
    assert (
        tmp_path / "mine.py"
    ).read_text() == "precious" and "another name" in capsys.readouterr().err


@pytest.mark.parametrize(
    "code, reason",
    [
        ("m = torch.nn.Linear(2, 2)\nm.weight.data *= 0.5\nm(torch.ones(2))", "change its layers"),
        ("m = torch.nn.Embedding(3, 2)\nm.weight.data.chunk(3)[0].fill_(1)\nm.weight", "change"),
        ("x = torch.randn(2, 3)\nrow = x[0]\nrow[0] = 0\nx + 1", "change x"),
        ("torch.nn.Linear(2, 2)(torch.ones(2))", "in no variable"),
    ],
)
def test_last_values_are_never_taken_for_the_first(code, reason):
    with pytest.raises(ck.UsageError, match=reason):
        ck.compare(code).to_unittest()


def test_an_edited_export_is_not_replaced(tmp_path):
    result, path = ck.compare("torch.ones(2)"), tmp_path / "test_it.py"
    ck.compare("torch.zeros(2)").to_unittest(path)
    result.to_unittest(path)
    assert path.read_text() == result.to_unittest()
    path.write_text(edited := path.read_text() + "# a case of my own\n")
    with pytest.raises(ck.UsageError, match="edited"):
        result.to_unittest(path)
    assert path.read_text() == edited
