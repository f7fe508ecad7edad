"""Segment the bright patches of noisy images with a small U-Net."""

import torch
import torch.nn as nn
import torch.nn.functional as F
from parts import DoubleConv, Down, Up

SIZE = 4
SIDE = 3 * SIZE + 6


class UNet(nn.Module):
    def __init__(self, n_channels, n_classes):
        super().__init__()
        self.stem = DoubleConv(n_channels, 8)
        self.down1 = Down(8, 16)
        self.down2 = Down(16, 32)
        self.up1 = Up(32, 16)
        self.up2 = Up(16, 8)
        self.head = nn.Conv2d(8, n_classes, kernel_size=1)

    def forward(self, x):
        x1 = self.stem(x)
        x2 = self.down1(x1)
        x = self.up1(self.down2(x2), x2)
        return self.head(self.up2(x, x1))


def dice_score(probs, masks, eps=1e-6):
    """Mean overlap over images and classes; 1 is a perfect match."""
    target = F.one_hot(masks, probs.size(1)).permute(0, 3, 1, 2).float()
    overlap = 2 * (probs * target).sum(dim=(-1, -2))
    total = probs.sum(dim=(-1, -2)) + target.sum(dim=(-1, -2))
    return ((overlap + eps) / (total + eps)).mean()


def make_batch():
    images = torch.randn(SIZE, 3, SIDE, SIDE)
    return images, (images.mean(dim=1) > 0).long()


def main():
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = UNet(3, 2).to(device)
    optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-3, momentum=0.9)
    criterion = nn.CrossEntropyLoss()

    model.train()
    for step in range(4):
        images, masks = (t.to(device) for t in make_batch())
        logits = model(images)
        loss = criterion(logits, masks)
        loss += 1 - dice_score(F.softmax(logits, dim=1), masks)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")

    model.eval()
    with torch.inference_mode():
        images, masks = (t.to(device) for t in make_batch())
        score = dice_score(model(images).softmax(dim=1), masks)
    print(f"validation dice {score.item():.4f}")


if __name__ == "__main__":
    main()
