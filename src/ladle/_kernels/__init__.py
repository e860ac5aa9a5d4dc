"""Compiled loops over flat arrays.

Call them as `_kernels.gather.copy(...)`. A module, and Numba with it, loads on first use, which
keeps `import ladle` quick. Numba's cache misses edits to a callee in another file, so a kernel
stays beside the kernels it calls.
"""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
