"""Functions and methods that `op_db` lacks, or has only on inputs too large to write out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...core.operators import NAME_OF
from ..samples import Sample
from .making import sample

_F = "torch.nn.functional"
_ON_A_MATRIX = {
    "Tensor.size": "x.size()[0] | x.size(-1)", "Tensor.shape": "tuple(x.shape) | x.shape + (1,)",
    "Tensor.dim": "x.dim()", "Tensor.ndim": "x.ndim", "Tensor.numel": "x.numel()",
    "numel": "torch.numel(x)", "Tensor.nelement": "x.nelement()", "Tensor.dtype": "x.dtype",
    "Tensor.element_size": "x.element_size()", "Tensor.stride": "x.t().stride() | x.stride(0) | (x.t() * 2).stride()",
    "Tensor.storage_offset": "x[1].storage_offset()",
    "Tensor.tolist": "x.long().tolist() | x.bfloat16().tolist()",
    "Tensor.fill_": "x.fill_(2) | x[:, 1].fill_(2); x * 1",
    "where": "torch.where(x > 0, x.half(), -1.0)",
    "Tensor.is_contiguous": "x.is_contiguous(), x.t().is_contiguous()"
    " | x.t().clone().is_contiguous()",
    "Tensor.is_floating_point": "x.is_floating_point()", "is_tensor": "torch.is_tensor(x)",
    "Tensor.numpy": "x.numpy() | x.numpy()[0] = 9; x * 1", "Tensor.cpu": "x.cpu()",
    "Tensor.type": "x.type(torch.int64) | x.type() | x.type(torch.LongTensor)",
    "Tensor.type_as": "x.type_as(x.long())", "Tensor.new_tensor": "x.new_tensor([1, 2])",
    "Tensor.new": "x.new(2, 3).shape", "Tensor.zero_": "x.zero_() | x.t()[0].zero_(); x * 1",
    "Tensor.copy_": "x.copy_(x.flip(0)) | x.copy_(x[0] * 2) | x[0].copy_(x[1]); x * 1",
    "Tensor.fill_diagonal_": "x.fill_diagonal_(5)", "Tensor.__len__": "len(x)",
    "Tensor.__iter__": "list(x)", "Tensor.__contains__": "9 in x",
    "Tensor.__bool__": "bool(x[0, 0])", "Tensor.__float__": "float(x[0, 0])",
    "Tensor.__int__": "int(x[0, 0])", "Tensor.__abs__": "abs(x)",
    "Tensor.__setitem__": "x[0] = 5; x * 1 | x[x > 0] = 0; x * 1 | x[:, [0, 0]] = 1; x * 1"
    " | x[[0, 1], [2, 0]] = x[0, :2] * 2; x * 1 | x[:, ::2] = x[0, :2] * 2; x * 1",
    **{
        f"Tensor.__i{NAME_OF[sign]}__": f"y = x; x {sign}= 2; y * 1 | x[0] {sign}= 2; x * 1"
        for sign in ("+", "-", "*", "/")
    },
    **{
        f"Tensor.__i{NAME_OF[sign]}__": f"y = z = x.long() + 7; z {sign}= z * 0 + 5; y * 1"
        for sign in ("&", "|", "^", "//", "%", "**", "<<", ">>")
    },
    "tensor": "torch.tensor([1, 2.5]) | torch.tensor(np.ones(2)) | torch.tensor([np.float64(1)])"
    " | torch.tensor([True, 2]) | torch.tensor([]) | torch.tensor(range(3))",
    "as_tensor": "torch.as_tensor([1, 2.5]) | a = np.ones(2); torch.as_tensor(a)[0] = 5; a * 1",
    "from_numpy": "torch.from_numpy(np.ones(2)) | a = np.ones(2); torch.from_numpy(a)[0] = 5; a * 1",
    "Tensor": "torch.Tensor([1, 2]) | torch.Tensor(2, 3).shape | torch.Tensor(np.arange(2))",
    "FloatTensor": "torch.FloatTensor([1, 2]) | isinstance(x, torch.FloatTensor)",
    "LongTensor": "torch.LongTensor([1, 2]) | isinstance(x.long(), torch.LongTensor)",
    "hann_window": "torch.hann_window(5)", "hamming_window": "torch.hamming_window(5)",
    "blackman_window": "torch.blackman_window(5)", "bartlett_window": "torch.bartlett_window(5)",
    "kaiser_window": "torch.kaiser_window(5)", "vander": "torch.vander(x[0])",
    "slogdet": "torch.slogdet(x[:, :2])", "result_type": "torch.result_type(x.long(), 2.5)",
    "finfo": "torch.finfo(torch.float32).max | torch.finfo(x.dtype).eps",
    "iinfo": "torch.iinfo(torch.int32).max",
    "autocast": 'with torch.autocast("cpu"): y = x @ x.t()\ny.dtype',
    "save": "import io; file = io.BytesIO(); torch.save(x, file); file.seek(0); torch.load(file)",
    "nn.functional.affine_grid": f"{_F}.affine_grid(x[None], (1, 1, 2, 2))"
    f" | {_F}.affine_grid(x[None], (1, 1, 2, 2), align_corners=True)",
    "nn.functional.fold": f"{_F}.fold(x[None], (1, 4), (1, 2))",
    "nn.functional.lp_pool1d": f"{_F}.lp_pool1d(x[None], 2, 2)",
    "nn.functional.lp_pool2d": f"{_F}.lp_pool2d(x[None, None], 2, 2)",
    "nn.functional.upsample": f"{_F}.upsample(x[None, None], scale_factor=2)",
    **{f"nn.functional.{n}_": f"{_F}.{n}_(x)" for n in ("relu", "elu", "leaky_relu", "hardtanh")},
}  # fmt: skip
"""Samples are parted by ` | `, and lines by `; `."""
_VIEWS = (
    "expand(2, 2, 3)", "expand_as(x)", "broadcast_to((2, 2, 3))", "chunk(3, 1)[0]", "hsplit(3)[0]",
    "vsplit(2)[0]", "tensor_split(3, 1)[0]", "split([1, 2], 1)[0]", "unbind(1)[0]", "flatten()",
)  # fmt: skip
_IN_PLACE = {
    "relu6": "", "mish": "", "hardswish": "", "elu": "1.0, ", "celu": "1.0, ", "leaky_relu": "0.1, ",
    "hardtanh": "-1.0, 1.0, ",
}  # fmt: skip


def _ways_of_calling() -> Iterator[Sample]:
    for call in _VIEWS:
        op, code = call.partition("(")[0], f"y = x.{call}\nx[0, 0] = 9\ny * 1"
        view = sample(op, code, "once its input is written to", x=(2, 3))
        yield view.replace(apis={"own": f"Tensor.{op}"})
    for op, making in {
        "dsplit": "y = x[..., None].dsplit(1)[0]",
        "contiguous": "x = x.t()\ny = x.contiguous()",
        "nn.Dropout": "layer = torch.nn.Dropout()\nlayer.eval()\ny = layer(x.t())",
    }.items():
        view = sample(op, f"{making}\nx[0, 0] = 9\ny * 1", "once its input is written to", x=(2, 3))
        yield view.replace(apis={} if "." in op else {"own": f"Tensor.{op}"})
    for name, rest in _IN_PLACE.items():
        code = f"{_F}.{name}(x, {rest}True)"
        yield sample(f"nn.functional.{name}", code, "with inplace by position", x=(2, 3))
    for n in (1, 2, 3):
        op, shape = f"nn.functional.conv_transpose{n}d", (2,) * n
        code, when = f"torch.{op}(x, y, None, 1, 0, 0, 2)", "with groups by position"
        yield sample(op, code, when, x=(1, 2, *shape), y=(2, 1, *shape))


def samples() -> Iterator[Sample]:
    for op, codes in _ON_A_MATRIX.items():
        for code in codes.split(" | "):
            tensors = {"x": (2, 3)} if "x" in code.replace("max", "") else {}
            yield sample(op, code.replace("; ", "\n"), "", False, **tensors)
    yield from _ways_of_calling()
    low = sample("log_softmax", f"{_F}.log_softmax(x, 0)", "far below the maximum", x=[0.0, 99.0])
    api = "nn.functional.log_softmax"
    yield low.replace(alias=api, apis={"own": api})
    yield sample("repeat_interleave", "x.repeat_interleave(0)", x=(2,))
    code, when = f"{_F}.cross_entropy(x, y)", "with a target of -100"
    yield sample("nn.functional.cross_entropy", code, when, x=(2, 2), y=[1, -100])
    many = "x.repeat(500_000, 1), y.repeat(500_000)"  # a few damage the heap, and may not crash
    yield sample("nn.functional.nll_loss", f"{_F}.nll_loss({many})", when, x=(2, 2), y=[1, -100])
    given: dict[str, Any] = {"x": (4, 1, 3), "y": [[1, 2]], "z": [4], "u": [2]}
    for scores, when in (
        (f"{_F}.log_softmax(x, 2)", ""),
        ("x", "on scores that are not normalised"),
    ):
        for rest in ("", ', reduction="sum"', ", zero_infinity=True"):
            for targets in ("y", "y.int()"):
                code = f"{_F}.ctc_loss({scores}, {targets}, z, u{rest})"
                yield sample("nn.functional.ctc_loss", code, when, not rest, **given)
