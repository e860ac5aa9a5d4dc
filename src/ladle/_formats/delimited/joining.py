"""Blocks of rows, joined end to end."""

from collections.abc import Iterable
from typing import Any

import numpy as np


class _Pile:
    """Rows in a buffer that grows in place, so that joining blocks needs no second copy.

    Where the length can be guessed, `Growing` is several times quicker.
    """

    def __init__(self, first: np.ndarray) -> None:
        self.bytes, self.dtype, self.shape = bytearray(), first.dtype, first.shape[1:]

    def append(self, rows: np.ndarray) -> None:
        if rows.dtype != self.dtype and rows.dtype.kind == "f":
            self.bytes, self.dtype = bytearray(self.array().astype(rows.dtype).data), rows.dtype
        self.bytes += np.ascontiguousarray(rows, self.dtype).reshape(-1).data

    def array(self) -> np.ndarray:
        return np.frombuffer(self.bytes, self.dtype).reshape(-1, *self.shape)


def joined(blocks: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Blocks end to end. AUTO columns are real if any block's are."""
    parts: dict[str, Any] = {}
    for block in blocks:
        for name, rows in block.items():
            if name not in parts:
                parts[name] = _Pile(rows) if isinstance(rows, np.ndarray) else []
            parts[name].append(rows)
    return {
        name: part.array() if isinstance(part, _Pile) else _chunked(part)
        for name, part in parts.items()
    }


def _chunked(parts: list[Any]) -> Any:
    import pyarrow as pa

    return pa.chunked_array(parts)
