"""Shared random numbers and weights, and the randomness that cannot be shared."""

import numpy as np
import pytest

import compatkit as ck


@pytest.mark.parametrize(
    "code",
    [
        "torch.randn(2, 3), torch.randn(())",
        "torch.rand(5, dtype=torch.float64)",
        "torch.randn(5, dtype=torch.bfloat16), torch.rand(5, dtype=torch.float16)",
        "torch.randint(3, 900, (5,))",
        "torch.randperm(9)",
        "torch.empty(4), torch.empty(0), torch.ones(1).new_empty([3]), torch.Tensor(2, 2)",
        "x = torch.ones(4)\ntorch.randn_like(x), torch.rand_like(x), torch.empty_like(x)",
        "torch.randint_like(torch.ones(4), 2, 90)",
        "x = torch.zeros(3, 3)\nx[:, 1].normal_(2, 3)\nx[0].uniform_(4, 5)\nx",
        "torch.manual_seed(7)\ntorch.randn(3)",
        "torch.normal(1.0, 2.0, (3,))",
        "x = torch.zeros(3)\ntorch.nn.init.normal_(x, std=0.1)\nx",
        "np.random.rand(2), np.random.default_rng().random(2), __import__('random').random()",
    ],
)
def test_factories_give_both_sides_the_same_numbers(code):
    ck.compare(code, rtol=0, atol=0).expect()


def test_the_shared_numbers_follow_their_distributions():
    code = (
        "torch.zeros(9999).normal_(5, 2), torch.zeros(9999).uniform_(2, 3), "
        "torch.randint(3, 6, (999,)), torch.randperm(50), torch.rand(9999, dtype=torch.float16)"
    )
    normal, uniform, integers, order, half = ck.compare(code)["paddle"].value
    assert np.allclose([normal.mean(), normal.std()], [5, 2], atol=0.1)
    assert 2 <= uniform.min() < 2.01 and 2.99 < uniform.max() <= 3 and half.max() < 1
    assert set(integers) == {3, 4, 5}
    assert sorted(order) == list(range(50)) != list(order)


def test_seeds_repeat_and_draws_do_not():
    code = "torch.manual_seed(1)\na, b = torch.randn(3), torch.randn(3)\ntorch.manual_seed(1)\n"
    a, b, c = ck.compare(code + "a, b, torch.randn(3)").expect()["paddle"].value
    assert (a == c).all() and (a != b).all()


def test_a_seed_repeats_the_frameworks_own_draws_too():
    drop = "def f(seed):\n    torch.manual_seed(seed)\n"
    drop += "    return torch.nn.functional.dropout(torch.ones(99))\nf(0), f(1), f(0)"
    for seen in ck.compare(drop).expect("inconclusive").observations:
        a, b, c = seen.value
        assert (a == c).all() and (a != b).any()


def test_the_real_function_still_decides():
    ck.compare("torch.randint(5, (2,))").expect("raises")
    ck.compare("torch.rand(2)", paddle="paddle.rand([2], 'float64')").expect("dtype")
    ck.compare("torch.randn(6)[2:].narrow(0, 0, 2)").expect("value")
    assert ck.compare("torch.randn(-2)").expect()["torch"].error


@pytest.mark.parametrize(
    "code",
    [
        "torch.nn.functional.dropout(torch.ones(50))",
        "torch.multinomial(torch.ones(9), 3)",
        "torch.bernoulli(torch.full([50], 0.5)).nonzero()",
        "y = torch.bernoulli(torch.ones(50) / 2)\ntorch.manual_seed(0)\ntorch.randn(50) + y",
    ],
)
def test_other_randomness_is_inconclusive(code):
    assert "random" in str(ck.compare(code).expect("inconclusive"))


def test_a_private_generator_counts_as_random():
    code = "torch.multinomial(torch.ones(9), 3, generator=torch.Generator())"
    ck.compare(code, paddle="paddle.tensor([0, 0, 0])").expect("inconclusive")


def test_random_values_still_have_a_shape_and_dropout_may_be_off():
    code = "torch.nn.functional.dropout(torch.ones(4))"
    ck.compare(code, paddle=code + "[:2]").expect("shape")
    ck.compare("torch.nn.functional.dropout(torch.ones(4), training=False)").expect()


@pytest.mark.parametrize(
    "layer",
    [
        "Linear(4, 4)",
        "Linear(4, 2)",
        "Conv1d(3, 2, 2)",
        "Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Tanh(), nn.Linear(4, 1))",
    ],
)
def test_modules_start_from_the_same_weights(layer):
    code = f"from torch import nn\nm = nn.{layer}\nm(torch.randn(2, 3, 4))"
    result = ck.compare(code, ["torch", "paddle", "paddle:compat"], grad=True).expect()
    assert all(weight["grad"]["kind"] == "tensor" for weight in result[1].weights.values())


def test_embeddings_and_recurrent_layers():
    rows = ck.compare("torch.nn.Embedding(3, 2, padding_idx=1)(torch.arange(3))").expect()[1].value
    assert rows.any(1).tolist() == [True, False, True]
    code = "m = torch.nn.LSTM(2, 3{})\nm(torch.randn(1, 4, 2))[0]"
    ck.compare(code.format(", batch_first=True"), paddle=code.format("")).expect()


def test_buffers_and_parameter_gradients_compare_element_by_element():
    code = "norm = torch.nn.BatchNorm1{}(2)\nnorm(torch.randn(4, 2))"
    result = ck.compare(code.format("d"), paddle=code.format("D")).expect("value")
    assert [each.path for each in result.differences] == ["norm.running_var"]
    code = "m = torch.nn.Linear(2, 2)\ny = m(torch.randn(3, 2))\n{}.sum().backward()\ny"
    ck.compare(code.format("y"), paddle=code.format("(y * 2)")).expect("grad")


def test_weights_that_cannot_be_matched_are_named():
    code = "m = torch.nn.Multi{}Attention(4, 2)\nx = torch.randn(3, 3, 4)\nm(x, x, x)"
    result = ck.compare(code.format("head") + "[0]", paddle=code.format("Head"))
    assert "m.in_proj_weight" in str(result.expect("inconclusive"))
    code = "{} = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)\na(b(torch.ones(2)))"
    ck.compare(code.format("a, b"), paddle=code.format("b, a")).expect("inconclusive")
