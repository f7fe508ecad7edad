"""Code that could pass for `same`, or for `differs`, without having earned it."""

import importlib
import sys
import textwrap

import numpy as np
import pytest

import compatkit as ck
from compatkit.judge import diff
from compatkit.preparing.make import make_case
from compatkit.running.runner import stream
from compatkit.views import heat, picture

FAULT, RIGHT = "torch.arange(4.).median()", "torch.arange(4.).mean()"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(cases, **options):
    """Each case is some code, perhaps a port, and a verdict or words from its picture."""
    codes, ports = [each[0] for each in cases], [each[1] if each[2:] else None for each in cases]
    results = ck.compare_many(codes, paddle=ports, timeout=60, **options)
    wrong = [
        f"{result.code}\n{result.case.sides}\nwanted {wanted}\n{result}"
        for (*_, wanted), result in zip(cases, results)
        if result.verdict != wanted
        and not (result.verdict == "inconclusive" and " " in wanted and wanted in str(result))
    ]
    assert not wrong, "\n\n".join(wrong)


def both_ways(code, wrong):
    return [(code.replace("VALUE", RIGHT), "same"), (code.replace("VALUE", FAULT), wrong)]


def in_main(lines):
    return f"def main():\n{textwrap.indent(lines, '    ')}\nmain()"


def test_a_failure_of_the_judge_or_the_runner_costs_one_case(monkeypatch):
    real = diff.Pair

    def pair(case, *rest):
        return real(case, *rest) if "judge" not in case.code else 1 / 0

    def amend(case, seen):
        return seen if "runner" not in case.code else {}["lost"]

    monkeypatch.setattr(diff, "Pair", pair)
    codes = [RIGHT, f"[{RIGHT}]  # judge", FAULT, f"{RIGHT}  # runner", RIGHT]
    records = dict(stream(list(map(make_case, codes)), amend=amend))
    results = ck.Results(records[at] for at in range(5))
    verdicts = ["same", "inconclusive", "differs", "inconclusive", "same"]
    assert [each.verdict for each in results] == verdicts
    assert "compatkit's own code failed: ZeroDivisionError" in str(results[1])
    assert "compatkit's own code failed: KeyError('lost')" in results._repr_html_().replace(
        "&#x27;", "'"
    )
    results.save("run.jsonl")
    assert [each.verdict for each in ck.load("run.jsonl")] == verdicts


def test_a_failure_of_a_view_leaves_the_verdicts(monkeypatch, tmp_path):
    results = ck.compare_many([f"torch.ones(99) * {FAULT}", RIGHT])
    monkeypatch.setattr(heat, "draw", None)
    assert "could not be drawn" in results._repr_html_()
    monkeypatch.setattr(picture, "rows_of", None)
    results.to_junit("run.xml")
    for shown in (results._repr_html_(), str(results[0]), (tmp_path / "run.xml").read_text()):
        assert "differs silently" in shown and "own code failed" in shown


def test_words_and_counters_say_nothing_of_a_result_that_is_dropped(tmp_path):
    (tmp_path / "config.py").write_text("LR = 0.1\nclass Sizes:\n    hidden = 8")
    dropped = "neither prints nor keeps"
    check(
        [
            *both_ways(in_main("y = VALUE\nreturn 0"), dropped),
            *both_ways(
                in_main("for n in range(2):\n    y = VALUE\n    print('epoch', n)"), dropped
            ),
            *both_ways(in_main("y = VALUE.item()\nprint('done')"), dropped),
            *both_ways("import config\n" + in_main("y = VALUE\nprint(config.LR)"), dropped),
            *both_ways("def step():\n    return VALUE\n" + in_main("step()\nprint(1)"), dropped),
            ("import config as c\n" + in_main(f"y = {FAULT} * c.LR"), "inconclusive"),
            ("from config import *\n" + in_main(f"y = {FAULT} * LR"), "inconclusive"),
            (in_main(f"{FAULT}\nprint('done')"), "nothing to compare"),
        ]
    )


