"""`compare_models` claims only what it ran, though it runs copies and watches their layers."""

import random

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pnn
from ported_models import chain, optimizers, small_models
from torch import nn

import compatkit as ck

pytestmark = pytest.mark.filterwarnings("ignore")


class Adding(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        h = self.fc(x)
        h.add_(x)
        return h * 2


class AddingPort(pnn.Layer):
    """A static graph of it drops the write."""

    def __init__(self):
        super().__init__()
        self.fc = pnn.Linear(4, 4)

    def forward(self, x):
        h = self.fc(x)
        h.add_(x)
        return h * 2


def static(code):
    return paddle.jit.to_static(code, full_graph=True)


def test_a_fault_of_the_static_graph_is_found():
    x = torch.randn(2, 4)
    ck.compare_models(Adding(), AddingPort(), x).expect("same")
    ck.compare_models(Adding(), paddle.jit.to_static(AddingPort()), x).expect("same")
    port = static(AddingPort())
    before = port(paddle.ones([2, 4])).numpy()
    found = ck.compare_models(Adding(), port, x).expect("differs")
    assert found.layer == "" and "agree without to_static" in str(found)
    np.testing.assert_array_equal(port(paddle.ones([2, 4])).numpy(), before)
    models = nn.Sequential(nn.Tanh(), Adding()), pnn.Sequential(pnn.Tanh(), static(AddingPort()))
    assert ck.compare_models(*models, x).layer == "1"


def test_a_static_function_that_the_port_calls_counts_however_small_its_part():
    def nudged(h):
        h = h * 1
        h.add_(h * 1e-4)
        return h

    ours, theirs, x = small_models(lambda m, x, F: nudged(m.a(x)), lambda m, x, F: m.step(m.a(x)))
    theirs.step = static(nudged)
    ck.compare_models(ours, theirs, x).expect("differs")


def test_a_right_compiled_port_is_the_same_backward_too():
    ours, theirs, x = small_models(chain)
    pair = optimizers(ours, theirs)
    found = ck.compare_models(ours, static(theirs), x, train=True, grad=True, optimizers=pair)
    checks = [row.labels["check"] for row in found.expect("same")[-3:]]
    assert checks == ["compiled form", "compiled gradients", "compiled training"]
    found = ck.compare_models(ours, theirs, x, grad=True).expect("inconclusive")
    assert found.layer is None and "train=True" in str(found)


def test_torchs_compiler_runs_too():
    def backend(graph, inputs):
        return lambda *args: [each * factor for each in graph(*args)]

    for factor, verdict in [(1, "same"), (1 + 2e-7, "same"), (2, "differs")]:  # noqa: B007
        ours, theirs, x = small_models(chain)
        ck.compare_models(torch.compile(ours, backend=backend), theirs, x).expect(verdict)
    ours.compile(backend=backend)
    assert "model.compile()" in str(ck.compare_models(ours, theirs, x).expect("inconclusive"))


def test_a_dropped_autocast_is_never_the_same():
    def halved(m, x, F):
        with torch.autocast("cpu"):
            return x + 1e-2 * (x @ x).float()

    ck.compare_models(*small_models(halved, lambda m, x, F: x + 1e-2 * (x @ x))).expect(
        "inconclusive"
    )


def test_a_lacking_half_precision_kernel_is_no_fault_of_the_port():
    ours, theirs, x = small_models(chain)
    theirs.to(dtype="bfloat16")
    found = ck.compare_models(ours.bfloat16(), theirs, x.bfloat16()).expect("same")
    assert "same in float32" in str(found) and "a kernel is lacking in bfloat16" in str(found)
    ours, theirs, x = small_models(chain, lambda m, x, F: m.c(F.gelu(m.b(m.a(x)))))
    theirs.to(dtype="bfloat16")
    assert ck.compare_models(ours.bfloat16(), theirs, x.bfloat16()).expect("value").layer == ""


def test_a_port_in_another_precision_differs_at_no_layer():
    ours, theirs, x = small_models(chain)
    found = ck.compare_models(ours.bfloat16(), theirs, x.bfloat16()).expect("dtype")
    assert found.layer is None and "bfloat16 in torch and float32 in paddle" in str(found)


@pytest.mark.parametrize("side", [0, 1])
def test_a_parameters_hook_is_not_vouched_for(side):
    models = small_models(chain)
    for _ in range(2):
        ck.compare_models(*models, grad=True).expect("same")
    models[side].b.weight.register_hook(lambda gradient: gradient * 2)
    assert "hook" in str(ck.compare_models(*models, grad=True).expect("inconclusive"))


def test_hooks_work_on_the_copies_and_change_no_model():
    def hooked(model, register):
        model.seen = []
        register(lambda layer, inputs, output: model.seen.append(output))

    ours, theirs, x = small_models(lambda m, x, F: m.b(m.a(x)) + m.seen[-1])
    hooked(ours, ours.a.register_forward_hook)
    hooked(theirs, theirs.a.register_forward_post_hook)
    ck.compare_models(ours, theirs, x).expect("same")
    assert ours.seen == theirs.seen == []


def test_writes_to_the_inputs_are_compared():
    def in_place(m, x, F):
        return m.a(x.add_(x))

    ours, theirs, x = small_models(in_place)
    before = x.clone()
    ck.compare_models(ours, theirs, x).expect("same")
    found = ck.compare_models(*small_models(in_place, lambda m, x, F: m.a(x + x))).expect("differs")
    assert "mutation: input[0] afterwards" in str(found) and x.equal(before)

    def caching(m, batch, F):
        batch.append(m.b(batch[0]))
        return m.a(batch[0])

    ck.compare_models(*small_models(caching)[:2], [x]).expect("same")
    forgets = small_models(caching, lambda m, batch, F: (m.b(batch[0]), m.a(batch[0]))[1])
    ck.compare_models(*forgets[:2], [x]).expect("differs")


def test_a_layer_that_writes_to_its_input_is_no_fault():
    class Relu(pnn.Layer):
        def forward(self, x):
            return pnn.functional.relu_(x)

    def forward(m, x, F):
        h = m.a(x)
        m.act(h)
        return m.b(h)

    ours, theirs, x = small_models(forward)
    ours.act, theirs.act = nn.ReLU(inplace=True), Relu()
    ck.compare_models(ours, theirs, x).expect("same")


def test_whole_numbers_may_have_any_dtype_inside():
    class Join(nn.Module):
        def forward(self, x, codes):
            return x + codes

    class JoinPort(pnn.Layer):
        forward = Join.forward

    ours, theirs, x = small_models(lambda m, x, F: m.join(x, F.one_hot(x.argmax(1), 4)))
    ours.join, theirs.join = Join(), JoinPort()
    found = ck.compare_models(ours, theirs, x).expect("same")
    assert "no effect here: join: its input[1] is int64 in torch and float32" in str(found)


def renamed(ours, theirs):
    """The port's layers are x, y and z, for a, b and c."""
    model, port, inputs = small_models(ours, theirs)
    port.x, port.y, port.z = port.a, port.b, port.c
    del port.a, port.b, port.c
    return model, port, inputs


def test_layers_that_could_run_in_any_order_are_not_blamed_on_a_guess():
    def gated(m, x, F):
        return m.c(m.a(x).tanh() * m.b(x))

    ck.compare_models(*renamed(gated, lambda m, x, F: m.z(m.x(x).tanh() * m.y(x)))).expect("same")
    models = renamed(gated, lambda m, x, F: m.z(m.y(x) * m.x(x).tanh()))
    found = ck.compare_models(*models, grad=True).expect("inconclusive")
    assert found.layer is None and "layers=" in str(found)
    ck.compare_models(*models, layers={"a": "x"}).expect("same")
    # Each layer of a chain feeds the next, so they have one order only.
    found = ck.compare_models(*renamed(chain, lambda m, x, F: m.z(F.gelu(m.y(m.x(x))))))
    assert (found.verdict, found.layer) == ("differs", "")


def test_gradients_generators_and_settings_are_left_as_they_were():
    ours, theirs, x = small_models(chain)
    ours(x.requires_grad_()).sum().backward()
    theirs(paddle.ones([2, 4])).sum().backward()

    def state():
        grads = [each.grad for each in (x, *ours.parameters(), *theirs.parameters())]
        return (
            [each.numpy().tobytes() for each in grads],
            (str(paddle.get_rng_state()[0]).split()[4:], str(np.random.get_state())),
            (random.getstate(), torch.initial_seed(), torch.get_rng_state().tolist()),
            [(lib.get_default_dtype(), lib.is_grad_enabled()) for lib in (torch, paddle)],
            [dict(vars(each)) for each in (nn.functional, pnn.functional, torch.Tensor)],
            [dict(vars(each)) for each in (torch.autocast, torch.backends.mha, paddle.Tensor)],
        )

    paddle.seed(5)
    before = state()
    ck.compare_models(ours, static(theirs), x, grad=True, optimizers=optimizers(ours, theirs))
    assert state() == before
