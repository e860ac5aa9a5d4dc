"""One graph across several machines: split it with `partition`, and `read` it in each rank."""

from ladle.distributed._graph import DistributedGraph, read
from ladle.distributed._partition import Report, partition

__all__ = ["DistributedGraph", "Report", "partition", "read"]
