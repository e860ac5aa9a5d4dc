"""The `.npy` files of a store: mapping one, and growing one in place."""

import ctypes
import errno
import functools
import math
import mmap
import os
import re
import stat
import weakref
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ladle._store.manifest import File, damaged

_DIGITS = 20
_COUNT = slice(21, 21 + _DIGITS)
# Linux can cache a write of one whole, aligned huge page as such, and a shuffled read of huge
# pages misses far fewer address translations.
_CHUNK_BYTES = 2 << 20


def header(file: File) -> bytes:
    """Its size does not depend on the row count, so it can be rewritten in place."""
    descr = file.dtype.descr if file.dtype.names else file.dtype.str
    shape = ", ".join([f"{file.shape[0]:{_DIGITS}}", *map(str, file.shape[1:])])
    text = f"{{'shape': ({shape},), 'fortran_order': False, 'descr': {descr!a}}}"
    text += " " * (-(len(text) + 11) % 64) + "\n"
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode()


def size(file: File) -> int:
    """Where the committed rows end."""
    return len(header(file)) + file.dtype.itemsize * math.prod(file.shape)


def _without_count(head: bytes) -> bytes:
    return head[: _COUNT.start] + head[_COUNT.stop :]


def counts_its_rows(folder: Path, file: File) -> bool:
    """Whether the header shows NumPy every committed row. Ladle itself goes by the manifest."""
    try:
        with (folder / file.name).open("rb") as stream:
            count = stream.read(_COUNT.stop)[_COUNT]
    except FileNotFoundError:  # a writer has replaced it since it was mapped
        return True
    return bool(re.fullmatch(rb" *(0|[1-9]\d*)", count)) and int(count) >= file.shape[0]


def open_checked(folder: Path, file: File, mode: int = os.O_RDONLY) -> int:
    """A descriptor of the file, once it is known to hold the rows that the manifest promises."""
    path, head = folder / file.name, header(file)
    try:
        descriptor = os.open(path, mode | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENOENT:
            raise damaged(folder, f"its file {file.name} is missing") from None
        if error.errno == errno.ELOOP:
            raise ValueError(
                f"{path} is a link, which could lead outside the store; copy the store with its "
                "links resolved, as `cp -rL` does"
            ) from None
        raise
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            raise damaged(path, "it is not a plain file")
        if found.st_size < size(file):
            raise damaged(path, f"it is cut off after {found.st_size:,} of {size(file):,} bytes")
        # A writer may be ahead of the manifest, so the row count proves nothing.
        if _without_count(os.pread(descriptor, len(head), 0)) != _without_count(head):
            raise damaged(path, "its header is not what the manifest describes")
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


@functools.cache
def libc() -> Any:
    library = ctypes.CDLL(None, use_errno=True)
    span: list[Any] = [ctypes.c_void_p, ctypes.c_size_t]
    library.mmap.argtypes = [*span, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    library.mmap.restype = ctypes.c_ssize_t
    library.munmap.argtypes = span
    library.madvise.argtypes = [*span, ctypes.c_int]
    return library


class _Mapping:
    """Unlike Python's `mmap` it holds no descriptor, of which many parts would need thousands."""

    def __init__(self, descriptor: int, length: int, path: Path) -> None:
        address = libc().mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
        self.__array_interface__ = {"data": (address, True), "shape": (length,), "typestr": "|u1"}
        # Threads may still be reading while the interpreter exits.
        weakref.finalize(self, libc().munmap, address, length).atexit = False


def mapped(folder: Path, file: File) -> np.ndarray:
    """The committed rows, read-only."""
    descriptor = open_checked(folder, file)
    try:
        memory = np.asarray(_Mapping(descriptor, size(file), folder / file.name))
    finally:
        os.close(descriptor)
    return np.ndarray(file.shape, file.dtype, memory.data, len(header(file)))


def chunks(rows: Any) -> Iterator[np.ndarray]:
    """An array, or what is sliced like one, in runs of rows that are cheap to copy."""
    width = rows.dtype.itemsize * math.prod(rows.shape[1:])
    step = max(1, _CHUNK_BYTES // width if width else len(rows))
    return (rows[start : start + step] for start in range(0, len(rows), step))


def as_bytes(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows).reshape(-1).view(np.uint8)


def write_at(descriptor: int, data: Any, position: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest, position)
        rest, position = rest[written:], position + written


def trim(folder: Path, file: File) -> None:
    """Drop what was written after the commit. No reader has mapped that."""
    descriptor = open_checked(folder, file, os.O_RDWR)
    try:
        found = os.fstat(descriptor)
        # Under another name, the file may be part of a store that has committed more.
        if found.st_size > size(file) and found.st_nlink == 1:
            write_at(descriptor, header(file), 0)
            os.ftruncate(descriptor, size(file))
    finally:
        os.close(descriptor)


class Growing:
    """A file that gains rows. It is opened for each use, so any number of them can coexist."""

    def __init__(self, folder: Path, file: File, new: bool = False) -> None:
        self.file, self._path = file, folder / file.name
        self._end, self._dirty = size(file), new
        if new:
            with self._path.open("xb") as stream:
                stream.write(header(file))

    def add(self, rows: Any) -> None:
        name, dtype, shape, crc32 = self.file
        end = self._end
        with self._path.open("r+b", buffering=0) as stream:
            ready = isinstance(rows, np.ndarray) and rows.flags.c_contiguous and rows.dtype == dtype
            for chunk in [rows] if ready else chunks(rows):
                rest = as_bytes(np.asarray(chunk, dtype)).data
                while data := rest[: _CHUNK_BYTES - end % _CHUNK_BYTES]:
                    crc32 = zlib.crc32(data, crc32)
                    write_at(stream.fileno(), data, end)
                    rest, end = rest[len(data) :], end + len(data)
        self.file = File(name, dtype, (shape[0] + len(rows), *shape[1:]), crc32)
        self._end, self._dirty = end, True

    def sync(self) -> None:
        if self._dirty:
            with self._path.open("r+b", buffering=0) as stream:
                write_at(stream.fileno(), header(self.file), 0)
                os.fsync(stream.fileno())
        self._dirty = False
