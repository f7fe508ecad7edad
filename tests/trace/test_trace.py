"""`trace`, and the routes, on whole programs."""

import contextlib
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil
import pytest

import compatkit as ck
from compatkit.cli import main
from compatkit.judge import float64
from compatkit.trace import run

PROGRAMS = sorted(Path(__file__).parents[1].glob("programs/short/*.py"))
OFFSET = "x = torch.arange(6.)[2:]\n"


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_the_programs_trace_to_their_marked_line(path):
    code = path.read_text()
    (line,) = [n for n, text in enumerate(code.split("\n"), 1) if text.endswith("# culprit")]
    assert ck.trace(code).line == line


def test_a_program_that_agrees():
    code = "m = torch.nn.Linear(3, 3)\nm(torch.randn(2, 3)).sum().backward()\n"
    code += "with torch.no_grad():\n    for p in m.parameters():\n        p.mul_(p)\n"
    code += "m(torch.ones(3))"
    result = ck.trace(code).expect()
    assert result.line is None and set(result.marks.values()) == {"same"}


def test_a_device_in_a_variable_is_no_difference():
    code = "device = torch.device('cpu')\nboth = [device, 'cpu']\ntorch.ones(2, device=device) * 2"
    assert ck.trace(code).verdict == "same"


def test_fresh_and_inherited_differences():
    result = ck.trace(OFFSET + "a = x.narrow(0, 0, 2)\nb = a + 1\nc = x * 2\nd = x.narrow(0, 1, 1)")
    assert result.marks == {1: "same", 2: "jump", 3: "inherited", 4: "same", 5: "jump"}
    assert result.culprit["paddle"].value["a"].tolist() == [0, 1]
    assert "the line reads x: float32[4]" in str(result)


def test_a_difference_that_the_result_hides_is_still_found():
    result = ck.trace(OFFSET + "a = x.narrow(0, 0, 2)\na * 0").expect(2)
    assert (result.verdict, result.comparison.verdict) == ("differs", "same")


def test_loops_and_calls_are_named():
    code = "def f(t):\n    return t.narrow(0, 0, 1)\n"
    code += "for i in (0, 0, 1):\n    y = f(torch.arange(3)[i:])"
    where = ck.trace(code).expect(2).where
    assert where == ["iteration 3 of the loop at line 3", "in f() called from line 4"]


def test_an_argument_that_differs_is_the_callers_line():
    ck.trace("def f(a):\n    return a + 1\n" + OFFSET + "y = f(\n    x.narrow(0, 0, 2)\n)").expect(
        4
    )


def test_a_write_that_reaches_its_base_on_one_side():
    result = ck.trace("x = torch.zeros(2)\ndef f(v):\n    v += 1\nf(x[:])\nx").expect(3)
    assert [difference.path for difference in result.culprit.differences] == ["x"]


def test_a_buffer_is_traced_in_a_line_for_line_port():
    code = "norm = torch.nn.BatchNorm1{}(2)\nx = torch.randn(4, 2)\ny = norm(x)\ny + 1"
    assert "norm.running_var" in str(ck.trace(code.format("d"), paddle=code.format("D")).expect(3))


def test_drift_is_told_from_a_jump():
    chaos = "x = torch.linspace(0.1, 0.9, 9){}\nfor _ in range(40):\n    x = 3.9 * x * (1 - x)\n"
    nudged = chaos.format(" * (1 + 2e-7)")
    result = ck.trace(chaos.format(""), paddle=nudged).expect(3)
    assert result.kind == "drift" and "jump" not in result.marks.values()
    jump = "y = torch.arange(4.)[2:].narrow(0, 0, 1)"
    assert ck.trace(chaos.format("") + jump, paddle=nudged + jump).expect(4).kind == "jump"


