"""To PyG's `Batch`, or `Data` for one graph. What is no graph goes to torch."""

import functools
import itertools
import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from ladle._data import foreign, tree
from ladle._data.graph import Graph, sort_order_of
from ladle._data.pyg import NODE_NAMES, SIZED, is_data
from ladle._data.ragged import ptr_from
from ladle._data.record import Record
from ladle._data.roles import BY_COL, BY_ROW, FACTS, FROM_INDEX, SAMPLES, UNDIRECTED, Path, Role
from ladle._extras import require
from ladle._frameworks import Handoff
from ladle._frameworks import torch as to_torch
from ladle._frameworks.pyg_batch import LadleBatch, blank_batch

pyg = require("torch_geometric", "pyg")
torch, to_tensor = to_torch.torch, to_torch.to_tensor


def handoff(device: Any) -> Handoff:
    tensors, to_data = to_torch.handoff(device), Converter()

    def through(function: Any, field: Any) -> Any:
        return field.apply(function) if is_data(field) else function(field)

    def convert(field: Any) -> Any:
        if not isinstance(field, Record):
            return tensors.convert(field)  # type: ignore[misc]
        # Without a delivery there is no device, and so nothing to pin for.
        return to_data(field).apply(tensors.convert) if tensors.deliver else to_data(field)

    deliver = functools.partial(tree.map_fields, functools.partial(through, tensors.deliver))
    return Handoff(functools.partial(tree.map_fields, convert), tensors.deliver and deliver)


class Converter:
    """Turns graphs of NumPy arrays into PyG objects.

    Given `like`, one of the PyG objects that the graphs were made from, the result has the class
    and the keys that PyG's own batch has, with `follow` and `exclude` as PyG's loader takes them.
    """

    def __init__(
        self, like: Any = None, follow: Collection[str] = (), exclude: Collection[str] = ()
    ) -> None:
        self._options = like, follow, exclude
        self._plan: _Plan | None = None

    def __call__(self, graphs: Record) -> Any:
        plan, key = self._plan, (graphs._layout, graphs._ptrs is None)
        if plan is None or plan.key != key:
            plan = self._plan = _Plan(graphs, *self._options)
        return plan.build(graphs)


class _Field(NamedTuple):
    keys: Path
    """Within its store."""
    path: Path
    role: Role
    special: Callable[[Record, Path, Role, Any], tuple[Any, Any]] | None
    """Gives the value and its slices, unless they are the array and its table's offsets."""


class _Store(NamedTuple):
    key: Any
    fields: list[_Field]
    nodes: Path | None
    counted: bool
    """Whether it states `num_nodes`."""
    owned: bool
    """Whether it has `batch` and `ptr`."""
    order: list[str] | None


