"""Exports hold whatever errors, labels and target names hold."""

import csv
import types
from xml.etree import ElementTree

import mistune
import pytest
from plain_scripts import run_forked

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
    script, done = result.to_script(1), []
    core = types.SimpleNamespace(  # a build that lacks one of the two flags
        set_cublas_switch=done.append,
        set_cudnn_switch=done.append,
        globals=lambda: ["FLAGS_cudnn_allow_tf32"],
    )
    paddle = types.SimpleNamespace(base=types.SimpleNamespace(core=core), set_flags=done.append)
    exec(script[script.index("for _library") : script.index("torch = paddle")], {"paddle": paddle})
    assert done == [tf32, tf32, {"FLAGS_cudnn_allow_tf32": tf32}]


ONES = "torch.ones(2)"
PRINTS = [
    (f"with torch.no_grad():\n    x = {ONES}\n    x * 2", False, "float32[2] [2.0, 2.0]"),
    ("if False: 1\nelse: 2", False, "2"),
    ("if False:\n    1\nelse:\n    x = 2", False, "{'x': 2}"),
    (f"x = {ONES}; x * 8", True, "'x.grad': 'float32[2] [1.0, 8.0]'"),
    (f"if True:\n    x = {ONES}  # one\n    x * 8", True, "'x.grad': 'float32[2] [1.0, 8.0]'"),
    (f"xs = [{ONES}]\nxs[0] * 8", True, "'xs[0].grad': 'float32[2] [1.0, 8.0]'"),
    (f"x = {ONES}\nx = x * 8\nx", True, "'x.grad': 'float32[2] [1.0, 8.0]'"),
    (f"x = {ONES}\ny = x * 8\nx = {ONES}\ny + 16 * x", True, """"x'.grad": 'float32[2] [2.0, 16"""),
    (f"x = {ONES}\nx.add_(x)\nx + 1", True, "float32[2] [3.0, 3.0]"),
    (f"x = {ONES}\nx.add_(x)", True, "float32[2] [2.0, 2.0]"),
    (f"{ONES} * 8", True, "float32[2] [8.0, 8.0]"),
]


def test_scripts_print_the_last_value_and_the_gradients():
    results = [ck.compare(code, grad=grad) for code, grad, _ in PRINTS]
    for at, framework in enumerate(("torch", "paddle")):
        scripts = [result.to_script(at) for result in results]
        for ran, script, (*_, wanted) in zip(run_forked(framework, scripts), scripts, PRINTS):
            assert ran.code == 0 and wanted in ran.printed, script
    assert "# Not shown: the gradient of input 1." in scripts[-1]


def test_a_hand_written_sides_script_rebuilds_only_what_it_needs():
    def only_for_torch(value):
        return value + 1

    result = ck.compare("f(n)", paddle="n + 1", inputs={"f": only_for_torch, "n": 1}).expect()
    assert "only_for_torch" in result.to_script(0) and "only_for_torch" not in result.to_script(1)
