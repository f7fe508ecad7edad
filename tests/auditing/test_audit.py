"""`ck.audit`: what it finds, what it admits to not having checked, and the ways in."""

import gc
import json
import os
import subprocess
import sys
import textwrap
import weakref

import pytest
import torch
from plain_scripts import run_forked, shows

import compatkit as ck
from compatkit.auditing import replay
from compatkit.cli import main
from compatkit.core.errors import UsageError

START = "import torch, torch.nn as nn, torch.nn.functional as F, numpy as np\n"


def here(code):
    """In this process, which is much quicker than starting one."""
    return ck.audit(code, namespace={})


def audit(code):
    """Its first line is line 1."""
    return here(f"{START.strip()}; {textwrap.dedent(code).lstrip()}")


def by_line(found):
    return {(each.labels["line"], each.labels["api"], *each.aspects) for each in found.findings}


def unchecked(found):
    return {(each.place.line, each.api) for each in found.summary.unchecked}


# Writes. Each program leaves what it can still see in `seen`, and is also run whole on Paddle.

WRITES = {
    "into a view": "seen = torch.ones(6)\nx = seen.view(2, 3)\nx[0] = 2.0",
    "into a copy of a temporary": "x = torch.ones(1, 3).expand(1, 3)\nx[0] = 2.0\nseen = x",
    "into each of many rows": "seen = torch.ones(20, 2)\nfor row in seen:\n    row[0] = 2.0",
    "into a result": "h = torch.nn.Linear(3, 3)(torch.ones(2, 2, 3))\nh *= 0\nseen = h.abs()",
    "stored back in a list": "box = [torch.ones(3)]\nbox[0] += 1\nseen = box[0]",
    "in a function": (
        "def f(h):\n    h = 2 * h\n    torch.nn.functional.softmax(h, -1)\n    h *= 2\n"
        "    h = h.view(-1)\n    h += 1\n    return h\nseen = f(torch.ones(2, 2))"
    ),
    "beside a base that is dropped unread": (
        "def f():\n    a = torch.ones(4)\n    b = a[1:]\n    b += 1\n    return b\nseen = f()"
    ),
    "into a variable of a closure": (
        "def f():\n    x = torch.ones(2)\n    all(x[n] for n in (0, 1))\n    x += 1\n    return x\n"
        "seen = f()"
    ),
    "a running total": "seen = 0\nfor n in range(4):\n    seen += torch.ones(2) * n",
    "into a view of a temporary": "x = torch.ones(6).view(2, 3)\nx += 1\nseen = x",
    "beside a sibling": "a, b = torch.ones(4).chunk(2)\na += 1\nseen = a + b",
    "stored back in an index": "x = torch.ones(2, 3)\nx[0] += 1\nx[:, 1] *= 2\nseen = x",
    "stored back as a power": "x = torch.ones(2, 3) * 2\nx[0] **= 2\nseen = x",
    "stored back in data": "x = torch.ones(3)\nx.data -= 1\nseen = x",
}
LOST_WRITES = {
    "a view": "base = torch.ones(6)\nx = base.view(2, 3)\nx += 1\nseen = base * 1",
    "a base": "x = torch.ones(6)\nview = x.view(2, 3)\nx += 1\nseen = view * 1",
    "a view in a list": "x = torch.ones(2, 3)\nbox = [x[0]]\nbox[0] += 1\nseen = x * 1",
    "a copy on Paddle": "row = torch.ones(1, 3)\nx = row.expand(1, 3)\nx[0] = 2.0\nseen = row * 1",
    "a step by hand": (
        "seen = torch.ones(3, requires_grad=True)\n(seen * seen).sum().backward()\n"
        "with torch.no_grad():\n    for p in [seen]:\n        p -= 0.1 * p.grad"
    ),
    "a step on a leaf": (
        "w = torch.ones(3, requires_grad=True)\nwith torch.no_grad():\n    w -= 0.1\n"
        "seen = torch.tensor(w.requires_grad)"
    ),
    "a gradient": (
        "w = torch.ones(3, requires_grad=True)\n(w * w).sum().backward()\n"
        "g = w.grad\ng /= 2\nseen = w.grad"
    ),
}
DOUBTED_WRITES = {
    "a view that is left unread": "seen = torch.ones(6)\nx = seen.view(2, 3)\nx += 1",
    "a copy that is left unread": "seen = torch.ones(1, 3)\nx = seen.expand(1, 3)\nx[0] = 2.0",
    "a second name": "seen = torch.ones(3)\nx = seen\nx += 1",
    "a power": "seen = torch.ones(3) * 2\nx = seen\nx **= 2",
    "an attribute": (
        "class Box: pass\nbox = Box()\nbox.x = x = torch.ones(3)\nx += 1\nseen = box.x * 1"
    ),
    "a name that comes late": (
        "x, kept = torch.ones(3), []\nfor n in range(20):\n    if n == 15:\n"
        "        kept.append(x)\n    x += 1\nseen = kept[0]"
    ),
    "an argument": "def f(x):\n    x += 1\nseen = torch.ones(3)\nf(seen)",
}


