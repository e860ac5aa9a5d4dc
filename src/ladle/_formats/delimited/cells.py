"""What a cell's text means as a number."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from ladle._formats import casting
from ladle._formats.delimited.text import shown

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "nan", "NaN", "NAN", "null", "NULL"})
_TRUTH = {"true": "1", "false": "0"}
_NUMBER = re.compile(
    r"[+\u2212-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE
)
_DRESSED = re.compile(r"[(+-]?[$€£<>]? ?-?\d[\d.,' ]*[)%$€£-]?")
_PLAIN = re.compile(r"(?:-?+[0-9]++(?:\.[0-9]*+)?+(?:[eE][+-]?+[0-9]++)?+\0)++")
_INTEGER = re.compile(r"[+-]?\d+")


class BadCell(ValueError):
    """The cell at `index` is not the number asked for. Whoever knows its line reports it."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with either decimal mark, or a truth value."""
    return _NUMBER.fullmatch(cell) is not None or cell.lower() in _TRUTH


def are_plain(row: list[str]) -> bool:
    """A quick test that passes only rows of numbers, and most of those."""
    return _PLAIN.fullmatch("\0".join(row) + "\0") is not None


def is_meant_as_number(cell: str) -> bool:
    """Also (3.5), 12% or 1,234.5, which must be refused as numbers, not taken for names."""
    return is_number(cell) or (_DRESSED.fullmatch(cell) is not None and cell.count(".") < 3)


def is_text(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def is_integer(cell: str) -> bool:
    """Whether the cell is written as an integer or a truth value."""
    return _INTEGER.fullmatch(cell) is not None or cell.lower() in _TRUTH


def widest(dtype: np.dtype) -> np.dtype:
    """The type that cells are parsed as on their way to `dtype`."""
    if dtype.kind == "f":
        return np.dtype(np.float64)
    return dtype if dtype == np.uint64 else np.dtype(np.int64)


def narrowed(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`values` as `dtype`, which must hold them."""
    if values.dtype == dtype:
        return values
    result, index = casting.narrow(values, dtype)
    if index is not None:
        raise BadCell(index, f"{values.flat[index]} does not fit {dtype}; pass a wider dtype=")
    return result


def numbers(cells: list[str], dtype: np.dtype, decimal: str = ".") -> np.ndarray:
    """The cells as `dtype`. Integers never pass through floats; a missing float is NaN."""
    wide = widest(dtype)
    quick: Callable[[str], Any] = float if dtype.kind == "f" else int
    # Python's own parsers take "1_000", which in a file is a name.
    if decimal == "." and "_" not in "".join(cells):
        try:
            values = np.fromiter(map(quick, cells), wide, len(cells))
        except (ValueError, OverflowError):
            pass
        else:
            return narrowed(values, dtype)
    values = np.empty(len(cells), wide)
    parse = _real if dtype.kind == "f" else _whole
    for index, cell in enumerate(cells):
        try:
            values[index] = parse(cell, decimal)
        except ArithmeticError:
            raise BadCell(index, f"{shown(cell)} does not fit {dtype}") from None
        except ValueError as problem:
            raise BadCell(index, str(problem)) from None
    return narrowed(values, dtype)


def _real(cell: str, decimal: str) -> float:
    return math.nan if cell in MISSING else float(_plain(cell, decimal))


def _whole(cell: str, decimal: str) -> int:
    if cell in MISSING:
        raise ValueError("a value is missing where an integer must be; fill it in")
    value = Decimal(_plain(cell, decimal))
    if not value.is_finite() or value != value.to_integral_value():
        raise ValueError(f"{shown(cell)} is not an integer")
    if value and value.adjusted() > 20:
        raise OverflowError
    return int(value)


def _plain(cell: str, decimal: str) -> str:
    if not is_number(cell):
        raise ValueError(f"{shown(cell)} is not a number; correct it")
    other = "," if decimal == "." else "."
    if other in cell:
        raise ValueError(
            f"{shown(cell)} is not a number with {decimal!r} as its decimal mark; "
            f"pass decimal={other!r}, or remove the separators between thousands"
        )
    return _TRUTH.get(cell.lower()) or cell.replace(",", ".").replace("\u2212", "-")
