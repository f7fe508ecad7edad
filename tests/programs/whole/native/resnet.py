"""Train a small ResNet, write a checkpoint, resume from it and evaluate."""

import paddle
import paddle.nn as nn
import paddle.nn.functional as F

SIZE = 4
SIDE = 3 * SIZE + 4
CLASSES = 10


class BasicBlock(nn.Layer):
    def __init__(self, c_in, c_out, stride=1):
        super().__init__()
        self.conv1 = nn.Conv2D(c_in, c_out, 3, stride=stride, padding=1, bias_attr=False)
        self.bn1 = nn.BatchNorm2D(c_out)
        self.conv2 = nn.Conv2D(c_out, c_out, 3, padding=1, bias_attr=False)
        self.bn2 = nn.BatchNorm2D(c_out)
        self.downsample = None
        if stride != 1 or c_in != c_out:
            self.downsample = nn.Sequential(
                nn.Conv2D(c_in, c_out, 1, stride=stride, bias_attr=False), nn.BatchNorm2D(c_out)
            )

    def forward(self, x):
        out = F.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out += x if self.downsample is None else self.downsample(x)
        return F.relu(out)


class ResNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2D(3, 8, 3, padding=1, bias_attr=False), nn.BatchNorm2D(8), nn.ReLU()
        )
        self.layers = nn.Sequential(BasicBlock(8, 8), BasicBlock(8, 16, 2), BasicBlock(16, 32, 2))
        self.pool = nn.AdaptiveAvgPool2D((1, 1))
        self.fc = nn.Linear(32, CLASSES)
        for m in self.sublayers():
            if isinstance(m, nn.Conv2D):
                fan_out = m.weight.shape[0] * m.weight.shape[2] * m.weight.shape[3]
                nn.initializer.Normal(0.0, (2 / fan_out) ** 0.5)(m.weight)

    def forward(self, x):
        x = self.pool(self.layers(self.stem(x)))
        return self.fc(paddle.flatten(x, 1))


def build():
    model = ResNet()
    optimizer = paddle.optimizer.Momentum(
        parameters=model.parameters(), learning_rate=0.05, momentum=0.9, weight_decay=5e-4
    )
    return model, optimizer


def train(model, optimizer, images, labels, epochs):
    model.train()
    for epoch in epochs:
        loss = F.cross_entropy(model(images), labels)
        optimizer.clear_grad()
        loss.backward()
        optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")


def evaluate(model, images, labels):
    model.eval()
    with paddle.no_grad():
        output = model(images)
        _, best = paddle.topk(output, k=3, axis=1)
        hits = (best == labels.unsqueeze(1)).astype("float32")
        loss = F.cross_entropy(output, labels)
    top1, top3 = hits[:, 0].mean().item(), hits.sum(1).mean().item()
    print(f"eval loss {loss.item():.4f}, top-1 {top1:.3f}, top-3 {top3:.3f}")


def main():
    paddle.seed(0)
    images = paddle.randn([2 * SIZE, 3, SIDE, SIDE])
    labels = paddle.randint(0, CLASSES, [2 * SIZE])
    # optimiser state is keyed by generated names, so both runs must count from zero
    with paddle.utils.unique_name.guard():
        model, optimizer = build()
        train(model, optimizer, images, labels, range(3))
        state = {"epoch": 3, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
        paddle.save(state, "checkpoint.pdparams")

    with paddle.utils.unique_name.guard():
        # start afresh, as a new process would
        model, optimizer = build()
        checkpoint = paddle.load("checkpoint.pdparams")
        model.set_state_dict(checkpoint["model"])
        optimizer.set_state_dict(checkpoint["optimizer"])
        print("resuming from epoch", checkpoint["epoch"])
        train(model, optimizer, images, labels, range(checkpoint["epoch"], 5))
    evaluate(model, images, labels)


if __name__ == "__main__":
    main()
