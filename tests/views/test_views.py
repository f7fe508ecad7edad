"""The picture, in both forms, and the exports."""

import re
import subprocess
import sys
from html import unescape

import numpy as np
import pytest

import compatkit as ck

CHAIN = "torch.arange(20.).reshape(4, 5).narrow(0, 1, 2).narrow(1, 2, 2)"


def words(html):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def test_both_forms_say_the_same():
    result = ck.compare(CHAIN)
    for form in (" ".join(str(result).split()), words(result._repr_html_())):
        assert "differs silently: paddle gives other values" in form
        assert "worst at [0, 0]: 7.0 in torch, 2.0 in paddle" in form
        assert "float32[2, 2]" in form


def test_only_differing_cells_are_marked_and_they_read_differently():
    result = ck.compare("torch.ones(3)", paddle="paddle.tensor([1, 1.00002, 1])")
    assert re.findall(r"(\S+)\*", str(result)) == ["1.0", "1.00002"]
    assert re.findall(r"<b>([\d.]+)&nbsp;≠</b>", result._repr_html_()) == ["1.0", "1.00002"]


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("torch.tensor(2.5)", "float32[]"),
        ("torch.arange(16).reshape(2, 2, 2, 2)", "[1, 1, :, :]"),
        ("torch.zeros(0, 3)", "(no elements)"),
        ("torch.tensor([1 - 2.5j])", "1-2.5j"),
        ("torch.tensor([float('nan'), -float('inf')])", "-inf"),
        ("{'a': [torch.ones(1), {'b': 2}]}", "result['a'][1]['b']"),
        ("torch.ones(2, 3).shape", "2, 3"),
        ("x = 1\ntorch.ones(2).repeat(-1)", "line 2: torch.ones(2).repeat(-1)"),
    ],
)
def test_kinds_of_result(code, shown):
    result = ck.compare(code)
    assert shown in str(result) and shown in words(result._repr_html_())


def test_an_error_is_cut_to_its_sentence_and_folded_whole():
    result = ck.compare("torch.ones(2).repeat_interleave(0)")
    assert "Hint" not in str(result) and "Hint" in result._repr_html_().partition("<details>")[2]


def test_a_big_tensor_shows_a_window_on_the_element_that_the_text_names():
    start = "x = torch.zeros(10, 1000, 1000)\n"
    result = ck.compare(start + "x", paddle=start + "x[7, 0, 0] = 1\nx[9, 500, 640] = 5\nx")
    assert "5.0*" in str(result) and "[640]" in str(result)
    assert "worst at [9, 500, 640]" in str(result)
    assert len(result._repr_html_().encode()) < 100_000


def test_many_big_results_stay_small():
    code = "[torch.rand(4, 4, 40, 40) + {} for _ in range(40)]"
    assert len(ck.compare(code.format(0), paddle=code.format(1))._repr_html_().encode()) < 110_000


def test_users_text_stays_text():
    tag = "<img src=x>"
    named = ["torch", ck.Target("paddle", name=tag)]
    shown = [
        ck.compare(
            f"import warnings\nwarnings.warn('{tag}')\nprint('{tag}')\n{{'{tag}': '{tag}'}}", named
        ),
        ck.compare(f"raise ValueError('{tag}')"),
        ck.compare_many([f"'{tag}'"]),
        ck.sweep("a, b", a=[tag], b=[tag]),
        ck.trace(f"x = '{tag}'\n{CHAIN}"),
        ck.compare(f"'{tag}', {CHAIN}").fix(),
        ck.exercise(f"'{tag}', a", tag, solution=f"'{tag}'", a=[tag]),
    ]
    quiz = ck.quiz(f"'{tag}'", tag, tag)
    for html in [*(each._repr_html_() for each in shown), quiz.html_form()]:
        assert "<img" not in html and "&lt;img" in html


def run(tmp_path, script):
    path = tmp_path / "test_exported.py"
    path.write_text(script)
    arguments = [sys.executable, path.name]
    return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)


def test_the_script_reproduces_without_compatkit(tmp_path):
    code = 'import torch.nn.functional as F\n"""\\\\"""\nF.relu(x.narrow(0, 0, 2))'
    result = ck.compare(code, inputs={"x": np.arange(6, dtype="float32")[2:]}, grad=True)
    assert "import compatkit" not in result.to_script()
    _, torch_side, paddle_side = run(tmp_path, result.to_script()).stdout.split("---")
    assert "float32[2] [2.0, 3.0]" in torch_side and "float32[2] [0.0, 1.0]" in paddle_side
    assert "'x.grad': 'float32[4] [0.125, 1.0, 0.0, 0.0]'" in torch_side


def test_a_static_side_exports_too(tmp_path):
    result = ck.compare("torch.arange(2).repeat(2)", ["torch", "paddle:static"])
    assert "int64[4] [0, 1, 0, 1]" in run(tmp_path, result.to_script("paddle:static")).stdout


def test_a_sparse_result_exports_too(tmp_path):
    result = ck.compare("torch.tensor([[1., 0]]).to_sparse_csr()")
    assert run(tmp_path, result.to_script()).stdout.count("float32[1, 2] [[1.0, 0.0]]") == 2


def test_the_pytest_test_pins_the_verdict():
    test = ck.compare("x.narrow(0, 0, 2)", inputs={"x": np.arange(6)[2:]}).to_pytest()
    exec(f"{test}\ntest_compatibility()", {})
    with pytest.raises(AssertionError, match="expected same, found value"):
        exec(test.replace("expect('value')", "expect()") + "\ntest_compatibility()", {})


def test_the_bug_report_has_versions_and_survives_backticks():
    result = ck.compare(f"'```'\n{CHAIN}")
    report = result.to_markdown()
    assert all(f"{seen.target}: {seen.version}" in report for seen in result.observations)
    assert f"````python\n'```'\n{CHAIN}\n````" in report


def test_the_script_shows_a_buffer_that_differs(tmp_path):
    code = "bn = torch.nn.BatchNorm1d(1, momentum=0.5)\nbn(torch.tensor([[0.0], [2.0]]))"
    result = ck.compare(code, paddle=code.replace("1d", "1D"))
    shown = run(tmp_path, result.to_script()).stdout
    assert (
        "'running_var': 'float32[1] [1.5]'" in shown and "'_variance': 'float32[1] [1.0]'" in shown
    )
