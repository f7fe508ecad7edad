"""A variational autoencoder for small binary images."""

import torch
from torch import nn, optim
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

SIZE = 8
PIXELS = SIZE * SIZE
LATENT = 6


class Encoder(nn.Module):
    """Map an image to the mean and log variance of its code."""

    def __init__(self, hidden):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(PIXELS, hidden), nn.ReLU())
        self.fc_mu = nn.Linear(hidden, LATENT)
        self.fc_logvar = nn.Linear(hidden, LATENT)

    def forward(self, x):
        h = self.body(x)
        return self.fc_mu(h), self.fc_logvar(h).clamp(min=-8.0, max=8.0)


class VAE(nn.Module):
    def __init__(self, hidden=48):
        super().__init__()
        self.encoder = Encoder(hidden)
        self.fc1 = nn.Linear(LATENT, hidden)
        self.fc2 = nn.Linear(hidden, PIXELS)

    def reparameterise(self, mu, std):
        """Draw a code in a way that lets gradients reach mu and std."""
        if not self.training:
            return mu
        return mu + std * torch.randn_like(std)

    def decode(self, z):
        return torch.sigmoid(self.fc2(F.relu(self.fc1(z)))).view(-1, 1, SIZE, SIZE)

    def forward(self, x):
        mu, logvar = self.encoder(x)
        std = logvar.mul(0.5).exp()
        return self.decode(self.reparameterise(mu, std)), Normal(mu, std)


def elbo_terms(recon, x, posterior):
    """Reconstruction error and distance from the prior, both per image."""
    prior = Normal(torch.zeros_like(posterior.loc), torch.ones_like(posterior.scale))
    bce = F.binary_cross_entropy(recon, x, reduction="sum") / x.size(0)
    return bce, kl_divergence(posterior, prior).sum(-1).mean()


def make_batch():
    # pixels are more often lit towards the right
    brightness = torch.linspace(0.1, 0.9, SIZE)
    return (torch.rand(2 * SIZE, 1, SIZE, SIZE) < brightness).float()


@torch.no_grad()
def evaluate(model):
    model.eval()
    x = make_batch()
    recon, posterior = model(x)
    bce, kl = elbo_terms(recon, x, posterior)
    log_q = posterior.log_prob(posterior.rsample()).sum(dim=1).mean()
    print(f"test loss {(bce + kl).item():.4f}, log q(z|x) {log_q.item():.4f}")


def main():
    torch.manual_seed(0)
    model = VAE()
    optimizer = optim.Adam(model.parameters(), lr=5e-3)

    model.train()
    for step in range(1, 6):
        x = make_batch()
        optimizer.zero_grad()
        recon, posterior = model(x)
        bce, kl = elbo_terms(recon, x, posterior)
        loss = bce + min(1.0, step / 4) * kl  # the KL term is phased in
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f} (kl {kl.item():.4f})")

    evaluate(model)
    with torch.no_grad():
        samples = model.decode(torch.randn(4, LATENT))
    print(f"mean brightness of samples {samples.mean().item():.4f}")


if __name__ == "__main__":
    main()
