"""Memory for batches, used again once nothing refers to it."""

import collections
import math
import weakref
from typing import Any

import numpy as np

_WORTH_KEEPING = 1 << 20


class Recycler:
    """Fresh pages must be zeroed by the system, which costs a third as much as resampling."""

    def __init__(self) -> None:
        self._free: collections.deque[np.ndarray] = collections.deque(maxlen=2)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recycler, ()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        if size < _WORTH_KEEPING:
            return np.empty(shape, dtype)
        try:
            block = self._free.pop()
        except IndexError:
            block = None
        if block is None or len(block) != size:
            block = np.empty(size, np.uint8)
        # NumPy ties each view to the last array in its chain of bases. The memoryview makes that
        # the lease, so the lease outlives every view and tensor of the batch.
        lease = np.frombuffer(block.data, dtype)
        weakref.finalize(lease, self._free.append, block)
        return lease.reshape(shape)
