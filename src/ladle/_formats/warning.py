"""Warnings about data, shown at the user's own call."""

import inspect
import itertools
import traceback
import warnings


def warn(message: str) -> None:
    modules = (
        frame.f_globals.get("__name__", "")
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    inside = list(itertools.takewhile(lambda name: name.startswith("ladle."), modules))
    warnings.warn(message, stacklevel=len(inside) + 1)
