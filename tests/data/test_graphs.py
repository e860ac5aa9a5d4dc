import copy
import pickle

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from samples import graphs, same
from scipy import linalg

import ladle
from ladle import Graph, HeteroGraph, Ragged, Ref

E = np.array([[0, 1, 1, 2], [1, 0, 2, 1]])


def offsets(sizes):
    return np.cumsum([0, *sizes])


@given(st.integers(0, 999), st.lists(st.integers(0, 39), min_size=1, max_size=30))
def test_a_batch_is_what_numpy_makes_of_its_graphs(seed, ids):
    every = graphs(40, seed)
    batch, chosen = ladle.pack(every).take(ids), [every[i] for i in ids]
    ptr = offsets([g.num_nodes for g in chosen])
    tokens = offsets([len(g.tokens) for g in chosen])
    for name in ("x", "w", "tokens"):
        same(batch[name], np.concatenate([g[name] for g in chosen]))
    for name, base in [("edge_index", ptr), ("face", ptr), ("parent", ptr), ("span", tokens)]:
        same(batch[name], np.concatenate([g[name] + base[i] for i, g in enumerate(chosen)], -1))
        sizes = [g[name].shape[-1] for g in chosen]
        same(batch.ptr_of(name), offsets(sizes))
        same(batch.batch_of(name), np.repeat(np.arange(len(ids)), sizes))
    same(batch.ptr, ptr)
    same(batch.batch, np.repeat(np.arange(len(ids)), np.diff(ptr)))
    same(batch.y, np.array([g.y for g in chosen], np.float32))
    same(batch.adj.toarray(), linalg.block_diag(*[g.adj.toarray() for g in chosen]))
    assert batch.name == [g.name for g in chosen]
    assert (len(batch), batch.num_nodes) == (len(ids), ptr[-1])
    assert batch.unbatch() == chosen
    assert ladle.arrays(batch).take(range(len(ids))) == batch


def test_equality_sees_every_difference():
    one = Graph(E, 3, fields={"y": 0.1})
    assert one == Graph(E, 3, fields={"y": 0.1}) == ladle.pack([one])[0]
    assert one != Graph(E, 4, fields={"y": 0.1})
    assert one != Graph(E[::-1], 3, fields={"y": 0.1})
    assert one != Graph(E, 3, fields={"y": 0.2})
    assert one != Graph(E, 3, fields={"y": 0.1}, sort_order="row")


def test_an_empty_request_gives_an_empty_batch():
    batch = ladle.pack(graphs(3)).take([])
    assert (len(batch), batch.x.shape, batch.edge_index.shape) == (0, (0, 3), (2, 0))


def test_a_name_never_changes_values():
    values = np.array([2, 0, 1])
    one = Graph(E, nodes={"batch_index": values}, fields={"face": values, "index": 1})
    batch = ladle.pack([one, one]).take([0, 1])
    assert batch.batch_index.tolist() == [2, 0, 1, 2, 0, 1]
    assert (batch.face.tolist(), batch.index.tolist()) == ([[2, 0, 1]] * 2, [1, 1])


def test_batches_are_fresh_and_writable():
    data = ladle.pack(graphs(9))
    first, expected = data.take([1, 2]), copy.deepcopy(data.take([1, 2]))
    for array in (first.x, first.edge_index, first.ptr, first.batch, data[1].x):
        array[...] = -1
    assert data.take([1, 2]) == expected


def test_facts_hold_for_a_batch_only_if_every_graph_states_them():
    stated = Graph(
        E, 3, sort_order="row", is_undirected=True, fields={"i": Ref([0, 2], is_sorted=True)}
    )
    plain = Graph(E, 3, fields={"i": Ref([2, 0])})
    data = ladle.pack([plain, stated, stated])
    both, mixed = data.take([1, 2]), data.take([1, 0])
    assert (both.sort_order, both.is_undirected, both.is_sorted("i")) == ("row", True, True)
    assert (mixed.sort_order, mixed.is_undirected, mixed.is_sorted("i")) == (None, False, False)
    assert mixed.unbatch() == [stated, plain]
    assert both.replace(edge_index=both.edge_index[::-1]).sort_order is None
    assert list(both.as_dict()) == ["edge_index", "i"]