def test_a_word_that_a_tensor_chooses_is_a_result():
    labels = "labels = ['cat', 'dog']\nx = torch.tensor([1.2, 0.])\n"
    chosen = "torch.stack([x[0], VALUE]).argmax()"
    check(
        [
            *both_ways(f"{labels}print(labels[{chosen}.item()])", "differs"),
            *both_ways(f"{labels}print(f'a {{labels[{chosen}]}}')", "differs"),
            *both_ways(in_main(f"{labels}print(labels[int({chosen})])"), "differs"),
            *both_ways("if VALUE > 1.2:\n    print('high')\nelse:\n    print('low')", "differs"),
        ]
    )


def test_output_that_passes_pythons_streams_by():
    child = "import multiprocessing as mp\ny = VALUE.item()\n"
    child += "p = mp.get_context('fork').Process(target=print, args=[y])\np.start()\np.join()"
    start, end = "import atexit, ctypes, os, subprocess, sys\n", "\ntorch.ones(1)"
    written = "a child process writes"
    ways = [
        ("atexit.register(lambda: print(VALUE))", "differs"),
        ("os.write(1, b'%f' % VALUE.item())", written),
        ("print(VALUE.item(), file=sys.__stdout__)", written),
        ("ctypes.CDLL(None).puts(b'%f' % VALUE.item())", written),
        ("subprocess.run(['echo', str(VALUE.item())])", written),
        ("os.system(f'echo {VALUE.item()} >&2')", written),
    ]
    cases = [case for lines, wrong in ways for case in both_ways(start + lines + end, wrong)]
    check([*cases, *both_ways(child + end, written)])


def test_two_errors_agree_only_if_they_are_about_the_same_arguments():
    start = "x, y = torch.ones(2, 3), torch.ones(4, 5)\n"
    linear = "torch.nn.Linear({}, 2)({})"
    own = "if x.shape[1] != 4:\n    raise ValueError('width')"
    unrelated = [
        (linear.format(3, "x.double()"), linear.format(4, "x")),
        (linear.format(5, "x"), linear.format(4, "x")),
        (linear.format(3, "x.double()"), own),
        ("x.view(7)", "paddle.sum(x, axis=5)"),
        ("x.reshape(7)", "x.reshape([5])"),
        ("x @ y", "x + y"),
        ("x[9]", "x.reshape([7])"),
        ("torch.cat([x, y])", "paddle.matmul(x, y)"),
    ]
    related = [
        (linear.format(4, "x"), linear.format(4, "x")),
        ("x.view(7)", "paddle.reshape(x, [7])"),
        ("x.sum(dim=5)", "paddle.sum(x, axis=5)"),
        ("x @ y", "paddle.matmul(x, y)"),
        ("x[9]", "x[9]"),
        ("torch.cat([x, y])", "paddle.concat([x, y], axis=0)"),
        ("x.view(-1, 4)", own),
    ]
    check(
        [
            (start + ours, f"{start}{theirs}  # a port", verdict)
            for pairs, verdict in ((unrelated, "unrelated reasons"), (related, "same"))
            for ours, theirs in pairs
        ]
    )


def test_what_steers_a_program_is_no_difference():
    start = "import multiprocessing as mp, os, subprocess, threading\ny = torch.ones(2) * 2\n"
    own = "class Job({}):\n    def run(self): pass\njob = Job()\njob.start()\njob.join()\nprint(y)"
    check(
        [
            (start + own.format("mp.Process"), "same"),
            (start + own.format("threading.Thread"), "same"),
            (start + "p = subprocess.Popen(['true'])\np.wait()\nprint(y)", "same"),
            (start + "q, lock = mp.Queue(), mp.Lock()\nprint(y)", "same"),
            (start + "result = [y, print]\nz = y + 1", "same"),
            (start + "print(os.getpid(), y)", "from run to run"),
            (start + "print(f'{y.data_ptr():,}', y)", "from run to run"),
        ]
    )


