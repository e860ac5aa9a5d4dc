"""One rank of a job that reads an epoch of a plain dataset, with a checkpoint after every step."""

import argparse
import json
import os
import signal
from pathlib import Path

import torch.distributed as dist

import ladle

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--kill-at", type=int, help="the step that rank 1 receives but does not finish")
args = parser.parse_args()

dist.init_process_group("gloo")
data, file = ladle.read(args.folder / "data"), args.folder / "checkpoint.json"
loader, seen = ladle.Loader(data, 16, shuffle=True, shard="auto", workers=2, to="torch"), []
if file.exists():
    checkpoint = json.loads(file.read_text())
    loader.load_state_dict(checkpoint["loader"])
    seen = checkpoint["seen"]

for batch, step in loader.steps():
    if step.index == args.kill_at and dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    # As DDP would, this blocks unless every rank takes the same number of steps.
    everyone = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, (batch["value"][step.valid].tolist(), loader.state_dict()))
    for values, state in everyone:
        assert state == loader.state_dict()
        seen += values
    if dist.get_rank() == 0:
        file.write_text(json.dumps({"loader": loader.state_dict(), "seen": seen}))
    dist.barrier()
dist.destroy_process_group()
