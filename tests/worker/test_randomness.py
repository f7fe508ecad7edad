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


@pytest.mark.parametrize(
    ("draw", "verdict"),
    [
        ("nn.functional.dropout(torch.ones(99))", "same"),
        ("poisson(torch.ones(99))", "inconclusive"),
    ],
)
def test_a_seed_repeats_every_draw(draw, verdict):
    code = f"def f(seed):\n    torch.manual_seed(seed)\n    return torch.{draw}\nf(0), f(1), f(0)"
    for seen in ck.compare(code).expect(verdict).observations:
        a, b, c = seen.value
        assert (a == c).all() and (a != b).any()


def test_the_real_function_still_decides():
    ck.compare("torch.randint(5, (2,))").expect("raises")
    ck.compare("torch.rand(2)", paddle="paddle.rand([2], 'float64')").expect("dtype")
    ck.compare("torch.randn(6)[2:].narrow(0, 0, 2)").expect("value")
    assert ck.compare("torch.randn(-2)").expect()["torch"].error


F = "torch.nn.functional"
WRONG_WINDOW = "(h.float().sum() + torch.arange(6.))[2:].narrow(0, 1, 2)"


@pytest.mark.parametrize(
    "draw",
    [
        f"{F}.dropout(torch.ones(50), 0.3)",
        f"{F}.dropout(torch.ones(50), p=0.3, inplace=True)",
        f"{F}.dropout2d(torch.ones(2, 9, 2, 2))",
        "torch.nn.Dropout(0.2)(torch.ones(50))",
        "torch.multinomial(torch.ones(2, 9), 3)",
        "torch.arange(9.).multinomial(30, replacement=True)",
        "torch.bernoulli(torch.full([50], 0.5)).nonzero()",
        "torch.zeros(50).bernoulli_(0.3)",
        "torch.normal(torch.arange(3.), 2.0)",
        "torch.zeros(4, 4)\ntorch.nn.init.xavier_uniform_(h)",
        "torch.zeros(4, 4)\ntorch.nn.init.kaiming_normal_(h)",
        "torch.zeros(4, 9)\ntorch.nn.init.trunc_normal_(h, std=1.5)",
        "torch.zeros(4, 9)\ntorch.nn.init.orthogonal_(h, 2)",
    ],
)
def test_one_draw_voids_nothing(draw):
    ck.compare(f"h = {draw}\nh").expect()
    ck.compare(f"h = {draw}\n{WRONG_WINDOW}").expect("value")


def test_shared_draws_keep_their_meaning():
    code = (
        f"{F}.dropout(torch.ones(9999), 0.2), torch.bernoulli(torch.full([9999], 0.1)), "
        "torch.multinomial(torch.tensor([0., 1, 3]), 9999, True), "
        "torch.multinomial(torch.tensor([0., 1, 3, 1]), 3), "
        "torch.nn.init.trunc_normal_(torch.empty(999), a=-1, b=0.5)"
    )
    dropped, coins, picks, distinct, cut = ck.compare(code)["torch"].value
    assert set(dropped) == {0, 1.25} and abs(dropped.mean() - 1) < 0.02
    assert abs(coins.mean() - 0.1) < 0.01 and sorted(distinct) == [1, 2, 3]
    assert np.allclose(np.bincount(picks) / 9999, [0, 0.25, 0.75], atol=0.02)
    assert -1 <= cut.min() < -0.9 and 0.4 < cut.max() <= 0.5


@pytest.mark.parametrize("port", ["0.3", "0.5, mode='downscale_in_infer'", "0.5, training=False"])
def test_the_real_dropout_decides_rate_and_scale(port):
    code = F + ".dropout(torch.ones(50), {})"
    ck.compare(code.format(0.5), paddle=code.format(port)).expect("value")


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_data_loader_is_shuffled_alike_or_not_at_all(shuffle):
    code = """class Rows({0}.Dataset):
    def __len__(self): return 8
    def __getitem__(self, i): return np.float32([i])
[batch for batch in {0}.DataLoader(Rows(), batch_size=8, shuffle={1})][0], np.random.rand()"""
    result = ck.compare(
        code.format("torch.utils.data", shuffle), paddle=code.format("paddle.io", shuffle)
    )
    order = result.expect()["paddle"].value[0].ravel().tolist()
    assert sorted(order) == list(range(8)) and (order != sorted(order)) == shuffle


@pytest.mark.parametrize(
    ("code", "paddle"),
    [
        ("torch.poisson(torch.ones(50)).nonzero()", None),
        ("torch.poisson(torch.ones(50), generator=torch.Generator())", "paddle.ones([50])"),
        ("torch.rand(9)", "paddle.uniform([9], min=0.0)"),
        ("a, b = torch.randn(2), torch.randn(3)\na", "b, a = torch.randn(3), torch.randn(2)\na"),
    ],
)
def test_other_randomness_is_inconclusive(code, paddle):
    assert "random" in str(ck.compare(code, paddle=paddle).expect("inconclusive"))


def test_what_does_not_depend_on_an_unshared_draw_still_counts():
    start = "noise = torch.poisson(torch.ones(4))\n"
    ck.compare(start + "noise", paddle=start + "noise[:2]").expect("shape")
    ck.compare(start + "torch.arange(6)[2:].narrow(0, 1, 2)").expect("value")
    ck.compare(start + "noise.shape, torch.ones(2).exp()").expect()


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


