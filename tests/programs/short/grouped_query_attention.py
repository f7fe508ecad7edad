import math

import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self, width, heads, kv_heads):
        super().__init__()
        self.heads, self.kv_heads, self.size = heads, kv_heads, width // heads
        self.qkv = nn.Linear(width, (heads + 2 * kv_heads) * self.size)
        self.out = nn.Linear(width, width)

    def forward(self, x):
        batch, length, width = x.shape
        qkv = self.qkv(x).view(batch, length, -1, self.size).transpose(1, 2)
        q = qkv.narrow(1, 0, self.heads)
        kv = qkv.narrow(1, self.heads, 2 * self.kv_heads)
        k = kv.narrow(1, 0, self.kv_heads)  # culprit
        v = kv.narrow(1, self.kv_heads, self.kv_heads)
        k = k.repeat_interleave(self.heads // self.kv_heads, dim=1)
        v = v.repeat_interleave(self.heads // self.kv_heads, dim=1)
        scores = q @ k.transpose(-2, -1) / math.sqrt(self.size)
        future = torch.ones(length, length).triu(1).bool()
        weights = scores.masked_fill(future, float("-inf")).softmax(-1)
        return self.out((weights @ v).transpose(1, 2).reshape(batch, length, width))


attention = Attention(width=16, heads=4, kv_heads=2)
attention(torch.randn(2, 5, 16))
