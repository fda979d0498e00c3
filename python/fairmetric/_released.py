"""What a release asks of the engine, and its answer as a frame of the caller's kind."""

import re
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fairmetric._base import settle_types
from fairmetric._inputs import Inputs, as_array, as_list
from fairmetric._messages import InputNotice, warn
from fairmetric._reading import Reading, list_of, named_by

# A released column's cells by cluster. Floats are the cells themselves. Integers are rows that hold
# the category, or -1 for none. A column that is copied has None.
Cells = NDArray[Any] | None

_NUMBER = re.compile(r"[-+.,\deE\s]*")


def reading_for(options: dict[str, Any]) -> Reading:
    reading = Reading(literal=(*options["categorical"], *options["literal"]))
    reading = reading.only(options["features"]) if options["features"] else reading
    measured = options["metric"].parts()["columns"] if options["metric"] else []
    return reading.without(options["ignore"]).also([*options["keep"], *measured])


def roles_in(names: Sequence[str], options: dict[str, Any], *roles: str) -> list[str]:
    """Those of the columns that these options name."""
    return named_by([spec for role in roles for spec in as_list(options[role])], names)


def settle(inputs: Inputs, options: dict[str, Any], roles: Sequence[str]) -> None:
    """Adds what a frame says of its columns to the options, and checks the columns' names."""
    places = _places(inputs.names)
    if len(places) < len(inputs.names) or "" in places:
        raise ValueError("the columns of X need names that are all different, and not blank")
    for name in [*options["ignore"], *options["features"], *options["keep"]]:
        if name not in inputs.names and list_of(name) != name and list_of(name) in inputs.names:
            raise ValueError(f"`{name}` is part of a list, which is released whole or not at all")
    declared = list(options["categorical"])
    named = roles_in(inputs.names, options, "sensitive", "target", "id", "keep")
    settle_types(inputs, options, [*roles, *named])

    # Text with a categorical type may be people's names, so the engine still judges it.
    def holds_numbers(name: str) -> bool:
        return all(_NUMBER.fullmatch(str(own)) for own in inputs.column_named(name).values or [])

    typed = options["categorical"][len(declared) :]
    options["categorical"] = declared + list(filter(holds_numbers, typed))


def first_number(frame: Any) -> int | None:
    """Where a pandas frame's index starts, if it has no name and only counts the rows."""
    index = frame.index
    if index.name is not None or index.dtype.kind not in "iu" or index.hasnans:
        return None
    first = int(index[0]) if len(index) else 0
    return first if np.array_equal(index, first + np.arange(len(index))) else None


def mention_index() -> None:
    notice = (
        "the index is left out, since it may name the people or show their group, so match the "
        "rows by position; to copy it, make it a column and name that in keep"
    )
    warn([notice], InputNotice)


def _places(names: Sequence[str]) -> dict[str, int]:
    """By the engine's names, which are trimmed and have spaces for control characters."""
    return {re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", own.strip()): at for at, own in enumerate(names)}


def like(
    X: Any, names: Sequence[str], columns: list[tuple[str, Cells]], clusters: NDArray[np.uint32]
) -> Any:
    """The released columns by row, as a frame or an array like `X`, whose columns have `names`."""
    known = _places(names)
    places = dict(sorted(((known[name], cells) for name, cells in columns), key=lambda own: own[0]))
    if nw.dependencies.is_pandas_dataframe(X):
        made = [_column(X.iloc[:, at], cells, clusters) for at, cells in places.items()]
        table = type(X)({at: own.to_native().array for at, own in enumerate(made)})
        return table.set_axis(X.columns[list(places)], axis=1)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        made = [_column(frame[:, at], cells, clusters) for at, cells in places.items()]
        named = {frame.columns[at]: own for at, own in zip(places, made, strict=True)}
        return nw.from_dict(named, backend=frame.implementation).to_native()
    array = as_array(X)
    made = [_of_array(array[:, at], cells, clusters) for at, cells in places.items()]
    # A float would round a long id.
    fit = all(
        own.dtype.kind == "f" or (own.dtype.kind in "biu" and abs(own + 0.0).max() < 2**53)
        for own in made
    )
    return np.column_stack([own if fit else own.astype(object) for own in made])


def _of_array(source: NDArray[Any], cells: Cells, clusters: NDArray[np.uint32]) -> NDArray[Any]:
    if cells is None or cells.dtype.kind == "f":
        return source if cells is None else cells[clusters]
    empty: Any = np.nan if source.dtype.kind in "biuf" else None
    return (np.where(cells < 0, empty, source[cells]) if cells.min() < 0 else source[cells])[
        clusters
    ]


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
        # Nanoseconds reach 292 years.
        unit, scale = ("us", 1e6) if (np.abs(numbers) > 9e9).any() else ("ns", 1e9)
        numbers = np.round(numbers * scale).astype(f"m8[{unit}]")
    made = nw.new_series("", numbers, backend=series.implementation)
    is_pandas = series.implementation.is_pandas()
    return made if is_pandas or series.dtype == nw.Duration else made.fill_nan(None)


def _categories(series: nw.Series[Any], rows: NDArray[np.int64]) -> Any:
    """A categorical type lists every category, and text may share buffers, so both are remade."""
    if series.implementation.is_pandas():
        native = series.to_native().iloc[np.maximum(rows, 0)].reset_index(drop=True)
        if str(native.dtype).startswith("dictionary<"):
            native = native.astype(type(native.dtype)(native.dtype.pyarrow_dtype.value_type))
        native = native.where(rows >= 0) if (rows < 0).any() else native
        is_categorical = native.dtype == "category"
        native = native.cat.remove_unused_categories() if is_categorical else native
        return nw.from_native(native, series_only=True)
    series = series.cast(nw.String) if series.dtype in (nw.Categorical, nw.Enum) else series
    taken = zip(series[np.maximum(rows, 0)].to_list(), rows, strict=True)
    values = [value if row >= 0 else None for value, row in taken]
    dtype = None if series.dtype == nw.Unknown else series.dtype
    return nw.new_series("", values, dtype, backend=series.implementation)


def _lists(series: nw.Series[Any], rows: NDArray[np.float64]) -> Any:
    if series.implementation.is_polars():
        return nw.from_native(type(series.to_native())(rows), series_only=True)
    if series.implementation.is_pandas():
        return nw.from_native(type(series.to_native())(list(rows)), series_only=True)
    import pyarrow as pa

    lists = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    return nw.from_native(pa.chunked_array([lists]), series_only=True)