def test_a_device_that_is_not_here_is_no_agreement():
    calls = ["torch.ones(2).to('{}')", "torch.ones(2, device='{}')"]
    devices = ["xla", "mps", "xpu", "npu", "hpu"]
    check([(call.format(device), "inconclusive") for call in calls for device in devices])
    ck.compare("torch.device('gpu:0').type").expect("accepts")


@pytest.mark.parametrize(
    "toss",
    [
        "random.seed() or random.random()",
        "random.Random().random()",
        "random.SystemRandom().random()",
        "np.random.RandomState().rand()",
    ],
)
def test_an_unseeded_coin_is_never_a_difference(toss):
    code = f"import random\ntorch.ones(2) * (({toss}) < 0.5)  # "
    assert "differs" not in {r.verdict for r in ck.compare_many([code + str(n) for n in range(12)])}


def test_the_order_of_a_set_of_tensors_is_chance():
    start = "a, b, c = (torch.ones(1) * n for n in range(3))\n"
    cases = [(f"{start}torch.cat(list({{a, b, c}}))  # {n}", "inconclusive") for n in range(12)]
    check([*cases, (start + "len({a, b, a})", "same"), (start + "{a: b}[a]", "same")])


def test_a_seed_that_repeats_a_loaders_order_on_one_side_only():
    code = (
        "def order(seed):\n    {}\n    return list({}.RandomSampler(range(9)))\norder(1), order({})"
    )

    def case(seeding, second, wanted):
        ours = code.format("torch.manual_seed(seed)", "torch.utils.data", second)
        return ours, code.format(f"paddle.seed(seed); {seeding}", "paddle.io", second), wanted

    repeats = "repeat its order in torch only"
    check([case("", 1, repeats), case("", 2, "same"), case("np.random.seed(seed)", 1, "same")])


def test_shared_weights_do_not_hide_that_torch_copies_a_transformers_layer():
    layer = "torch.nn.TransformerEncoderLayer(4, 2, 8, 0.0)"
    start = f"stack = torch.nn.TransformerEncoder({layer}, 2)\na, b = stack.layers\n"
    asks = start + "bool((a.linear1.weight == b.linear1.weight).all())"
    check([(asks, "copies of one layer"), (start + "stack(torch.randn(1, 1, 4))", "same")])


def test_draws_of_one_shape_that_change_places():
    code, swapped = (
        "a = torch.randn(3)\nb = torch.rand(3)\n",
        "b = torch.rand(3)\na = torch.randn(3)\n",
    )
    nameless = "torch.maximum(torch.randn(3), torch.randn(3))"
    check(
        [
            (code + "a - b", swapped + "a - b", "shapes, order or ways"),
            (code + "a - b", swapped + "a + b", "differs"),
            (code + "a - b", code + "b - a", "differs"),
            ("torch.randn(3) + torch.rand(3)", "torch.rand(3) + torch.randn(3)", "inconclusive"),
            (nameless, nameless.replace("max", "min"), "differs"),
        ]
    )


def test_gradients_that_were_not_compared():
    start = "x = torch.zeros(2, requires_grad=True)\ny = torch.nn.functional.leaky_relu(x)\n"
    other = start + "(x * x).sum().backward()\n"
    kink = "x = torch.randn(2)\nx + torch.nn.functional.leaky_relu(torch.zeros({}))"
    tiny = "w = torch.tensor({})\n(w * {} * 1e-7).sum()"
    check(
        [
            *((other + end, "does not pass through it") for end in ("y", "print(y)", "x, {1: y}")),
            (start.replace("leaky_relu", "tanh") + "(y * y).sum().backward()\ny", "same"),
            (kink.format(2), kink.format(1), "has no leaf"),
            ("x = torch.randn(2)\nx * torch.ones(2)", "x = paddle.randn([2])\nx * 1", "same"),
            (tiny.format([1.0, 2.0], 1), tiny.format([-1.0, -2.0], -1), "holds other values"),
        ],
        grad=True,
    )