@pytest.fixture(scope="module")
def really_differs():
    """By program, whether `seen` differs when the whole of it runs on each framework."""
    programs = [*WRITES.values(), *LOST_WRITES.values(), *DOUBTED_WRITES.values()]
    sides = [
        run_forked(name, [f"import {name} as torch\n{p}\nprint(seen.tolist())" for p in programs])
        for name in ("torch", "paddle")
    ]
    assert not any(each.code for side in sides for each in side)
    return {program: a.printed != b.printed for program, a, b in zip(programs, *sides)}


@pytest.mark.parametrize("program", WRITES.values(), ids=WRITES)
def test_a_write_that_nothing_misses_is_no_finding(program, really_differs):
    assert not really_differs[program]
    here(program).expect("same")


@pytest.mark.parametrize("program", LOST_WRITES.values(), ids=LOST_WRITES)
def test_a_write_that_paddle_loses_is_a_silent_finding(program, really_differs):
    assert really_differs[program]
    found = here(program)
    (finding,) = found.findings
    assert finding.silent and " = " in finding.code and not found.summary.unchecked


@pytest.mark.parametrize("program", DOUBTED_WRITES.values(), ids=DOUBTED_WRITES)
def test_a_write_that_another_name_may_miss_is_unchecked(program, really_differs):
    assert really_differs[program]
    (listed,) = here(program).expect("inconclusive").summary.unchecked
    assert "any other name or view" in listed.words


def test_a_write_that_every_name_sees_on_both_targets_is_the_same():
    code = DOUBTED_WRITES["a second name"]
    ck.audit(code, namespace={}, targets=["torch", "torch"]).expect("same")


def test_a_write_is_judged_alike_under_a_default_device():
    found = audit("""
        x = torch.ones(2, 2)
        with torch.device("cpu"):
            x[0] += 1
            y = x[0]
            y += 1
            x.sum()
    """)
    assert by_line(found) == {(5, "Tensor.__iadd__", "value")} and not unchecked(found)


# One program with many kinds of call

PROGRAM = """\
import torch, torch.nn as nn
torch.manual_seed(0)
x = torch.tensor([1.0, 2, 3, 4])
x + torch.tensor([1, 2, 3, 4])
x.median()  # <script>alert(1)</script>
for t in [torch.full([3], n + 1.0) for n in range(6)] + [x * float("nan"), x.half()]:
    torch.sign(t)
model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
for _ in range(2):
    loss = model(torch.randn(8, 4)).pow(3).mean()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    scheduler.step()
if loss > 1e9:
    torch.nanmedian(x)
"""


@pytest.fixture(scope="module")
def audited():
    namespace = {}
    return ck.audit(PROGRAM, namespace=namespace), namespace


def test_one_failure_hides_nothing_behind_it(audited):
    found, _ = audited
    assert by_line(found) == {
        (4, "Tensor.__add__", "raises"),
        (5, "Tensor.median", "value"),
        (7, "torch.sign", "value"),  # NaN, after six calls without
        (7, "torch.sign", "missing"),  # float16
        (8, "torch.nn.BatchNorm1d", "missing"),
        (12, "torch.nn.BatchNorm1d", "value"),  # the running variance, under Paddle's name
        (9, "torch.optim.AdamW", "missing"),
        (10, "torch.optim.lr_scheduler.StepLR", "missing"),
    }
    assert [each.silent for each in found.findings] == [True] * 3 + [False] * 5
    assert "write: optimizer = paddle.optimizer.AdamW(0.01" in str(found)


def test_the_program_computes_what_it_does_without_an_audit(audited):
    plain = {}
    exec(PROGRAM, plain)
    for ours, theirs in zip(*(s["model"].state_dict().values() for s in (audited[1], plain))):
        assert torch.equal(ours, theirs)


def test_every_finding_reproduces_as_a_plain_script(audited):
    findings = audited[0].findings
    sides = [run_forked(n, [each.to_script(n) for each in findings]) for n in ("torch", "paddle")]
    assert not [each.labels for each, a, b in zip(findings, *sides) if not shows(each, a, b)]


