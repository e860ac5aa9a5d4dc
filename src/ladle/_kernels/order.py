"""Shuffled positions, and batch boundaries under a budget."""

import numpy as np

from ladle._kernels.jit import kernel


@kernel
def _scramble(value: np.uint64, key: np.uint64, size: np.uint64) -> np.uint64:
    """A keyed hash of `value` in 0..size-1."""
    bits = (value + key) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)
    return ((bits >> np.uint64(32)) * size) >> np.uint64(32)


@kernel
def _rounds(
    rows: np.ndarray, columns: np.ndarray, down: np.uint64, across: np.uint64, keys: np.ndarray
) -> None:
    """Round by round, not cell by cell, since each round of a cell waits for the one before."""
    for key in keys:
        for i in range(len(rows)):
            row = rows[i] + _scramble(columns[i], key, down)
            rows[i] = min(row, row - down)
        rows, columns, down, across = columns, rows, across, down


@kernel(nogil=False)
def permute(positions: np.ndarray, length: int, width: int, keys: np.ndarray) -> np.ndarray:
    """Where a keyed permutation of 0..length-1 sends each position.

    It is a Feistel network on a grid `width` wide that just covers `length`, with a round for each
    key. A result in the grid's few spare cells goes through again.
    """
    count, out = len(positions), np.empty_like(positions)
    across, down = np.uint64(width), np.uint64((length + width - 1) // width)
    rows, columns = np.empty(count, np.uint64), np.empty(count, np.uint64)
    for i in range(count):
        rows[i], columns[i] = np.uint64(positions[i]) // across, np.uint64(positions[i]) % across
    _rounds(rows, columns, down, across, keys)
    for i in range(count):
        while rows[i] * across + columns[i] >= np.uint64(length):
            _rounds(rows[i : i + 1], columns[i : i + 1], down, across, keys)
        out[i] = rows[i] * across + columns[i]
    return out


@kernel(nogil=False)
def cut(ids: np.ndarray, sizes: np.ndarray, limits: np.ndarray, most: int) -> np.ndarray:
    """Where each full batch of `ids` ends. `sizes` has a row a sample, and each fits `limits`."""
    ends, found, start = np.empty(len(ids), np.int64), 0, 0
    used = np.zeros_like(limits)
    for i in range(len(ids)):
        fits = True
        for t in range(len(limits)):
            used[t] += sizes[ids[i], t]
            fits &= used[t] <= limits[t]
        if not fits:
            ends[found], found, start = i, found + 1, i
            for t in range(len(limits)):
                used[t] = sizes[ids[i], t]
        if i + 1 - start == most:
            ends[found], found, start = i + 1, found + 1, i + 1
            for t in range(len(limits)):
                used[t] = 0
    return ends[:found]
