"""Ladle's own stores."""

from pathlib import Path

from ladle._data.source import Source
from ladle._formats.format import Format, Match
from ladle._store import manifest
from ladle._store.reader import Stored
from ladle._store.snapshot import latest


def match(path: Path) -> Match:
    marked = path.is_dir() and any((path / n).exists() for n in (manifest.NAME, manifest.LOCK))
    return Match.CERTAIN if marked else Match.NO


def read(paths: list[Path]) -> Source:
    return Stored([latest(path) for path in paths])


FORMAT = Format("store", match, read, together=True)
