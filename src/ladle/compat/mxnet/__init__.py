"""MXNet's data iterators and RecordIO: `from ladle.compat import mxnet as mx`."""

from ladle.compat.mxnet import image, io, nd, recordio
from ladle.compat.mxnet._errors import MXNetError

__all__ = ["MXNetError", "image", "io", "nd", "recordio"]
