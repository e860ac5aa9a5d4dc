"""Stores as a dataset."""

import contextlib
import pathlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ladle._data.block import Block
from ladle._data.dataset import Dataset
from ladle._data.gather import DamagedSample
from ladle._data.ragged import ptr_from
from ladle._data.roles import Path, label
from ladle._data.source import Source, Subset, check_ids
from ladle._store import paging
from ladle._store.manifest import damaged
from ladle._store.snapshot import Snapshot


class Stored(Dataset):
    """The samples of one store or several, narrowed by each of `selections` in turn."""

    def __init__(self, parts: Sequence[Snapshot], selections: Sequence[list[Any]] = ()) -> None:
        self._parts, self._selections = list(parts), list(selections)
        self._firsts = ptr_from([part.block.length for part in parts])
        self.classes = parts[0].manifest.classes
        try:
            if any(part.manifest.classes != self.classes for part in parts):
                raise ValueError("their classes differ")
            super().__init__([part.block for part in parts])
        except ValueError as error:
            raise ValueError(f"{self._folders()} do not form one dataset: {error}") from None
        for names in selections:
            self.schema = self.schema.select(names)
        self._blocks = [Block(self.schema, b.length, b.columns, b.offsets) for b in self._blocks]
        self._pager = paging.pager_for(self._blocks)

    def _folders(self) -> str:
        return ", ".join(str(part.folder) for part in self._parts)

    @cached_property
    def splits(self) -> dict[str, Source]:
        return dict(self._stored_splits)

    @cached_property
    def _stored_splits(self) -> dict[str, Source]:
        names = dict.fromkeys(name for part in self._parts for name in part.splits)
        return {name: self._split(name) for name in names}

    def _split(self, name: str) -> Source:
        having = [(p, first) for p, first in zip(self._parts, self._firsts, strict=False)]
        having = [(part, first) for part, first in having if name in part.splits]
        kinds = {part.manifest.splits[name].subset for part, _ in having}
        if kinds == {False}:
            return Dataset([part.splits[name] for part, _ in having])
        if kinds != {True}:
            raise ValueError(f"the split {name!r} is a subset in only some of {self._folders()}")
        runs = []
        for part, first in having:
            try:
                ids = check_ids(part.splits[name].columns[()], part.block.length)
            except IndexError as error:
                raise damaged(part.folder, f"in the split {name!r}, {error}") from None
            runs.append(ids + first if first else ids)
        return Subset(self, runs[0] if len(runs) == 1 else np.concatenate(runs))

    @contextlib.contextmanager
    def _reading(self, requests: Sequence[np.ndarray]) -> Iterator[None]:
        """Around any gather of these samples: ask for their pages, and name the store in errors."""
        if self._pager:
            self._pager.fetch(check_ids(np.concatenate(requests), len(self)))
        try:
            yield
        except DamagedSample as error:
            folder, own = self._locate(error.sample)
            raise damaged(folder, f"sample {own} has bad offsets or references") from None
        except ValueError as error:
            error.add_note(f"in {self._folders()}, which `ladle verify` can check")
            raise

    def _locate(self, sample: int) -> tuple[pathlib.Path, int]:
        part = int(np.searchsorted(self._firsts, sample, "right")) - 1
        return self._parts[part].folder, sample - int(self._firsts[part])

    def _describe(self, sample: int) -> str:
        folder, own = self._locate(sample)
        return f"sample {own} of {folder}"

    def _sizes(self, table: Path) -> np.ndarray:
        sizes = super()._sizes(table)
        if len(sizes) and sizes.min() < 0:
            folder, own = self._locate(int(sizes.argmin()))
            raise damaged(folder, f"sample {own} has bad offsets for {label(table)}")
        return sizes

    def select(self, fields: Any) -> Source:
        selected = super().select(fields)
        if self.splits == self._stored_splits:
            del selected.splits  # it finds the same on disk, and so pickles without their ids
        return selected

    def _select(self, names: list[Any]) -> Source:
        return Stored(self._parts, [*self._selections, names])

    def __reduce__(self) -> tuple[Any, ...]:
        state: dict[str, Any] = {"classes": self.classes, "notes": self.notes}
        # Splits travel only if the user has set others than those on disk.
        if "splits" in vars(self) and self.splits != self._stored_splits:
            state["splits"] = self.splits
        return Stored, (self._parts, self._selections), state
