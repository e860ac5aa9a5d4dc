"""Batches out to a framework's arrays."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

NAMES = ("numpy", "torch", "pyg", "jax", "paddle")


@dataclass
class Handoff:
    """Either function may be None, for nothing to do."""

    convert: Callable[[Any], Any] | None = None
    """Runs on any thread."""
    deliver: Callable[[Any], Any] | None = None
    """Runs on the caller's thread, and so on its CUDA stream."""
    target: tuple[str, Any] = "numpy", None

    def __reduce__(self) -> tuple[Any, ...]:
        return handoff, self.target


def handoff(to: str, device: Any) -> Handoff:
    if to not in NAMES:
        raise ValueError(f"to must be one of {', '.join(map(repr, NAMES))}, not {to!r}")
    if to != "numpy":
        made = importlib.import_module(f"{__name__}.{to}").handoff(device)
        return Handoff(made.convert, made.deliver, (to, device))
    if device is not None and str(device) != "cpu":
        raise ValueError(
            f"NumPy has no device {device!r}; pass to='torch', 'pyg', 'jax' or 'paddle'"
        )
    return Handoff()
