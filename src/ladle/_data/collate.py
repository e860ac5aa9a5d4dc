"""A list of samples into a batch, field by field. `pack` and per-sample sources both use it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ladle._data import foreign, join, pyg, tree
from ladle._data.ragged import Ragged, ptr_from
from ladle._data.record import Record
from ladle._data.roles import FACTS, SAMPLES, Path, Ref, check_depth, label


def collate(samples: Sequence[Any], ids: join.Ids, path: Path = ()) -> Any:
    """`ids` name the samples in errors."""
    check_depth(path)
    first = samples[0]
    if len(set(map(type, samples))) > 1:
        join.require_same([_kind(sample) for sample in samples], label(path), ids)
    if isinstance(first, Record):
        return _graphs(samples, ids)
    if pyg.is_data(first):
        return pyg.collate(samples, ids)
    if isinstance(first, Ref):
        raise TypeError(f"sample {ids[0]}: {label(path)} is a Ref, which only a graph can hold")
    if isinstance(first, Ragged):
        values = [sample.values for sample in samples]
        if foreign.is_sparse(first.values):
            joined = join.join_sparse(values, False, path, ids)
        else:
            joined = join.concatenate(values, 0, path, ids)
        return Ragged(joined, ptr_from(list(map(foreign.count, values))))
    if foreign.is_sparse(first):
        for place, sample in enumerate(samples):
            if sample.ndim == 2 and sample.shape[0] != 1:
                raise ValueError(f"sample {ids[place]}: sparse {label(path)} must be one row")
        return join.join_sparse(samples, False, path, ids)
    if isinstance(first, Mapping):
        join.require_same_keys([sample.keys() for sample in samples], path, ids)
        return {key: collate([s[key] for s in samples], ids, (*path, key)) for key in first}
    if (members := tree.members(first)) is not None:
        remedy = "wrap a field of varying length in ladle.Ragged"
        join.require_same(list(map(len, samples)), f"the length of {label(path)}", ids, remedy)
        columns = zip(members, zip(*samples, strict=True), strict=True)
        items = {key: collate(column, ids, (*path, key)) for (key, _), column in columns}
        return tree.build(tree.kind_of(first), items)
    return join.stack(samples, path, ids)


def _kind(sample: Any) -> str:
    if isinstance(sample, Record | Ragged | Ref) or pyg.is_data(sample):
        return f"a {type(sample).__name__}"
    if tree.members(sample) is not None:
        return f"a {tree.kind_of(sample).__name__}{getattr(sample, '_fields', '')}"
    return "a sparse row" if foreign.is_sparse(sample) else "a plain value"


def _graphs(graphs: Sequence[Record], ids: join.Ids) -> Record:
    # Graphs nearly always share a layout, so only those that change it are looked into.
    varied = [i for i, g in enumerate(graphs) if not i or g._layout != graphs[i - 1]._layout]
    layouts, layout_ids = [graphs[i]._layout for i in varied], [ids[i] for i in varied]
    for place, graph in enumerate(graphs):
        if graph._ptrs is not None:
            raise ValueError(f"sample {ids[place]} is a batch already; pass its unbatch()")
    nodes = list(dict.fromkeys(table for layout in layouts for table in layout.nodes))
    edges = list(dict.fromkeys(table for layout in layouts for table in layout.edges))
    joiner = join.Joiner(ids)
    for table in dict.fromkeys(table for i in varied for table in graphs[i]._counts):
        if table != SAMPLES:
            joiner.ptrs[table] = ptr_from([graph._counts.get(table, 0) for graph in graphs])
    for path in dict.fromkeys(path for layout in layouts for path in layout.roles):
        if path[-1] == FACTS:
            continue
        owner = next((t for t in (*edges, *nodes) if path[: len(t)] == t), None)
        due = [
            i
            for i, layout in enumerate(layouts)
            if owner is None or path in layout.roles or owner in (*layout.nodes, *layout.edges)
        ]
        roles, role_ids = [layouts[i].roles.get(path) for i in due], [layout_ids[i] for i in due]
        join.require_same_keys([{path} if role else set() for role in roles], (), role_ids)
        tables = [role and tuple(map(label, (role.table, *role.into))) for role in roles]
        join.require_same(tables, f"the tables of {label(path)}", role_ids)
        having = [i for i, graph in enumerate(graphs) if path in graph._values]
        facts = None
        if any((*path, FACTS) in layout.roles for layout in layouts):
            facts = [graph._values.get((*path, FACTS), 0) for graph in graphs]
        values = [graphs[i]._values[path] for i in having]
        role = graphs[having[0]]._layout.roles[path]
        joiner.add(path, role, values, [ids[i] for i in having], facts)
    return joiner.finish(type(graphs[0]), nodes, edges)
