"""Every verdict, aspect and note, and the ways in which a false one could arise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

import compatkit as ck
from compatkit.core.observation import Observation
from compatkit.core.tensors import TOLERANCES, mismatch
from compatkit.judge.diff import are_plainly_same, judge_without_reruns
from compatkit.preparing.make import make_case
from compatkit.views.reasons import worded

FAULT = "torch.arange(6.)[2:].narrow(0, 0, 2)"


@pytest.mark.parametrize(
    ("code", "paddle", "expected"),
    [
        ("torch.ones(2)", "paddle.ones(2, 1) * 2", "value shape"),
        ("torch.ones(2)", "paddle.full([2], 2)", "value"),
        ("torch.ones(2)", "paddle.full([2], 2, 'int64')", "value dtype"),
        ("torch.ones(2)", "paddle.ones([2], 'float64')", "dtype"),
        ("1", "1.0", "structure"),
        ("True", "1", "structure"),
        ("{'a': 1}", "{'b': 1}", "structure"),
        ("{'a': 1, 'b': 2}", "{'b': 2, 'a': 1}", "same"),
        ("torch.ones(2)", "np.ones(2, 'float32')", "structure"),
        ("torch.ones(2).grad", "paddle.ones(2)", "structure"),
        ("torch.ones(2).grad", None, "same"),
        ("torch.ones(2).dtype, torch.ones(2).device", None, "same"),
        ("torch.float32", "paddle.float64", "dtype"),
        ("2**70", "2**70 + 1", "value"),
        ("2**62", "2**62 + 1", "value"),
        ("'a'", "'b'", "value"),
        ("float('nan')", None, "same"),
        ("torch.tensor(float('inf'))", "paddle.tensor(-float('inf'))", "value"),
        ("torch.tensor(float('inf'))", "paddle.tensor(3e38)", "value"),
        ("torch.tensor(complex('nan+1j'))", "paddle.tensor(complex('nan+2j'))", "value"),
        ("torch.linspace(0, 1, 50).exp().sum().item()", None, "same"),
        ("0.1", "0.1 + 1e-6", "value"),
        ("(1, 2)", "[1, 2]", "container"),
        ("x = torch.ones(2)\nx.expand(2, 2)", None, "alias"),
        ("torch.ones(2, requires_grad=True)", "paddle.ones(2)", "requires_grad"),
        ("torch.ones(2).repeat(-1)", None, "error-type"),
        ("torch.sum(torch.ones(2, 2), dim=0)", "paddle.sum(paddle.ones(2), nope=0)", "missing"),
        ("import torch.optim", None, "missing"),
        ("torch.eye(2).to_sparse_csr()", None, "same"),
    ],
)
def test_results(code, paddle, expected):
    ck.compare(code, paddle=paddle).expect(*expected.split())


@pytest.mark.parametrize(
    "code",
    [
        "",
        "# only a comment",
        "import math",
        "def f():\n    return 1",
        "print('only words')",
        "lambda: 1",
        "(t for t in torch.ones(2))",
        "torch.ones(2), object()",
        "undefined_name",
        "paddle.ones(2)",
        "torch.ones(2).narow(0, 0, 1)",
        "import no_such_module",
        "1 / 0",
        "assert torch.ones(2).sum() == 3",
        "x = (",
        "torch.ones(2).cuda()",
        "torch.ones(2, device='meta')",
        "x = []\nx.append(x)\nx",
        "list(range(300_000))",
        "import time\ntime.time_ns()",
    ],
)
def test_what_was_not_checked_is_inconclusive(code):
    ck.compare(code).expect("inconclusive")


def test_a_broken_hand_written_side_is_no_verdict_on_paddle():
    ck.compare("torch.ones(2)", paddle="padle.ones(2)").expect("inconclusive")
    ck.compare("torch.ones(2).repeat(-1)", paddle="paddle.onez(2)").expect("inconclusive")


REJECTED = "x = torch.ones(2)\nx.repeat(-1)"
UNRELATED = "perhaps for unrelated reasons"


@pytest.mark.parametrize(
    ("code", "paddle", "words"),
    [
        (REJECTED, "1 / 0", "paddle fails by itself at line 1: ZeroDivisionError"),
        (REJECTED, "x = paddle.ones(2)\nx.tile(x.shape())", "not callable"),
        (REJECTED, "x = paddle.ones(2)\nx.tile([-1], nope=1)", "unexpected keyword"),
        (REJECTED, "x = paddle.ones(2)\nx.tile([x.shape[1]])", "index out of range"),
        (REJECTED, "x = paddle.ones(2).reshape([3])\nx.tile([-1])", UNRELATED),
        ("x = torch.ones(-2)\nx * 2", "x = paddle.ones(2)\nx.reshape([3])", UNRELATED),
        (
            "[torch.arange(6).split(n) for n in (4, 0)]",
            "[paddle.arange(6).split(n) for n in (4, 0)]",
            UNRELATED,
        ),
        ("{}['k']", "paddle.ones(2).reshape([3])", "torch fails by itself"),
    ],
)
def test_two_texts_that_fail_for_unrelated_reasons_do_not_agree(code, paddle, words):
    assert words in str(ck.compare(code, paddle=paddle).expect("inconclusive"))


@pytest.mark.parametrize(
    "lines",
    [
        "x.tile([-1])",
        "y = x.tile([-1])\ny + 1",
        "x = x.tile([-1])\nx",
        "if len(x) > 1:\n    raise ValueError('negative')\nx",
    ],
)
def test_a_hand_written_side_may_reject_in_its_own_way(lines):
    assert ck.compare(REJECTED, paddle=f"x = paddle.ones(2)\n{lines}").verdict == "same"


def test_both_raise_only_counts_at_one_place():
    assert str(ck.compare("torch.ones(2).repeat(-1)").expect()).startswith("= same: both raise")
    ck.compare("torch.ones(2).narrow_copy(0, 0, 1)\ntorch.ones(2).repeat(-1)").expect("missing")
    ck.compare("torch.arange(6).chunk(4)[9]").expect("raises")
    ck.compare("torch.ones(2, 2).repeat(3).repeat(-1)").expect("accepts")


@pytest.mark.parametrize(
    "loop",
    [
        "[x.split(n) for n in SIZES]",
        "list(p for n in SIZES for p in x.split(n))",
        "for n in SIZES:\n    x.split(n)",
        "def f(n):\n    return x.split(n)\ns = list(SIZES)\nwhile s:\n    f(s.pop(0))",
    ],
)
def test_both_raise_only_counts_in_one_turn_of_a_loop(loop):
    code = f"x = torch.arange(6)\nfor piece in x.split(2):\n    pass\n{loop}"
    assert "different iterations" in str(
        ck.compare(code.replace("SIZES", "(4, 0)")).expect("raises")
    )
    assert ck.compare(code.replace("SIZES", "(2, 0)")).verdict == "same"


def test_an_earlier_turn_comes_before_an_earlier_line():
    lines = "for n in (4, -1):", "    torch.ones(2).repeat(n)", "    torch.arange(6).split(n)"
    ck.compare("\n".join(lines)).expect("raises")


@pytest.mark.parametrize(
    "kept", ["{tuple(p.shape) for p in PIECES}", "dict(enumerate(PIECES)).values()"]
)
def test_sets_and_views_of_dicts_are_variables_too(kept):
    code = f"x = torch.arange(6)\nkept = {kept}"
    assert ck.compare(code.replace("PIECES", "x.split(2)")).verdict == "differs"
    assert "kept" in ck.compare(code.replace("PIECES", "x.chunk(2)")).expect()[0].value


def test_without_an_expression_the_variables_and_prints_are_the_result():
    result = ck.compare(f"import math\ndef f(): pass\n_hidden = {FAULT}\na = 1\nb = {FAULT}")
    assert list(result.expect("value")["torch"].value) == ["a", "b"]
    ck.compare(f"x = torch.ones(2)\nprint('got', {FAULT})").expect("value")
    ck.compare("x.sum().tolist().hex().count('p')", inputs={"x": np.ones(2)}).expect()
    ck.compare("print('x')", inputs={"x": np.ones(2)}).expect("inconclusive")


def test_hand_written_code_may_have_more_variables_but_not_fewer():
    ck.compare("y = torch.ones(2)", paddle="t = 2\ny = paddle.ones(t)").expect()
    ck.compare("y = torch.ones(2)\nz = y", paddle="y = paddle.ones(2)").expect("inconclusive")


@pytest.mark.parametrize("size", [2, 100_000])
def test_mutation(size):
    start = f"x = torch.zeros({size})\ny = x.view({size})\n"
    assert "mutation" in ck.compare(start + "y += 1").aspects
    ck.compare(start + "x.add_(x + 1).shape", paddle=start + "(x + 1).shape").expect("mutation")
    ck.compare(start + "x.fill_(1).shape", paddle=start + "x.fill_(2).shape").expect("value")
    ck.compare(start + "x.fill_(1)", paddle=start + "x.fill_(1)\nx").expect()


def test_notes_count_only_when_strict():
    code = "x = torch.ones(2)\nx.expand(2, 2)"
    assert (ck.compare(code).verdict, ck.compare(code).notes) == ("same", ["alias"])
    assert ck.compare(code, strict=True).expect("alias").verdict == "differs"


def test_tolerances():
    near = {"code": "torch.ones(1)", "paddle": "paddle.ones(1) + 1e-6"}
    ck.compare(**near).expect()
    ck.compare(**near, rtol=0, atol=0).expect("value")
    ck.compare("torch.ones(1)", paddle="paddle.ones(1) * 1.05", rtol=0.1).expect()
    ck.compare("torch.tensor([100])", paddle="paddle.tensor([101])", rtol=1).expect("value")


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(arrays.arrays("float32", (2, 5)))
def test_the_float_rule_is_numpys_isclose(pair):
    allowed = TOLERANCES["float32"]
    with np.errstate(all="ignore"):
        a, b = pair.astype("float64")
        wanted = int((~np.isclose(b, a, *allowed, equal_nan=True)).sum())
    found = mismatch(pair[0], pair[1], allowed)
    assert (found.total if found else 0) == wanted


def test_gradients():
    start = "x = torch.arange(4.)\n"
    ck.compare(start + "y = x * x\ny.repeat(2)", grad=True).expect()
    ck.compare(start + "x * 2", paddle=start + "x + x.detach()", grad=True).expect("grad")
    ck.compare(start + "x * 2", paddle=start + "(x * 2).detach()", grad=True).expect("grad")
    ck.compare("torch.ones(2, requires_grad=True).exp()", grad=True).expect()
    ck.compare("x.exp()", inputs={"x": np.ones(2)}, grad=True).expect()
    ck.compare("torch.arange(4).repeat(2)", grad=True).expect("inconclusive")
    ck.compare(start + "x.repeat(2)", targets=["torch", "paddle:static"], grad=True).expect()


def test_the_cotangent_shows_a_misplaced_gradient():
    start = "x = torch.ones(3)\n"
    ck.compare(start + "x * 1", paddle=start + "x.flip(0)", grad=True).expect("grad")


def test_backward_as_the_last_statement_compares_gradients():
    start = "x = torch.ones(2, requires_grad=True)\n"
    result = ck.compare(start + "(x * 2).sum().backward()", paddle=start + "x.sum().backward()")
    assert result.verdict == "differs" and "x.grad" in str(result)


def test_several_targets():
    result = ck.compare(FAULT, ["torch", "paddle", "torch"], numpy="np.float32([2, 3])")
    verdicts = [(each.target, each.verdict) for each in result.outcomes]
    assert verdicts == [("paddle", "differs"), ("torch #2", "same"), ("numpy", "same")]
    ck.compare("torch.ones(2).sum()", numpy="np.ones(2, 'float32').sum()").expect()


def test_imports_in_any_spelling():
    code = (
        "import torch as t, torch.linalg\nimport torch.nn.functional as F\n"
        "from torch.nn.functional import relu\nfrom torch import nn\n"
        "relu(F.relu(nn.functional.relu(t.ones(2)))), torch.__name__"
    )
    result = ck.compare(code).expect("value")
    assert [seen.value[1] for seen in result.observations] == ["torch", "paddle"]


def test_static_graph():
    static = ["torch", "paddle:static"]
    ck.compare("torch.arange(3).repeat(2), 1", static).expect()
    ck.compare("x + torch.randn(2)", static, inputs={"x": np.ones(2, "float32")}).expect()
    ck.compare("torch.arange(3)", static, paddle="paddle.arange(3) + 1").expect("value")
    assert ck.compare("torch.arange(3).narrow(0, 1, 1)", static).verdict == "differs"
    assert ck.compare("torch.in_dynamic_mode()", ["paddle", "paddle:static"]).verdict == "differs"


def test_expect():
    result = ck.compare(FAULT)
    assert result.expect("value") is result is result.expect("differs")
    for wrong in (
        [],
        ["same"],
        ["value", "shape"],
        ["shape"],
        ["inconclusive"],
        ["value", "alias"],
    ):
        with pytest.raises(AssertionError, match="found value"):
            result.expect(*wrong)
    with pytest.raises(AssertionError):
        ck.assert_same("undefined_name")
    with pytest.raises(ck.UsageError, match="Valid: value"):
        result.expect("values")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"targets": ["torch", "padle"]}, "Did you mean 'paddle'.*paddle:static"),
        ({"targets": ["torch", "paddle@tpu"]}, "Valid devices"),
        ({"targets": ["torch"]}, "two or more"),
        ({"targets": ["torch", "numpy"]}, "numpy="),
        ({"targets": ["torch", "torch"], "paddle": "1"}, "among the targets"),
        ({"rtol": -1}, "rtol"),
        ({"atol": float("nan")}, "atol"),
        ({"timeout": 0}, "timeout"),
        ({"inputs": {"not a name": 1}}, "name"),
        ({"inputs": {"f": (each for each in "ab")}}, "input 'f'"),
        ({"inputs": {"x": np.array(["a"])}}, "input 'x'"),
    ],
)
def test_bad_arguments_name_their_cause(options, words):
    with pytest.raises(ck.UsageError, match=words):
        ck.compare("torch.ones(1)", **options)


def test_gradients_are_those_of_backward():
    """Paddle loses this gradient in backward(), and not in paddle.grad."""
    code = "v = torch.tensor(5.)\ny = torch.zeros(3)\ny[torch.tensor([True, False, True])] = v\ny"
    ck.compare(code, grad=True).expect("grad")


@pytest.mark.parametrize("last", ["y, y", "x, y", "x, x", "z = y * 3"])
def test_gradients_through_repeated_outputs_and_variables(last):
    ck.compare(f"x = torch.arange(3.)\ny = x * x\n{last}", grad=True).expect()


def test_data_against_a_method_differs():
    ck.compare("torch.ones(2, 3).max(1).values").expect("structure")
    ck.compare("torch.ones(2).sum").expect("inconclusive")


def test_an_empty_result_without_strides_is_no_crash():
    ck.compare("torch.real(torch.zeros([1, 0, 3], dtype=torch.complex64))").expect()


@pytest.mark.parametrize(("start", "aspect"), [(1, "same"), (2, "value")])
def test_a_hand_written_layer_is_matched_by_its_name(start, aspect):
    port = f"""m = paddle.nn.Layer()
