"""Datasets, samplers, and batches of sequences."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import remedy

Packed = collections.namedtuple(
    "Packed", "data batch_sizes sorted_indices unsorted_indices", defaults=(None, None)
)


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


@remedy("nn.utils.rnn.PackedSequence", kind="missing")
class PackedSequence(Packed):
    """Paddle has no packed sequences. Its recurrent layers take the lengths."""

    def mask(self) -> Tensor:
        return self.batch_sizes[:, None] > paddle.arange(self.batch_sizes[0])

    def packed(self, steps: Tensor) -> Tensor:
        steps = steps if self.sorted_indices is None else steps.index_select(self.sorted_indices, 1)
        return steps.flatten(0, 1).index_select(self.mask().flatten().nonzero()[:, 0])

    def padded(self, value: float = 0.0) -> tuple[Tensor, Tensor]:
        mask = self.mask().astype("int64")
        places = mask.flatten().cumsum().reshape(mask.shape) * mask
        places = places if self.sorted_indices is None else places[:, self.unsorted_indices]
        rows = paddle.concat([paddle.full_like(self.data[:1], value), self.data])
        return rows[places], (places > 0).sum(0)


@remedy("nn.utils.rnn.pack_padded_sequence", kind="missing")
def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> Any:
    """Paddle has no packed sequences. Its recurrent layers take the lengths."""
    lengths = paddle.to_tensor(lengths, "int64").flatten()
    order = None if enforce_sorted else lengths.argsort(descending=True, stable=True)
    sizes = (lengths > paddle.arange(lengths.max())[:, None]).sum(1)
    made = PackedSequence(None, sizes, order, None if order is None else order.argsort())
    return made._replace(data=made.packed(input.swapaxes(0, 1) if batch_first else input))


@remedy("nn.utils.rnn.pack_sequence", kind="missing")
def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> Any:
    """Paddle has no packed sequences. Its recurrent layers take the lengths."""
    lengths = [len(each) for each in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, False, enforce_sorted)


@remedy("nn.utils.rnn.pad_packed_sequence", kind="missing")
def pad_packed_sequence(
    sequence: Any, batch_first: bool = False, padding_value: float = 0.0, total_length: Any = None
) -> tuple[Tensor, Tensor]:
    """Paddle has no packed sequences. Its recurrent layers take the lengths."""
    steps, lengths = sequence.padded(padding_value)
    if more := (total_length or len(steps)) - len(steps):
        steps = paddle.concat(
            [steps, paddle.full([more, *steps.shape[1:]], padding_value, steps.dtype)]
        )
    return steps.swapaxes(0, 1) if batch_first else steps, lengths
