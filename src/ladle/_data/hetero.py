"""A graph with several kinds of node and edge, or a batch of them."""

from collections.abc import Mapping
from typing import Any

from ladle._data import pytree
from ladle._data.draft import Draft, count_rows, edge_facts
from ladle._data.graph import Fields, sort_order_of
from ladle._data.record import Record, describe
from ladle._data.roles import UNDIRECTED, Path, as_path, label, paths_under

Types = Mapping[Any, Any] | None
_ABSENT = object()


class HeteroGraph(Record):
    """A heterogeneous graph or a batch of them: `g["paper"].x`, `g[a, "cites", b].edge_index`.

    `nodes` maps each type to its fields or its node count. `edges` maps each (source, relation,
    target) to its fields, `edge_index` among them, and optionally `sort_order` and
    `is_undirected`; a pair means the relation "to". `fields` are as in `Graph`.
    """

    __slots__ = ()

    def __init__(self, nodes: Types = None, edges: Types = None, fields: Fields = None) -> None:
        _draw(Draft(type(self)), nodes, edges, fields).finish(into=self)

    @classmethod
    def from_columns(
        cls, nodes: Mapping[str, Any], edges: Types = None, fields: Fields = None
    ) -> "HeteroGraph":
        """A batch from fields that are already joined. Each type maps to `(ptr, fields)`."""
        draft = Draft(cls, graphs=len(next(iter(nodes.values()))[0]) - 1)
        tables = []
        for types in (nodes, edges or {}):
            for name, (ptr, _) in types.items():
                draft.size(_table_of(name), ptr)
            tables.append({name: columns for name, (_, columns) in types.items()})
        return _draw(draft, tables[0], tables[1], fields).finish()

    def _prefix(self, table: Path) -> Path:
        return table

    @property
    def node_types(self) -> list[str]:
        return [table[0] for table in self._layout.nodes]

    @property
    def edge_types(self) -> list[tuple[str, str, str]]:
        return list(self._layout.edges)

    def __getitem__(self, key: Any) -> Any:
        """A graph by its number, a node or edge type's view, or a graph field by its name."""
        if not isinstance(key, str | tuple):
            return self._graph(key)
        table = _table_of(key)
        if table in self._layout.nodes or table in self._layout.edges:
            return TypeView(self, table)
        if table in self._values:
            return self._values[table]
        raise KeyError(f"there is no type {key!r}, only {self.node_types + self.edge_types}")

    def __getattr__(self, name: str) -> Any:
        if not name.endswith("_dict") or (name,) in self._values:
            return super().__getattr__(name)
        name, found = name.removesuffix("_dict"), {}
        for table in (*self._layout.nodes, *self._layout.edges):
            if (value := self._of_type(table, name)) is not _ABSENT:
                found[table[0] if len(table) == 1 else table] = value
        return found

    def _of_type(self, table: Path, name: str) -> Any:
        """An attribute of a node or edge type, or `_ABSENT`."""
        if (path := (*table, name)) in self._values:
            return self._values[path]
        match name, len(table):
            case ("num_nodes", 1) | ("num_edges", 3):
                return self._counts[table]
            case "batch", 1:
                return self._owner(table)
            case "ptr", 1:
                return self._ptr(table)
            case "sort_order", 3:
                return sort_order_of(self._facts((*table, "edge_index")))
            case "is_undirected", 3:
                return bool(self._facts((*table, "edge_index")) & UNDIRECTED)
        nested = paths_under(path, self._values)
        return self._members(table).get(name, _ABSENT) if nested else _ABSENT

    def as_dict(self) -> dict[Any, Any]:
        """The graph's own fields by name, and each type's fields under the type."""
        types = {key: self[key].as_dict() for key in (*self.node_types, *self.edge_types)}
        return self._members(()) | types

    def replace(
        self, *, nodes: Types = None, edges: Types = None, fields: Fields = None, **changes: Any
    ) -> "HeteroGraph":
        """A copy with fields changed or added, type by type. None removes a field."""
        draft = Draft(self)
        for name, value in changes.items():
            draft.change((name,), value)
        for name, columns in {**(nodes or {}), **(edges or {})}.items():
            table = self[name]._table
            for field, value in columns.items():
                if (*table, field) in draft.roles:
                    draft.change((*table, field), value)
                else:
                    draft.add(table, {field: value}, table)
        return _draw(draft, None, None, fields).finish()

    def __repr__(self) -> str:
        shown = {} if self._ptrs is None else {"num_graphs": len(self)}
        return f"HeteroGraph({describe(shown | self.as_dict())[1:-1]})"


