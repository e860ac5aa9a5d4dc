"""Transforms for `Loader(transform=...)` and `data.map`: functions of a batch and its step."""

from ladle.transforms._fields import one_hot, with_ids
from ladle.transforms._graphs import degree_norm, self_loops

__all__ = ["degree_norm", "one_hot", "self_loops", "with_ids"]
