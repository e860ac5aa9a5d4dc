"""One file of edges: its two columns of ids, and what else it says of each edge."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ladle._formats import casting
from ladle._formats.delimited import Columns, Table, layout, targets, text
from ladle._formats.delimited.targets import Column
from ladle._formats.edges import find, ids
from ladle._formats.edges.nodes import Nodes

_EXACT_IN_FLOAT32 = 1 << 24
_EDGE_IDS = ("id", "edge_id", "index")


class EdgeList:
    def __init__(
        self, path: Path, source: Column | None, target: Column | None, **dialect: Any
    ) -> None:
        names = [*find.SOURCES, *find.TARGETS, *targets.names_in(source, target)]
        table = Table(path, comments=True, names=names, **dialect)
        if not table.layout.sample or ids.are_text(table, 0):
            # Names may start with #, so among them only the lines at the top are comments.
            table = Table(path, names=names, **dialect)
        self.table = table
        table.need_rows()
        if "%%MatrixMarket" in table.layout.above:
            raise ValueError(f"{path} is a Matrix Market file; read it with scipy.io.mmread")
        if table.width < 2:
            raise table.error(0, "an edge needs two ids, but this is one; pass delimiter=")
        numbered = targets.is_row_number(table) or 0 in table.named(_EDGE_IDS)
        self.first = int(table.width > 2 and numbered)
        unsaid = source is None and not table.named(find.SOURCES)
        if self.first and unsaid and 0 in table.named(["id"]):
            raise ValueError(
                f"{table.title(0)} of {path} may number the edges or hold their sources; "
                "pass source= and target="
            )
        self.at = [
            self._end(source, "source", find.SOURCES, self.first),
            self._end(target, "target", find.TARGETS, self.first + 1),
        ]
        if self.at[0] == self.at[1]:
            both = table.title(self.at[0])
            raise ValueError(f"both ends would be {both} of {path}; pass source= and target=")
        others = [i for i in range(self.first, table.width) if i not in self.at]
        self.others = [i for i in others if table.layout.numeric[i]]
        self.text = [ids.are_text(table, at) for at in self.at]
        self.notes = list(table.layout.notes)
        if self.first and 0 not in self.at:
            self.notes.append(f"The edge numbers in {table.title(0)} were left out.")
        for i in others:
            if i not in self.others:
                self.notes.append(f"The text in {table.title(i)} was left out.")
        self.bipartite = re.search(r"^% *bip\b", table.layout.above, re.MULTILINE) is not None
        if table.names is None and all(self.text):
            self._refuse_doubt(chosen=target is not None)
        elif table.names and all(self.text) and table.dialect.header is None:
            # In a graph of words, "head" or "to" is as likely a node as a column's name.
            seen = {cell for _, row in table.layout.sample for cell in row}
            if len(table.named(names)) < 2 and any(table.names[at] in seen for at in self.at):
                raise text.error(path, table.layout.skip, _doubt(table.names))

    def _end(self, given: Column | None, option: str, usual: tuple[str, ...], place: int) -> int:
        if given is not None:
            return self.table.position(given, option)
        return next(iter(self.table.named(usual)), place)

    def _refuse_doubt(self, chosen: bool) -> None:
        """Among names, nothing marks a header, or the column that holds the target."""
        table = self.table
        (_, first), *rest = table.layout.sample
        if not chosen and not all(table.layout.numeric[2:]) and first[2:] != ["{}"]:
            raise table.error(0, "more than two columns hold names; pass source= and target=")
        others = {cell for _, row in rest for cell in row}
        if table.dialect.header is None and others.isdisjoint(first[at] for at in self.at):
            raise table.error(0, _doubt(first))

    def follow(self, first: "EdgeList") -> None:
        """Take the columns in the order of another list of the same relation."""
        if targets.namesakes(self.table, first.table, first.at) == self.at[::-1]:
            self.at.reverse()
            self.text.reverse()
        self.others = targets.aligned(self.table, self.others, first.table, first.others)

    def load(self, as_text: list[bool], dtype: Any) -> None:
        """Read the ids into `ends`, and the other columns into `fields`."""
        table = self.table
        wanted = {str(end): ids.request(self.at[end], as_text[end]) for end in (0, 1)}
        self.fields = table.read(wanted | self._others(casting.number_type(dtype)))
        self.ends = [ids.column(table, self.fields.pop(end)) for end in wanted]
        for name in self.fields.keys() - {"edge_attr"}:
            self.fields[name] = self.fields[name][:, 0]
        rows = len(self.ends[0].values)
        claim = re.search(r"\bEdges:\s*(\d{1,18})\b", table.layout.above)
        if claim and int(claim[1]) > rows:
            line = table.dialect.skip_rows + table.layout.above.count("\n", 0, claim.start()) + 1
            message = (
                f"this claims {int(claim[1]):,} edges, but the file holds {rows:,}; "
                f"it is cut off, or pass skip_rows={line} to read what is there"
            )
            raise text.error(table.path, line, message)

    def _others(self, dtype: np.dtype) -> dict[str, Columns]:
        table, features = self.table, []
        wanted: dict[str, Columns] = {}
        for i in self.others:
            seen = [row[i] for _, row in table.layout.sample if len(row) > i]
            if (
                all(map(str.isdecimal, seen))
                and max(map(float, seen), default=0) > _EXACT_IN_FLOAT32
            ):
                # Times in seconds would lose their last digits among float32 features.
                name = f"edge_{layout.key(table.names[i]) if table.names else i}"
                name = f"edge_{i}" if name in (*wanted, "edge_attr", "edge_index") else name
                wanted[name] = Columns([i], np.int64)
                self.notes.append(f"The large integers in {table.title(i)} are the field {name}.")
            else:
                features.append(i)
        return wanted | ({"edge_attr": Columns(features, dtype)} if features else {})

    def numbered(self, nodes: list[Nodes], drop: bool) -> dict[str, np.ndarray]:
        """The fields with `edge_index`. The ids are let go, to keep the peak of memory low."""
        edge_index = np.empty((len(self.ends[0].values), 2), np.int64).T
        for row, own in zip(edge_index, nodes, strict=True):
            own.numbers(self.ends.pop(0), drop, out=row)
        if not drop or (kept := (edge_index >= 0).all(axis=0)).all():
            return {"edge_index": edge_index, **self.fields}
        self.notes.append(f"{(~kept).sum():,} edges with an unknown node were left out.")
        fields = {name: values[kept] for name, values in self.fields.items()}
        return {"edge_index": edge_index.compress(kept, axis=1), **fields}


def _doubt(cells: list[str]) -> str:
    shown = text.shown(", ".join(cells))
    return f"{shown} may be column names or an edge; pass header=True or header=False"


def reversed_edges(edges: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return edges | {"edge_index": edges["edge_index"][::-1]}


def both_ways(edges: dict[str, np.ndarray], num_nodes: int) -> dict[str, np.ndarray]:
    """The edges, and then the reverse of each whose reverse is not listed."""
    if num_nodes >= 1 << 31:
        raise ValueError(f"undirected=True takes fewer than {1 << 31:,} nodes")
    source, target = index = edges["edge_index"]
    listed = source * num_nodes + target
    listed.sort()
    wanted = target * num_nodes + source
    lacking = np.flatnonzero(listed.take(listed.searchsorted(wanted), mode="clip") != wanted)
    del listed, wanted
    return {
        name: np.hstack([index, index[::-1].take(lacking, axis=1)])
        if name == "edge_index"
        else np.concatenate([values, values[lacking]])
        for name, values in edges.items()
    }


def joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The edges of several files, end to end."""
    if len(parts) == 1:
        return parts[0]
    shapes = [
        {name: part[name].shape[1:] for name in part.keys() - {"edge_index"}} for part in parts
    ]
    if any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"the edge lists of one graph must have the same columns, not {shapes}")
    return {
        name: np.concatenate([part[name] for part in parts], axis=int(name == "edge_index"))
        for name in parts[0]
    }
