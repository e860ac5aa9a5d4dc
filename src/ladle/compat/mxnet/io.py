"""Data iterators."""

from ladle.compat.mxnet._arrays import NDArrayIter
from ladle.compat.mxnet._image_iter import ImageRecordIter
from ladle.compat.mxnet._iterator import DataBatch, DataDesc, DataIter
from ladle.compat.mxnet._tables import CSVIter, LibSVMIter, MNISTIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageRecordIter",
    "LibSVMIter",
    "MNISTIter",
    "NDArrayIter",
]
