"""What a module of this package declares, as `FORMAT`, to be found by `read`."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeVar

from ladle._data.source import Source

Reader = TypeVar("Reader", bound=Callable[..., Source])


class Match(IntEnum):
    """How sure a format is that a path is its own. The surest one reads it."""

    NO = 0
    POSSIBLE = 1
    LIKELY = 2
    CERTAIN = 3


@dataclass(frozen=True)
class Format:
    name: str
    match: Callable[[Path], Match]
    """A quick look at the name and the first bytes."""
    read: Callable[..., Source]
    """`read(path, *, options)`; with `together`, `read(paths, *, options)`."""
    together: bool = False
    """Whether several files are read at once, so that they agree on classes or a width."""
    stream: Callable[..., Iterator[Any]] | None = None
    """Takes the arguments of `read` and yields it piece by piece, in bounded memory.

    A piece is a batch, or a dataset where there are `classes` or `notes` to pass on.
    """


def passes_on(*takers: Callable[..., Any]) -> Callable[[Reader], Reader]:
    """Declares that a reader's `**options` are the keywords of `takers`, for `read` to check."""

    def declare(reader: Any) -> Any:
        first, *rest = (
            parameter
            for own in (reader, *takers)
            for parameter in inspect.signature(own).parameters.values()
        )
        keywords = [parameter for parameter in rest if parameter.kind is parameter.KEYWORD_ONLY]
        reader.__signature__ = inspect.Signature([first, *keywords])
        return reader

    return declare
