"""fix(): what it mends, what it emits, and when it refuses."""

import json
from pathlib import Path

import numpy as np
import pytest
from plain_scripts import run_forked

import compatkit as ck

HERE = Path(__file__).parent
CASES = [
    case["code"]
    for name in ("core_ops.json", "field.json")
    for case in json.loads((HERE / "cases" / name).read_text())
    if case["verdict"] == "differs"
]
TEN_DIMENSIONS = "torch.ones(1).repeat(1,1,1,1,1,1,1,1,1,2)"
PROGRAMS = {
    "greedy_decoding": {"torch_narrow"},
    "grouped_query_attention": {"torch_narrow"},
    "rotary_embedding": {"paddle.compat.split"},
    "swin_position_index": {"in_place"},
    "top_p_sampling": {"paddle.compat.sort"},
    "training_step": {"torch_BatchNorm2d", "torch_SGD"},
}
NARROW = "torch.arange(6)[2:].narrow(0, 1, 2)"
HINT = ".fix()"


def names(fix):
    return {remedy.name for remedy in fix.remedies}


@pytest.fixture(scope="module")
def fixes():
    return {code: ck.compare(code, timeout=3).fix() for code in CASES}


def test_every_labelled_case_is_fixed_but_the_one_that_paddle_cannot_hold(fixes):
    assert [code for code, fix in fixes.items() if not fix] == [TEN_DIMENSIONS]


def test_the_code_is_valid_as_the_paddle_side(fixes):
    for code in [code for code in CASES if fixes[code]][::4]:
        ck.compare(code, paddle=fixes[code].code).expect("same")


def test_the_code_runs_with_paddle_alone(fixes):
    found = [fix for fix in fixes.values() if fix]
    barred = "import sys\nsys.modules['torch'] = sys.modules['compatkit'] = None\n"
    ran = run_forked("paddle", [barred + fix.code for fix in found])
    assert [each.code for each in ran] == [int(bool(fix.proof[0].error)) for fix in found]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gets_only_the_remedies_it_needs(name):
    code = (HERE / "programs" / f"{name}.py").read_text()
    fix = ck.compare(code, timeout=60).fix()
    assert names(fix) == PROGRAMS[name]
    assert fix.proof.verdict == "same"
    assert "# culprit" in fix.code and "import torch" not in fix.code


def test_a_remedy_that_is_not_needed_is_dropped():
    fix = ck.compare(f"{NARROW}.repeat_interleave(2).float().sqrt().argmax(), {NARROW}").fix()
    assert names(fix) == {"torch_narrow"}
    assert "Tensor.narrow (looks like a fault): Paddle's narrow forgets" in fix.explanation
    assert "->" not in fix.code and "torch_sqrt" not in fix.code


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("torch.arange(6).split(2)", "paddle.compat.split"),
        ("x = torch.zeros(4)\nx.split(2)[0].fill_(1)\nx", "torch_split"),
        ("torch.tensor([[1.0, 3]]).max(1)", "paddle.compat.max"),
        ("torch.tensor([[1.0, np.nan, 3]]).max(1)", "torch_max"),
    ],
)
def test_paddles_own_spelling_is_preferred_where_it_is_enough(code, name):
    assert names(ck.compare(code).fix()) == {name}


def test_the_explanation_links_to_the_upstream_report():
    fix = ck.compare("torch.arange(5).chunk(2)").fix()
    link = "https://github.com/PaddlePaddle/Paddle/pull/68611"
    assert link in fix.explanation and link in fix._repr_html_() and "looks intended" in str(fix)


@pytest.mark.parametrize(
    "code",
    [
        f"{NARROW}, torch.special.airy_ai(torch.ones(1))",  # only one of two has a remedy
        f"{NARROW}, torch.poisson(torch.full([50], 0.5))",  # can never be seen to match
        f"{NARROW}, torch.__name__",
        "torch.special.airy_ai(torch.ones(1))\ntorch.ones(2, 2).repeat(3)",  # raises too early
        "undefined_name",
        "1 +",
    ],
)
def test_no_fix_unless_running_showed_the_same(code):
    assert ck.compare(code).fix() is None


@pytest.mark.parametrize(
    "code",
    ["torch.ones(2, 2).repeat(3)", "x = torch.tensor([1, 2])\nx /= 2", "torch.ones(3)[::-1]"],
)
def test_a_port_raises_what_torch_raises(code):
    theirs, ours = (seen.error for seen in ck.compare(code).fix().proof.observations)
    assert ours["type"] == theirs["type"]


def test_code_that_was_seen_to_crash_is_never_its_own_fix(fixes):
    assert all(fix.remedies for fix in fixes.values() if fix)


def test_a_snippet_that_agrees_needs_no_remedy():
    fix = ck.compare("torch.arange(6).narrow(0, 1, 2)").fix()
    assert (
        fix.remedies == [] and fix.code == "import paddle\n\n\npaddle.arange(6).narrow(0, 1, 2)\n"
    )


def test_the_users_names_and_strings_are_left_alone():
    code = f"""
        from torch import chunk as cut
        sliced, min, math = "a,b".split(","), 3, 4  # taken
        sliced, min, math, cut(torch.arange(5), 2), f"{{{NARROW}.tolist()}}"
    """
    fix = ck.compare(code).fix()
    assert names(fix) == {"torch_chunk", "torch_narrow"}
    assert 'sliced, min, math = "a,b".split(","), 3, 4  # taken' in fix.code


def test_inputs_are_used_and_the_script_rebuilds_them():
    fix = ck.compare("x[2:].narrow(0, 1, 2)", inputs={"x": np.arange(6) * 11}).fix()
    (ran,) = run_forked("paddle", [fix.script])
    assert ran.code == 0 and "[33, 44]" in ran.printed


def test_gradients_are_verified_when_they_were_compared():
    code = "x = torch.tensor([1.0, 2, 3], requires_grad=True)\n(x * x)[1:].narrow(0, 1, 1)"
    fix = ck.compare(code, grad=True).fix()
    assert fix.proof.case.grad and fix.proof["paddle"].grads


def test_a_static_target_is_verified_as_a_static_program():
    fix = ck.compare("torch.arange(6).split(2)", ["torch", "paddle:static"]).fix()
    assert fix.proof[1].route == "static"


def test_the_reference_must_be_torch():
    with pytest.raises(ck.UsageError, match="needs torch as the reference"):
        ck.compare(NARROW, ["paddle", "torch"]).fix()


def test_the_view_offers_a_fix_under_a_difference_only():
    differing = ck.compare(NARROW)
    assert HINT in differing._repr_html_()
    assert HINT not in ck.compare("torch.arange(6).narrow(0, 1, 2)")._repr_html_()
    assert HINT not in ck.compare(NARROW, paddle="paddle.ones([1])")._repr_html_()
    assert HINT not in ck.compare("torch.special.airy_ai")._repr_html_()


def test_a_port_raises_in_the_same_turn_of_a_loop():
    fix = ck.compare("for n in (4, 0):\n    y = torch.arange(6).split(n)").fix()
    ck.compare("for n in (4, 0):\n    y = torch.arange(6).split(n)", paddle=fix.code).expect()
    assert ".split(n)" not in fix.code
