"""Telling columns from samples, and taking samples from whatever holds them."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ladle._data import foreign, tree
from ladle._data.ragged import Ragged
from ladle._data.record import Record
from ladle._data.roles import Path, check_depth


def is_columns(source: Any) -> bool:
    """Arrays, or a dict or tuple of them. A list always holds samples."""
    if isinstance(source, tuple):
        members = (own for own in source if not isinstance(own, Mapping | tuple))
        return any(isinstance(own, list) or is_columns(own) for own in members)
    if isinstance(source, Record):
        return source._ptrs is not None
    if isinstance(source, Ragged):
        return source.ptr is not None
    array = hasattr(source, "dtype") or hasattr(source, "__array__")
    return (array and len(getattr(source, "shape", ())) > 0) or isinstance(source, Mapping)


def samples_of(data: Any) -> Iterable[Any]:
    if not hasattr(data, "__len__"):  # a stream may refill its arrays for each sample
        return map(private_copy, data)
    return data if isinstance(data, Iterable) else map(data.__getitem__, range(len(data)))


def private_copy(sample: Any, path: Path = ()) -> Any:
    """A sample that stays as it is when its owner reuses the arrays."""
    if isinstance(sample, int | float | str | bytes | np.generic):
        return sample
    if isinstance(sample, np.ndarray):
        return sample.copy()
    if isinstance(sample, Record):
        return sample._map(private_copy)
    if isinstance(sample, Ragged):
        return Ragged(private_copy(sample.values), sample.ptr)
    if foreign.is_tensor(sample):
        return sample.detach().clone()
    if (members := tree.members(sample)) is not None:
        check_depth(path)
        copies = {key: private_copy(own, (*path, key)) for key, own in members}
        return tree.build(tree.kind_of(sample), copies)
    return sample.clone() if hasattr(sample, "clone") else copy.deepcopy(sample)
