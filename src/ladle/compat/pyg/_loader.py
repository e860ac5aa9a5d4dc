"""PyG's `DataLoader`. Torch's samplers give the order, and Ladle's gather the batches."""

import warnings
from collections.abc import Iterator
from typing import Any

import torch
import torch_geometric.loader

from ladle._data.source import Source
from ladle.compat.pyg._collate import Collater
from ladle.compat.pyg._contents import Contents
from ladle.compat.pyg._epoch import Epoch
from ladle.compat.pyg._packing import Packed, pack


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
        self._state: tuple[Any, ...] | None = None
        self._packed: Packed | None = None
        self._reason = ""

    @property
    def packed(self) -> bool:
        """Whether batches come from packed columns, and not from one sample at a time."""
        self._prepare()
        return self._packed is not None

    def explain(self) -> str:
        """Which path the batches take, and why."""
        if self.packed:
            return f"packed: {len(self.dataset):,} samples are kept as columns"
        return f"per sample: {self._reason}"

    def refresh(self) -> None:
        """Pack the dataset again before the next epoch, after some of its samples were changed."""
        self._state = self._packed = self._iterator = None

    def _prepare(self) -> None:
        try:
            if type(self.collate_fn) is not Collater:
                raise ValueError("collate_fn was replaced")
            if self.batch_sampler is None:
                raise ValueError("batch_size is None")
            contents = Contents(self.dataset)
        except ValueError as error:
            self._reason = str(error)
            if self._state is not None:
                self.refresh()
            return
        collater = self.collate_fn
        state = contents, collater.follow, collater.exclude, torch.get_default_dtype()
        if state != self._state:
            self.refresh()
            try:
                self._packed = pack(contents, collater)
            except (TypeError, ValueError, RuntimeError) as error:
                self._reason = str(error)
            self._state = state
            if self._packed is not None and (self.worker_init_fn or self.timeout):
                warnings.warn(
                    "worker_init_fn and timeout have no effect: the dataset is packed, and its "
                    "batches need no worker processes",
                    stacklevel=3,
                )

    def __iter__(self) -> Iterator[Any]:
        self._prepare()
        return super().__iter__()

    def _get_iterator(self) -> Iterator[Any]:
        return super()._get_iterator() if self._packed is None else Epoch(self, self._packed)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_state": None, "_packed": None, "_iterator": None}
