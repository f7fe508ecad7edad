"""Converted weights make the port give torch's output, from a model or a file."""

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pnn
from ported_models import encoders, resnets, taggers
from safetensors.torch import save_file
from torch import nn

import compatkit as ck

pytestmark = pytest.mark.filterwarnings("error:.*weights? for Paddle")


def first(output):
    if isinstance(output, (dict, tuple)):
        return first(output["logits"] if isinstance(output, dict) else output[0])
    return output.detach().numpy()


def assert_loads(weights, ours, theirs, x):
    assert theirs.set_state_dict(weights) == ([], [])
    found = theirs(paddle.to_tensor(x.numpy()))
    np.testing.assert_allclose(first(found), first(ours(x)), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("make", [resnets, encoders])
@pytest.mark.parametrize("form", ["model", "dict", "a.pt", "checkpoint.pt", "a.safetensors"])
def test_every_source_gives_the_same_output(make, form, tmp_path):
    ours, theirs, x = make()
    for name, buffer in ours.named_buffers():
        if "running" in name:
            buffer.uniform_(0.5, 1)
    state, path = ours.state_dict(), tmp_path / form
    if form.endswith(".pt"):
        torch.save(state if form == "a.pt" else {"epoch": 3, "model": state}, path)
    elif form.endswith("tensors"):
        save_file(state, path)
    source = {"model": ours, "dict": state}.get(form, path)
    assert_loads(ck.convert_weights(source, theirs), ours, theirs, x)


def test_the_report_lists_what_was_renamed_and_transposed():
    weights = ck.convert_weights(*resnets()[:2])
    assert weights.renamed["bn1._variance"] == "bn1.running_var"
    assert (weights.transposed, weights.missing, weights.left_over) == (["fc.weight"], [], [])
    assert "head.weight" in ck.convert_weights(*encoders()[:2]).transposed  # it is square


def test_other_names_are_a_guess_unless_they_are_given():
    ours, theirs, x = taggers()
    with pytest.warns(UserWarning, match="guessed"):
        assert_loads(ck.convert_weights(ours, theirs), ours, theirs, x)
    names = {"embed": "words", "lstm": "rnn", "out": "tags"}
    assert not ck.convert_weights(ours, theirs, names).guessed


def holding(**shapes):
    layer = pnn.Layer()
    for name, shape in shapes.items():
        setattr(layer, name, layer.create_parameter(shape))
    return layer


@pytest.mark.parametrize(
    "make, keys",
    [
        (lambda: pnn.LayerNorm(3), {"gamma": "weight", "beta": "bias"}),
        (lambda: pnn.GroupNorm(1, 3), {"scale": "weight", "offset": "bias"}),
        (lambda: pnn.InstanceNorm1D(3), {"g": "scale", "b": "bias"}),
        (lambda: holding(beta=[3], gamma=[3]), {"weight": "gamma", "bias": "beta"}),
        (
            lambda: pnn.BatchNorm1D(3),
            dict(gamma="weight", beta="bias", moving_mean="_mean", moving_variance="_variance"),
        ),
    ],
)
def test_roles_are_paired_by_meaning_in_any_order(make, keys, tmp_path):
    theirs = pnn.LayerDict({"norm": make()})
    state = {f"norm.{key}": torch.randn(3) for key in keys}
    save_file(state, tmp_path / "a.safetensors")
    for source in (state, dict(reversed(state.items())), tmp_path / "a.safetensors"):
        weights = ck.convert_weights(source, theirs)
        for key, other in keys.items():
            np.testing.assert_array_equal(weights[f"norm.{other}"], state[f"norm.{key}"])


def test_roles_that_nothing_tells_apart_are_refused_until_they_are_given():
    state, theirs = {"p": torch.zeros(3), "q": torch.ones(3)}, pnn.LayerNorm(3)
    with pytest.raises(ck.UsageError, match="torch's p and q and Paddle's bias and weight"):
        ck.convert_weights(state, theirs)
    weights = ck.convert_weights(state, theirs, {"p": "bias", "q": "weight"})
    assert (weights["bias"].sum(), weights["weight"].sum()) == (0, 3)
    with pytest.raises(ck.UsageError, match="no weight of the second"):
        ck.convert_weights(state, theirs, {"p": "gamma"})


def test_a_shape_pairs_only_roles_that_may_be_the_same():
    with pytest.warns(UserWarning, match="1 missing, 1 left over"):
        ck.convert_weights({"gamma": torch.ones(3)}, holding(bias=[3]))
    with pytest.warns(UserWarning, match="token from cls, by shape"):
        ck.convert_weights({"cls": torch.ones(3)}, holding(token=[3]))


def test_layers_of_one_shape_follow_their_words_before_their_order():
    ours = nn.ModuleDict({name: nn.Linear(3, 3) for name in ("query", "key", "value", "dense")})
    theirs = pnn.LayerDict({f"{name}_proj": pnn.Linear(3, 3) for name in "kovq"})
    with pytest.warns(UserWarning, match="guessed"):
        renamed = ck.convert_weights(ours, theirs).renamed
    assert [renamed[f"{name}_proj.bias"] for name in "qkvo"] == [f"{n}.bias" for n in ours]


def linears(layers, names):
    container = nn.ModuleDict if layers is nn else pnn.LayerDict
    return container({name: layers.Linear(3, 3) for name in names})


@pytest.mark.parametrize(
    "names, port_names",
    [
        (["gate", "up"], ["w3", "w1"]),
        (["gate", "up"], ["w1", "w2"]),
        (["fc1", "fc2"], ["mean", "scale"]),
        (["fc1", "fc2"], ["linear2", "linear1"]),
    ],
)
def test_layers_that_only_their_order_pairs_are_refused_until_it_is_vouched_for(names, port_names):
    ours, theirs = linears(nn, names), linears(pnn, port_names)
    for source in (ours, ours.state_dict()):
        with pytest.raises(ck.UsageError, match=f"{' and '.join(port_names)} belong.*by_order"):
            ck.convert_weights(source, theirs)
    with pytest.warns(UserWarning, match="4 guessed"):
        renamed = ck.convert_weights(ours, theirs, by_order=True).renamed
    assert [renamed[f"{name}.bias"] for name in port_names] == [f"{n}.bias" for n in names]
    renamed = ck.convert_weights(ours, theirs, dict(zip(names, reversed(port_names)))).renamed
    assert renamed[f"{port_names[0]}.bias"] == f"{names[1]}.bias"


def test_numbers_in_the_names_state_an_order(tmp_path):
    ours = nn.Sequential(*(each for _ in range(6) for each in (nn.Linear(3, 3), nn.Identity())))
    save_file(ours.state_dict(), tmp_path / "a.safetensors")
    named = [(f"fc{number}", pnn.Linear(3, 3)) for number in range(1, 7)]
    for theirs in (pnn.Sequential(*named), pnn.Sequential(*(layer for _, layer in named))):
        for source in (ours, tmp_path / "a.safetensors"):
            with pytest.warns(UserWarning, match="guessed"):
                weights = ck.convert_weights(source, theirs)
            assert_loads(weights, ours, theirs, torch.randn(2, 3))


def test_a_file_that_keeps_no_order_is_never_paired_by_it(tmp_path):
    save_file(linears(nn, ["up", "gate"]).state_dict(), tmp_path / "a.safetensors")
    with pytest.warns(UserWarning, match="4 missing, 4 left over"):
        ck.convert_weights(tmp_path / "a.safetensors", linears(pnn, "xy"), by_order=True)


def test_tied_weights_fill_an_untied_port():
    ours = nn.Sequential(nn.Embedding(6, 6), nn.Linear(6, 6, bias=False))
    ours[1].weight = ours[0].weight
    theirs = pnn.Sequential(pnn.Embedding(6, 6), pnn.Linear(6, 6, bias_attr=False))
    assert_loads(ck.convert_weights(ours, theirs), ours, theirs, torch.arange(6))


def test_what_is_missing_or_left_over_is_a_warning():
    ours = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 4, bias=False))
    theirs = pnn.Sequential(pnn.Linear(2, 3, bias_attr=False), pnn.Linear(3, 4))
    with pytest.warns(UserWarning, match="1 missing, 1 left over"):
        weights = ck.convert_weights(ours, theirs)
    assert (weights.missing, weights.left_over) == (["1.bias"], ["0.bias"])


