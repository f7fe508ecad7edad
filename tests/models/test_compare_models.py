"""A right port is the same, and each planted fault is named at its layer."""

import copy
import types

import numpy as np
import paddle
import paddle.nn.functional as PF
import pytest
import torch
from paddle import nn as pnn
from ported_models import EncoderPort, chain, encoders, optimizers, resnets, small_models, taggers
from torch import nn

import compatkit as ck


@pytest.mark.parametrize("make", [resnets, encoders, taggers])
def test_a_right_port_is_the_same(make):
    found = ck.compare_models(*make(), grad=True).expect("same")
    assert found.layer is None and "gradients" in str(found)
    assert set(found.to_frame().verdict) == {"same"}


def test_keyword_inputs_and_masks_of_another_convention():
    ours, theirs, ids = encoders()
    padding = torch.arange(7) >= torch.tensor([[7], [4], [2]])
    ck.compare_models(ours, theirs, ids=ids.numpy(), padding=padding, grad=True).expect("same")


def put(model, name, value):
    *path, last = name.split(".")
    for part in path:
        model = model[int(part)] if part.isdigit() else getattr(model, part)
    setattr(model, last, value)


def no_shortcut(port):
    class Block(type(port.layer3[1])):
        def forward(self, x):
            return self.relu(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))

    port.layer3[1].__class__ = Block


def conv(**settings):
    return pnn.Conv2D(64, 64, 3, bias_attr=False, **settings)


FAULTS = [
    (resnets, "layer4.1.bn2._epsilon", 1e-6, "layer4.1.bn2", "eps is"),
    (resnets, "layer1.0.conv1", conv(padding=0), "layer1.0.conv1", "padding is 1 in torch and 0"),
    (resnets, "maxpool.ceil_mode", True, "maxpool", "ceil_mode"),
    (resnets, "fc", pnn.Linear(256, 1000), "fc", "raises"),
    (resnets, no_shortcut, None, "layer3.1", "input of layer3.1.relu (call 2)"),
    (encoders, "encoder.layers.1.norm2._epsilon", 1e-12, "encoder.layers.1.norm2", "eps is"),
    (encoders, "encoder.layers.2.activation", PF.relu, "encoder.layers.2", "activation is gelu"),
    (encoders, "encoder.layers.1.normalize_before", True, "encoder.layers.1", "norm_first"),
    (lambda: encoders(nhead=2), None, None, "encoder.layers.0.self_attn", "num_heads is 4"),
    (lambda: taggers(time_major=True), None, None, "lstm", "batch_first is True in torch"),
]


@pytest.mark.parametrize("make, where, value, layer, words", FAULTS)
def test_a_planted_fault_is_named(make, where, value, layer, words):
    ours, theirs, x = make()
    if where:
        where(theirs) if callable(where) else put(theirs, where, value)
    found = ck.compare_models(ours, theirs, x)
    assert (found.verdict, found.layer) == ("differs", layer), found
    assert words in str(found)


def test_each_of_many_faults_is_named_and_no_right_layer_is_blamed():
    ours, theirs, x = resnets()
    faults = {
        "maxpool": ("", pnn.AvgPool2D(3, 2, 1), "AvgPool2D"),
        "layer1.0.conv2": ("", conv(padding=1, padding_mode="reflect"), "reflect"),
        "layer1.1.conv2": ("", conv(padding=2, dilation=2), "dilation is"),
        "layer2.0.bn1": ("._epsilon", 1e-3, "eps is 1e-05 in torch and 0.001"),
        "layer2.1.relu": ("", pnn.LeakyReLU(), "LeakyReLU"),
        "layer3.0.bn2": (".training", True, "training is False"),
        "layer4.0.bn2": ("._epsilon", 0.1, "eps is"),
        "fc": ("", pnn.Linear(512, 1000, bias_attr=False), "only torch has the parameter fc.bias"),
    }
    for layer, (setting, value, _) in faults.items():
        put(theirs, layer + setting, value)
    found = ck.compare_models(ours, theirs, x).expect("differs")
    assert found.layer == "maxpool" and "AvgPool2D" in str(found)
    frame = found.to_frame()
    blamed = frame[frame.verdict != "same"].dropna(subset="layer")
    assert list(blamed.layer.unique()) == list(faults)
    for layer, cause in zip(blamed.layer, blamed.cause):
        told = [cause, *(each.text for each in found.where(layer=layer)[0].differences)]
        assert faults[layer][2] in " ".join(told), layer


