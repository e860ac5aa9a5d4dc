"""The `dtype=` option: a cast may round a float, but never wraps, truncates or overflows."""

import numpy as np
from numpy.typing import DTypeLike


def number_type(dtype: DTypeLike) -> np.dtype:
    """The option as a type of number, in this machine's byte order."""
    try:
        found = np.dtype(dtype)
    except TypeError:
        found = np.dtype(object)
    if found.kind not in "biuf":
        raise ValueError(f"dtype={dtype!r} is not a type of number, such as 'float32' or 'int64'")
    return found.newbyteorder("=")


def narrow(numbers: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, int | None]:
    """`numbers` as `dtype`, and the flat position of the first that it cannot hold, if any."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = numbers.astype(dtype)
    if np.can_cast(numbers.dtype, dtype):
        return values, None
    if dtype.kind != "f":
        wrong = values != numbers
    elif (wrong := np.isinf(values)).any():
        wrong &= np.isfinite(numbers)
    return values, int(wrong.argmax()) if wrong.any() else None
