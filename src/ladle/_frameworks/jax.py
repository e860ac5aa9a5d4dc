"""To JAX. Without `jax_enable_x64`, it narrows 64-bit values to 32."""

from functools import partial
from typing import Any

import numpy as np

from ladle._data import tree
from ladle._extras import require
from ladle._frameworks import Handoff
from ladle._frameworks.arrays import converter

jax = require("jax", "jax")


def handoff(device: Any) -> Handoff:
    if isinstance(device, str):
        platform, _, number = device.partition(":")
        device = jax.local_devices(backend=platform)[int(number or 0)]

    def dense(array: np.ndarray) -> Any:
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        if dtype != array.dtype:
            wide, array = array, array.astype(dtype)
            if dtype.kind in "iu" and not np.array_equal(wide, array):
                raise OverflowError(
                    f"the batch has integers that do not fit JAX's {dtype}; "
                    "call jax.config.update('jax_enable_x64', True)"
                )
        return jax.device_put(array, device)

    def sparse(matrix: Any) -> Any:
        parts = tuple(map(dense, (matrix.data, matrix.indices, matrix.indptr)))
        return require("jax.experimental.sparse", "jax").BCSR(parts, shape=matrix.shape)

    return Handoff(partial(tree.map_arrays, converter(dense, sparse)))