def test_axes_of_equal_length_get_no_parent_blamed():
    def blamed(*args):
        frame = ck.compare_models(*args).to_frame()
        return {name.rpartition(".")[2] for name in frame[frame.verdict != "same"].layer.dropna()}

    assert blamed(*taggers(time_major=True)) == {"lstm"}
    assert blamed(*encoders(nhead=2)[:2], torch.randint(0, 50, (5, 5))) == {"self_attn"}


def test_the_running_variance_differs_and_hides_no_fault():
    ours, theirs, x = resnets()
    found = ck.compare_models(ours, theirs, x, train=True)
    assert found.layer == "bn1" and "unbiased" in str(found)
    theirs.layer3[0].bn1._momentum = 0.1
    found = ck.compare_models(ours, theirs, x, train=True)
    assert found.layer == "layer3.0.bn1" and "Paddle writes as 0.9" in str(found)
    assert "no effect here: layer3.0.bn1: momentum" in str(ck.compare_models(ours, theirs, x))


def test_dropout_is_compared_in_training():
    ck.compare_models(*encoders(), train=True, grad=True).expect("same")
    ours, theirs, ids = encoders()
    theirs.encoder.layers[1].dropout2.p = 0.2
    assert ck.compare_models(ours, theirs, ids, train=True).layer == "encoder.layers.1.dropout2"


def test_a_fault_between_layers_is_the_parents():
    found = ck.compare_models(*small_models(chain, lambda m, x, F: m.c(F.gelu(m.b(m.a(x))))))
    assert found.layer == "" and "input of c" in str(found)


def test_a_port_may_get_there_another_way():
    def scaled_later(m, x, F):
        return m.c(m.b(m.a(x)) * 2 - m.b.bias)

    ck.compare_models(*small_models(lambda m, x, F: m.c(m.b(m.a(x) * 2)), scaled_later)).expect(
        "same"
    )


def test_a_branch_that_is_scaled_by_zero_is_still_checked():
    models = small_models(
        lambda m, x, F: x + 0 * m.b(F.relu(m.a(x))), lambda m, x, F: x + 0 * m.b(F.gelu(m.a(x)))
    )
    assert ck.compare_models(*models).layer == ""


def test_a_faint_branch_makes_up_for_nothing():
    def faint(activation):
        return lambda m, x, F: x + 1e-3 * m.b(1e-3 * getattr(F, activation)(m.a(x)))

    assert ck.compare_models(*small_models(faint("relu"), faint("gelu"))).layer == ""


def test_a_loss_of_precision_is_a_fault():
    def halved(m, x, F):
        return m.b(m.a(x).astype("float16").astype("float32"))

    assert ck.compare_models(*small_models(lambda m, x, F: m.b(m.a(x)), halved)).layer == ""


@pytest.mark.parametrize("x", [torch.full((2, 4), torch.nan), torch.zeros(0, 4)])
def test_agreeing_on_no_numbers_proves_nothing(x):
    models = small_models(lambda m, x, F: x.tanh(), lambda m, x, F: x.sin())[:2]
    ck.compare_models(*models, x).expect("inconclusive")


def test_some_nan_is_no_obstacle():
    ours, theirs, x = small_models(lambda m, x, F: m.a(x))
    x[0, 0] = torch.nan
    ck.compare_models(ours, theirs, x).expect("same")


@pytest.mark.parametrize("frozen", [False, True])
def test_a_forgotten_layer_counts_though_it_is_zero_as_yet(frozen):
    ours, theirs, x = small_models(lambda m, x, F: m.a(x) + m.c(x), lambda m, x, F: m.a(x))
    del theirs.b, theirs.c
    for weight in ours.c.parameters():
        nn.init.zeros_(weight)
    found = ck.compare_models(ours.requires_grad_(not frozen), theirs, x).expect("differs")
    assert "parameter c.weight" in str(found) and "parameter b.weight" not in str(found)


