"""What a PyG dataset holds at one moment, if it gives the same samples every time."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Dataset, InMemoryDataset

from ladle._data import foreign, tree
from ladle._data.pyg import is_data
from ladle._data.roles import MAX_DEPTH
from ladle.compat.pyg._on_disk import OnDiskDataset

_WATCHED = 16


class Contents:
    """The samples `ids` of `base`, or all of them. A ValueError says why a dataset has none fixed.

    Two are equal unless a change was seen: to the choice of samples, to a dataset's columns, or
    to one of a few samples spread over a list.
    """

    def __init__(self, dataset: Any) -> None:
        self.base, self.ids = base, _ = _unwrap(dataset)
        if isinstance(base, list | tuple):
            held, watched = base, [*base[:: len(base) // _WATCHED + 1], *base[-1:]]
        elif isinstance(base, OnDiskDataset):
            held, watched = [base._shelf.source()], []
        else:
            held, watched = [base.slices], [base._data]
        values = [value for sample in watched for value in _values(sample)]
        self._objects = [*held, *values]
        # Torch counts the changes that are made to a tensor in place.
        self._versions = [v._version for v in values if torch.is_tensor(v) and not v.is_inference()]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Contents)
            and self._versions == other._versions
            and np.array_equal(self.ids, other.ids)  # type: ignore[arg-type]
            and len(self._objects) == len(other._objects)
            and all(map(operator.is_, self._objects, other._objects))
        )


def _unwrap(dataset: Any) -> tuple[Any, np.ndarray | None]:
    if any(_behaves_as(dataset, kind, "__getitem__", "__getitems__") for kind in (list, tuple)):
        return dataset, None
    if _behaves_as(dataset, torch.utils.data.Subset, "__getitem__", "__getitems__"):
        base, ids = _unwrap(dataset.dataset)
        return base, (np.arange(len(dataset.dataset)) if ids is None else ids)[
            _ids(dataset.indices)
        ]
    name = type(dataset).__name__
    if isinstance(dataset, OnDiskDataset):
        dataset.close()  # so that workers find what was added
    if isinstance(dataset, Dataset) and dataset.transform is not None:
        raise ValueError(f"{name} has a transform, which runs at each access")
    access = "__getitem__", "__getitems__", "get", "multi_get"
    if not any(_behaves_as(dataset, kind, *access) for kind in (InMemoryDataset, OnDiskDataset)):
        raise ValueError(f"{name} makes its samples itself; if they never change, pass list(...)")
    indices = dataset.indices()
    whole = isinstance(indices, range) and indices == range(dataset.len())
    return dataset, None if whole else _ids(indices)


def _ids(indices: Any) -> np.ndarray:
    if isinstance(indices, range):
        return np.arange(indices.start, indices.stop, indices.step)
    return foreign.to_integers(indices, "a subset's indices").copy()


def _behaves_as(dataset: Any, kind: type, *methods: str) -> bool:
    return isinstance(dataset, kind) and all(
        getattr(type(dataset), name, None) is getattr(kind, name, None) and not _has(dataset, name)
        for name in methods
    )


def _has(dataset: Any, name: str) -> bool:
    return name in getattr(dataset, "__dict__", ())


def _values(sample: Any, depth: int = 0) -> Iterator[Any]:
    yield sample
    if is_data(sample):
        inner = [value for store in sample.stores for value in store._mapping.values()]
    else:
        inner = [value for _, value in tree.branches(sample) or ()]
    for value in inner if depth < MAX_DEPTH else ():
        yield from _values(value, depth + 1)
