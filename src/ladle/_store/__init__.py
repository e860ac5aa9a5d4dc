"""Datasets on disk. docs/store-format.md specifies what these modules read and write."""

from ladle._store.saving import write
from ladle._store.writer import Writer

__all__ = ["Writer", "write"]
