"""A vector that is filled piece by piece, when its length is unknown or not to be trusted."""

from pathlib import Path

import numpy as np

_MOST_EXPECTED = 512


def expected_pieces(paths: list[Path], block: int) -> int:
    """A little over the number of blocks of this size in uncompressed files."""
    return min(sum(path.stat().st_size // block * 9 // 8 + 1 for path in paths), _MOST_EXPECTED)


class Growing:
    """Spare room is never touched, so it takes no memory. The type widens as pieces need."""

    def __init__(self, pieces: int = 1) -> None:
        """`pieces` guesses how many pieces like the first will come, which saves moving them."""
        self._pieces = pieces
        self._room: np.ndarray = np.empty(0, bool)
        self._used = 0

    def extend(self, piece: np.ndarray) -> None:
        end = self._used + len(piece)
        dtype = np.promote_types(self._room.dtype, piece.dtype)
        if end > len(self._room) or dtype != self._room.dtype:
            room = np.empty(max(end, 2 * self._used) if self._used else end * self._pieces, dtype)
            room[: self._used] = self._room[: self._used]
            self._room = room
        self._room[self._used : end] = piece
        self._used = end

    def finish(self) -> np.ndarray:
        self._room.resize(self._used, refcheck=False)
        return self._room
