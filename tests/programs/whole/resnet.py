"""Train a small ResNet, write a checkpoint, resume from it and evaluate."""

import torch
import torch.nn as nn
import torch.nn.functional as F

SIZE = 4
SIDE = 3 * SIZE + 4
CLASSES = 10


class BasicBlock(nn.Module):
    def __init__(self, c_in, c_out, stride=1):
        super().__init__()
        self.conv1 = nn.Conv2d(c_in, c_out, 3, stride=stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(c_out)
        self.conv2 = nn.Conv2d(c_out, c_out, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(c_out)
        self.downsample = None
        if stride != 1 or c_in != c_out:
            self.downsample = nn.Sequential(
                nn.Conv2d(c_in, c_out, 1, stride=stride, bias=False), nn.BatchNorm2d(c_out)
            )

    def forward(self, x):
        out = F.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out += x if self.downsample is None else self.downsample(x)
        return F.relu(out)


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True)
        )
        self.layers = nn.Sequential(BasicBlock(8, 8), BasicBlock(8, 16, 2), BasicBlock(16, 32, 2))
        self.pool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(32, CLASSES)
        for m in self.modules():
            if isinstance(m, nn.Conv2d):
                nn.init.kaiming_normal_(m.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x):
        x = self.pool(self.layers(self.stem(x)))
        return self.fc(torch.flatten(x, 1))


def build():
    model = ResNet()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=5e-4)
    return model, optimizer


def train(model, optimizer, images, labels, epochs):
    model.train()
    for epoch in epochs:
        loss = F.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")


def evaluate(model, images, labels):
    model.eval()
    with torch.no_grad():
        output = model(images)
        _, best = output.topk(3, 1, True, True)
        hits = best.eq(labels.view(-1, 1).expand_as(best)).float()
        loss = F.cross_entropy(output, labels)
    top1, top3 = hits[:, 0].mean().item(), hits.sum(1).mean().item()
    print(f"eval loss {loss.item():.4f}, top-1 {top1:.3f}, top-3 {top3:.3f}")


def main():
    torch.manual_seed(0)
    images = torch.randn(2 * SIZE, 3, SIDE, SIDE)
    labels = torch.randint(0, CLASSES, (2 * SIZE,))
    model, optimizer = build()
    train(model, optimizer, images, labels, range(3))
    state = {"epoch": 3, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
    torch.save(state, "checkpoint.pt")

    # start afresh, as a new process would
    model, optimizer = build()
    checkpoint = torch.load("checkpoint.pt", map_location="cpu")
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    print("resuming from epoch", checkpoint["epoch"])
    train(model, optimizer, images, labels, range(checkpoint["epoch"], 5))
    evaluate(model, images, labels)


if __name__ == "__main__":
    main()
