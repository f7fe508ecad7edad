"""When a run is verified. A fault is planted by code that asks which framework it is on."""

import re
import subprocess
import sys

import pytest

import compatkit as ck

TRAINING = """\
import sys
import torch
from torch import nn

is_port = "paddle" in sys.modules
model = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 8))
optimizer = torch.optim.SGD(model.parameters(), lr={rate}, momentum=0.9, weight_decay={decay})
x, y = torch.randn(16, 8), torch.randn(16, 8)
for step in range({steps}):
    loss = (model(x).sin() - y).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    {then}
"""


def training(rate=0.1, decay=0, steps=60, then="pass"):
    return TRAINING.format(rate=rate, decay=decay, steps=steps, then=then)


@pytest.fixture
def ported(tmp_path):
    def port(code, run="main.py", **files):
        (tmp_path / "project").mkdir(exist_ok=True)
        for name, text in {"main": code, **files}.items():
            (tmp_path / "project" / f"{name}.py").write_text(text)
        return ck.port(tmp_path / "project", tmp_path / "ported", run.split("; "))

    return port


def test_training_that_drifts_apart_is_verified_and_says_so(ported):
    (run,) = ported(training(rate=2.3, steps=500)).runs
    assert run.verified, run
    ours, theirs = run.losses.values()
    assert max(abs(a - b) for a, b in zip(ours, theirs)) > 0.01
    assert "judged on its first 10 steps" in run.notes[0] and "1% apart by step" in run.notes[1]


@pytest.mark.parametrize(
    "fault",
    [
        dict(decay="0.001 * is_port"),
        dict(then="optimizer.param_groups[0]['lr'] *= 0.98 if is_port and step == 45 else 1"),
    ],
    ids=["a slight decay", "a late change of the rate"],
)
def test_a_fault_does_not_hide_in_a_long_run(ported, fault):
    port = ported(training(**fault))
    assert not port.verified and "the first value to differ" in port.runs[0].why, port


def test_chaos_within_a_stretch_is_a_doubt_and_blames_no_line(ported):
    port = ported(training(rate=100, steps=200))
    assert not (port.verified or port.remaining) and "rounding alone" in port.runs[0].why


def test_a_fault_that_only_free_training_reaches_is_found(ported):
    port = ported(training(steps=150, then="assert loss > 0.45 or not is_port, 'too low'"))
    assert not port.verified
    assert [(each.line, each.why) for each in port.remaining] == [
        (14, "Paddle raises AssertionError: too low")
    ]


def test_a_run_that_must_learn_is_judged_as_a_whole(ported):
    (run,) = ported(training(steps=150) + "assert loss < 0.45\n").runs
    assert run.verified and not run.notes, run


def test_a_run_that_trains_until_it_has_learnt_ends(ported):
    (run,) = ported(training(steps=10**9, then="if loss < 0.45: break")).runs
    assert run.verified and not run.notes and len(run.losses["paddle"]) > 20, run


def test_an_endless_loader_and_a_generator_of_ones_own(ported):
    port = ported("""\
import sys, torch
from torch.utils.data import DataLoader, RandomSampler
torch.manual_seed(int(sys.argv[1]))
own = torch.Generator().manual_seed(5)
print(torch.randperm(50, generator=own).tolist())
print(torch.rand(1).item())
rows = list(range(9))
batches = iter(DataLoader(rows, 700, sampler=RandomSampler(rows, True, 10**10), num_workers=2))
print(next(batches).sum(), next(batches).sum())
""", "main.py 1")  # fmt: skip
    assert port.verified, port
    command = sys.executable, "main.py"
    one, two = (subprocess.check_output([*command, n], cwd=port.folder).split(b"\n") for n in "12")
    assert one[0] == two[0] and one[1] != two[1]


def test_only_what_the_file_itself_shows_to_be_a_tensor_is_ported_unrun(ported):
    other = "import torch\n\n\ndef words(x):\n    return x.split(2), 'no %s' % torch.ones(1)\n"
    port = ported("import torch\nx = torch.arange(4)\nprint(x.split(1))\n", other=other)
    assert "return x.split(2), 'no %s' % paddle.ones(1)" in (port.folder / "other.py").read_text()


