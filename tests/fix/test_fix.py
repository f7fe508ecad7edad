"""fix(): what it mends, what it emits, and when it refuses."""

import dataclasses
import importlib.util
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from plain_scripts import run_forked

import compatkit as ck
from compatkit.cli import main
from compatkit.fix.options import Options

TESTS = Path(__file__).parents[1]
CASES = [
    case["code"]
    for name in ("core_ops.json", "field.json")
    for case in json.loads((TESTS / "cases" / name).read_text())
    if case["verdict"] == "differs"
]
TEN_DIMENSIONS = "torch.ones(1).repeat(1,1,1,1,1,1,1,1,1,2)"
PROGRAMS = {
    "greedy_decoding": "Tensor.narrow",
    "grouped_query_attention": "Tensor.narrow",
    "rotary_embedding": "split",
    "swin_position_index": "Tensor.__iadd__",
    "top_p_sampling": "sort",
    "training_step": "nn.BatchNorm2d",
}
NARROW = "torch.arange(6)[2:].narrow(0, 1, 2)"
SCORES = "torch.eye(2, 3), torch.tensor([0, 2])"
HINT = ".fix()"


def apis(fix):
    return {site.api for site, option in fix.chosen.items() if option.remedies}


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
def test_a_program_is_mended_at_its_fault(name):
    code = (TESTS / "programs/short" / f"{name}.py").read_text()
    fix = ck.compare(code, timeout=60).fix()
    assert any(api.endswith(PROGRAMS[name]) for api in apis(fix))
    assert fix.proof.verdict == "same"
    assert "# culprit" in fix.code and "import torch" not in fix.code


@pytest.mark.parametrize(
    ("code", "line"),
    [
        (NARROW, "paddle.arange(6)[2:][1:3]"),
        ("torch.arange(6).split(2)", "paddle.compat.split(paddle.arange(6), 2)"),
        ("torch.nn.MaxPool2d(2)(torch.ones(1, 1, 4, 4))", "paddle.nn.MaxPool2D(2)("),
        ("torch.nn.LSTM(2, 3)(torch.randn(3, 3, 2))", "paddle.nn.LSTM(2, 3, time_major=True)("),
        ("n = torch.arange(3)\nn * torch.ones(3)", 'n.astype("float32") * paddle.ones(3)'),
        ("torch.eye(2).fliplr()", ".flip(axis=1)"),  # PaConvert's
    ],
)
def test_paddles_own_words_come_before_a_helper(code, line):
    fix = ck.compare(code).fix()
    assert line in fix.code and "def " not in fix.code and "class " not in fix.code


@pytest.mark.parametrize(
    ("code", "ordinary", "other"),
    [
        ("torch.arange(6)[0:].narrow(0, 1, 2), torch.ones(1).numel()", "[0:]", "[2:]"),
        ("torch.arange(6.0).chunk(3)", "6.0", "5.0"),
        ("torch.arange(2.0).chunk(2)", "2.0", "3.0"),
        ("t = torch.tensor(2.0)\nnot t, bool(t), 1 if(t.sum() and t) else 0", "2.0", "-2.0"),
        (f"torch.nn.functional.cross_entropy({SCORES}, ignore_index=-1)", "[0, 2]", "[-1, 2]"),
        (f"torch.nn.CrossEntropyLoss(ignore_index=-1)({SCORES})", "[0, 2]", "[-1, 2]"),
        ("x = torch.arange(6)\nif 0:\n    y = x * 2\n    x = y.split(2)\nx", "if 0", "if 1"),
        ("torch.arange(5.0).median(), torch.ones(1).numel()", "5.0", "6.0"),
        ("x = torch.arange(6)[2:]\nx.narrow(0, 1, 2) if 0 else x.numel()", "if 0", "if 1"),
        (
            "m = torch.nn.BatchNorm1d(2)\nm.training = False\nm(torch.randn(4, 2))",
            "False",
            "True",
        ),
    ],
)
def test_a_port_is_chosen_for_the_call_and_not_for_the_sample(code, ordinary, other):
    port = f"import numpy as np\n{ck.compare(code).fix().code}"
    head, _, tail = port.rpartition(ordinary)
    ck.compare(code.replace(ordinary, other), paddle=head + other + tail).expect("same")


