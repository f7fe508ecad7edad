"""Datasets, samplers, and batches of sequences."""

import collections
import concurrent.futures as futures
import itertools
import math
import multiprocessing
import os
import pickle
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import remedy

Packed = collections.namedtuple(
    "Packed", "data batch_sizes sorted_indices unsorted_indices", defaults=(None, None)
)


@remedy(
    "utils.data.default_collate utils.data._utils.collate.default_collate",
    kind="missing",
    always=True,
)
def default_collate(batch: Sequence[Any]) -> Any:
    """Paddle's is not public, and leaves numbers and arrays in NumPy."""
    first = batch[0]
    if paddle.is_tensor(first):
        return paddle.stack(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (np.ndarray, np.generic, int, float)):
        return paddle.to_tensor(np.array(batch))
    if isinstance(first, collections.abc.Mapping):
        return {key: default_collate([each[key] for each in batch]) for key in first}
    columns = [default_collate(each) for each in zip(*batch)]
    return type(first)(*columns) if hasattr(first, "_fields") else columns


@remedy("utils.data.RandomSampler", kind="intended", always=True)
class RandomSampler(paddle.io.RandomSampler):
    """Paddle's RandomSampler draws all its samples at once, even if they are billions."""

    def __init__(
        self, data_source: Any, replacement: bool = False, num_samples: Any = None, **_: Any
    ) -> None:
        super().__init__(data_source, replacement, num_samples)

    def __iter__(self) -> Any:
        if not self.replacement:
            yield from super().__iter__()
        for left in range(len(self), 0, -1024) if self.replacement else ():
            yield from paddle.io.RandomSampler(self.data_source, True, min(left, 1024))


@remedy("utils.data.DataLoader", kind="intended", always=True)
class DataLoader:
    """Paddle's DataLoader has other arguments and attributes, reads ahead in a thread, and may
    crash when a worker makes a tensor."""

    in_worker: Any = None

    def __init__(
        self,
        dataset: Any,
        batch_size: Any = 1,
        shuffle: Any = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Any = None,
        **_: Any,
    ) -> None:
        self.is_stream = isinstance(dataset, paddle.io.IterableDataset)
        if sampler is None and not self.is_stream:
            sampler = (paddle.io.RandomSampler if shuffle else paddle.io.SequenceSampler)(dataset)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.num_workers = batch_size, drop_last, num_workers
        self.collate_fn, self.worker_init_fn = collate_fn or default_collate, worker_init_fn

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        if type(self.dataset).__len__ is paddle.io.IterableDataset.__len__:
            raise TypeError("the dataset has no length")  # `list` asks, and expects this
        count, size = len(self.dataset if self.is_stream else self.sampler), self.batch_size or 1
        return count // size if self.drop_last else -(-count // size)

    def batches(self) -> Any:
        items = iter(self.dataset if self.is_stream else self.sampler)
        groups = iter(lambda: list(itertools.islice(items, self.batch_size or 1)), [])
        whole = (each for each in groups if len(each) == self.batch_size or not self.drop_last)
        return whole if self.batch_sampler is None else self.batch_sampler

    def collated(self, samples: list[Any]) -> Any:
        is_single = self.batch_size is None and self.batch_sampler is None
        if is_single and self.collate_fn is default_collate:
            return samples[0]
        return self.collate_fn(samples[0] if is_single else samples)

    def batch(self, group: list[Any]) -> Any:
        return self.collated(group if self.is_stream else [self.dataset[at] for at in group])

    def start_worker(self, numbers: Any, seed: int) -> None:
        DataLoader.in_worker, number = self, numbers.get()
        paddle.set_device("cpu")
        for set_seed in (paddle.seed, np.random.seed, random.seed):
            set_seed(seed + number)
        if self.worker_init_fn:
            self.worker_init_fn(number)

    @staticmethod
    def work(group: list[Any]) -> bytes:
        return pickle.dumps(DataLoader.in_worker.batch(group))

    def __iter__(self) -> Any:
        if self.is_stream or not (self.num_workers and hasattr(os, "fork")):
            yield from map(self.batch, self.batches())
            return
        forking, count = multiprocessing.get_context("fork"), self.num_workers
        numbers, groups = forking.SimpleQueue(), iter(self.batches())
        for number in range(count):
            numbers.put(number)
        given = numbers, paddle.randint(0, 2**30).item()
        with futures.ProcessPoolExecutor(count, forking, self.start_worker, given) as pool:
            jobs = (pool.submit(self.work, group) for group in groups)
            ahead = collections.deque(itertools.islice(jobs, 2 * count))
            while ahead:
                ahead.extend(itertools.islice(jobs, 1))
                yield pickle.loads(ahead.popleft().result())


@remedy("utils.data.random_split", kind="intended", always=True)
def random_split(dataset: Any, lengths: Sequence[Any], generator: Any = None) -> list[Any]:
    """Paddle's random_split ignores its generator, and so splits otherwise in each run."""
    count = len(dataset)
    if math.isclose(sum(lengths), 1):
        lengths = [int(count * share) for share in lengths]
        lengths = [n + (at < count - sum(lengths)) for at, n in enumerate(lengths)]
    seeded = generator and np.random.default_rng(generator.initial_seed())
    order = iter((seeded.permutation if seeded else paddle.randperm)(count).tolist())
    return [paddle.io.Subset(dataset, [next(order) for _ in range(n)]) for n in lengths]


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
