"""Semi-supervised node classification with graph attention on dense adjacency matrices."""

import torch
import torch.nn as nn
import torch.nn.functional as F

SIZE = 4
NODES = 5 * SIZE
FEATURES = 12
CLASSES = 3


class GraphAttention(nn.Module):
    """One head: every node takes a weighted average of its neighbours."""

    def __init__(self, in_features, out_features, alpha=0.2):
        super().__init__()
        self.out_features = out_features
        self.W = nn.Parameter(torch.empty(size=(in_features, out_features)))
        self.a = nn.Parameter(torch.empty(size=(2 * out_features, 1)))
        self.leaky_relu = nn.LeakyReLU(alpha)
        self.reset_parameters()

    def reset_parameters(self):
        gain = nn.init.calculate_gain("relu")
        nn.init.xavier_uniform_(self.W.data, gain=gain)
        nn.init.xavier_uniform_(self.a.data, gain=gain)

    def forward(self, x, adj):
        h = torch.matmul(x, self.W)
        source = h @ self.a[: self.out_features]
        target = h @ self.a[self.out_features :]
        scores = self.leaky_relu(source + target.transpose(1, 2))
        # pairs without an edge get no weight
        scores = torch.where(adj > 0, scores, -1e9 * torch.ones_like(scores))
        return torch.bmm(F.softmax(scores, dim=-1), h)


class GAT(nn.Module):
    def __init__(self, hidden, heads, dropout):
        super().__init__()
        self.dropout = dropout
        self.heads = [GraphAttention(FEATURES, hidden) for _ in range(heads)]
        for i, head in enumerate(self.heads):
            self.add_module(f"head_{i}", head)
        self.out = GraphAttention(hidden * heads, CLASSES)

    def forward(self, x, adj):
        x = F.dropout(x, self.dropout, training=self.training)
        x = torch.cat([F.elu(head(x, adj)) for head in self.heads], dim=-1)
        x = F.dropout(x, self.dropout, training=self.training)
        return F.log_softmax(self.out(x, adj), dim=-1)


def make_graphs():
    """A batch of graphs whose edges mostly join nodes of the same class."""
    labels = torch.randint(0, CLASSES, (SIZE, NODES))
    features = torch.randn(CLASSES, FEATURES)[labels] + torch.randn(SIZE, NODES, FEATURES)
    same = labels.unsqueeze(1) == labels.unsqueeze(2)
    edges = torch.rand(SIZE, NODES, NODES) < 0.03 + 0.25 * same.float()
    adj = (edges | edges.transpose(1, 2)).float() + torch.eye(NODES)
    train_mask = torch.zeros(SIZE, NODES, dtype=torch.bool)
    train_mask[:, : NODES // 2] = True
    return features, adj, labels, train_mask


def accuracy(output, labels):
    predictions = output.max(1)[1].type_as(labels)
    return predictions.eq(labels).double().sum() / len(labels)


def main():
    torch.manual_seed(0)
    features, adj, labels, train_mask = make_graphs()
    model = GAT(hidden=8, heads=3, dropout=0.3)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    for epoch in range(5):
        model.train()
        optimizer.zero_grad()
        loss = F.nll_loss(model(features, adj)[train_mask], labels[train_mask])
        loss.backward()
        optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")

    model.eval()
    with torch.no_grad():
        output = model(features, adj)[~train_mask]
    print(f"test loss {F.nll_loss(output, labels[~train_mask]).item():.4f}")
    print(f"test accuracy {accuracy(output, labels[~train_mask]).item():.4f}")


if __name__ == "__main__":
    main()
