"""Samplers: which id stands at each position of an epoch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from ladle._data import foreign
from ladle._data.source import as_ids, check_ids
from ladle._data.step import draws, key_of
from ladle._order.orders import Order, block_shuffle, permutation, uniform, whole_number


class Sampler(ABC):
    """A pure function of (n, epoch, seed). A subclass defines `__call__`."""

    @abstractmethod
    def __call__(self, n: int, epoch: int, seed: int) -> Any:
        """The epoch's ids, each in 0..n-1: an array, a list, a generator or another's result."""

    def then(self, other: "Sampler") -> "Sampler":
        """A sampler in which `other` picks positions in this one's output."""
        return _Chain(self, as_sampler(other))


def as_sampler(sampler: Any) -> Sampler:
    if isinstance(sampler, type):
        raise TypeError(f"a sampler is an object, not a class; pass {sampler.__name__}()")
    if not isinstance(sampler, Sampler):
        raise TypeError(
            f"{sampler!r} is not a ladle.samplers.Sampler; for fixed ids, use samplers.Fixed(ids)"
        )
    return sampler


def order_of(sampler: Sampler, n: int, epoch: int, seed: int) -> Order:
    """A sampler's result, checked."""
    ids = sampler(n, epoch, seed)
    if isinstance(ids, Order):
        # A subclass may hand on a result that was made for another length.
        return Order(len(ids), lambda positions: check_ids(ids.at(positions), n))
    try:
        found = check_ids(list(ids) if isinstance(ids, Iterator) else ids, n).copy()
    except (IndexError, TypeError, ValueError) as error:
        raise type(error)(f"{type(sampler).__name__} gave bad ids: {error}") from error
    return Order(len(found), found.take)


def _count(count: int | None) -> int | None:
    return None if count is None else whole_number(count, "count")


def _at_most(count: int | None, available: int) -> int:
    return available if count is None else min(count, available)


class Sequential(Sampler):
    """Ids in order from `start`, at most `count` of them."""

    def __init__(self, start: int = 0, count: int | None = None) -> None:
        self._start, self._count = whole_number(start, "start"), _count(count)

    def __call__(self, n: int, epoch: int, seed: int) -> Any:
        if self._start and self._start >= n:
            raise ValueError(f"start {self._start} is out of range for {n} samples")
        return Order(_at_most(self._count, n - self._start), lambda places: places + self._start)


class Fixed(Sampler):
    """These ids, in this order. `Fixed(ids).then(Random())` shuffles them."""

    def __init__(self, ids: Any) -> None:
        self._ids = as_ids(ids).copy()

    def __call__(self, n: int, epoch: int, seed: int) -> Any:
        return self._ids


class Random(Sampler):
    """`count` random ids, or as many as there are. Only with replacement can they be more."""

    def __init__(self, count: int | None = None, replacement: bool = False) -> None:
        self._count, self._replacement = _count(count), replacement

    def __call__(self, n: int, epoch: int, seed: int) -> Any:
        key = key_of("random", seed, epoch)
        if not self._replacement or not n:
            return Order(_at_most(self._count, n), permutation(n, key))
        count = n if self._count is None else self._count
        return Order(count, lambda places: (draws(key, places) % np.uint64(n)).astype(np.int64))


class Weighted(Sampler):
    """`count` ids, each drawn in proportion to its weight. There is one weight for each sample."""

    def __init__(self, weights: Any, count: int | None = None, replacement: bool = True) -> None:
        given = foreign.to_array(weights) if foreign.is_tensor(weights) else weights
        weights = np.array(given, np.float64)
        if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("weights must be a vector of finite numbers, none below 0")
        if not weights.any():
            raise ValueError("at least one weight must be above 0")
        weights /= weights.max()
        self._count, self._replacement = _count(count), replacement
        self._table = np.cumsum(weights, out=weights) if replacement else weights

    def __call__(self, n: int, epoch: int, seed: int) -> Any:
        key, table = key_of("weighted", seed, epoch), self._table
        if len(table) != n:
            raise ValueError(f"there are {len(table)} weights for {n} samples")
        if self._replacement:
            return Order(
                n if self._count is None else self._count,
                lambda places: np.searchsorted(table, uniform(key, places) * table[-1], "right"),
            )
        # The first to arrive in a race of exponential times, each at its weight's rate.
        ids = np.flatnonzero(table)
        times = -np.log1p(-uniform(key, ids)) / table[ids]
        return ids[np.argsort(times, kind="stable")[: self._count]]


class Blocks(Sampler):
    """Runs of `size` neighbouring ids in a random order, mixed `window` runs at a time.

    A store that is larger than memory reads far faster this way than fully shuffled.
    """

    def __init__(self, size: int = 1024, window: int = 8) -> None:
        self._size, self._window = whole_number(size, "size", 1), whole_number(window, "window", 1)

    def __call__(self, n: int, epoch: int, seed: int) -> Any:
        key = key_of("blocks", seed, epoch)
        return Order(n, block_shuffle(n, self._size, self._window, key)) if n else []


class _Chain(Sampler):
    def __init__(self, first: Sampler, second: Sampler) -> None:
        self._first, self._second = first, second

    def __call__(self, n: int, epoch: int, seed: int) -> Any:
        ids = order_of(self._first, n, epoch, seed)
        places = order_of(self._second, len(ids), epoch, key_of("then", seed, self._depth) >> 32)
        return Order(len(places), lambda positions: ids.at(places.at(positions)))

    @property
    def _depth(self) -> int:
        return self._first._depth + 1 if isinstance(self._first, _Chain) else 1


def is_builtin(sampler: Sampler) -> bool:
    """Whether asking a sampler runs none of a user's code."""
    if isinstance(sampler, _Chain):
        return is_builtin(sampler._first) and is_builtin(sampler._second)
    return type(sampler) in (Sequential, Fixed, Random, Weighted, Blocks)
