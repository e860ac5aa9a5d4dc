"""Advice to the kernel for stores larger than memory. On one that fits, it would cost time.

By default a page fault reads the pages around it too, which a shuffled read never uses, and faults
come one at a time. So that is switched off, and each batch's rows are asked for at once. Where
requests keep landing in one stretch of samples, as in order or under `samplers.Blocks`, the whole
stretch is asked for, in large reads.
"""

import contextlib
import itertools
import math
import mmap
import os
import pathlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ladle._data.block import Block
from ladle._data.ragged import ptr_from
from ladle._data.roles import SAMPLES
from ladle._store.npy import libc

_STRETCH_BYTES = 1 << 20
# Linux cuts a request down to the device's readahead size, which is this much at least.
_REQUEST_BYTES = 128 << 10
_ALWAYS_FITS = 64 << 20


def memory() -> int:
    """How many bytes of files this process can expect to keep cached."""
    limits = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE]
    with contextlib.suppress(OSError):
        lines = pathlib.Path("/proc/meminfo").read_text().splitlines()
        limits += [int(line.split()[1]) << 10 for line in lines if line.startswith("MemAvailable")]
        limits += _group_limits(pathlib.Path("/proc/self/cgroup"), pathlib.Path("/sys/fs/cgroup"))
    return min(limits)


def _group_limits(groups: pathlib.Path, root: pathlib.Path) -> Iterator[int]:
    """The limits of the container or job, under either version of control groups."""
    files = {"": (root, "memory.max"), "memory": (root / "memory", "memory.limit_in_bytes")}
    for line in groups.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller in files:
            (top, file), group = files[controller], pathlib.Path(name.lstrip("/"))
            for level in (group, *group.parents):
                with contextlib.suppress(OSError, ValueError):
                    yield int((top / level / file).read_text())


class _Column(NamedTuple):
    array: np.ndarray
    offsets: np.ndarray | None


def pager_for(blocks: Sequence[Block]) -> "Pager | None":
    """Nothing if the blocks fit in memory."""
    schema = blocks[0].schema
    tables = schema.tables
    # Offsets come first: they must be in memory before the rows that they locate are asked for.
    parts = [
        [_Column(block.offsets[table], None) for table in tables]
        + [
            _Column(block.columns[name], None if c.table == SAMPLES else block.offsets[c.table])
            for name, c in schema.columns.items()
        ]
        for block in blocks
    ]
    sizes = np.sum([[column.array.nbytes for column in part] for part in parts], axis=0)
    if sizes.sum() < _ALWAYS_FITS:
        return None
    if sizes.sum() < 0.9 * (room := memory()):
        # What is not cached yet then comes in large reads, and stays as huge pages.
        for column in itertools.chain(*parts):
            _advise(column.array, getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL))
        return None
    # The small columns are read so often that they stay cached, and are best left alone.
    order = np.argsort(sizes)
    large = np.sort(order[np.cumsum(sizes[order]) > room // 64])
    firsts = ptr_from([block.length for block in blocks])
    return Pager([[part[place] for place in large] for part in parts], firsts, room)


class Pager:
    """Threads share it without a lock: a lost update costs only some advice."""

    def __init__(self, parts: list[list[_Column]], firsts: np.ndarray, room: int) -> None:
        self._parts, self._firsts = parts, firsts
        arrays = [column.array for part in parts for column in part]
        for array in arrays:
            _advise(array, mmap.MADV_RANDOM)
        length, total = int(firsts[-1]), sum(array.nbytes for array in arrays)
        self._stretch = max(1, _STRETCH_BYTES * length // total)
        stretches = length // self._stretch + 1
        self._hits, self._seen = np.zeros(stretches, np.int64), 0
        # A stretch counts as cached until an eighth of memory has been fetched after it.
        self._life, self._clock = room // 8 * length // total, 0
        self._expiry = np.zeros(stretches, np.int64)

    def fetch(self, ids: np.ndarray) -> None:
        """Start reading what these samples need."""
        ids = np.sort(ids[self._expiry[ids // self._stretch] <= self._clock])
        if not len(ids):
            return
        if self._seen > max(len(self._hits) // 8, 8):
            self._hits[:], self._seen = 0, 0
        owners = ids // self._stretch
        stretches, counts = np.unique(owners, return_counts=True)
        self._hits[stretches] += counts
        self._seen += len(ids)
        by_chance = self._seen / len(self._hits)
        busy = stretches[self._hits[stretches] >= 4 + 4 * by_chance]
        lone = ids[~np.isin(owners, busy)]
        self._clock += len(busy) * self._stretch + len(lone)
        self._expiry[busy] = self._clock + self._life
        starts = np.sort(np.concatenate([busy * self._stretch, lone]))
        stops = np.sort(np.concatenate([(busy + 1) * self._stretch, lone + 1]))
        ends = np.searchsorted(self._firsts, [starts[0], stops[-1] - 1], "right")
        for part in range(ends[0] - 1, min(ends[1], len(self._parts))):
            first, last = self._firsts[part : part + 2]
            own = slice(np.searchsorted(stops, first, "right"), np.searchsorted(starts, last))
            if own.start < own.stop:
                spans = np.clip([starts[own], stops[own]], first, last) - first
                for column in self._parts[part]:
                    _ask(column, spans)


def _advise(array: np.ndarray, advice: int) -> None:
    start = array.ctypes.data & -mmap.PAGESIZE
    libc().madvise(start, array.ctypes.data + array.nbytes - start, advice)


def _ask(column: _Column, spans: np.ndarray) -> None:
    array, offsets = column
    rows = spans if offsets is None else np.clip(offsets[spans], 0, len(array))
    places = array.ctypes.data + rows * (array.itemsize * math.prod(array.shape[1:]))
    madvise = libc().madvise
    for start, stop in zip((places[0] & -mmap.PAGESIZE).tolist(), places[1].tolist(), strict=True):
        for at in range(start, stop, _REQUEST_BYTES):
            madvise(at, min(stop - at, _REQUEST_BYTES), mmap.MADV_WILLNEED)
