"""A graph as a small drawing."""

from typing import Any

import numpy as np

from ladle._data.hetero import HeteroGraph
from ladle._extras import require

_MOST_NODES = 150
_NEIGHBOURS = 6
_ROUNDS = 100
_SUPERSAMPLING = 3
_COLOURS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#777777", "#ee7733")


def draw(graph: Any, size: int, seed: int) -> tuple[Any, str]:
    """The tile and its caption. Of a large graph it shows a neighbourhood."""
    from scipy import sparse

    kinds, (sources, targets) = _flatten(graph)
    count, rng = len(kinds), np.random.default_rng(seed)
    links = sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (count, count))
    links = links + links.T
    shown = np.arange(count) if count <= _MOST_NODES else _neighbourhood(links, rng)
    joined = links[shown][:, shown].toarray()

    side = size * _SUPERSAMPLING
    tile = require("PIL.Image", "images").new("RGB", (side, side), "white")
    pen = require("PIL.ImageDraw", "images").Draw(tile)
    points = side / 2 + 0.45 * side * _layout(joined, rng)
    for a, b in zip(*np.nonzero(np.triu(joined, 1)), strict=True):
        pen.line([*points[a], *points[b]], "#aaaaaa", _SUPERSAMPLING)
    radius = side / max(40, 9 * np.sqrt(len(shown)))
    for point, kind in zip(points, kinds[shown], strict=True):
        pen.ellipse([*(point - radius), *(point + radius)], _COLOURS[kind % len(_COLOURS)])
    part = f"{len(shown)} of " if len(shown) < count else ""
    return tile.reduce(_SUPERSAMPLING), f"{part}{count:,} nodes, {len(sources):,} edges"


def _flatten(graph: Any) -> tuple[np.ndarray, np.ndarray]:
    """A number for each node's colour, and the edges between nodes of all types."""
    if not isinstance(graph, HeteroGraph):
        return _kinds(graph), graph.edge_index
    counts = [graph[name].num_nodes for name in graph.node_types]
    firsts = dict(zip(graph.node_types, np.cumsum([0, *counts]), strict=False))
    edges = [
        graph[triple].edge_index + np.array([[firsts[triple[0]]], [firsts[triple[2]]]])
        for triple in graph.edge_types
    ]
    return np.repeat(np.arange(len(counts)), counts), np.hstack([np.zeros((2, 0), int), *edges])


def _kinds(graph: Any) -> np.ndarray:
    """The nodes' classes if they have any, or else what their features say they are."""
    fields = graph.as_dict()
    for name in "y", "z", "x":
        values = fields.get(name)
        if (
            isinstance(values, np.ndarray)
            and values.shape[:1] == (graph.num_nodes,)
            and values.size
        ):
            table = values.reshape(len(values), -1)
            if values.dtype.kind in "iu":
                return table[:, 0]
            if values.dtype.kind in "fb" and (table.sum(axis=1) == 1).all():
                return table.argmax(axis=1)
    return np.zeros(graph.num_nodes, int)


def _neighbourhood(links: Any, rng: np.random.Generator) -> np.ndarray:
    """Outward from the best-connected node, a few neighbours at a time."""
    found = [int(np.diff(links.indptr).argmax())]
    for node in found:
        fresh = np.setdiff1d(links.indices[links.indptr[node] : links.indptr[node + 1]], found)
        room = min(_NEIGHBOURS if node != found[0] else 3 * _NEIGHBOURS, _MOST_NODES - len(found))
        found.extend(rng.permutation(fresh)[:room].tolist())
    return np.array(found)


def _layout(joined: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points within -1..1 whose distances follow those along the edges (stress majorization)."""
    from scipy.sparse.csgraph import shortest_path

    if len(joined) < 2:
        return np.zeros((len(joined), 2))
    hops = shortest_path(joined, unweighted=True)
    hops[np.isinf(hops)] = 2 + hops[np.isfinite(hops)].max() / 2
    # Classical scaling gives a start that is already untangled.
    centring = np.eye(len(hops)) - 1 / len(hops)
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    points = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1]))
    points += rng.normal(0, 0.1, points.shape)
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    solve = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True, rcond=1e-10)
    for _ in range(_ROUNDS):
        pull = weights * hops / np.maximum(np.linalg.norm(points[:, None] - points, axis=2), 1e-9)
        points = solve @ (pull.sum(axis=1)[:, None] * points - pull @ points)
    points -= (points.max(axis=0) + points.min(axis=0)) / 2
    return points / np.abs(points).max()