def test_a_bare_square_matrix_from_a_file_is_a_guess():
    theirs = pnn.Layer()
    theirs.w = theirs.create_parameter([3, 3])
    with pytest.warns(UserWarning, match="which is square"):
        ck.convert_weights({"w": torch.randn(3, 3)}, theirs)


def test_a_cast_is_listed_and_warns_if_it_may_lose_values():
    def converted(dtype):
        weights = {"weight": torch.ones(3, 2, dtype=dtype)}
        return ck.convert_weights(weights, pnn.Linear(2, 3, bias_attr=False))

    assert converted(torch.bfloat16).cast == {"weight": "bfloat16 to float32"}
    for dtype in (torch.float64, torch.int8):
        with pytest.warns(UserWarning, match="1 cast"):
            converted(dtype)


def test_sparse_weights_are_made_dense():
    weights = ck.convert_weights({"weight": torch.eye(3, 2).to_sparse()}, pnn.Embedding(3, 2))
    np.testing.assert_array_equal(weights["weight"].numpy(), np.eye(3, 2))


def test_a_dict_without_tensors_is_refused():
    with pytest.raises(ck.UsageError, match="no tensor or array"):
        ck.convert_weights({"epoch": 3}, pnn.Linear(2, 2))


def test_a_pickles_code_is_never_run(tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Writes()}, tmp_path / "a.pt")
    with pytest.raises(ck.UsageError, match="could run code"):
        ck.convert_weights(tmp_path / "a.pt", pnn.Linear(2, 2))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["empty.pt", "empty.safetensors", "absent.pt"])
def test_a_bad_file_is_named(name, tmp_path):
    if name.startswith("empty"):
        (tmp_path / name).touch()
    with pytest.raises(ck.UsageError, match=name):
        ck.convert_weights(tmp_path / name, pnn.Linear(2, 2))
