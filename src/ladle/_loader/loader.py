"""The loader: it holds a place in the order, and delivers what the workers make."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ladle import _frameworks
from ladle._data.source import Source, check_ids
from ladle._data.step import Step, Transform, as_transforms
from ladle._loader.maker import Maker
from ladle._loader.shard import check_shard, resolve_shard
from ladle._loader.sources import Feed, FeedPass, Items, as_source
from ladle._loader.stats import Stats
from ladle._loader.workers import Workers
from ladle._order import state
from ladle._order.budget import Budget, cutter_for, padded_sizes, sized
from ladle._order.cutters import ByCount, BySize
from ladle._order.orders import Order, whole_number
from ladle._order.plan import POLICIES, Cursor, OrderStream, Plan
from ladle._order.samplers import Random, Sampler, Sequential, as_sampler, is_builtin, order_of
from ladle.transforms._padding import Padding


class Loader:
    """Batches from a dataset, arrays, a list of samples or an iterable, epoch after epoch.

    - `batch_size` is a count for each rank, or a `Budget`.
    - `shuffle`, `seed` and `sampler` give the order.
    - `last` is "keep", "drop", "fill" or "roll", for a short last batch.
    - `shard` is `(rank, world)` or "auto".
    - `transform` is `fn(batch, step) -> batch` on NumPy, or a list of them.
    - `workers` counts threads, or `processes`; 0 works in the caller, and None chooses. They stay
      at most `prefetch` batches ahead, and a batch may take `timeout` seconds.
    - `to` is "numpy", "torch", "pyg", "jax" or "paddle", and `device` is that framework's.
    - `on_error` is "raise", or "replace" for a sample that cannot be read.
    """

    batch_sampler = None  # Lightning reads this of anything that has a `sampler`

    def __init__(
        self,
        source: Any,
        batch_size: int | Budget = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        sampler: Sampler | None = None,
        last: str = "keep",
        shard: tuple[int, int] | str | None = None,
        transform: Transform | Iterable[Transform] | None = None,
        workers: int | None = None,
        processes: bool | str = False,
        prefetch: int | None = None,
        timeout: float | None = None,
        to: str = "numpy",
        device: Any = None,
        on_error: str = "raise",
    ) -> None:
        _check_choice("last", last, POLICIES)
        _check_choice("on_error", on_error, ("raise", "replace"))
        _check_choice("processes", processes, (False, True, "fork", "spawn", "forkserver"))
        check_shard(shard)
        if shuffle and sampler is not None:
            raise ValueError("give shuffle=True or a sampler; for both, use sampler.then(Random())")
        if timeout is not None and (workers == 0 or not timeout > 0):
            raise ValueError("a timeout must be above 0, and needs workers to watch")
        source = as_source(source)
        if isinstance(source, Feed) and (
            shuffle or sampler is not None or isinstance(batch_size, Budget)
        ):
            raise ValueError("an iterable is read in order and by count; ladle.pack it first")
        self._sampler = as_sampler(
            (Random() if shuffle else Sequential()) if sampler is None else sampler
        )
        self._seed, self._last, self._shard = whole_number(seed, "seed", -(2**63)), last, shard

        self._cutter: ByCount | BySize
        pad, fits, replace = None, None, on_error == "replace"
        if isinstance(batch_size, Budget):
            source = sized(source.items if isinstance(source, Items) else source)
            if batch_size.pad:
                pad = Padding(padded_sizes(batch_size, source), batch_size.fill, source)
            self._cutter = cutter_for(batch_size, source)
            fits = self._cutter.fits if replace else None
        else:
            self._cutter = ByCount(whole_number(batch_size, "batch_size", 1))
        self._source: Source | Feed = source

        handoff = functools.partial(_frameworks.handoff, to, device)
        handoff()  # a missing extra or device raises now
        indexed = source if isinstance(source, Source) else None
        self._workers = Workers(
            Maker(indexed, as_transforms(transform), pad, replace, fits, bool(processes)),
            handoff,
            None if workers is None else whole_number(workers, "workers"),
            processes,
            None if prefetch is None else whole_number(prefetch, "prefetch", 1),
            timeout,
        )

        self._cursor = self._start = Cursor()
        self._owner: object = None  # the pass that is running, or was left, in the cursor's epoch
        self._running = False
        self._told: int | None = None  # what `len` first gave since `set_epoch`, as a trainer keeps
        self._stats = Stats()
        self._cache: dict[str, tuple[Any, Any]] = {}
        # Ladle's samplers raise now if they cannot suit the source. A user's may not be ready.
        if indexed is not None and is_builtin(self._sampler):
            self._order(0, self._seed)

    def __iter__(self) -> Iterator[Any]:
        return self._pass(with_steps=False)

    def steps(self) -> Iterator[tuple[Any, Step]]:
        """One epoch of `(batch, step)`."""
        return self._pass(with_steps=True)

    def _pass(self, with_steps: bool) -> Iterator[Any]:
        start = self._cursor = self._start = self._due()
        self._owner = me = object()
        self._running, self._stats = True, Stats()
        plan, feed = self._plan(), None
        if isinstance(self._source, Feed):
            assert isinstance(self._cutter, ByCount)
            feed = FeedPass(self._source, self._cutter.size * plan.world, start.tail)
        stream = feed or OrderStream(self._order(start.epoch, self._seed))
        ending: list[Cursor] = []
        steps = _noting_end(plan.steps(stream, self._seed, start), ending)
        batches, cursor = self._workers.batches(steps, start, self._stats, feed), start

        def finish(following: Cursor) -> None:
            if feed:
                feed.finish(following.tail)
            if self._owner is me:
                self._jump(following)

        try:
            for batch, step, cursor in batches:
                if cursor.epoch != start.epoch:
                    finish(cursor)
                elif self._owner is me:
                    self._cursor = cursor
                yield (batch, step) if with_steps else batch
            if cursor is start:
                finish(ending[0])
        finally:
            batches.close()
            if self._owner is me:
                self._running = False

    def _due(self) -> Cursor:
        """Where the next pass starts. One that was left early gives up the rest of its epoch."""
        return self._cursor if self._owner is None else Cursor(self._cursor.epoch + 1)

    def _plan(self) -> Plan:
        return Plan(self._cutter, self._last, *resolve_shard(self._shard))

    def _cached(self, name: str, key: Any, compute: Any) -> Any:
        if name not in self._cache or self._cache[name][0] != key:
            self._cache[name] = key, compute()
        return self._cache[name][1]

    def _order(self, epoch: int, seed: int) -> Order:
        assert isinstance(self._source, Source)
        key = len(self._source), epoch, seed
        return self._cached("order", key, lambda: order_of(self._sampler, *key))

    def __len__(self) -> int:
        """The steps of the running epoch, or else of the coming one."""
        cursor, plan = self._start if self._running else self._due(), self._plan()
        if isinstance(self._source, Feed):
            with contextlib.suppress(TypeError):
                return plan.count(len(self._source.iterable), cursor)  # type: ignore[arg-type]
            raise TypeError("a loader over an iterable without a length has none either")
        order = self._order(cursor.epoch, self._seed)
        steps = self._cached("len", (order, cursor, plan.world), lambda: plan.count(order, cursor))
        self._told = self._told or steps
        return int(steps)

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass epoch `epoch`. If that one is due anyway, its place is kept."""
        if whole_number(epoch, "the epoch") != self._cursor.epoch or self._owner is not None:
            self._jump(Cursor(int(epoch)))
        self._told = None

    @property
    def sampler(self) -> "_SamplerHandle":
        """For trainers that call `loader.sampler.set_epoch`."""
        return _SamplerHandle(self)

    def _jump(self, cursor: Cursor) -> None:
        self._cursor, self._owner, self._running = cursor, None, False

    def _fingerprints(self, epoch: int, seed: int) -> dict[str, str]:
        if isinstance(self._source, Feed):
            return {"source": "iterable", "sampler": "in order"}
        source = self._cached("source", len(self._source), self._source._fingerprint)
        return {"source": source, "sampler": state.fingerprint(self._order(epoch, seed))}

    def state_dict(self) -> dict[str, Any]:
        """The place after the last delivered batch, as plain JSON. Every rank has the same."""
        return state.save(
            self._cursor, self._seed, self._fingerprints(self._cursor.epoch, self._seed)
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a saved place and seed, with any workers, batch size or world."""
        cursor, seed, prints = state.load(state_dict)
        for part, own in self._fingerprints(cursor.epoch, seed).items():
            if prints.get(part) != own:
                raise ValueError(
                    f"this state was saved with another {part} (fingerprint {prints.get(part)}, "
                    f"not {own}); use the same one, or start an epoch afresh with set_epoch"
                )
        if isinstance(self._source, Source):
            check_ids(list(cursor.tail), len(self._source))
        self._seed = seed
        self._jump(cursor)

    def stats(self) -> Stats:
        """Where the time of the running pass, or else the last one, went."""
        return dataclasses.replace(self._stats)

    def __getstate__(self) -> dict[str, Any]:
        # Trainers that spawn their ranks pickle the loader.
        return vars(self) | {"_cache": {}, "_running": False}


class _SamplerHandle:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        told = self._loader._told
        self._loader.set_epoch(epoch)
        if told is not None and told != (steps := len(self._loader)):
            warnings.warn(
                f"epoch {epoch} has {steps} steps, but the loader's length was read as {told}. A "
                "trainer that kept that number will cut the epoch short or skip its validation. "
                "For Lightning, follow docs/lightning.md: keep one loader, call its set_epoch in "
                "train_dataloader, load its state in on_load_checkpoint, and give the Trainer "
                "reload_dataloaders_every_n_epochs=1",
                stacklevel=2,
            )


def _check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def _noting_end(steps: Any, ending: list[Cursor]) -> Iterator[tuple[Step, Cursor]]:
    """An epoch without steps has no last delivery to carry the cursor that follows it."""
    ending.append((yield from steps))
