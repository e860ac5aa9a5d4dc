"""To PyG's `Batch`, or `Data` for one graph. What is no graph goes to torch."""

from collections import defaultdict
from functools import partial
from typing import Any

from ladle._data import foreign, tree
from ladle._data.graph import Graph, sort_order_of
from ladle._data.pyg import NODE_NAMES
from ladle._data.record import Record
from ladle._data.roles import BY_ROW, FACTS, SAMPLES, UNDIRECTED, Path, Role
from ladle._extras import require
from ladle._frameworks import Handoff
from ladle._frameworks import torch as to_torch

pyg = require("torch_geometric", "pyg")
torch = to_torch.torch
_KINDS = (pyg.data.Data, pyg.data.HeteroData)
# PyG derives these classes anew, and slowly, for every batch that it makes.
_BATCHES = {kind: type(pyg.data.Batch(_base_cls=kind)) for kind in _KINDS}


def handoff(device: Any) -> Handoff:
    return to_torch.handoff(device, partial(tree.map_fields, to_data))


def to_data(graphs: Any) -> Any:
    """Graphs of torch tensors as a PyG object."""
    if not isinstance(graphs, Record):
        return graphs
    plain, batched = isinstance(graphs, Graph), graphs._ptrs is not None
    kind = _KINDS[not plain]
    data: Any = object.__new__(_BATCHES[kind] if batched else kind)
    kind.__init__(data)
    roles, nodes, edges = graphs._layout
    keys = (
        {} if plain else {table: table[0] if len(table) == 1 else table for table in edges + nodes}
    )
    stores = {None: data._store if plain else data._global_store}
    stores |= {keys[table]: data[keys[table]] for table in nodes + edges if not plain}
    ptrs = {**(graphs._ptrs or {}), SAMPLES: torch.arange(len(graphs) + 1)}
    slices: dict[Any, Any] = defaultdict(dict)
    shifts: dict[Any, Any] = defaultdict(dict)
    axes = _Axes()
    for path, role in roles.items():
        if path[-1] == FACTS:
            continue
        table = next((table for table in keys if path[: len(table)] == table), ())
        key, rest = keys.get(table), path[len(table) :]
        _place(stores[key]._mapping, rest, _value(graphs, path, role))
        if batched:
            _place(slices[key], rest, ptrs[role.table])
            _place(shifts[key], rest, _shift(role, ptrs))
            axes[key, str(rest[-1])] = role.axis
    for table in nodes:
        store = stores[keys.get(table)]
        shown = [
            roles.get((*graphs._prefix(table), name))
            for name in store._mapping
            if name in NODE_NAMES
        ]
        if not shown or shown[0] is None or shown[0].table != table:
            store._mapping["num_nodes"] = graphs._counts[table]
            if batched:
                store._num_nodes = ptrs[table].diff().tolist()
        if batched:
            store._mapping.update(batch=graphs._owners[table], ptr=ptrs[table])
    if batched:
        for found in (slices, shifts):
            found.update(found.pop(None, {}))
        vars(stores[None]).update(
            _num_graphs=len(graphs), _slice_dict=dict(slices), _inc_dict=dict(shifts)
        )
        vars(data)["__cat_dim__"] = axes
    return data


class _Axes(dict[tuple[Any, str], int]):
    """Stands in for `__cat_dim__`, so that a batch splits by its fields' roles, not their names."""

    def __call__(self, name: str, value: Any, store: Any = None, *_: Any, **__: Any) -> Any:
        axis = self.get((getattr(store, "_key", None), name))
        if axis is None or foreign.is_sparse(value):
            return pyg.data.Data.__cat_dim__(None, name, value)
        return -1 if "index" in name and value.ndim == 1 else axis


def _place(mapping: dict[Any, Any], path: Path, value: Any) -> None:
    """Set a value under nested keys. Keys that count from 0 make a list."""
    holder: Any = mapping
    for key, inner in zip(path, path[1:], strict=False):
        if key not in (holder if isinstance(holder, dict) else range(len(holder))):
            _place(holder, (key,), [] if inner == 0 else {})
        holder = holder[key]
    if isinstance(holder, list):
        holder.append(value)
    else:
        holder[path[-1]] = value


def _value(graphs: Record, path: Path, role: Role) -> Any:
    value = graphs._values[path]
    if role.form == "object":
        return value if graphs._ptrs is None else list(value)
    if role.form in ("coo", "csc"):
        return value.to_sparse(layout=getattr(torch, f"sparse_{role.form}"))
    if not role.into or not (facts := graphs._facts(path)):
        return value
    sizes = [graphs._counts[table] for table in role.into]
    if value.ndim == 1:
        return pyg.Index(value, dim_size=sizes[0], is_sorted=bool(facts & BY_ROW))
    return pyg.EdgeIndex(
        value,
        sparse_size=(sizes[0], sizes[-1]),
        sort_order=sort_order_of(facts),
        is_undirected=bool(facts & UNDIRECTED),
    )


def _shift(role: Role, ptrs: dict[Path, Any]) -> Any:
    """What PyG subtracts from each graph's values when it splits a batch."""
    if len(role.into) < 2:
        return ptrs[role.into[0]][:-1] if role.into else None
    pairs = torch.stack([ptrs[table][:-1] for table in role.into], 1)
    return pairs[..., None] if role.axis else pairs
