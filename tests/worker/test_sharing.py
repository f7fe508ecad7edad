"""The one watcher of writes to memory that a tensor shares with an array."""

import numpy as np
import torch

from compatkit.worker.probes.sharing import SharedArray


def test_a_write_is_noticed_once_whichever_side_makes_it():
    array = np.zeros((4, 4), "float32")[:, ::2]
    tensor = torch.from_numpy(array)
    shared = SharedArray.of(tensor, array)
    assert not shared.was_written()
    for side, value in ((array, 1), (tensor, 2)):
        side[3, 1] = value
        assert shared.was_written() and not shared.was_written()


def test_a_copy_is_not_watched():
    array = np.zeros(2)
    assert SharedArray.of(torch.tensor(array), array) is None
