"""torch models, and right Paddle ports of them, for the tests and the benchmark to break."""

import paddle
import paddle.nn.functional as PF
import torch
from paddle import nn as pnn
from torch import nn


class Block(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.downsample = None
        if stride != 1:
            narrow = nn.Conv2d(inputs, width, 1, stride, bias=False)
            self.downsample = nn.Sequential(narrow, nn.BatchNorm2d(width))

    def forward(self, x):
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        y += self.downsample(x) if self.downsample else x
        return self.relu(y)


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        for at, width in enumerate((64, 128, 256, 512), 1):
            first = Block(max(width // 2, 64), width, min(at, 2))
            self.add_module(f"layer{at}", nn.Sequential(first, Block(width, width, 1)))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


def evaluating(*models):
    for model in models:
        model.eval()
    return models


def resnets():
    torch.manual_seed(0)
    return *evaluating(ResNet18(), paddle.vision.models.resnet18()), torch.randn(2, 3, 64, 64)


class Encoder(nn.Module):
    """Time first inside, as is torch's default. The port is batch first throughout."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 32)
        layer = nn.TransformerEncoderLayer(32, 4, 64, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
        self.head = nn.Linear(32, 32)
        for weight in self.parameters():
            nn.init.normal_(weight, std=0.3)

    def forward(self, ids, padding=None):
        x = self.encoder(self.embed(ids).transpose(0, 1), src_key_padding_mask=padding)
        x = x.transpose(0, 1)
        return {"logits": self.head(x), "pooled": (x.mean(1), x[:, 0])}


class EncoderPort(pnn.Layer):
    def __init__(self, **settings):
        super().__init__()
        self.embed = pnn.Embedding(50, 32)
        settings = {"nhead": 4, "activation": "gelu", **settings}
        layer = pnn.TransformerEncoderLayer(32, dim_feedforward=64, **settings)
        self.encoder = pnn.TransformerEncoder(layer, 3)
        self.head = pnn.Linear(32, 32)

    def forward(self, ids, padding=None):
        x = self.encoder(self.embed(ids), None if padding is None else ~padding[:, None, None])
        return {"logits": self.head(x), "pooled": (x.mean(1), x[:, 0])}


def encoders(**settings):
    torch.manual_seed(0)
    return *evaluating(Encoder(), EncoderPort(**settings)), torch.randint(0, 50, (3, 7))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 8)
        self.lstm = nn.LSTM(8, 16, 2, batch_first=True, bidirectional=True)
        self.out = nn.Linear(32, 5)

    def forward(self, ids):
        x, state = self.lstm(self.embed(ids))
        return self.out(x), state


class TaggerPort(pnn.Layer):
    """Its layers have other names."""

    def __init__(self, **settings):
        super().__init__()
        self.words = pnn.Embedding(20, 8)
        self.rnn = pnn.LSTM(8, 16, 2, direction="bidirect", **settings)
        self.tags = pnn.Linear(32, 5)

    def forward(self, ids):
        x, state = self.rnn(self.words(ids))
        return self.tags(x), state


def taggers(**settings):
    torch.manual_seed(0)
    return *evaluating(Tagger(), TaggerPort(**settings)), torch.randint(0, 20, (4, 4))


def small_models(ours, theirs=None):
    """Two small models whose forward is `ours` and `theirs`, each given the model, x and its F."""

    def kind(base, layers, forward, F):
        class Model(base):
            def __init__(self):
                super().__init__()
                self.a, self.b, self.c = (layers.Linear(4, 4) for _ in range(3))

            def forward(self, x):
                return forward(self, x, F)

        return Model()

    torch.manual_seed(0)
    models = kind(nn.Module, nn, ours, nn.functional), kind(pnn.Layer, pnn, theirs or ours, PF)
    return *evaluating(*models), torch.randn(4, 4)


def chain(m, x, F):
    return m.c(F.relu(m.b(m.a(x))))


def optimizers(ours, theirs, **settings):
    return (
        torch.optim.AdamW(ours.parameters(), 0.01),
        paddle.optimizer.AdamW(0.01, parameters=theirs.parameters(), **settings),
    )
