"""Small data sets in the examples' formats, with communities that a model can learn."""

import numpy as np


def communities(nodes=300, edges=1500, count=3):
    """Distinct pairs of nodes that are equal modulo `count`."""
    rng = np.random.default_rng(0)
    pairs = rng.integers(nodes // count, size=(edges, 2)) * count + rng.integers(
        count, size=(edges, 1)
    )
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)


def write_cora(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    lines = []
    for node in range(300):
        words = rng.random(12) < np.where(np.arange(12) % 3 == node % 3, 0.5, 0.1)
        lines.append("\t".join(map(str, [7 * node, *words.astype(int), f"Topic_{node % 3}"])))
    (folder / "cora.content").write_text("\n".join(lines))
    np.savetxt(folder / "cora.cites", 7 * communities(), "%d", "\t")
    return folder


def write_blogcatalog(folder):
    folder.mkdir()
    np.savetxt(folder / "edges.csv", communities(count=10) + 1, "%d", ",")
    np.savetxt(folder / "nodes.csv", np.arange(300) + 1, "%d")
    return folder
