"""Copies of scattered rows of one width."""

import numpy as np

from ladle._kernels.jit import kernel, memcpy, prefetch


@kernel
def copy(target: int, places: np.ndarray, source: int, rows: np.ndarray, width: int) -> None:
    """Copy `rows` at the address `source` to `places` at `target`, or to its start if none.

    The caller checks the bounds.
    """
    count, reach = len(rows), min(width, 1024)
    ahead = max(4, 96 // (reach // 64 + 2))
    for i in range(count):
        if i + ahead < count:
            start = source + rows[i + ahead] * width
            for line in range(start & ~63, start + reach, 64):
                prefetch(line)
        to = target + (places[i] if len(places) else i) * width
        origin = source + rows[i] * width
        # A constant size compiles to one move.
        if width == 8:
            memcpy(to, origin, 8)
        elif width == 4:
            memcpy(to, origin, 4)
        else:
            memcpy(to, origin, width)
