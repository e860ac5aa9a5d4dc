"""A loader's place as plain JSON. Every later release must read what this one writes."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ladle._order.orders import Order
from ladle._order.plan import Cursor

VERSION = 1
_PROBES = 64


def fingerprint(order: Order) -> str:
    """Tells samplers apart by what they give, so that users' own need do nothing for it."""
    ids = order[:: -(-len(order) // _PROBES) or 1].astype("<i8")
    return f"{len(order)}/{hashlib.blake2b(ids.tobytes(), digest_size=8).hexdigest()}"


def save(cursor: Cursor, seed: int, prints: dict[str, str]) -> dict[str, Any]:
    return {
        "version": VERSION,
        "seed": seed,
        "epoch": cursor.epoch,
        "position": cursor.position,
        "step": cursor.step,
        "tail": list(cursor.tail),
        "fingerprint": prints,
    }


def load(state: Any) -> tuple[Cursor, int, Mapping[str, str]]:
    """The cursor, the seed and the fingerprints."""
    version = state.get("version") if isinstance(state, Mapping) else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"this loader state has version {version}; upgrade Ladle to read it")
    if version == VERSION:
        place = [state.get(name) for name in ("epoch", "position", "step")]
        seed, tail, prints = state.get("seed"), state.get("tail"), state.get("fingerprint")
        shaped = isinstance(tail, list | tuple) and isinstance(prints, Mapping)
        if shaped and _is_whole(seed) and all(_is_whole(n) and n >= 0 for n in [*place, *tail]):
            epoch, position, step = map(int, place)
            return Cursor(epoch, position, step, tuple(map(int, tail))), int(seed), prints
    raise ValueError("this is not a loader state; pass what Loader.state_dict() returned, whole")


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer)
