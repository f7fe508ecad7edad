"""What `verified` covers beyond the program's own run, and what a port looks like."""

import json
import subprocess
import sys

import pytest

import compatkit as ck
from compatkit.fix.options import Options

NN = "import torch\nfrom torch import nn\nimport torch.nn.functional as F\n"
NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.fc = nn.Parameter(torch.zeros(1)), nn.Linear(2, 2)
    def forward(self, x):
        y = self.fc(x)
        {}
Net().eval()(torch.rand(3, 2))"""


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("return getattr(y, 'median')(0)[0].sum() * self.gain", "output in training"),
        ("return getattr(y, 'median')() if self.training else y", "output in training"),
        ("return getattr(torch, 'as_tensor')(y)", "gradient of"),
    ],
)
def test_a_fault_that_only_other_weights_or_training_show_is_not_verified(line, what):
    fix = ck.compare(NN + NET.format(line)).fix(partial=True)
    assert fix.proof.verdict == "same" and not fix.verified
    assert what in fix.remaining[-1].why


def test_a_line_that_only_training_runs_is_seen_and_ported():
    fix = ck.compare(NN + NET.format("return y.split(1)[0] if self.training else y")).fix()
    assert "paddle.compat.split(y, 1)" in fix.code and not fix.not_run


def test_models_are_used_after_the_program_exits():
    code = NN + NET.format("return getattr(y, 'median')() if self.training else y")
    assert not ck.compare(f"import sys\n{code}.tolist()\nsys.exit(print('end'))").fix()


def test_a_training_step_that_cannot_be_compared_is_a_limit():
    line = "return torch.poisson(y.abs()) if self.training else y"
    assert "in training mode" in str(ck.compare(NN + NET.format(line)).fix().limits)


def test_every_name_and_keyword_that_paddle_lacks_is_left():
    code = """\
def pick(x):
    torch.accelerator.synchronize()
    return torch.nn.functional.normalize(x, nonsense=1)
a = torch._standard_gamma_grad(torch.ones(1), torch.ones(1))
b = torch._dirichlet_grad(a, a, a)
a, b"""
    left = ck.compare(code).fix(partial=True).remaining
    assert [each.line for each in left] == [2, 3, 4, 5] and "`nonsense`" in left[1].why
    fix = ck.compare(code.partition("a = ")[0] + "torch.ones(1)").fix(partial=True)
    assert fix.proof.verdict == "same" and not fix.verified and not fix.not_run


def test_a_port_is_never_worse_than_paconverts(monkeypatch):
    monkeypatch.setattr(Options, "further", lambda *_: [])
    fix = ck.compare("torch.eye(2).fliplr()").fix()
    assert "flip(axis=1)" in fix.code and "PaConvert" in fix.explanation


def test_paconverts_own_helper_comes_with_its_call():
    code = "torch._foreach_cos([torch.ones(2)]), torch.arange(6)[2:].narrow(0, 1, 2)  # kept"
    assert "# kept" in ck.compare(code).fix().code


def test_nan_alone_does_not_replace_a_kernel():
    fix = ck.compare(NN + "F.relu(nn.ReLU()(torch.randn(4))).split(2)").fix()
    assert "where" not in fix.code and "relu differs with NaN" in str(fix.limits)
    assert "where" in ck.compare(NN + "F.relu(torch.tensor([float('nan')]))").fix().code


def test_a_write_through_a_view_outside_autograd_is_a_limit():
    fix = ck.compare("y = torch.ones(2, 4) * 1\nxy = y[:, :2]\nxy.mul_(3)\ny").fix()
    assert [each.line for each in fix.limits] == [3]


def test_files_share_their_helpers(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.py").write_text(f"{NN}layer = nn.Linear(2, 2)\n")
    (tmp_path / "run.py").write_text(f"{NN}import a, b\nb.layer(a.layer(torch.ones(2)))\n")
    written = ck.compare(tmp_path / "run.py").fix().write(tmp_path / "port")
    assert [path.name for path in written if "class Linear" in path.read_text()] == [
        "paddle_helpers.py"
    ]


def test_a_live_models_fix_shows_its_class_and_not_its_weights():
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = torch.nn.Linear(784, 256)

        def forward(self, x):
            return self.fc(x).split(2)

    fix = ck.compare("model(x)", inputs={"model": Net(), "x": torch.ones(4, 784)}).fix()
    for shown in (fix.code, str(fix), fix._repr_html_()):
        assert "Net" in shown and "_Rebuild" not in shown and len(shown) < 100_000
    assert "_Rebuild.load" in fix.script


def test_a_cast_input_may_be_differentiated_in_every_step():
    code = """x = torch.tensor(np.ones((2, 1)), requires_grad=True).float()
