"""Adding blocks to the files of one set of samples, whose schema may widen on the way."""

import pathlib
from typing import Any

import numpy as np

from ladle._data.block import Block
from ladle._data.roles import SAMPLES, Path
from ladle._data.schema import Schema
from ladle._data.unify import conform, unify
from ladle._store import codec, npy
from ladle._store.manifest import INT64, Content, File, fresh_name
from ladle._store.snapshot import map_block


class Appender:
    def __init__(self, folder: pathlib.Path, content: Content | None, subset: bool = False) -> None:
        self._folder, self.subset = folder, subset
        self.schema: Schema | None = None
        self._rows = {SAMPLES: 0}
        self._columns: dict[Path, npy.Growing] = {}
        self._offsets: dict[Path, npy.Growing] = {}
        if content:
            self.schema, self._rows = content.schema, dict(content.rows)
            self._columns = {n: self._resume(n, file) for n, file in content.columns.items()}
            self._offsets = {t: self._resume(t, file) for t, file in content.offsets.items()}

    def __len__(self) -> int:
        return self._rows[SAMPLES]

    def _resume(self, name: Path, file: File) -> npy.Growing:
        if (self._folder / file.name).stat().st_nlink == 1:
            return npy.Growing(self._folder, file)
        # Growing a hard-linked file would write into the store's copy as well.
        own = self._create(name, file.dtype, file.shape[1:], npy.mapped(self._folder, file))
        own.file = own.file._replace(crc32=file.crc32)
        return own

    def _create(self, name: Path, dtype: np.dtype, shape: Any, rows: Any) -> npy.Growing:
        growing = npy.Growing(self._folder, File(fresh_name(name), dtype, (0, *shape), 0), new=True)
        growing.add(rows)
        return growing

    def add(self, block: Block) -> None:
        if self.schema is None:
            return self._become(block, None)
        try:
            block = conform(block, self.schema, len(self))
        except ValueError:
            block = self._widen(block)
        for name, growing in self._columns.items():
            growing.add(block.columns[name])
        for table, growing in self._offsets.items():
            growing.add(block.offsets[table][1:] + self._rows[table])
            self._rows[table] += int(block.offsets[table][-1])
        self._rows[SAMPLES] += block.length

    def _widen(self, block: Block) -> Block:
        """Bring the files under a schema that `block` fits too, or raise if there is none."""
        old = map_block(self._folder, self.content())
        # `unify` would widen a column of strings in memory, so it is shown a stand-in.
        fields, columns = dict(old.schema.fields), dict(old.columns)
        for path, field in old.schema.fields.items():
            dtype = block.schema.fields.get(path, field).dtype
            if dtype.kind == field.dtype.kind in "US" and dtype.itemsize > field.dtype.itemsize:
                fields[path] = field._replace(dtype=dtype)
                columns[path] = np.broadcast_to(np.zeros((), dtype), columns[path].shape)
        schema = Schema(fields, old.schema.containers, old.schema.nodes, old.schema.edges)
        try:
            wide, block = unify([Block(schema, old.length, columns, old.offsets), block])
        except ValueError as error:
            raise ValueError(f"these samples do not fit {self._folder}: {error}") from None
        wide.columns |= old.columns
        self._become(wide, old)
        return block

    def _become(self, block: Block, old: Block | None) -> None:
        """Hold just `block`, in new files wherever it differs from `old`, which is held now."""
        codec.encode_schema(block.schema)
        columns, offsets = {}, {}
        for name, column in block.schema.columns.items():
            had = old.columns.get(name) if old else None
            if had is not None and (had.dtype, had.shape[1:]) == (column.dtype, column.shape):
                columns[name] = self._columns[name]
            else:
                columns[name] = self._create(name, column.dtype, column.shape, block.columns[name])
        for table in block.schema.tables:
            if old and old.offsets.get(table) is block.offsets[table]:
                offsets[table] = self._offsets[table]
            else:
                offsets[table] = self._create((*table, "offsets"), INT64, (), block.offsets[table])
        self.schema, self._columns, self._offsets = block.schema, columns, offsets
        self._rows = {SAMPLES: block.length} | {t: int(block.offsets[t][-1]) for t in offsets}

    def content(self) -> Content:
        assert self.schema is not None
        columns, offsets = (
            {name: growing.file for name, growing in group.items()}
            for group in (self._columns, self._offsets)
        )
        return Content(self.schema, dict(self._rows), columns, offsets, self.subset)

    def sync(self) -> Content:
        for growing in (*self._columns.values(), *self._offsets.values()):
            growing.sync()
        return self.content()
