"""Datasets, samplers, and batches of sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import remedy


@remedy("utils.data.DataLoader", kind="fault")
class DataLoader(paddle.io.DataLoader):
    """Paddle's loader of an IterableDataset raises ValueError when `list` asks for its length."""

    def __init__(
        self, dataset: Any, batch_size: int = 1, shuffle: bool = False, **rest: Any
    ) -> None:
        rest.pop("pin_memory", None)
        super().__init__(dataset, batch_size=batch_size, shuffle=shuffle, **rest)

    def __len__(self) -> Any:
        if isinstance(self.dataset, paddle.io.IterableDataset):
            raise TypeError("the loader of an IterableDataset has no length")
        return super().__len__()


@remedy("utils.data.StackDataset", kind="missing")
class StackDataset(paddle.io.Dataset):
    """Paddle's ComposeDataset flattens the samples that torch's StackDataset keeps apart."""

    def __init__(self, *datasets: Any, **named: Any) -> None:
        self.datasets, self.names = datasets or tuple(named.values()), list(named)

    def __len__(self) -> int:
        return len(self.datasets[0])

    def __getitem__(self, index: int) -> Any:
        samples = tuple(each[index] for each in self.datasets)
        return dict(zip(self.names, samples)) if self.names else samples


@remedy("nn.utils.rnn.pad_sequence", kind="missing")
def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Paddle has no pad_sequence."""
    longest, order = max(map(len, sequences)), {"right": 1, "left": -1}[padding_side]
    pads = (
        paddle.full([longest - len(x), *x.shape[1:]], padding_value, x.dtype) for x in sequences
    )
    rows = [paddle.concat(pair[::order]) for pair in zip(sequences, pads)]
    return paddle.stack(rows, 0 if batch_first else 1)


@remedy("utils.data.default_collate", kind="missing")
def default_collate(batch: Sequence[Any]) -> Any:
    """Paddle's is not public, and leaves numbers and arrays in NumPy."""
    stacked = paddle.io.dataloader.collate.default_collate_fn(batch)
    return paddle.utils.map_structure(
        lambda each: paddle.to_tensor(each) if isinstance(each, np.ndarray) else each, stacked
    )