def test_it_says_what_it_could_not_check():
    fix = ck.compare(
        "x = torch.randn(1, 1, 4, 4)\nif x.ndim == 2:\n    x = x.max(1)[0]\n"
        "torch.nn.MaxPool2d(2)(x)"
    ).fix()
    assert [line.line for line in fix.not_run] == [3] and "paddle.compat.max(x, 1)" in fix.code
    assert [str(line) for line in fix.limits] == ["line 4: nn.MaxPool2d differs with NaN"]
    assert "line 4: nn.MaxPool2d" in str(fix) and "line 3" in fix._repr_html_()


def test_a_line_that_never_ran_is_listed_even_if_its_objects_are_unknown():
    fix = ck.compare(f"def f(q: list[int]):\n    return q.split(2)\n{NARROW}").fix()
    assert [(line.line, "not ported" in line.why) for line in fix.not_run] == [(2, True)]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = torch.ones(2)\ntorch.nn.ReLU(inplace=True)(x) + x", "no longer changes its input"),
        (f"torch.nn.functional.cross_entropy({SCORES})", "with a label of -100"),
        ("torch.nn.functional.log_softmax(torch.eye(4), 1)", "on large values"),
    ],
)
def test_what_this_run_could_not_show_is_a_limit(code, words):
    assert words in str(ck.compare(code).fix().limits)


def test_a_scripted_function_is_ported():
    code = "@torch.jit.script\ndef f(x):\n    return x.split(2)[0]\nf(torch.arange(6.0))"
    assert "paddle.compat.split(x, 2)" in ck.compare(code).fix().code


def test_an_extensions_class_does_not_stop_the_port():
    fix = ck.compare(f"if 0:\n    torch.classes.own.Thing()\n{NARROW}").fix()
    assert [line.line for line in fix.not_run] == [2]


def test_a_call_with_unpacked_keywords_is_ported():
    code = "torch.nn.functional.interpolate(torch.ones(1, 1, 1, 2), **dict(size=(2, 2)))"
    assert ck.compare(code).fix()


def test_a_class_test_knows_every_class_that_the_port_builds():
    code = """\
from torch import nn
made, kinds = [nn.MaxPool1d(2), nn.ReLU()], (nn.MaxPool1d,)
losses = [nn.CrossEntropyLoss(), nn.CrossEntropyLoss(ignore_index=-1)]
made[0](torch.ones(1, 1, 4)), [each(torch.eye(2), torch.arange(2)) for each in losses]
if 0:
    found = [isinstance(made[0], kinds), *(isinstance(e, nn.CrossEntropyLoss) for e in losses)]
    assert all(found)
1"""
    port = ck.compare(code).fix().code
    ck.compare(code.replace("if 0:", "if 1:"), paddle=port.replace("if 0:", "if 1:")).expect("same")


def test_a_partial_port_names_each_line_that_is_left():
    result = ck.compare(f"a = {NARROW}\nb = torch._standard_gamma_grad(a * 1.0, a * 1.0)\na, b")
    fix = result.fix(partial=True)
    assert result.fix() is None and not fix.verified and "not verified" in str(fix)
    assert [(line.line, "_standard_gamma_grad" in line.why) for line in fix.remaining] == [
        (2, True)
    ]
    assert "[2:][1:3]" in fix.code
    assert ck.compare(NARROW).fix(partial=True).remaining == []


def test_a_port_that_still_needs_torch_is_not_verified():
    code = f"import importlib\nones = importlib.import_module('torch').ones(2)\n{NARROW}, ones"
    fix = ck.compare(code).fix(partial=True)
    assert not fix.verified and "without torch" in fix.remaining[0].why


def test_comments_inside_a_call_survive_and_the_diff_gives_the_reason():
    code = """\
from torch import nn
layer = nn.LSTM(
    2,  # features
    3,  # hidden
    batch_first=False,  # time first
)
layer(torch.randn(3, 3, 2))"""
    fix = ck.compare(code).fix()
    assert "    2,  # features\n    3,  # hidden\n    time_major=True,  # time first\n)" in fix.code
    assert "-     batch_first=False" in fix.diff and "take the batch first" in fix.diff


def test_classes_stay_classes_and_every_linear_has_torchs_layout():
    code = """\
from torch import nn
m = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 6))
kinds = [nn.Linear, nn.BatchNorm1d, nn.ReLU]
m(torch.randn(3, 4)), [isinstance(each, nn.BatchNorm1d) for each in m], [
    isinstance(m[0], kinds[0])]"""
    fix = ck.compare(code).fix()
    assert "Linear(paddle.compat.nn.Linear)" in fix.code and "nn.Linear(" not in fix.body
    assert "convert_weights" in str(fix)