class _Plan:
    """All that is the same for the batches of one layout."""

    def __init__(
        self, graphs: Record, like: Any, follow: Collection[str], exclude: Collection[str]
    ) -> None:
        self.key = (roles, nodes, edges), single = graphs._layout, graphs._ptrs is None
        self.follow, self.plain = follow, isinstance(graphs, Graph)
        kind = pyg.data.Data if self.plain else pyg.data.HeteroData
        types = {} if self.plain else {t: t[0] if len(t) == 1 else t for t in (*edges, *nodes)}
        fields: dict[Any, list[_Field]] = {key: [] for key in (None, *types.values())}
        for path, role in roles.items():
            owner = next((table for table in types if path[: len(table)] == table), ())
            if path[-1] != FACTS and path[len(owner)] not in exclude:
                field = _Field(path[len(owner) :], path, role, _special(graphs, path, role))
                fields[types.get(owner)].append(field)
        axes = {
            key: {} if like is not None else _odd_axes(graphs, key, own)
            for key, own in fields.items()
        }
        unsplit = any(axes.values()) or any(map(_is_unsplit, graphs._values.values()))
        batch = LadleBatch if unsplit else pyg.data.Batch
        self.blank = kind() if single else blank_batch(batch, kind if like is None else type(like))
        models = {} if like is None else {store._key: store for store in like.stores}
        for key in (*models, *types.values()):
            if key is not None:
                self.blank[key]  # makes the store, also for a type that was only looked up
        models = {key: store for key, store in models.items() if len(store) or self.plain}
        self.stores = []
        for store in self.blank.stores:
            key, own = store._key, fields.get(store._key, [])
            if axes.get(key) and not single:
                store._axes = axes[key]
            table = nodes[0] if self.plain else (key,) if (key,) in nodes else None
            shown = next((f.role for f in own if f.keys[0] in NODE_NAMES), Role())
            counted, owned, order = shown.table != table or bool(shown.axis), not single, None
            if table and key in models:
                counted = "num_nodes" in models[key] and "num_nodes" not in exclude
                owned = models[key].can_infer_num_nodes
            if key in models and (counted or follow):
                order = [f"{name}{end}" for name in models[key] for end in ("", "_batch", "_ptr")]
            self.stores.append(_Store(key, own, table, counted, owned, order))

    def build(self, graphs: Record) -> Any:
        data, values, offsets = self.blank.__copy__(), graphs._values, graphs._ptrs
        ptrs = {table: to_tensor(ptr) for table, ptr in (offsets or {}).items()}
        ptrs[SAMPLES], zeros = _steps(graphs._counts[SAMPLES])
        found: dict[Any, Any] = {}
        for store, own in zip(data.stores, self.stores, strict=True):
            mapping, (slices, shifts) = store._mapping, found.setdefault(own.key, ({}, {}))
            for keys, path, role, special in own.fields:
                rows = ptrs.get(role.table)
                if special:
                    value, rows = special(graphs, path, role, rows)
                    shift = _shift(role, offsets) if special is _index else None
                else:
                    value = to_tensor(values[path])
                    shift = _shift(role, offsets) if role.into else zeros
                if len(keys) == 1:
                    name = keys[0]
                    mapping[name], slices[name], shifts[name] = value, rows, shift
                else:
                    for holder, item in ((mapping, value), (slices, rows), (shifts, shift)):
                        _place(holder, keys, item)
            for name in self.follow:
                if name in slices:
                    store[f"{name}_batch"] = tree.map_fields(_owners, slices[name])
                    store[f"{name}_ptr"] = tree.map_fields(_own_ptr, slices[name])
            if own.nodes and own.counted:
                mapping["num_nodes"] = graphs._counts[own.nodes]
                if offsets is not None:
                    store._num_nodes = np.diff(offsets[own.nodes]).tolist()
            if own.order:
                store._mapping = mapping = {k: None for k in own.order if k in mapping} | mapping
            if own.nodes and own.owned and offsets:
                mapping["batch"] = to_tensor(graphs._owners[own.nodes])
                # A copy, since the batch splits by these offsets.
                mapping["ptr"] = torch.from_numpy(offsets[own.nodes].copy())
        if offsets is not None:
            slices, shifts = found.pop(None)
            for key, (more_slices, more_shifts) in found.items():
                slices[key], shifts[key] = more_slices, more_shifts
            vars(data._store if self.plain else data._global_store).update(
                _num_graphs=len(zeros), _slice_dict=slices, _inc_dict=shifts
            )
        return data


@functools.lru_cache(16)
def _steps(count: int) -> tuple[Any, Any]:
    """The slices of a field with one row a graph, and the shifts of one that does not shift."""
    return to_tensor(np.arange(count + 1)), to_tensor(np.zeros(count, np.int64))


def _owners(ptr: Any) -> Any:
    return to_tensor(foreign.row_owners(ptr.numpy(), 0)) if ptr.ndim == 1 else None


def _own_ptr(ptr: Any) -> Any:
    return ptr.clone() if ptr.ndim == 1 else None


