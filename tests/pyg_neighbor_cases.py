"""Neighbourhoods that involve no chance, described alike whatever their order of nodes and edges.

Run as a script, it describes those of PyG's own loader.
"""

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData


def _ints(seed, high, *shape):
    return torch.from_numpy(np.random.default_rng(seed).integers(high, size=shape))


def _ranks(seed, count):
    return torch.from_numpy(np.random.default_rng(seed).permutation(count))


def graph():
    return Data(
        x=_ints(0, 99, 30, 2).float(),
        edge_index=torch.stack([_ranks(1, 900)[:70] // 30, _ranks(1, 900)[:70] % 30]),
        edge_attr=_ints(2, 99, 70, 2).float(),
        train_mask=_ints(3, 2, 30).bool(),
        time=_ranks(4, 30),
        name="kept",
    )


def typed():
    data = HeteroData()
    data["a"].x, data["b"].num_nodes = _ints(0, 99, 9, 2).float(), 7
    data["a", "b"].edge_index = torch.stack([_ints(1, 9, 15), _ints(2, 7, 15)])
    data["b", "a"].edge_index = torch.stack([_ints(3, 7, 12), _ints(4, 9, 12)])
    data["b", "a"].edge_attr = _ints(5, 99, 12).float()
    return data


def _cases():
    times = {"time_attr": "time", "input_nodes": torch.arange(6)}
    yield graph(), [-1, -1], {}
    yield graph(), [-1], {"input_nodes": graph().train_mask, "disjoint": True}
    yield graph(), [-1, -1], times
    yield graph(), [1, 1], times | {"temporal_strategy": "last", "input_time": _ranks(5, 30)[:6]}
    yield typed(), [-1, -1], {"input_nodes": "a"}
    fanout = {("a", "to", "b"): [-1, 0], ("b", "to", "a"): [0, -1]}
    yield typed(), fanout, {"input_nodes": ("b", torch.tensor([4, 0, 2]))}


def describe(kind):
    lines = []
    for data, fanout, options in _cases():
        for batch in kind(data, fanout, batch_size=4, **options):
            for store in batch.stores:
                for name, value in sorted(store.items()):
                    if name == "edge_index":
                        ends = (
                            [batch[end] for end in store._key[::2]] if store._key else [store] * 2
                        )
                        value = torch.stack([ends[i].n_id[value[i]] for i in (0, 1)], 1)
                    shown = (
                        (value.dtype, sorted(value.tolist())) if torch.is_tensor(value) else value
                    )
                    lines.append(f"{type(batch).__name__} {store._key} {name} {shown}")
    return "\n".join(lines)


if __name__ == "__main__":
    from torch_geometric.loader import NeighborLoader

    print(describe(NeighborLoader))
