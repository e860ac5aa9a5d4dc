"""Large arrays on memory that earlier batches have let go of.

The system clears every page that it hands out, which for a batch of a few hundred megabytes
is a good part of the cost of sampling it.
"""

import contextlib
import math
import threading
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

_SMALLEST, _MOST_SPARE = 1 << 18, 1 << 30  # bytes
_active: ContextVar["Recycler | None"] = ContextVar("recycler", default=None)


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """As `numpy.empty`, from the recycler that is active on this thread, if one is."""
    recycler, size = _active.get(), math.prod(shape) * np.dtype(dtype).itemsize
    if recycler is None or size < _SMALLEST:
        return np.empty(shape, dtype)
    return recycler.lend(int(size)).view(dtype).reshape(shape)


class Recycler:
    """Spare blocks, oldest first. Each step on them is atomic: a lock could deadlock, as blocks
    come back from any thread at any moment.

    It keeps as much as is on loan and one batch more, so a loader that has finished costs little.
    """

    def __init__(self) -> None:
        self._spare: dict[int, np.ndarray] = {}
        self._lent: dict[int, int] = {}  # the size of each block on loan
        self._tally = threading.local()
        self._batch = 0  # the bytes that the last batch borrowed

    def __reduce__(self) -> Any:
        return Recycler, ()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Lend to the making of one batch."""
        token, self._tally.size = _active.set(self), 0
        try:
            yield
        finally:
            _active.reset(token)
            self._batch = self._tally.size

    def lend(self, size: int) -> np.ndarray:
        for key, block in reversed(self._spare.copy().items()):
            if size <= len(block) <= 2 * size and self._spare.pop(key, None) is block:
                break
        else:
            # Batches vary a little, and room that is never touched costs nothing.
            block = np.empty(size + size // 8, np.uint8)
        self._lent[id(block)] = len(block)
        self._tally.size += len(block)
        # Every view of the loan refers to the loan, as its own base is not an array.
        loan = np.frombuffer(block.data, np.uint8, size)
        weakref.finalize(loan, self._keep, block).atexit = False
        return loan

    def _keep(self, block: np.ndarray) -> None:
        del self._lent[id(block)]
        self._spare[id(block)] = block
        room = min(_MOST_SPARE, self._batch + sum(self._lent.copy().values()))
        for key, kept in reversed(self._spare.copy().items()):
            if len(kept) <= room:
                room -= len(kept)
            else:
                self._spare.pop(key, None)
