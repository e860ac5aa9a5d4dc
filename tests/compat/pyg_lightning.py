"""Two epochs on two ranks with both loaders. Each rank saves the samples that it was given."""

import os

import lightning
import torch
import torch_geometric.loader
from lightning.pytorch.strategies import DDPStrategy
from torch_geometric.data import Data

from ladle.compat.pyg import DataLoader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), ([], [])

    def training_step(self, batches):
        for seen, batch in zip(self.seen, batches, strict=True):
            assert batch.x_ptr.tolist() == batch.ptr.tolist()
            seen.append(batch.y.tolist())
        return self.layer(batches[0].x).sum()

    def on_train_end(self):
        assert self.trainer.train_dataloader[0].packed
        torch.save(self.seen, f"{self.global_rank}.pt")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    graphs = [Data(x=torch.ones(2, 1), y=number) for number in range(20)]
    kinds = DataLoader, torch_geometric.loader.DataLoader
    lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=DDPStrategy(start_method="fork"),
        max_epochs=2,
        barebones=True,
    ).fit(Model(), [kind(graphs, 4, shuffle=True, follow_batch=["x"]) for kind in kinds])
