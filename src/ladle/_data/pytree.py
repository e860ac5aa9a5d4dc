"""Makes batches JAX pytrees once the program has imported JAX, without importing it."""

import sys
import threading
from typing import Any

_waiting: list[Any] = []
_lock = threading.Lock()


def add(cls: Any) -> None:
    """`cls` has `_flatten()` and `_unflatten(static, leaves)`."""
    _waiting.append(cls)
    register()


def register() -> None:
    if _waiting and hasattr(sys.modules.get("jax"), "tree_util"):
        with _lock:
            while _waiting:
                cls = _waiting[-1]
                sys.modules["jax"].tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)
                _waiting.pop()


class Bystanders:
    """Fields that JAX cannot trace, such as text. They never cause a recompilation."""

    def __init__(self, values: dict[Any, Any]) -> None:
        self._values = values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bystanders)

    def __hash__(self) -> int:
        return 0

    def beside(self, leaves: list[Any]) -> dict[Any, Any]:
        """The fields, except in a trace: a compiled function would keep its first batch's."""
        tracer = sys.modules["jax"].core.Tracer
        return {} if any(isinstance(leaf, tracer) for leaf in leaves) else self._values
