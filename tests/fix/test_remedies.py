"""The catalogue: that it is well formed, and that its remedies hold beyond the case in hand."""

import ast
import builtins
import random

import pytest

import compatkit as ck
from compatkit.knowledge.helpers import catalogue, free_names

T = "torch.tensor"
NN = "from torch import nn\nimport torch.nn.functional as F\n"
OPTIMIZERS = """
def trained(make):
    w = torch.nn.Parameter(torch.tensor([1.0, -2.0]))
    optimizer = make(w)
    for _ in range(3):
        optimizer.zero_grad()
        (w * w * w).sum().backward()
        optimizer.step()
    return w

from torch.optim import SGD, Adam, AdamW
[trained(make) for make in (
    lambda w: SGD([w], lr=0.1, momentum=0.9, weight_decay=0.1, nesterov=True),
    lambda w: SGD([{"params": [w], "lr": 0.02}], momentum=0.5, dampening=0.3, maximize=True),
    lambda w: Adam([w], lr=0.1, weight_decay=0.1, amsgrad=True),
    lambda w: AdamW([w], lr=0.1, betas=(0.8, 0.9)),
)]
"""
BEYOND_THE_ATLAS = [
    f"x = torch.zeros(2, 2)\nrow = x[1]\nrow += {T}([1, 2])\nrow **= 2\nrow[0].add_(1)\nx",
    f"w = {T}(3.0, requires_grad=True)\ny = {T}(0.0)\ny += w * w\ny *= w\ny.backward()\nw.grad",
    f"a = {T}([1, 2], dtype=torch.int8)\na * {T}(300), a + a.byte(), a * 2.5, a < 1.5, a + True",
    f"h = {T}([1.0, 2], dtype=torch.float16)\nh * h, h @ h, h.max(0), h + {T}(1.0), h + h.float()",
    f"x = torch.arange(24).reshape(2, 3, 4)\nx[0, :, [1, 2]], x[{T}([0, 1]), None, {T}([1, 2])]",
    f"x = torch.zeros(2, 3).t()\nx[:, [1]] = 9\nx[x == 0] = {T}([1.0, 2, 3])\nx",
    f"v = {T}(5.0, requires_grad=True)\ny = torch.zeros(2)\ny[y == 0] = v\n"
    "y.sum().backward()\nv.grad",
    "x = torch.zeros(2)\nviews = x.expand(2, 2), *x.chunk(2), *x.unbind()\nx += 1\nviews",
    f"out = torch.zeros(2, 2)\ntorch.sign({T}([np.nan, -2]), out=out[1])\nout",
    f"{T}([[1.0, 2]]).max(axis=1, keepdims=True), torch.full((1,), 1), torch.randint(9, (3,))",
    NN + f"F.leaky_relu({T}([-1.0]), inplace=True), F.log_softmax({T}([0.0, 200]), 0)",
    NN + "m = nn.BatchNorm1d(2, momentum=None)\nx = torch.randn(4, 2)\n"
    "m(x), m(x * 2), m.eval()(x), m.num_batches_tracked, len(list(m.parameters()))",
    NN + "nn.Sequential(nn.Conv1d(1, 2, 3, padding='same', dilation=2), nn.ReLU(inplace=True),"
    " nn.MaxPool1d(2, dilation=2), nn.Linear(2, 3, bias=False))(torch.randn(3, 1, 6))",
    NN + "nn.Sequential(nn.ConvTranspose2d(1, 2, 2), nn.InstanceNorm2d(2), nn.AvgPool2d(2, 2, 1),"
    " nn.Upsample((1, 3), mode='bicubic'), nn.LogSoftmax(1))(torch.randn(3, 1, 2, 2))",
    NN + f"m = nn.Embedding(3, 2, padding_idx=1)\nnn.init.ones_(m.weight)\nm({T}([1, 2]))",
    NN + f"x, y = torch.randn(1, 3, 2), {T}([[2, 0]])\nnn.NLLLoss(ignore_index=0)(x, y), "
    "nn.CrossEntropyLoss(label_smoothing=0.1)(x, y), nn.SmoothL1Loss(beta=2.0)(x, -x)",
    NN + "m = nn.RMSNorm(3)\nm(torch.randn(2, 3))",
    OPTIMIZERS,
]


def test_every_remedy_explains_itself_and_is_emitted_with_all_that_it_uses():
    for remedy in catalogue().remedies:
        assert remedy.why.endswith(".") and remedy.kind in (
            "intended",
            "fault",
            "missing",
            "runtime",
        )
        assert remedy.is_paddles or remedy.name in catalogue().definitions
        is_class = any(api.rpartition(".")[2][0].isupper() for api in remedy.apis)
        if is_class and not (remedy.is_paddles or remedy.wraps or "Tensor" in "".join(remedy.apis)):
            assert "def " not in catalogue().definitions[remedy.name][:4], remedy.name
    for name in catalogue().definitions:
        needed = catalogue().source([name])
        for text in needed.values():
            assert {*free_names(ast.parse(text).body[0])} <= {*needed, *dir(builtins)}, name


@pytest.mark.parametrize("code", BEYOND_THE_ATLAS, ids=range(len(BEYOND_THE_ATLAS)))
def test_what_the_atlas_has_no_samples_for(code):
    fix = ck.compare(code, timeout=60).fix(partial=True)
    assert fix.verified and not fix.proof[0].error, fix.remaining


def test_fix_mends_nine_in_ten_of_a_sample_of_the_silent_findings():
    drawn = random.Random(0).sample([each for each in ck.known() if each.silent], 20)
    mended = [each for each in drawn if each.fix()]
    assert len(mended) >= 18
    lost = [each for each in drawn if "paddle" in each.labels and each not in mended]
    assert not [each.labels["op"] for each in lost]


def test_the_shipped_fixes_still_match():
    drawn = random.Random(0).sample([each for each in ck.known() if "paddle" in each.labels], 60)
    for each in drawn:
        options = {"grad": each.case.grad, "distribution": each.case.distribution}
        ck.compare(each.code, paddle=each.labels["paddle"], **options).expect("same")
