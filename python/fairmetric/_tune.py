"""Chooses a fair representation from a grid."""

import json
from dataclasses import dataclass, field
from typing import Any

from fairmetric import _engine
from fairmetric._base import as_list, count_threads
from fairmetric._lfr import FairRepresentation
from fairmetric._messages import announce

_SEARCHABLE = ("prototypes", "bins", *_engine.weight_names())


@dataclass(frozen=True)
class Tuned:
    """The outcome of `tune`.

    Attributes
    ----------
    model : the chosen candidate, refitted on all the rows
    candidates : each one's `params` and validation figures, as from `fairmetric tune --json`
    selected : the index of the chosen one
    """

    model: FairRepresentation
    candidates: list[dict[str, Any]] = field(repr=False)
    selected: int


class NoCandidateError(RuntimeError):
    """No candidate met the target. `closest` is an index into `candidates`."""

    candidates: list[dict[str, Any]]
    closest: int


def tune(
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    triplets: Any = None,
    sample_weight: Any = None,
    max_gap: float | None = None,
    select: str | None = None,
    validation: float | None = None,
    **params: Any,
) -> Tuned:
    """Fits a grid of fair representations in one batch, picks one on a validation split, refits it.

    Parameters
    ----------
    X, y, sensitive_features, triplets, sample_weight
        As for `FairRepresentation.fit`.
    max_gap : float
        Picks the most accurate candidate whose decision gap, or with mode="code" whose code
        distance, is within this among those whom `fairness` compares.
    select : "max-delta" (default) or "min-discrimination"
        How to pick without `max_gap`.
    validation : float, default 0.2
        The share of the rows that candidates are judged on.
    **params
        Those of `FairRepresentation`. `prototypes`, `bins`, `ridge` and the weights take lists.
        Unless parity or decision weights are given, the grid climbs a ladder of both from 0, with
        and without 16 bins.

    Raises
    ------
    NoCandidateError
        If no candidate meets `max_gap`, or all predict one class for everyone.
    """
    if max_gap is not None and select is not None:
        raise ValueError("give max_gap or select, not both")
    search: dict[str, Any] = {name: as_list(params.pop(name, None)) for name in _SEARCHABLE}
    search.update(max_gap=max_gap, select=select, validation=validation)
    estimator = FairRepresentation(**params)
    inputs, options, labels = estimator._prepare(X, y, sensitive_features, triplets, sample_weight)
    threads = count_threads(estimator.n_jobs)
    model, text, miss = _engine.tune(inputs.table(threads), options, search, threads)
    report = json.loads(text)
    announce(report)
    if model is None:
        error = NoCandidateError(miss)
        error.candidates, error.closest = report["candidates"], report["closest"]
        raise error
    fit = report["fit"] | {key: report[key] for key in ("notices", "warnings")}
    estimator._adopt_lfr(model, inputs, fit, labels)
    chosen = {name: estimator.params_[name] for name in _SEARCHABLE}
    if triplets is None:
        del chosen["triplet_weight"]
    estimator.set_params(**chosen)
    return Tuned(estimator, report["candidates"], report["selected"])
