"""PyG's `DataLoader`. Torch's samplers give the order, and Ladle's gather the batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch_geometric.loader
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ladle._data import foreign
from ladle._data.source import Source
from ladle.compat.pyg._collate import Collater
from ladle.compat.pyg._contents import Contents
from ladle.compat.pyg._packing import Take, pack


class DataLoader(torch_geometric.loader.DataLoader):
    """`torch_geometric.loader.DataLoader`, with the same arguments, order and batches.

    A list or an in-memory dataset is packed when the first epoch starts. `explain()` tells whether
    that was possible, and `refresh()` packs it again.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool = False,
        follow_batch: list[str] | None = None,
        exclude_keys: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(dataset, Source):
            raise TypeError("for one of Ladle's own datasets, use ladle.Loader(data, to='pyg')")
        super().__init__(dataset, batch_size, shuffle, follow_batch, exclude_keys, **kwargs)
        self.collate_fn = Collater(dataset, follow_batch, exclude_keys)
        self._contents: Contents | None = None
        self._take: Take | None = None
        self._reason = ""

    @property
    def packed(self) -> bool:
        """Whether batches come from packed columns, and not from one sample at a time."""
        self._prepare()
        return self._take is not None

    def explain(self) -> str:
        """Which path the batches take, and why."""
        if self.packed:
            return f"packed: {len(self.dataset):,} samples are kept as columns"
        return f"per sample: {self._reason}"

    def refresh(self) -> None:
        """Pack the dataset again before the next epoch, after some of its samples were changed."""
        self._contents = self._take = self._iterator = None

    def _prepare(self) -> None:
        try:
            if type(self.collate_fn) is not Collater:
                raise ValueError("collate_fn was replaced")
            if self.batch_sampler is None:
                raise ValueError("batch_size is None")
            contents = Contents(self.dataset)
        except ValueError as error:
            self._reason = str(error)
            if self._contents is not None:
                self.refresh()
            return
        if contents != self._contents:
            self.refresh()
            try:
                self._take = pack(contents, self.collate_fn)
            except (TypeError, ValueError, RuntimeError) as error:
                self._reason = str(error)
            self._contents = contents

    def __iter__(self) -> Iterator[Any]:
        self._prepare()
        return super().__iter__()

    def _get_iterator(self) -> Iterator[Any]:
        return super()._get_iterator() if self._take is None else _Epoch(self, self._take)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_contents": None, "_take": None, "_iterator": None}


class _Epoch(_BaseDataLoaderIter):
    """Its base draws from torch's generator as PyG's loader does, so every later draw agrees."""

    def __init__(self, loader: DataLoader, take: Take) -> None:
        super().__init__(loader)
        self._take = take

    def __next__(self) -> Any:
        ids = foreign.to_integers(next(self._sampler_iter), "a sampler's indices")
        try:
            batch = self._take(ids)
        except IndexError:  # a negative index counts from the end
            batch = self._take(np.arange(len(self._dataset))[ids])
        return pin_memory(batch) if self._pin_memory else batch
