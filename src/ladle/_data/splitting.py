"""Random splits and folds, as ids."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ladle._data import foreign
from ladle._data.step import draws, key_of


def _dealing_order(length: int, seed: int, labels: Any) -> np.ndarray:
    """The ids in a random order, class after class."""
    keys = draws(key_of("split", operator.index(seed)), np.arange(length))
    if labels is None:
        return np.argsort(keys)
    labels = foreign.to_array(labels)
    if labels.size != length or len(labels) != length:
        raise ValueError(f"stratify needs one label for each of {length} samples: {labels.shape}")
    return np.lexsort((keys, np.unique(labels.ravel(), return_inverse=True)[1]))


def split(length: int, fractions: Sequence[float], seed: int, labels: Any) -> list[np.ndarray]:
    shares = np.asarray(fractions, np.float64)
    if shares.ndim != 1 or (shares < 0).any() or not np.isclose(shares.sum(), 1):
        raise ValueError(f"the fractions must be 0 or more and add up to 1, not {fractions}")
    ends = np.rint(np.cumsum(shares) / shares.sum() * length).astype(np.int64)
    sizes = np.diff(ends, prepend=0)
    # Each part's turns are spread evenly along the order, so every class gives it its share.
    turns = np.concatenate([(np.arange(size) + 0.5) / max(size, 1) for size in sizes])
    parts = np.repeat(np.arange(len(sizes)), sizes)[np.argsort(turns, kind="stable")]
    order = _dealing_order(length, seed, labels)
    return [np.sort(order[parts == part]) for part in range(len(sizes))]


def folds(length: int, count: int, seed: int, labels: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    if not 2 <= count <= length:
        raise ValueError(f"{length} samples make 2 to {length} folds, not {count}")
    fold = np.empty(length, np.int64)
    fold[_dealing_order(length, seed, labels)] = np.arange(length) % count
    return [(np.flatnonzero(fold != own), np.flatnonzero(fold == own)) for own in range(count)]
