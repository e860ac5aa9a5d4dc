import numpy as np
import pytest
from samples import molecules, same

import ladle
from ladle import Graph, transforms

PAIR = ladle.pack(
    [
        Graph([[0, 2, 1], [1, 1, 0]], 3, fields={"y": 0}),
        Graph([[0], [1]], 2, fields={"y": 1}),
    ]
)


def test_degree_norm():
    norm = PAIR.map(transforms.degree_norm).take([0, 1]).norm
    np.testing.assert_allclose(norm, [[1], [0.5**0.5], [0], [0], [1]], rtol=1e-6)
    assert norm.dtype == np.float32


def test_one_hot_replaces_or_adds_and_refuses_unknown_labels():
    same(PAIR.map(transforms.one_hot("y", 3)).take([1, 0]).y, np.array([[0, 1, 0], [1, 0, 0]]))
    graph = PAIR.map(transforms.one_hot("y", 2, out="hot", dtype=bool))[1]
    assert (graph.y, graph.hot.tolist()) == (1, [False, True])
    pairs = ladle.arrays((np.zeros(2), np.array([1, -1]))).map(transforms.one_hot(-1, 2))
    assert pairs[0][1].tolist() == [0, 1]
    with pytest.raises(ValueError, match="label -1"):
        pairs[1]


def test_self_loops_follow_each_graphs_edges():
    every = molecules(9)
    batch = ladle.pack(every).map(transforms.self_loops).take(range(9))
    for graph, found in zip(every, batch, strict=True):
        loops = np.tile(np.arange(graph.num_nodes), (2, 1))
        same(found.edge_index, np.concatenate([graph.edge_index, loops], 1))
        same(found.w, np.concatenate([graph.w, np.ones(graph.num_nodes, np.float32)]))
    stated = Graph([[0, 1], [1, 0]], 2, sort_order="row", is_undirected=True)
    looped = transforms.self_loops(stated)
    assert (looped.sort_order, looped.is_undirected) == (None, True)


def test_with_ids_suits_every_structure():
    def last(source):
        return list(ladle.Loader(source, 2, last="fill", transform=transforms.with_ids))[-1]

    values, ids, valid = np.array([7, 5]), np.array([2, 0]), np.array([True, False])
    same(last(np.arange(5, 8)), (values, ids, valid))
    same(last((np.arange(5, 8),) * 2), (values, values, ids, valid))
    same(last({"v": np.arange(5, 8)}), {"v": values, "sample_id": ids, "valid": valid})
    same(last(molecules(3)).sample_id, ids)


@pytest.mark.parametrize("label", [0.5, np.nan, np.inf, 2.0])
def test_one_hot_takes_only_whole_floats(label):
    data = ladle.arrays({"y": np.array([[1.0], [label]])}).map(transforms.one_hot("y", 2))
    same(data.take([0]), {"y": np.array([[0, 1]])})
    with pytest.raises(ValueError, match=f"label {label}"):
        data.take([0, 1])


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_self_loops_give_int64(dtype):
    batch = PAIR.take([1])
    looped = transforms.self_loops(batch.replace(edge_index=batch.edge_index.astype(dtype)))
    same(looped.edge_index, np.array([[0, 0, 1], [1, 0, 1]]))


@pytest.mark.parametrize(
    "mistake",
    [lambda batch: batch, ladle.images.Resize(4), [transforms.with_ids, ladle.images.Resize(4)]],
)
def test_what_is_no_transform_is_refused_at_once(mistake):
    for use in (PAIR.map, lambda own: ladle.Loader(PAIR, transform=own)):
        with pytest.raises(TypeError, match=r"as transform\(batch, step\)"):
            use(mistake)
    with pytest.raises(TypeError, match=r"as function\(sample, rng\)"):
        ladle.each(mistake)
