"""Rows of plainly written numbers, which is what most large delimited files hold."""

import numpy as np

from ladle._kernels.jit import kernel

_POWERS = np.array([float(10**i) for i in range(23)])
_ONE, _TEN, _ZERO = np.uint64(1), np.uint64(10), np.uint64(ord("0"))
_EXACT = np.uint64(1 << 53)
_PLUS, _MINUS, _NEWLINE, _SPACE, _E, _UPPER_E = b"+-\n eE"


@kernel(_nrt=False, forceinline=True)
def _digits(data: np.ndarray, at: np.uint64, value: np.uint64) -> tuple[np.uint64, np.uint64]:
    while np.uint64(data[at]) - _ZERO < _TEN:
        value = value * _TEN + (np.uint64(data[at]) - _ZERO)
        at += _ONE
    return at, value


@kernel(_nrt=False)
def parse(
    data: np.ndarray,
    delimiter: int,
    point: int,
    whole: np.ndarray,
    slots: np.ndarray,
    reals: np.ndarray,
    integers: np.ndarray,
) -> int:
    """Put column i at `slots[i]` of `integers` if `whole[i]`, else of `reals`; count the rows.

    The answer is -1 for anything else, and for a real that one operation cannot round correctly.
    `data` ends with a line end, at which every scan stops. Neither mark is part of a number.
    """
    at, end, row, last = np.uint64(0), np.uint64(len(data)), 0, len(slots) - 1
    while at < end:
        if row == len(reals):
            return -1
        for column in range(last + 1):
            while data[at] == _SPACE:
                at += _ONE
            negative = data[at] == _MINUS
            start = at + np.uint64(negative | (data[at] == _PLUS))
            at, value = _digits(data, start, np.uint64(0))
            count, power = np.int64(at - start), np.int64(0)
            if whole[column]:
                integers[row, slots[column]] = -np.int64(value) if negative else np.int64(value)
            else:
                if data[at] == point:
                    start = at + _ONE
                    at, value = _digits(data, start, value)
                    power = -np.int64(at - start)
                    count -= power
                if data[at] == _E or data[at] == _UPPER_E:
                    sign = data[at + _ONE]
                    start = at + _ONE + np.uint64((sign == _MINUS) | (sign == _PLUS))
                    at, exponent = _digits(data, start, np.uint64(0))
                    if not 0 < np.int64(at - start) < 4:
                        return -1
                    power += -np.int64(exponent) if sign == _MINUS else np.int64(exponent)
                if value > _EXACT or abs(power) >= len(_POWERS):
                    return -1
                real = np.float64(np.int64(value))
                real = real / _POWERS[-power] if power < 0 else real * _POWERS[power]
                reals[row, slots[column]] = -real if negative else real
            if not 0 < count <= 18:
                return -1
            if column == last:
                while data[at] == _SPACE:
                    at += _ONE
            if data[at] != (_NEWLINE if column == last else delimiter):
                return -1
            at += _ONE
        row += 1
    return row
