"""Node ids as a file writes them, and the node numbers that they become."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ladle._formats.delimited import Columns, Table, cells, targets, text

LONGEST = 1_000
_CHUNK = 1 << 18


class Ids(NamedTuple):
    """A column of ids: int64 in NumPy, or Arrow strings."""

    table: Table
    values: Any

    def error(self, row: int, message: str) -> ValueError:
        return self.table.error(row, f"the node {text.shown(str(self.values[row]))} {message}")


def are_text(table: Table, position: int) -> bool:
    """Whether most of a column's first ids are no integers. A few are mistakes, not names."""
    found = [row[position] for _, row in table.layout.sample[:100] if len(row) > position]
    return 2 * sum(map(cells.is_text, found)) > len(found)


def request(position: int, as_text: bool) -> Columns:
    return Columns([position], str if as_text else np.int64, "pass text_ids=True if ids are names")


def column(table: Table, values: Any) -> Ids:
    """What `request` read."""
    if isinstance(values, np.ndarray):
        return Ids(table, values[:, 0])
    import pyarrow.compute as pc

    targets.refuse_empty(table, values, "a node id")
    if (row := pc.index(pc.greater(pc.binary_length(values), LONGEST), True).as_py()) >= 0:
        raise table.error(row, f"a node id is longer than {LONGEST:,} bytes, the limit")
    return Ids(table, values)


def integers_if_all_are(ids: Ids) -> Ids:
    import pyarrow.compute as pc

    if not pc.all(pc.match_substring_regex(ids.values, r"^-?[0-9]{1,18}$")).as_py():
        return ids
    return Ids(ids.table, ids.values.cast("int64").to_numpy())


def distinct(columns: Sequence[Ids]) -> Any:
    """The ids in these columns, sorted."""
    parts = [ids.values for ids in columns]
    if not isinstance(parts[0], np.ndarray):
        import pyarrow as pa

        return pa.chunked_array([part.unique() for part in parts]).unique().sort()
    if size := _table_size(parts, sum(map(len, parts))):
        seen = np.zeros(size, bool)
        for part in parts:
            seen[part] = True
        return np.flatnonzero(seen)
    return _unique(np.concatenate([_unique(part) for part in parts]))


def _unique(values: np.ndarray) -> np.ndarray:
    # Sorting takes a fraction of the time and memory of the hash table in `np.unique`.
    values = np.sort(values)
    return values[np.concatenate([[True], values[1:] != values[:-1]])]


def _table_size(parts: list[np.ndarray], work: int) -> int:
    """The length of an array that these ids can index, or 0 if that is out of proportion."""
    size = int(max(part.max() for part in parts)) + 1
    return size if min(part.min() for part in parts) >= 0 and size <= min(work, 1 << 30) else 0


def listed(ids: Ids) -> Any:
    """The ids of a node table, where none may stand twice."""
    known = ids.values if isinstance(ids.values, np.ndarray) else ids.values.combine_chunks()
    if (repeated := numbers(ids, known) != np.arange(len(known))).any():
        raise ids.error(int(repeated.argmax()), "is listed twice; delete one of its lines")
    return known


def numbers(ids: Ids, known: Any, out: np.ndarray | None = None) -> np.ndarray:
    """Where each id first stands among the `known`, or -1. A count stands for 0, 1, 2, ..."""
    values = ids.values
    out = np.empty(len(values), np.int64) if out is None else out
    if not isinstance(values, np.ndarray):
        import pyarrow.compute as pc

        out[:] = pc.index_in(values, known).fill_null(-1).to_numpy()
        return out
    find = _finder(known, len(values))
    for start in range(0, len(values), _CHUNK):
        out[start : start + _CHUNK] = find(values[start : start + _CHUNK])
    return out


def _finder(known: int | np.ndarray, work: int) -> Callable[[np.ndarray], np.ndarray]:
    if isinstance(known, int):
        return lambda ids: np.where((ids >= 0) & (ids < known), ids, -1)
    if size := _table_size([known], 2 * work):
        # The last place answers for every id out of range, -1 among them.
        table = np.full(size + 1, -1, np.int32)
        table[known[::-1]] = np.arange(len(known))[::-1]
        return lambda ids: table[ids.clip(-1, size)]
    order = np.argsort(known, kind="stable")
    ascending = known[order]

    def search(ids: np.ndarray) -> np.ndarray:
        at = ascending.searchsorted(ids).clip(max=len(order) - 1)
        return np.where(ascending[at] == ids, order[at], -1)

    return search


def as_field(known: Any) -> np.ndarray:
    if isinstance(known, np.ndarray):
        return np.array(known)
    return known.to_numpy(zero_copy_only=False).astype(str)
