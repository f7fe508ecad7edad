"""Layers, optimisers and schedulers are ported by name."""

import ast
import re

import pytest

import compatkit as ck
from compatkit.core.targets import Target
from compatkit.fix.standins import stand_ins
from compatkit.knowledge import renames, shipped

NN = "import torch\nfrom torch import nn\nimport torch.nn.functional as F\n"
USES = {
    "subclass": """
class Centred(nn.Conv2d):
    def forward(self, x):
        w = self.weight - self.weight.mean()
        return F.conv2d(x, w, self.bias, self.stride, self.padding, self.dilation, self.groups)
model, x = Centred(2, 3, 3, padding=1), torch.rand(2, 2, 4, 4)""",
    "settings": """
model, x = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2)), torch.rand(2, 1, 4, 4)
for m in model.modules():
    if isinstance(m, nn.Conv2d):
        m.weight.data.fill_(1 / (m.kernel_size[0] * m.out_channels))
    elif isinstance(m, nn.modules.batchnorm._BatchNorm):
        m.momentum, m.eps = 0.5, 0.1""",
    "passed on": """
def block(norm=nn.InstanceNorm1d, act=nn.ELU, pool=nn.AvgPool1d):
    return nn.Sequential(norm(2, affine=True), act(0.5, inplace=True), pool(3, 1, 1))
model, x = block(), torch.randn(3, 2, 5)""",
    "getattr": 'model, x = getattr(nn, "GRU")(2, 2), torch.randn(3, 2, 2)',
    "weight_norm": """
def layer(*args, **kwargs):
    return nn.utils.weight_norm(nn.ConvTranspose1d(*args, **kwargs))
model, x = nn.Sequential(layer(4, 4, 3, 2, output_padding=1)), torch.rand(2, 4, 4)""",
    "spectral_norm": "model, x = nn.utils.spectral_norm(nn.Linear(3, 2)), torch.rand(4, 3)",
    "no batch": "model, x = nn.Sequential(nn.LSTM(4, 4, batch_first=True)), torch.rand(4, 4)",
    "moved": 'model, x = nn.LSTM(2, 2).to(torch.device("cpu")), torch.ones(3, 1, 2)',
    "packed": """
class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(2, 3, batch_first=True, bidirectional=True)
    def forward(self, x):
        packed = nn.utils.rnn.pack_padded_sequence(x, [2, 4, 1], True, enforce_sorted=False)
        output, state = self.rnn(packed)
        return nn.utils.rnn.pad_packed_sequence(output, batch_first=True)[0], state
model, x = Tagger(), torch.randn(3, 4, 2)""",
    "transformer": """
model = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0), 2, nn.LayerNorm(4))
x = torch.randn(3, 2, 4)""",
    "old spellings": """
class Loss(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.parameter.Parameter(torch.empty(3, 3))
        nn.init.xavier_uniform(self.w)
        self.loss = nn.modules.loss.MSELoss(size_average=False)
    def forward(self, x):
        size = nn.modules.utils._pair(F._Reduction.get_enum("sum"))
        return self.loss(x @ self.w, x.new(*x.shape).fill_(sum(size)))
model, x = Loss(), torch.rand(2, 3)""",
}


def built(text):
    names = {"__name__": "built"}
    exec(text, names)
    return names["model"], names["x"]


def first(output):
    return (output[0] if isinstance(output, tuple) else output).detach().numpy()


@pytest.mark.parametrize("use", USES)
def test_a_port_takes_torchs_weights_and_trains_as_torch_does(use):
    import paddle
    import torch

    code = f"{NN}{USES[use]}\nmodel(x)"
    fix = ck.compare(code, timeout=60).fix(partial=True)
    assert fix.verified and "a training step" in str(fix), fix.remaining
    (model, x), (port, _) = built(code), built(fix.code)
    for weight in model.parameters():
        weight.data += torch.rand_like(weight) / 10
    weights = ck.convert_weights(model, port)
    assert not (weights.missing or weights.left_over)
    port.set_state_dict(weights)
    for is_training in (True, True, False):
        ours = model.train(is_training)(x.clone())
        theirs = port.train(is_training)(paddle.to_tensor(x.numpy()))
        assert first(theirs) == pytest.approx(first(ours), rel=1e-3, abs=1e-5)


def test_a_batch_norm_has_torchs_keys_and_parameters():
    code = NN + "m = nn.BatchNorm1d(2)\nlist(m.state_dict()), len(list(m.parameters()))"
    assert ck.compare(code).fix()