def test_the_users_modules_are_ported_and_written_beside_nothing_else(tmp_path, capsys):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "__init__.py").write_text("from .cut import middle\n")
    original = "\ufeffimport torch\r\n\r\ndef middle(x):\r\n    return x[2:].narrow(0, 1, 2)\r\n"
    (tmp_path / "parts" / "cut.py").write_bytes(original.encode())
    script = tmp_path / "run.py"
    script.write_text(
        "import torch\nfrom parts import middle\nprint(middle(torch.arange(6)).tolist())"
    )
    assert main(["compare", str(script), "--fix", "--write", str(tmp_path / "port")]) == 1
    barred = "import runpy, sys\nsys.modules['torch'] = None\nsys.path.insert(0, {0!r})\n"
    runner = (barred + "runpy.run_path({0!r} + '/run.py')").format(str(tmp_path / "port"))
    assert run_forked("paddle", [runner]) == [(0, "[3, 4]\n")]
    assert main(["compare", str(script), "--write", str(tmp_path)]) == 2
    assert "nothing was written" in capsys.readouterr().err
    assert (tmp_path / "parts" / "cut.py").read_bytes() == original.encode()


def test_a_notebooks_imports_functions_and_variables_are_in_the_whole_script(tmp_path):
    import torch

    def middle(x, n=2, *, at=1):
        return torch.nn.functional.relu(x[2:].narrow(0, at, n))

    inputs = {"middle": middle, "F": torch.nn.functional, "x": torch.arange(6.0)}
    fix = ck.compare("print(F.pad(middle(x), (1, 0)).tolist())", inputs=inputs).fix()
    (written,) = fix.write(tmp_path)
    assert "def middle(x, n=2, *, at=1):" in written.read_text()
    assert "_Rebuild" not in written.read_text()
    barred = "import sys\nsys.modules['torch'] = None\n"
    assert run_forked("paddle", [barred + written.read_text()]) == [(0, "[0.0, 3.0, 4.0]\n")]


def test_a_live_model_is_ported_with_its_class():
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.norm = torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(2)

        def forward(self, x):
            return self.norm(self.a(x)[1:].narrow(1, 1, 2))

    fix = ck.compare("model(x)", inputs={"model": Net(), "x": torch.randn(4, 4)}).fix()
    assert "class Net(" in fix.code and "narrow" not in fix.body


def test_the_explanation_links_to_the_upstream_report():
    fix = ck.compare("torch.arange(5).chunk(2)").fix()
    link = "https://github.com/PaddlePaddle/Paddle/pull/68611"
    assert link in fix.explanation and link in fix._repr_html_()
    assert "looks intended" in fix.explanation


