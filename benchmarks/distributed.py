"""Neighbour sampling on two ranks over loopback TCP, beside PyG's DistNeighborLoader.

Name the ways to partition (metis, hash), or none for both. Both libraries get the same parts and
input nodes. Each contender is rank 0 and starts its own rank 1; rates are of the two together.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import harness
import numpy as np
from harness import SCRATCH, Contender, compare

NODES, EDGES, WIDTH = 1_000_000, 25_000_000, 100
COMMUNITY, INSIDE = 10_000, 0.9
FANOUT, BATCH, CACHE = [15, 10, 5], 1024, NODES // 10
FOLDER = SCRATCH / "two-ranks"


def generate(method):
    """Degrees are skewed, and a share `INSIDE` of the edges stay within a community."""
    import ladle
    from ladle.distributed import partition
    from ladle.distributed._files import Manifest

    if not (FOLDER / "x.npy").exists():
        rng, count = np.random.default_rng(0), EDGES // 2
        sources = rng.integers(NODES, size=count)
        near = np.where(rng.random(count) < INSIDE, sources, rng.integers(NODES, size=count))
        targets = near - near % COMMUNITY + (rng.random(count) ** 2 * COMMUNITY).astype(int)
        pairs = rng.permutation(NODES)[np.stack([sources, targets])]
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(FOLDER / "edges.npy", np.hstack([pairs, pairs[::-1]]))
        np.save(FOLDER / "x.npy", rng.random((NODES, WIDTH), np.float32))
    if not (FOLDER / f"{method}.npy").exists():
        graph, start = ladle.Graph(load("edges"), nodes={"x": load("x")}), time.perf_counter()
        print(partition(graph, 2, FOLDER / method, method=method, overwrite=True))
        print(f"{method} took {time.perf_counter() - start:.1f} s")
        np.save(FOLDER / f"{method}.npy", Manifest.read(FOLDER / method).owners["nodes"])


def load(name):
    return np.load(FOLDER / f"{name}.npy", mmap_mode="r")


def inputs(method, rank, batches):
    return np.flatnonzero(load(method) == rank)[: batches * BATCH]


def megabytes(field):
    line = Path("/proc/self/status").read_text().split(f"{field}:")[1]
    return int(line.split()[0]) * 1024 / 1e6


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def two_ranks(library, rank=0, **options):
    if rank == 1:
        return globals()[library](1, **options)
    loopback = socket.if_indextoname(1)
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port(), WORLD_SIZE="2", RANK="0")
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, TP_SOCKET_IFNAME=loopback, OMP_NUM_THREADS="1")
    theirs = json.dumps({"library": library, "rank": 1, **options})
    other = subprocess.Popen(
        [sys.executable, harness.__file__, __file__, "two_ranks", theirs],
        env=os.environ | {"RANK": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    signal.signal(signal.SIGTERM, lambda *_: (other.kill(), os._exit(0)))
    work = globals()[library](0, **options)

    def both():
        print(file=other.stdin, flush=True)
        batches = work()
        float(other.stdout.readline())
        return 2 * batches

    return both


def ladle_rank(rank, method, cache):
    import torch  # noqa: F401  (loaded before memory is first measured)

    import ladle
    import ladle.distributed

    ladle.Neighborhood(ladle.Graph([[0], [0]], 1), [1]).sample([0])
    bare = megabytes("RssAnon")
    graph = ladle.distributed.read(FOLDER / method, cache=cache)
    opened, hood = megabytes("RssAnon") - bare, ladle.Neighborhood(graph, FANOUT)
    few = ladle.Loader(inputs(method, rank, 2), 64, shard=(0, 1), transform=hood, workers=2)
    small = max(megabytes("RssAnon") - bare for _ in few)
    before = vars(graph.stats())
    loader = ladle.Loader(
        inputs(method, rank, 8),
        BATCH,
        shuffle=True,
        shard=(0, 1),
        transform=hood,
        workers=2,
        prefetch=2,
        to="torch",
    )
    nodes, peak = np.transpose([(len(b.x), megabytes("RssAnon") - bare) for b in loader])
    after = vars(graph.stats())
    moved = {name: (after[name] - before[name]) / len(loader) for name in after}
    part = sum(file.stat().st_size for file in (FOLDER / method / f"part{rank}").iterdir())
    if rank == 0:
        print(
            f"  cache={cache}: a batch has {nodes.mean():,.0f} nodes "
            f"({nodes.mean() * WIDTH * 4 / 1e6:.0f} MB of features) and takes "
            f"{moved['requests']:.0f} requests, {moved['bytes_sent'] / 1e6:.1f} MB out and "
            f"{moved['bytes_received'] / 1e6:.1f} MB in\n"
            f"    the part maps {part / 1e6:.0f} MB; private memory grew by {opened:.0f} MB on "
            f"opening, {small:.0f} MB with batches of 64 and {peak.max():.0f} MB with these",
            flush=True,
        )
    return lambda: sum(len(batch.x) > 0 for batch in loader)


def pyg_rank(rank, method):
    import torch
    from torch_geometric.distributed import (
        DistContext,
        DistNeighborLoader,
        LocalFeatureStore,
        LocalGraphStore,
    )

    bare = megabytes("RssAnon")
    edges, owners = load("edges"), torch.from_numpy(load(method).astype(np.int64))
    edge_owners = owners[edges[1].copy()]
    edge_ids, node_ids = (edge_owners == rank).nonzero()[:, 0], (owners == rank).nonzero()[:, 0]
    edge_ids = edge_ids[torch.from_numpy(edges[1][edge_ids]).argsort()]
    graph = LocalGraphStore.from_data(
        edge_ids, torch.from_numpy(edges.take(edge_ids, 1)), NODES, is_sorted=True
    )
    features = LocalFeatureStore.from_data(node_ids, torch.from_numpy(load("x")[node_ids]))
    for store in (graph, features):
        store.num_partitions, store.partition_idx = 2, rank
        store.meta = {"is_hetero": False, "is_sorted": True, "num_parts": 2}
    graph.node_pb = features.node_feat_pb = owners
    graph.edge_pb = features.edge_feat_pb = edge_owners
    loader = DistNeighborLoader(
        (features, graph),
        FANOUT,
        master_addr="127.0.0.1",
        master_port=os.environ["MASTER_PORT"],
        current_ctx=DistContext(rank, rank, 2, 2, "benchmark"),
        input_nodes=torch.from_numpy(inputs(method, rank, 2)),
        batch_size=BATCH,
        shuffle=True,
        async_sampling=False,
    )
    nodes, peak = np.transpose([(len(b.x), megabytes("RssAnon") - bare) for b in loader])
    if rank == 0:
        print(
            f"  PyG: a batch has {nodes.mean():,.0f} nodes; private memory grew by at most "
            f"{peak.max():.0f} MB",
            flush=True,
        )
    return lambda: sum(len(batch.x) > 0 for batch in loader)


if __name__ == "__main__":
    for method in sys.argv[1:] or ["metis", "hash"]:
        generate(method)
        ours = {"library": "ladle_rank", "method": method}
        contenders = {
            "Ladle": Contender(two_ranks, cache=0, **ours),
            f"Ladle, cache={CACHE}": Contender(two_ranks, cache=CACHE, **ours),
            "PyG": Contender(two_ranks, "pyglib", library="pyg_rank", method=method),
        }
        compare(f"two ranks, {method}", "batches", contenders, rounds=3)
