"""PyG's `Data` and `HeteroData` into a batch, by PyG's own rules.

PyG says along which axis a field joins and by how much it shifts, but not whose rows it has. A
field shares the table of the nodes, the edges or the graphs if the counts agree in every sample,
and otherwise gets its own. Its values come out the same either way.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ladle._data import foreign, join
from ladle._data.draft import edge_facts
from ladle._data.graph import Graph
from ladle._data.hetero import HeteroGraph
from ladle._data.ragged import ptr_from
from ladle._data.record import Record
from ladle._data.roles import (
    BY_ROW,
    EDGES,
    FROM_INDEX,
    NODES,
    SAMPLES,
    STACKED,
    Path,
    Role,
    as_path,
    check_depth,
    label,
    own_table,
)

NODE_NAMES = frozenset({"x", "feat", "pos", "node_type", "n_id"})
_DERIVED = frozenset({"num_nodes", "ptr", "batch"})


def is_data(value: Any) -> bool:
    return foreign.is_a(value, "torch_geometric.data.data", "BaseData")


def collate(samples: Sequence[Any], ids: join.Ids) -> Record:
    hetero = foreign.is_a(samples[0], "torch_geometric.data", "HeteroData")
    joiner = join.Joiner(ids)
    groups: dict[Path, _Stores] = {}
    for place, sample in enumerate(samples):
        for store in sample.stores:
            prefix = () if store._key is None else as_path(store._key)
            if prefix not in groups:
                groups[prefix] = _Stores(joiner, prefix)
            groups[prefix].add(place, sample, store)
    nodes = [prefix for prefix in groups if len(prefix) == 1] if hetero else [NODES]
    edges = [prefix for prefix in groups if len(prefix) == 3] if hetero else [EDGES]
    for table in nodes:
        group = groups[table if hetero else ()]
        joiner.ptrs[table] = group.ptr([store.num_nodes or 0 for store in group.stores])
    for table in edges:
        group = groups[table if hetero else ()]
        joiner.ptrs[table] = group.ptr([_count_edges(store._mapping) for store in group.stores])
    for prefix, group in groups.items():
        if hetero:
            group.homes = [prefix] if prefix else []
            group.ends = [end for end in (prefix[:1], prefix[2:]) if end in nodes] or nodes
        group.join()
    return joiner.finish(HeteroGraph if hetero else Graph, nodes, edges)


def _count_edges(fields: Mapping[str, Any]) -> int:
    edges: Any = fields.get("edge_index")
    return edges.shape[-1] if foreign.is_tensor(edges) and not foreign.is_sparse(edges) else 0


def _facts(value: Any) -> int:
    if foreign.is_a(value, "torch_geometric", "EdgeIndex"):
        return FROM_INDEX | edge_facts(value.sort_order, value.is_undirected)
    if foreign.is_a(value, "torch_geometric", "Index"):
        return FROM_INDEX | (BY_ROW if value.is_sorted else 0)
    return 0


class _Stores:
    """The stores of one node or edge type, or the global ones, from the samples that have one."""

    def __init__(self, joiner: join.Joiner, prefix: Path) -> None:
        self.joiner, self.prefix = joiner, prefix
        self.places: list[int] = []
        self.samples: list[Any] = []
        self.stores: list[Any] = []
        self.homes, self.ends = [NODES, EDGES], [NODES]

    def add(self, place: int, sample: Any, store: Any) -> None:
        self.places.append(place)
        self.samples.append(sample)
        self.stores.append(store)

    def _spread(self, values: Any) -> np.ndarray:
        spread = np.zeros(len(self.joiner.ids), np.int64)
        spread[self.places] = values
        return spread

    def ptr(self, sizes: Any) -> np.ndarray:
        return ptr_from(self._spread(sizes))

    def join(self) -> None:
        self.ids = [self.joiner.ids[place] for place in self.places]
        fields = [store._mapping for store in self.stores]
        join.require_same_keys([own.keys() - _DERIVED for own in fields], self.prefix, self.ids)
        for name in fields[0]:
            if name not in _DERIVED:
                self._field((*self.prefix, name), name, [own[name] for own in fields])

    def _field(self, path: Path, name: str, values: list[Any]) -> None:
        check_depth(path)
        first = values[0]
        if isinstance(first, Mapping) and first:
            join.require_same_keys([value.keys() for value in values], path, self.ids)
            for key in first:
                self._field((*path, key), str(key), [value[key] for value in values])
        elif isinstance(first, list | tuple) and first and foreign.is_tensor(first[0]):
            join.require_same(list(map(len, values)), f"the length of {label(path)}", self.ids)
            for place, column in enumerate(zip(*values, strict=True)):
                self._field((*path, place), name, list(column))
        elif foreign.is_tensor(first) and foreign.is_sparse(first):
            self._sparse(path, name, values)
        elif foreign.is_tensor(first) or isinstance(first, int | float):
            self._dense(path, name, values)
        else:
            text = all(isinstance(value, str) for value in values)
            self.joiner.add(
                path, STACKED if text else STACKED._replace(form="object"), values, self.ids
            )

    def _sparse(self, path: Path, name: str, values: list[Any]) -> None:
        diagonal = self.samples[0].__cat_dim__(name, values[0], self.stores[0]) == (0, 1)
        table = self._table(path, 0, [value.shape[0] for value in values], self.homes)
        widths = [value.shape[-1] for value in values]
        into = (self._table(path, 1, widths, self.ends),) if diagonal else ()
        form = str(values[0].layout).removeprefix("torch.sparse_")
        self.joiner.add(path, Role(table, into=into, form=form, inferred=True), values, self.ids)

    def _dense(self, path: Path, name: str, values: list[Any]) -> None:
        axis = self.samples[0].__cat_dim__(name, values[0], self.stores[0])
        if foreign.is_tensor(values[0]):
            arrays = join.to_arrays(values, path, self.ids)
        else:
            floats = any(isinstance(value, float) for value in values)
            arrays = list(np.array(values, np.float32 if floats else None)[:, None])
            axis = 0
        join.require_same([array.ndim for array in arrays], f"the axes of {label(path)}", self.ids)
        if axis is None:
            role = STACKED
        else:
            if not arrays[0].ndim:
                arrays = [array[None] for array in arrays]
            axis %= arrays[0].ndim
            own = "edge" in name or name in NODE_NAMES
            homes = self.homes[::-1] if "edge" in name else self.homes
            homes = [*homes, SAMPLES] if own else [SAMPLES, *homes]
            table = self._table(path, 0, [array.shape[axis] for array in arrays], homes)
            role = Role(table, axis=-1 if 0 < axis == arrays[0].ndim - 1 else axis, inferred=True)
        role = role._replace(into=self._targets(path, name, values, role))
        facts = self._spread(list(map(_facts, values)) if role.into else 0)
        self.joiner.add(path, role, arrays, self.ids, facts if facts.any() else None)

    def _targets(self, path: Path, name: str, values: list[Any], role: Role) -> tuple[Path, ...]:
        named = "index" in name or "batch" in name or name == "face"
        if not named and type(self.samples[0]).__inc__.__module__.startswith("torch_geometric"):
            return ()
        found = zip(self.samples, values, self.stores, strict=True)
        steps = np.array([sample.__inc__(name, value, store) for sample, value, store in found])
        if steps[0].size > 2 or steps.dtype.kind not in "iu":
            raise ValueError(f"{label(path)} must shift by one or two whole numbers a graph")
        if steps[0].size == 2 and steps.shape[1:] != ((2, 1) if role.axis else (2,)):
            raise ValueError(f"{label(path)} must shift by one number for each side of a pair")
        if not steps.any() and not (named and all(0 in np.shape(value) for value in values)):
            return ()
        sides = steps.reshape(len(values), -1).T
        tables = [
            self._table(
                path, slot, sizes, [*(self.ends[::-1] if slot == 2 else self.ends), *self.homes]
            )
            for slot, sizes in enumerate(sides, 1)
        ]
        return tuple(dict.fromkeys(tables))

    def _table(self, path: Path, slot: int, sizes: Any, candidates: list[Path]) -> Path:
        ptr = self.ptr(sizes)
        for table in candidates:
            if np.array_equal(self.joiner.ptrs[table], ptr):
                return table
        self.joiner.ptrs[own_table(path, slot)] = ptr
        return own_table(path, slot)
