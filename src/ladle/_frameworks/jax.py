"""To JAX. Without `jax_enable_x64`, it narrows 64-bit values to 32."""

from typing import Any

import numpy as np

from ladle._data import tree
from ladle._extras import require
from ladle._frameworks import Handoff
from ladle._frameworks.arrays import converter

jax = require("jax", "jax")
_WAITING = object()


def _narrowed(wide: np.ndarray) -> np.ndarray:
    dtype = jax.dtypes.canonicalize_dtype(wide.dtype)
    if dtype == wide.dtype:
        return wide
    array = wide.astype(dtype)
    if dtype.kind in "iu" and (wide != array).any():
        raise OverflowError(
            f"the batch has integers that do not fit JAX's {dtype}; "
            "call jax.config.update('jax_enable_x64', True)"
        )
    return array


def handoff(device: Any) -> Handoff:
    if isinstance(device, str):
        platform, _, number = device.partition(":")
        device = jax.local_devices(backend=platform)[int(number or 0)]
    wide, default = jax.config.jax_enable_x64, jax.config.jax_default_device

    def sparse(matrix: Any) -> Any:
        parts = tuple(map(_narrowed, (matrix.data, matrix.indices, matrix.indptr)))
        bcsr = require("jax.experimental.sparse", "jax").BCSR
        return bcsr(jax.device_put(parts, device), shape=matrix.shape)

    def convert(batch: Any) -> Any:
        arrays: list[np.ndarray] = []

        def note(array: np.ndarray) -> Any:
            arrays.append(_narrowed(array))
            return _WAITING

        # One call for all of a batch's arrays takes half as long as one for each.
        with jax.enable_x64(wide), jax.default_device(default):
            batch = tree.map_arrays(converter(note, sparse), batch)
            sent = iter(jax.device_put(arrays, device))
        return tree.map_arrays(lambda value: next(sent) if value is _WAITING else value, batch)

    return Handoff(convert)
