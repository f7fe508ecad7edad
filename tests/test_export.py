"""Exports hold whatever errors, labels and target names hold."""

import csv
from xml.etree import ElementTree

import mistune
import pytest

import compatkit as ck
from compatkit.core.targets import Target

TEXTS = ["a\0b\rc\x0c\ud800", "encoding: nope", '"""\\', "`x` <img src=x>\n# [a](b) ~~c~~ ```"]


@pytest.fixture(scope="module", params=TEXTS, ids=ascii)
def result(request):
    text = request.param
    targets = ["torch", Target("paddle", name=text)]
    (found,) = ck.compare_many([f"raise OSError({text!r})"], targets, paddle=["raise KeyError"])
    found.case.labels[text] = text
    return found


def test_scripts_compile(result):
    for script in (
        result.to_script(),
        result.to_script(0),
        result.to_script(1),
        result.to_pytest(),
    ):
        compile(script.encode(), "script.py", "exec")


def test_names_stay_text(result, tmp_path):
    results = ck.Results([result])
    markdown = mistune.html(result.to_markdown().encode().decode())
    for page in (markdown, results._repr_html_(), ck.changes([], results)._repr_html_()):
        assert not [tag for tag in ("<img", "<a ", "<h1", "<del") if tag in page]
    results.to_junit(tmp_path / "out.xml")
    assert len(ElementTree.parse(tmp_path / "out.xml").findall(".//testcase")) == 1
    results.to_csv(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.DictReader(file))) == 1


@pytest.mark.parametrize("tf32", [False, True])
def test_a_gpu_script_sets_tf32_as_the_case_did(tf32):
    result = ck.compare("torch.ones(1)", tf32=tf32)
    assert "tf32" not in result.to_script()
    result.case = result.case.replace(targets=tuple(t.on("gpu") for t in result.case.targets))
    for flag in ("cuda.matmul", "cudnn"):
        assert f"\ntorch.backends.{flag}.allow_tf32 = {tf32}\n" in result.to_script(0)
    for flag in ("cudnn", "cublas"):
        assert f"'FLAGS_{flag}_allow_tf32': {tf32}" in result.to_script(1)
