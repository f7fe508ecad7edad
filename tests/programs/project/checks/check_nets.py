import torch
from nets import Gate


def test_a_gate_keeps_the_width():
    assert Gate(6)(torch.randn(2, 6)).shape == (2, 6)
