"""Between the labels of `y` and the engine's, which are text."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmetric._column import Column, spell

# As in the engine.
_MOST_CLASSES = 100


def distinct_labels(y: Any, column: Column) -> NDArray[Any]:
    """The values that occur in `y`, in its own type, without the missing ones."""
    if column.values is not None:
        used = [column.values[code] for code in np.unique(column.cells) if code >= 0]
        return np.array(used, dtype=object if any(isinstance(v, str) for v in used) else None)
    numbers: NDArray[Any] = np.unique(column.cells[~np.isnan(column.cells)])
    # NumPy, pandas, polars and Arrow all name their whole-number types this way.
    kind = y.dtype if hasattr(y, "dtype") else y.type
    if str(kind).lower().startswith(("int", "uint")):
        return numbers.astype(kind if isinstance(kind, np.dtype) else np.int64)
    return numbers


def require_classes(labels: NDArray[Any], multiclass: bool) -> None:
    """The engine judges text, since it merges spellings such as `>50K` and `>50K.`."""
    if len(labels) == 1:
        raise ValueError(f"y has only one class, `{labels[0]}`; it needs two")
    if labels.dtype.kind in "iuf" and len(labels) > 2:
        if len(labels) > _MOST_CLASSES or (labels % 1 != 0).any():
            # scikit-learn's checks look for the first words.
            raise ValueError(
                f"Unknown label type: y seems to be a continuous measurement, from {labels[0]} to "
                f"{labels[-1]}, and only labels are predicted; make two of it with a rule, such as "
                f"y >= {labels[len(labels) // 2]}"
            )
        if not multiclass:
            raise ValueError(
                f"Only binary classification is supported. y has {len(labels)} labels; set one "
                "against the rest with positive, or keep all with multiclass=True"
            )


def _parse(label: str) -> Any:
    if label.lower() in ("false", "true"):
        return label.lower() == "true"
    for kind in (int, float):
        try:
            return kind(label)
        except ValueError:
            continue
    return label


def typed_labels(labels: list[str], seen: NDArray[Any] | None) -> NDArray[Any]:
    """The engine's labels as the values `seen` in `y`, or else as what they spell."""
    parsed = [_parse(label) for label in labels]
    if seen is not None:
        spelled = {spell(value).strip(): index for index, value in enumerate(seen)}
        meant = {_parse(text): index for text, index in spelled.items()}
        found = [spelled.get(a, meant.get(b, -1)) for a, b in zip(labels, parsed, strict=True)]
        if -1 not in found:
            return seen[found]
    if any(isinstance(value, str) for value in parsed):
        return np.array(labels, dtype=object)
    return np.array(parsed)
