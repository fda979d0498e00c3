"""What a release asks of the engine, and its answer as a frame of the caller's kind."""

import re
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fairmetric._inputs import as_array, as_list
from fairmetric._reading import Reading, plain

# A released column's cells by cluster. Floats are the cells themselves. Integers are rows that hold
# the category, or -1 for none. A column that is copied has None.
Cells = NDArray[Any] | None


def reading_for(options: dict[str, Any]) -> Reading:
    reading = Reading(literal=(*options["categorical"], *options["literal"]))
    reading = reading.only(options["features"]) if options["features"] else reading
    measured = options["metric"].parts()["columns"] if options["metric"] else []
    return reading.without(options["ignore"]).also([*options["keep"], *measured])


def roles_in(
    names: Sequence[str],
    options: dict[str, Any],
    roles: Sequence[str] = ("sensitive", "target", "id", "keep"),
) -> list[str]:
    """Those of the columns that these options name, alone or in a rule."""
    specs = [spec for role in roles for spec in as_list(options[role])]
    named = {plain(name) for spec in specs for name in (spec, re.split("[=<>]", spec)[0])}
    return [name for name in names if plain(name) in named]


def like(
    X: Any, names: Sequence[str], columns: list[tuple[str, Cells]], clusters: NDArray[np.uint32]
) -> Any:
    """The released columns by row, as a frame or an array like `X`, whose columns have `names`."""
    # The engine trims a name, and puts spaces for its control characters.
    known = {re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", n.strip()): at for at, n in enumerate(names)}
    if unknown := [name for name, _ in columns if name not in known]:
        raise ValueError(f"`{unknown[0]}` is no column of X; name every column, and a list whole")
    places = dict(sorted(((known[name], cells) for name, cells in columns), key=lambda own: own[0]))
    if nw.dependencies.is_pandas_dataframe(X):
        made = [_column(X.iloc[:, at], cells, clusters) for at, cells in places.items()]
        table = type(X)({at: own.to_native().array for at, own in enumerate(made)})
        return table.set_axis(X.columns[list(places)], axis=1).set_axis(X.index)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        made = [_column(frame[:, at], cells, clusters) for at, cells in places.items()]
        named = {frame.columns[at]: own for at, own in zip(places, made, strict=True)}
        return nw.from_dict(named, backend=frame.implementation).to_native()
    array = as_array(X)
    made = [_of_array(array[:, at], cells, clusters) for at, cells in places.items()]
    are_numbers = all(own.dtype.kind in "biuf" for own in made)
    return np.column_stack([own if are_numbers else own.astype(object) for own in made])


def _of_array(source: NDArray[Any], cells: Cells, clusters: NDArray[np.uint32]) -> NDArray[Any]:
    if cells is None or cells.dtype.kind == "f":
        return source if cells is None else cells[clusters]
    gap: Any = np.nan if source.dtype.kind in "biuf" else None
    return np.where(cells < 0, gap, source[cells])[clusters]


def _column(source: Any, cells: Cells, clusters: NDArray[np.uint32]) -> Any:
    series: nw.Series[Any] = nw.from_native(source, series_only=True)
    if cells is None:
        return series
    if cells.dtype.kind == "i":
        return _categories(series, cells)[clusters.astype(np.int64)]
    if cells.ndim == 2:
        return _lists(series, cells[clusters])
    numbers = cells[clusters]
    if series.dtype == nw.Duration:
        numbers = np.round(numbers * 1e6).astype("m8[us]")
    made = nw.new_series("", numbers, backend=series.implementation)
    is_pandas = series.implementation.is_pandas()
    return made if is_pandas or series.dtype == nw.Duration else made.fill_nan(None)


def _categories(series: nw.Series[Any], rows: NDArray[np.int64]) -> Any:
    """A categorical type lists every category, so it is made anew without the rare ones."""
    if series.implementation.is_pandas():
        native = series.to_native().iloc[np.maximum(rows, 0)].reset_index(drop=True)
        native = native.where(rows >= 0) if (rows < 0).any() else native
        is_categorical = native.dtype == "category"
        native = native.cat.remove_unused_categories() if is_categorical else native
        return nw.from_native(native, series_only=True)
    is_categorical = series.dtype in (nw.Categorical, nw.Enum)
    taken = (series.cast(nw.String) if is_categorical else series)[np.maximum(rows, 0)]
    is_present = nw.new_series("present", rows >= 0, backend=series.implementation)
    frame = taken.alias("taken").to_frame().with_columns(is_present)
    return frame.select(nw.when("present").then("taken"))["taken"]


def _lists(series: nw.Series[Any], rows: NDArray[np.float64]) -> Any:
    if series.implementation.is_polars():
        return nw.from_native(type(series.to_native())(rows), series_only=True)
    if series.implementation.is_pandas():
        return nw.from_native(type(series.to_native())(list(rows)), series_only=True)
    import pyarrow as pa

    lists = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    return nw.from_native(pa.chunked_array([lists]), series_only=True)
