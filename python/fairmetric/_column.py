"""One column of an array or a data frame, as numbers or as codes into its distinct values."""

import re
import sys
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fairmetric._lists import is_nested, read_lists

# Longer whole numbers are ids, which a float would round.
_LONGEST_EXACT = 10**15
_WHOLE = re.compile(r"\s*[+-]?\d+\s*")


@dataclass(frozen=True)
class Column:
    """Floats with NaN for missing cells, or indices into `values` with -1 for missing cells.

    A column of lists has a row of floats for each.
    """

    cells: NDArray[Any]
    values: list[Any] | None = None
    has_category_type: bool = False
    # Whether a frame holds these whole numbers as text or objects, as it would postal codes.
    holds_codes: bool = False
    # Why the column has no cells here. It completes "the column …".
    unread: str | None = None

    def for_engine(self) -> NDArray[Any] | tuple[NDArray[np.int64], list[str]] | str:
        if self.values is None:
            return self.unread or floats(self.cells)
        return self.cells.astype(np.int64, copy=False), [spell(value) for value in self.values]


def floats(numbers: NDArray[Any], is_raw: bool = False) -> NDArray[np.floating[Any]]:
    """Narrow floats stay narrow. The engine reads them as their shortest decimals, as in a file."""
    is_narrow = numbers.dtype.kind == "f" and numbers.itemsize <= 4 and not is_raw
    return np.require(numbers, np.float32 if is_narrow else np.float64, "A")


def spell(value: object) -> str:
    """A value as a CSV file would hold it."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _spell_time(time: object) -> str:
    """A frame spells a time by what else is in its column, which varies with the batch."""
    return str(time).removesuffix(" 00:00:00")


def read_column(source: Any, is_raw: bool = False) -> Column:
    """Reads a Series or a one-dimensional array. Text is factorised, never read cell by cell.

    `is_raw` is for a stored model that was fitted on durations as text, and on the exact values of
    narrow floats.
    """
    if is_nested(source):
        column = Column(read_lists(source))
    elif isinstance(source, np.ndarray):
        column = _from_numpy(source, is_raw)
    else:
        column = _from_series(nw.from_native(source, series_only=True), is_raw)
    if is_raw:
        return Column(floats(column.cells, is_raw)) if column.values is None else column
    values = [] if column.has_category_type else column.values
    if values and all(isinstance(value, timedelta) for value in values):
        seconds = [value.total_seconds() for value in values]
        return Column(np.array([*seconds, np.nan])[column.cells])
    return column


def _seconds(durations: NDArray[np.timedelta64]) -> Column:
    """Whole seconds are taken apart first, as the engine does, so that every unit rounds alike."""
    second, size = np.timedelta64(1, "s"), np.abs(durations)
    whole = size.astype("m8[s]")
    return Column(np.copysign(whole / second + (size - whole) / second, durations / second))


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_whole(value: object) -> bool:
    if isinstance(value, str):
        return _WHOLE.fullmatch(value) is not None
    return isinstance(value, Integral) and not isinstance(value, bool)


def _are_whole(values: list[Any]) -> bool:
    return bool(values) and all(map(_is_whole, values))


def _is_exact(numbers: NDArray[np.float64]) -> bool:
    return not (np.abs(numbers) >= _LONGEST_EXACT).any()


def _from_series(series: nw.Series[Any], is_raw: bool) -> Column:
    dtype = series.dtype
    if dtype == nw.Duration and not is_raw:
        return _seconds(series.to_numpy())
    if dtype.is_float() and dtype != nw.Float64:
        return Column(series.cast(nw.Float32).to_numpy())
    if dtype.is_numeric():
        numbers = series.cast(nw.Float64).to_numpy()
        is_exact = not dtype.is_integer() or _is_exact(numbers)
        return Column(numbers) if is_exact else Column(*_distinct(series))
    codes, values = _distinct(series)
    if dtype in (nw.Categorical, nw.Enum):
        return Column(codes, values, has_category_type=True)
    if dtype.is_temporal():
        return Column(codes, [_spell_time(time) for time in values])
    if any(isinstance(value, complex) for value in values[:1]):
        raise ValueError("Complex data not supported")
    # narwhals has no type for sparse numbers.
    if dtype != nw.Unknown and _are_whole(values):
        return Column(codes, values, holds_codes=True)
    return _as_numbers_if_all_are(Column(codes, values))


def _distinct(series: nw.Series[Any]) -> tuple[NDArray[np.int64], list[Any]]:
    # narwhals cannot factorise. Its nearest, a replacement, needs values of one type.
    if series.implementation.is_pandas():
        return _factorise(series.to_native())
    if series.implementation.is_pyarrow() and series.dtype == nw.String:
        # Arrow has few kernels for string_view.
        series = nw.from_native(series.to_native().cast("large_string"), series_only=True)
    if series.null_count() == len(series):
        return np.full(len(series), -1), []
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum, nw.Boolean, nw.Date):
        return _factorise(np.fromiter(series.to_list(), object, len(series)))
    if series.dtype in (nw.Categorical, nw.Enum):
        series = series.cast(nw.String)
    values = series.drop_nulls().unique(maintain_order=True).to_list()
    places = list(range(len(values)))
    return series.replace_strict(
        values, places, default=-1, return_dtype=nw.Int64
    ).to_numpy(), values


def _from_numpy(array: NDArray[Any], is_raw: bool) -> Column:
    if array.dtype.kind == "m" and not is_raw:
        return _seconds(array)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.dtype.kind in "iuf":
        return Column(array)
    if array.dtype.kind == "O":
        return _as_numbers_if_all_are(Column(*_factorise(array)))
    values, codes = np.unique(array, return_inverse=True)
    return Column(codes, values.tolist())


def _factorise(cells: Any) -> tuple[NDArray[np.int64], list[Any]]:
    try:
        if pandas := sys.modules.get("pandas"):
            codes, uniques = pandas.factorize(cells)
            return codes, uniques.tolist()
        seen: dict[Any, int] = {}
        found = (
            -1 if cell is None or cell != cell else seen.setdefault(cell, len(seen))
            for cell in cells
        )
        return np.fromiter(found, np.int64, len(cells)), list(seen)
    except TypeError as error:
        raise TypeError(
            f"each cell of an argument must be a string or a number ({error})"
        ) from None


def _as_numbers_if_all_are(column: Column) -> Column:
    if column.values is None or not all(map(_is_number, column.values)):
        return column
    return Column(np.array([*column.values, np.nan], np.float64)[column.cells])
