"""Padding a batch of graphs to fixed sizes."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ladle._data.block import Block, block_of
from ladle._data.dataset import Dataset
from ladle._data.gather import Gather
from ladle._data.record import Record
from ladle._data.roles import FACTS, SAMPLES, STACKED, Layout, Objects, Path, Role, label
from ladle._data.source import Source, unwrapped
from ladle._data.step import Step
from ladle._store.reader import Stored

_EVERY_FACT = 0xFF


class Padding:
    """One dummy graph follows the real ones and owns all padding; empty graphs fill the rest."""

    def __init__(self, sizes: dict[Path, int], fill: Mapping[Any, Any], source: Source) -> None:
        self._sizes, self._source = sizes, source
        # An empty graph's one reference points into the dummy, which no stored sample can do.
        roles = [field.role for field in source.schema.fields.values()]
        self._refers_once = any(role.into and role.table == SAMPLES for role in roles)
        self._fill = {"sample_id": -1, **fill}

    def __call__(self, batch: Any) -> Record:
        if not isinstance(batch, Record) or batch._ptrs is None:
            raise TypeError("pad=True needs a batch of graphs, but a transform gave something else")
        counts, graphs, roles = batch._counts, len(batch), batch._layout.roles
        sizes = {table: self._sizes.get(table, 0) for table in counts}
        targets = {SAMPLES, *(table for role in roles.values() for table in role.into)}
        for table, rows in counts.items():
            if rows + (table in targets) > sizes[table]:
                raise ValueError(
                    f"the transforms left {rows} rows of {label(table)}, too many to pad to "
                    f"{sizes[table]}; apply them with data.map, so that the budget sees them"
                )
        for name in self._fill.keys() - {"sample_id", *roles, *(path[-1] for path in roles)}:
            raise ValueError(f"there is a fill value for {name!r}, but the batch has no such field")
        values: dict[Path, Any] = {}
        for path, role in roles.items():
            value, size = batch._values[path], sizes[role.table]
            if isinstance(value, list):
                empty = None if isinstance(value, Objects) else value[0][:0] if value else ""
                values[path] = type(value)([*value, *[empty] * (size - graphs)])
                continue
            if role.into:
                fill: Any = [counts[table] for table in role.into]
            elif path[-1] == FACTS:
                fill = _EVERY_FACT
            else:
                fill = self._fill.get(path, self._fill.get(path[-1]))
            values[path] = _padded(value, size, role.axis, fill)
        slots = sizes[SAMPLES] + 1
        ptrs = {table: _padded(ptr, slots, 0, sizes[table]) for table, ptr in batch._ptrs.items()}
        owners = {t: _padded(rows, sizes[t], 0, graphs) for t, rows in batch._owners.items()}
        padded = batch._of(batch._layout, values, sizes, ptrs, owners)
        return _masked(padded, graphs, _masked_layout(padded))

    def load(self, steps: Sequence[Step]) -> list[Record]:
        """Padded batches: straight from the columns, if there are any, to save a second copy."""
        data, requests = unwrapped(self._source, [step.ids for step in steps])
        if not isinstance(data, Dataset) or self._refers_once:
            return [self(batch) for batch in self._source._load(steps)]
        gather, dummies, layout = self._stretching
        with data._reading(requests) if isinstance(data, Stored) else contextlib.nullcontext():
            batches = gather([np.concatenate([ids, dummies[len(ids) :]]) for ids in requests])
        return [_masked(b, len(ids), layout) for b, ids in zip(batches, requests, strict=True)]

    @cached_property
    def _stretching(self) -> tuple[Gather, np.ndarray, Layout]:
        """A gather with one more sample: the dummy graph of a batch that has no other."""
        data: Any = unwrapped(self._source, [])[0]
        empty = self(data.take([]))
        block = block_of(empty)
        block = Block(data.schema, block.length, block.columns, block.offsets)
        dummies = np.full(self._sizes[SAMPLES], len(data))
        return Gather([*data._blocks, block], filler=len(data)), dummies, empty._layout

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stretching"}


def _padded(array: np.ndarray, size: int, axis: int, fill: Any) -> np.ndarray:
    shape = list(array.shape)
    rows, shape[axis] = shape[axis], size
    out = np.empty(shape, array.dtype)
    view = out.swapaxes(0, axis)
    view[:rows] = array.swapaxes(0, axis)
    view[rows:] = array.dtype.type() if fill is None else fill
    if array.dtype.kind in "biu" and np.ndim(fill) == 0 and fill and array.dtype.type(fill) != fill:
        raise ValueError(f"the fill value {fill} does not suit a field of {array.dtype}")
    return out


def _masked_layout(batch: Record) -> Layout:
    roles, nodes, edges = batch._layout
    masks: dict[Path, Role] = {("graph_mask",): STACKED}
    for tables, name in ((nodes, "node_mask"), (edges, "edge_mask")):
        masks |= {(*batch._prefix(table), name): Role(table) for table in tables}
    for path in masks.keys() & roles.keys():
        raise ValueError(f"padding would overwrite the field {label(path)}; rename it")
    return Layout(roles | masks, nodes, edges)


def _masked(batch: Any, graphs: int, layout: Layout) -> Record:
    """Add to a padded batch the masks that `layout` ends with."""
    for path, role in list(layout.roles.items())[len(batch._values) :]:
        real = graphs if role.stacked else batch._ptrs[role.table][graphs]
        batch._values[path] = mask = np.zeros(batch._counts[role.table], bool)
        mask[:real] = True
    return batch._of(layout, batch._values, batch._counts, batch._ptrs, batch._owners)
