"""Measures a fitted model."""

from typing import Any

from sklearn.base import is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fairmetric import _engine
from fairmetric._answers import read_triplets
from fairmetric._base import (
    Missing,
    Names,
    Path,
    RandomState,
    count_threads,
    draw_seed,
    engine_model,
    missing_marks,
)
from fairmetric._inputs import Inputs, as_list, one_column
from fairmetric._lfr import FairRepresentation
from fairmetric._measure import classifier_outputs
from fairmetric._metric import TripletMetric
from fairmetric._report import Audit, announced
from fairmetric._retrieval import RetrievalMetric


def audit(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    sensitive: Names = None,
    each: bool = False,
    sample_weight: Any = None,
    ids: Any = None,
    missing: Missing = None,
    literal: Names = None,
    fairness: str | None = None,
    threshold: float | None = None,
    triplets: Any = None,
    metric: TripletMetric | Path | None = None,
    confidence: float = 0.95,
    probes: bool = True,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Audit:
    """Measures a fitted model on rows. Only rows that it has never seen earn a certificate.

    Parameters
    ----------
    model : fitted FairRepresentation, TripletMetric, Pipeline, search or other classifier
        Of another classifier, the decisions are certified. Whether it has seen the rows can be told
        only if there is a FairRepresentation in it.
    X, y, sensitive_features
        The rows. A FairRepresentation looks for labels and groups that are left out among the
        columns of X, and takes `sensitive_features` for the groups of its fit.
    sensitive : str or list of str
        Other groups than those, such as "race" or "age>25", from columns of X or of
        `sensitive_features`.
    each : bool
        Compares the groups of each attribute by themselves, in place of their crossing. A model
        that was fitted so is audited so, unless `sensitive` names other groups.
    sample_weight
        How much each row counts. Unless the weights are equal, there is no certificate.
    ids
        Each row's person. Each counts once, by one of their rows drawn at random.
    missing, literal
        As for `FairRepresentation`. One of our own models brings its `missing` with it.
    fairness : "parity", "opportunity" or "odds"
        Among whom the certificate compares the groups; by default as in the model's fit.
    threshold : float
        The probability from which a decision is positive; by default the model's.
    triplets
        The comparisons to measure a TripletMetric on, as in its `fit`.
    metric : fitted TripletMetric or path
        Finds the neighbours for consistency under this metric.
    confidence : float
        Of the certificate, and of the decision gap's interval.
    probes : bool
        Whether to measure leakage, consistency and importances, which take most of the time.
    """
    if isinstance(model, RetrievalMetric):
        raise TypeError("a RetrievalMetric has its own audit(documents, queries, relevant)")
    model, X, given = _innermost(model, X)
    is_ours = isinstance(model, FairRepresentation | TripletMetric)
    if is_ours:
        check_is_fitted(model)
    elif not hasattr(model, "predict") or (
        hasattr(model, "__sklearn_tags__") and is_regressor(model)
    ):
        raise TypeError(
            "audit takes a FairRepresentation or a TripletMetric, or a fitted classifier, not "
            f"{type(model).__name__}; measure takes any model's outputs"
        )
    if is_ours and missing is not None:
        raise ValueError("missing is for other classifiers; this model keeps that of its fit")
    inputs: Inputs | None = None
    options: dict[str, Any] = {}
    if isinstance(model, TripletMetric):
        if any(given is not None for given in (y, sensitive_features, metric)):
            raise ValueError(
                "a metric is audited on triplets, without y, sensitive_features or metric"
            )
        others = (sample_weight, threshold, sensitive, ids, fairness)
        if each or any(given is not None for given in others):
            raise ValueError(
                "sensitive, each, ids, fairness, sample_weight and threshold are for a "
                "FairRepresentation"
            )
        inputs = None if X is None else model._inputs(X)
        options["triplets"] = read_triplets(triplets, inputs)
    elif X is None or triplets is not None:
        raise ValueError("a fair representation or a classifier is audited on X, not on triplets")
    else:
        if isinstance(model, FairRepresentation):
            inputs = model._inputs(X)
            inputs.borrow(given)
            options["sensitive"] = _put_roles(model, inputs, y, sensitive_features, sensitive)
        else:
            inputs, options = classifier_outputs(
                model, X, y, sensitive_features, sensitive, threshold
            )
        options["weight"] = None if sample_weight is None else inputs.put_weights(sample_weight)
        options["id"] = None if ids is None else inputs.add(one_column(ids, "ids", "an id"), "ids")
    options.update(
        metric=engine_model(metric, "metric"),
        each=each,
        fairness=fairness,
        confidence=confidence,
        probes=probes,
        seed=draw_seed(random_state),
    )
    if inputs is not None:
        compared = options["metric"].parts()["columns"] if options["metric"] else []
        inputs.reading = inputs.reading.also(compared).with_literal(as_list(literal))
    threads = count_threads(model.n_jobs if n_jobs is None and is_ours else n_jobs)
    if inputs is not None and not is_ours:
        options["missing"] = missing_marks(missing)
        return announced(*_engine.measure(inputs.table(threads), options, threads))
    audited = model._model_in_use()
    if threshold is not None:
        audited = audited.with_threshold(threshold)
    table = None if inputs is None else inputs.table(threads)
    return announced(*_engine.audit(audited, table, options, threads))


def _innermost(model: Any, X: Any) -> tuple[Any, Any, Any]:
    """Our own model if a search or a pipeline ends in one, its rows, and any earlier rows."""
    model = _unwrapped(model)
    last = _unwrapped(model[-1]) if isinstance(model, Pipeline) else None
    if isinstance(last, FairRepresentation | TripletMetric):
        return last, (model[:-1].transform(X) if len(model) > 1 else X), X
    return model, X, None


def _unwrapped(model: Any) -> Any:
    """Without the wrappers that change none of its outputs."""
    if isinstance(model, FrozenEstimator):
        return _unwrapped(model.estimator)
    return _unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def _put_roles(
    model: FairRepresentation, inputs: Inputs, y: Any, sensitive_features: Any, sensitive: Names
) -> list[str]:
    """Adds the labels and the groups, and returns the specs of any that are not the model's own."""
    specs: list[str] = []
    if as_list(sensitive):
        inputs.warn_if_named_differ(None, sensitive_features)
        specs = inputs.put_groups(sensitive_features, sensitive, model.columns_)[1]
    else:
        model._put_groups(inputs, sensitive_features)
    if y is not None:
        if model._target is None:
            raise ValueError("this model was fitted without y, so it has no labels to compare")
        model._put_role(inputs, model._target, one_column(y), "y")
    return specs
