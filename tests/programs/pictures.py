"""Uses each of torchvision's transforms and datasets that a port has, on files of its own."""

import pickle
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision import datasets
from torchvision import transforms as T
from torchvision.transforms import functional as TF

random = np.random.default_rng(0)
photo = Image.fromarray(random.integers(0, 256, (21, 34, 3), np.uint8))
batch = torch.stack([T.ToTensor()(photo), T.ToTensor()(photo.rotate(180))])
for transform in (
    T.Resize(8),
    T.Resize((30, 9), T.InterpolationMode.BICUBIC),
    T.Resize(10, interpolation=T.InterpolationMode.NEAREST, max_size=12),
    T.Resize(8, antialias=False),
    T.CenterCrop(10),
    T.CenterCrop((26, 7)),
    T.Pad([1, 2], fill=1),
    T.Pad(3, padding_mode="reflect"),
    T.Grayscale(3),
    T.Compose([T.RandomHorizontalFlip(), T.RandomVerticalFlip(0.7), T.Lambda(TF.hflip)] * 3),
    T.RandomCrop(16, padding=4),
    T.RandomCrop((25, 12), pad_if_needed=True),
    T.RandomResizedCrop(9),
    T.RandomResizedCrop(9, scale=(2, 3)),
):
    print(TF.to_tensor(transform(photo)), transform(batch))
print(T.Normalize([0.4, 0.5, 0.6], 0.2)(batch), np.array(T.ToPILImage()(batch[0].round())))
print(T.ToTensor()(photo.convert("1")), T.ToTensor()(np.ones((2, 3), np.float32)))
print(torchvision.utils.make_grid([*batch, batch[0] * 2], nrow=2, normalize=True))
torchvision.utils.save_image(batch[:, :1], "grid.png", pad_value=1)

raw, labels = Path("data/MNIST/raw"), random.integers(0, 10, 3, np.uint8)
raw.mkdir(parents=True)
for part in ("train", "t10k"):
    images = np.array([2051, 3, 28, 28], ">i4").tobytes() + random.bytes(3 * 28 * 28)
    (raw / f"{part}-images-idx3-ubyte").write_bytes(images)
    header = np.array([2049, 3], ">i4").tobytes()
    (raw / f"{part}-labels-idx1-ubyte").write_bytes(header + labels.tobytes())
for name in ("dogs", "cats"):
    Path("pets", name).mkdir(parents=True)
    photo.rotate(len(name) + ord(name[0])).save(f"pets/{name}/one.png")


class Unchecked(datasets.CIFAR10):
    """torchvision would check these few pictures against the real ones."""

    def _check_integrity(self):
        return True

    def _load_meta(self):
        pass


Path("data/cifar-10-batches-py").mkdir()
rows = {"data": random.integers(0, 256, (2, 3072), np.uint8), "labels": [7, 2]}
Path("data/cifar-10-batches-py/test_batch").write_bytes(pickle.dumps(rows))
for dataset in (
    datasets.MNIST("data", train=False, transform=T.ToTensor()),
    datasets.ImageFolder("pets", T.ToTensor(), lambda label: label + 5),
    Unchecked("data", train=False, transform=T.ToTensor()),
):
    print(len(dataset), list(torch.utils.data.DataLoader(dataset, 2)))
