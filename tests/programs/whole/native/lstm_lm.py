"""A word-level LSTM language model, trained by truncated backpropagation through time."""

import math

import paddle
import paddle.nn as nn
import paddle.nn.functional as F

SIZE = 6
BPTT = 2 * SIZE
VOCAB = 60


class RNNModel(nn.Layer):
    """An embedding, a stack of LSTM layers and a linear decoder."""

    def __init__(self, vocab, embed, hidden, layers):
        super().__init__()
        self.hidden_size = hidden
        self.num_layers = layers
        self.drop = nn.Dropout(0.2)
        uniform = nn.initializer.Uniform(-0.1, 0.1)
        self.encoder = nn.Embedding(vocab, embed, weight_attr=paddle.ParamAttr(initializer=uniform))
        self.rnn = nn.LSTM(embed, hidden, num_layers=layers, time_major=True)
        self.decoder = nn.Linear(hidden, vocab, weight_attr=paddle.ParamAttr(initializer=uniform))

    def forward(self, words, hidden):
        output, hidden = self.rnn(self.drop(self.encoder(words)), hidden)
        logits = self.decoder(self.drop(output)).reshape([-1, VOCAB])
        return F.log_softmax(logits, axis=1), hidden

    def init_hidden(self, batch_size):
        shape = (self.num_layers, batch_size, self.hidden_size)
        return paddle.zeros(shape), paddle.zeros(shape)


def detach(hidden):
    """Cut the state loose from the batches that produced it."""
    if isinstance(hidden, paddle.Tensor):
        return hidden.detach()
    return tuple(detach(h) for h in hidden)


def batchify(stream, batch_size):
    """Lay the stream out in columns, dropping what does not fit."""
    rows = stream.shape[0] // batch_size
    return stream[: rows * batch_size].reshape([batch_size, -1]).t()


def batches(source):
    for i in range(0, source.shape[0] - 1, BPTT):
        length = min(BPTT, len(source) - 1 - i)
        yield source[i : i + length], source[i + 1 : i + 1 + length].flatten()


def evaluate(model, criterion, source):
    model.eval()
    total = 0.0
    hidden = model.init_hidden(SIZE)
    with paddle.no_grad():
        for words, targets in batches(source):
            output, hidden = model(words, hidden)
            total += len(words) * criterion(output, targets).item()
    return total / (len(source) - 1)


def main():
    paddle.seed(0)
    train_data = batchify(paddle.randint(0, VOCAB, [5 * BPTT * SIZE + 3]), SIZE)
    valid_data = batchify(paddle.randint(0, VOCAB, [2 * BPTT * SIZE + 3]), SIZE)
    model = RNNModel(VOCAB, 24, 32, 2)
    criterion = nn.NLLLoss()
    clip = nn.ClipGradByGlobalNorm(0.1)  # recurrent gradients can explode
    optimizer = paddle.optimizer.SGD(
        learning_rate=2.0, parameters=model.parameters(), grad_clip=clip
    )

    model.train()
    hidden = model.init_hidden(SIZE)
    for step, (words, targets) in enumerate(batches(train_data)):
        optimizer.clear_grad()
        output, hidden = model(words, detach(hidden))
        loss = criterion(output, targets)
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")

    valid_loss = evaluate(model, criterion, valid_data)
    print(f"valid loss {valid_loss:.4f}, perplexity {math.exp(valid_loss):.2f}")


if __name__ == "__main__":
    main()