def test_parameters_that_a_forward_pass_writes_to():
    def decaying(rate):
        def forward(m, x, F):
            y = m.a(x)
            m.a.weight.data.mul_(0.9) if F is not PF else m.a.weight.set_value(m.a.weight * rate)
            return y

        return small_models(forward)

    ck.compare_models(*decaying(0.9), train=True).expect("same")
    assert ck.compare_models(*decaying(0.5), train=True).layer == "a"


def test_a_table_that_torchs_replaced_is_named():
    ours, theirs, x = small_models(lambda m, x, F: m.a(x + m.table))
    ours.register_buffer("table", torch.arange(4.0).sin())
    theirs.register_buffer("table", paddle.arange(4.0).cos())
    assert "replaced other ones in the port's table" in str(ck.compare_models(ours, theirs, x))


def test_inputs_in_objects_are_converted_and_never_changed():
    def caching(m, batch, F):
        batch.cache.append(1)
        return m.a(batch.x) * len(batch.cache)

    ours, theirs, x = small_models(caching)
    batch = types.SimpleNamespace(x=x, cache=[])
    ck.compare_models(ours, theirs, batch).expect("same")
    assert batch.cache == []


def test_the_callers_modes_do_not_reach_the_models():
    models = small_models(chain)
    with torch.inference_mode():
        ck.compare_models(*models, grad=True).expect("same")
        assert torch.is_inference_mode_enabled()
    with torch.autocast("cpu"):
        assert "autocast was not checked" in str(ck.compare_models(*models).expect("inconclusive"))
        assert torch.is_autocast_enabled("cpu")


@pytest.mark.filterwarnings("ignore")
def test_compiled_models():
    ours, theirs, x = small_models(chain)
    ck.compare_models(ours, paddle.jit.to_static(theirs), x).expect("same")
    with pytest.raises(ck.UsageError, match="TorchScript"):
        ck.compare_models(torch.jit.trace(ours, x), theirs, x)


def test_a_forgotten_mask_is_the_cause():
    ours, theirs, ids = encoders()
    padding = torch.arange(7) >= torch.tensor([[7], [4], [2]])

    class Unmasked(type(theirs)):
        def forward(self, ids, padding):
            return super().forward(ids)

    theirs.__class__ = Unmasked
    found = ck.compare_models(ours, theirs, ids, padding)
    assert found.layer == "" and "a mask in torch only" in str(found)

    class Inverted(EncoderPort):
        def forward(self, ids, padding):
            return super().forward(ids, ~padding)

    theirs.__class__ = Inverted
    found = ck.compare_models(ours, theirs, ids, padding)
    assert found.layer == "" and "inverted in paddle" in str(found)
    found = ck.compare_models(*encoders(nhead=2), padding)
    assert found.layer == "encoder.layers.0.self_attn"


def test_a_layer_that_differs_and_has_a_mask_on_one_side_says_so():
    class Scores(nn.Module):
        def forward(self, x, mask):
            return x.masked_fill(mask, -9).softmax(-1)

    ours, theirs, x = small_models(lambda m, x, F: m.s(x, x > 0), lambda m, x, F: m.s(x))
    ours.s, theirs.s = Scores(), pnn.Softmax()
    found = ck.compare_models(ours, theirs, x)
    assert found.layer == "s" and "cause: it is given a mask in torch only" in str(found)


def test_swapped_axes_are_the_callers_fault():
    class Port(pnn.Sequential):
        def forward(self, x):
            return self[0](x.transpose([0, 1, 3, 2]))

    models = nn.Sequential(nn.Conv2d(2, 2, 3)), Port(pnn.Conv2D(2, 2, 3))
    found = ck.compare_models(*models, torch.randn(1, 2, 5, 5))
    assert found.layer == "" and "another order" in str(found)


@pytest.mark.parametrize(
    "port",
    [
        lambda m, x, F: (chain(m, x, F),),
        lambda m, x, F: (x, chain(m, x, F)),
        lambda m, x, F: (chain(m, x, F).T, x),
        lambda m, x, F: (chain(m, x, F).astype("float64"), x),
        lambda m, x, F: (chain(m, x, F), None),
        lambda m, x, F: (chain(m, x, F), x, x),
    ],
)
def test_every_output_counts(port):
    found = ck.compare_models(*small_models(lambda m, x, F: (chain(m, x, F), x), port))
    assert (found.verdict, found.layer) == ("differs", "")


