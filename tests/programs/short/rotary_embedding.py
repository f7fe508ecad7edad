import torch


def rotate_pairs(x):
    pairs = torch.stack(x.split(2, -1), -2)  # culprit
    turned = torch.stack((-pairs[..., 1], pairs[..., 0]), -1)
    return turned.flatten(-2)


def rotary(x):
    length, size = x.shape[-2], x.shape[-1]
    inverse = 1.0 / 10000 ** (torch.arange(0, size, 2).float() / size)
    angles = torch.outer(torch.arange(length).float(), inverse).repeat_interleave(2, dim=-1)
    return x * angles.cos() + rotate_pairs(x) * angles.sin()


q = torch.randn(2, 6, 8)
rotary(q)
