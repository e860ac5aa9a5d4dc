"""A graph with one kind of node and one kind of edge, or a batch of them."""

from collections.abc import Mapping
from typing import Any

from ladle._data import pytree
from ladle._data.draft import Draft, count_rows, edge_facts
from ladle._data.record import Record, describe
from ladle._data.roles import BY_COL, BY_ROW, EDGES, NODES, UNDIRECTED, Path

Fields = Mapping[str, Any] | None


def sort_order_of(facts: int) -> str | None:
    return "row" if facts & BY_ROW else "col" if facts & BY_COL else None


class Graph(Record):
    """A graph or a batch of graphs. Each field is an attribute under its own name.

    `edge_index` is (2, edges), or None for no edges at all. `nodes` and `edges` hold fields with
    a row for each node or edge. `fields` holds the graph's own: stacked when batched, unless they
    are a `Ref`, a `Ragged` or a sparse matrix. `num_nodes` may come from a node field.
    """

    __slots__ = ()

    def __init__(
        self,
        edge_index: Any = None,
        num_nodes: int | None = None,
        *,
        nodes: Fields = None,
        edges: Fields = None,
        fields: Fields = None,
        sort_order: str | None = None,
        is_undirected: bool = False,
    ) -> None:
        if num_nodes is None and (num_nodes := count_rows(nodes)) is None:
            raise ValueError("give num_nodes or a node field: edges do not show isolated nodes")
        draft = Draft(type(self))
        draft.size(NODES, num_nodes)
        _draw(draft, edge_index, edge_facts(sort_order, is_undirected), nodes, edges, fields)
        draft.finish(into=self)

    @classmethod
    def from_columns(
        cls,
        edge_index: Any,
        node_ptr: Any,
        edge_ptr: Any,
        *,
        nodes: Fields = None,
        edges: Fields = None,
        fields: Fields = None,
    ) -> "Graph":
        """A batch from fields that are already joined, with nodes numbered through all graphs."""
        draft = Draft(cls, graphs=len(node_ptr) - 1)
        draft.size(NODES, node_ptr)
        draft.size(EDGES, edge_ptr)
        _draw(draft, edge_index, 0, nodes, edges, fields)
        return draft.finish()

    def _prefix(self, table: Path) -> Path:
        return ()

    @property
    def batch(self) -> Any:
        """Each node's graph number."""
        return self._owner(NODES)

    @property
    def ptr(self) -> Any:
        """Where each graph's nodes begin, and where the last graph's end."""
        return self._ptr(NODES)

    @property
    def sort_order(self) -> str | None:
        return sort_order_of(self._facts(("edge_index",)))

    @property
    def is_undirected(self) -> bool:
        return bool(self._facts(("edge_index",)) & UNDIRECTED)

    def __getitem__(self, key: int | str) -> Any:
        """A graph by its number, or a field by its name."""
        return self.as_dict()[key] if isinstance(key, str) else self._graph(key)

    def as_dict(self) -> dict[str, Any]:
        """The fields by name."""
        return self._members(())

    def replace(
        self, *, nodes: Fields = None, edges: Fields = None, fields: Fields = None, **changes: Any
    ) -> "Graph":
        """A copy with `changes` to its fields, and with new `nodes`, `edges` or graph `fields`.

        None removes a field. A batch's new `edge_index` keeps each graph's edges together.
        """
        draft = Draft(self)
        for name, value in changes.items():
            draft.change((name,), value)
        _draw(draft, None, 0, nodes, edges, fields)
        return draft.finish()

    def __repr__(self) -> str:
        shown = {} if self._ptrs is None else {"num_graphs": len(self)}
        shown |= {"num_nodes": self.num_nodes, **self.as_dict()}
        return f"Graph({describe(shown)[1:-1]})"


def _draw(
    draft: Draft, edge_index: Any, facts: int, nodes: Fields, edges: Fields, fields: Fields
) -> None:
    draft.nodes, draft.edges = (NODES,), (EDGES,)
    if edge_index is not None:
        draft.link(EDGES, ("edge_index",), edge_index, (NODES,), facts)
    draft.counts.setdefault(EDGES, 0)
    draft.add((), nodes, NODES)
    draft.add((), edges, EDGES)
    draft.add((), fields, None)


Graph._reserved = frozenset({*dir(Graph), "nodes", "edges"})
pytree.add(Graph)
