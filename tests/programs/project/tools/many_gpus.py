import torch
import torch.distributed as dist
import torch_scatter


def gathered(x, groups):
    dist.all_reduce(x)
    return torch_scatter.scatter_add(torch.nn.MaxPool2d(2)(x), groups)
