"""The recipe of docs/lightning.md, resumed at every step of an epoch on more and on fewer ranks."""

import re
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import ladle

PAGE = Path(__file__).resolve().parents[2] / "docs" / "lightning.md"
DATA = ladle.pack({"id": i, "rows": ladle.Ragged(np.zeros(1 + i * 7 % 9))} for i in range(24))
EPOCHS = 4

exec(re.search(r"```python\n(.*)\ntrainer = ", PAGE.read_text(), re.DOTALL)[1], recipe := {})


class Recorder(recipe["Resumable"]):
    def __init__(self, size, world):
        super().__init__(DATA, size, shard=(0, world))
        self.layer, self.trained, self.validated = torch.nn.Linear(1, 1), {}, set()

    def training_step(self, batch):
        self.trained.setdefault(self.current_epoch, []).extend(batch["id"].tolist())
        return self.layer.bias.sum()

    def val_dataloader(self):
        return ladle.Loader(np.arange(1))

    def validation_step(self, batch):
        self.validated.add(self.current_epoch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


class Careless(Recorder):
    def on_load_checkpoint(self, checkpoint):
        pass


def fit(model, savers=None, checkpoint=None):
    lightning.Trainer(
        accelerator="cpu",
        max_epochs=EPOCHS,
        reload_dataloaders_every_n_epochs=1,
        callbacks=savers,
        enable_checkpointing=bool(savers),
        num_sanity_val_steps=0,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(model, ckpt_path=checkpoint)
    return model


def second_epochs_checkpoints(folder, size, world):
    each_step = ModelCheckpoint(folder, "{epoch}-{step}", every_n_train_steps=1, save_top_k=-1)
    fit(Recorder(size, world), [each_step, ModelCheckpoint(folder, "{epoch}-x", save_top_k=-1)])
    found = sorted(folder.glob("epoch=1-*"))
    assert len(found) > 3
    return found


@pytest.mark.filterwarnings("error:.*length was read as")
@pytest.mark.parametrize("size", [4, ladle.Budget(rows={"rows": 21})])
@pytest.mark.parametrize("worlds", [(1, 1), (1, 2), (2, 1)])
def test_nothing_is_lost_and_every_epoch_is_validated(tmp_path, size, worlds):
    for checkpoint in second_epochs_checkpoints(tmp_path, size, worlds[0]):
        state, alone = torch.load(checkpoint)["loader"], Recorder(size, worlds[1]).batches
        alone.load_state_dict(state)
        epochs = range(state["epoch"], EPOCHS)
        expected = {e: [i for batch in alone for i in batch["id"].tolist()] for e in epochs}
        resumed = fit(Recorder(size, worlds[1]), checkpoint=checkpoint)
        assert resumed.trained == expected, checkpoint.name
        assert resumed.validated >= set(epochs), checkpoint.name


def test_a_resume_that_would_be_cut_short_warns(tmp_path):
    early = next(own for own in second_epochs_checkpoints(tmp_path, 4, 1) if "step=7" in own.name)
    with pytest.warns(UserWarning, match="has 4 steps, but the loader's length was read as 3"):
        fit(Careless(4, 2), checkpoint=early)
