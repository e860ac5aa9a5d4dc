"""Sequences of ids that are computed where they are read, and so take no memory."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ladle import _kernels
from ladle._data.step import draws, key_of

# A Feistel network is biased on a small grid, so short permutations are drawn whole. Saved states
# depend on every constant here.
_DRAWN_WHOLE, _ROUNDS = 4096, 8

Lookup = Callable[[np.ndarray], np.ndarray]


class Order:
    """An epoch's ids. It reads like an array; `at` trusts its positions to be in range."""

    def __init__(self, length: int, at: Lookup) -> None:
        self._length, self.at = length, at

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, where: Any) -> Any:
        if isinstance(where, slice):
            return self.at(np.arange(*where.indices(len(self))))
        positions = np.asarray(where, np.int64)
        if ((positions < -len(self)) | (positions >= len(self))).any():
            raise IndexError(f"a position is out of range for {len(self)} ids")
        return self.at(positions.ravel() % max(len(self), 1)).reshape(positions.shape)[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __iter__(self) -> Iterator[int]:
        for start in range(0, len(self), _DRAWN_WHOLE):
            yield from self[start : start + _DRAWN_WHOLE].tolist()


def whole_number(value: Any, name: str, least: int = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if operator.index(value) < least:
        raise ValueError(f"{name} must be {least} or more, not {value}")
    return operator.index(value)


def permutation(length: int, key: int) -> Lookup:
    if length <= _DRAWN_WHOLE:
        return np.argsort(draws(key, np.arange(length)), kind="stable").take
    keys, width = draws(key, np.arange(_ROUNDS)), math.isqrt(length)
    return lambda positions: _kernels.order.permute(positions, length, width, keys)


def uniform(key: int, positions: np.ndarray) -> np.ndarray:
    """A float in [0, 1) for each position."""
    return (draws(key, positions) >> np.uint64(11)) * 2.0**-53


def block_shuffle(length: int, size: int, window: int, key: int) -> Lookup:
    """Blocks of `size` ids in a random order, mixed `window` blocks at a time."""
    blocks, span = -(-length // size), size * window
    # The last block lacks `gap` ids. It takes a random slot, and the others are permuted around it.
    gap, short_slot = blocks * size - length, key_of(key, "short") % blocks
    short_window, others = short_slot // window, permutation(blocks - 1, key)

    def at(positions: np.ndarray) -> np.ndarray:
        places = positions + gap * (positions >= (short_window + 1) * span - gap)
        windows = places // span
        for own in np.unique(windows).tolist():
            chosen, start = windows == own, own * span
            count = min(span, blocks * size - start) - gap * (own == short_window)
            mixed = start + permutation(count, key_of(key, own))(places[chosen] - start)
            past = (own == short_window) & (mixed >= (short_slot + 1) * size - gap)
            places[chosen] = mixed + gap * past
        slots, rows = np.divmod(places, size)
        found, full = np.full_like(slots, blocks - 1), slots != short_slot
        found[full] = others(slots[full] - (slots[full] > short_slot))
        return found * size + rows

    return at
