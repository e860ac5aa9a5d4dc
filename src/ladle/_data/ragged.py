"""Values whose length differs from sample to sample."""

from typing import Any

import numpy as np

from ladle._data import foreign, pytree


class Ragged:
    """Any count along the first axis. In a batch, sample i is `values[ptr[i]:ptr[i + 1]]`."""

    values: Any
    ptr: Any

    def __init__(self, values: Any, ptr: Any = None) -> None:
        self.values, self.ptr = values, ptr
        pytree.register()

    def __repr__(self) -> str:
        return f"Ragged({self.values!r}, ptr={self.ptr!r})"

    def to(self, device: Any, non_blocking: bool = False) -> "Ragged":
        return Ragged(*(foreign.move(own, device, non_blocking) for own in (self.values, self.ptr)))

    def pin_memory(self) -> "Ragged":
        return Ragged(foreign.pin(self.values), foreign.pin(self.ptr))

    def __len__(self) -> int:
        return foreign.count(self.values) if self.ptr is None else len(self.ptr) - 1

    def __getitem__(self, index: int) -> Any:
        if self.ptr is None:
            return self.values[index]
        index = range(len(self))[index]
        return self.values[int(self.ptr[index]) : int(self.ptr[index + 1])]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ragged):
            return NotImplemented
        return foreign.equal(self.values, other.values) and foreign.equal(self.ptr, other.ptr)

    def _flatten(self) -> tuple[list[Any], Any]:
        return [self.values, self.ptr], None

    @classmethod
    def _unflatten(cls, _: Any, leaves: list[Any]) -> "Ragged":
        return cls(*leaves)


pytree.add(Ragged)


def ptr_from(sizes: Any) -> np.ndarray:
    """Offsets for consecutive runs of these sizes."""
    ptr = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=ptr[1:])
    return ptr


def checked_ptr(ptr: Any, rows: int | None, name: str) -> np.ndarray:
    """Offsets from outside as int64, once they are known to cover `rows` rows in order."""
    ptr = np.ascontiguousarray(foreign.to_integers(ptr, f"the offsets of {name}"))
    if ptr.ndim != 1 or not len(ptr) or ptr[0] or (ptr[1:] < ptr[:-1]).any():
        raise ValueError(f"the offsets of {name} must be a vector that rises from 0")
    if rows is not None and ptr[-1] != rows:
        raise ValueError(f"the offsets of {name} end at {ptr[-1]}, but it has {rows} rows")
    return ptr
