"""Optional dependencies, imported on first use."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which of Ladle's extras brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which Ladle's '{extra}' extra installs: "
            f"run pip install '.[{extra}]' in Ladle's folder",
            name=error.name,
        ) from error
