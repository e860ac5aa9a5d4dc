"""Classify Cora's papers with GraphSAGE on sampled neighbourhoods.

python examples/sage_cora.py path/to/cora
"""

import argparse

import numpy as np
import torch
from torch_geometric.nn import GraphSAGE

import ladle

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="the folder with cora.content and cora.cites")
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()

data = ladle.read(args.path, undirected=True)
graph = data[0]
train, test = ladle.arrays(np.arange(graph.num_nodes)).split([0.8, 0.2], stratify=graph.y)
hood = ladle.Neighborhood(graph, fanout=[10, 10])
train_loader = ladle.Loader(train, 128, shuffle=True, transform=hood, to="torch")
test_loader = ladle.Loader(test, 512, transform=ladle.Neighborhood(graph, [-1, -1]), to="torch")

torch.manual_seed(0)
model = GraphSAGE(graph.x.shape[1], 64, 2, len(data.classes), dropout=0.5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)


def predict(batch):
    """Scores and labels of the input nodes, which come first."""
    return model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]


for epoch in range(args.epochs):
    model.train()
    for batch in train_loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(*predict(batch)).backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        right = sum((scores.argmax(1) == y).sum() for scores, y in map(predict, test_loader))
    print(f"epoch {epoch + 1}: test accuracy {right / len(test):.3f}")