def test_rounding_that_tips_a_relu_over_is_blamed_only_if_the_result_differs():
    code = "x = torch.tensor([1.0, 400.0])\ny = x{} - 1 - 1e-9\n"
    code += "grad = torch.where(y > 0, x, 0 * x)\n"
    exact, rounded = code.format(""), code.format(" + 1.4 - 1.4")
    hidden = ck.trace(exact + "grad[1]", paddle=rounded + "grad[1]")
    assert (hidden.verdict, hidden.line, hidden.marks[3]) == ("inconclusive", None, "drift")
    assert "rounding may be why" in str(hidden)
    assert ck.trace(exact + "grad * 2", paddle=rounded + "grad * 2").line == 3


def test_a_trace_stops_where_its_float64_run_runs_out_of_time(monkeypatch):
    monkeypatch.setattr(run, "run_in_step", short_of_time_in_float64(run.run_in_step))
    code = "x = torch.tensor([1.0, 4.0])\ny = x{} - 1 - 1e-9\ngrad = torch.where(y > 0, x, 0 * x)"
    result = ck.trace(code.format(""), paddle=code.format(" + 1.4 - 1.4"))
    assert result.line is None and "ran out of time" in str(result)


def short_of_time_in_float64(run_in_step):
    def shortened(asks, tool, follow):
        if any("precision" in ask.setup for ask, _ in asks):
            return run_in_step(asks, lambda *args: {**tool(*args), "seconds": 0}, follow)
        return run_in_step(asks, tool, follow)

    return shortened


@pytest.mark.parametrize(
    "code",
    [
        "n = 0\nif torch.sign(torch.tensor(float('nan'))) == 0:\n    n = 1",
        "n = 0\nfor _ in range(len(torch.arange(6).split(2))):\n    n += 1",
    ],
)
def test_control_flow(code):
    assert ck.trace(code).expect(2).kind == "flow"


def test_errors_crashes_and_hangs_have_a_line():
    assert ck.trace("a = 1\nb = torch.arange(5).chunk(2)\nb").expect(2).kind == "error"
    ck.trace("a = 1\nb = torch.pow(torch.tensor([2]), -1)\nb", timeout=1).expect(2)
    ck.trace("import os\na = 1\nb = 2\nb", paddle="import os\na = 1\nb = os.abort()\nb").expect(3)


@pytest.mark.parametrize(
    "code", ["x = (", "nothing", "y = torch.poisson(torch.ones(9))\nz = y + 1"]
)
def test_what_cannot_be_traced_is_inconclusive(code):
    assert ck.trace(code).expect("inconclusive").line is None