def test_fields_attached_to_a_batch_come_back_with_its_graphs():
    batch = ladle.pack([Graph(E, 3), Graph([[0], [1]], 2)]).take([0, 1])
    batch = batch.replace(
        nodes={"h": np.arange(5)},
        edges={"a": np.arange(5)},
        fields={"p": np.array([7, 8]), "r": Ref([2, 3, 4]), "t": Ragged(np.arange(3), [0, 1, 3])},
    )
    fields = {"p": 8, "r": Ref([0, 1]), "t": Ragged([1, 2])}
    assert batch[1] == Graph([[0], [1]], nodes={"h": [3, 4]}, edges={"a": [4]}, fields=fields)
    keep = [0, 3, 4]
    fewer = batch.replace(edge_index=batch.edge_index[:, keep], a=batch.a[keep], t=None)
    assert [g.a.tolist() for g in fewer] == [[0, 3], [4]]
    assert "t" not in fewer.as_dict()
    batch.h = batch.h * 2
    assert batch[-1].h.tolist() == [6, 8]
    with pytest.raises(ValueError, match="'a' has the shape"):
        batch.replace(edge_index=batch.edge_index[:, keep])
    with pytest.raises(ValueError, match="together"):
        batch.replace(edge_index=batch.edge_index[:, ::-1])
    with pytest.raises(ValueError, match="say whose"):
        batch.other = np.arange(5)


def test_datasets_and_batches_pickle():
    data = ladle.pack(graphs(5))
    batch = data.take([4, 0])
    assert pickle.loads(pickle.dumps(batch)) == batch == copy.deepcopy(data).take([4, 0])


def hetero(papers, authors=None):
    nodes, edges = {"paper": {"x": np.arange(papers, dtype=np.float32)}}, {}
    if authors:
        nodes["author"] = authors
        pairs = np.array([[authors - 1, 0], [0, papers - 1]])
        edges["author", "writes", "paper"] = {"edge_index": pairs, "w": np.ones(2)}
    return HeteroGraph(nodes, edges, {"y": papers, "best": Ref([papers - 1], into="paper")})


@pytest.mark.parametrize("lacking", [1, 3000])
def test_a_type_that_a_graph_lacks_has_no_rows(lacking):
    every = [hetero(2)] * lacking + [hetero(3, 5), hetero(4, 2)]
    data = ladle.pack(every)
    batch = data.take([lacking, 0, lacking + 1])
    writes = batch["author", "writes", "paper"]
    assert writes.edge_index.tolist() == [[4, 0, 6, 5], [0, 2, 5, 8]]
    assert batch["author"].ptr.tolist() == [0, 5, 5, 7]
    assert batch["paper"].batch.tolist() == [0, 0, 0, 1, 1, 2, 2, 2, 2]
    assert writes.batch_of("w").tolist() == [0, 0, 2, 2]
    assert (batch.best.tolist(), batch.num_nodes, list(batch.x_dict)) == ([2, 4, 8], 16, ["paper"])
    assert list(batch.edge_index_dict) == [("author", "writes", "paper")]
    assert batch.unbatch() == [every[-2], every[0], every[-1]]
    assert data.sizes("nodes")[-3:].tolist() == [2, 8, 6]
    assert data.sizes("author")[-3:].tolist() == [0, 5, 2]
    assert batch.replace(nodes={"author": {"h": np.arange(7)}})[2]["author"].h.tolist() == [5, 6]


GOOD = {"edge_index": E, "nodes": {"x": np.ones((3, 2))}, "fields": {"y": 1}}


@pytest.mark.parametrize("place", [1, 5, 2500])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"edge_index": E + 1}, "'edge_index' points at row 3"),
        ({"edge_index": E - 1}, "'edge_index' points at row -1"),
        ({"nodes": {"x": np.ones((3, 3))}}, "'x'"),
        ({"nodes": {"x": np.ones((3, 2), np.float32)}}, "'x'"),
        ({"fields": {"y": 1.5}}, "'y'"),
        ({"fields": {"y": "a"}}, "'y'"),
        ({"fields": {"y": Ragged([1])}}, "'y'"),
        ({"fields": {}}, "'y'"),
        ({"fields": {"y": 1, "z": 1}}, "'z'"),
        ({"sort_order": "col"}, "declared sorted"),
        ({"edge_index": E[:, :3], "is_undirected": True}, "declared undirected"),
    ],
)
def test_a_bad_graph_is_named(place, change, words):
    every = [Graph(**GOOD)] * place + [Graph(**GOOD | change)] + [Graph(**GOOD)] * 2
    with pytest.raises(ValueError, match=words) as error:
        ladle.pack(every)
    assert f"sample {place}" in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "num_nodes"),
        ({"num_nodes": 3, "nodes": {"x": np.ones(4)}}, "'x' has the shape"),
        ({"num_nodes": 3, "edges": {"w": np.ones(3)}}, "'w' has the shape"),
        ({"nodes": {"x": np.ones(3)}, "fields": {"x": 1}}, "used twice"),
        ({"num_nodes": 3, "fields": {"ptr": 1}}, "another name"),
        ({"num_nodes": 3, "fields": {"r": Ref([0], into="lost")}}, "'lost'"),
    ],
)
def test_a_graph_that_cannot_be_is_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        Graph(E, **arguments)