@pytest.mark.parametrize(
    "ours, theirs, verdict",
    [
        (lambda y: {"mean": y}, lambda y: {"scale": y}, "differs"),
        (lambda y: (None, y), lambda y: (y, None), "differs"),
        (lambda y: dict(y=y, a="p", b="q"), lambda y: dict(y=y, b="p", a="q"), "inconclusive"),
        (lambda y: (y,), lambda y: (y, object()), "inconclusive"),
        (lambda y: {"loss": None, "logits": y}, lambda y: (y,), "same"),
    ],
)
def test_where_an_output_is_counts(ours, theirs, verdict):
    models = small_models(lambda m, x, F: ours(m.a(x)), lambda m, x, F: theirs(m.a(x)))
    ck.compare_models(*models).expect(verdict)


def test_a_fault_in_the_gradients_only_is_named():
    models = small_models(chain, lambda m, x, F: m.c(F.relu(m.b(m.a(x).detach()))))
    ck.compare_models(*models).expect("same")
    assert ck.compare_models(*models, grad=True).expect("grad").layer == ""
    ours, theirs, x = resnets()
    theirs.layer2[1].conv1.weight.stop_gradient = True
    assert ck.compare_models(ours, theirs, x, grad=True).layer == "layer2.1.conv1"


def test_random_numbers_and_empty_results_are_inconclusive():
    noisy = small_models(
        lambda m, x, F: m.a(x + torch.randn(4, 4)), lambda m, x, F: m.a(x + paddle.randn([4, 4]))
    )
    ck.compare_models(*noisy).expect("inconclusive")
    ck.compare_models(*small_models(lambda m, x, F: None)).expect("inconclusive")


@pytest.mark.parametrize("frozen", [False, True])
def test_weights_that_cannot_be_paired_are_listed_and_prove_nothing(frozen):
    class Split(pnn.Layer):
        def __init__(self):
            super().__init__()
            self.q, self.k = pnn.Linear(4, 2), pnn.Linear(4, 2)

        def forward(self, x):
            return paddle.concat([self.q(x), self.k(x)], -1)

    ours = nn.Sequential(nn.Linear(4, 4)).requires_grad_(not frozen)
    found = ck.compare_models(ours, Split(), torch.randn(3, 4))
    assert found.verdict == "inconclusive" and "q.weight" in found.unpaired["paddle"]


def test_a_map_pairs_layers():
    models = small_models(lambda m, x, F: m.b(m.a(x)), lambda m, x, F: m.a(m.b(x)))
    ck.compare_models(*models).expect("differs")
    ck.compare_models(*models, layers={"a": "b", "b": "a"}).expect("same")


def test_the_ports_own_weights():
    ours, theirs, ids = encoders()
    theirs.set_state_dict(ck.convert_weights(ours, theirs))
    ck.compare_models(ours, theirs, ids, weights="own").expect("same")
    theirs.head.weight.set_value(theirs.head.weight.T.clone().contiguous())
    assert ck.compare_models(ours, theirs, ids, weights="own").layer == "head"


@pytest.mark.parametrize("make", [encoders, taggers])
def test_training_steps(make):
    ours, theirs, x = make()
    found = ck.compare_models(ours, theirs, x, optimizers=optimizers(ours, theirs)).expect("same")
    assert "Both losses" in found._repr_html_()
    wrong = optimizers(ours, theirs, weight_decay=0.0)
    found = ck.compare_models(ours, theirs, x, optimizers=wrong).expect("differs")
    assert found.layer is None and "weight_decay is 0.01 in torch and 0.0" in str(found)


def test_an_optimisers_past_is_no_fault_of_the_port():
    ours, theirs, x = small_models(chain)
    pair = optimizers(ours, theirs)
    ours(x).sum().backward()
    pair[0].step()
    found = ck.compare_models(ours, theirs, x, optimizers=pair).expect("inconclusive")
    assert "pass new ones" in str(found)


