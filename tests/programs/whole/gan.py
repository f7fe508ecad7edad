"""A small deep convolutional GAN."""

import torch
import torch.nn as nn
import torch.optim as optim

SIZE = 4
SIDE = 4 * SIZE
LATENT = 16
WIDTH = 8


def weights_init(m):
    """Small normal weights for convolutions, and scales near one for batch norm."""
    name = m.__class__.__name__
    if "Conv" in name:
        nn.init.normal_(m.weight.data, 0.0, 0.02)
    elif "BatchNorm" in name:
        nn.init.normal_(m.weight.data, 1.0, 0.02)
        nn.init.constant_(m.bias.data, 0)


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.main = nn.Sequential(
            # 1 x 1 to SIZE x SIZE, then doubled twice
            nn.ConvTranspose2d(LATENT, WIDTH * 2, SIZE, 1, 0, bias=False),
            nn.BatchNorm2d(WIDTH * 2),
            nn.ReLU(True),
            nn.ConvTranspose2d(WIDTH * 2, WIDTH, 4, 2, 1, bias=False),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(True),
            nn.ConvTranspose2d(WIDTH, 3, 4, 2, 1, bias=False),
            nn.Tanh(),
        )

    def forward(self, z):
        return self.main(z)


class Discriminator(nn.Module):
    def __init__(self):
        super().__init__()
        self.main = nn.Sequential(
            nn.Conv2d(3, WIDTH, 4, 2, 1, bias=False),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(WIDTH, WIDTH * 2, 4, 2, 1, bias=False),
            nn.BatchNorm2d(WIDTH * 2),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(WIDTH * 2, 1, SIZE, 1, 0, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, images):
        return self.main(images).view(-1)


def main():
    torch.manual_seed(0)
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    netG = Generator().to(device)
    netD = Discriminator().to(device)
    netG.apply(weights_init)
    netD.apply(weights_init)
    criterion = nn.BCELoss()
    optimizerD = optim.Adam(netD.parameters(), lr=2e-4, betas=(0.5, 0.999))
    optimizerG = optim.Adam(netG.parameters(), lr=2e-4, betas=(0.5, 0.999))
    batch_size = 2 * SIZE
    fixed_noise = torch.randn(4, LATENT, 1, 1, device=device)

    for step in range(3):
        # the discriminator sees a real batch, then a fake one
        netD.zero_grad()
        real = torch.rand(batch_size, 3, SIDE, SIDE, device=device) * 2 - 1
        label = torch.full((batch_size,), 1.0, dtype=real.dtype, device=device)
        loss_real = criterion(netD(real), label)
        loss_real.backward()
        fake = netG(torch.randn(batch_size, LATENT, 1, 1, device=device))
        label.fill_(0.0)
        loss_fake = criterion(netD(fake.detach()), label)
        loss_fake.backward()
        optimizerD.step()

        # the generator wants its images taken for real
        netG.zero_grad()
        label.fill_(1.0)
        lossG = criterion(netD(fake), label)
        lossG.backward()
        optimizerG.step()
        lossD = loss_real + loss_fake
        print(f"[{step}] loss_D {lossD.item():.4f} loss_G {lossG.item():.4f}")

    with torch.no_grad():
        samples = netG(fixed_noise).cpu()
    print(f"samples {tuple(samples.shape)}: mean {samples.mean():.4f} std {samples.std():.4f}")


if __name__ == "__main__":
    main()
