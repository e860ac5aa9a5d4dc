"""Starts real jobs whose ranks talk over the loopback interface."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent


def environment():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    loopback = socket.if_indextoname(1)
    return os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": loopback,
        "TP_SOCKET_IFNAME": loopback,
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(TESTS),
    }


@contextlib.contextmanager
def ranks(world, *command):
    """Bare processes: torchrun would end the others itself when one fails."""
    shared = environment() | {"WORLD_SIZE": str(world)}
    processes = [
        subprocess.Popen([sys.executable, *map(str, command)], env=shared | {"RANK": str(rank)})
        for rank in range(world)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def torchrun(world, *command):
    """The job's exit code and output."""
    # Unless each attempt has its own store, a restarted job finds the addresses of the last one.
    env = environment() | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    options = [
        f"--nproc-per-node={world}",
        "--local-addr=127.0.0.1",
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint=127.0.0.1:{env['MASTER_PORT']}",
    ]
    launcher = [sys.executable, "-m", "torch.distributed.run", *options, *map(str, command)]
    with subprocess.Popen(launcher, env=env, stdout=subprocess.PIPE, text=True) as job:
        try:
            output = job.communicate(timeout=200)[0]
        finally:
            job.terminate()
    return job.returncode, output
