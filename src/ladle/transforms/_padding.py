"""Padding a batch of graphs to fixed sizes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ladle._data.record import Record
from ladle._data.roles import FACTS, SAMPLES, STACKED, Layout, Objects, Path, Role, label
from ladle._data.schema import Schema

_EVERY_FACT = 0xFF


class Padding:
    """One dummy graph follows the real ones and owns all padding; empty graphs fill the rest."""

    def __init__(self, sizes: dict[Path, int], fill: Mapping[Any, Any], schema: Schema) -> None:
        self._sizes = sizes
        self._fill = {"sample_id": -1, **fill}

    def __call__(self, batch: Any) -> Record:
        if not isinstance(batch, Record) or batch._ptrs is None:
            raise TypeError("pad=True needs a batch of graphs, but a transform gave something else")
        counts, graphs = batch._counts, len(batch)
        sizes = {table: self._sizes.get(table, 0) for table in counts}
        roles, nodes, edges = batch._layout
        targets = {table for role in roles.values() for table in role.into}
        for table, rows in counts.items():
            if rows + (table == SAMPLES or table in targets) > sizes[table]:
                raise ValueError(
                    f"after its transforms the batch has {rows} rows of {label(table)}, too many to "
                    f"pad to {sizes[table]}; apply them with data.map, so that the budget sees them"
                )
        values = {}
        for path, role in roles.items():
            value, size = batch._values[path], sizes[role.table]
            if isinstance(value, list):
                empty = None if isinstance(value, Objects) else value[0][:0]
                values[path] = type(value)([*value, *[empty] * (size - graphs)])
            elif role.into:
                first = [counts[table] for table in role.into]
                values[path] = _padded(value, size, role.axis, first)
            else:
                fill = (
                    _EVERY_FACT
                    if path[-1] == FACTS
                    else self._fill.get(path, self._fill.get(path[-1]))
                )
                values[path] = _padded(value, size, role.axis, fill)
        roles = dict(roles)
        for tables, name in (([SAMPLES], "graph_mask"), (nodes, "node_mask"), (edges, "edge_mask")):
            for table in tables:
                path = (name,) if table == SAMPLES else (*batch._prefix(table), name)
                if path in roles:
                    raise ValueError(f"padding would overwrite the field {label(path)}; rename it")
                roles[path] = STACKED if table == SAMPLES else Role(table)
                values[path] = mask = np.zeros(sizes[table], bool)
                mask[: counts[table]] = True
        slots = sizes[SAMPLES] + 1
        ptrs = {table: _padded(ptr, slots, 0, sizes[table]) for table, ptr in batch._ptrs.items()}
        owners = {t: _padded(rows, sizes[t], 0, graphs) for t, rows in batch._owners.items()}
        return batch._of(Layout(roles, nodes, edges), values, sizes, ptrs, owners)


def _padded(array: np.ndarray, size: int, axis: int, fill: Any) -> np.ndarray:
    shape = list(array.shape)
    rows, shape[axis] = shape[axis], size
    out = np.empty(shape, array.dtype)
    if axis:
        view, array = out.swapaxes(0, axis), array.swapaxes(0, axis)
    else:
        view = out
    view[:rows] = array
    view[rows:] = array.dtype.type() if fill is None else fill
    return out