def test_a_tiny_result_is_no_noise_of_its_inputs():
    codes = ["torch.nn.functional.softplus(-x)", "torch.nn.functional.logsigmoid(x)"]
    check([(code, "differs") for code in codes], inputs={"x": np.float32([17, 18, 20])})


def test_gaps_that_float64_cannot_settle():
    cast = "x = torch.ones(2)\ny = x.{}\ny[0] = 1.0005\nx"
    kept = "x = torch.ones(2).double() * 2\ny = x.double()\ny[0] = 3\n(x.float() + 1e3) - 1e3"
    half = "x = torch.ones(4).bfloat16()\nx.float() * (1 + torch.finfo(x.dtype).eps * {})"
    lost = "x = torch.tensor([1000.0, 0.01])\n(x.sum() - x[0] - x[1]) * 1000"
    check(
        [
            (cast.format("double()"), cast.format("float()"), "differs"),
            (cast.format("to(torch.float64)"), cast.format("float()"), "differs"),
            (kept, "same"),
            (half.format(0.01), half.format(0.011), "could not be run in float64"),
            (lost, "paddle.zeros([])", "torch's own rounding"),
        ]
    )


def test_a_name_that_a_pasted_fix_has_given_to_paddle():
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell()
    ck.load_ipython_extension(shell)
    pasted = "import paddle\nimport paddle.nn.functional as F\nfrom paddle import nn, tanh\n"
    shell.run_cell(pasted + "def port(x):\n    return F.relu(x)\ndef twice(x):\n    return x * 2")
    for name, call in (("F", "F.relu"), ("nn", "nn.ReLU()"), ("tanh", "tanh"), ("port", "port")):
        result = shell.run_cell_magic("compare", "", f"{call}(torch.ones(2))")
        assert f"{name} comes from Paddle" in str(result.expect("inconclusive"))
    cell = "twice(torch.ones(2))\n--- paddle\ntwice(port(paddle.ones([2])))"
    shell.run_cell_magic("compare", "", cell).expect()


def test_a_module_that_has_changed_since_its_import(tmp_path, monkeypatch):
    text = "import settings\nSEEN = {}\ndef scale(x):\n    SEEN[1] = 2\n    return x * settings.LR"
    (tmp_path / "settings.py").write_text("LR = 2 * 0.1\nclass Sizes:\n    width = 8")
    (tmp_path / "scaling.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    scale, settings = importlib.import_module("scaling").scale, sys.modules["settings"]

    def compared():
        return str(ck.compare("f(torch.ones(2))", inputs={"f": scale}))

    try:
        scale(1)
        (tmp_path / "scaling.py").write_text(f"# a comment\n{text}")
        assert compared().startswith("= same")
        for holder, name in ((settings, "LR"), (settings.Sizes, "width")):
            with monkeypatch.context() as patch:
                patch.setattr(holder, name, 3)
                assert f"{name} is not what a fresh import gives" in compared()
        (tmp_path / "scaling.py").write_text(text + " + 1")
        assert "scaling.scale is not what a fresh import gives" in compared()
    finally:
        del sys.modules["scaling"], sys.modules["settings"]


@pytest.mark.parametrize(
    "lines",
    [
        "items = [0.0] * 200\nitems[3] = VALUE.item()",
        "n = 1\nitems = [VALUE.item()] + [0.0] * 200",
        "items = []\nitems.extend([VALUE.item()] + [0.0] * 200)",
        "n = 1\nVALUE",
    ],
)
def test_a_trace_watches_long_lists_and_bare_expressions(lines):
    code = f"{lines}\ntorch.ones(1)"
    ck.trace(code.replace("VALUE", RIGHT)).expect()
    ck.trace(code.replace("VALUE", FAULT)).expect(2)


def test_a_slow_reference_is_not_blamed_beside_an_error():
    result = ck.compare("while True:\n    pass", paddle="paddle.optim", timeout=1)
    assert "longer timeout" in str(result.expect("inconclusive"))
