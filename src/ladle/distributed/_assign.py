"""Choosing a part for each node."""

import numpy as np

from ladle import _kernels
from ladle._extras import require
from ladle._sampling.layout import Group, Layout


def assign(
    layout: Layout, edges: dict[Group, np.ndarray], parts: int, method: str
) -> dict[str, np.ndarray]:
    """The owner of each node, by type. The types are numbered through, as one graph."""
    ends = np.cumsum(list(layout.node_counts.values()))
    owners = np.zeros(ends[-1], np.uint8 if parts <= 256 else np.uint16)
    if method == "hash":
        _kernels.ids.scatter(parts, owners)
    elif parts > 1:
        owners[:] = _metis(layout, edges, parts)
    return dict(zip(layout.node_counts, np.split(owners, ends[:-1]), strict=True))


def _metis(layout: Layout, edges: dict[Group, np.ndarray], parts: int) -> np.ndarray:
    from scipy import sparse

    pymetis = require("pymetis", "distributed")
    *starts, count = np.cumsum([0, *layout.node_counts.values()])
    first = dict(zip(layout.node_counts, starts, strict=True))
    shifted = [
        pairs + [[first[end]] for end in layout.ends[group]] for group, pairs in edges.items()
    ]
    joined = np.hstack([np.empty((2, 0), np.int64), *shifted])
    del shifted
    # A part holds its nodes' incoming edges, so those are what there is to balance.
    weights = 1 + np.bincount(joined[1], minlength=count)
    # METIS crashes unless every edge has its reverse, and none is a loop or a repeat.
    joined = joined[:, joined[0] != joined[1]]
    matrix = sparse.csr_array((np.ones(joined.shape[1], bool), tuple(joined)), (count, count))
    del joined
    matrix = matrix + matrix.T
    dtype = pymetis.zero_copy_dtype()
    adjacency = pymetis.CSRAdjacency(matrix.indptr.astype(dtype), matrix.indices.astype(dtype))
    del matrix
    found = pymetis.part_graph(parts, adjacency, vweights=weights.astype(dtype), recursive=False)
    return np.asarray(found.vertex_part)
