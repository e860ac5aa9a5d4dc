"""The gather: the rows of chosen samples, from every column, into fresh arrays.

Columns travel as addresses and are copied as bytes, so one compiled version serves every schema.
Raw addresses escape Numba's bounds checks; `locate` therefore checks each id and offset before
`copy` uses it, and `copy` checks each reference. That also lets a store open without a scan.

Several batches go through one call, so that a worker thread needs the GIL once for them all.
Batch `g` owns `ids[cuts[g]:cuts[g + 1]]`. In `starts`, `ptrs` and `parts`, each batch has one
extra place for its closing offset, so its places begin at `cuts[g] + g`. Table 0 is the samples.
"""

import numpy as np

from ladle._kernels.jit import kernel, memcpy, prefetch, words

# NumPy's C interface fixes an array's data pointer just after the object header. Reading it here
# is ten times quicker than asking for it in Python.
_DATA_POINTER = object.__basicsize__
_LINE = 64
# How far `copy` asks ahead of itself, and for how much of each sample. The processor's own
# prefetcher takes over on longer runs.
_SAMPLES_AHEAD = 10
_BYTES_AHEAD = 1024


@kernel(nogil=False)
def locate(
    ids: np.ndarray,
    cuts: np.ndarray,
    firsts: np.ndarray,
    offsets: np.ndarray,
    filler: int,
    places: np.ndarray,
    totals: np.ndarray,
) -> int:
    """Find each sample's rows. Returns -1, or the place in `ids` of one that cannot be trusted.

    `firsts[p]` is part p's first id and `offsets[p, t]` the address and row count of its table t.
    The sample `filler` gives only the rows that its batch still lacks of that sample's size.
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
                span = words(offsets[part, t, 0] + 8 * places[0, i + g])
                start, stop = span[0], span[1]
                if ids[i] == filler and stop > start:
                    stop -= total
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
    tables, stride = len(places) // 2, 8 * places.shape[1]
    for g in range(len(cuts) - 1):
        count, here = cuts[g + 1] - cuts[g], np.int64(places.ctypes.data) + 8 * (cuts[g] + g)
        parts = words(here + 2 * tables * stride)
        for c in range(len(columns)):
            table, width, into = columns[c, 0], columns[c, 1], columns[c, 3]
            starts, ptr = words(here + table * stride), words(here + (tables + table) * stride)
            target = words(targets[g * len(columns) + c] + _DATA_POINTER)[0]
            out = words(target)
            if width < 0:
                for i in range(count):
                    for row in range(ptr[i], ptr[i + 1]):
                        out[row] = i
                continue
            homes = words(np.int64(sources.ctypes.data) + 8 * c * sources.shape[1])
            heads = words(here + (tables + max(into, 0)) * stride)
            tails = words(here + (tables + max(columns[c, 4], 0)) * stride)
            lanes, turned = width // 8, columns[c, 2]
            row_step, lane_step = (1, ptr[count]) if turned else (lanes, 1)
            for i in range(-_SAMPLES_AHEAD, count):
                ahead = i + _SAMPLES_AHEAD
                if ahead < count:
                    at = homes[parts[ahead]] + starts[ahead] * width
                    end = at + min((ptr[ahead + 1] - ptr[ahead]) * width, _BYTES_AHEAD)
                    at &= -_LINE
                    while at < end:
                        prefetch(at)
                        at += _LINE
                if i < 0:
                    continue
                source, rows = homes[parts[i]] + starts[i] * width, ptr[i + 1] - ptr[i]
                if into < 0:
                    memcpy(target + ptr[i] * width, source, rows * width)
                    continue
                # `bad` turns negative if a reference is below 0 or past its table's last row.
                local, first, bad = words(source), ptr[i], 0
                base, last = heads[i], heads[i + 1] - heads[i] - 1
                base2, last2 = tails[i], tails[i + 1] - tails[i] - 1
                if lanes == 2 and turned:  # edges, in a form that vectorises
                    for row in range(rows):
                        head, tail = local[2 * row], local[2 * row + 1]
                        bad |= head | tail | (last - head) | (last2 - tail)
                        out[first + row] = head + base
                        out[first + lane_step + row] = tail + base2
                else:
                    for lane in range(lanes):
                        shift, limit = (base2, last2) if lane == 1 else (base, last)
                        for row in range(rows):
                            value = local[row * lanes + lane]
                            bad |= value | (limit - value)
                            out[(first + row) * row_step + lane * lane_step] = value + shift
                if bad < 0:
                    return cuts[g] + i
    return -1


@kernel(nogil=False)
def all_below(numbers: np.ndarray, limit: int) -> bool:
    """Whether all are in 0..limit-1. NumPy would let go of the GIL, which costs more than this."""
    bad = 0
    for i in range(len(numbers)):
        bad |= numbers[i] | (limit - 1 - numbers[i])
    return bad >= 0
