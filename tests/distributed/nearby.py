"""Any rank of a partitioned graph, with all the others in the same process."""

import pickle

from ladle.distributed import DistributedGraph
from ladle.distributed._cluster import Cluster
from ladle.distributed._files import Manifest


class Nearby:
    """Stands in for the network, and notes the requests."""

    def __init__(self, parts):
        self.parts, self.calls = parts, []

    def call(self, method, requests):
        self.calls.append((method, requests))
        sent = pickle.loads(pickle.dumps(requests))
        return lambda: {rank: getattr(self.parts[rank], method)(sent[rank]) for rank in sent}


def open_rank(path, rank, cache=0):
    manifest = Manifest.read(path)
    parts, hot = zip(*(manifest.read_part(path, r) for r in range(manifest.parts)), strict=True)
    graph = object.__new__(DistributedGraph)
    graph.rank, graph.world = rank, manifest.parts
    graph._topology = Cluster(parts[rank], manifest.owners, rank, Nearby(parts))
    graph._topology.fill_cache({kind: ids[:cache] for kind, ids in hot[rank].items()})
    graph._topology.peers.calls.clear()
    return graph
