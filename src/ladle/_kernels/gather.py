"""The gather: the rows of chosen samples, from every column, into fresh arrays.

Columns travel as addresses and are copied as bytes, so one compiled version serves every schema.
Raw addresses escape Numba's bounds checks; `locate` therefore checks each id and offset before
`copy` uses it, and `copy` checks each reference. That also lets a store open without a scan.

Several batches go through one call, so that a worker thread needs the GIL once for them all.
Batch `g` owns `ids[cuts[g]:cuts[g + 1]]`. In `starts`, `ptrs` and `parts`, each batch has one
extra place for its closing offset, so its places begin at `cuts[g] + g`. Table 0 is the samples.
"""

import numpy as np
from numba import carray

from ladle._kernels.jit import kernel, memcpy, pointer, prefetch

# NumPy's C interface fixes an array's data pointer just after the object header. Reading it here
# is ten times quicker than asking for it in Python.
_DATA_POINTER = object.__basicsize__
_LINE = 64
# How far `copy` asks ahead of itself, and for how much of each sample. The processor's own
# prefetcher takes over on longer runs.
_SAMPLES_AHEAD = 6
_BYTES_AHEAD = 1024


@kernel(nogil=False)
def locate(
    ids: np.ndarray,
    cuts: np.ndarray,
    firsts: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    totals: np.ndarray,
) -> int:
    """Find each sample's rows. Returns -1, or the place in `ids` of one that cannot be trusted.

    `firsts[p]` is part p's first id and `offsets[p, t]` the address and row count of its table t.
    Fills `places` with starts and ptrs (a row a table each) and parts, and `totals[g, t]`.
    """
    tables, last = offsets.shape[1], len(firsts) - 1
    for g in range(len(cuts) - 1):
        for i in range(cuts[g], cuts[g + 1]):
            if ids[i] < 0 or ids[i] >= firsts[last]:
                return i
            part, beyond = 0, last
            while beyond - part > 1:
                middle = (part + beyond) >> 1
                if firsts[middle] <= ids[i]:
                    part = middle
                else:
                    beyond = middle
            places[0, i + g] = ids[i] - firsts[part]
            places[tables, i + g] = i - cuts[g]
            places[2 * tables, i + g] = part
            for t in range(1, tables):
                prefetch(offsets[part, t, 0] + 8 * places[0, i + g])
        totals[g, 0] = places[tables, cuts[g + 1] + g] = cuts[g + 1] - cuts[g]
        for t in range(1, tables):
            total = 0
            for i in range(cuts[g], cuts[g + 1]):
                part = places[2 * tables, i + g]
                span = carray(pointer(offsets[part, t, 0] + 8 * places[0, i + g]), 2, np.int64)
                start, stop = span[0], span[1]
                if start < 0 or stop < start or stop > offsets[part, t, 1]:
                    return i
                places[t, i + g] = start
                places[tables + t, i + g] = total
                total += stop - start
            totals[g, t] = places[tables + t, cuts[g + 1] + g] = total
    return -1


@kernel
def copy(
    cuts: np.ndarray,
    places: np.ndarray,
    columns: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
) -> int:
    """Fill the arrays whose `id`s are `targets`, batch after batch and column after column.

    `columns[c]` holds the table, the bytes a row, whether references come out transposed, and the
    tables that they point into (-1 for none): one for all, or one for each of a pair. A row of -1
    bytes asks for each row's sample number. `sources[c, p]` is the column's address in part p.
    Returns -1, or the place in `ids` of a sample with a reference out of range.
    """
    tables = len(places) // 2
    for g in range(len(cuts) - 1):
        first, count = cuts[g] + g, cuts[g + 1] - cuts[g]
        parts = places[2 * tables, first:]
        for c in range(len(columns)):
            table, width, into = columns[c, 0], columns[c, 1], columns[c, 3]
            starts, ptr = places[table, first:], places[tables + table, first:]
            target = carray(pointer(targets[g * len(columns) + c] + _DATA_POINTER), 1, np.int64)[0]
            if width < 0:
                numbers = carray(pointer(target), ptr[count], np.int64)
                for i in range(count):
                    for row in range(np.uint64(ptr[i]), np.uint64(ptr[i + 1])):
                        numbers[row] = i
                continue
            for i in range(-_SAMPLES_AHEAD, count):
                ahead = i + _SAMPLES_AHEAD
                if ahead < count:
                    at = sources[c, parts[ahead]] + starts[ahead] * width
                    end = at + min((ptr[ahead + 1] - ptr[ahead]) * width, _BYTES_AHEAD)
                    at &= -_LINE
                    while at < end:
                        prefetch(at)
                        at += _LINE
                if i < 0:
                    continue
                source, rows = sources[c, parts[i]] + starts[i] * width, ptr[i + 1] - ptr[i]
                if into < 0:
                    memcpy(target + ptr[i] * width, source, rows * width)
                    continue
                one, other = tables + into, tables + columns[c, 4]
                base, limit = places[one, first + i], places[one, first + i + 1]
                base2, limit2 = places[other, first + i], places[other, first + i + 1]
                lanes = width // 8
                if columns[c, 2]:
                    to, row_step, lane_step = target + 8 * ptr[i], 1, ptr[count]
                else:
                    to, row_step, lane_step = target + width * ptr[i], lanes, 1
                if lanes == 2 and row_step == 1:
                    bad = _shift_pairs(
                        source, rows, to, lane_step, base, limit - base, base2, limit2 - base2
                    )
                else:
                    bad = 0
                    local = carray(pointer(source), rows * lanes, np.int64)
                    out = carray(pointer(to), ptr[count] * lanes, np.int64)
                    for lane in range(lanes):
                        low, high = (base2, limit2) if lane == 1 else (base, limit)
                        for row in range(rows):
                            value = local[row * lanes + lane]
                            bad |= value | (high - low - 1 - value)
                            out[row * row_step + lane * lane_step] = value + low
                if bad < 0:
                    return cuts[g] + i
    return -1


@kernel
def _shift_pairs(
    source: int, rows: int, to: int, gap: int, base: int, size: int, base2: int, size2: int
) -> int:
    """Edges, in a form that vectorises. The result is negative if one is out of range."""
    pairs = carray(pointer(source), (rows, 2), np.int64)
    heads = carray(pointer(to), rows, np.int64)
    tails = carray(pointer(to + 8 * gap), rows, np.int64)
    bad = 0
    for row in range(rows):
        head, tail = pairs[row, 0], pairs[row, 1]
        bad |= head | tail | (size - 1 - head) | (size2 - 1 - tail)
        heads[row] = head + base
        tails[row] = tail + base2
    return bad
