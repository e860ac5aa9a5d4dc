"""An epoch's stream of ids, cut into rounds of one batch for each rank."""

import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ladle._data.step import Step
from ladle._order.cutters import ByCount, BySize
from ladle._order.orders import Order

POLICIES = ("keep", "drop", "fill", "roll")


class Cursor(NamedTuple):
    """A place between two steps. It is the same on every rank."""

    epoch: int = 0
    position: int = 0
    step: int = 0
    tail: tuple[int, ...] = ()
    """Ids rolled over from the epoch before. They stand at the positions just below 0."""


class Stream(Protocol):
    chunk: int
    """How many ids are worth reading at once."""

    def read(self, start: int, count: int) -> np.ndarray:
        """The ids at these positions; fewer at the end."""

    def again(self, start: int, count: int) -> np.ndarray:
        """Ids from the stream's beginning, going round as often as it takes."""


class OrderStream:
    chunk = 4096

    def __init__(self, order: Order) -> None:
        self.order = order

    def read(self, start: int, count: int) -> np.ndarray:
        return self.order.at(np.arange(start, min(start + count, len(self.order))))

    def again(self, start: int, count: int) -> np.ndarray:
        return self.order.at(np.arange(start, start + count) % len(self.order))


_Share = tuple[np.ndarray, np.ndarray, np.ndarray | None, int]
"""A rank's ids, their positions, which are valid, and the position that follows the round."""


@dataclass(frozen=True)
class Plan:
    cutter: ByCount | BySize
    last: str
    rank: int
    world: int

    def steps(
        self, stream: Stream, seed: int, cursor: Cursor
    ) -> Generator[tuple[Step, Cursor], None, Cursor]:
        """This rank's steps from `cursor` on, each with the cursor that follows it.

        The last step's cursor, which is also returned, is the next epoch's start. Knowing which
        step that is takes a look one round ahead.
        """
        epoch, _, index, tail = cursor
        rolled: list[int] = []
        held = None
        try:
            for ids, positions, valid, after in self._shares(stream, cursor, rolled):
                if held:
                    yield held
                step = Step(ids, positions, seed, epoch, index, valid)
                index += 1
                held = step, Cursor(epoch, max(after, 0), index, tail[after:] if after < 0 else ())
        except Exception:
            if held:
                yield held
            raise
        following = Cursor(epoch + 1, tail=tuple(rolled))
        if held:
            yield held[0], following
        return following

    def count(self, order: Order | int, cursor: Cursor) -> int:
        """The steps of the cursor's epoch, those before it included."""
        if isinstance(self.cutter, BySize):
            assert isinstance(order, Order)
            return cursor.step + sum(1 for _ in self._shares(OrderStream(order), cursor, []))
        length = order if isinstance(order, int) else len(order)
        left = len(cursor.tail) + max(length - cursor.position, 0)
        rounds, rest = divmod(left, self.cutter.size * self.world)
        return cursor.step + rounds + (rest > 0 and self.last in ("keep", "fill"))

    def _shares(self, stream: Stream, cursor: Cursor, rolled: list[int]) -> Iterator[_Share]:
        ids, positions = np.array(cursor.tail, np.int64), np.arange(-len(cursor.tail), 0)
        at, world, ended = cursor.position, self.world, False
        if isinstance(stream, OrderStream) and isinstance(self.cutter, ByCount) and not len(ids):
            at = yield from self._whole_rounds(stream, self.cutter.size, at)
        while not ended:
            count = max(stream.chunk, len(ids))
            more = stream.read(at, count)
            ids, positions = self._extend(ids, positions, more, at)
            at, ended = at + len(more), len(more) < count
            ends = [0, *self.cutter.ends(ids)]
            done = (len(ends) - 1) // world * world
            for first in range(0, done, world):
                start, stop = ends[first + self.rank], ends[first + self.rank + 1]
                after = int(positions[ends[first + world] - 1]) + 1
                yield ids[start:stop], positions[start:stop], None, after
            ids, positions = ids[ends[done] :], positions[ends[done] :]
        if self.last == "roll":
            rolled += ids.tolist()
        elif len(ids) and self.last != "drop":
            yield self._last_share(stream, ids, positions, at)

    def _whole_rounds(
        self, stream: OrderStream, size: int, at: int
    ) -> Generator[_Share, None, int]:
        """Rounds of a fixed size are arithmetic, so a rank looks up only its own ids."""
        span = size * self.world
        while (rounds := min((len(stream.order) - at) // span, -(-stream.chunk // size))) > 0:
            starts = at + self.rank * size + span * np.arange(rounds)
            positions = starts[:, None] + np.arange(size)
            ids = stream.order.at(positions.ravel()).reshape(rounds, size)
            for own, places in zip(ids, positions, strict=True):
                at += span
                yield own, places, None, at
        return at

    def _extend(
        self, ids: np.ndarray, positions: np.ndarray, more: np.ndarray, at: int
    ) -> tuple[np.ndarray, np.ndarray]:
        ids = np.concatenate([ids, more])
        positions = np.concatenate([positions, np.arange(at, at + len(more))])
        if self.cutter.usable is None:
            return ids, positions
        usable = self.cutter.usable[ids]
        return ids[usable], positions[usable]

    def _last_share(
        self, stream: Stream, ids: np.ndarray, positions: np.ndarray, end: int
    ) -> _Share:
        """The round that the stream could not fill. Fillers stand at positions past its `end`."""
        real, at = len(ids), end
        keep = self.last == "keep"
        ends = self._spread(ids) if keep else []
        while len(ids) < self.world if keep else len(ends) <= self.world:
            more = stream.again(at - end, len(ids))
            ids, positions = self._extend(ids, positions, more, at)
            at += len(more)
            ends = list(range(self.world + 1)) if keep else [0, *self.cutter.ends(ids)]
        start, stop = ends[self.rank], ends[self.rank + 1]
        return ids[start:stop], positions[start:stop], np.arange(start, stop) < real, end

    def _spread(self, ids: np.ndarray) -> list[int]:
        """Cuts that give every rank some of `ids`: even ones, where those fit."""
        size, extra = divmod(len(ids), self.world)
        ends = [rank * size + min(rank, extra) for rank in range(self.world + 1)]
        if all(self.cutter.fits(ids[start:stop]) for start, stop in itertools.pairwise(ends)):
            return ends
        ends = sorted({0, *self.cutter.ends(ids), len(ids)})
        while len(ends) <= self.world:
            widest = int(np.argmax(np.diff(ends)))
            ends.insert(widest + 1, (ends[widest] + ends[widest + 1]) // 2)
        return ends
