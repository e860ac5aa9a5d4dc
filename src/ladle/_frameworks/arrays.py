"""What every framework's conversion shares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ladle._data import foreign

_NUMPY = (np.ndarray, np.generic)
_NUMBERS = frozenset(map(np.dtype, "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]))


def converter(dense: Callable[[Any], Any], sparse: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Converts one field. Text, dates and Python's own values stay as they are."""

    def convert(value: Any) -> Any:
        if isinstance(value, _NUMPY):
            dtype = value.dtype
            if dtype in _NUMBERS and value.flags.carray:  # contiguous, aligned and writable
                return dense(value)
            if dtype.kind not in "biufc":
                return value
            return dense(np.array(value, dtype.newbyteorder("="), order="C"))
        if foreign.is_sparse(value) and not foreign.is_tensor(value):
            matrix = foreign.to_csr(value)
            matrix.sum_duplicates()  # frameworks assume sorted, distinct entries
            return sparse(matrix)
        return value

    return convert
