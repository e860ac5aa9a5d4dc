"""`MultiGraph` beside the real PGL's batch. Run as a script, this file prints what PGL gives."""

import json
import subprocess
from pathlib import Path

import numpy as np

PEER = Path(__file__).resolve().parents[2] / ".peers" / "pgl" / "bin" / "python"


def observe(make_graph, join):
    rng, found = np.random.default_rng(0), []
    for count in rng.integers(1, 9, 50):
        sizes = rng.integers(1, 9, (count, 2)).tolist()
        batch = join(
            [
                make_graph(
                    rng.integers(n, size=(e, 2)), n, {"x": rng.random(n)}, {"w": rng.random(e)}
                )
                for n, e in sizes
            ]
        )
        parts = batch.edges, batch.graph_node_id, batch.node_feat["x"], batch.edge_feat["w"]
        parts += batch.indegree(), batch.outdegree(), np.array([batch.num_nodes, batch.num_graph])
        found.append([part.tolist() for part in parts])
    return found


def test_batches_equal_pgls():
    import pytest

    import ladle
    from ladle.compat.pgl import MultiGraph

    if not PEER.exists():
        pytest.skip("PGL is not installed; run benchmarks/install_peers.sh pgl")

    def make_graph(pairs, count, nodes, edges):
        return ladle.Graph(pairs.T, count, nodes=nodes, edges=edges)

    theirs = subprocess.check_output([PEER, __file__], text=True).splitlines()[-1]
    assert observe(make_graph, MultiGraph) == json.loads(theirs)


if __name__ == "__main__":
    import pgl

    print(json.dumps(observe(pgl.Graph, pgl.Graph.batch)))
