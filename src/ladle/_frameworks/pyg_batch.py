"""The classes of the PyG batches that Ladle makes."""

import collections
import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ladle._data import foreign
from ladle._extras import require

pyg = require("torch_geometric", "pyg")


class LadleBatch(pyg.data.Batch):  # type: ignore[name-defined]
    """For the batches that PyG cannot split: with sparse tensors, with text for each node, or
    with fields whose axis of rows is not the one that their name suggests.
    """

    def __cat_dim__(self, key: str, value: Any, store: Any = None, *args: Any, **more: Any) -> Any:
        axes = getattr(store, "_axes", {})
        return axes[key] if key in axes else super().__cat_dim__(key, value, store, *args, **more)

    def get_example(self, idx: int) -> Any:
        idx, shown = range(self.num_graphs)[idx], copy.copy(self)
        for store in shown.stores:
            slices = self._slice_dict.get(store._key, {}) if store._key else self._slice_dict
            for name, value in store._mapping.items():
                if name in slices and (isinstance(value, np.ndarray) or foreign.is_sparse(value)):
                    axes = self.__cat_dim__(name, value, store)
                    # PyG indexes what it does not know.
                    store._mapping[name] = _Part(value, axes, slices[name])
        return super(LadleBatch, shown).get_example(idx)


class _Part:
    def __init__(self, value: Any, axes: Any, slices: Any) -> None:
        self.value, self.axes, self.slices = value, axes, slices

    def __getitem__(self, index: int) -> Any:
        starts, stops = self.slices[index : index + 2].reshape(2, -1).tolist()
        if isinstance(self.value, np.ndarray):
            return self.value[starts[0] : stops[0]]
        block = self.value.to_sparse_coo()
        for axis, start, stop in zip(np.ravel(self.axes), starts, stops, strict=True):
            block = block.narrow_copy(axis, start, stop - start)
        return block.to_sparse(layout=self.value.layout)


class _Later(collections.UserDict[Any, Any]):
    _compute: Callable[[], dict[Any, Any]]
    # UserDict's own way to copy expects `data` to be there.
    __copy__ = None  # type: ignore[assignment]

    @functools.cached_property
    def data(self) -> dict[Any, Any]:  # type: ignore[override]
        return self._compute()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.data,)


def later(function: Callable[..., dict[Any, Any]], *arguments: Any) -> Any:
    """A dict that is made when first used, for what PyG reads only to split a batch."""
    made = object.__new__(_Later)
    made._compute = functools.partial(function, *arguments)
    return made


def blank_batch(kind: type, _base_cls: type) -> Any:
    """`kind(_base_cls=...)`, for which PyG derives a metaclass, slowly, every time."""
    return _blank_batch(kind, _base_cls).__copy__()


@functools.lru_cache(64)
def _blank_batch(kind: type, base: type) -> Any:
    return kind(_base_cls=base)
