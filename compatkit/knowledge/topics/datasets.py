"""torchvision's common datasets, read from the files that torchvision has downloaded."""

import os
import pickle
from typing import Any

import numpy as np
import paddle
import PIL.Image as PILImage

from . import remedy


class Images(paddle.io.Dataset):
    def __init__(
        self,
        root: Any,
        train: bool = True,
        transform: Any = None,
        target_transform: Any = None,
        download: bool = False,
    ) -> None:
        self.root, self.train = os.path.expanduser(root), train
        self.transform, self.target_transform = transform, target_transform
        self.data, self.targets = self.read()

    def file(self, *names: str) -> Any:
        if not os.path.exists(path := os.path.join(self.root, *names)):
            raise FileNotFoundError(f"{path} is missing. A port reads what torchvision downloaded.")
        return open(path, "rb")

    def image(self, at: int) -> Any:
        return PILImage.fromarray(np.asarray(self.data[at]))

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, at: int) -> Any:
        image, target = self.image(int(at)), int(self.targets[int(at)])
        image = self.transform(image) if self.transform else image
        return image, self.target_transform(target) if self.target_transform else target


@remedy("vision.datasets.MNIST", kind="intended", always=True)
class MNIST(Images):
    """Paddle's has other arguments, files and labels. This one downloads nothing."""

    def read(self) -> Any:
        start = type(self).__name__, "raw", "train" if self.train else "t10k"
        with self.file(os.path.join(*start) + "-images-idx3-ubyte") as file:
            images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28)
        with self.file(os.path.join(*start) + "-labels-idx1-ubyte") as file:
            labels = np.frombuffer(file.read(), np.uint8, offset=8).astype(np.int64)
        return paddle.to_tensor(images, place="cpu"), paddle.to_tensor(labels, place="cpu")


@remedy("vision.datasets.FashionMNIST", kind="intended", always=True)
class FashionMNIST(MNIST):
    """Paddle's has other arguments, files and labels. This one downloads nothing."""


@remedy("vision.datasets.CIFAR10", kind="intended", always=True)
class CIFAR10(Images):
    """Paddle's Cifar10 has other arguments, files and labels. This one downloads nothing."""

    folder, labels = "cifar-10-batches-py", "labels"
    batches = ["test_batch"], [f"data_batch_{n}" for n in range(1, 6)]

    def read(self) -> Any:
        parts = []
        for name in self.batches[self.train]:
            with self.file(self.folder, name) as file:
                parts.append(pickle.load(file, encoding="latin1"))
        images = np.vstack([each["data"] for each in parts]).reshape(-1, 3, 32, 32)
        return images.transpose(0, 2, 3, 1), [n for each in parts for n in each[self.labels]]


@remedy("vision.datasets.CIFAR100", kind="intended", always=True)
class CIFAR100(CIFAR10):
    """Paddle's Cifar100 has other arguments, files and labels. This one downloads nothing."""

    folder, labels, batches = "cifar-100-python", "fine_labels", (["test"], ["train"])


@remedy("vision.datasets.ImageFolder", kind="intended", always=True)
class ImageFolder(Images):
    """Paddle's ImageFolder gives no labels."""

    def __init__(
        self, root: Any, transform: Any = None, target_transform: Any = None, loader: Any = None
    ) -> None:
        self.loader = loader or (lambda path: PILImage.open(path).convert("RGB"))
        super().__init__(root, True, transform, target_transform)

    def read(self) -> Any:
        found = paddle.vision.DatasetFolder(self.root)
        self.classes, self.class_to_idx = found.classes, found.class_to_idx
        self.samples = self.imgs = found.samples
        return found.samples, found.targets

    def image(self, at: int) -> Any:
        return self.loader(self.samples[at][0])
