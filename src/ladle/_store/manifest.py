"""The manifest: which files hold a store, and how much of each is committed."""

import json
import pathlib
import re
import secrets
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ladle._data.roles import SAMPLES, STACKED, Path, label
from ladle._data.schema import Field, Schema
from ladle._store import codec

NAME, LOCK, DRAFT = "ladle.json", "ladle.lock", "ladle.json.new"
FILE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}\.[0-9a-f]{12}\.npy")
VERSION = 1
_FORMAT = "ladle-store"
_MAX_BYTES = 256 << 20

INT64 = np.dtype(np.int64)
IDS = Schema({(): Field("array", INT64, (), STACKED)}, {})


class File(NamedTuple):
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    """The committed rows first."""
    crc32: int


@dataclass(frozen=True)
class Content:
    """Some samples on disk: a store's own, or those of a split."""

    schema: Schema
    rows: dict[Path, int]
    columns: dict[Path, File]
    offsets: dict[Path, File]
    subset: bool = False
    """The samples are ids of the store's own."""

    @property
    def files(self) -> list[File]:
        return [*self.offsets.values(), *self.columns.values()]


@dataclass(frozen=True)
class Manifest:
    samples: Content
    classes: list[Any] | None
    splits: dict[Any, Content]

    @property
    def files(self) -> list[File]:
        return [file for own in (self.samples, *self.splits.values()) for file in own.files]


def damaged(path: pathlib.Path, why: str) -> ValueError:
    return ValueError(f"{path} is damaged: {why}; restore the store from a copy or write it again")


def fresh_name(path: Path) -> str:
    """A file name that hints at the content, and that no earlier state of the store has used."""
    hint = re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(map(str, path))).strip("-")
    return f"{hint[-64:] or 'values'}.{secrets.token_hex(6)}.npy"


def encode(manifest: Manifest) -> bytes:
    tree = {
        "format": _FORMAT,
        "version": VERSION,
        "classes": codec.encode_classes(manifest.classes),
        "samples": _encode_content(manifest.samples),
        "splits": [
            {"name": codec.encode_name(name), "subset": own.subset, **_encode_content(own)}
            for name, own in manifest.splits.items()
        ],
    }
    text = json.dumps(tree).encode() + b"\n"
    if len(text) > _MAX_BYTES:
        raise ValueError(f"a store's classes and schema may take {_MAX_BYTES >> 20} MiB at most")
    return text


def _encode_content(content: Content) -> dict[str, Any]:
    def entry(path: Path, file: File) -> dict[str, Any]:
        return {"path": codec.encode_name(path), "file": file.name, "crc32": file.crc32}

    return {
        "length": content.rows[SAMPLES],
        "schema": codec.encode_schema(content.schema),
        "tables": [entry(t, f) | {"rows": content.rows[t]} for t, f in content.offsets.items()],
        "columns": [entry(name, file) for name, file in content.columns.items()],
    }


def fetch(folder: pathlib.Path) -> bytes:
    """The text of the last commit."""
    path = folder / NAME
    if not path.is_file():
        if (folder / LOCK).exists():
            raise ValueError(
                f"{folder} has no committed samples: its first writer is still at work, or was "
                "stopped; wait for it, or write the store again"
            )
        raise ValueError(f"{folder} is not a store: a store is a folder with a {NAME}")
    if path.stat().st_size > _MAX_BYTES:
        raise damaged(path, f"it is larger than {_MAX_BYTES >> 20} MiB")
    return path.read_bytes()


def decode(text: bytes, folder: pathlib.Path) -> Manifest:
    try:
        tree = json.loads(text)
        version = codec.count(tree["version"])
        if tree["format"] != _FORMAT or not version:
            raise ValueError("it is not the manifest of a store")
        if version <= VERSION:
            return _decode(tree)
    except codec.MALFORMED as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise damaged(folder / NAME, why) from None
    raise ValueError(
        f"{folder} is a store of version {version}, and this release of Ladle knows only version "
        f"{VERSION}; upgrade Ladle"
    )


def _decode(tree: Any) -> Manifest:
    splits = {
        codec.decode_name(entry["name"]): _decode_content(entry, codec.typed(entry["subset"], bool))
        for entry in codec.typed(tree["splits"], list)
    }
    samples = _decode_content(tree["samples"], subset=False)
    manifest = Manifest(samples, codec.decode_classes(tree["classes"]), splits)
    if len({file.name for file in manifest.files}) < len(manifest.files):
        raise ValueError("it names a file twice")
    return manifest


def _decode_content(tree: Any, subset: bool) -> Content:
    def file(entry: Any, dtype: np.dtype, *shape: int) -> File:
        if not FILE_NAME.fullmatch(entry["file"]):
            raise ValueError(f"it names {entry['file']!r:.200}, which is no file inside the store")
        return File(entry["file"], dtype, shape, codec.count(entry["crc32"]))

    schema, length = codec.decode_schema(tree["schema"]), codec.count(tree["length"])
    tables, columns = (
        {codec.decode_path(entry["path"]): entry for entry in tree[key]}
        for key in ("tables", "columns")
    )
    for path in (tables.keys() ^ set(schema.tables)) | (columns.keys() ^ schema.columns.keys()):
        raise ValueError(f"its schema and its files disagree about {label(path)}")
    if subset and schema != IDS:
        raise ValueError("a split does not consist of ids")
    rows = {SAMPLES: length} | {table: codec.count(own["rows"]) for table, own in tables.items()}
    return Content(
        schema,
        rows,
        {n: file(columns[n], c.dtype, rows[c.table], *c.shape) for n, c in schema.columns.items()},
        {table: file(tables[table], INT64, length + 1) for table in schema.tables},
        subset,
    )
