"""GraphSAGE on Cora again, with each rank holding one part of the graph.

ladle partition path/to/cora cora-parts --parts 2 -o undirected=true
torchrun --nproc-per-node 2 examples/sage_ddp.py cora-parts
"""

import argparse

import numpy as np
import torch
import torch.distributed as dist
from torch_geometric.nn import GraphSAGE

import ladle
import ladle.distributed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="the folder that ladle partition wrote")
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()

dist.init_process_group("gloo")
with ladle.distributed.read(args.path, cache=100) as graph:
    nodes = np.random.default_rng(0).permutation(graph.num_nodes)
    test, train = np.split(nodes, [len(nodes) // 5])
    # A rank trains mostly on its own nodes, so its loader must not shard them again.
    hood = ladle.Neighborhood(graph, fanout=[10, 10])
    train_loader = ladle.Loader(
        graph.share(train), 64, shuffle=True, shard=(0, 1), transform=hood, to="torch"
    )
    hood = ladle.Neighborhood(graph, fanout=[-1, -1])
    test_loader = ladle.Loader(test, 256, shard="auto", transform=hood, to="torch")

    torch.manual_seed(0)
    width, classes = graph.get("x", [0]).shape[1], int(graph.get("y", nodes).max()) + 1
    model = GraphSAGE(width, 64, 2, classes, dropout=0.5)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)

    for epoch in range(args.epochs):
        model.train()
        for batch in train_loader:
            optimizer.zero_grad()
            scores = parallel(batch.x, batch.edge_index)[: batch.batch_size]
            torch.nn.functional.cross_entropy(scores, batch.y[: batch.batch_size]).backward()
            optimizer.step()
        model.eval()
        right = torch.tensor(0)
        with torch.no_grad():
            for batch, step in test_loader.steps():
                hits = model(batch.x, batch.edge_index).argmax(1) == batch.y
                right += hits[: batch.batch_size].numpy()[step.valid].sum()
        dist.all_reduce(right)
        if graph.rank == 0:
            print(f"epoch {epoch + 1}: test accuracy {right / len(test):.3f}")
dist.destroy_process_group()
