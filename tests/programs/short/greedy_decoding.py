import torch
from torch import nn

vocabulary, width, context = 12, 8, 4
embed = nn.Embedding(vocabulary, width)
head = nn.Linear(width, vocabulary)
tokens = torch.tensor([[1, 5]])
for _step in range(12):
    recent = tokens[:, -context:]
    newest = recent.narrow(1, recent.shape[1] - 1, 1)  # culprit
    state = embed(recent).mean(1) + embed(newest)[:, 0]
    logits = head(state.tanh())
    best = logits.argmax(-1, keepdim=True)
    tokens = torch.cat([tokens, best], dim=1)
tokens
