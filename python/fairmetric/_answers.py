"""Answers of any form, from arrays and frames."""

from typing import Any

from fairmetric import _engine
from fairmetric._inputs import Inputs, read_triplets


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
    try:
        columns = Inputs(answers)
    except ValueError as error:
        raise ValueError(f"{kind} needs a row for each answer: {error}") from None
    columns.retitle(kind)
    if not (weights is None or isinstance(weights, str)):
        weights = columns.put_weights(weights, "weights")
    reading.update(weight=weights, index_base=0, one_means=options["one_means"])
    return _engine.Triplets(columns.table(1), reading)
