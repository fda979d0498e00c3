"""Chooses a fair representation from a frontier or a grid."""

import json
from dataclasses import dataclass, field
from typing import Any

from fairmetric import _engine
from fairmetric._base import count_threads
from fairmetric._inputs import as_list
from fairmetric._lfr import FairRepresentation
from fairmetric._messages import MissedLimitError, announce

_SEARCHABLE = ("prototypes", "bins", *_engine.weight_names())


@dataclass(frozen=True)
class Tuned:
    """The outcome of `tune`.

    Attributes
    ----------
    model : the chosen candidate, fitted on all the rows
    candidates : each one's `params` and validation figures, as from `fairmetric tune --json`
    selected : the index of the chosen one
    score : the figures of `score_column` itself, cut at one value for everyone, if there is one
    gap_upper_limit : where the model's gap may be in the population, at 95%
    """

    model: FairRepresentation
    candidates: list[dict[str, Any]] = field(repr=False)
    selected: int
    score: dict[str, Any] | None = None

    @property
    def gap_upper_limit(self) -> float:
        return float(self.model.report_["gap_upper_limit"])


class NoCandidateError(MissedLimitError, RuntimeError):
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
    ids: Any = None,
    max_gap: float | None = None,
    min_ratio: float | None = None,
    select: str | None = None,
    validation: float | None = None,
    **params: Any,
) -> Tuned:
    """Traces the guided code's frontier from one guide, and keeps the best model within the limits.

    A weight, `bins`, `validation` or another parameter of the weighted model searches a grid of
    those models instead, picks one on a validation split, and refits it.

    Parameters
    ----------
    X, y, sensitive_features, triplets, sample_weight, ids
        As for `FairRepresentation.fit`.
    max_gap : float
        Picks the most accurate candidate whose code distance, or for a soft model whose
        decision gap, is within this among those whom `fairness` compares.
    min_ratio : float
        Picks among those whose ratio of the lowest positive rate to the highest is at least this.
    select : "max-delta", "min-discrimination" or "auc"
        How to pick. "auc" serves rare outcomes, and is the only one that goes with a limit. Without
        a limit, a frontier keeps the default gap, and a grid goes by "max-delta".
    validation : float, default 0.2
        The share of the rows that weighted models are judged on.
    **params
        Those of `FairRepresentation`. `prototypes`, `bins`, `ridge` and the weights take lists.
        Unless parity or decision weights are given, a grid climbs a ladder of both from 0, with
        and without 16 bins.

    Raises
    ------
    NoCandidateError
        If no candidate or refit meets the limits, or all predict one class for everyone.
    """
    if select not in (None, "auc") and (max_gap is not None or min_ratio is not None):
        limit = "min_ratio" if max_gap is None else "max_gap"
        raise ValueError(f'give {limit} or select, not both, unless select is "auc"')
    search: dict[str, Any] = {name: as_list(params.pop(name, None)) for name in _SEARCHABLE}
    search.update(max_gap=max_gap, min_ratio=min_ratio, select=select, validation=validation)
    estimator = FairRepresentation(**params)
    inputs, options, labels = estimator._prepare(
        X, y, sensitive_features, triplets, sample_weight, ids
    )
    threads = count_threads(estimator.n_jobs)
    model, text, miss = _engine.tune(inputs.table(threads), options, search, threads)
    report = json.loads(text)
    announce(report)
    if model is None:
        error = NoCandidateError(miss or "", report["notices"], report["warnings"])
        error.candidates, error.closest = report["candidates"], report["closest"]
        raise error
    fit = report["fit"] | {key: report[key] for key in ("notices", "warnings")}
    estimator._adopt_lfr(model, inputs, fit, labels)
    settings = estimator.params_
    if settings["guide"] is None:
        names = [name for name in _SEARCHABLE if triplets is not None or name != "triplet_weight"]
    else:
        names = ["max_gap", "min_ratio", *([] if settings["auto_prototypes"] else ["prototypes"])]
    estimator.set_params(**{name: settings[name] for name in names})
    return Tuned(estimator, report["candidates"], report["selected"], report["score"])
