"""Spells torch's layers as Paddle's own, where their arguments allow it."""

from __future__ import annotations

from ...knowledge.renames import either
from .writing import call, negated, spelling

NN = "paddle.nn"


def _unless(text: str | None, default: str) -> str | None:
    return None if text == default else text


@spelling("nn.Linear", always=True, when="class test")
def any_linear(*args: str) -> str:
    """Every Linear of the port is one of these."""
    return call("paddle.compat.nn.Linear", *args)


@spelling("nn.Linear", always=True)
def linear(*args: str, **kwargs: str) -> str:
    """Paddle's own Linear keeps its weight transposed. That of `paddle.compat` does not, but it
    scales its first weights by the outputs, and torch by the inputs."""
    return call("Linear", *args, **kwargs)


@spelling("nn.Embedding", always=True)
def embedding(num_embeddings: str, embedding_dim: str, padding_idx: str | None = None) -> str:
    """Paddle's Embedding starts from much smaller weights than torch's standard normal ones."""
    name = f"{NN}.Embedding" if padding_idx in (None, "None") else "PaddedEmbedding"
    start = f"{NN}.initializer.Normal()"
    return call(name, num_embeddings, embedding_dim, padding_idx, weight_attr=start)


@spelling("nn.{LSTM,GRU}", always=True)
def recurrent(
    name: str,
    input_size: str,
    hidden_size: str,
    num_layers: str | None = None,
    bias: str = "True",
    batch_first: str = "False",
    dropout: str | None = None,
    bidirectional: str = "False",
    **rest: str,
) -> str:
    """Paddle's recurrent layers take the batch first unless told, and have a `direction`."""
    unbiased = None if bias == "True" else either(bias, "None", "False")
    return call(
        f"{NN}.{name}", input_size, hidden_size, num_layers,
        direction=_unless(either(bidirectional, '"bidirect"', '"forward"'), '"forward"'),
        time_major=_unless(negated(batch_first), "False"), dropout=dropout,
        bias_ih_attr=unbiased, bias_hh_attr=unbiased, **rest,
    )  # fmt: skip


@spelling("nn.RNN", always=True)
def simple_recurrent(
    input_size: str,
    hidden_size: str,
    num_layers: str | None = None,
    nonlinearity: str | None = None,
    *args: str,
    **kwargs: str,
) -> str:
    """Paddle calls it SimpleRNN. It takes the batch first unless told."""
    kwargs |= {"activation": nonlinearity} if nonlinearity else {}
    return str(recurrent("SimpleRNN", input_size, hidden_size, num_layers, *args, **kwargs))


@spelling("nn.MultiheadAttention", always=True)
def attention(*args: str, **kwargs: str) -> str:
    """Paddle's own attention takes the batch first, and masks of the opposite sense."""
    return call("paddle.compat.nn.MultiheadAttention", *args, **kwargs)


@spelling("nn.BatchNorm{n}d")
def batch_norm(
    n: str,
    num_features: str,
    eps: str | None = None,
    momentum: str | None = None,
    affine: str = "True",
) -> str:
    """Paddle updates the running variance with the biased variance, and its momentum weighs the
    old value."""
    fixed = None if affine == "True" else either(affine, "None", "False")
    kept = momentum and (f"{1 - float(momentum):g}" if momentum[0].isdigit() else f"1 - {momentum}")
    settings = {"momentum": kept, "epsilon": eps, "weight_attr": fixed, "bias_attr": fixed}
    return call(f"BatchNorm{n}d", num_features, **settings)


@spelling("nn.InstanceNorm{n}d")
def instance_norm(
    n: str, num_features: str, eps: str | None = None, *, affine: str = "False"
) -> str:
    """Paddle spells it with a capital D, and gives it weights unless told."""
    fixed = None if affine == "True" else either(affine, "None", "False")
    return call(f"{NN}.InstanceNorm{n}D", num_features, eps, weight_attr=fixed, bias_attr=fixed)


@spelling("nn.GroupNorm")
def group_norm(groups: str, channels: str, eps: str, affine: str) -> str:
    """Paddle takes `affine` by name only."""
    return call(f"{NN}.GroupNorm", groups, channels, eps, affine=affine)


@spelling("nn.AvgPool{n}d")
def average_pool(
    n: str,
    kernel_size: str,
    stride: str | None = None,
    padding: str | None = None,
    ceil_mode: str | None = None,
    count_include_pad: str = "True",
) -> str:
    """Paddle spells it with a capital D, and leaves the padding out of the average unless told."""
    settings = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode}
    exclusive = padding and negated(count_include_pad)
    return call(f"{NN}.AvgPool{n}D", kernel_size, **settings, exclusive=exclusive)


@spelling("nn.ConvTranspose{n}d")
def transposed(
    n: str,
    in_channels: str,
    out_channels: str,
    kernel_size: str,
    stride: str = "1",
    padding: str = "0",
    output_padding: str = "0",
    groups: str = "1",
    bias: str = "True",
    dilation: str = "1",
) -> str:
    """Paddle spells it Conv2DTranspose, and orders its options otherwise."""
    return call(
        f"{NN}.Conv{n}DTranspose", in_channels, out_channels, kernel_size,
        stride=_unless(stride, "1"), padding=_unless(padding, "0"),
        output_padding=_unless(output_padding, "0"), groups=_unless(groups, "1"),
        dilation=_unless(dilation, "1"), bias_attr=_unless(either(bias, "None", "False"), "None"),
    )  # fmt: skip


@spelling("nn.Transformer{Encoder,Decoder}Layer", always=True)
def transformer_layer(
    name: str,
    d_model: str,
    nhead: str,
    dim_feedforward: str = "2048",
    dropout: str | None = None,
    activation: str | None = None,
    layer_norm_eps: str | None = None,
    batch_first: str = "False",
    norm_first: str | None = None,
    bias: str = "True",
) -> str:
    """Paddle's Transformers take the batch first, and one mask, of the opposite sense."""
    return call(
        f"{name}Layer", d_model, nhead, dim_feedforward, dropout=dropout, activation=activation,
        layer_norm_eps=layer_norm_eps, normalize_before=norm_first,
        bias_attr=_unless(either(bias, "None", "False"), "None"), batch_first=batch_first,
    )  # fmt: skip


@spelling("Module.zero_grad", always=True)
def cleared(module: str, set_to_none: str = "True") -> str:
    """Paddle's layers call it clear_gradients, and keep zeros unless told."""
    return f"{module}.clear_gradients({negated(set_to_none)})"


@spelling("nn.CrossEntropyLoss")
def classes_second(**options: str) -> str:
    """Paddle looks for the classes in the last dimension, and torch in the second."""
    return call(f"{NN}.CrossEntropyLoss", **options, axis="1")


@spelling("nn.TransformerEncoder", always=True, when="keywords")
def encoder_with_masks(
    encoder_layer: str, num_layers: str, norm: str | None = None, **_: str
) -> str:
    """Paddle's encoder takes one mask, of the opposite sense."""
    return call("Encoder", encoder_layer, num_layers, norm)


@spelling("nn.TransformerEncoder", always=True)
def encoder(encoder_layer: str, num_layers: str, norm: str | None = None, **_: str) -> str:
    """Paddle's encoder has no nested tensors to turn off."""
    return call(f"{NN}.TransformerEncoder", encoder_layer, num_layers, norm)


@spelling("Module.parameters", always=True, when="in next")
def iterated(module: str) -> str:
    """Paddle returns a list of parameters, where torch returns an iterator."""
    return f"iter({module}.parameters())"
