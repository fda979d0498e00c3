"""A few rows that stand for a whole Dask DataFrame. Those of its partitions merge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairmetric import _engine
from fairmetric._column import read_column
from fairmetric._lists import is_nested

DRAWN_ROWS = 1 << 16
# One more than the engine takes as groups or undeclared categories, and as declared ones.
_MOST_VALUES, _MOST_LEVELS = 1025, 65_001


@dataclass(frozen=True)
class Recipe:
    seed: int
    # A row takes part only if it has a value in each of these columns, and some weight.
    roles: Sequence[str] = ()
    weight: str | None = None
    missing: list[str] | None = None
    categorical: Sequence[str] = ()
    # A category is only kept if so many rows show it.
    witnesses: int = 1


@dataclass(frozen=True)
class SchemaSample:
    """Rows drawn evenly, and others that show each column's values or its extremes."""

    frame: Any
    # Each row's partition and its place there.
    places: NDArray[np.int64]
    # The rows with the lowest priorities are drawn. One that takes no part has 1 or more.
    priorities: NDArray[np.float64]

    @property
    def is_drawn(self) -> NDArray[np.bool_]:
        if len(self.priorities) <= DRAWN_ROWS:
            return np.ones(len(self.priorities), bool)
        return np.asarray(self.priorities < np.partition(self.priorities, DRAWN_ROWS)[DRAWN_ROWS])

    def thinned(self, recipe: Recipe) -> "SchemaSample":
        kept = self.is_drawn
        if kept.all():
            return self
        # The rows that take no part must not stand in for others, and only show why they do not.
        for rows, names in [
            (self.priorities < 1, self.frame.columns),
            (self.priorities >= 1, recipe.roles),
        ]:
            places, frame = np.flatnonzero(rows), self.frame if rows.all() else self.frame[rows]
            for name in names if len(places) else []:
                kept[
                    places[_witnesses(frame[name], name in recipe.categorical, recipe.witnesses)]
                ] = True
        return SchemaSample(self.frame[kept], self.places[kept], self.priorities[kept])


def of_partition(frame: Any, number: int, recipe: Recipe) -> SchemaSample:
    rows = np.arange(len(frame))
    priorities = np.random.default_rng([recipe.seed, number]).random(len(frame))
    if recipe.roles:
        roles = [(name, read_column(frame[name]).for_engine()) for name in recipe.roles]
        priorities += ~_engine.complete_rows(_engine.Table(None, roles, 1), recipe.missing)
    if recipe.weight is not None:
        priorities += frame[recipe.weight].eq(0).to_numpy(bool, na_value=False)
    return SchemaSample(
        frame, np.column_stack([np.full_like(rows, number), rows]), priorities
    ).thinned(recipe)


def merged(samples: Sequence[SchemaSample], recipe: Recipe) -> SchemaSample:
    # An empty partition may have other types.
    samples = [sample for sample in samples if len(sample.priorities)] or samples[:1]
    frame = pd.concat([sample.frame for sample in samples], ignore_index=True)
    types = samples[0].frame.dtypes.items()
    frame = frame.astype({name: "category" for name, kind in types if kind == "category"})
    places = np.concatenate([sample.places for sample in samples])
    return SchemaSample(frame, places, np.concatenate([p.priorities for p in samples])).thinned(
        recipe
    )


def _witnesses(column: Any, is_declared: bool, each: int) -> NDArray[np.intp]:
    """The first rows with each value, as far as they could be categories, and any extremes."""
    if is_nested(column):
        gaps = column.isna().to_numpy()
        return np.array([gaps.argmax(), gaps.argmin()], np.intp)
    if pd.api.types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    is_number = pd.api.types.is_numeric_dtype(column) and not is_declared
    most = _MOST_LEVELS if is_declared or column.dtype == "category" else _MOST_VALUES
    # A measurement shows itself early, which saves hashing the rest.
    if (~column.iloc[: 4 * most].duplicated()).sum() >= most:
        firsts = _first_rows(column.iloc[: 4 * most], most, 1)
    else:
        firsts = _first_rows(column, most, 1 if is_number else each)
    if not is_number:
        return firsts
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    gaps = np.isnan(numbers)
    ends = [] if gaps.all() else [np.nanargmin(numbers), np.nanargmax(numbers)]
    return np.array([*firsts, gaps.argmax(), *ends], np.intp)


def _first_rows(column: Any, values: int, each: int) -> NDArray[np.intp]:
    """Up to `each` rows with every one of the first so many values."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    # Most values have their rows near the top, so that few of the others need ranking.
    top = np.arange(len(codes)) < 4096
    is_settled = np.bincount(codes[top], minlength=codes.max() + 1) >= each
    rows = np.flatnonzero((codes < values) & (top | ~is_settled[codes]))
    ranks = pd.Series(codes[rows]).groupby(codes[rows]).cumcount().to_numpy()
    return np.asarray(rows[ranks < each])
