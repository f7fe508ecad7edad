"""A sequence autoencoder whose bottleneck is rounded to a few levels."""

import math

import torch
import torch.nn as nn
import torch.nn.functional as F

SIZE = 5
LENGTH = 2 * SIZE + 1
CHANNELS = 4
STEPS = 6
WARMUP = 2
PEAK_LR = 1e-2


class RoundSTE(torch.autograd.Function):
    """Round on the way forward; let the gradient through wherever nothing was clipped."""

    @staticmethod
    def forward(ctx, x, levels):
        ctx.save_for_backward(x)
        return torch.round(x.clamp(-1, 1) * levels) / levels

    @staticmethod
    def backward(ctx, grad_output):
        (x,) = ctx.saved_tensors
        grad_input = grad_output.clone()
        grad_input[x.abs() > 1] = 0
        return grad_input, None


class Quantiser(nn.Module):
    def __init__(self, bits):
        super().__init__()
        self.levels = 2 ** (bits - 1) - 1
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return RoundSTE.apply(x * self.scale, self.levels)


class Autoencoder(nn.Module):
    def __init__(self, hidden=16, code=6):
        super().__init__()
        self.gru = nn.GRU(CHANNELS, hidden // 2, batch_first=True, bidirectional=True)
        self.norm1 = nn.LayerNorm(hidden)
        self.to_code = nn.Linear(hidden, code)
        self.quantiser = Quantiser(bits=3)
        self.from_code = nn.Linear(code, hidden)
        self.attention = nn.MultiheadAttention(hidden, num_heads=2, batch_first=True)
        self.norm2 = nn.LayerNorm(hidden)
        self.out = nn.Linear(hidden, CHANNELS)

    def forward(self, x):
        h, _ = self.gru(x)
        codes = self.quantiser(self.to_code(self.norm1(h)))
        h = F.silu(self.from_code(codes))
        context, _ = self.attention(h, h, h, need_weights=False)
        return self.out(self.norm2(h + context)), codes


def adjust_learning_rate(optimizer, step):
    """A linear warm-up, then half a cosine."""
    if step < WARMUP:
        lr = PEAK_LR * (step + 1) / WARMUP
    else:
        lr = PEAK_LR * 0.5 * (1 + math.cos(math.pi * (step - WARMUP) / (STEPS - WARMUP)))
    for group in optimizer.param_groups:
        group["lr"] = lr


def random_walks():
    return torch.randn(SIZE, LENGTH, CHANNELS).cumsum(dim=1) / math.sqrt(LENGTH)


def main():
    torch.manual_seed(0)
    model = Autoencoder()
    optimizer = torch.optim.AdamW(model.parameters(), lr=PEAK_LR)

    for step in range(STEPS):
        adjust_learning_rate(optimizer, step)
        x = random_walks()
        recon, codes = model(x)
        loss = F.mse_loss(recon, x) + 0.01 * codes.pow(2).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}: lr {optimizer.param_groups[0]['lr']:.4f}, loss {loss.item():.4f}")

    model.eval()
    with torch.no_grad():
        x = random_walks()
        recon, codes = model(x)
    print(f"error {F.l1_loss(recon, x).item():.4f}, levels in use {codes.unique().numel()}")


if __name__ == "__main__":
    main()
