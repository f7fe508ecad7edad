"""Next-token prediction with nn.TransformerEncoder under a causal mask."""

import math

import torch
from torch import Tensor, nn

SIZE = 5
SEQ_LEN = 2 * SIZE + 2
VOCAB = 40

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class PositionalEncoding(nn.Module):
    """Add fixed sines and cosines to a [length, batch, features] input."""

    def __init__(self, d_model: int, dropout: float = 0.1, max_len: int = 256):
        super().__init__()
        self.dropout = nn.Dropout(p=dropout)
        steps = torch.arange(max_len).unsqueeze(1)
        rates = torch.exp(torch.arange(0, d_model, 2) * (-math.log(10000.0) / d_model))
        table = torch.zeros(max_len, 1, d_model)
        table[:, 0, 0::2] = torch.sin(steps * rates)
        table[:, 0, 1::2] = torch.cos(steps * rates)
        self.register_buffer("table", table)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(x + self.table[: x.size(0)])


class TransformerLM(nn.Module):
    def __init__(self, vocab: int, d_model: int, nhead: int, d_hidden: int, layers: int):
        super().__init__()
        self.d_model = d_model
        self.embedding = nn.Embedding(vocab, d_model)
        self.positions = PositionalEncoding(d_model)
        layer = nn.TransformerEncoderLayer(d_model, nhead, d_hidden, dropout=0.0)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.decoder = nn.Linear(d_model, vocab)
        self.init_weights()

    def init_weights(self) -> None:
        self.embedding.weight.data.uniform_(-0.1, 0.1)
        self.decoder.weight.data.uniform_(-0.1, 0.1)
        self.decoder.bias.data.zero_()

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.positions(self.embedding(tokens) * math.sqrt(self.d_model))
        mask = causal_mask(len(tokens)).to(tokens.device)
        return self.decoder(self.encoder(x, mask))


def causal_mask(length: int) -> Tensor:
    """Minus infinity above the diagonal, zero elsewhere."""
    return torch.triu(torch.full((length, length), float("-inf")), diagonal=1)


def get_batch() -> tuple[Tensor, Tensor]:
    # each column counts upwards from a random token
    start = torch.randint(0, VOCAB, (1, SIZE))
    text = ((start + torch.arange(SEQ_LEN + 1)[:, None]) % VOCAB).to(device)
    return text[:-1], text[1:].reshape(-1)


def main():
    torch.manual_seed(0)
    model = TransformerLM(VOCAB, d_model=32, nhead=2, d_hidden=48, layers=2).to(device)
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.8)

    for epoch in range(1, 4):
        model.train()
        for _ in range(2):
            tokens, targets = get_batch()
            loss = criterion(model(tokens).view(-1, VOCAB), targets)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            print(f"epoch {epoch} | lr {scheduler.get_last_lr()[0]:.3f} | loss {loss.item():.4f}")
        scheduler.step()

    model.eval()
    with torch.no_grad():
        tokens, targets = get_batch()
        test_loss = criterion(model(tokens).view(-1, VOCAB), targets).item()
    print(f"test loss {test_loss:.4f} | perplexity {math.exp(test_loss):.2f}")


if __name__ == "__main__":
    main()
