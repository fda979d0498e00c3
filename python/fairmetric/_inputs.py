"""Gathers `X`, `y` and `sensitive_features` into the engine's table."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as kinds
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from fairmetric import _engine
from fairmetric._column import Column, floats, read_column
from fairmetric._messages import InputNotice, ModelWarning, warn
from fairmetric._reading import Reading, list_of

# Below this many cells, starting more threads costs more than it saves.
_CELLS_WORTH_THREADS = 1 << 16


def series_of(frame: Any) -> list[Any] | None:
    """The columns of a data frame; `None` for anything else."""
    if kinds.is_pandas_dataframe(frame):
        # Its names may repeat, which narwhals refuses.
        return [series for _, series in frame.items()]
    if kinds.is_dask_dataframe(frame):
        notice = "a Dask DataFrame is read into memory as an array, without its columns' names"
        warn([f"{notice}; fairmetric.dask leaves it on its workers"], InputNotice)
    if kinds.is_polars_lazyframe(frame):
        raise TypeError("a LazyFrame has no rows yet; call its collect() first")
    frame = nw.from_native(frame, eager_only=True, pass_through=True)
    return list(frame.iter_columns()) if isinstance(frame, nw.DataFrame) else None


def as_array(values: Any) -> NDArray[Any]:
    """Unlike `np.asarray`, it does not turn the numbers and NaNs in a list of text into text."""
    array = np.asarray(values)
    is_mixed = isinstance(values, list | tuple) and array.dtype.kind == "U"
    return np.asarray(values, dtype=object) if is_mixed else array


def as_list(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if np.iterable(names) and not isinstance(names, str) else [names]


def one_column(y: Any, role: str = "y", each: str = "a label") -> Any:
    """`y` as a Series or a one-dimensional array."""
    series = [y] if kinds.is_into_series(y) else series_of(y)
    if series is not None and len(series) == 1:
        return series[0]
    if isinstance(y, str):
        raise TypeError(f"{role} takes {each} for each row, such as X[{y!r}], not a column's name")
    array = as_array(y)
    if role != "y" and array.ndim != 1:
        raise ValueError(f"{role} takes {each} for each row, but its shape is {array.shape}")
    return array if array.ndim == 1 else column_or_1d(array, warn=True)


def some_columns(sensitive_features: Any, role: str = "sensitive_features") -> list[Any]:
    """`sensitive_features`, or another table, as Series or one-dimensional arrays."""
    if kinds.is_into_series(sensitive_features):
        return [sensitive_features]
    if isinstance(sensitive_features, str) and role == "sensitive_features":
        raise TypeError(
            "sensitive_features takes a group for each row; to name a column of X, "
            f"use FairRepresentation(sensitive={sensitive_features!r}), or sensitive in an audit"
        )
    if (series := series_of(sensitive_features)) is not None:
        return series
    array = as_array(sensitive_features)
    if array.ndim not in (1, 2):
        raise ValueError(f"{role} needs one or two dimensions, not {array.ndim}")
    return [array] if array.ndim == 1 else list(array.T)


def _is_reordered(source: Any, index: Any) -> bool:
    source = nw.to_native(source, pass_through=True)
    if index is None or not kinds.is_pandas_series(source) or source.index.equals(index):
        return False
    return bool(source.index.nlevels == index.nlevels and source.index.isin(index).all())


def _is_foreign(source: Any, index: Any) -> bool:
    """Whether a Series is of other rows. An index that only counts the rows says nothing."""
    source = nw.to_native(source, pass_through=True)
    if index is None or not kinds.is_pandas_series(source) or source.index.equals(index):
        return False
    return not any(np.array_equal(own, np.arange(len(own))) for own in (source.index, index))


def _saved_index(frame: Any) -> list[str]:
    """The columns of an Arrow table that were a pandas frame's index."""
    about = frame.schema.pandas_metadata if kinds.is_pyarrow_table(frame) else None
    levels = (about or {}).get("index_columns", [])
    return [level for level in levels if isinstance(level, str) and level in frame.column_names]


