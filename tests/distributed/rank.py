"""One rank of a test job: rank.py SCENARIO FOLDER. It writes what it saw into the folder."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
from sampling.graphs import assert_identical, random_graph

import ladle
import ladle.distributed

scenario, folder = sys.argv[1], Path(sys.argv[2])
rank, timeout = int(os.environ["RANK"]), 3.0
graph = random_graph(nodes=3000, edges=30_000)
local = ladle.Neighborhood(graph, [4, 3], weight="w")
# Compiling must not count against the short timeout.
local.links().sample([[0, 1]])


def checked(spread, state=None):
    """Each step, once its batch has proved equal to the one from the whole graph."""
    shard = (rank, spread.world)
    loaders = [
        ladle.Loader(np.arange(3000), 100, shuffle=True, shard=shard, transform=hood, workers=2)
        for hood in (ladle.Neighborhood(spread, [4, 3], weight="w"), local)
    ]
    for each in loaders if state else ():
        each.load_state_dict(state)
    for (batch, step), expected in zip(loaders[0].steps(), loaders[1], strict=True):
        assert_identical(batch, expected)
        yield step, loaders[0]


def leave_early():
    with ladle.distributed.read(folder / "parts", cache=200, timeout=timeout) as spread:
        for step, _ in checked(spread):
            if rank > 0:
                break
            if step.index == 1:
                time.sleep(timeout + 0.5)
        pairs = graph.edge_index.T[:50]
        links = ladle.Neighborhood(spread, [4, 3], weight="w").links()
        assert_identical(links.sample(pairs), local.links().sample(pairs))
        return {"steps": step.index + 1, **vars(spread.stats())}


def fail(how):
    """Rank 1 fails. Rank 0 is in its loop, and rank 2 has finished and only serves."""
    try:
        with ladle.distributed.read(folder / "parts", timeout=timeout) as spread:
            if rank == 1:
                while len(list(folder.glob("ready*"))) < 2:
                    time.sleep(0.05)
                if how == "raise":
                    raise ZeroDivisionError
                os.kill(os.getpid(), getattr(signal, how))
            (folder / f"ready{rank}").touch()
            while rank == 0:
                list(checked(spread))
    except OSError as error:
        return {"error": type(error).__name__, "message": str(error)}


def resume():
    """Rank 1 is killed after step 4 of the first attempt, with every rank's state saved."""
    import torch.distributed as dist

    dist.init_process_group("gloo")
    file = folder / "state.json"
    state = json.loads(file.read_text()) if file.exists() else None
    with ladle.distributed.read(folder / "parts") as spread:
        for step, running in checked(spread, state):
            dist.barrier()
            with open(folder / f"seen{rank}", "a") as seen:
                print(*step.ids, file=seen)
            if rank == 0:
                file.write_text(json.dumps(running.state_dict()))
            dist.barrier()
            if rank == 1 and step.index == 4 and state is None:
                os.kill(os.getpid(), signal.SIGKILL)
    dist.destroy_process_group()
    return {"resumed": state is not None}


def mismatch():
    try:
        ladle.distributed.read(folder / f"parts{rank}")
    except ValueError as error:
        return {"message": str(error)}


def absent():
    """Rank 1 has joined the job's group, but never opens the graph."""
    import torch.distributed as dist

    dist.init_process_group("gloo")
    ladle.distributed._rpc._JOINING = 0
    if rank == 1:
        time.sleep(600)
    try:
        ladle.distributed.read(folder / "parts", timeout=1)
    except TimeoutError as error:
        return {"message": str(error)}


name, *arguments = scenario.split(":")
(folder / f"result{rank}.json").write_text(json.dumps(globals()[name](*arguments)))
