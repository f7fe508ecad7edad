"""A vision transformer, with einops doing the reshaping."""

import torch
from einops import rearrange, repeat
from einops.layers.torch import Rearrange
from torch import nn

SIZE = 4
PATCH = 4


class FeedForward(nn.Module):
    def __init__(self, dim, hidden, dropout):
        super().__init__()
        self.net = nn.Sequential(
            nn.LayerNorm(dim),
            nn.Linear(dim, hidden),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, dim),
        )

    def forward(self, x):
        return self.net(x)


class Attention(nn.Module):
    def __init__(self, dim, heads, dim_head=8):
        super().__init__()
        self.heads = heads
        self.scale = dim_head**-0.5
        self.norm = nn.LayerNorm(dim)
        self.to_qkv = nn.Linear(dim, 3 * heads * dim_head, bias=False)
        self.attend = nn.Softmax(dim=-1)
        self.to_out = nn.Linear(heads * dim_head, dim)

    def forward(self, x):
        qkv = self.to_qkv(self.norm(x)).chunk(3, dim=-1)
        q, k, v = (rearrange(t, "b n (h d) -> b h n d", h=self.heads) for t in qkv)
        weights = self.attend(torch.einsum("bhid,bhjd->bhij", q, k) * self.scale)
        out = torch.matmul(weights, v)
        return self.to_out(rearrange(out, "b h n d -> b n (h d)"))


class ViT(nn.Module):
    """Cut the image into patches and classify it from a learned class token."""

    def __init__(self, *, image_size, num_classes, dim, depth, heads, dropout=0.1):
        super().__init__()
        assert image_size % PATCH == 0, "the patches must tile the image"
        num_patches = (image_size // PATCH) ** 2
        self.embed = nn.Sequential(
            Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=PATCH, q=PATCH),
            nn.Linear(3 * PATCH * PATCH, dim),
            nn.LayerNorm(dim),
        )
        self.positions = nn.Parameter(torch.randn(1, num_patches + 1, dim))
        self.cls_token = nn.Parameter(torch.randn(1, 1, dim))
        self.layers = nn.ModuleList([])
        for _ in range(depth):
            self.layers.append(
                nn.ModuleList([Attention(dim, heads), FeedForward(dim, 2 * dim, dropout)])
            )
        self.to_latent = nn.Identity()
        self.head = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, num_classes))

    def forward(self, img):
        x = self.embed(img)
        b, n, _ = x.shape
        x = torch.cat((repeat(self.cls_token, "1 1 d -> b 1 d", b=b), x), dim=1)
        x += self.positions[:, : n + 1]
        for attn, ff in self.layers:
            x = attn(x) + x
            x = ff(x) + x
        return self.head(self.to_latent(x[:, 0]))


def main():
    torch.manual_seed(0)
    side = PATCH * SIZE
    images = torch.randn(2 * SIZE, 3, side, side)
    labels = torch.randint(0, 5, (2 * SIZE,))
    model = ViT(image_size=side, num_classes=5, dim=32, depth=2, heads=4)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)

    for step in range(5):
        loss = criterion(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")

    model.eval()
    with torch.no_grad():
        accuracy = (model(images).argmax(dim=1) == labels).float().mean()
    print(f"accuracy {accuracy:.4f}")


if __name__ == "__main__":
    main()
