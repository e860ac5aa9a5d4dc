"""What every framework's conversion shares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ladle._data import foreign

_NUMPY = (np.ndarray, np.generic)


def converter(
    dense: Callable[[np.ndarray], Any], sparse: Callable[[Any], Any]
) -> Callable[[Any], Any]:
    """Converts one field. Text, dates and Python's own values stay as they are."""

    def convert(value: Any) -> Any:
        if isinstance(value, _NUMPY):
            dtype = value.dtype
            if dtype.kind not in "biufc":
                return value
            if not (value.flags.carray and dtype.isnative):  # contiguous, aligned and writable
                value = np.array(value, dtype.newbyteorder("="), order="C")
            return dense(value)
        if foreign.is_sparse(value) and not foreign.is_tensor(value):
            matrix = foreign.to_csr(value)
            matrix.sum_duplicates()  # frameworks assume sorted, distinct entries
            return sparse(matrix)
        return value

    return convert
