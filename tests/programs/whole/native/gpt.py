"""A tiny decoder-only language model: train for a few steps, then sample from it."""

import math
from dataclasses import dataclass

import paddle
import paddle.nn as nn
import paddle.nn.functional as F

SIZE = 8


@dataclass
class Config:
    block_size: int = 2 * SIZE
    vocab_size: int = 50
    n_layer: int = 2
    n_head: int = 4
    n_embd: int = 32
    dropout: float = 0.1


class CausalAttention(nn.Layer):
    def __init__(self, cfg):
        super().__init__()
        self.n_head = cfg.n_head
        self.qkv = nn.Linear(cfg.n_embd, 3 * cfg.n_embd)
        self.proj = nn.Linear(cfg.n_embd, cfg.n_embd)
        # a position may only look to its left
        mask = paddle.tril(paddle.ones([cfg.block_size, cfg.block_size]))
        self.register_buffer("mask", mask.unsqueeze([0, 1]))

    def forward(self, x):
        B, T, C = x.shape
        q, k, v = self.qkv(x).split(3, axis=2)
        q, k, v = (t.reshape([B, T, self.n_head, -1]).transpose([0, 2, 1, 3]) for t in (q, k, v))
        att = paddle.matmul(q, k, transpose_y=True) / math.sqrt(k.shape[-1])
        att = att.masked_fill(self.mask[:, :, :T, :T] == 0, float("-inf"))
        y = F.softmax(att, axis=-1) @ v
        return self.proj(y.transpose([0, 2, 1, 3]).reshape([B, T, C]))


class Block(nn.Layer):
    def __init__(self, cfg):
        super().__init__()
        self.ln1 = nn.LayerNorm(cfg.n_embd)
        self.attn = CausalAttention(cfg)
        self.ln2 = nn.LayerNorm(cfg.n_embd)
        self.mlp = nn.Sequential(
            nn.Linear(cfg.n_embd, 4 * cfg.n_embd),
            nn.GELU(),
            nn.Linear(4 * cfg.n_embd, cfg.n_embd),
            nn.Dropout(cfg.dropout),
        )

    def forward(self, x):
        x = x + self.attn(self.ln1(x))
        return x + self.mlp(self.ln2(x))


class GPT(nn.Layer):
    def __init__(self, cfg):
        super().__init__()
        self.cfg = cfg
        self.wte = nn.Embedding(cfg.vocab_size, cfg.n_embd)
        self.wpe = nn.Embedding(cfg.block_size, cfg.n_embd)
        self.blocks = nn.LayerList([Block(cfg) for _ in range(cfg.n_layer)])
        self.ln_f = nn.LayerNorm(cfg.n_embd)
        self.apply(self._init_weights)

    def _init_weights(self, module):
        if isinstance(module, (nn.Linear, nn.Embedding)):
            nn.initializer.Normal(0.0, 0.02)(module.weight)
        if isinstance(module, nn.Linear) and module.bias is not None:
            nn.initializer.Constant(0.0)(module.bias)

    def forward(self, idx, targets=None):
        pos = paddle.arange(idx.shape[1], dtype="int64")
        x = self.wte(idx) + self.wpe(pos)
        for block in self.blocks:
            x = block(x)
        logits = paddle.matmul(self.ln_f(x), self.wte.weight, transpose_y=True)  # weight tying
        if targets is None:
            return logits, None
        return logits, F.cross_entropy(logits.flatten(0, 1), targets.flatten())

    @paddle.no_grad()
    def generate(self, idx, steps, temperature=0.8, top_k=5):
        """Extend each row of idx, drawing from the top_k likeliest tokens."""
        for _ in range(steps):
            logits, _ = self(idx[:, -self.cfg.block_size :])
            logits = logits[:, -1, :] / temperature
            best, _ = paddle.topk(logits, top_k)
            logits = logits.masked_fill(logits < best[:, -1:], float("-inf"))
            token = paddle.multinomial(F.softmax(logits, axis=-1), num_samples=1)
            idx = paddle.concat((idx, token), axis=1)
        return idx


def main():
    paddle.seed(0)
    cfg = Config()
    data = paddle.randint(0, cfg.vocab_size, [1000])
    model = GPT(cfg)
    # matrices decay, biases and norms do not
    decayed = {p.name for p in model.parameters() if p.ndim >= 2}
    optimizer = paddle.optimizer.AdamW(
        learning_rate=3e-3,
        beta1=0.9,
        beta2=0.95,
        parameters=model.parameters(),
        weight_decay=0.1,
        apply_decay_param_fun=lambda name: name in decayed,
    )
    print("parameters:", sum(int(p.numel()) for p in model.parameters()))

    for step in range(5):
        starts = paddle.randint(0, len(data) - cfg.block_size, [SIZE]).tolist()
        x = paddle.stack([data[i : i + cfg.block_size] for i in starts])
        y = paddle.stack([data[i + 1 : i + 1 + cfg.block_size] for i in starts])
        _, loss = model(x, y)
        optimizer.clear_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")

    model.eval()
    print("sample:", model.generate(paddle.zeros([1, 1], dtype="int64"), 10)[0].tolist())


if __name__ == "__main__":
    main()
