import torch


def top_p(logits, p):
    ordered, order = torch.sort(logits, -1, True)  # culprit
    mass = ordered.softmax(-1).cumsum(-1)
    drop = mass - ordered.softmax(-1) > p
    ordered = ordered.masked_fill(drop, float("-inf"))
    return torch.zeros_like(logits).scatter(-1, order, ordered).softmax(-1)


probabilities = top_p(torch.randn(2, 10) * 2, 0.8)
draw = torch.rand(2, 1)
tokens = (probabilities.cumsum(-1) < draw).sum(-1)
probabilities, tokens
