"""Answers of any form, from arrays and frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmetric import _engine
from fairmetric._column import Column, read_column, spell
from fairmetric._inputs import Inputs, as_array, series_of


def read_answers(
    given: dict[str, Any], inputs: Inputs | None, options: dict[str, Any], weights: Any = None
) -> dict[str, _engine.Triplets | None]:
    """Each kind of answer that is given. They name rows of `inputs` or, without those, items."""
    given = {kind: answers for kind, answers in given.items() if answers is not None}
    if not (weights is None or isinstance(weights, str) or len(given) == 1):
        raise ValueError("weights needs one kind of answers, or the name of a column in each")
    return {kind: _read(kind, given[kind], inputs, options, weights) for kind in given}


def _read(
    kind: str, answers: Any, inputs: Inputs | None, options: dict[str, Any], weights: Any
) -> _engine.Triplets | None:
    reading: dict[str, Any] = {"format": kind, "ranked": None}
    if kind == "triplets":
        reading = {"format": options["triplet_format"] or "ordered", "ranked": options["ranked"]}
    if reading == {"format": "ordered", "ranked": None} and weights is None:
        return read_triplets(answers, inputs)
    return _as_table(kind, answers, {**reading, "one_means": options["one_means"]}, weights)


def _as_table(kind: str, answers: Any, reading: dict[str, Any], weights: Any) -> _engine.Triplets:
    """Reads answers as the engine reads a file of them."""
    try:
        columns = Inputs(answers)
    except ValueError as error:
        raise ValueError(f"{kind} needs a row for each answer: {error}") from None
    columns.retitle(kind)
    if not (weights is None or isinstance(weights, str)):
        weights = columns.put_weights(weights, "weights")
    return _engine.Triplets(columns.table(1), {**reading, "weight": weights, "index_base": 0})


def three_columns(triplets: Any) -> NDArray[Any]:
    """The anchor, near and far items. A frame's column names give the roles as a file's do."""
    array = as_array(triplets)
    if array.ndim != 2 or array.shape[1] != 3 or not len(array):
        raise ValueError(
            "triplets needs a row of (anchor, near, far) for each comparison, "
            f"but its shape is {array.shape}"
        )
    if (columns := series_of(triplets)) is None:
        return array
    return array[:, _engine.Triplets.column_order([str(column.name) for column in columns])]


def triplet_rows(triplets: Any, rows: int) -> NDArray[np.uintp]:
    """Checks triplets of row positions."""
    array = three_columns(triplets)
    advice = f"triplets must be positions of rows of X, from 0 to {rows - 1}"
    if array.dtype.kind not in "iuf":
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError):
            raise ValueError(f"{advice}, not names or other values") from None
    is_row = (array >= 0) & (array < rows)
    if array.dtype.kind == "f":
        is_row &= array == np.floor(array)
    if not is_row.all():
        row, column = np.argwhere(~is_row)[0]
        raise ValueError(f"{advice}, but triplets[{row}, {column}] is {array[row, column]}")
    return np.require(array, np.uintp, "A")


def read_triplets(triplets: Any, inputs: Inputs | None) -> _engine.Triplets | None:
    """Triplets of the rows of a table or, without one, of named items."""
    if triplets is None:
        return None
    # Names that do not reorder three items may say more, as `rating` and `negative_2` do.
    header = [str(column.name) for column in series_of(triplets) or []]
    if header and (len(header) != 3 or _engine.Triplets.column_order(header) == [0, 1, 2]):
        return _as_table("triplets", triplets, {}, None)
    if inputs is not None:
        return _engine.Triplets.of_rows(triplet_rows(triplets, inputs.rows))
    names = _items(three_columns(triplets).ravel())
    codes, values = names.cells.astype(np.int64).reshape(-1, 3), names.values or []
    roles = enumerate(("anchor", "near", "far"))
    return _engine.Triplets.of_names(
        _engine.Table(None, [(role, (codes[:, at], values)) for at, role in roles], 1)
    )


def item_names(items: Any) -> NDArray[Any]:
    """Each item's name as the engine spells it."""
    names = _items(items)
    return np.array(names.values, dtype=object).take(names.cells)


def _items(items: Any) -> Column:
    column = read_column(items)
    values, codes = column.values, column.cells
    if values is None:
        numbers, codes = np.unique(column.cells, return_inverse=True)
        codes[np.isnan(column.cells)] = -1
        values = [int(number) if number % 1 == 0 else number for number in numbers.tolist()]
    if (codes < 0).any():
        raise ValueError("an item's name is missing")
    return Column(codes, [spell(value).strip() for value in values])
