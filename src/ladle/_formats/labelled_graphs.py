"""What the TU and GIN formats share: graphs with integer labels and real attributes."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ladle._data.dataset import arrays
from ladle._data.graph import Graph
from ladle._data.source import Source
from ladle._formats import labels

WIDEST_ONE_HOT = 10_000


@dataclasses.dataclass
class Graphs:
    """Graphs as a file lists them."""

    path: Path
    sizes: np.ndarray
    """The nodes of each graph."""
    edge_index: np.ndarray
    """(2, E), numbered from 0 over all graphs, in any order. No edge joins two graphs."""
    parts: dict[str, np.ndarray]
    """Any of {node, edge, graph}_{labels, attributes}, each (rows, columns)."""


def offsets(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def dataset(found: Sequence[Graphs], simplify: bool, one_hot: bool, dtype: np.dtype) -> Source:
    """One dataset, whose one-hot widths and classes cover all of `found`."""
    graphs = _joined(found)
    parts, node_ptr = graphs.parts, offsets(graphs.sizes)
    nodes = _features(graphs, "node", "x", one_hot, dtype)
    edges = _features(graphs, "edge", "edge_attr", one_hot, dtype)
    notes: list[str] = []
    if simplify:
        edge_index, edges, notes = _simplified(graphs.edge_index, edges, int(node_ptr[-1]))
    else:
        order = np.argsort(np.searchsorted(node_ptr, graphs.edge_index[0], "right"), kind="stable")
        edge_index = graphs.edge_index.take(order, axis=1)
        edges = {name: values[order] for name, values in edges.items()}
    edge_ptr = offsets(np.bincount(edge_index[0], minlength=node_ptr[-1]))[node_ptr]
    fields, classes = {}, None
    if "graph_attributes" in parts:
        fields["y"] = _squeezed(parts["graph_attributes"])
        if "graph_labels" in parts:
            fields["graph_label"] = _squeezed(parts["graph_labels"])
    elif "graph_labels" in parts:
        fields["y"], classes = labels.number(_squeezed(parts["graph_labels"]))
    data = arrays(
        Graph.from_columns(edge_index, node_ptr, edge_ptr, nodes=nodes, edges=edges, fields=fields)
    )
    data.classes, data.notes = classes, notes
    return data


def _squeezed(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else values


def _joined(found: Sequence[Graphs]) -> Graphs:
    first = found[0]
    if len(found) == 1:
        return first
    widths = [{name: part.shape[1] for name, part in graphs.parts.items()} for graphs in found]
    for graphs, width in zip(found, widths, strict=True):
        if width != widths[0]:
            raise ValueError(
                f"{first.path} and {graphs.path} do not form one dataset: "
                f"the first has the columns {widths[0]}, the second {width}"
            )
    starts = offsets(np.array([graphs.sizes.sum() for graphs in found]))
    return Graphs(
        first.path,
        np.concatenate([graphs.sizes for graphs in found]),
        np.hstack([g.edge_index + start for g, start in zip(found, starts, strict=False)]),
        {name: np.concatenate([graphs.parts[name] for graphs in found]) for name in first.parts},
    )


def _features(
    graphs: Graphs, kind: str, name: str, one_hot: bool, dtype: np.dtype
) -> dict[str, Any]:
    """Attributes, then each label column one-hot from its least value."""
    attributes, tags = (graphs.parts.get(f"{kind}_{part}") for part in ("attributes", "labels"))
    if tags is None or not len(tags) or not one_hot:
        found = {name: attributes, f"{kind}_label": None if tags is None else _squeezed(tags)}
        return {key: values for key, values in found.items() if values is not None and values.size}
    least = tags.min(axis=0)
    spans = [int(high) - int(low) + 1 for low, high in zip(least, tags.max(axis=0), strict=True)]
    if sum(spans) > WIDEST_ONE_HOT:
        raise ValueError(
            f"the {kind} labels of {graphs.path} run from {least.min()} to {tags.max()}, which is "
            f"over {WIDEST_ONE_HOT:,} one-hot columns; pass one_hot=False to keep them as integers"
        )
    starts = offsets(np.array(spans)) + (0 if attributes is None else attributes.shape[1])
    values = np.zeros((len(tags), starts[-1]), dtype)
    if attributes is not None:
        values[:, : starts[0]] = attributes
    np.put_along_axis(values, tags - least + starts[:-1], 1, axis=1)
    return {name: values}


def _simplified(
    edge_index: np.ndarray, edges: dict[str, np.ndarray], num_nodes: int
) -> tuple[np.ndarray, dict[str, np.ndarray], list[str]]:
    """Edges sorted, without self-loops, and with duplicates merged as PyG merges them."""
    source, target = edge_index
    keys = source * num_nodes + target
    order = np.flatnonzero(source != target)
    order = order[np.argsort(keys[order], kind="stable")]
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    loops, repeats = len(keys) - len(order), len(order) - len(firsts)
    merged = {name: values[order[firsts]] for name, values in edges.items()}
    if repeats and "edge_attr" in edges:
        values = edges["edge_attr"]
        merged["edge_attr"] = np.add.reduceat(values[order], firsts, dtype=values.dtype)
    note = (
        f"{loops:,} self-loops were removed and {repeats:,} duplicate edges merged; "
        "simplify=False keeps them."
    )
    return edge_index.take(order[firsts], axis=1), merged, [note] if loops or repeats else []