class Inputs:
    """The columns of `X` by name, and those added to it. Each is converted when first needed."""

    def __init__(self, X: Any, reading: Reading | None = None, *, min_rows: int = 1) -> None:
        self.reading, self.saved_index = reading or Reading(), _saved_index(X)
        self._matrix: NDArray[np.floating[Any]] | None = None
        sources = series_of(X)
        if sources is None or not sources or len(sources[0]) < min_rows:
            X = check_array(
                as_array(X) if isinstance(X, list | tuple) else X,
                dtype=None,
                ensure_all_finite=False,
                ensure_min_samples=min_rows,
                input_name="X",
            )
            if X.dtype.kind in "biuf":
                self._matrix = X = floats(X, self.reading.is_raw)
            sources = list(X.T)
        self._sources, self._title = sources, "X"
        self._index = X.index if kinds.is_pandas_dataframe(X) else None
        self._converted: dict[int, Column] = {}
        self._labels = [getattr(source, "name", None) for source in sources]
        self.rows, self.width = len(sources[0]), len(sources)
        are_text = [isinstance(label, str) for label in self._labels]
        self.given_names: list[str] | None = None
        if all(are_text):
            self.given_names = [str(label) for label in self._labels]
        elif any(are_text):
            raise TypeError(
                "only some column names of X are strings; use X.columns = X.columns.astype(str)"
            )
        self.names = list(self.given_names or self._numbered())
        self.reading = self.reading.among(self.names)

    @classmethod
    def like(cls, column: Any, title: str) -> "Inputs":
        """A table with the rows of `column`, and as yet only their numbers."""
        inputs = cls(np.arange(len(column))[:, None])
        inputs._index = column.index if kinds.is_pandas_series(column) else None
        inputs._title = title
        return inputs

    def borrow(self, X: Any) -> None:
        """Adds the named columns of a frame that a pipeline's earlier steps have dropped."""
        for source in (X is not None and series_of(X)) or []:
            if isinstance(source.name, str) and source.name not in self.names:
                reading = self.reading
                self.put(source.name, source, "X")
                self.reading = reading

    def _numbered(self) -> list[str]:
        return [f"c{index + 1}" for index in range(self.width)]

    def name_by_position(self, names: Sequence[str] | None) -> None:
        """Gives the columns the names that they had in training."""
        self.names = self._numbered() if names is None else list(names)
        if names is not None:
            self._matrix = None

    def name_for(self, source: Any, fallback: str) -> str:
        """A Series keeps its name, and so takes the place of X's column of that name."""
        label = getattr(source, "name", None)
        if isinstance(label, str) and label.strip():
            return label
        if label is not None and self.given_names is None and label in self._labels:
            return self._numbered()[self._labels.index(label)]
        return self._unused_name(fallback)

    def retitle(self, title: str) -> None:
        """Says what these rows are called in messages, if not X."""
        self._title = title

    def _unused_name(self, fallback: str) -> str:
        name, count, taken = fallback, 1, {name.lower() for name in self.names}
        while name in taken:
            count += 1
            name = f"{fallback}_{count}"
        return name

    def put(self, name: str, source: Any, role: str) -> None:
        """Adds a column, in place of any that have its name."""
        if len(source) != self.rows:
            raise ValueError(f"{role} has {len(source)} rows, but {self._title} has {self.rows}")
        if _is_reordered(source, self._index):
            raise ValueError(
                f"{role} has the index of X in another order, but rows are matched by position; "
                "align it with .loc[X.index], or drop its index if the positions are right"
            )
        if _is_foreign(source, self._index):
            warning = (
                f"{role} has another index than the other rows, so it may be of other people; "
                "drop its index if the positions are right"
            )
            warn([warning], ModelWarning)
        if name in self.names:
            kept = [index for index, other in enumerate(self.names) if other != name]
            self._sources = [self._sources[index] for index in kept]
            self.names = [self.names[index] for index in kept]
            self._matrix, self._converted = None, {}
        self.names.append(name)
        self._sources.append(source)
        self.reading = self.reading.also([name])

    def add(self, source: Any, role: str) -> str:
        """Adds a column beside all others, and returns its name."""
        name = self.name_for(source, role)
        name = self._unused_name(role) if name.lower() in map(str.lower, self.names) else name
        self.put(name, source, role)
        return name

    def warn_if_differs(self, name: str, source: Any, role: str) -> None:
        """Warns if `source` cannot have been made from the column of that name."""
        if name not in self.names or len(source) != self.rows or _is_reordered(source, self._index):
            return
        own, other = (
            np.unique(column.cells, return_inverse=True)[1]
            for column in (self.column_named(name), read_column(source))
        )
        if len(np.unique(own * (other.max() + 1) + other)) > own.max() + 1:
            warning = f"{role} stands for the column `{name}` of X, but differs from it"
            warn([warning], ModelWarning)

    def warn_if_named_differ(self, y: Any, sensitive_features: Any) -> None:
        """The same for the labels and groups that are Series with the name of a column."""
        groups = [] if sensitive_features is None else some_columns(sensitive_features)
        for source, role in [(y, "y"), *((source, "sensitive_features") for source in groups)]:
            self.warn_if_differs(getattr(source, "name", ""), source, role)

    def put_groups(
        self, sensitive_features: Any, sensitive: Any, features: Sequence[str] = ()
    ) -> tuple[list[str], list[str]]:
        """Adds the groups' columns. Returns their names, and the specs with `sensitive`.

        Groups that were made from one of a model's `features` go beside it, not in its place.
        """
        names: list[str] = []
        specs = as_list(sensitive)
        for source in [] if sensitive_features is None else some_columns(sensitive_features):
            name = own = self.name_for(source, "sensitive")
            if name in names:
                raise ValueError(f"sensitive_features has two columns named `{name}`; rename one")
            if name in features and name in self.names:
                is_same = np.array_equal(self._sources[self.names.index(name)], source)
                name = name if is_same else self._unused_name(name.lower())
            self.put(name, source, "sensitive_features")
            names.append(name)
            reads = [bool(re.match(rf"{re.escape(own)}\s*($|[=<>])", str(spec))) for spec in specs]
            specs = [name + s[len(own) :] if r else s for s, r in zip(specs, reads, strict=True)]
            specs += [] if any(reads) else [name]
        return names, specs

    def put_weights(self, sample_weight: Any, role: str = "sample_weight") -> str:
        """Adds the weights, and returns their name.

        Weights are often computed from a column, and then keep its name. So they take the place of
        a column only if they are that very column.
        """
        source = one_column(sample_weight, role, "a weight")
        name = self.name_for(source, "sample_weight")
        if np.asarray(source).dtype == bool:
            source = np.asarray(source, np.float64)
        if name in self.names:
            index = self.names.index(name)
            is_same = np.array_equal(self._sources[index], source)
            name = name if is_same else self._unused_name("sample_weight")
        self.put(name, source, role)
        return name

    def multiples_of(self, weight: str, names: Iterable[str]) -> list[str]:
        """Those of `names` whose numbers are the weights, but for a factor."""
        weights = self.column_named(weight).cells
        largest, wanted = weights.argmax(), set(names)

        def follows(cells: NDArray[Any], rows: slice) -> bool:
            scaled = cells[rows] * float(weights[largest]), weights[rows] * float(cells[largest])
            return bool(cells[largest]) and np.allclose(*scaled, atol=0)

        columns = ((name, self.column(at)) for at, name in enumerate(self.names) if name in wanted)
        return [
            name
            for name, column in columns
            if column.values is None
            and column.cells.shape == weights.shape
            and follows(column.cells, slice(64))
            and follows(column.cells, slice(None))
        ]

    def column_named(self, name: str) -> Column:
        return self.column(self.names.index(name))

    def column(self, index: int) -> Column:
        if index not in self._converted:
            self._converted[index] = self.reading.read(self.names[index], self._sources[index])
        return self._converted[index]

    def threads(self, most: int) -> int:
        return most if self.rows * self.width >= _CELLS_WORTH_THREADS else 1

    def last_column(self) -> _engine.Table:
        """A table of the column that was added last."""
        return _engine.Table(
            None, [(self.names[-1], self.column(len(self.names) - 1).for_engine())], 1
        )

    def table(
        self, threads: int, needed: Sequence[str] = (), *, is_titled: bool = False
    ) -> _engine.Table:
        """If all `needed` columns are here under their exact names, the others are skipped.

        A table that `is_titled` has its title in the engine's messages, to tell it from others.
        """
        indices: Sequence[int] = range(0 if self._matrix is None else self.width, len(self.names))
        known = set(self.names)
        wanted = {name if name in known else list_of(name) for name in needed}
        if wanted and wanted <= known:
            indices = [index for index in indices if self.names[index] in wanted]
        columns = [(self.names[index], self.column(index).for_engine()) for index in indices]
        literal, title = list(self.reading.literal), self._title if is_titled else None
        return _engine.Table(self._matrix, columns, self.threads(threads), literal, title)