def _is_unsplit(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in "biufc"
    return foreign.is_sparse(value)


def _odd_axes(graphs: Record, key: Any, fields: list[_Field]) -> dict[str, Any]:
    """The axes of rows that PyG would not guess from the fields' names."""
    odd: dict[str, Any] = {}
    for keys, path, role, _ in fields:
        name = next((own for own in reversed(keys) if isinstance(own, str)), str(keys[-1]))
        value = graphs._values[path]
        last = name == "face" if isinstance(graphs, Graph) else False
        last |= "index" in name and (isinstance(graphs, Graph) or isinstance(key, tuple))
        if foreign.is_sparse(value):
            odd[name] = (0, 1) if role.into else 0
        elif role.stacked and role.inferred:
            odd[name] = None
        elif getattr(value, "ndim", 0) > 1 and role.axis != -last:
            odd[name] = role.axis
    return odd


def _place(holder: Any, keys: Path, value: Any) -> None:
    """Set a value under nested keys. Keys that count from 0 make a list."""
    for key, inner in itertools.pairwise(keys):
        if key not in (holder if isinstance(holder, dict) else range(len(holder))):
            _place(holder, (key,), [] if inner == 0 else {})
        holder = holder[key]
    if isinstance(holder, list):
        holder.append(value)
    else:
        holder[keys[-1]] = value


def _shift(role: Role, ptrs: Any) -> Any:
    """What PyG subtracts from each graph's values when it splits a batch."""
    if ptrs is None:
        return None
    starts = [
        ptrs[t][:-1] if t != SAMPLES else np.arange(len(ptrs[role.table]) - 1) for t in role.into
    ]
    if len(starts) == 1:
        return to_tensor(starts[0])
    pairs = np.empty((len(starts[0]), 2), np.int64)
    pairs[:, 0], pairs[:, 1] = starts
    return to_tensor(pairs[..., None] if role.axis else pairs)


def _special(graphs: Record, path: Path, role: Role) -> Any:
    if role.form == "object":
        return _objects
    if foreign.is_sparse(graphs._values[path]):
        return _sparse
    return _index if (*path, FACTS) in graphs._values else None


def _objects(graphs: Record, path: Path, role: Role, rows: Any) -> tuple[Any, Any]:
    values = graphs._values[path]
    if graphs._ptrs is None:
        return values, None
    if values and foreign.is_a(values[0], "torch_frame", "TensorFrame"):
        rows = to_tensor(ptr_from([frame.num_rows for frame in values]))
        return sys.modules["torch_frame"].cat(list(values), dim=0), rows
    return list(values), rows


def _sparse(graphs: Record, path: Path, role: Role, rows: Any) -> tuple[Any, Any]:
    matrix = foreign.to_csr(graphs._values[path]).asformat("csc" if role.form == "csc" else "csr")
    matrix.sum_duplicates()
    entries, options = to_tensor(matrix.data), {"size": matrix.shape, "check_invariants": False}
    if role.form == "coo":
        places = to_tensor(np.array(matrix.tocoo().coords, np.int64))
        value = torch.sparse_coo_tensor(places, entries, is_coalesced=True, **options)
    else:
        make = torch.sparse_csc_tensor if role.form == "csc" else torch.sparse_csr_tensor
        value = make(
            *(to_tensor(a).long() for a in (matrix.indptr, matrix.indices)), entries, **options
        )
    tables = (role.table, *role.into)
    return value, to_tensor(np.stack([graphs._ptr(table) for table in tables], 1))


def _index(graphs: Record, path: Path, role: Role, rows: Any) -> tuple[Any, Any]:
    """An `Index` or `EdgeIndex`, which remembers what each graph declared."""
    array, each = graphs._values[path], np.ravel(graphs._values[*path, FACTS]).tolist()
    value, facts = to_tensor(array), graphs._facts(path)
    if not facts or not each:
        return value, rows
    if facts & FROM_INDEX:
        # PyG's rule: an order holds if the first graph declares it, and it proves true.
        for fact, side in ((BY_ROW, 0), (BY_COL, -1)):
            if each[0] & fact & ~facts and (np.diff(np.atleast_2d(array)[side]) >= 0).all():
                facts |= fact
    else:
        facts, each = facts | sum(SIZED), [own | sum(SIZED) for own in each]
    ends = zip(*(graphs._ptr(role.into[side])[1:].tolist() for side in (0, -1)), strict=True)
    sizes = [_known(own, pair) for own, pair in zip(each, ends, strict=True)]
    whole, lengths = _known(facts, sizes[-1]), np.diff(graphs._ptr(role.table)).tolist()
    if array.ndim == 1:
        value = pyg.Index(value, dim_size=whole[0], is_sorted=bool(facts & BY_ROW))
        kept = pyg.index.CatMetadata(
            lengths, [size for size, _ in sizes], [bool(own & BY_ROW) for own in each]
        )
    else:
        undirected = bool(facts & UNDIRECTED)
        value = pyg.EdgeIndex(
            value, sparse_size=whole, sort_order=sort_order_of(facts), is_undirected=undirected
        )
        orders = [name and pyg.edge_index.SortOrder(name) for name in map(sort_order_of, each)]
        kept = pyg.edge_index.CatMetadata(
            lengths, sizes, orders, [bool(own & UNDIRECTED) for own in each]
        )
    value._cat_metadata = kept
    return value, rows


def _known(facts: int, sizes: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(size if facts & fact else None for fact, size in zip(SIZED, sizes, strict=True))