def test_the_first_layer_that_differs_is_named_though_nothing_is_printed(ported):
    net = """\
import sys
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.norm = nn.LayerNorm(4, eps=1e-5 if "torch" in sys.modules else 1e-6)

    def forward(self, x):
        x = self.first(x)
        x = self.norm(x)
        return x * 2
"""
    port = ported("import torch, net\nnet.Net()(torch.randn(3, 4))\n", net=net)
    assert not port.verified and [each[:2] for each in port.remaining] == [("net.py", 12)]


def test_a_rate_of_dropout_that_is_off_in_the_proof_is_still_compared(ported):
    rate = "0.1 if 'torch' in sys.modules else 0.5"
    port = ported(f"import sys, torch\ntorch.nn.LSTM(2, 2, 2, dropout={rate})(torch.ones(3, 1, 2))")
    assert not port.verified and "the rates of dropout" in port.runs[0].why


def test_a_whole_model_is_saved_and_loaded_but_torchs_cannot_be_converted(ported):
    load = "model = torch.load('model.pt', weights_only=False)\nprint(model(torch.ones(3, 1, 2)))\n"
    save = "with open('model.pt', 'wb') as file:\n    torch.save(torch.nn.GRU(2, 2), file)\n"
    port = ported(f"import torch\n{save}{load}", "main.py; later.py", later=f"import torch\n{load}")
    assert [run.verified for run in port.runs] == [True, False] and not port.verified
    assert "model.pt could not be converted, as it holds a whole model" in port.runs[1].notes[0]
    assert [each[:2] for each in port.remaining] == [("later.py", 2)]


@pytest.mark.parametrize(
    ("last", "words"),
    [("main()", "nothing that could be compared"), ("print('usage')", "no run reaches a call")],
)
def test_a_run_that_shows_nothing_of_torch_is_not_verified(ported, last, words):
    port = ported(f"import torch\ndef main():\n    torch.ones(2).sum()\n{last}\n")
    assert not port.verified and words in port.runs[0].why


def test_a_program_that_fails_only_when_watched_is_not_blamed(ported):
    lines = "import runpy, torch", "text = open(__file__).read()", "print(torch.ones(2).sum())"
    port = ported("\n".join([*lines, "assert text.count('watch' 'er') == 0"]))
    assert port.verified, port


def test_a_run_that_fails_on_torch_verifies_nothing(ported):
    port = ported("import torch\ntorch.ones(2) @ torch.ones(3)\n")
    assert not port.verified and port.runs[0].why.startswith("the original fails on torch: Runt")
    assert (port.folder / "main.py").read_text().startswith("import paddle\npaddle.ones(2) @")


def test_a_log_with_a_histogram_is_not_taken_to_match(ported):
    port = ported("""\
import sys, torch
from torch.utils.tensorboard import SummaryWriter
SummaryWriter("logs").add_histogram("h", torch.arange(9.0) * ("paddle" in sys.modules), 0)
print(torch.ones(2))
""")
    assert not port.verified and "inconclusive" in port.runs[0].why, port


@pytest.mark.parametrize(
    "statement",
    [
        "SummaryWriter('logs').add_text('side', 'ab'[apart])",
        "SummaryWriter('logs', filename_suffix='a').add_scalar('s', apart)\n"
        "SummaryWriter('logs', filename_suffix='b').add_scalar('s', 1)",
        "SummaryWriter('logs').add_text('side', 'a', int(apart))",
        "state = {'best': int(apart)}\nfor _ in range(12):\n    state = {'inner': state}\n"
        "torch.save(state, 'last.pt')",
        "torch.save({'state': types.SimpleNamespace(best=int(apart))}, 'last.pt')",
    ],
)
def test_all_of_a_log_and_of_a_checkpoint_counts(statement, ported):
    port = ported(f"""\
import sys, types, torch
from torch.utils.tensorboard import SummaryWriter
apart = "paddle" in sys.modules
{statement}
print(torch.ones(2))
""")
    assert not port.verified and re.search("tfevents|last.pt", port.runs[0].why), port