@pytest.mark.parametrize("column", [("edge_index",), ("face",), ("span",), ("nodes",), ("edges",)])
@pytest.mark.parametrize("value", [-1, 10**6, 2**63 - 1, -(2**63)])
def test_damaged_columns_are_never_followed(column, value):
    data = ladle.pack(graphs(30))
    block = data._blocks[0]
    array = block.columns.get(column, block.offsets.get(column))
    array[len(array) // 2] = value
    with pytest.raises(ValueError, match="damaged"):
        data.take(range(30))


def test_in_asks_for_a_field_or_a_type():
    assert ("x" in graphs(1)[0], "z" in graphs(1)[0]) == (True, False)
    assert ("author" in hetero(1, 1), "author" in hetero(1)) == (True, False)


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_new_edges_must_leave_a_batch_whole(to):
    data = ladle.pack([Graph(E, 3, fields={"pick": Ref([3], into="edges")})] * 2)
    batch = next(iter(ladle.Loader(data, 2, to=to)))
    edges = batch.edge_index
    moved = batch.replace(edge_index=edges[:, [0, 4, 4, 4, 4, 5, 6, 7]], pick=None)
    assert moved.ptr_of("edges").tolist() == [0, 1, 8]
    crossing = edges + 0
    crossing[1, 0] = 5
    for new, words in [
        (edges[:, 1:], "'pick' points into"),
        (crossing, "different graphs"),
        (edges * 1.0, "integers"),
        (edges[:1], "shaped like"),
    ]:
        with pytest.raises(ValueError, match=words):
            batch.replace(edge_index=new)


@given(st.lists(st.tuples(st.integers(-1, 6), st.integers(-1, 6)), max_size=4))
@example([(0, 1), (4, 3), (2, 2)])
@example([(3, 3), (0, 0), (3, 3), (5, 5)])
@example([(1, 0), (0, 1), (4, 2)])
def test_new_edges_are_taken_only_if_each_graph_keeps_its_own(pairs):
    batch = ladle.pack(Graph(np.zeros((2, 0), int), n) for n in (2, 0, 3, 1)).take(range(4))
    owner = dict(enumerate([0, 0, 2, 2, 2, 3]))
    heads, tails = ([owner.get(pair[side]) for pair in pairs] for side in (0, 1))
    edges = np.array(pairs, int).reshape(-1, 2).T
    if None not in heads and heads == tails == sorted(heads):
        found = batch.replace(edge_index=edges).ptr_of("edges")
        same(found, offsets(map(heads.count, range(4))))
    else:
        with pytest.raises(ValueError, match="the new 'edge_index'"):
            batch.replace(edge_index=edges)


def test_a_field_that_was_read_still_changes_and_goes():
    graph = Graph(E, nodes={"x": np.zeros(3), "z": np.zeros(3)})
    twin, _ = copy.copy(graph), graph.x
    graph.z = np.ones(3)
    assert (graph.z.sum(), twin.z.sum(), graph.replace(z=np.full(3, 2)).z.sum()) == (3, 0, 6)
    del graph.x
    assert (hasattr(graph, "x"), hasattr(twin, "x")) == (False, True)


def test_a_types_field_can_be_deleted_once():
    graph = HeteroGraph({"a": {"x": np.ones(3), "z": np.ones(3)}})
    del graph["a"].x
    assert list(graph["a"].as_dict()) == ["z"]
    with pytest.raises(AttributeError, match="no field"):
        del graph["a"].x