class TypeView:
    """The fields of one node type or edge type."""

    __slots__ = ("_graph", "_table")
    _graph: HeteroGraph
    _table: Path

    def __init__(self, graph: HeteroGraph, table: Path) -> None:
        object.__setattr__(self, "_graph", graph)
        object.__setattr__(self, "_table", table)

    def __reduce__(self) -> tuple[Any, ...]:
        return TypeView, (self._graph, self._table)

    def __getattr__(self, name: str) -> Any:
        if name in TypeView.__slots__:  # torch.compile asks one that is still empty
            raise AttributeError(name)
        if (value := self._graph._of_type(self._table, name)) is _ABSENT:
            known = list(self.as_dict())
            raise AttributeError(f"{label(self._table)} has no field {name!r}, only {known}")
        return value

    def __getitem__(self, name: str) -> Any:
        return self.as_dict()[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self._graph._assign((*self._table, name), value)

    def __delattr__(self, name: str) -> None:
        self._graph._remove((*self._table, name))

    def as_dict(self) -> dict[str, Any]:
        return self._graph._members(self._table)

    def ptr_of(self, name: str) -> Any:
        return self._graph.ptr_of((*self._table, name))

    def batch_of(self, name: str) -> Any:
        return self._graph.batch_of((*self._table, name))

    def __repr__(self) -> str:
        return describe(self.as_dict())


def _table_of(name: Any) -> Path:
    path = as_path(name)
    return (path[0], "to", path[1]) if len(path) == 2 else path


def _draw(draft: Draft, nodes: Types, edges: Types, fields: Fields) -> Draft:
    for name, given in (nodes or {}).items():
        if not isinstance(name, str):
            raise TypeError(f"a node type is a string, not {name!r}")
        columns = dict(given) if isinstance(given, Mapping) else {"num_nodes": given}
        count = columns.pop("num_nodes", None)
        if (name,) not in draft.counts:
            if count is None and (count := count_rows(columns)) is None:
                raise ValueError(f"give the node type {name!r} a field or a count")
            draft.size((name,), count)
        draft.nodes += ((name,),)
        draft.add((name,), columns, (name,))
    for name, given in (edges or {}).items():
        table = _table_of(name)
        columns = dict(given) if isinstance(given, Mapping) else {"edge_index": given}
        if len(table) != 3 or "edge_index" not in columns or table in draft.edges:
            raise ValueError(f"give {name!r} once, as (source, relation, target) with edge_index")
        ends = tuple(dict.fromkeys([table[:1], table[2:]]))
        for end in ends:
            if end not in draft.nodes:
                raise ValueError(f"{name!r} joins the node type {label(end)}; add it to nodes=")
        facts = edge_facts(columns.pop("sort_order", None), columns.pop("is_undirected", False))
        draft.link(table, (*table, "edge_index"), columns.pop("edge_index"), ends, facts)
        draft.edges += (table,)
        draft.add(table, columns, table)
    for name in fields or {}:
        if (name,) in draft.nodes:
            raise ValueError(f"the name {name!r} is used twice, for a node type and a field")
    draft.add((), fields, None)
    return draft


HeteroGraph._reserved = frozenset({*dir(HeteroGraph), "batch", "ptr", "nodes", "edges"})
pytree.add(HeteroGraph)
