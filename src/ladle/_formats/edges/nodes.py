"""The nodes of an edge list's graph: their ids and, from tables beside it, features and labels."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from ladle._formats import casting, labels
from ladle._formats.delimited import Columns, Table, targets
from ladle._formats.delimited.targets import Chosen
from ladle._formats.edges import ids

_IDS = ("id", "node", "node_id")
_MOST_CELLS = 1 << 32


@dataclasses.dataclass
class Nodes:
    known: Any
    """The ids in node order, or a count if the ids are node numbers already."""
    origin: str
    """Where they come from, for messages."""
    fields: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    classes: list[Any] | None = None

    def __len__(self) -> int:
        return self.known if isinstance(self.known, int) else len(self.known)

    @property
    def are_named(self) -> bool:
        return not isinstance(self.known, int | np.ndarray)

    def columns(self) -> dict[str, np.ndarray]:
        named = {} if isinstance(self.known, int) else {"node_id": ids.as_field(self.known)}
        return self.fields | named

    def numbers(self, column: ids.Ids, drop: bool, out: np.ndarray | None = None) -> np.ndarray:
        found = ids.numbers(column, self.known, out)
        if not drop and (unknown := found < 0).any():
            message = f"is not among {self.origin}; unknown_ids='drop' leaves such lines out"
            raise column.error(int(unknown.argmax()), message)
        return found


def from_table(
    path: Path, text_ids: bool | None, label: Chosen, ignore: Chosen, dtype: Any, encoding: str
) -> Nodes:
    """A row for each node: its id, its features, and perhaps its label."""
    named = [label] if isinstance(label, str) else []
    table = Table(path, names=[*_IDS, *named], encoding=encoding)
    table.need_rows()
    at = next(iter(table.named(_IDS)), 0)
    if label is None:
        label = targets.evident_label(table, [at, *targets.positions(table, ignore, "ignore")])
    label_at = targets.positions(table, label, "label")
    wanted = {"id": ids.request(at, text_ids is not False)}
    if features := targets.features(table, [at, *label_at], None, ignore):
        wanted["x"] = Columns(features, casting.number_type(dtype))
    if label is not None:
        wanted["y"] = targets.request(table, label_at, None)
    found = table.read(wanted)
    column = ids.column(table, found.pop("id"))
    if text_ids is None:
        column = ids.integers_if_all_are(column)
    nodes = Nodes(ids.listed(column), f"those of {table.path}", found)
    if label is not None:
        y, nodes.classes = targets.gather([table], [found["y"]], None)
        if nodes.classes is None and y.dtype.kind == "i" and y.ndim == 1:
            y, nodes.classes = labels.number(y)
        found["y"] = y
    return nodes


def add_groups(nodes: Nodes, path: Path, drop: bool, encoding: str) -> None:
    """Lines of `node, group` become a `y` with a 1 for each of a node's groups."""
    table = Table(path, names=_IDS, encoding=encoding)
    table.need_rows()
    if table.width != 2:
        raise table.error(0, f"expected a node and a group on a line, found {table.width} values")
    if "y" in nodes.fields:
        raise ValueError(f"both the node table and {path} give y; pass ignore= for the column")
    wanted = {
        "node": ids.request(0, nodes.are_named),
        "group": ids.request(1, ids.are_text(table, 1)),
    }
    members, groups = (ids.column(table, values) for values in table.read(wanted).values())
    known = ids.distinct([groups])
    if len(nodes) * len(known) > _MOST_CELLS:
        raise ValueError(f"{path} has {len(known):,} groups, too many for a column each")
    rows = nodes.numbers(members, drop)
    nodes.fields["y"] = y = np.zeros((len(nodes), len(known)), np.float32)
    y[rows[rows >= 0], ids.numbers(groups, known)[rows >= 0]] = 1
    nodes.classes = ids.as_field(known).tolist()
