import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, random_split


class Sentences(Dataset):
    def __init__(self):
        self.rows = np.random.default_rng(0).integers(0, 20, (50, 5))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, at):
        return {"words": torch.from_numpy(self.rows[at]), "tag": int(self.rows[at, -1] % 3)}


def loaders(**options):
    parts = random_split(Sentences(), [0.8, 0.2], generator=torch.Generator().manual_seed(1))
    return DataLoader(parts[0], 4, shuffle=True, **options), DataLoader(parts[1], 5)
