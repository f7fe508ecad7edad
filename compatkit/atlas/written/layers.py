"""The layers that `module_db` lacks, default initialisers, containers and `nn.utils`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..samples import Sample
from .making import MANY, drawn, sample

_IMAGE, _ROWS, _VOLUME = (2, 4, 3, 4), (2, 4, 5), (2, 4, 2, 2, 3)
_BY_RANK = {1: _ROWS, 2: _IMAGE, 3: _VOLUME}
_ON_ONE_TENSOR: dict[str, tuple[tuple[int, ...], *tuple[str, ...]]] = {
    "ChannelShuffle": (_IMAGE, "2"),
    "CrossMapLRN2d": (_IMAGE, "3"),
    "Flatten": (_IMAGE, "", "0", "1, 2", "start_dim=2"),
    "Fold": ((1, 4, 6), "(3, 4), 2", "output_size=(4, 6), kernel_size=2, stride=2"),
    "Hardsigmoid": (_ROWS, ""),
    "Identity": (_ROWS, "", "3, unused=1"),
    "LazyLinear": ((2, 3), "4"),
    "PixelShuffle": (_IMAGE, "2"),
    "PixelUnshuffle": ((1, 1, 4, 4), "2"),
    "Unflatten": (_ROWS, "1, (2, 2)", "dim=1, unflattened_size=(2, 2)"),
    "Unfold": (_IMAGE, "2", "2, 1, 1", "kernel_size=2, stride=2", "(2, 3), padding=1"),
    "UpsamplingBilinear2d": (_IMAGE, "scale_factor=2", "(4, 7)"),
    "UpsamplingNearest2d": (_IMAGE, "scale_factor=2", "(4, 7)"),
    "Upsample": (
        (1, 1, 3, 4), "scale_factor=2", "scale_factor=1.3", "(4, 7)",
        'scale_factor=2, mode="bilinear"', '(4, 7), mode="bicubic", align_corners=True',
    ),
    "SyncBatchNorm": (_IMAGE, "4"),
    **{f"Lazy{kind}Norm{n}d": (_BY_RANK[n], "") for kind in ("Batch", "Instance") for n in _BY_RANK},
}  # fmt: skip
_DROPOUTS = {
    "Dropout": "", "Dropout1d": ", 1, 1", "Dropout2d": ", 1, 1, 1", "Dropout3d": ", 1, 1, 1, 1",
    "AlphaDropout": "", "FeatureAlphaDropout": ", 1, 1",
}  # fmt: skip
_STARTS = {
    "Linear": "40, 1000", "Bilinear": "8, 5, 1000", "Embedding": "400, 100",
    "EmbeddingBag": "400, 100", "PReLU": "1000", "LayerNorm": "1000", "GroupNorm": "2, 1000",
    **{f"BatchNorm{n}d": "1000" for n in _BY_RANK},
    **{f"Conv{n}d": "4, 1000, 3" for n in _BY_RANK},
    **{f"ConvTranspose{n}d": "4, 1000, 3" for n in _BY_RANK},
}  # fmt: skip
_PAIR = "torch.nn.Linear(3, 3), torch.nn.Tanh()"
_DECODER = "torch.nn.TransformerDecoderLayer(4, 2, 8, dropout=0.0)"
_LINEAR = "layer = torch.nn.Linear(3, 2)\n"
_SEQUENCES = "[x[:3], x[:1], x[:2]]"


def _layer(name: str, arguments: str, given: str = "x", **tensors: Any) -> Sample:
    code = f"layer = torch.nn.{name}({arguments})\nlayer({given})"
    return sample(f"nn.{name}", code, varied=True, **tensors)


def _others() -> Iterator[Sample]:
    for name, (shape, *settings) in _ON_ONE_TENSOR.items():
        yield from (_layer(name, each, x=shape) for each in settings)
    for each in ("", "dim=0", "0, 0.5"):
        yield _layer("CosineSimilarity", each, "x, y", x=(2, 3), y=(2, 3))
    for each in ("", "1.0", "p=3.0, keepdim=True"):
        yield _layer("PairwiseDistance", each, "x, y", x=(2, 3), y=(2, 3))
    for name in ("TripletMarginLoss", "TripletMarginWithDistanceLoss"):
        for each in ("", "margin=3.0, swap=True", 'reduction="none"'):
            yield _layer(name, each, "x, y, z", x=(4, 3), y=(4, 3), z=(4, 3))
    for n, places in {1: [[[1, 2]]], 2: [[[[1, 6]]]], 3: [[[[[1, 14]]]]]}.items():
        yield _layer(f"MaxUnpool{n}d", "2", "x, y", x=(1,) * (n + 1) + (2,), y=places)
    yield _layer("NLLLoss2d", "", "x, y", x=(1, 3, 1, 2), y=[[[2, 0]]])
    yield _layer("EmbeddingBag", "5, 3", x=[[1, 2], [4, 1]])
    yield _layer("AdaptiveLogSoftmaxWithLoss", "8, 6, [2, 4]", "x, y", x=(3, 8), y=[0, 3, 5])
    yield _layer("TransformerDecoder", f"{_DECODER}, 2", "x, y", x=(3, 3, 4), y=(3, 3, 4))
    encoder = _DECODER.replace("Decoder", "Encoder")
    yield _layer("TransformerEncoder", f"{encoder}, 2", x=(3, 3, 4))
    yield _layer("TransformerEncoder", f"{encoder[:-1]}, batch_first=True), 2", x=(2, 3, 4))
    yield _layer("TransformerEncoderLayer", "4, 2, 8, dropout=0.0", x=(3, 3, 4))
    yield _layer(
        "TransformerDecoderLayer", "4, 2, 8, dropout=0.0", "x, y", x=(3, 3, 4), y=(3, 3, 4)
    )
    yield _layer("Transformer", "4, 2, 1, 1, 8, 0.0", "x, y", x=(3, 3, 4), y=(3, 3, 4))
    yield _layer("MultiheadAttention", "4, 2", "x, x, x", x=(3, 3, 4))
    for scores in ("torch.nn.functional.log_softmax(x, 2)", "x"):
        given = f"{scores}, y.int(), z, u"
        yield _layer("CTCLoss", "", given, x=(4, 1, 3), y=[[1, 2]], z=[4], u=[2])
    for n in (2, 3):
        yield _layer(f"FractionalMaxPool{n}d", "2, output_size=2", x=(1, 1, *[4] * n))
    yield _layer("DataParallel", "torch.nn.Tanh()", x=(2, 3))
    for name, rest in {**_DROPOUTS, "RReLU": ""}.items():
        at_rest = f"layer = torch.nn.{name}()\nlayer.eval()\nlayer(x)"
        yield sample(f"nn.{name}", at_rest, "in evaluation mode", x=(2,) * (1 + rest.count(",")))
        rate = "0.1, 0.4" if name == "RReLU" else "0.3"
        yield drawn(f"nn.{name}", f"torch.nn.{name}({rate})(-torch.ones({MANY}{rest}))")
        if rest:
            code = f"torch.nn.{name}(0.3)(torch.ones({MANY}{rest[:-1]}2)).sum(-1)"
            yield drawn(f"nn.{name}", code, "over a whole channel")


def _by_position() -> Iterator[Sample]:
    """`module_db` passes nearly every option by keyword."""
    layers = {
        "BatchNorm2d": ("4, 0.01, 0.3", _IMAGE), "InstanceNorm2d": ("4, 0.01, 0.3", _IMAGE),
        "LayerNorm": ("5, 0.1, False", _ROWS), "GroupNorm": ("2, 4, 0.1, False", _ROWS),
        "Linear": ("5, 2, False", _ROWS), "Embedding": ("5, 3, 1, 0.5", [[1, 2], [4, 1]]),
        "Conv2d": ("4, 2, 2, 1, 1, 2, 2, False", _IMAGE), "MaxPool2d": ("2, 2, 0, 1", _IMAGE),
        "ConvTranspose2d": ("4, 2, 2, 2, 0, 1, 2, False", _IMAGE),
        "AvgPool2d": ("2, 2, 1, True, True", _IMAGE), "LSTM": ("5, 3, 1, True, True", _ROWS),
        "GRU": ("5, 3, 1, True, True", _ROWS), "LeakyReLU": ("0.2, True", _ROWS),
        "Softplus": ("2, 1", _ROWS), "ReLU": ("True", _ROWS), "GELU": ('"tanh"', _ROWS),
        **dict.fromkeys(("ReLU6", "SELU", "Hardswish", "Hardsigmoid"), ("True", _ROWS)),
        "ELU": ("1.0, True", _ROWS), "CELU": ("1.0, True", _ROWS), "Hardtanh": ("-1, 1, True", _ROWS),
    }  # fmt: skip
    for name, (arguments, x) in layers.items():
        code = f"layer = torch.nn.{name}({arguments})\nlayer(x)"
        yield sample(f"nn.{name}", code, "with options by position", x=x)
    for name in ("LSTM", "GRU", "RNN"):
        yield _layer(name, "2, 1", x=(3, 3, 2))
        yield _layer(name, "2, 1, batch_first=True", x=(3, 2, 2))
    for n in _BY_RANK:
        code = f"len(list(torch.nn.InstanceNorm{n}d(2).parameters()))"
        yield sample(f"nn.InstanceNorm{n}d", code, "in its parameters")
    for name in ("Softmax", "LogSoftmax", "Softmin"):
        yield sample(f"nn.{name}", f"torch.nn.{name}()(x)", "with its defaults", x=(2, 2, 2))
    for name in ("CrossEntropyLoss", "NLLLoss"):
        yield _layer(name, "", "x, y", x=(2, 3, 3), y=[[2, 0, 1], [1, 1, 0]])


def _starts() -> Iterator[Sample]:
    when = "in its initial weights"
    for name, arguments in _STARTS.items():
        bias = "" if name.startswith(("Embedding", "PReLU")) else ", layer.bias"
        code = f"layer = torch.nn.{name}({arguments})\nlayer.weight.flatten(){bias}"
        yield drawn(f"nn.{name}", code, when)
    for name in ("RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"):
        weight = "weight_hh" if name.endswith("Cell") else "weight_hh_l0"
        yield drawn(f"nn.{name}", f"torch.nn.{name}(8, 100).{weight}", when)
    code = "torch.nn.MultiheadAttention(200, 2).out_proj.weight"
    yield drawn("nn.MultiheadAttention", code, when)
    for name in ("TransformerEncoderLayer", "TransformerDecoderLayer"):
        yield drawn(f"nn.{name}", f"torch.nn.{name}(200, 2, 200).linear1.weight", when)


def _containers() -> Iterator[Sample]:
    weights = "[torch.nn.Parameter(x), torch.nn.Parameter(x + 1)]"
    codes = {
        "Sequential": (
            f"layer = torch.nn.Sequential({_PAIR})\nlayer(x)",
            f"layer = torch.nn.Sequential({_PAIR})\nlayer[:1](x), len(layer)",
            f"layer = torch.nn.Sequential({_PAIR})\nlayer.append(torch.nn.ReLU())\nlayer(x)",
        ),
        "ModuleList": (f"layers = torch.nn.ModuleList([{_PAIR}])\nlayers[-1](x), len(layers)",),
        "ModuleDict": ('layers = torch.nn.ModuleDict({"a": torch.nn.Tanh()})\nlayers["a"](x)',),
        "ParameterList": (f"sum(torch.nn.ParameterList({weights}))",),
        "ParameterDict": ('torch.nn.ParameterDict({"a": torch.nn.Parameter(x)})["a"] * 2',),
        "Parameter": (
            "weight = torch.nn.Parameter(x)\nweight * 2, weight.requires_grad",
            "torch.nn.Parameter(x, requires_grad=False).requires_grad",
        ),
        "Buffer": ("torch.nn.Buffer(x) * 2",),
        "Module.parameters": (
            _LINEAR + "next(layer.parameters()).ndim",
            _LINEAR + "len(list(layer.parameters()))",
            "len(list(torch.nn.SyncBatchNorm(3).parameters()))",
        ),
        "Module.named_parameters": (
            _LINEAR + "[name for name, _ in layer.named_parameters()]",
            "[name for name, _ in torch.nn.SyncBatchNorm(3).named_parameters()]",
        ),
        "Module.modules": (f"len(list(torch.nn.Sequential({_PAIR}).modules()))",),
        "Module.children": (f"len(list(torch.nn.Sequential({_PAIR}).children()))",),
        "Module.eval": (_LINEAR + "layer.eval().training",),
        "Module.train": (_LINEAR + "layer.train().training", _LINEAR + "layer.train(False).training"),
        "Module.to": (_LINEAR + "layer.to(torch.float64).bias.dtype",),
        **{
            f"Module.{name}": (
                _LINEAR + f'layer.register_buffer("b", x.long())\nlayer.{name}()\nlayer.bias.dtype, layer.b.dtype',
            )
            for name in ("double", "float", "half", "bfloat16")
        },
        "Module.requires_grad_": (_LINEAR + "layer.requires_grad_(False)\nlayer(x).requires_grad",),
        "Module.zero_grad": (
            _LINEAR + "layer(x).sum().backward()\nlayer.zero_grad()\nlayer.bias.grad is None",
        ),
        "Module.register_buffer": (
            _LINEAR + 'layer.register_buffer("b", x)\nlist(layer.state_dict())',
            _LINEAR + 'layer.register_buffer("b", x, persistent=False)\nlist(layer.state_dict())',
        ),
        "Module.state_dict": (_LINEAR + 'layer.state_dict()["bias"].requires_grad',),
        "Module.load_state_dict": (
            _LINEAR + 'layer.load_state_dict({"weight": x, "bias": x[0, :2]})\nlayer(x)',
            'layer = torch.nn.Linear(3, 3)\nsquare = torch.cat([x, x[:1]])\n'
            'layer.load_state_dict({"weight": square, "bias": x[0]})\nlayer(x)',
        ),
        "Module.register_forward_hook": (
            _LINEAR + "layer.register_forward_hook(lambda m, given, made: made * 2)\nlayer(x)",
        ),
        "Module.register_forward_pre_hook": (
            _LINEAR + "layer.register_forward_pre_hook(lambda m, given: given[0] * 2)\nlayer(x)",
        ),
        "Module.register_full_backward_hook": (
            _LINEAR + "seen = []\n"
            "layer.register_full_backward_hook(lambda m, back, into: seen.append(into[0]))\n"
            "layer(x.requires_grad_()).sum().backward()\nseen[0] * 1",
        ),
    }  # fmt: skip
    for name, each in codes.items():
        yield from (sample(f"nn.{name}", code, x=(2, 3)) for code in each)


def _utilities() -> Iterator[Sample]:
    square = "layer = torch.nn.Linear(3, 3)\n"
    packed = "torch.nn.utils.rnn.pack_padded_sequence(x, [3, 2])"
    codes = {
        "weight_norm": square + "layer = torch.nn.utils.weight_norm(layer)\n"
        "torch.nn.init.constant_(layer.weight_g, 2.0)\nlayer(x)",
        "remove_weight_norm": square + "layer = torch.nn.utils.weight_norm(layer)\n"
        "torch.nn.utils.remove_weight_norm(layer)\nlayer(x)",
        "spectral_norm": square + "layer = torch.nn.utils.spectral_norm(layer)\n"
        "sorted(layer.state_dict())",
        "parametrizations.weight_norm": square + "torch.nn.utils.parametrizations.weight_norm(layer)(x)",
        "parameters_to_vector": square + "torch.nn.utils.parameters_to_vector(layer.parameters())",
        "vector_to_parameters": square
        + "torch.nn.utils.vector_to_parameters(torch.arange(12.0), layer.parameters())\nlayer(x)",
        "get_total_norm": "torch.nn.utils.get_total_norm([x, x * 2])",
        "rnn.pad_sequence": f"torch.nn.utils.rnn.pad_sequence({_SEQUENCES})",
        "rnn.pack_padded_sequence": f"{packed}.data",
        "rnn.pad_packed_sequence": f"torch.nn.utils.rnn.pad_packed_sequence({packed})",
        "rnn.pack_sequence": "torch.nn.utils.rnn.pack_sequence([x, x[:1]]).data",
        "rnn.unpad_sequence": "torch.nn.utils.rnn.unpad_sequence(x, torch.tensor([3, 2]))",
    }  # fmt: skip
    yield from (sample(f"nn.utils.{name}", code, x=(3, 2, 3)) for name, code in codes.items())


def samples() -> Iterator[Sample]:
    for topic in (_others, _by_position, _starts, _containers, _utilities):
        yield from topic()