w = nn.Parameter(torch.ones(1))
for _ in range(2):
    u = torch.tanh(x * w)
    torch.autograd.grad(u, x, torch.ones_like(u), create_graph=True)[0].sum().backward()
w.grad * 1"""
    assert ck.compare(NN + code).fix()


@pytest.mark.parametrize(
    "line", ["return torch.as_tensor(y, dtype=torch.float32)", "return y * np.sin(torch.ones(2))"]
)
def test_as_tensor_keeps_the_gradient_and_numpy_takes_a_tensor(line):
    assert ck.compare(NN + NET.format(line)).fix()


@pytest.mark.parametrize(
    "line",
    [
        "return nn.Dropout2d().train(self.training)(y[None])",
        "return F.embedding_bag(torch.tensor([2, 0, 1]), y, torch.tensor([0, 1, 3]), mode='max')",
    ],
)
def test_what_real_modules_call_is_ported(line):
    assert ck.compare(NN + NET.format(line)).fix()


def test_a_model_does_not_vouch_for_a_write_through_a_view_outside_it():
    code = "b = nn.Linear(2, 2)(torch.ones(2, 2)) * 1\nb[0].mul_(3)\nb"
    fix = ck.compare(NN + code).fix(partial=True)
    assert not fix.verified and "through a view" in str(fix.remaining)


def test_a_checkpoint_that_torch_saved_is_converted_and_written_with_the_port(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    net = "from torch import nn\nnet = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).eval()\n"
    save = f"import torch\n{net}torch.save(net.state_dict(), 'real.pt')"
    subprocess.run([sys.executable, "-c", save], check=True)
    before = (tmp_path / "real.pt").read_bytes()
    code = f"{net}net.load_state_dict(torch.load('real.pt'))\nprint(net(torch.ones(1, 2)).tolist())"
    fix = ck.compare(code).fix()
    assert [path.name for path in fix.write("ported")] == ["snippet.py", "real.pt"]
    printed = subprocess.check_output([sys.executable, "snippet.py"], cwd="ported", text=True)
    assert json.loads(printed)[0] == pytest.approx(json.loads(fix.proof[0].printed)[0], abs=1e-5)
    assert (tmp_path / "real.pt").read_bytes() == before


@pytest.mark.parametrize(
    "code",
    [
        "torch.LongTensor(range(3)), torch.tensor(range(2), dtype=torch.float64)",
        "x = torch.randn(2, 3, requires_grad=True)\n"
        "torch.sparse.mm(torch.tensor([[0.0, 2], [3, 4]]).to_sparse(), x).sum().backward()\nx.grad",
        "torch.nn.functional.dropout(torch.ones(4, 6), 0.5, True)",
        "torch.nn.Dropout2d()(torch.ones(4, 6))",
        "from torch import nn\nnet = nn.Module()\n"
        "net.one = nn.TransformerEncoderLayer(4, 2, 8, 0)\n"
        "net.all = nn.TransformerEncoder(net.one, 2)\nnet.all(torch.randn(3, 2, 4))",
    ],
)
def test_idioms_of_public_projects(code):
    fix = ck.compare(code).fix(partial=True)
    assert fix.verified, fix


def test_log_softmax_over_many_classes_does_not_take_paddles_quadratic_kernel():
    code = (
        "x = torch.randn(2, {})\ntorch.nn.LogSoftmax(1)(x), torch.nn.functional.log_softmax(x, 1)"
    )
    body = ck.compare(code.format(3000)).fix().body
    assert "torch_LogSoftmax(1)(x), torch_log_softmax(x, 1)" in body