def peak_memory(code):
    """Of this process and its workers together, while it traces, in MB."""
    me, peak = psutil.Process(), 0
    with ThreadPoolExecutor(1) as pool:
        tracing = pool.submit(ck.trace, code, timeout=120)
        while not wait([tracing], 0.01).done:
            with contextlib.suppress(psutil.Error):
                family = [me, *me.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
    tracing.result().expect()
    return peak / 1e6


def test_memory_does_not_grow_with_the_loop():
    code = "x = torch.zeros(250_000)\nkept = []\nfor i in range({}):\n    x = x + 1\n{}x.sum()"
    peak_memory(code.format(1, ""))  # starts the frameworks
    short, long = (peak_memory(code.format(n, "")) for n in (70, 200))
    assert long - short < 100  # the further steps add up to 260 MB
    hoard = "    kept.append(lambda x=x: x)\n"
    assert peak_memory(code.format(200, hoard).replace("kept", "_kept")) - short > 200


def test_what_trace_refuses():
    for options in ({"targets": ["torch", "paddle:static"]}, {"paddle": "a = 1\na"}):
        with pytest.raises(ck.UsageError):
            ck.trace("1", **options)


def test_the_command(capsys):
    assert main(["trace", str(PROGRAMS[0])]) == 1
    assert "iteration 4" in capsys.readouterr().out


def test_one_table_for_all_routes():
    routes = ["torch", "paddle", "paddle:compat", "paddle:convert"]
    linear = (
        "import torch.nn.functional as F\nF.linear(torch.ones(1, 2), torch.arange(4.).view(2, 2))"
    )
    results = ck.compare_many([linear, *["torch.arange(6).split(2)"] * 2], routes)
    verdicts = [[each.verdict for each in result.outcomes] for result in results]
    assert verdicts == [["differs", "same", "same"], *[["differs", "differs", "same"]] * 2]
    assert "def _Tensor_split" in results[2]["paddle:convert"].code
    assert "paddle:convert ran:" in str(results[2])


def test_what_paconvert_leaves_is_missing():
    result = ck.compare("torch._foobar(torch.ones(1))", ["torch", "paddle:convert"])
    assert "could not convert" in str(result.expect("missing"))


@pytest.mark.parametrize("width", [2, 3])
def test_holding_a_transposed_weight_is_no_difference_but_relying_on_its_layout_is(width):
    code = f"""m = torch.nn.Linear(2, {width})
ps, state, old = list(m.parameters()), m.state_dict(), m.weight.detach().clone()
w = m.weight
m(torch.randn(2)).exp().sum().backward()
for p in ps:
    step = p.grad * 0.5
    with torch.no_grad():
        p.subtract_(step)
"""
    ck.trace(code + "m(torch.ones(2))").expect()
    ck.trace(code + "row = old[0]\nrow.sum()").expect(9)
    ck.trace(code + "w").expect(9)


@pytest.mark.parametrize("ending", ["", "\n'A remark.'"])
def test_a_program_that_ends_in_an_assignment_is_judged_by_its_variables(ending):
    result = ck.trace(OFFSET + "y = x.narrow(0, 0, 2)" + ending).expect(2)
    assert [difference.path for difference in result.comparison.differences] == ["y"]


@pytest.mark.parametrize(
    ("code", "port", "expected"),
    [
        ("x = torch.randn(64, 64)\ny = x.bfloat16().float()", ("bfloat16()", "half()"), 2),
        ("x = torch.ones(2_000_003)\ny = x * 1", ("x * 1", "x + (x.cumsum(0) == 77) * 2e-5"), 2),
        (
            "y = torch.from_numpy(a := np.ones(2, 'float32'))\na[0] += 2e-5",
            ("", ""),
            "inconclusive",
        ),
    ],
    ids=["another half precision", "one element of a large tensor", "a write that float64 loses"],
)
def test_what_is_no_rounding_for_compare_is_none_for_a_line(code, port, expected):
    code += "\ny * 0"
    ck.trace(code, paddle=code.replace(*port)).expect(expected)


def test_a_large_tensor_has_a_second_opinion_too():
    code = "a = torch.randn(1100, 300)\ny = {}\ny.shape[0]"
    result = ck.trace(code.format("a @ a.T"), paddle=code.format("a.flip(1) @ a.flip(1).T"))
    assert set(result.expect().marks.values()) == {"same"}


@pytest.mark.parametrize(
    ("code", "traced"),
    [
        ("torch.ones(2) + 1", [{}, {}]),
        ("torch.arange(6)[2:].narrow(0, 0, 2) * 0.5", [{}, {}, float64.SETUP, float64.SETUP]),
        ("y = torch.arange(6)[2:].narrow(0, 0, 2)\ny * 0.5", [{}, {}, {"salt": 1}]),
    ],
)
def test_each_run_is_traced_once_and_only_if_a_line_needs_it(code, traced, monkeypatch):
    setups, real = [], run.run_in_step

    def counting(runs, *more):
        setups.extend(ask.setup for ask, _ in runs)
        return real(runs, *more)

    monkeypatch.setattr(run, "run_in_step", counting)
    ck.trace(code)
    assert setups == [{"clock": True, **each} for each in traced]


def test_steps_that_are_too_large_to_keep_are_run_again(monkeypatch):
    kept = ck.trace(PROGRAMS[1].read_text())
    monkeypatch.setattr(run, "_MOST_BYTES", 0)
    assert str(ck.trace(PROGRAMS[1].read_text())) == str(kept)
