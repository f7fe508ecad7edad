"""Either framework may be the reference, or both, or an export; and a fault gets its cause."""

import copy
import ctypes
import sys

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pnn
from ported_models import chain, encoders, optimizers, resnets, small_models, taggers
from torch import nn

import compatkit as ck

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("make", [resnets, encoders, taggers])
def test_paddle_as_the_reference(make):
    ours, theirs, x = make()
    found = ck.compare_models(theirs, ours, x, grad=make is not resnets).expect("same")
    assert "the port agrees with paddle" in str(found)


def test_a_fault_of_a_torch_port_is_named_in_the_references_names():
    ours, theirs, x = taggers(time_major=True)
    found = ck.compare_models(theirs, ours, x)
    assert found.layer == "rnn" and "batch_first is False in paddle and True in torch" in str(found)
    ours, theirs, x = encoders()
    ck.compare_models(theirs, ours, x, optimizers=optimizers(ours, theirs)[::-1]).expect("same")


@pytest.mark.parametrize("side, setting", [(0, "eps"), (1, "_epsilon")])
def test_two_models_of_one_framework(side, setting, tmp_path):
    *models, x = encoders()
    model, other = models[side], copy.deepcopy(models[side])
    assert "no effect" not in str(ck.compare_models(model, other, x, grad=True).expect("same"))
    setattr(other.encoder.layers[1].norm2, setting, 1e-12)
    found = ck.compare_models(model, other, x)
    assert found.layer == "encoder.layers.1.norm2"
    assert f"1e-12 in {['torch', 'paddle'][side]} #2" in str(found)
    found.save(tmp_path / "run.jsonl")
    assert ck.load(tmp_path / "run.jsonl")._repr_html_() == found._repr_html_()


def exported(model, folder, **inputs):
    specs = [paddle.static.InputSpec(x.shape, x.numpy().dtype, n) for n, x in inputs.items()]
    paddle.jit.save(model, str(folder / "net"), input_spec=specs)
    return paddle.jit.load(str(folder / "net"))


def test_an_export_is_checked_end_to_end(tmp_path):
    ours, theirs, x = resnets()
    theirs.set_state_dict(ck.convert_weights(ours, theirs))
    export = exported(theirs, tmp_path, x=x)
    for pair in [(ours, export), (export, ours), (theirs, export), (export, export)]:
        assert "checked end to end" in str(ck.compare_models(*pair, x).expect("same"))
    ck.compare_models(ck.capture(export, x), ours).expect("same")
    ours.layer2[0].bn1.eps = 1e-3
    assert ck.compare_models(ours, export, x).expect("value").layer is None
    with pytest.raises(ck.UsageError, match="forward only"):
        ck.compare_models(ours, export, x, grad=True)


def test_an_export_takes_keywords_and_flattens_its_outputs(tmp_path):
    ours, theirs, x = small_models(lambda m, x, F: {"z": m.a(x), "pair": (m.b(x), m.c(x))})
    theirs.set_state_dict(ck.convert_weights(ours, theirs))
    ck.compare_models(ours, exported(theirs, tmp_path, x=x), x=x).expect("same")


def test_a_transposed_weight_is_the_cause():
    ours, theirs, x = small_models(chain)
    theirs.set_state_dict({key: each.numpy() for key, each in ours.state_dict().items()})
    found = ck.compare_models(ours, theirs, x, weights="own")
    assert found.layer == "a" and "weight is the transpose of torch's" in str(found)
    assert "transpose" not in str(ck.compare_models(*small_models(chain), weights="own"))


def test_output_padding_is_the_cause():
    ours, x = nn.Sequential(nn.ConvTranspose2d(1, 1, 3, 2, 1, 1)), torch.randn(1, 1, 4, 4)
    found = ck.compare_models(ours, pnn.Sequential(pnn.Conv2DTranspose(1, 1, 3, 2, 1)), x)
    assert found.layer == "0" and "output_padding is 1 in torch and 0 in paddle" in str(found)
    right = pnn.Sequential(pnn.Conv2DTranspose(1, 1, 3, 2, 1, 1))
    assert "no effect" not in str(ck.compare_models(ours, right, x).expect("same"))


def test_padding_idx_is_the_cause():
    def compared(ours, theirs, **options):
        table = nn.Embedding(5, 3, padding_idx=ours)
        nn.init.normal_(table.weight)  # as in BERT's checkpoint
        port = pnn.Sequential(pnn.Embedding(5, 3, padding_idx=theirs))
        return ck.compare_models(nn.Sequential(table), port, torch.arange(5), **options)

    assert "Paddle's Embedding gives zeros" in str(compared(0, 0).expect("value"))
    assert "padding_idx is None in torch and 4 in paddle" in str(compared(None, -1).expect("value"))
    found = compared(0, None, grad=True).expect("grad")
    assert "cause: padding_idx is 0 in torch and None in paddle" in str(found)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64])
