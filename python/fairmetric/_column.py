"""One column of NumPy, pandas or polars, as numbers or as codes into its distinct values."""

import re
import sys
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Longer whole numbers are ids, which a float would round.
_LONGEST_EXACT = 10**15
_WHOLE = re.compile(r"\s*[+-]?\d+\s*")


@dataclass(frozen=True)
class Column:
    """Floats with NaN for missing cells, or indices into `values` with -1 for missing cells."""

    cells: NDArray[Any]
    values: list[Any] | None = None
    has_category_type: bool = False
    # Whether a frame holds these whole numbers as text or objects, as it would postal codes.
    holds_codes: bool = False

    def for_engine(self) -> NDArray[np.float64] | tuple[NDArray[np.int64], list[str]]:
        if self.values is None:
            return np.require(self.cells, np.float64, "A")
        return self.cells.astype(np.int64, copy=False), [spell(value) for value in self.values]


def is_instance(value: object, library: str, kind: str) -> bool:
    """`isinstance` for an optional library, which is never imported just to ask."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, getattr(module, kind))


def is_series(value: object) -> bool:
    return is_instance(value, "pandas", "Series") or is_instance(value, "polars", "Series")


def spell(value: object) -> str:
    """A value as a CSV file would hold it."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _spell_time(time: object) -> str:
    """pandas and polars spell a time by what else is in its column, which varies with the batch."""
    return str(time).removesuffix(" 00:00:00")


def read_column(source: Any) -> Column:
    """Reads a Series or a one-dimensional array. Text is factorised, never read cell by cell."""
    if is_instance(source, "pandas", "Series"):
        return _from_pandas(source)
    if is_instance(source, "polars", "Series"):
        return _from_polars(source)
    return _from_numpy(source)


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


def _from_pandas(series: Any) -> Column:
    dtype = series.dtype
    if is_instance(dtype, "pandas", "CategoricalDtype"):
        return Column(series.array.codes, dtype.categories.tolist(), has_category_type=True)
    if dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if dtype.kind in "iuf":
        numbers = series.to_numpy(dtype=np.float64, na_value=np.nan)
        if dtype.kind == "f" or _is_exact(numbers):
            return Column(numbers)
        codes, uniques = series.factorize()
        return Column(codes, uniques.tolist())
    if dtype.kind in "mM":
        codes, uniques = series.factorize()
        return Column(codes, [_spell_time(time) for time in uniques])
    is_python_text = getattr(dtype, "storage", None) == "python"
    codes, values = _factorise(np.asarray(series.array) if is_python_text else series)
    if _are_whole(values):
        return Column(codes, values, holds_codes=True)
    return _as_numbers_if_all_are(Column(codes, values))


def _from_polars(series: Any) -> Column:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_numeric():
        numbers = series.cast(polars.Float64).to_numpy()
        if not dtype.is_integer() or _is_exact(numbers):
            return Column(numbers)
    if dtype.is_nested():
        raise TypeError(f"the cells are of type {dtype}, not strings or numbers")
    if dtype in (polars.Object, polars.Duration, polars.Binary):
        return _from_numpy(np.fromiter(series, object, len(series)))
    if dtype == polars.Datetime:
        times = _from_numpy(np.fromiter(series, object, len(series)))
        return Column(times.cells, [_spell_time(time) for time in times.values or ()])
    text = series.cast(polars.String)
    values = text.drop_nulls().unique(maintain_order=True)
    codes = text.cast(polars.Enum(values)).to_physical().cast(polars.Int64).fill_null(-1)
    if dtype == polars.Boolean:
        return Column(codes.to_numpy(), [value == "true" for value in values])
    return Column(
        codes.to_numpy(),
        values.to_list(),
        has_category_type=dtype in (polars.Categorical, polars.Enum),
        holds_codes=dtype == polars.String and _are_whole(values.to_list()),
    )


def _from_numpy(array: NDArray[Any]) -> Column:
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
