"""One pass over packed samples, in the order of torch's samplers."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import data
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ladle._data import foreign
from ladle.compat.pyg._packing import Packed

# These make all their draws before their first index, so reading them early changes nothing.
_DRAWN_AT_ONCE = (
    data.SequentialSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    data.DistributedSampler,
)


class Epoch(_BaseDataLoaderIter):
    """Its base draws from torch's generator as PyG's loader does, so every later draw agrees."""

    def __init__(self, loader: Any, packed: Packed) -> None:
        super().__init__(loader)
        self._packed = packed
        self._batches = _batches(packed, self._index_sampler, self._sampler_iter)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._batches = _batches(self._packed, self._index_sampler, self._sampler_iter)

    def __next__(self) -> Any:
        batch = next(self._batches)
        return pin_memory(batch) if self._pin_memory else batch


def _batches(packed: Packed, batcher: Any, requests: Iterator[Any]) -> Iterator[Any]:
    sampler: Any = batcher.sampler if type(batcher) is data.BatchSampler else None
    shuffled = type(sampler) is data.RandomSampler and not sampler.replacement
    shuffled = shuffled and len(sampler) == len(sampler.data_source) > 0
    if shuffled and sampler.generator is None:
        # The sampler's own draws, without its list of Python integers.
        seed = int(torch.empty((), dtype=torch.int64).random_())
        order = torch.randperm(len(sampler), generator=torch.Generator().manual_seed(seed))
        yield from packed.ahead(
            order.numpy()[: len(batcher) * batcher.batch_size], batcher.batch_size
        )
        return
    if shuffled or type(sampler) in _DRAWN_AT_ONCE:
        # Only the full batches, since a RandomSampler draws once more when it runs out.
        indices, size = iter(sampler), batcher.batch_size
        ids = _ids(itertools.islice(indices, len(sampler) // size * size), len(packed.source))
        yield from packed.ahead(ids, size)
        requests = iter(data.BatchSampler(indices, size, batcher.drop_last))
    for request in requests:
        yield packed.convert(packed.source.take(_ids(request, len(packed.source))))


def _ids(indices: Any, count: int) -> np.ndarray:
    listed = indices if hasattr(indices, "dtype") else list(indices)
    ids = foreign.to_integers(listed, "a sampler's indices")
    return np.where((ids < 0) & (ids >= -count), ids + count, ids)
