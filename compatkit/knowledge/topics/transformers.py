"""Transformers with torch's weights, masks and order of dimensions."""

import copy
from collections.abc import Iterator
from typing import Any

import paddle
from paddle import Tensor

from . import Function, remedy
from .layers import Linear


class TransformerBlock(paddle.nn.Layer):
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._config = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        paddle.nn.Layer.__init__(self)
        nn, compat = paddle.nn, paddle.compat.nn
        for name in self.attentions:
            attention = compat.MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first
            )
            self.add_sublayer(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias)
        self.linear2 = Linear(dim_feedforward, d_model, bias)
        for at in range(len(self.attentions) + 1):
            self.add_sublayer(f"norm{at + 1}", nn.LayerNorm(d_model, layer_norm_eps, bias=bias))
        self.dropout, self.norm_first = nn.Dropout(dropout), norm_first
        self.activation = (
            getattr(nn.functional, activation) if isinstance(activation, str) else activation
        )
        self.to(device, dtype)

    def added(self, x: Tensor, norm: Function, step: Function) -> Tensor:
        if self.norm_first:
            return x + self.dropout(step(norm(x)))
        return norm(x + self.dropout(step(x)))

    def attend(self, attention: Function, memory: Any, mask: Any, padding: Any) -> Function:
        def step(x: Tensor) -> Tensor:
            seen = x if memory is None else memory
            return attention(x, seen, seen, padding, False, mask)[0]

        return step

    def feed(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


@remedy("nn.TransformerEncoderLayer", kind="intended", always=True)
class TransformerEncoderLayer(TransformerBlock, paddle.nn.TransformerEncoderLayer):
    """Paddle's layer needs a batch and takes it first, has one mask, and other weights."""

    attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: Any = False,
    ) -> Tensor:
        own = self.attend(self.self_attn, None, src_mask, src_key_padding_mask)
        return self.added(self.added(src, self.norm1, own), self.norm2, self.feed)


@remedy("nn.TransformerDecoderLayer", kind="intended", always=True)
class TransformerDecoderLayer(TransformerBlock, paddle.nn.TransformerDecoderLayer):
    """Paddle's layer needs a batch and takes it first, has no padding masks, and other weights."""

    attentions = "self_attn", "multihead_attn"

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        **hints: Any,
    ) -> Tensor:
        own = self.attend(self.self_attn, None, tgt_mask, tgt_key_padding_mask)
        other = self.attend(self.multihead_attn, memory, memory_mask, memory_key_padding_mask)
        x = self.added(self.added(tgt, self.norm1, own), self.norm2, other)
        return self.added(x, self.norm3, self.feed)


class CopiedLayers(paddle.nn.Layer):
    def __setattr__(self, name: str, value: Any) -> None:
        if name == "layers" and name not in self._sub_layers:
            value = paddle.nn.LayerList(copy.deepcopy(value[0]) for _ in value)
        super().__setattr__(name, value)


@remedy("nn.TransformerEncoder", kind="intended", always=True)
class TransformerEncoder(CopiedLayers, paddle.nn.TransformerEncoder):
    """Paddle's stack takes one mask, of the opposite sense, and does not copy its layer."""

    def __init__(
        self, encoder_layer: Any, num_layers: int, norm: Any = None, *_: bool, **__: bool
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self, src: Tensor, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None
    ) -> Tensor:
        for layer in self.layers:
            src = layer(src, mask, src_key_padding_mask)
        return src if self.norm is None else self.norm(src)


@remedy("nn.TransformerDecoder", kind="intended", always=True)
class TransformerDecoder(CopiedLayers, paddle.nn.TransformerDecoder):
    """Paddle's stack has other masks, of the opposite sense, and does not copy its layer."""

    def forward(self, tgt: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        for layer in self.layers:
            tgt = layer(tgt, *args, **kwargs)
        return tgt if self.norm is None else self.norm(tgt)


@remedy("nn.Transformer", kind="intended", always=True)
class Transformer(paddle.nn.Transformer):
    """Paddle's Transformer takes the batch first, and has other masks, weights and final norms."""

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Tensor:
        return paddle.full([sz, sz], -paddle.inf, dtype).triu(1)

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        sizes = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
        kinds = (
            (
                custom_encoder,
                TransformerEncoder,
                TransformerEncoderLayer,
                num_encoder_layers,
            ),
            (
                custom_decoder,
                TransformerDecoder,
                TransformerDecoderLayer,
                num_decoder_layers,
            ),
        )

        def stacks() -> Iterator[Any]:
            for stack, kind, layer, count in kinds:
                if stack is None:
                    first = layer(*sizes, batch_first, norm_first, bias)
                    stack = kind(
                        first, count, paddle.nn.LayerNorm(d_model, layer_norm_eps, bias=bias)
                    )
                for weight in (each for each in stack.parameters() if each.ndim > 1):
                    paddle.nn.init.xavier_uniform_(weight)
                yield stack

        # Drawn inside a constructor of Paddle's, these count as default weights, as torch's do.
        encoder, decoder = paddle.nn.LayerList(stacks())
        super().__init__(d_model, nhead, custom_encoder=encoder, custom_decoder=decoder)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        *args: Any,
        src_is_causal: Any = None,
        **kwargs: Any,
    ) -> Tensor:
        memory = self.encoder(src, src_mask, src_key_padding_mask)
        return self.decoder(tgt, memory, tgt_mask, memory_mask, *args, **kwargs)


@remedy("F.multi_head_attention_forward", kind="missing")
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: None,
    bias_v: None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Any,
    training: bool = True,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
) -> tuple[Tensor, Tensor | None]:
    """Paddle has attention with projections only as a layer."""
    if bias_k is not None or bias_v is not None or add_zero_attn:
        raise NotImplementedError("this attention adds no keys or values")
    linear, separate = (
        paddle.compat.nn.functional.linear,
        (q_proj_weight, k_proj_weight, v_proj_weight),
    )
    weights = separate if use_separate_proj_weight else in_proj_weight.chunk(3)
    biases = [None] * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
    projected = map(linear, (query, key, value), weights, biases)
    q, k, v = (x.unflatten(2, [num_heads, -1]).transpose([1, 2, 0, 3]) for x in projected)
    scores = q @ k.mT * q.shape[-1] ** -0.5
    by_head = attn_mask is not None and attn_mask.ndim == 3
    padding = None if key_padding_mask is None else key_padding_mask[:, None, None]
    for mask in (attn_mask.reshape(scores.shape) if by_head else attn_mask, padding):
        if mask is not None:
            scores = (
                scores.masked_fill(mask, -paddle.inf)
                if mask.dtype == paddle.bool
                else scores + mask
            )
    shares = paddle.nn.functional.dropout(scores.softmax(-1), dropout_p, training=training)
    output = linear((shares @ v).transpose([2, 0, 1, 3]).flatten(2), out_proj_weight, out_proj_bias)
    return output, shares.mean(1) if need_weights else None
