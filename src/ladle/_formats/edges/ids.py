"""Node ids as a file writes them, and the node numbers that they become."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ladle._formats.delimited import Columns, Table, cells, targets, text

LONGEST = 1_000


class Ids(NamedTuple):
    """A column of ids: int64 in NumPy, or Arrow strings."""

    table: Table
    values: Any

    def arrow(self) -> Any:
        import pyarrow as pa

        if not isinstance(self.values, np.ndarray):
            return self.values
        buffers = [None, pa.py_buffer(self.values)]
        return pa.chunked_array([pa.Array.from_buffers(pa.int64(), len(self.values), buffers)])

    def error(self, row: int, message: str) -> ValueError:
        shown = text.shown(str(self.arrow()[row].as_py()))
        return self.table.error(row, f"the node {shown} {message}")


def are_text(table: Table, position: int) -> bool:
    """Whether most of a column's first ids are no integers. A few are mistakes, not names."""
    found = [row[position] for _, row in table.layout.sample[:100] if len(row) > position]
    return 2 * sum(map(cells.is_text, found)) > len(found)


def request(position: int, as_text: bool) -> Columns:
    return Columns([position], str if as_text else np.int64, "pass text_ids=True if ids are names")


def column(table: Table, values: Any) -> Ids:
    """What `request` read."""
    import pyarrow.compute as pc

    if isinstance(values, np.ndarray):
        return Ids(table, values[:, 0])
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
    """The ids in these columns, in order."""
    import pyarrow as pa
    import pyarrow.compute as pc

    return pc.unique(pa.chunked_array([pc.unique(ids.arrow()) for ids in columns])).sort()


def listed(ids: Ids) -> Any:
    """The ids of a node table, where none may stand twice."""
    import pyarrow.compute as pc

    known = pc.unique(ids.arrow())
    if len(known) < len(ids.values):
        row = int((numbers(ids, known) != np.arange(len(ids.values))).argmax())
        raise ids.error(row, "is listed twice; delete one of its lines")
    return known


def numbers(ids: Ids, known: Any) -> np.ndarray:
    """Where each id stands among the `known` ones, or -1. A count stands for 0, 1, 2, ..."""
    import pyarrow.compute as pc

    if isinstance(known, int):
        return np.where((ids.values >= 0) & (ids.values < known), ids.values, -1)
    return pc.index_in(ids.arrow(), known).fill_null(-1).to_numpy()


def as_field(known: Any) -> np.ndarray:
    values = known.to_numpy(zero_copy_only=False)
    return values.astype(str if values.dtype == object else np.int64)
