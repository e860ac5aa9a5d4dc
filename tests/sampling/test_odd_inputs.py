"""Inputs as other libraries leave them, and values at the ends of their types."""

import numpy as np
import pytest
from sampling.graphs import assert_identical, random_graph

import ladle


@pytest.mark.parametrize("form", [np.nonzero, np.argwhere])
def test_ids_from_a_mask_come_as_a_tuple_or_a_column(form):
    hood, mask = ladle.Neighborhood(random_graph(), [2]), np.arange(60) % 12 == 5
    expected = ladle.Loader(np.flatnonzero(mask), 4, transform=hood)
    for one, other in zip(ladle.Loader(form(mask), 4, transform=hood), expected, strict=True):
        assert_identical(one, other)


@pytest.mark.parametrize("typed", [False, True])
def test_pygs_features_are_neither_copied_nor_changed(typed):
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.data")
    x, w, edges = torch.rand(3, 4), torch.rand(2, 5), torch.tensor([[0, 1], [2, 2]])
    data = pyg.Data(x=x, edge_index=edges, edge_attr=w)
    nodes, kind = "nodes", "edges"
    if typed:
        nodes, kind = "a", ("a", "to", "a")
        data = pyg.HeteroData({nodes: {"x": x}, kind: {"edge_index": edges, "edge_attr": w}})
    store = ladle.FeatureStore.from_graph(data)
    for found, given in (store.get(nodes, "x"), x), (store.get(kind, "edge_attr"), w):
        assert found.shape == given.shape and np.shares_memory(found, given.numpy())
    assert (data[nodes] if typed else data).x is x


def test_numpy_arrays_in_pyg_data_are_features_too():
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.data")
    data = pyg.Data(
        x=np.arange(6.0).reshape(3, 2),
        y=np.array([7, 8, 9]),
        edge_index=torch.tensor([[0, 1], [1, 2]]),
        edge_attr=np.array([4, 5]),
        mean=np.zeros(10),
    )
    batch = ladle.Neighborhood(data, [1]).sample([2])
    assert batch.x.tolist() == [[4, 5], [2, 3]]
    assert (batch.y.tolist(), batch.edge_attr.tolist()) == ([9, 8], [5])
    assert "mean" not in batch.as_dict()


def test_the_labels_of_a_link_split_stay_behind():
    edges = np.array([[0, 1, 2], [1, 2, 3]])
    graph = ladle.Graph(edges, 9, edges={"edge_label": np.full(3, 5.0)})
    batch = ladle.Neighborhood(graph, [2]).links().sample([[1, 2]])
    assert batch.edge_label.tolist() == [1, 0]


def test_a_share_of_negatives_is_refused_by_name():
    with pytest.raises(TypeError, match="negatives"):
        ladle.Neighborhood(random_graph(), [2]).links(0.5)


def test_numpys_strings_as_types_draw_as_pythons_do():
    edges = random_graph().edge_index
    graphs = [ladle.HeteroGraph({k: 60}, {(k, "to", k): edges}) for k in ("a", np.str_("a"))]
    assert_identical(*(ladle.Neighborhood(g, [2, 2]).sample(np.arange(9)) for g in graphs))


def drawn(times, until):
    graph = ladle.Graph([[0, 1], [2, 2]], 3, edges={"t": times})
    batch = ladle.Neighborhood(graph, [-1], time="t").sample({"node": [2], "time": until})
    return sorted(batch.e_id)


@pytest.mark.parametrize("dtype", ["<M8[ns]", "<M8[s]", "<M8[D]", ">M8[D]"])
@pytest.mark.parametrize("unit", ["Y", "D", "s"])
@pytest.mark.parametrize(
    ("year", "expected"), [("1500", []), ("2021", [0]), ("2300", [0, 1]), ("9999", [0, 1])]
)
def test_dates_compare_across_units(dtype, unit, year, expected):
    times = np.array(["2020-06-01", "2022-06-01"], "M8[D]").astype(dtype)
    assert drawn(times, np.array([year], f"M8[{unit}]")) == expected


def test_times_do_not_wrap_round():
    with pytest.raises(ValueError, match=r"less than 2\*\*63"):
        drawn(np.array([1, 2**63 + 5], np.uint64), [1])


@pytest.mark.parametrize("rows", [59, 61])
def test_a_store_for_another_graph_is_refused(rows):
    store = ladle.FeatureStore()
    store.put("nodes", "z", np.ones(rows))
    with pytest.raises(ValueError, match=f"{rows} rows, but the graph has 60"):
        ladle.Neighborhood(random_graph(), [2], store)


def test_pyg_data_may_hold_its_edges_in_numpy():
    from torch_geometric.data import Data

    data = Data(x=np.arange(3.0)[:, None], edge_index=np.array([[2], [0]]))
    assert ladle.Neighborhood(data, [1]).sample([0]).x.tolist() == [[0], [2]]