@pytest.mark.parametrize(
    "code",
    [
        f"{NARROW}, torch._standard_gamma_grad(torch.ones(1), torch.ones(1))",  # one has a remedy
        f"{NARROW}, torch.poisson(torch.full([50], 0.5))",  # can never be seen to match
        f"{NARROW}, torch.__name__",
        "torch._standard_gamma_grad(torch.ones(1), torch.ones(1))\ntorch.ones(2, 2).repeat(3)",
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


def test_a_port_that_raises_on_the_same_line_of_another_file_does_not_match():
    draft = ck.compare("torch.ones(2) + torch.ones(3)").fix()._draft
    assert draft.matches
    draft.proof["torch"].error["stack"] = [["other.py", 1, 0]]
    assert not dataclasses.replace(draft).matches


def test_code_that_crashes_is_never_its_own_fix():
    result = ck.compare("torch.arange(6.0).reshape(2, 3).transpose_(-1, -2)").expect("crash")
    assert apis(result.fix()) == {"Tensor.transpose_"}


def test_a_snippet_that_agrees_on_any_input_needs_no_remedy():
    fix = ck.compare("torch.arange(6).flip(0)").fix()
    assert fix.remedies == [] and fix.code == "import paddle\n\n\npaddle.arange(6).flip(0)\n"


def test_the_users_names_and_strings_are_left_alone():
    code = f"""
        from torch import chunk as cut
        chunk, tuple, math = "a,b".split(","), 3, 4  # taken
        chunk, tuple, math, cut(torch.arange(5), 2), f"{{{NARROW}.tolist()}}"
    """
    fix = ck.compare(code).fix()
    assert apis(fix) == {"chunk", "Tensor.narrow"}
    assert 'chunk, tuple, math = "a,b".split(","), 3, 4  # taken' in fix.code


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


def test_a_port_raises_in_the_same_turn_of_a_loop():
    fix = ck.compare("for n in (4, 0):\n    y = torch.arange(6).split(n)").fix()
    ck.compare("for n in (4, 0):\n    y = torch.arange(6).split(n)", paddle=fix.code).expect()
    assert ".split(n)" not in fix.code


WRONG = "paddle.arange(6)[2:].narrow(0, 1, 2)"


def test_a_hand_written_side_is_never_said_to_be_verified(tmp_path, capsys):
    (tmp_path / "a.py").write_text(NARROW)
    (tmp_path / "b.py").write_text(f"import paddle\n{WRONG}")
    command = ["compare", str(tmp_path / "a.py"), "--paddle", str(tmp_path / "b.py"), "--fix"]
    assert main([*command, "--json"]) == 1
    (sentence,) = json.loads(capsys.readouterr().out)["fix"]["not_covered"]
    assert "not used, verified or mended" in sentence and "stays `differs`" in sentence
    fix = ck.trace(NARROW, paddle=WRONG).fix()
    assert "narrow" not in fix.code
    for shown in (str(fix), fix._repr_html_()):
        assert "a new port, not your hand-written side; verified" in shown and "or mended" in shown


def test_the_kits_own_paddle_side_is_not_called_the_users():
    finding = next(each for each in ck.known("linalg.solve_triangular") if each.case.sides)
    assert "hand-written" not in str(finding.fix(partial=True))


def test_a_port_must_match_on_every_paddle_target():
    targets = ["torch", "paddle", "paddle:static", "paddle:compat"]
    fix = ck.compare("torch.arange(6).split(2)", targets).fix()
    assert "on paddle and paddle:static" in str(fix)
    assert [each.split(",")[0] for each in fix.not_covered] == [
        "The port did not run on paddle:compat"
    ]
    fix = ck.compare("torch.arange(3).tolist()", targets[:3]).fix(partial=True)
    assert not fix.verified and "paddle:static raises" in fix.remaining[0].why


def test_the_proof_is_as_strict_as_the_comparison():
    code = "x = torch.arange(3.0)\nx.expand(2, 3)"
    fix = ck.compare(code, strict=True).expect("alias").fix()
    ck.compare(code, paddle=fix.code, strict=True).expect("same")


@pytest.mark.parametrize(
    ("start", "encoding"),
    [
        ("# -*- coding: gbk -*-\n", "gbk"),
        ("#!/usr/bin/env python\r\n# vim: set fileencoding=shift_jis :\r\n", "shift_jis"),
        ("\n#coding=big5\n", "big5"),
        ("", "utf-8-sig"),
    ],
)
def test_a_written_port_starts_whatever_the_encoding_was(start, encoding, tmp_path):
    texts = {
        "run.py": f"import torch\nimport words\nprint(ascii('中' + words.END), {NARROW}.tolist())\n"
        "if 0:\n    import unreadable\n",
        "words.py": "END = '文'\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes((start + text).encode(encoding))
    (tmp_path / "unreadable.py").write_bytes(b"x = '\xff'")
    fix = ck.compare(tmp_path / "run.py").fix()
    written = fix.write(tmp_path / "port")
    assert [path.name for path in written] == [*texts]
    assert importlib.util.decode_source(written[0].read_bytes()) == fix.code
    assert runpy.run_path(str(written[1]))["END"] == "文"


def test_the_script_imports_the_ported_modules_and_takes_none_of_their_names(tmp_path):
    (tmp_path / "model.py").write_text(f"import torch\ndef middle():\n    return {NARROW}\n")
    fix = ck.compare("import model\nmodel.middle()", path=tmp_path / "model.ipynb").fix()
    assert [path.name for path in fix.write(tmp_path / "port")] == ["model_.py", "model.py"]
    beside = f"import sys\nsys.path.insert(0, {str(tmp_path / 'port')!r})\n"
    assert run_forked("paddle", [beside + fix.script]) == [(0, "int64[2] [3, 4]\n")]


def test_a_port_is_written_whole_or_not_at_all(tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "large.py").write_text(f"# {'-' * 5000}\n")
    (tmp_path / "run.py").write_text(f"import torch\nimport large\n{NARROW}")
    fix, folder = ck.compare(tmp_path / "run.py").fix(), tmp_path / "port"
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # room for the first file only
    try:
        with pytest.raises(ck.UsageError, match="cannot write .*large.py"):
            fix.write(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(folder.iterdir())
    (folder / "large.py").symlink_to("nowhere")
    with pytest.raises(ck.UsageError, match="nothing was written"):
        fix.write(folder)
    (folder / "large.py").unlink()
    assert sorted(fix.write(folder)) == sorted(folder.iterdir())


def test_betas_may_be_a_variable():
    code = "b = 0.8, 0.9\nw = torch.nn.Parameter(torch.ones(2))\no = torch.optim.Adam([w], betas=b)"
    assert ck.compare(f"{code}\n(w * w).sum().backward()\no.step()\nw * 1").fix()


def test_a_spelling_that_reads_past_a_tensor_is_not_verified(monkeypatch):
    """PaConvert's reads a 3 by 3 matrix here, and is right if the rest of that holds zeros."""
    code = (
        "x, y = torch.ones(1, 1), torch.tensor([[7.0], [1], [-6]])\n"
        "torch.linalg.solve_triangular(x, y, upper=True, left=False, unitriangular=True)"
    )
    port = ck.compare(code).fix().code
    wider = {"ones(1, 1)": "ones(2, 2)", "[[7.0], [1], [-6]]": "[[7.0, 2], [1, 3], [-6, 5]]"}
    for old, new in wider.items():
        code, port = code.replace(old, new), port.replace(old, new)
    ck.compare(code, paddle=port).expect("same")
    monkeypatch.setattr(Options, "further", lambda *_: [])  # no better spelling is known
    fix = ck.compare("torch.arange(5.0).median()").fix(partial=True)
    assert fix.proof.verdict == "same" and not fix.verified and "luck" in fix.remaining[0].why


TRACKED = "w = torch.tensor([1.0, 2], requires_grad=True)\nb = torch.zeros(2, 2) + w\n"


@pytest.mark.parametrize("write", ["b[0].mul_(3)", "b[0][:] = 3 * w", "b[0][1] += w[0]"])
def test_a_write_that_the_gradient_misses_is_not_verified(write):
    fix = ck.compare(f"{TRACKED}{write}\nb").fix(partial=True)
    assert not fix.verified and [(e.line, "grad of w" in e.why) for e in fix.remaining] == [
        (3, True)
    ]


@pytest.mark.parametrize("rest", ["b[0] += w\nb", "b[0][:] = w\nb.sum().item() + 0"])
def test_a_write_that_harms_no_gradient_is_verified(rest):
    assert ck.compare(TRACKED + rest).fix()


@pytest.mark.parametrize(
    ("code", "hiding", "showing"),
    [
        ("x = torch.ones(4)\nv = x[:2]\nv += 0.0\nx * 1", "0.0", "5.0"),
        (
            "m = torch.nn.PReLU()\nwith torch.no_grad():\n    for p in m.parameters():\n"
            "        p -= 0.0\nm(-torch.ones(2))",
            "0.0",
            "5.0",
        ),
        ("t = torch.tensor([2.0])\nany(t), all(t), any(e for e in t), all([1])", "2.0", "-2.0"),
        (
            "m = torch.nn.Embedding(3, 2, padding_idx=0)\ntorch.nn.init.ones_(m.weight)\n"
            "m(torch.tensor([1, 2]))",
            "[1, 2]",
            "[0, 2]",
        ),
    ],
)
def test_a_fault_that_this_run_hides_is_mended(code, hiding, showing):
    head, _, tail = ck.compare(code).fix().code.rpartition(hiding)
    ck.compare(code.replace(hiding, showing), paddle=head + showing + tail).expect("same")


def test_a_fault_that_this_run_hides_is_listed_if_it_is_not_mended():
    code = """\
t = torch.tensor(2.0)
a = t or 5
b = getattr(torch, "abs")(t)
try:
    c = torch.nn.functional.nll_loss(torch.eye(2), torch.arange(2))
except RuntimeError:
    c = None
a, b, c, None or t, (t > 0) and 1"""
    words = {2: "negative", 3: "getattr", 5: "-100", 6: "ValueError"}
    limits = ck.compare(code).fix().limits
    assert sorted(each.line for each in limits) == [*words]
    assert all(words[each.line] in each.why for each in limits)


def test_a_setting_of_torchs_runtime_becomes_a_comment():
    fix = ck.compare(f"if 0:\n    torch.backends.cudnn.benchmark = True\n{NARROW}").fix()
    assert "# Not needed in Paddle: torch.backends.cudnn.benchmark = True\n    pass\n" in fix.code
    assert fix.code.count("torch") == 1 and "Backend" not in fix.code


def test_a_program_that_torch_does_not_finish_is_not_said_to_have_idle_lines():
    fix = ck.compare(f"y = {NARROW}\nwhile True:\n    pass", timeout=0.2).fix(partial=True)
    assert not fix.verified and not fix.not_run and "give a longer timeout" in str(fix)
