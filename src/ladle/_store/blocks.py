"""What users hand to a writer, as blocks of bounded size."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ladle._data import foreign, tree
from ladle._data.block import Block, block_of
from ladle._data.dataset import Dataset, arrays
from ladle._data.ragged import Ragged
from ladle._data.record import Record
from ladle._data.source import Source

_PIECE_BYTES, _PIECE_SAMPLES = 8 << 20, 1 << 16


def as_source(data: Any) -> Source | None:
    """A dataset, or columns as one; nothing for what must be taken sample by sample."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str | bytes) or not (hasattr(data, "__iter__") or hasattr(data, "__len__")):
        raise TypeError(
            f"expected a dataset or an iterable of samples, not {type(data).__name__}; "
            "the data comes first, then the path"
        )
    whole = isinstance(data, Mapping | Record | Ragged | np.ndarray)
    whole = whole or foreign.is_tensor(data) or foreign.is_sparse(data) or foreign.is_lazy(data)
    return arrays(data) if whole else None


def next_count(block: Block) -> int:
    """How many samples like these make a piece. It grows gently, in case later ones are larger."""
    fitting = _PIECE_BYTES * block.length // (block.nbytes + 1)
    return max(1, min(fitting, _PIECE_SAMPLES, 8 * block.length))


def pieces(source: Source, first: int = 0) -> Iterator[Block]:
    """At least one block, so that an empty source still shows its schema."""
    start, count = 0, 1
    while True:
        ids = np.arange(start, min(start + count, len(source)))
        block = block_of(source.take(ids), first + start)
        if block.length != len(ids):
            raise ValueError(f"the source gave {block.length} samples for {len(ids)} ids")
        yield block
        start, count = start + len(ids), next_count(block)
        if start == len(source):
            return


def views(data: Dataset, size: int = 4 * _PIECE_BYTES) -> Iterator[Block]:
    """As `pieces`, without a gather, for columns that were checked when they were packed."""
    columns = data.schema.columns
    for block in data._blocks:
        step = max(1, size * block.length // (block.nbytes + 1))
        for start in range(0, max(block.length, 1), step):
            stop = min(start + step, block.length)
            ptrs = {table: block.offsets[table][start : stop + 1] for table in data.schema.tables}
            rows = {}
            for name, column in columns.items():
                ends = ptrs.get(column.table, (start, stop))
                rows[name] = block.columns[name][ends[0] : ends[-1]]
            yield Block(data.schema, stop - start, rows, {t: p - p[0] for t, p in ptrs.items()})


def private_copy(sample: Any) -> Any:
    """A sample that stays as it is when its owner reuses the arrays."""
    if isinstance(sample, int | float | str | bytes | np.generic):
        return sample
    if isinstance(sample, np.ndarray):
        return sample.copy()
    if isinstance(sample, Record):
        return sample._map(private_copy)
    if isinstance(sample, Ragged):
        return Ragged(private_copy(sample.values), sample.ptr)
    if foreign.is_tensor(sample):
        return sample.detach().clone()
    if (members := tree.members(sample)) is not None:
        return tree.build(tree.kind_of(sample), {key: private_copy(own) for key, own in members})
    return sample.clone() if hasattr(sample, "clone") else copy.deepcopy(sample)
