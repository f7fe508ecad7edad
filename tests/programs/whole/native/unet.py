"""Segment the bright patches of noisy images with a small U-Net."""

import paddle
import paddle.nn as nn
import paddle.nn.functional as F

SIZE = 4
SIDE = 3 * SIZE + 6


class DoubleConv(nn.Layer):
    """Two rounds of convolution, batch norm and ReLU."""

    def __init__(self, c_in, c_out):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2D(c_in, c_out, kernel_size=3, padding=1, bias_attr=False),
            nn.BatchNorm2D(c_out),
            nn.ReLU(),
            nn.Conv2D(c_out, c_out, kernel_size=3, padding=1, bias_attr=False),
            nn.BatchNorm2D(c_out),
            nn.ReLU(),
        )

    def forward(self, x):
        return self.layers(x)


class Down(nn.Layer):
    def __init__(self, c_in, c_out):
        super().__init__()
        self.layers = nn.Sequential(nn.MaxPool2D(2), DoubleConv(c_in, c_out))

    def forward(self, x):
        return self.layers(x)


class Up(nn.Layer):
    def __init__(self, c_in, c_out):
        super().__init__()
        self.up = nn.Conv2DTranspose(c_in, c_in // 2, kernel_size=2, stride=2)
        self.conv = DoubleConv(c_in, c_out)

    def forward(self, x, skip):
        x = self.up(x)
        # pooling drops a row and a column from odd sides
        dy = skip.shape[2] - x.shape[2]
        dx = skip.shape[3] - x.shape[3]
        x = F.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])
        return self.conv(paddle.concat([skip, x], axis=1))


class UNet(nn.Layer):
    def __init__(self, n_channels, n_classes):
        super().__init__()
        self.stem = DoubleConv(n_channels, 8)
        self.down1 = Down(8, 16)
        self.down2 = Down(16, 32)
        self.up1 = Up(32, 16)
        self.up2 = Up(16, 8)
        self.head = nn.Conv2D(8, n_classes, kernel_size=1)

    def forward(self, x):
        x1 = self.stem(x)
        x2 = self.down1(x1)
        x = self.up1(self.down2(x2), x2)
        return self.head(self.up2(x, x1))


def dice_score(probs, masks, eps=1e-6):
    """Mean overlap over images and classes; 1 is a perfect match."""
    target = F.one_hot(masks, probs.shape[1]).transpose([0, 3, 1, 2])
    overlap = 2 * (probs * target).sum(axis=(-1, -2))
    total = probs.sum(axis=(-1, -2)) + target.sum(axis=(-1, -2))
    return ((overlap + eps) / (total + eps)).mean()


def make_batch():
    images = paddle.randn([SIZE, 3, SIDE, SIDE])
    return images, (images.mean(axis=1) > 0).astype("int64")


def main():
    paddle.seed(0)
    model = UNet(3, 2)
    optimizer = paddle.optimizer.RMSProp(
        learning_rate=1e-3, rho=0.99, momentum=0.9, parameters=model.parameters()
    )
    criterion = nn.CrossEntropyLoss(axis=1)

    model.train()
    for step in range(4):
        images, masks = make_batch()
        logits = model(images)
        loss = criterion(logits, masks.unsqueeze(1))
        loss += 1 - dice_score(F.softmax(logits, axis=1), masks)
        optimizer.clear_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")

    model.eval()
    with paddle.no_grad():
        images, masks = make_batch()
        score = dice_score(F.softmax(model(images), axis=1), masks)
    print(f"validation dice {score.item():.4f}")


if __name__ == "__main__":
    main()
