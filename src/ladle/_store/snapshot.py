"""One committed state of one store, mapped."""

import pathlib

from ladle._data.block import Block
from ladle._data.roles import SAMPLES, label
from ladle._store import manifest, npy
from ladle._store.manifest import Content, damaged


def map_block(folder: pathlib.Path, content: Content) -> Block:
    columns, offsets = (
        {name: npy.mapped(folder, file) for name, file in files.items()}
        for files in (content.columns, content.offsets)
    )
    for table, ptr in offsets.items():
        if ptr[0] or ptr[-1] != content.rows[table]:
            path = folder / content.offsets[table].name
            raise damaged(path, f"the offsets of {label(table)} do not span its rows")
    return Block(content.schema, content.rows[SAMPLES], columns, offsets)


class Snapshot:
    """Everything is mapped at once, since a mapping outlives the replacement of its file."""

    def __init__(self, folder: pathlib.Path, text: bytes) -> None:
        self.folder, self._text = folder, text
        self.manifest = manifest.decode(text, folder)
        self.block = map_block(folder, self.manifest.samples)
        self.splits = {name: map_block(folder, own) for name, own in self.manifest.splits.items()}

    def __reduce__(self) -> tuple[object, ...]:
        return _reopen, (self.folder, self._text)


def latest(folder: pathlib.Path) -> Snapshot:
    folder = folder.resolve()
    text = manifest.fetch(folder)
    while True:
        try:
            return Snapshot(folder, text)
        except ValueError:
            # A writer may have replaced the files since their manifest was read.
            if text == (text := manifest.fetch(folder)):
                raise


def _reopen(folder: pathlib.Path, text: bytes) -> Snapshot:
    try:
        return Snapshot(folder, text)
    except ValueError:
        if manifest.fetch(folder) == text:
            raise
    raise ValueError(f"{folder} was rewritten since this dataset was opened; read it again")
