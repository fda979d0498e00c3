"""Fair representations of a Dask DataFrame. It needs the extra `fairmetric[dask]`.

`fit` and `audit` run on a `distributed.Client`. The others are lazy, and run on any scheduler.
"""

import copy
import json
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

try:
    import dask.dataframe as dd
    import pandas as pd
    from dask.delayed import delayed
    from distributed import Client, get_client
except ImportError as error:
    raise ImportError(f"{error}; install the extra with pip install 'fairmetric[dask]'") from error

from fairmetric import _engine
from fairmetric._base import Names, RandomState, count_threads, draw_seed, missing_marks
from fairmetric._inputs import as_list
from fairmetric._lfr import INTEGER_FORMS, FairRepresentation
from fairmetric._messages import announce, announcing_a_miss
from fairmetric._reading import named_by
from fairmetric._report import Audit, announced
from fairmetric._schema_sample import Recipe
from fairmetric._shards import Shards, check_names

__all__ = ["audit", "fit", "predict", "predict_proba", "transform"]


def fit(
    estimator: FairRepresentation,
    frame: Any,
    target: str | None = None,
    *,
    sample_weight: str | None = None,
    client: Client | None = None,
) -> FairRepresentation:
    """Fits the estimator to a Dask DataFrame, and returns it.

    `target`, `sample_weight` and the estimator's `sensitive` name columns of the frame. The early
    stages run here, on a sample and on `n_jobs` threads. The last steps and all the figures are of
    all the rows, which stay on the workers. `device` says where those compute.
    """
    _check(estimator, frame, target=target, sample_weight=sample_weight)
    frame, roles = _with_weights(frame, sample_weight), as_list(target) + as_list(sample_weight)
    shards = Shards(
        _client(client),
        frame,
        _recipe(estimator, frame, sample_weight),
        estimator._reading_for_fit(),
        uses_cards=estimator.device == "gpu" or estimator.adapter is not None,
    )
    rows = shards.sample.frame
    y, weights = (None if name is None else rows[name] for name in (target, sample_weight))
    inputs, options, labels = estimator._prepare(
        rows.drop(columns=roles), y, None, None, weights, None
    )
    threads = count_threads(estimator.n_jobs)
    sample = shards.rows_for(inputs.table(threads))
    with announcing_a_miss():
        model, report = _engine.fit_shards(sample, shards.ask, options, threads)
    estimator._adopt_lfr(model, inputs, json.loads(report), labels)
    announce(estimator.report_)
    return estimator


def transform(estimator: FairRepresentation, frame: Any) -> Any:
    """A Dask DataFrame of the rows in the estimator's `form`, with the frame's index."""
    _check(estimator, frame)
    names = estimator.get_feature_names_out()
    is_integer = estimator._form() in INTEGER_FORMS
    meta = pd.DataFrame(columns=names, dtype=np.int64 if is_integer else np.float64)
    return _apply(estimator, "transform", frame, meta)


def predict(estimator: FairRepresentation, frame: Any) -> Any:
    """A Dask Series of each row's label, with the frame's index."""
    _check(estimator, frame)
    meta = pd.Series(_classes(estimator), name=estimator._target).iloc[:0]
    return _apply(estimator, "predict", frame, meta)


def predict_proba(estimator: FairRepresentation, frame: Any) -> Any:
    """A Dask DataFrame of each row's probabilities, with a column for each of `classes_`."""
    _check(estimator, frame)
    meta = pd.DataFrame(columns=[str(label) for label in _classes(estimator)], dtype=np.float64)
    return _apply(estimator, "predict_proba", frame, meta)


def audit(
    estimator: FairRepresentation,
    frame: Any,
    *,
    sensitive: Names = None,
    each: bool = False,
    sample_weight: str | None = None,
    fairness: str | None = None,
    confidence: float = 0.95,
    probes: bool = True,
    random_state: RandomState = 0,
    client: Client | None = None,
) -> Audit:
    """As `fairmetric.audit`, with the labels, groups and weights among the frame's columns.

    Accuracies, rates, gaps and the certificate are of all the rows. The AUC, the curves, leakage
    and consistency are of a sample, as a notice says.
    """
    _check(estimator, frame, sample_weight=sample_weight)
    check_is_fitted(estimator)
    seed = draw_seed(random_state)
    reading = estimator._reading(estimator._model).only(estimator.columns_)
    shards = Shards(_client(client), _with_weights(frame, sample_weight), Recipe(seed), reading)
    threads = count_threads(estimator.n_jobs)
    sample = shards.rows_for(estimator._inputs(shards.sample.frame).table(threads))
    options: dict[str, Any] = {"sensitive": as_list(sensitive), "weight": sample_weight}
    options.update(each=each, fairness=fairness, confidence=confidence, probes=probes, seed=seed)
    model = estimator._model_in_use()
    return announced(*_engine.audit_shards(model, sample, shards.ask, options, threads))


def _check(estimator: Any, frame: Any, **columns: Any) -> None:
    if not isinstance(estimator, FairRepresentation):
        raise TypeError(f"this takes a FairRepresentation, not {type(estimator).__name__}")
    if not isinstance(frame, dd.DataFrame):
        raise TypeError(
            f"this takes a Dask DataFrame, not {type(frame).__module__.partition('.')[0]}'s "
            f"{type(frame).__name__}; the estimator's own methods take rows in memory"
        )
    check_names(frame)
    for role, name in columns.items():
        if not isinstance(name, str | None):
            raise TypeError(f"{role} takes the name of a column, not {type(name).__name__}")
        if name is not None and name not in frame.columns:
            raise ValueError(
                f"{role}: no column is named `{name}`; there are {list(frame.columns)}"
            )


def _recipe(estimator: Any, frame: Any, weight: str | None) -> Recipe:
    roles = named_by(as_list(estimator.sensitive), frame.columns)
    missing = missing_marks(estimator.missing)
    seed, categorical = draw_seed(estimator.random_state), as_list(estimator.categorical)
    return Recipe(seed, roles, weight, missing, categorical, estimator.min_category_rows or 5)


def _client(client: Client | None) -> Client:
    try:
        return client or get_client()
    except ValueError:
        raise ValueError("this needs a cluster; start one with distributed.Client()") from None


def _with_weights(frame: Any, name: str | None) -> Any:
    return frame if name is None or frame[name].dtype != bool else frame.astype({name: float})


def _classes(estimator: FairRepresentation) -> Any:
    check_is_fitted(estimator)
    if estimator._target is None:
        raise ValueError("this model was fitted without a target, so it cannot predict")
    return estimator.classes_


def _apply(estimator: FairRepresentation, method: str, frame: Any, meta: Any) -> Any:
    estimator = copy.copy(estimator).set_params(n_jobs=1)
    estimator._is_on_part = True
    meta.index = frame._meta.index
    shared = delayed(estimator, traverse=False)
    return frame.map_partitions(_on_partition, shared, method, [meta], meta=meta)


def _on_partition(frame: Any, estimator: Any, method: str, metas: list[Any]) -> Any:
    (meta,) = metas
    if not len(frame):
        return meta
    values = getattr(estimator, method)(frame)
    if isinstance(meta, pd.Series):
        return pd.Series(values, frame.index, meta.dtype, meta.name)
    return pd.DataFrame(values, frame.index, meta.columns)