m.weight = paddle.nn.Parameter(paddle.ones([3]) * {start})
paddle.ones([1])"""
    ck.compare("m = torch.nn.RMSNorm(3)\ntorch.ones(1)", paddle=port).expect(aspect)


@pytest.mark.parametrize("dtype", ["complex64", "float64"])
def test_both_sides_get_the_same_cotangent(dtype):
    ck.compare(f"x = torch.ones(3, dtype=torch.{dtype})\nx + x", grad=True).expect()


@pytest.mark.parametrize("last", ["x.resize_(5).shape", "torch.add(torch.ones(5), 1, out=x).shape"])
@pytest.mark.parametrize(
    "start",
    ["x = torch.zeros(2)", "x = torch.randn(2)", "x = torch.zeros(2)\nprint(x)", "x = given"],
)
def test_looking_at_a_tensor_leaves_it_resizable(start, last):
    code, inputs = f"{start}\n{last}", {"given": np.zeros(2, "float32")}
    assert ck.compare(code, inputs=inputs)["torch"].value == (5,)
    assert ck.trace(code, inputs=inputs).comparison["torch"].status == "returned"


def test_a_thrown_error_is_weighed_against_one_from_the_compiler():
    thrown = {"sites": [[3, 0]], "stack": [["<snippet>", 3, 0]], "kind": "rejected", "line": 3}
    unbuilt = {"sites": [[0]], "kind": "absent", "line": 3}
    common = {"type": "Error", "message": "no", "traceback": "", "in_snippet": True}
    seen = [
        Observation(target, "raised", error={**common, **error})
        for target, error in (("torch", thrown), ("paddle", unbuilt))
    ]
    record = judge_without_reruns(make_case("\n\nx.narrow(y);", None, language="cpp"), seen)
    assert record.aspects == ["missing"]


def test_the_shortcut_for_equal_tensors_passes_nothing_that_a_pair_would_not():
    plain = ["torch.ones(2) * 2", "x = torch.randn(2)\nx[1:]"]
    more = ["x = torch.ones(2)\nx.add_(1)", f"print({FAULT})\ntorch.ones(1)", "torch.ones(1), 2"]
    for result in ck.compare_many(plain + more):
        is_plain = are_plainly_same(result.case, result.observations)
        assert is_plain == (result.code in plain)
        assert judge_without_reruns(result.case, result.observations).verdict == result.verdict


def test_a_deleted_file_is_worded_as_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.txt").write_text("1")
    code = "import os\nif torch.arange(4.).median() < 1.2:\n    os.remove('old.txt')\n"
    kept, rewritten = (
        code + "torch.ones(1)",
        code + "else:\n    print(2, file=open('old.txt', 'w'))",
    )
    results = ck.compare_many([kept, rewritten, kept], paddle=[None, None, "paddle.ones([1])"])
    assert [each.verdict for each in results] == ["differs", "differs", "inconclusive"]
    assert all("old.txt is deleted in torch, and not in paddle" in str(each) for each in results)
    assert (tmp_path / "old.txt").read_text() == "1"


def test_findings_leave_the_judge_without_words():
    ran = ck.compare(f"{FAULT}, object()")
    record = judge_without_reruns(ran.case, ran.observations)
    (difference,), (doubt,) = record.differences, record.outcomes[0].doubts
    assert (difference.text, difference.reason, difference.data["left"]) == ("", "floats", 2.0)
    assert (doubt.is_worded, doubt.reason, doubt.data["name"]) == (False, "opaque", "result[1]")
    assert worded(record).outcomes == ran.outcomes


@pytest.mark.parametrize("name", ["x", "result"])
def test_a_variable_or_a_file_may_have_the_name_of_another_value(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = f"{name} = torch.ones(2)\n{name}.add_({name}).sum() * FACTOR"
    saved = f"{name} = torch.ones(2) * FACTOR\nprint('ok', file=open('{name}', 'w'))"
    cases = [(code, factor) for code in (written, saved) for factor in ("1", "1.00005")]
    results = ck.compare_many(
        [code.replace("FACTOR", "1") for code, _ in cases],
        paddle=[code.replace("FACTOR", factor) for code, factor in cases],
    )
    assert [each.verdict for each in results] == ["same", "differs"] * 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("x.split([2, -1])", "paddle accepts `x.split([2, -1])`, which torch rejects, and then"),
        ("x.split(4)", "paddle rejects `x.split(4)`, which torch accepts; torch raises at a later"),
        ("x.addcmul(x, x)", "paddle lacks what `x.addcmul` needs; torch raises"),
    ],
)
@pytest.mark.parametrize("rest", ["{}\nx.view(5)", "é = [{}, x.view(5)]"])
def test_when_both_raise_the_banner_names_the_call_at_which_they_part(call, words, rest):
    result = ck.compare("x = torch.arange(6)\n" + rest.format(call))
    assert all(seen.error for seen in result.observations)
    assert words in str(result).split("\n")[0]
