"""Feature look-up and neighbour sampling on one large graph, beside PyG with pyg-lib.

Name the parts to run (features, index, sampling, neighbours), or none for all.
"""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import SCRATCH, Contender, compare

NODES, EDGES, WIDTH = 1_000_000, 25_000_000, 100
FANOUT, BATCH = [15, 10, 5], 1024
FOLDER = SCRATCH / "neighbours"


def generate():
    """Each pair is linked both ways. One end is uniform and the other skewed, which makes hubs."""
    if (FOLDER / "x.npy").exists():
        return
    rng = np.random.default_rng(0)
    pairs = np.stack(
        [rng.integers(NODES, size=EDGES // 2), (rng.random(EDGES // 2) ** 2 * NODES).astype(int)]
    )
    pairs = rng.permutation(NODES)[pairs]
    FOLDER.mkdir(parents=True, exist_ok=True)
    np.save(FOLDER / "edges.npy", np.hstack([pairs, pairs[::-1]]))
    np.save(FOLDER / "x.npy", rng.random((NODES, WIDTH), np.float32))


def load(name):
    return np.load(FOLDER / f"{name}.npy")


def look_ups(spread):
    """The rows' ids, out of a range `spread` times their number, and requests for 10,000."""
    rng = np.random.default_rng(0)
    ids = rng.choice(spread * NODES, NODES, replace=False)
    return ids, [rng.choice(ids, 10_000) for _ in range(100)]


def ladle_features(spread, threads):
    import ladle

    ids, requests = look_ups(spread)
    store = ladle.FeatureStore()
    store.put("paper", "x", load("x"), ids=ids)
    pool = ThreadPoolExecutor(threads)

    def look_up(first):
        return sum(len(store.get("paper", "x", request)) for request in requests[first::threads])

    return lambda: sum(pool.map(look_up, range(threads)))


def pyg_features(spread, threads):
    import torch
    from torch_geometric.distributed import LocalFeatureStore

    torch.set_num_threads(threads)
    ids, requests = look_ups(spread)
    requests = list(map(torch.from_numpy, requests))
    store = LocalFeatureStore()
    store.put_global_id(torch.from_numpy(ids), group_name="paper")
    store.put_tensor(torch.from_numpy(load("x")), group_name="paper", attr_name="x")
    get = store.get_tensor_from_global_id
    return lambda: sum(len(get(group_name="paper", attr_name="x", index=r)) for r in requests)


def ladle_graph(features):
    import ladle

    return ladle.Graph(load("edges"), NODES, nodes={"x": load("x")} if features else {})


def pyg_graph(features):
    import torch
    from torch_geometric.data import Data

    x = torch.from_numpy(load("x")) if features else None
    return Data(x=x, edge_index=torch.from_numpy(load("edges")), num_nodes=NODES)


def ladle_index():
    import ladle

    graph = ladle_graph(False)
    return lambda: ladle.Neighborhood(graph, FANOUT) and EDGES


def pyg_index():
    from torch_geometric.sampler import NeighborSampler

    graph = pyg_graph(False)
    return lambda: NeighborSampler(graph, FANOUT) and EDGES


def epochs(loader):
    """Whole short epochs, so that nothing is prefetched while another contender is timed."""
    batch = next(itertools.islice(loader, len(loader) - 1, None))
    print(f"  (a batch has {len(batch.n_id):,} nodes and {len(batch.e_id):,} edges)")
    return lambda: sum(batch.edge_index.shape[1] > 0 for batch in loader)


def ladle_batches(features, workers, batches):
    import ladle

    hood = ladle.Neighborhood(ladle_graph(features), FANOUT)
    nodes = np.arange(batches * BATCH)
    return epochs(
        ladle.Loader(nodes, BATCH, shuffle=True, transform=hood, workers=workers, to="torch")
    )


def pyg_batches(features, workers, threads, batches):
    import torch
    from torch_geometric.loader import NeighborLoader

    torch.set_num_threads(threads)
    options = {
        "batch_size": BATCH,
        "shuffle": True,
        "num_workers": workers,
        "persistent_workers": workers > 0,
    }
    nodes = torch.arange(batches * BATCH)
    return epochs(NeighborLoader(pyg_graph(features), FANOUT, input_nodes=nodes, **options))


def features():
    for spread, threads in [(1, 1), (1, 2), (100, 1)]:
        options = {"spread": spread, "threads": threads}
        compare(
            f"features, ids from a range of {spread}M, threads: {threads}",
            "rows",
            {
                "Ladle": Contender(ladle_features, **options),
                "PyG": Contender(pyg_features, **options),
            },
        )


def index():
    contenders = {"Ladle": Contender(ladle_index), "PyG": Contender(pyg_index, "pyglib")}
    compare("building the index", "edges", contenders, rounds=3)


def sampling():
    common = {"features": False, "workers": 0, "batches": 8}
    compare(
        "sampling alone, one thread",
        "batches",
        {
            "Ladle": Contender(ladle_batches, **common),
            "PyG": Contender(pyg_batches, "pyglib", threads=1, **common),
        },
    )


def neighbours():
    common = {"features": True, "batches": 10}
    compare(
        "neighbours with features",
        "batches",
        {
            "Ladle, two threads": Contender(ladle_batches, workers=2, **common),
            "Ladle, one thread": Contender(ladle_batches, workers=0, **common),
            "PyG, two workers": Contender(pyg_batches, "pyglib", workers=2, threads=1, **common),
            "PyG, two threads": Contender(pyg_batches, "pyglib", workers=0, threads=2, **common),
        },
        rounds=3,
    )


if __name__ == "__main__":
    generate()
    parts = {part.__name__: part for part in (features, index, sampling, neighbours)}
    for name in sys.argv[1:] or parts:
        parts[name]()
