"""Images in a folder for each class, perhaps under a folder for each split; or just images."""

import itertools
import os
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ladle._data.source import Source
from ladle._formats import files
from ladle._formats.format import Format, Match
from ladle._formats.image_kinds import SUFFIXES, kind_of
from ladle._formats.image_source import Classes, ImageFiles, class_ids

_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"}
# How many files to look through for an image before saying that a folder is not of this format.
_GLANCE = 2000


class _Group(NamedTuple):
    split: str | None
    name: str | None
    paths: list[str]


def read(paths: list[Path], *, classes: Classes | None = None) -> Source:
    ids, names = class_ids([] if classes is None else classes)
    groups = [group for path in paths for group in _groups(path, ids)]
    others = [path for group in groups for path in group.paths if not _is_image(path)]
    notes = _left_out(others, "files not named as images")
    groups = [group._replace(paths=list(filter(_is_image, group.paths))) for group in groups]
    if not any(group.paths for group in groups):
        raise ValueError(
            f"{paths[0]} holds no images, which are files named {', '.join(sorted(SUFFIXES))}"
        )

    fields = {}
    if filled := {group.name for group in groups if group.name and group.paths}:
        found = sorted({group.name for group in groups if group.name})
        if classes is None:
            ids, names = class_ids(found)
        if filled.isdisjoint(ids):
            shown = ", ".join(sorted(filled)[:10])
            raise ValueError(f"classes names none of the folders of images, which are {shown}")
        loose = [path for group in groups if not group.name for path in group.paths]
        notes += _left_out(loose, "images in no class's folder")
        notes += _left_out(
            [repr(name) for name in found if name not in ids], "folders not in classes"
        )
        if empty := sorted(ids.keys() - filled):
            notes.append(f"{len(empty):,} classes have no images, such as {empty[0]!r}.")
        groups = [group for group in groups if group.name in ids]
        fields["label"] = _each(groups, [int(ids[group.name or ""]) for group in groups])
    elif classes is not None:
        raise ValueError(f"classes= was given, but {paths[0]} has no folder for each class")

    data = ImageFiles([path for group in groups for path in group.paths], fields)
    data.classes, data.notes = names or None, notes
    for split in dict.fromkeys(group.split for group in groups if group.split and group.paths):
        data.splits[split] = data.subset(_each(groups, [group.split == split for group in groups]))
    return data


def _each(groups: list[_Group], values: list[int]) -> np.ndarray:
    """For each image, its group's value."""
    return np.repeat(values, [len(group.paths) for group in groups])


def _left_out(things: list[str], what: str) -> list[str]:
    return [f"Left out: {len(things):,} {what}, such as {things[0]}."] if things else []


def _groups(path: Path, classes: Container[str], split: str | None = None) -> Iterator[_Group]:
    if path.is_file():
        yield _Group(None, None, [str(path)])
        return
    entries = _entries(str(path))
    yield _Group(split, None, [entry.path for entry in entries if not entry.is_dir()])
    folders = [entry for entry in entries if entry.is_dir()]
    splits = [entry for entry in folders if entry.name.lower() in _SPLITS]
    if any(entry.name in classes for entry in folders if entry not in splits):
        splits = []
    # "train" may also be a class, beside "car" and "ship"; then it holds no folders itself.
    nested = any(inner.is_dir() for entry in splits for inner in _entries(entry.path))
    by_split = split is None and (nested or len(splits) == len(folders))
    if by_split and len(splits) == 1 and not classes:
        for other in folders:
            if other not in splits and any(map(_is_image, _walk(other.path))):
                raise ValueError(
                    f"{splits[0].path} could be a split, or a class beside {other.name!r}; "
                    "read that folder alone, or pass classes= with the names of the classes"
                )
    for entry in folders:
        if by_split and entry in splits:
            yield from _groups(Path(entry.path), classes, entry.name.lower())
        else:
            yield _Group(split, None if by_split else entry.name, list(_walk(entry.path)))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        shown = [entry for entry in found if entry.name[0] != "." and entry.name != "__MACOSX"]
    return sorted(shown, key=lambda entry: entry.name)


def _walk(top: str) -> Iterator[str]:
    """Every file below a folder. Links are followed, but no folder is entered twice."""
    pending, seen = [top], {os.path.realpath(os.path.dirname(os.path.abspath(top)))}
    while pending:
        if (real := os.path.realpath(folder := pending.pop())) not in seen:
            seen.add(real)
            entries = _entries(folder)
            # A link to nowhere is kept, to fail by name; a pipe would hang its reader.
            yield from (e.path for e in entries if e.is_file() or not os.path.exists(e.path))
            pending += [entry.path for entry in reversed(entries) if entry.is_dir()]


def _is_image(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in SUFFIXES


def _match(path: Path) -> Match:
    if path.is_file():
        return Match.LIKELY if _is_image(str(path)) and kind_of(files.head(path, 64)) else Match.NO
    try:
        found = any(map(_is_image, itertools.islice(_walk(str(path)), _GLANCE)))
    except OSError:
        return Match.NO
    return Match.POSSIBLE if found else Match.NO


FORMAT = Format("image_folder", _match, read, together=True)
