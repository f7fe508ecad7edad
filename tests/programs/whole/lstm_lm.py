"""A word-level LSTM language model, trained by truncated backpropagation through time."""

import math

import torch
import torch.nn as nn
import torch.nn.functional as F

SIZE = 6
BPTT = 2 * SIZE
VOCAB = 60


class RNNModel(nn.Module):
    """An embedding, a stack of LSTM layers and a linear decoder."""

    def __init__(self, vocab, embed, hidden, layers):
        super().__init__()
        self.hidden_size = hidden
        self.num_layers = layers
        self.drop = nn.Dropout(0.2)
        self.encoder = nn.Embedding(vocab, embed)
        self.rnn = nn.LSTM(embed, hidden, layers)
        self.decoder = nn.Linear(hidden, vocab)
        nn.init.uniform_(self.encoder.weight, -0.1, 0.1)
        nn.init.uniform_(self.decoder.weight, -0.1, 0.1)
        nn.init.zeros_(self.decoder.bias)

    def forward(self, words, hidden):
        output, hidden = self.rnn(self.drop(self.encoder(words)), hidden)
        logits = self.decoder(self.drop(output)).view(-1, VOCAB)
        return F.log_softmax(logits, dim=1), hidden

    def init_hidden(self, batch_size):
        weight = next(self.parameters())
        shape = (self.num_layers, batch_size, self.hidden_size)
        return weight.new_zeros(shape), weight.new_zeros(shape)


def detach(hidden):
    """Cut the state loose from the batches that produced it."""
    if isinstance(hidden, torch.Tensor):
        return hidden.detach()
    return tuple(detach(h) for h in hidden)


def batchify(stream, batch_size):
    """Lay the stream out in columns, dropping what does not fit."""
    rows = stream.size(0) // batch_size
    return stream.narrow(0, 0, rows * batch_size).view(batch_size, -1).t().contiguous()


def batches(source):
    for i in range(0, source.size(0) - 1, BPTT):
        length = min(BPTT, len(source) - 1 - i)
        yield source[i : i + length], source[i + 1 : i + 1 + length].view(-1)


def evaluate(model, criterion, source):
    model.eval()
    total = 0.0
    hidden = model.init_hidden(SIZE)
    with torch.no_grad():
        for words, targets in batches(source):
            output, hidden = model(words, hidden)
            total += len(words) * criterion(output, targets).item()
    return total / (len(source) - 1)


def main():
    torch.manual_seed(0)
    train_data = batchify(torch.randint(VOCAB, (5 * BPTT * SIZE + 3,)), SIZE)
    valid_data = batchify(torch.randint(VOCAB, (2 * BPTT * SIZE + 3,)), SIZE)
    model = RNNModel(VOCAB, 24, 32, 2)
    criterion = nn.NLLLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=2.0)

    model.train()
    hidden = model.init_hidden(SIZE)
    for step, (words, targets) in enumerate(batches(train_data)):
        model.zero_grad()
        output, hidden = model(words, detach(hidden))
        loss = criterion(output, targets)
        loss.backward()
        # recurrent gradients can explode
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")

    valid_loss = evaluate(model, criterion, valid_data)
    print(f"valid loss {valid_loss:.4f}, perplexity {math.exp(valid_loss):.2f}")


if __name__ == "__main__":
    main()
