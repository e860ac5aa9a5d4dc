"""One record at a time: its frames, and the header in front of an image."""

import struct
from typing import IO, Any, NamedTuple

import numpy as np

MAGIC = struct.pack("<I", 0xCED7230A)
HEADER = struct.Struct("<IfQQ")
_LIMIT = 1 << 29


class Header(NamedTuple):
    flag: int
    """How many labels follow the header; 0 if the label is one number."""
    label: Any
    id: int
    id2: int


def frame(payload: bytes) -> bytes:
    """A record as it is written. It is cut at, and omits, each aligned magic number."""
    if len(payload) >= _LIMIT:
        raise ValueError(f"a record holds less than 512 MiB, but this has {len(payload):,} bytes")
    pieces, start, at = [], 0, -1
    while (at := payload.find(MAGIC, at + 1)) >= 0:
        if at % 4 == 0:
            pieces.append(payload[start:at])
            start = at + 4
    pieces.append(payload[start:])
    flags = [0] if len(pieces) == 1 else [1, *[2] * (len(pieces) - 2), 3]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
        for flag, piece in zip(flags, pieces, strict=True)
    )


def read_record(file: IO[bytes]) -> bytes | None:
    """The payload at the file's position, or None at its end."""
    start = file.tell()
    where = f"the record at byte {start} of {getattr(file, 'name', 'the file')}"
    pieces: list[bytes] = []
    while head := file.read(8):
        flag, length = divmod(int.from_bytes(head[4:], "little"), _LIMIT)
        if len(head) < 8:
            break
        if head[:4] != MAGIC or flag > 3 or (flag > 1) != bool(pieces):
            raise ValueError(f"{where} is damaged, or no record starts there")
        pieces.append(file.read(length))
        if len(pieces[-1]) + len(file.read(-length % 4)) < length + -length % 4:
            break
        if flag in (0, 3):
            return MAGIC.join(pieces)
    if file.tell() == start:
        return None
    raise ValueError(f"{where} is truncated; copy the file again")


def pack(label: Any, body: bytes, id: int = 0, id2: int = 0) -> bytes:
    """A payload with a header. `label` is a number or a vector."""
    values = float32_labels(label)
    if not (0 <= id < 2**64 and 0 <= id2 < 2**64):
        raise ValueError(f"a record's ids lie in 0..2**64 - 1, unlike {id} and {id2}")
    if values.ndim == 0:
        return HEADER.pack(0, values, id, id2) + body
    if not values.size:
        raise ValueError("a record cannot have an empty list of labels; give it one, such as -1")
    return HEADER.pack(values.size, 0, id, id2) + values.tobytes() + body


def unpack(payload: bytes) -> tuple[Header, bytes]:
    start = HEADER.size + 4 * int.from_bytes(payload[:4], "little")
    if len(payload) < start:
        raise ValueError(
            f"a payload of {len(payload)} bytes is too short for its header and labels"
        )
    header = Header(*HEADER.unpack_from(payload))
    if header.flag:
        header = header._replace(label=np.frombuffer(payload[HEADER.size : start], "<f4").copy())
    return header, payload[start:]


def float32_labels(label: Any) -> np.ndarray:
    """Fractions are rounded, as floats always are. A whole number that would change is refused."""
    given = np.asarray(label)
    if given.dtype.kind not in "buif":
        raise ValueError(f"a record's labels are numbers that float32 holds, not {label!r}")
    with np.errstate(over="ignore", invalid="ignore"):
        values = given.astype("<f4")
        changed = (values.astype(given.dtype) != given) & (np.abs(given) > 2**24)
    if changed.any():
        raise ValueError(
            f"the label {given[changed][0]} would become {values[changed][0]:.0f}, as RecordIO "
            "keeps labels in float32; number the classes from 0 (the option labels='index')"
        )
    return values