def test_a_line_that_did_not_run_is_listed_with_what_is_known(audited):
    (listed,) = audited[0].summary.not_run
    assert (listed.place.line, listed.api) == (18, "torch.nanmedian")
    assert "averages the two middle values" in listed.words


def test_html_escapes_the_source(audited):
    page = audited[0]._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_it_saves_loads_and_diffs(audited, tmp_path):
    found = audited[0]
    found.save(tmp_path / "audit.jsonl")
    loaded = ck.load(tmp_path / "audit.jsonl")
    assert str(loaded) == str(found) and loaded.summary == found.summary
    assert ck.changes(found, loaded).exit_code == 0
    assert ck.changes(found, loaded.where(api="torch.sign")).exit_code == 2


@pytest.mark.parametrize(("repeats", "checked"), [(1, 1), (3, 3), ("all", 6)])
def test_repeats_are_bounded_and_counted(repeats, checked):
    tensors = [torch.full([2], n + 1.0) for n in range(6)]
    with ck.audit(repeats=repeats) as found:
        for each in tensors:
            each.exp()
    summary = found.expect("same").summary
    assert (summary.calls, summary.checked, summary.repeats) == (6, checked, 6 - checked)


def test_a_gradient_is_checked_only_if_the_program_takes_it():
    code = "x = torch.tensor([0.0, 1.0], requires_grad=True)\ny = torch.nn.functional.leaky_relu(x)"
    here(code).expect("same")
    here(code + "\ny.sum().backward()").expect("grad")


def test_a_linears_weight_is_laid_out_as_paddle_would_have_it():
    found = audit("""
        layer = nn.Linear(2, 3)
        F.linear(torch.ones(1, 2), layer.weight, layer.bias).sum().backward()
        (layer.weight**2).sum()
        layer.weight.t()
        layer.weight.data[0]
        nn.Linear(2, 2).weight.T
        F.linear(torch.ones(1, 2), layer.weight * 2), layer.weight.sum()
        layer.weight.sum(1)
    """)
    assert by_line(found) == {
        (4, "Tensor.t", "shape"),
        (5, "Tensor.__getitem__", "shape"),
        (6, "Tensor.T", "value"),
        (8, "Tensor.sum", "shape"),
    }


def test_an_optimiser_of_your_own_class_is_replayed_as_torchs():
    found = audit("""
        w = nn.Parameter(torch.ones(3))
        class Mine(torch.optim.Adam): pass
        Mine([w]).step(lambda: (w * w).sum().backward())
    """)
    assert by_line(found) == {(3, "torch.optim.Adam", "missing")} and not unchecked(found)


# What is not checked must not pass as `same`

UNCHECKED = {
    "Tensor.median": (
        "import threading\nx = torch.ones(2)\ndef work():\n    x.median()\n"
        "thread = threading.Thread(target=work)\nthread.start()\nthread.join()"
    ),
    "torch.nn.Linear": "torch.ones(2)\nnn.Linear(2, 3, bias=False)",
    "torch.nn.Linear.weight": "torch.ones(2)\nnn.Embedding(5, 2).weight = nn.Linear(2, 5).weight",
    "Tensor.backward": "x = torch.ones(2, requires_grad=True)\n(x * 2).backward(gradient=x)",
    "torch.LongTensor": "ids = torch.ones(2).tolist()\ntorch.LongTensor(ids)",
}


@pytest.mark.parametrize("api", UNCHECKED)
def test_a_call_that_goes_unchecked_makes_it_inconclusive(api):
    found = here(START + UNCHECKED[api])
    assert found.verdict == "inconclusive" and not found.summary.not_run
    assert [each.api for each in found.summary.unchecked] == [api]


def test_a_started_program_that_was_kept_from_writing_rules_out_same(tmp_path):
    (path := tmp_path / "mine.txt").write_text("mine")
    found = ck.audit(f"import os\ntorch.ones(1) + 1\nos.system({f'echo 1 > {path}'!r})")
    assert "keep_files=True" in found.expect("inconclusive").summary.stops[0]
    assert path.read_text() == "mine"


def test_a_data_loaders_workers_are_said_to_be_unseen():
    found = audit("list(torch.utils.data.DataLoader([1.0], num_workers=1))")
    assert unchecked(found) == {(1, "multiprocessing.Process")}


def test_constructors_that_torch_does_not_report_are_checked():
    found = audit("torch.LongTensor([1, 2])\ntorch.from_numpy(np.arange(3.0))").expect("same")
    assert {each.labels["api"] for each in found} == {"torch.LongTensor", "torch.from_numpy"}


def test_a_factory_in_a_branch_not_taken_has_not_run():
    found = audit("x = torch.ones(2) if np.pi > 3 else torch.tensor([1])")
    assert [each.api for each in found.summary.not_run] == ["torch.tensor"]


