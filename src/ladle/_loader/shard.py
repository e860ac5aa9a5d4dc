"""Which rank of how many a loader serves."""

import os
import sys
import warnings
from typing import Any

from ladle._order.orders import whole_number

_warned = False


def _running_job() -> tuple[int, int] | None:
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    jax = sys.modules.get("jax")
    if jax and jax.distributed.is_initialized():
        return jax.process_index(), jax.process_count()
    return None


def check_shard(shard: Any) -> None:
    if shard is None or shard == "auto":
        return
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise ValueError(f"shard must be (rank, world) or 'auto', not {shard!r}")
    if whole_number(shard[0], "the rank") >= whole_number(shard[1], "the world", 1):
        raise ValueError(f"rank {shard[0]} is not in a world of {shard[1]}; ranks count from 0")


def resolve_shard(shard: Any) -> tuple[int, int]:
    """Asked on use, since trainers often make their loaders before they join the job."""
    global _warned
    if isinstance(shard, tuple | list):
        return int(shard[0]), int(shard[1])
    job = _running_job()
    if shard == "auto":
        # torchrun sets these before the program joins a group, which it may never do.
        return job or (int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
    if job and job[1] > 1 and not _warned:
        _warned = True
        warnings.warn(
            f"this job has {job[1]} ranks and each will read all the data; pass shard='auto' to "
            "divide it, or shard=(0, 1) if that is meant",
            stacklevel=4,
        )
    return 0, 1