def test_every_class_that_is_written_for_a_layer_is_valid():
    paddle = renames.of_target(Target("paddle"))
    paddle.look_up(layers := [api for api in shipped.names() if re.fullmatch(r"nn\.[A-Z]\w*", api)])
    written = [
        text for api in layers for e in stand_ins(api, paddle, True) for _, text in e.defines
    ]
    assert len(written) > 60
    assert all(isinstance(ast.parse(text).body[0], ast.ClassDef) for text in written)


TRAINING = """
from torch.optim import *
from torch.optim import lr_scheduler as S
def trained(make, schedule=None, metric=False):
    w, b = nn.Parameter(torch.tensor([1.0, -2.0])), nn.Parameter(torch.ones(1))
    optimizer = make([{"params": [w]}, {"params": b, "lr": 0.02}])
    scheduler, rates = schedule and schedule(optimizer), []
    for step in range(8):
        optimizer.zero_grad()
        (w * w * b).sum().backward()
        optimizer.step()
        if scheduler:
            scheduler.step(*[abs(step - 2.0)] * metric)
        rates += [round(group["lr"], 9) for group in optimizer.param_groups]
        optimizer.load_state_dict(optimizer.state_dict())
    return w, b, rates
""".replace("from torch.optim import *", "from torch import optim")
OPTIMISERS = [
    "SGD(p, 0.01, 0.5, 0.3, 0.1, maximize=True)",
    "SGD(p, 0.01, 0.9, nesterov=True)",
    "Adam(p, 0.1, weight_decay=0.1, amsgrad=True)",
    "AdamW(p, **dict(lr=0.1, betas=(0.8, 0.9)))",
    "RMSprop(p, momentum=0.5, centered=True)",
    "Adagrad(p, lr_decay=0.1)",
    "Adadelta(p)",
    "Adamax(p)",
    "NAdam(p)",
    "ASGD(p, lambd=0.1)",
    "RAdam(p, weight_decay=0.1, decoupled_weight_decay=True)",
]
SCHEDULERS = [
    "StepLR(o, 3)",
    "MultiStepLR(o, [2, 5], 0.5)",
    "ExponentialLR(o, 0.9)",
    "LambdaLR(o, lambda at: 1 / (1 + at))",
    "MultiplicativeLR(o, lambda at: 0.9)",
    "LinearLR(o, 0.5, total_iters=4)",
    "ConstantLR(o)",
    "PolynomialLR(o, 5, 2.0)",
    "CosineAnnealingLR(o, 6, 0.001)",
    "CosineAnnealingWarmRestarts(o, 2, 2)",
    "OneCycleLR(o, 0.05, 10)",
    "CyclicLR(o, 0.01, 0.05, 2, mode='triangular2')",
    "SequentialLR(o, [S.LinearLR(o, 0.1), S.ExponentialLR(o, 0.9)], [3])",
    "ReduceLROnPlateau(o, patience=1, cooldown=1), True",
]


def test_optimisers_and_schedulers_with_groups_step_as_torchs_do():
    runs = [f"trained(lambda p: optim.{each})" for each in OPTIMISERS]
    runs += (f"trained(lambda p: optim.SGD(p, 0.01, 0.9), lambda o: S.{e})" for e in SCHEDULERS)
    fix = ck.compare(f"{NN}{TRAINING}[{', '.join(runs)}]", timeout=60).fix(partial=True)
    assert fix.verified, fix.remaining


def test_an_optimiser_and_a_scheduler_of_ones_own_are_ported():
    code = """
class Sign(optim.Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, dict(lr=lr))
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                self.state[p]["n"] = self.state[p].get("n", 0) + 1
                p.sub_(group["lr"] * p.grad.sign() / self.state[p]["n"])
class Halved(S._LRScheduler):
    def get_lr(self):
        return [lr / 2**self.last_epoch for lr in self.base_lrs]
trained(Sign, Halved)"""
    fix = ck.compare(NN + TRAINING + code).fix(partial=True)
    assert fix.verified, fix.remaining


def test_paddles_own_optimiser_is_kept_where_it_does_all_that_is_asked():
    code = """w = nn.Parameter(torch.ones(2))
o = torch.optim.SGD([w], lr=0.1, momentum=0.9)
s = torch.optim.lr_scheduler.StepLR(o, 1)
o.zero_grad(), w.sum().backward(), o.step(), s.step()
w * o.param_groups[0]["lr"]"""
    port = ck.compare(NN + code).fix().code
    assert "paddle.optimizer.Momentum(0.1, 0.9" in port and "class " not in port
