"""`paddle:to_static` runs a snippet's functions and models, or the whole of it, as graphs."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import compatkit as ck

TARGETS = ["torch", "paddle:to_static"]
MODEL = """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Linear(3, 3)

    def forward(self, x):
        h = self.fc(x)
        {}
        return h * 2

def main():
    loss = Net()(torch.randn(2, 3)).pow(3).sum()
    loss.backward()
    print(loss.item())

main()
"""
WRITES = {
    "a = torch.tensor([2.0])\nb = a + 1\na.mul_(b)\na": "drops the write of `a.mul_(b)`",
    "a = torch.ones(2)\na.add_(a * 2)": "drops the write",
    "def f(a, b):\n    a.mul_(b)\n    return b\nx = torch.ones(2)\ny = f(x, x * 3)": "drops the",
    MODEL.format("h.add_(x)"): "drops the write of `h.add_(x)`",
    MODEL.format("h = h.view(h.size(0), -1) * h.data"): "Write `h.reshape(h.size(0), -1)`",
    "m = torch.zeros(2, 2)\nm[0][1] = 5\nm": "writes to a copy",
    "m = torch.zeros(2, 2)\nrow = m[0]\nrow[1] = 5\nm": "writes to a copy",
    "m = torch.zeros(2, 2)\nrow = m[0]\nm[0] = 7\nrow": "row is a stale copy",
}
VERDICTS = {
    "torch.randn(2, 3).sum(0)": "same",
    "x = torch.randn(3)\ny = x * 2 if x.sum() > 0 else x\nz = y + 1": "same",
    "x = torch.tensor([2.0, 0, 4])\nv = x[x > 0]\nprint('mean', v.sum() / v.shape[0])": "same",
    "x = torch.ones(3)\nwith torch.no_grad():\n    y = x * 2\n    y + 1": "same",
    "double = lambda a: a * 2\ndouble(torch.ones(2))": "same",
    "def f(a):\n    return -a if a.sum() > 0 else a\nf(torch.ones(2)), f(-torch.ones(2))": "same",
    "torch.nn.Linear(3, 2)(torch.randn(4, 3))": "same",
    MODEL.format("h = h + x"): "same",
    "def ones(n):\n    return torch.ones(n)\nones(3)": "inconclusive",
    "torch.nn.Dropout()(torch.ones(20))": "inconclusive",
    "torch.ones(2) + torch.ones(3)": "inconclusive",
}


def test_verdicts():
    assert {each.code: each.verdict for each in ck.compare_many(VERDICTS, TARGETS)} == VERDICTS


@pytest.mark.parametrize("code", WRITES, ids=range(len(WRITES)))
def test_a_lost_write_gets_its_cause_and_a_port_that_is_right_there(code):
    result = ck.compare(code, [*TARGETS, "paddle"])
    assert [each.verdict for each in result.outcomes] == ["differs", "same"]
    assert WRITES[code] in " ".join(str(result).split())
    fixed = result.fix()
    assert "static graph" in fixed.explanation
    ck.compare(code, TARGETS, paddle=fixed.code).expect("same")


def test_an_error_has_the_snippets_line():
    whole = ck.compare(
        "x = torch.ones(4)\nfor _ in 'ab':\n    x = x + 1\n    x.zero_()\nx", TARGETS
    )
    error = whole.expect("missing")[1].error
    assert error["line"] == 4
    assert ", line 4, in " in error["traceback"] and "to_static_tmp" not in error["traceback"]
    assert ck.compare(MODEL.format("h.zero_()"), TARGETS).expect("missing")[1].error["line"] == 9


def adding(a, b):
    a.add_(b)
    return a * 1


def test_inputs_are_fed_and_may_be_functions_and_models():
    x = np.arange(3, dtype="float32")
    ck.compare("x.sin() * x", TARGETS, inputs={"x": x}, grad=True).expect("same")
    ck.compare("model(x)", TARGETS, inputs={"x": x, "model": torch.nn.Linear(3, 2)}).expect("same")
    result = ck.compare("f(x, x + 1)", TARGETS, inputs={"x": x, "f": adding}).expect("value")
    assert "drops the write" in str(result)


@pytest.mark.parametrize("code", [list(WRITES)[0], list(WRITES)[2]])
def test_a_script_loses_the_write_too(code, tmp_path):
    (tmp_path / "both.py").write_text(ck.compare(code, TARGETS).to_script())
    ran = subprocess.run([sys.executable, "both.py"], cwd=tmp_path, capture_output=True, text=True)
    _, ours, _, theirs = ran.stdout.splitlines()
    assert ours != theirs and ours.count("float32") == theirs.count("float32") > 0


def test_the_cards_of_in_place_ops_say_it():
    assert "to_static" in str(ck.known("Tensor.mul_")) and "to_static" not in str(ck.known("mul"))
    calls = [
        "add_(x)",
        "mul_(x)",
        "sub_(x)",
        "div_(x)",
        "exp_()",
        "clamp_(0, 1)",
        "zero_()",
        "fill_(3)",
    ]
    results = ck.compare_many([f"x = torch.full([2], 2.0)\nx.{c}\nx" for c in calls], TARGETS)
    assert {each.verdict for each in results} == {"differs"}
    assert len(results.where(aspect="value")) > len(results.where(aspect="missing")) > 0
