"""Large arrays on memory that earlier batches have let go of.

The system clears every page that it hands out, which for a batch of many megabytes is a good part
of the cost of making it.
"""

import contextlib
import math
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

_MOST_SPARE = 1 << 30  # bytes
_active: ContextVar["Recycler | None"] = ContextVar("recycler", default=None)


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """As `numpy.empty`, from the recycler that is active on this thread, if one is."""
    return (_active.get() or np).empty(shape, dtype)


class Recycler:
    """Spare blocks, oldest first. Each step on them is atomic: a lock could deadlock, as blocks
    come back from any thread at any moment.
    """

    def __init__(self, smallest: int = 1 << 18, most: int | None = None) -> None:
        """It keeps arrays of `smallest` bytes or more, and at `most` that many."""
        self._smallest, self._most = smallest, most
        self._spare: dict[int, np.ndarray] = {}

    def __reduce__(self) -> Any:
        return Recycler, (self._smallest, self._most)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """As `numpy.empty`. The memory comes back when no view or tensor of it is left."""
        size = int(math.prod(shape)) * np.dtype(dtype).itemsize
        if size < self._smallest:
            return np.empty(shape, dtype)
        for key, block in reversed(self._spare.copy().items()):
            if size <= len(block) <= 2 * size and self._spare.pop(key, None) is block:
                break
        else:
            # Batches vary a little, and room that is never touched costs nothing.
            block = np.empty(size + size // 8, np.uint8)
            # JAX copies an array unless it starts on a 64-byte boundary.
            block = block[-block.ctypes.data % 64 :]
        # Every view of the loan refers to the loan, as its own base is not an array.
        loan = np.frombuffer(block.data, np.uint8, size)
        weakref.finalize(loan, self._keep, block).atexit = False
        return loan.view(dtype).reshape(shape)

    def _keep(self, block: np.ndarray) -> None:
        self._spare[id(block)] = block
        room = _MOST_SPARE
        for place, (key, kept) in enumerate(reversed(self._spare.copy().items())):
            room -= len(kept)
            if room < 0 or (self._most is not None and place >= self._most):
                self._spare.pop(key, None)