def test_layers_built_in_another_order_are_not_matched():
    code = "{} = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)\na(b(torch.ones(2)))"
    result = ck.compare(code.format("a, b"), paddle=code.format("b, a"))
    assert "a.weight" in str(result.expect("inconclusive"))


X = "x = torch.randn(2, 3, 4)\n"
LAYER = "Transformer{0}Layer(4, 2, 8, dropout=0.0{1})"
FIRST = ", batch_first=True"


@pytest.mark.parametrize(
    ("ours", "theirs", "call"),
    [
        (f"MultiheadAttention(4, 2{FIRST})", "MultiHeadAttention(4, 2)", "m(x, x, x)[0][0]"),
        (LAYER.format("Encoder", FIRST), LAYER.format("Encoder", ""), "m(x)"),
        (LAYER.format("Decoder", FIRST), LAYER.format("Decoder", ""), "m(x, x * 2)"),
        (
            f"TransformerEncoder(torch.nn.{LAYER.format('Encoder', FIRST)}, 3)",
            f"TransformerEncoder(torch.nn.{LAYER.format('Encoder', '')}, 3)",
            "m(x)",
        ),
        (f"Transformer(4, 2, 1, 2, 8, 0.0{FIRST})", "Transformer(4, 2, 1, 2, 8, 0.0)", "m(x, x)"),
        (f"GRU(4, 2, 2{FIRST})", "GRU(4, 2, 2)", "m(x)[0]"),
        (f"RNN(4, 2{FIRST})", "SimpleRNN(4, 2)", "m(x)[0]"),
        ("InstanceNorm1d(3)", "InstanceNorm1D(3)", "m(x)"),
        ("InstanceNorm1d(3, affine=True)", "InstanceNorm1D(3)", "m(x)"),
        ("LayerNorm([3, 4])", "LayerNorm([3, 4])", "m(x)"),
        ("utils.weight_norm(torch.nn.Conv1d(3, 2, 2))", "{}", "m(x)"),
        ("utils.parametrizations.weight_norm(torch.nn.Conv1d(3, 2, 2))", "{}", "m(x)"),
    ],
)
def test_weights_match_by_role(ours, theirs, call):
    theirs = theirs.format("utils.weight_norm(paddle.nn.Conv1D(3, 2, 2))")
    port = f"m = torch.nn.{theirs}\n{X}{call.replace('[0][0]', '[0]')}"
    ck.compare(f"m = torch.nn.{ours}\n{X}{call}", paddle=port, grad=True).expect()
    ck.compare(f"m = torch.nn.{ours}\n{X}{call}", paddle=port + " * 1.01").expect("value")


@pytest.mark.parametrize(
    ("ours", "attributes", "verdict"),
    [
        ("init.normal_(m.weight, std=0.02)", "weight_attr=I.Normal(0, 0.02)", "same"),
        ("init.normal_(m.weight, std=0.02)", "weight_attr=I.Normal(0, 0.2)", "differs"),
        ("init.normal_(m.weight, std=0.02)", "", "differs"),
        ("init.xavier_uniform_(m.weight); init.zeros_(m.bias)", "", "same"),
        ("m.bias.data.zero_()", "", "same"),
        ("pass", "weight_attr=I.Uniform(-0.5, 0.5)", "same"),
        ("pass", "bias_attr=paddle.ParamAttr(initializer=I.Constant(3))", "differs"),
    ],
)
def test_a_chosen_initialiser_keeps_its_bounds(ours, attributes, verdict):
    code = f"from torch.nn import init\nm = torch.nn.Linear(4, 3)\n{ours}\n{X}m(x)"
    port = f"I = paddle.nn.initializer\nm = paddle.nn.Linear(4, 3, {attributes})\n{X}m(x)"
    ck.compare(code, paddle=port).expect(verdict)


def test_a_weight_drawn_in_another_way_is_no_difference():
    ours = "e = torch.nn.Embedding(3, 2)\ntorch.nn.init.normal_(e.weight, std=0.5)\ne.weight"
    theirs = "e = paddle.nn.Embedding(3, 2)\ne.weight.set_value(paddle.randn([3, 2]) / 2)\ne.weight"
    ck.compare(ours, paddle=theirs).expect("inconclusive")
    lost = ours.replace("torch", "paddle").replace("weight,", "weight.data,")
    ck.compare(ours, paddle=lost).expect("value")


@pytest.mark.parametrize(
    ("load", "verdict"), [("fc.weight.set_value(paddle.eye(2))", "same"), ("", "inconclusive")]
)
def test_only_the_port_has_a_layer(load, verdict):
    theirs = f"fc = paddle.nn.Linear(2, 2, bias_attr=False)\n{load}\nfc(paddle.ones(2))"
    ck.compare("torch.eye(2) @ torch.ones(2)", paddle=theirs).expect(verdict)


def test_the_picture_says_that_weights_were_shared_and_how_the_defaults_differ():
    result = ck.compare("torch.nn.Embedding(1000, 250)(torch.arange(2))", strict=True)
    assert result.verdict == "same" and "shared weights" in str(result)
    assert "standard deviation of 1 in torch and 0.04 in paddle" in str(result)
