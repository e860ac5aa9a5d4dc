"""Generated graphs as plain NumPy columns, and the same graphs for each library."""

import numpy as np

MOLECULES = 130_831


def _ptr(sizes):
    return np.concatenate([[0], np.cumsum(sizes)])


def molecules(count=MOLECULES):
    """Graphs shaped like QM9's: 18 nodes and 37 edges on average. Edges count within a graph."""
    rng = np.random.default_rng(0)
    nodes = np.clip(np.rint(rng.normal(18, 3, count)), 3, 29).astype(np.int64)
    edges = 2 * (nodes + rng.integers(-1, 3, count))
    n, e = nodes.sum(), edges.sum()
    return {
        "node_ptr": _ptr(nodes),
        "edge_ptr": _ptr(edges),
        "edge_index": (rng.random((2, e)) * np.repeat(nodes, edges)).astype(np.int64),
        "x": rng.random((n, 11), np.float32),
        "pos": rng.random((n, 3), np.float32),
        "z": rng.integers(1, 10, n),
        "edge_attr": rng.random((e, 4), np.float32),
        "y": rng.random((count, 19), np.float32),
    }


def each_molecule(columns):
    """A dict of arrays for each graph of `molecules`."""
    node_ptr, edge_ptr = columns["node_ptr"].tolist(), columns["edge_ptr"].tolist()
    for i, y in enumerate(columns["y"]):
        nodes, edges = slice(*node_ptr[i : i + 2]), slice(*edge_ptr[i : i + 2])
        yield {
            "edge_index": np.ascontiguousarray(columns["edge_index"][:, edges]),
            **{name: columns[name][nodes] for name in ("x", "pos", "z")},
            "edge_attr": columns["edge_attr"][edges],
            "y": y,
        }


def ladle_graphs(columns):
    import ladle

    for own in each_molecule(columns):
        yield ladle.Graph(
            own["edge_index"],
            nodes={name: own[name] for name in ("x", "pos", "z")},
            edges={"edge_attr": own["edge_attr"]},
            fields={"y": own["y"]},
        )


def ladle_dataset(columns):
    """What `ladle.pack(ladle_graphs(columns))` gives, made without a loop."""
    import ladle

    node_ptr, edge_ptr = columns["node_ptr"], columns["edge_ptr"]
    whole = ladle.Graph.from_columns(
        columns["edge_index"] + np.repeat(node_ptr[:-1], np.diff(edge_ptr)),
        node_ptr,
        edge_ptr,
        nodes={name: columns[name] for name in ("x", "pos", "z")},
        edges={"edge_attr": columns["edge_attr"]},
        fields={"y": columns["y"]},
    )
    return ladle.arrays(whole)


def pyg_graphs(columns):
    import torch
    from torch_geometric.data import Data

    for own in each_molecule(columns):
        own["y"] = own["y"][None]
        yield Data(**{name: torch.from_numpy(value) for name, value in own.items()})


def pyg_hetero_graphs(count=20_000):
    """Two node types (10 and 20 nodes, 16 float32) and two edge types (50 and 40 edges)."""
    import torch
    from torch_geometric.data import HeteroData

    torch.manual_seed(0)
    for _ in range(count):
        graph = HeteroData()
        graph["a"].x, graph["b"].x = torch.rand(10, 16), torch.rand(20, 16)
        for (head, tail), (heads, tails), edges in [("ab", (10, 20), 50), ("ba", (20, 10), 40)]:
            ends = [torch.randint(heads, (edges,)), torch.randint(tails, (edges,))]
            graph[head, "to", tail].edge_index = torch.stack(ends)
        yield graph
