"""A column with a list of numbers in each cell, such as an embedding, as a matrix."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

# A tuple is a category, such as a pair of groups.
_SEQUENCES = (list, np.ndarray)
_ADVICE = "leave it out with ignore"


def is_nested(source: Any) -> bool:
    """Whether a Series or an array holds lists or records, going by its first cell with a value."""
    if not isinstance(source, np.ndarray):
        series = nw.from_native(source, series_only=True)
        if series.dtype != nw.Object:
            return bool(series.dtype.is_nested())
        source = series.to_numpy()
    cells = source if source.dtype.kind == "O" else ()
    first = next((cell for cell in cells if not _is_gap(cell)), None)
    return isinstance(first, _SEQUENCES)


def _is_gap(cell: object) -> bool:
    return cell is None or (not isinstance(cell, _SEQUENCES) and str(cell) in ("nan", "<NA>"))


def read_lists(source: Any) -> NDArray[np.floating[Any]]:
    """A row for each list, of NaN if it is missing. Floats of 32 bits or fewer stay that small."""
    lengths, values = _flattened(source)
    is_present = lengths >= 0
    length = next(iter(lengths[lengths > 0]), 0)
    if not is_present.any():
        return np.full(len(lengths), np.nan)
    if not length:
        raise ValueError(f"every list is empty; {_ADVICE}")
    if len(odd := np.flatnonzero(is_present & (lengths != length))):
        raise ValueError(
            f"the lists have uneven lengths: {lengths[odd[0]]} in row {odd[0] + 1}, and {length} "
            f"in another; give each row the same length, or {_ADVICE}"
        )
    present = _as_floats(values, int(length))
    if is_present.all():
        return present
    rows = np.full((len(lengths), length), np.nan, present.dtype)
    rows[is_present] = present
    return rows


def _as_floats(values: Any, length: int) -> NDArray[np.floating[Any]]:
    not_numbers = TypeError(f"the cells are not flat lists of numbers; {_ADVICE}")
    try:
        array = np.asarray(values)
        is_text = array.dtype.kind == "O" and any(isinstance(x, str) for x in array.flat)
        if array.ndim > 2 or array.dtype.kind not in "biufO" or is_text:
            raise not_numbers
        kind: Any = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
        return array.astype(kind, copy=False).reshape(-1, length)
    except (TypeError, ValueError):
        raise not_numbers from None


def _flattened(source: Any) -> tuple[NDArray[np.int64], Any]:
    """Each list's length, or -1 if it is missing, and the values of the others."""
    series = None if isinstance(source, np.ndarray) else nw.from_native(source, series_only=True)
    if series is None or series.dtype == nw.Object:
        cells = source if series is None else series.to_numpy()
        lists = [cell for cell in cells if not _is_gap(cell)]
        if not all(isinstance(cell, _SEQUENCES) for cell in lists):
            raise TypeError(f"only some of the cells are lists; {_ADVICE}")
        return np.array([-1 if _is_gap(cell) else len(cell) for cell in cells]), lists
    dtype = series.dtype
    if not isinstance(dtype, nw.List | nw.Array) or dtype.inner.is_nested():
        raise TypeError(f"the cells are of type {dtype}, not strings or numbers; {_ADVICE}")
    if series.implementation.is_polars():
        native = series.to_native()
        lengths = (native.list if dtype == nw.List else native.arr).len().cast(int).fill_null(-1)
        return lengths.to_numpy(), native.drop_nulls().explode().to_numpy()
    # Any other frame with a list type is built on Arrow.
    from pyarrow import compute

    native = series.to_native() if series.implementation.is_pyarrow() else series.to_arrow()
    lengths = compute.list_value_length(native).fill_null(-1)
    return np.asarray(lengths), np.asarray(compute.list_flatten(native))
