"""The inner functions of the image kernels, which take long enough to compile to be noticed."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from numba.extending import overload


def part(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Let kernels call a function that allocates nothing. Called from Python, it is interpreted.

    It compiles sooner than a kernel, having no entry from Python and no version for each constant
    that it is given. It is cached within its callers.
    """
    if function is None:
        return lambda function: part(function, **options)

    @overload(function, {"_nrt": False, "error_model": "numpy", **options}, strict=False)
    def choose(*_: Any) -> Any:
        _announce()
        return function

    return function


@functools.cache
def _announce() -> None:
    if sys.stderr.isatty():
        print(
            "Ladle is compiling its image kernels, which can take half a minute. "
            "Later runs load them from its cache.",
            file=sys.stderr,
        )