def test_a_program_that_fails_is_checked_up_to_there(capsys):
    found = audit("torch.ones(2).exp()\n1 / 0")
    assert found.verdict == "inconclusive" and found.summary.checked == 2
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_an_interrupted_program_is_checked_up_to_there():
    found = audit("torch.tensor([1.0, 2.0]).median()\nraise KeyboardInterrupt")
    assert by_line(found) == {(1, "Tensor.median", "value")}
    assert "interrupted" in found.summary.stops[0]


def test_an_interrupted_check_keeps_what_is_done(monkeypatch):
    real = replay.stream

    def interrupted(cases):
        yield from real(cases[:2])
        raise KeyboardInterrupt

    monkeypatch.setattr(replay, "stream", interrupted)
    found = audit("x = torch.tensor([1.0, 2.0]).median()\nx.exp()")
    assert by_line(found) == {(1, "Tensor.median", "value")}
    assert unchecked(found) == {(2, "Tensor.exp")}


# The program is left alone


def test_a_trace_is_what_it_would_be_without_an_audit(recwarn):
    def double(x):
        return x * 2

    with ck.audit() as found:
        traced = torch.jit.trace(double, torch.ones(2))
    assert [node.kind() for node in traced.graph.nodes()] == ["prim::Constant", "aten::mul"]
    assert not [each for each in recwarn if each.category is torch.jit.TracerWarning]
    assert [each.words for each in found.summary.unchecked] == ["TorchScript is not replayed"]


@pytest.mark.parametrize(
    "call",
    [
        "torch.jit.script(first)(x)",
        "torch.jit.script(torch.nn.Softmax(0))(x)",
        "torch.jit.script(torch.nn.Softmax(0)).forward(x)",
    ],
)
def test_what_runs_as_torchscript_is_never_the_same(call, tmp_path):
    (script := tmp_path / "scripted.py").write_text(
        f"import torch\ndef first(x):\n    return x.split(2)[0]\nx = torch.arange(6.0)\n{call}"
    )
    found = ck.audit(script)
    assert found.verdict != "same"
    assert [each.words for each in found.summary.unchecked] == ["TorchScript is not replayed"]


def test_a_tensor_is_freed_when_the_program_drops_it():
    gc.disable()
    try:
        with ck.audit():
            x = torch.ones(3)
            torch.nn.functional.softmax(x, 0)
            alive = weakref.ref(x)
            del x
            assert alive() is None
    finally:
        gc.enable()


def test_torch_is_put_back_even_after_an_error():
    def state():
        patched = torch.from_numpy, torch.nn.Linear.__init__, torch.nn.Linear.__getattr__
        return patched, sys.gettrace(), torch._C._len_torch_function_stack()

    before = state()
    with pytest.raises(UsageError, match="nested"), ck.audit():
        ck.audit("1")
    assert state() == before


# The ways in


@pytest.mark.parametrize(
    ("line", "code"), [("x.exp()", 0), ("x.median()", 1), ("sys.exit(3)", 2), ("x.(", 2)]
)
def test_exit_codes_of_a_script_saved_on_windows(line, code, tmp_path, capsys):
    script = f"import sys, torch\r\nx = torch.arange(float(sys.argv[2]))  # é\r\n{line}\r\n"
    (tmp_path / "a.py").write_bytes(script.encode("utf-8-sig"))
    assert main(["audit", str(tmp_path / "a.py"), "--size", "2"]) == code
    assert ("line 3, ran once\n    > x.median()" in capsys.readouterr().out) == (code == 1)


def test_a_notebooks_findings_name_their_cells(tmp_path):
    sources = ["%matplotlib inline\nx = torch.arange(2.0)", "x.exp()\nx.median()"]
    cells = [{"cell_type": "code", "source": s, "metadata": {}, "outputs": []} for s in sources]
    path = tmp_path / "a.ipynb"
    path.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}))
    (finding,) = ck.audit(path).findings
    assert (finding.labels["cell"], finding.labels["line"]) == (2, 2)


