from .layers import *


class Tagger(nn.Module):
    def __init__(self, width=8, classes=3):
        super().__init__()
        self.words = nn.Embedding(20, width)
        self.norm = nn.BatchNorm1d(width)
        self.memory = nn.GRU(width, width, 2, batch_first=True, dropout=0.2)
        self.gate, self.head = Gate(width), nn.Linear(width, classes)

    def forward(self, words):
        x = self.norm(self.words(words).transpose(1, 2)).transpose(1, 2)
        if not torch.jit.is_scripting():
            x = F.dropout(x, 0.1, self.training)
        return self.head(self.gate(self.memory(x)[0][:, -1]))
