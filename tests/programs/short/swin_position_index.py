import torch

height, width = 3, 3
coords = torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij"))
flat = coords.flatten(1)
relative = (flat[:, :, None] - flat[:, None, :]).permute(1, 2, 0).contiguous()
rows, columns = relative[:, :, 0], relative[:, :, 1]
rows += height - 1  # culprit
columns += width - 1
rows *= 2 * width - 1
relative.sum(-1)
