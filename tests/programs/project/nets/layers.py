#!/usr/bin/env python
"""The parts of the network."""

import torch
import torch.nn.functional as F  # noqa: F401

# The layers
from torch import nn


@torch.jit.script
def halves(x):
    return x.split(x.size(-1) // 2, -1)


class Gate(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.both = nn.Linear(width, 2 * width)

    def forward(self, x):
        value, gate = halves(self.both(x))  # Paddle would make pieces of two
        return value * gate.sigmoid()