def test_the_users_objects_are_unchanged():
    ours, theirs, x = resnets()
    pair = optimizers(ours, theirs)

    def state():
        tensors = [*ours.state_dict().values(), *theirs.state_dict().values(), x]
        held = [set(vars(each)) for each in (*ours.modules(), *theirs.sublayers())]
        grads = [each.grad for each in (*ours.parameters(), *theirs.parameters())]
        rest = ours.training, theirs.training, len(pair[0].state), len(pair[1].state_dict())
        return [t.numpy().tobytes() for t in (*tensors, torch.get_rng_state())], held, grads, rest

    before = copy.deepcopy(state())
    ck.compare_models(ours, theirs, x, grad=True, train=True, optimizers=pair, steps=1)
    assert state() == before


def test_it_saves_and_loads_as_what_it_was(tmp_path):
    found = ck.compare_models(*taggers(time_major=True), grad=True)
    found.save(tmp_path / "run.jsonl")
    loaded = ck.load(tmp_path / "run.jsonl")
    assert (loaded.layer, str(loaded)) == ("lstm", str(found))
    assert loaded._repr_html_() == found._repr_html_()


def test_an_interrupt_keeps_what_is_done_and_is_never_the_same():
    def stops_going_back(m, x, F):
        if torch.is_grad_enabled():
            raise KeyboardInterrupt
        return chain(m, x, F)

    found = ck.compare_models(*small_models(stops_going_back, chain), grad=True)
    assert found.verdict == "inconclusive" and len(found.where(verdict="same")) == 4


def test_bad_arguments_are_named():
    ours, theirs, x = small_models(chain)
    for args, options, words in [
        ((x, theirs, x), {}, "first model must be a torch.nn.Module or"),
        ((ours, chain, x), {}, "second model must be a torch.nn.Module or"),
        ((ours, theirs, np.ones(3, "float32")), {}, "torch model itself fails"),
        ((ours, theirs, x), {"layers": {"aa": "a"}}, "Did you mean 'a'"),
        ((ours, theirs, x), {"layers": {"a": ["b"]}}, "no layer of the second"),
        ((ours, theirs, x.to_sparse()), {}, "input is sparse"),
        ((ours, theirs, x), {"weights": True}, '"copy" or "own"'),
        ((ours, theirs, x), {"optimizers": optimizers(ours, theirs)[::-1]}, "no torch optimiser"),
        (
            (ours, theirs, x),
            {"optimizers": optimizers(*small_models(chain)[:2])},
            "holds no parameter",
        ),
    ]:
        with pytest.raises(ck.UsageError, match=words):
            ck.compare_models(*args, **options)


@pytest.mark.parametrize(("eps", "verdict"), [(1.1920929e-7, "same"), (0.0, "differs")])
def test_an_epsilon_that_follows_the_dtype(eps, verdict):
    class Norm(pnn.Layer):
        def forward(self, x):
            return x / (x.pow(2).mean(-1, keepdim=True) + eps).sqrt()

    torch.manual_seed(0)
    ours = nn.Sequential(nn.RMSNorm(300, elementwise_affine=False), nn.Linear(300, 300))
    theirs, real = pnn.Sequential(Norm(), pnn.Linear(300, 300)), (torch.finfo, paddle.finfo)
    found = ck.compare_models(ours, theirs, torch.randn(64, 300) * 2e-2, grad=True)
    assert found.verdict == verdict, found
    assert (torch.finfo, paddle.finfo) == real


@pytest.mark.parametrize("keeps_the_cast", [True, False])
def test_a_dropped_cast_to_half_precision_is_never_the_same(keeps_the_cast):
    class Ours(nn.Module):
        def forward(self, x):
            return x.half().float() * 2

    class Theirs(pnn.Layer):
        def forward(self, x):
            return (x.astype("float16").astype("float32") if keeps_the_cast else x) * 2

    torch.manual_seed(0)
    found = ck.compare_models(Ours(), Theirs(), torch.randn(8, 64))
    assert (found.verdict == "same") == keeps_the_cast, found


def test_a_setting_is_given_as_paddles_keyword_and_a_twin_class_is_not_blamed():
    ours = torch.nn.Sequential(torch.nn.ConvTranspose2d(1, 1, 2), torch.nn.AvgPool2d(2, 2, 1))
    theirs = paddle.nn.Sequential(paddle.nn.Conv2DTranspose(1, 1, 2), paddle.nn.AvgPool2D(2, 2, 1))
    text = str(ck.compare_models(ours, theirs, torch.randn(2, 1, 3, 3)))
    assert "write exclusive=False" in text and "kind of layer" not in text
