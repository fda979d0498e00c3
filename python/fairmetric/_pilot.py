"""A few rows that stand for a whole Dask DataFrame. Those of its partitions merge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

DRAWN_ROWS = 1 << 16
# One more than the engine takes as groups or undeclared categories, and as declared ones.
_MOST_VALUES, _MOST_LEVELS = 1025, 65_001


@dataclass(frozen=True)
class Pilot:
    """Rows drawn evenly, and others that show each column's values or its extremes."""

    frame: Any
    # Each row's partition and its place there.
    places: NDArray[np.int64]
    # The rows with the lowest lots are the ones that were drawn.
    lots: NDArray[np.float64]

    @property
    def is_drawn(self) -> NDArray[np.bool_]:
        if len(self.lots) <= DRAWN_ROWS:
            return np.ones(len(self.lots), bool)
        return np.asarray(self.lots < np.partition(self.lots, DRAWN_ROWS)[DRAWN_ROWS])

    def where(self, kept: NDArray[np.bool_]) -> "Pilot":
        return self if kept.all() else Pilot(self.frame[kept], self.places[kept], self.lots[kept])

    def thinned(self, categorical: Sequence[str]) -> "Pilot":
        kept = self.is_drawn
        if not kept.all():
            for name, column in self.frame.items():
                kept[_witnesses(column, name in categorical)] = True
        return self.where(kept)


def of_partition(
    frame: Any, number: int, seed: int, needed: Sequence[str], categorical: Sequence[str]
) -> Pilot:
    """Rows that lack a value in a `needed` column take no part in a fit, and so show nothing."""
    rows = np.arange(len(frame))
    places = np.column_stack([np.full_like(rows, number), rows])
    pilot = Pilot(frame, places, np.random.default_rng([seed, number]).random(len(frame)))
    return pilot.where(frame[list(needed)].notna().all(axis=1).to_numpy()).thinned(categorical)


def merged(pilots: Sequence[Pilot], categorical: Sequence[str]) -> Pilot:
    # An empty partition may have other types.
    pilots = [pilot for pilot in pilots if len(pilot.lots)] or pilots[:1]
    frame = pd.concat([pilot.frame for pilot in pilots], ignore_index=True)
    types = pilots[0].frame.dtypes.items()
    frame = frame.astype({name: "category" for name, kind in types if kind == "category"})
    places = np.concatenate([pilot.places for pilot in pilots])
    return Pilot(frame, places, np.concatenate([p.lots for p in pilots])).thinned(categorical)


def _witnesses(column: Any, is_declared: bool) -> NDArray[np.intp]:
    """The first row with each value, as far as they could be categories, and any extremes."""
    is_number = pd.api.types.is_numeric_dtype(column) and not is_declared
    most = _MOST_LEVELS if is_declared or column.dtype == "category" else _MOST_VALUES
    # A measurement shows itself early, which saves hashing the rest.
    firsts = np.flatnonzero(~column.iloc[: 4 * most].duplicated())
    if len(firsts) < most:
        firsts = np.flatnonzero(~column.duplicated())
    if not is_number:
        return firsts[:most]
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    gaps = np.isnan(numbers)
    ends = [] if gaps.all() else [np.nanargmin(numbers), np.nanargmax(numbers)]
    return np.array([*firsts[:most], gaps.argmax(), *ends], np.intp)
