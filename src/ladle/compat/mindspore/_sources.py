"""Datasets that a sampler orders."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from functools import partial
from typing import Any

from ladle._data.source import Source
from ladle._data.step import Step
from ladle._loader.loader import Loader
from ladle.compat.mindspore import _samplers
from ladle.compat.mindspore._dataset import Dataset, Epochs, Pushed, Row
from ladle.compat.mindspore._samplers import Sampler, check_sampler, flag, lineage

# Rows come from the loader in lists of this many, since a step costs more than a small row.
_CHUNK = 16


class Sampled(Dataset):
    """Its source's `take` gives a list of rows."""

    def __init__(
        self, source: Source, columns: list[str], sampler: Sampler, **loading: Any
    ) -> None:
        super().__init__(columns)
        self._source, self._samplers, self._loading = source, [sampler], loading

    def add_sampler(self, new_sampler: Sampler) -> None:
        """Let `new_sampler` pick among the rows that the present one gives."""
        self._samplers.append(check_sampler(new_sampler))

    def use_sampler(self, new_sampler: Sampler) -> None:
        """Put `new_sampler` in place of the last one, whose child stays."""
        child = self._samplers[-1].child_sampler
        self._samplers[-1:] = [*([] if child is None else [child]), check_sampler(new_sampler)]

    def _chain(self) -> list[Sampler]:
        return [own for sampler in self._samplers for own in lineage(sampler)]

    def is_sharded(self) -> bool:
        return _samplers.is_sharded(self._chain())

    def get_dataset_size(self) -> int:
        return _samplers.epoch_length(self._chain(), len(self._source))

    def _epochs(self, seed: int, pushed: Pushed) -> Epochs:
        loading = self._loading
        if pushed.workers > (loading["workers"] or 0):
            loading = {**loading, "workers": pushed.workers}
        loader = Loader(
            self._source,
            _CHUNK,
            sampler=_samplers.translate(self._chain()),
            seed=seed,
            shard=(0, 1),
            transform=partial(_applied, pushed),
            **loading,
        )
        for epoch in itertools.count():
            loader.set_epoch(epoch)
            yield itertools.chain.from_iterable(loader)


def _applied(pushed: Pushed, rows: list[Row], step: Step) -> list[Row]:
    return list(pushed.apply(rows))


class Passes:
    """Passes over an iterable or a function's results. One that cannot start again raises."""

    def __init__(self, items: Any) -> None:
        # A user's own iterator usually rewinds in `__iter__`; Python's never do.
        native = type(items).__module__ in ("builtins", "itertools")
        self.items, self.once, self._used = items, native and isinstance(items, Iterator), False

    def __iter__(self) -> Iterator[Any]:
        if self.once and self._used:
            kind = type(self.items).__name__
            raise RuntimeError(
                f"a {kind} gives one epoch only; pass a list, or a source's function"
            )
        self._used = True
        return iter(self.items if isinstance(self.items, Iterable) else self.items())


class _Iterable(Sampler):
    def __init__(self, ids: Iterable[int], num_samples: int | None) -> None:
        super().__init__(num_samples)
        self._ids = Passes(ids)

    def __iter__(self) -> Iterator[int]:
        return iter(self._ids)


class _SizedIterable(_Iterable):
    def __len__(self) -> int:
        return len(self._ids.items)


def choose_sampler(
    sampler: Any,
    num_samples: int | None,
    shuffle: bool | None,
    num_shards: int | None,
    shard_id: int | None,
) -> Sampler:
    """The sampler that a dataset's arguments stand for."""
    if sampler is not None:
        others = {"shuffle": shuffle, "num_shards": num_shards, "shard_id": shard_id}
        if isinstance(sampler, Sampler):
            others["num_samples"] = num_samples
        if given := [name for name, value in others.items() if value is not None]:
            raise ValueError(
                "Conflicting arguments during sampler assignments: sampler and "
                f"{', '.join(given)}; give those to the sampler instead"
            )
        if isinstance(sampler, Iterable) and not isinstance(sampler, Sampler | str):
            kind = _SizedIterable if isinstance(sampler, Sized) else _Iterable
            return kind(sampler, num_samples)
        return check_sampler(sampler)
    shuffled = shuffle is None or flag(shuffle, "shuffle")
    if num_shards is not None and shard_id is not None:
        return _samplers.DistributedSampler(num_shards, shard_id, shuffled, num_samples)
    if num_shards is not None or shard_id is not None:
        raise ValueError("give num_shards and shard_id together")
    kind_of_order = _samplers.RandomSampler if shuffled else _samplers.SequentialSampler
    return kind_of_order(num_samples=num_samples)
