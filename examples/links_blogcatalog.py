"""Predict BlogCatalog's friendships from learned embeddings of sampled neighbourhoods.

python examples/links_blogcatalog.py path/to/BlogCatalog
"""

import argparse

import numpy as np
import torch
from torch_geometric.nn import GraphSAGE

import ladle

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="the folder with edges.csv")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--batch-size", type=int, default=2048)
args = parser.parse_args()

whole = ladle.read(args.path)[0]
pairs = np.random.default_rng(0).permutation(whole.edge_index.T)
test, train = np.split(pairs, [len(pairs) // 10])
# The file lists each friendship once. Messages pass both ways, along training pairs only.
graph = ladle.Graph(np.vstack([train, train[:, ::-1]]).T, whole.num_nodes)
links = ladle.Neighborhood(graph, fanout=[10, 5]).links(negatives=1)
train_loader = ladle.Loader(train, args.batch_size, shuffle=True, transform=links, to="torch")
test_loader = ladle.Loader(test, args.batch_size, transform=links, to="torch")

torch.manual_seed(0)
embedding, model = torch.nn.Embedding(graph.num_nodes, 32), GraphSAGE(32, 32, 2)
torch.nn.init.normal_(embedding.weight, std=0.1)
optimizer = torch.optim.Adam([*embedding.parameters(), *model.parameters()], lr=0.01)


def predict(batch):
    """Scores and labels of the batch's pairs and their negatives."""
    sources, targets = model(embedding(batch.n_id), batch.edge_index)[batch.edge_label_index]
    return (sources * targets).sum(1), batch.edge_label


def area_under_curve(scores, labels):
    """The chance that a true pair scores above a false one."""
    false = scores[labels == 0].sort().values
    return torch.searchsorted(false, scores[labels == 1]).double().mean() / len(false)


for epoch in range(args.epochs):
    for batch in train_loader:
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(*predict(batch)).backward()
        optimizer.step()
    with torch.no_grad():
        scores, labels = map(torch.cat, zip(*map(predict, test_loader), strict=True))
    print(f"epoch {epoch + 1}: test AUC {area_under_curve(scores, labels):.3f}")