def test_a_pytest_suite_from_the_command_line(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import torch\ndef test_it():\n    x = torch.arange(2.0)\n    assert x.median() == 0\n"
    )
    command = ["audit", "-o", "found.jsonl", "-m", "pytest", "-q", "test_it.py"]
    ran = subprocess.run(
        [sys.executable, "-m", "compatkit", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    assert ran.returncode == 1 and "1 passed" in ran.stdout, ran.stderr
    assert by_line(ck.load(tmp_path / "found.jsonl")) == {(4, "Tensor.median", "value")}


def test_the_magic_shares_the_notebooks_variables():
    from IPython.core.interactiveshell import InteractiveShell

    from compatkit import magics

    shell = InteractiveShell(user_ns={"x": torch.arange(2.0)})
    magics.register(shell)
    found = shell.run_cell_magic("audit", "", "y = x.median()")
    assert by_line(found) == {(2, "Tensor.median", "value")} and shell.user_ns["y"] == 0


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("x = torch.zeros(3)\na = x.numpy()\na[0] = 5\nx.sum()", "inconclusive"),
        ("x = torch.zeros(3)\nv = x[1:]\nx.numpy()[1] = 5\nv.sum()", "inconclusive"),
        ("x = torch.zeros(3)\na = np.asarray(x)\nx[0] = 5", "inconclusive"),
        ("a = np.zeros(3)\nx = torch.from_numpy(a)\nx[0] = 1", "inconclusive"),
        ("a = np.zeros(3)\nx = torch.as_tensor(a)\na[0] = 1\nx.sum()", "inconclusive"),
        ("a = np.zeros(4)\nx = torch.as_tensor(data=a[:2])\nx.zero_()", "inconclusive"),
        ("x = torch.ones(3)\na, b = x.numpy(), x.numpy().copy()\nx.zero_()", "inconclusive"),
        ("f = torch.nn.LayerNorm(2)\nf.bias.data.numpy()[0] = 1\nf(torch.eye(2))", "inconclusive"),
        ("x = torch.from_numpy(np.zeros(4)[1:])\nx[0] = 1", "inconclusive"),
        ("a = np.zeros(3)\nx = torch.from_numpy(a)\na[0] = 1\nx.sum()\na[0] = 0", "inconclusive"),
        ("a = np.zeros(3)\ntorch.from_numpy(a).sum()\na[0] = 1", "same"),
        ("x = torch.zeros(3)\nx.numpy().sum()\nx[0] = 1\nx.sum()", "same"),
        ("a = torch.zeros(3).numpy()\na[0] = 1\ntorch.from_numpy(a).sum()", "same"),
        ("a = np.zeros(3)\nx = torch.tensor(a)\na[0] = 1\nx.sum()", "same"),
    ],
)
def test_a_write_between_a_tensor_and_an_array_rules_out_same(code, verdict):
    found = here(f"import numpy as np, torch\n{code}")
    assert found.verdict == verdict, str(found)
    assert ("NumPy array" in str(found)) == (verdict != "same")


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("w.detach().numpy()", "differs"),
        ("w.tolist()", "differs"),
        ("w.softmax(1)", "differs"),
        ("torch.triu(w)", "differs"),
        ("w * torch.tensor([1.0, 2.0, 3.0])", "differs"),
        ("w @ torch.nn.Linear(3, 3).weight", "inconclusive"),
        ("(w > 0).sum(1)", "inconclusive"),
        ("np.exp(w.detach().sum())", "inconclusive"),
        ("(w**2).sum(1)", "differs"),
        ("(1 - 1 / w)[0]", "differs"),
        ("w * torch.arange(3.0)[:, None]", "differs"),
        ("w.exp().sum().backward()\nw.grad[0]", "differs"),
        ("torch.autograd.grad(w.exp().sum(), w)[0][0]", "differs"),
        ("import copy\ncopy.deepcopy(w)[0]", "differs"),
        ("torch.nn.Parameter(w.detach().clone())[0]", "differs"),
        ("w.data.mul_(torch.arange(3.0))", "inconclusive"),
        ("w.data[0] = 0", "inconclusive"),
        ("w.register_hook(lambda g: g - g.mean(1, keepdim=True))", "inconclusive"),
        ("import copy\ncopy.deepcopy(w.data)[0]", "differs"),
        ("(w == 0).sum(), w.isnan().any()", "same"),
        ("w + torch.randn(3, 3)", "inconclusive"),
        ("w.data.copy_(torch.randn(3, 3))", "inconclusive"),
        ("torch.nn.functional.linear(torch.ones(2, 3), w**2)", "same"),
        ("w.exp().sum().backward()\nw - 0.1 * w.grad + torch.ones_like(w)", "same"),
        ("torch.ones(2, 2).type_as(w)", "same"),
        ("(w.abs() * 2 + torch.tanh(w)).pow(2).sum(), w.dim(), w.dtype, w.float()", "same"),
    ],
)
def test_any_call_that_tells_a_weights_axes_apart_is_noticed(code, verdict):
    found = here(f"import numpy as np, torch\nw = torch.nn.Linear(3, 3).weight\n{code}")
    assert found.verdict == verdict, str(found)
