"""Walking the dicts, tuples and lists that hold a batch's fields."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ladle._data import foreign
from ladle._data.ragged import Ragged
from ladle._data.record import Record
from ladle._data.roles import Objects, Path, check_depth

_SCALARS = (str, bytes, int, float, np.generic)
_FIELDS = (Record, np.ndarray)  # the usual ones, which are quicker to tell than a container


def members(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """A container's keys and values; None for anything else."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple | list):
        return zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    return None


def branches(batch: Any) -> Iterable[tuple[Any, Any]] | None:
    """As `members`, in a batch: there a list of text or numbers is one field."""
    if isinstance(batch, list) and (
        not batch or isinstance(batch, Objects) or isinstance(batch[0], _SCALARS)
    ):
        return None
    return members(batch)


def kind_of(container: Any) -> type:
    """The type that a batch of such containers has."""
    if hasattr(container, "_fields"):
        return type(container)
    return (
        dict if isinstance(container, Mapping) else list if isinstance(container, list) else tuple
    )


def build(kind: type, items: dict[Any, Any]) -> Any:
    if kind is dict:
        return items
    return kind(items.values()) if kind in (tuple, list) else kind(**items)


def map_fields(function: Callable[[Any], Any], batch: Any) -> Any:
    """The batch with `function` applied to each field. A graph or a `Ragged` is one field."""
    if isinstance(batch, _FIELDS) or (found := branches(batch)) is None:
        return function(batch)
    return build(kind_of(batch), {key: map_fields(function, value) for key, value in found})


def map_arrays(function: Callable[[Any], Any], batch: Any) -> Any:
    """As `map_fields`, reaching into graphs and `Ragged`s."""

    def inside(field: Any) -> Any:
        if isinstance(field, Record):
            return field._map(function)
        if isinstance(field, Ragged):
            return Ragged(function(field.values), function(field.ptr))
        return function(field)

    return map_fields(inside, batch)


def fields(batch: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    found = branches(batch)
    if found is None:
        yield path, batch
    else:
        check_depth(path)
        for key, value in found:
            yield from fields(value, (*path, key))


def length(batch: Any) -> int:
    """How many samples a batch has, going by its first field."""
    for _, field in fields(batch):
        return foreign.count(field)
    raise ValueError("a batch needs at least one field")


def sample(batch: Any, index: int) -> Any:
    def pick(field: Any) -> Any:
        if isinstance(field, Ragged):
            return Ragged(field[index])
        return foreign.to_csr(field)[[index]] if foreign.is_sparse(field) else field[index]

    return map_fields(pick, batch)


def samples(batch: Any) -> list[Any]:
    return [sample(batch, index) for index in range(length(batch))]
