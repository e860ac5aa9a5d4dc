"""Train a GIN on NCI1, or a TU folder with node labels, with stratified folds and PyG's layers.

python examples/gin_nci1.py path/to/NCI1 [--folds 10] [--epochs 100] [--loader pyg]
"""

import argparse
import time

import numpy as np
import torch
from torch import nn
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MLP, GINConv, global_add_pool

import ladle


class GIN(nn.Module):
    """Xu et al. 2019: every layer's summed nodes vote on the class."""

    def __init__(self, features, classes, width=32, layers=4):
        super().__init__()
        sizes = [features] + [width] * layers
        self.layers = nn.ModuleList(
            GINConv(MLP([size, width, width], plain_last=False)) for size in sizes[:-1]
        )
        self.votes = nn.ModuleList(nn.Linear(size, classes) for size in sizes)

    def forward(self, batch):
        states = [batch.x]
        for layer in self.layers:
            states.append(layer(states[-1], batch.edge_index))
        pooled = (global_add_pool(x, batch.batch, batch.num_graphs) for x in states)
        return sum(vote(x) for vote, x in zip(self.votes, pooled, strict=True))


def make_loader(kind, data, shuffle):
    if kind == "ladle":
        return ladle.Loader(data, batch_size=128, shuffle=shuffle, to="torch")
    graphs = [
        graph for batch in ladle.Loader(data, 1024, to="pyg") for graph in batch.to_data_list()
    ]
    return DataLoader(graphs, batch_size=128, shuffle=shuffle)


def train_fold(model, train, test, epochs):
    """Test accuracy after the last epoch, seconds an epoch, and the share spent waiting."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    totals, waits = [], []
    for _ in range(epochs):
        start, working = time.perf_counter(), 0.0
        for batch in train:
            arrived = time.perf_counter()
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), batch.y).backward()
            optimizer.step()
            working += time.perf_counter() - arrived
        schedule.step()
        totals.append(time.perf_counter() - start)
        waits.append(1 - working / totals[-1])
    model.eval()
    with torch.no_grad():
        right = torch.cat([model(batch).argmax(1) == batch.y for batch in test])
    return right.float().mean().item(), np.median(totals), np.median(waits)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path")
    parser.add_argument("--folds", type=int, default=1, help="how many of the ten folds to run")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--loader", choices=["ladle", "pyg"], default="ladle")
    options = parser.parse_args(arguments)

    data, results = ladle.read(options.path), []
    for fold, (train, test) in enumerate(data.folds(10, stratify="y")[: options.folds]):
        torch.manual_seed(fold)
        model = GIN(data[0].x.shape[1], len(data.classes))
        loaders = make_loader(options.loader, train, True), make_loader(options.loader, test, False)
        results.append(train_fold(model, *loaders, options.epochs))
        print(f"fold {fold}: accuracy {results[-1][0]:.1%}", flush=True)
    accuracy, seconds, waiting = np.mean(results, axis=0)
    spread = np.std([result[0] for result in results])
    print(
        f"accuracy {accuracy:.1%} ± {spread:.1%}, {seconds:.2f} s an epoch, {waiting:.1%} waiting"
    )
    return accuracy


if __name__ == "__main__":
    main()