def test_an_inverted_mask_of_a_users_layer_is_the_cause(dtype):
    class Scores(nn.Module):
        def forward(self, x, keep):
            return (x - 1e4 * (1 - keep.to(x.dtype))).softmax(-1)

    class Port(pnn.Layer):
        def forward(self, x, keep):
            return pnn.functional.softmax(x - 1e4 * keep.astype(x.dtype), -1)

    found = ck.compare_models(
        Scores(), Port(), torch.randn(4, 4), torch.ones(4, 4).tril().to(dtype)
    )
    assert "it agrees if its mask is inverted in paddle" in str(found)


def test_the_running_variance_comes_with_advice():
    models, x = (nn.BatchNorm1d(3), pnn.BatchNorm1D(3)), torch.randn(4, 3)
    for pair in (models, models[::-1]):
        assert "pass train=False" in str(ck.compare_models(*pair, x).expect("value"))
        ck.compare_models(*pair, x, train=False).expect("same")


forks = pytest.mark.skipif(sys.platform != "linux", reason="only there is Paddle run apart")


@forks
def test_a_crash_of_paddles_names_its_layer():
    ours, theirs, x = small_models(lambda m, x, F: m.loss(F.log_softmax(m.a(x[0]), 1), x[1]))
    ours.loss, theirs.loss = nn.NLLLoss(), pnn.NLLLoss()
    labels = np.full(1_000_000, -100)
    labels[0] = 1
    found = ck.compare_models(ours, theirs, (torch.randn(len(labels), 4), labels))
    assert found.layer == "loss" and "crashed" in str(found), found
    assert found.where(layer="a")[0].verdict == "same"


@forks
def test_a_crash_on_the_way_back_names_its_layer():
    class Crashing(paddle.autograd.PyLayer):
        forward = staticmethod(lambda context, x: x + 0)
        backward = staticmethod(lambda context, gradient: ctypes.string_at(0))

    class Port(pnn.Layer):
        def forward(self, x):
            return Crashing.apply(x)

    ours, theirs, x = small_models(lambda m, x, F: m.b(m.step(m.a(x))))
    ours.step, theirs.step = nn.Identity(), Port()
    for options in ({"grad": True}, {"optimizers": optimizers(ours, theirs)}):
        found = ck.compare_models(ours, theirs, x, **options).expect("differs")
        assert "(SIGSEGV) in the backward pass of the layer 'step'" in " ".join(str(found).split())


def with_positions(lib, base, inside):
    """A model that adds a learnt table either in its encoder, or before it."""

    class Encoder(base):
        def __init__(self):
            super().__init__()
            self.first, self.norm = lib.nn.Linear(4, 4), lib.nn.LayerNorm(4)

        def forward(self, x):
            return self.norm(self.first(x + self.positions if inside else x))

    class Model(base):
        def __init__(self):
            super().__init__()
            self.encoder = Encoder()
            owner, name = (self.encoder, "positions") if inside else (self, "table")
            setattr(owner, name, lib.nn.Parameter(lib.randn(3, 4)))

        def forward(self, x):
            return self.encoder(x if inside else x + self.table)

    return Model()


def test_a_weight_and_its_step_may_move_a_level_and_take_no_blame():
    ours, theirs = with_positions(torch, nn.Module, True), with_positions(paddle, pnn.Layer, False)
    ck.compare_models(ours, theirs, torch.randn(3, 4), grad=True).expect("same")
    theirs.encoder.norm._epsilon = 1e-3
    assert ck.compare_models(ours, theirs, torch.randn(3, 4)).layer == "encoder.norm"


def test_a_small_fault_in_an_export_is_never_the_same(tmp_path):
    ours, theirs, x = small_models(lambda m, x, F: m.a(x), lambda m, x, F: m.a(x) * (1 + 5e-6))
    theirs.set_state_dict(ck.convert_weights(ours, theirs))
    export = exported(theirs, tmp_path, x=x)
    assert ck.compare_models(ours, export, x).verdict != "same"
    with pytest.raises(ck.UsageError, match="lost their names"):
        ck.convert_weights(export, ours)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_a_half_precision_model_meets_a_float32_export_in_float32(half, tmp_path):
    ours = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh()).eval().to(half)
    theirs = paddle.nn.Sequential(paddle.nn.Linear(4, 4), paddle.nn.Tanh())
    theirs.set_state_dict(ck.convert_weights(ours, theirs))
    x = torch.randn(2, 4).to(half)
    export = exported(theirs, tmp_path, input=x.float())
    pairs = [(ours, theirs, x), (ours, export, x), (export, ours, x), (ck.capture(ours, x), export)]
    for pair in pairs:
        assert "checked in float32" in str(ck.compare_models(*pair).expect("dtype"))
    ours[0].bias.data += 1
    ck.compare_models(ck.capture(ours, x), export).expect("value", "dtype")
