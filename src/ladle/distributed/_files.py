"""The partition folder: who owns each node, and a folder for each part."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ladle._sampling import folder
from ladle._sampling.features import FeatureStore
from ladle._sampling.indexing import from_trees
from ladle._sampling.layout import Layout
from ladle._sampling.part import Part


@dataclass(frozen=True)
class Manifest:
    token: str  # tells this partitioning from any other
    parts: int
    layout: Layout
    indexed_by: tuple[str | None, str | None]
    owners: dict[str, np.ndarray]

    def write(self, path: Path) -> None:
        tree = {**vars(self), "layout": self.layout.tree(), "owners": list(self.owners.values())}
        folder.dump(path, "partition", tree)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Manifest":
        with folder.opening(path, "partition") as tree:
            layout = Layout.from_tree(tree["layout"])
            owners = {
                kind: folder.expect(array, "uint8 uint16", (count,))
                for (kind, count), array in zip(
                    layout.node_counts.items(), tree["owners"], strict=True
                )
            }
            if any(array.max(initial=0) >= tree["parts"] for array in owners.values()):
                raise ValueError("a node belongs to a part that does not exist")
            return cls(tree["token"], tree["parts"], layout, tuple(tree["indexed_by"]), owners)

    def write_part(self, path: Path, rank: int, part: Part, hot: dict[str, np.ndarray]) -> None:
        """`hot` lists other parts' nodes, those that this part links to most first."""
        tree: dict[str, Any] = {"of": [self.token, rank], "hot": list(hot.values())}
        tree["indexes"] = [index.tree() for index in part.indexes.values()]
        folder.dump(path / f"part{rank}", "part", tree | part.features._tree())

    def read_part(self, path: Path, rank: int) -> tuple[Part, dict[str, np.ndarray]]:
        with folder.opening(path / f"part{rank}", "part") as tree:
            if tree["of"] != [self.token, rank]:
                raise ValueError("it comes from another partitioning, or is another rank's part")
            indexes = from_trees(self.layout, tree["indexes"])
            part = Part(self.layout, self.indexed_by, indexes, FeatureStore._from_tree(tree))
            hot = [folder.expect(ids, "int64") for ids in tree["hot"]]
            return part, dict(zip(self.owners, hot, strict=True))
