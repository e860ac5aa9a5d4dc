"""MXNet's iterator protocol, and its form over epochs of batches."""

from collections import namedtuple
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ladle.compat.mxnet._errors import MXNetError
from ladle.compat.mxnet.nd import CSRNDArray, NDArray

_LISTS = (list, tuple, type(None))


class DataDesc(namedtuple("DataDesc", ["name", "shape"])):
    """An input of a model. It unpacks as (name, shape), and also has `dtype` and `layout`."""

    dtype: Any
    layout: str

    def __new__(cls, name: str, shape: Any, dtype: Any = np.float32, layout: str = "NCHW") -> Self:
        desc = super().__new__(cls, name, shape)
        desc.dtype, desc.layout = dtype, layout
        return desc

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        return (layout or "N").find("N")


@dataclass(eq=False)
class DataBatch:
    """Lists of arrays. The last `pad` rows only fill the batch."""

    data: Any
    label: Any = None
    pad: int | None = None
    index: Any = None
    bucket_key: Any = None
    provide_data: Any = None
    provide_label: Any = None

    def __post_init__(self) -> None:
        if not (isinstance(self.data, _LISTS) and isinstance(self.label, _LISTS)):
            raise TypeError("data and label are lists of arrays, even where there is only one")

    def __str__(self) -> str:
        data, label = ([a.shape for a in part or ()] or None for part in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """A subclass defines `reset`, and either `next` or `iter_next` with the getters."""

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        if self.iter_next():
            return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())
        raise StopIteration

    def reset(self) -> None:
        """Start the next epoch."""

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        raise NotImplementedError(f"{type(self).__name__} must define next or iter_next")

    def getdata(self) -> Any:
        return None

    def getlabel(self) -> Any:
        return None

    def getpad(self) -> int | None:
        return None

    def getindex(self) -> Any:
        return None


Row = tuple[Sequence[Any], int, Any]
"""A batch as its data and label columns in one sequence, then its `pad` and its `index`."""


class EpochIter(DataIter):
    """An iterator whose subclass says, in `_open`, what an epoch holds."""

    def __init__(self, batch_size: int, data: list[DataDesc], label: list[DataDesc]) -> None:
        super().__init__(batch_size)
        self.provide_data, self.provide_label = data, label
        self._dtypes, self._inputs = [desc.dtype for desc in (*data, *label)], len(data)
        self._epoch = 0
        self._rows: Iterator[Row] | None = None
        self._row: Row | None = None

    def _open(self) -> Iterator[Row]:
        """The batches of `_epoch`. They must not refer to `self`: a cycle keeps threads alive."""
        raise NotImplementedError

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        columns, pad, index = self._current()
        return DataBatch(columns[: self._inputs], columns[self._inputs :], pad, index)

    def reset(self) -> None:
        self._epoch += 1
        self._rows = self._row = None

    def iter_next(self) -> bool:
        self._row = None
        if self._rows is None:
            self._rows = self._open()
        try:
            row = next(self._rows, None)
        except BaseException:
            self._rows = iter(_failed, None)
            raise
        if row is not None:
            self._row = list(map(_wrapped, row[0], self._dtypes)), row[1], row[2]
        return row is not None

    def _current(self) -> Row:
        if self._row is None:
            raise RuntimeError("there is no batch here; call iter_next(), after reset() at the end")
        return self._row

    def getdata(self) -> Any:
        """One array. Only `NDArrayIter` gives a list."""
        return self._current()[0][0]

    def getlabel(self) -> Any:
        return self._current()[0][1]

    def getpad(self) -> int:
        return self._current()[1]

    def getindex(self) -> Any:
        return self._current()[2]


def _wrapped(column: Any, dtype: Any) -> Any:
    if isinstance(column, np.ndarray):
        return column.astype(dtype, copy=False).view(NDArray)
    return CSRNDArray(column)


def _failed() -> Row:
    """An epoch that has failed must not look like one that has ended."""
    raise MXNetError("this epoch was stopped by an error; call reset() to start another")
