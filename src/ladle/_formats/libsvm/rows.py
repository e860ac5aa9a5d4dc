"""Parsed LibSVM rows as flat arrays, and how they are joined and cut."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ladle._formats.growing import Growing


class Rows(NamedTuple):
    """Indices are as written. `qids` and `weights` are empty where the file has none."""

    sizes: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    label_counts: np.ndarray
    labels: np.ndarray
    qids: np.ndarray
    weights: np.ndarray

    def cut(self, count: int) -> tuple["Rows", "Rows"]:
        """The first `count` rows and the rest."""
        entries, labels = self.sizes[:count].sum(), self.label_counts[:count].sum()
        ends = list(zip(self, (count, entries, entries, count, labels, count, count), strict=True))
        return Rows(*(a[:end] for a, end in ends)), Rows(*(a[end:] for a, end in ends))


def join(parts: Iterable[Rows], expected: int = 1) -> Rows:
    """One or more parts as one, without holding both at once. `expected` guesses their count."""
    columns = [Growing(expected) for _ in Rows._fields]
    for part in parts:
        for column, piece in zip(columns, part, strict=True):
            column.extend(piece)
    return Rows(*(column.finish() for column in columns))


class Feed:
    """Hands out the rows of some parts in runs of any length."""

    def __init__(self, parts: Iterable[Rows]) -> None:
        self._parts = iter(parts)
        self._rest = next(self._parts)

    def take(self, count: int) -> Rows:
        return join(self._runs(count))

    def _runs(self, count: int) -> Iterator[Rows]:
        while count > len(self._rest.sizes):
            yield self._rest
            count -= len(self._rest.sizes)
            self._rest = next(self._parts)
        run, self._rest = self._rest.cut(count)
        yield run


def whole_queries(parts: Iterable[Rows]) -> Iterator[Rows]:
    """The same rows, cut only where the qid changes."""
    held: list[Rows] = []
    for part in parts:
        if len(changes := np.flatnonzero(part.qids[1:] != part.qids[:-1])):
            done, part = part.cut(changes[-1] + 1)
            yield join([*held, done])
            held = []
        held.append(part)
    yield join(held)
