"""MXNet's data iterators and RecordIO: `from ladle.compat import mxnet as mx`."""

from ladle.compat.mxnet import image, io, nd, recordio
from ladle.compat.mxnet._errors import MXNetError

ndarray = nd

__all__ = ["MXNetError", "image", "io", "nd", "ndarray", "recordio"]
