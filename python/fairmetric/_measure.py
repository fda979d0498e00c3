"""Measures any model by its outputs."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from fairmetric import _engine
from fairmetric._base import Missing, Names, RandomState, count_threads, draw_seed, missing_marks
from fairmetric._column import spell
from fairmetric._inputs import Inputs, as_list, one_column, some_columns
from fairmetric._lfr import FairRepresentation
from fairmetric._report import Audit, announced

# Wider rows are not searched for duplicates, which the scores then have to show.
_MOST_COLUMNS = 1000
# Where scikit-learn's wrappers keep their estimators. The last is a template unless it is alone.
_WRAPPED = ("best_estimator_", "calibrated_classifiers_", "estimators_", "estimator_", "estimator")


def measure(
    y: Any = None,
    *,
    sensitive_features: Any,
    score: Any = None,
    decision: Any = None,
    code: Any = None,
    released: Any = None,
    features: Any = None,
    sensitive: Names = None,
    each: bool = False,
    positive: object = None,
    multiclass: bool = False,
    threshold: float | None = None,
    sample_weight: Any = None,
    ids: Any = None,
    missing: Missing = None,
    literal: Names = None,
    fairness: str | None = None,
    confidence: float = 0.95,
    probes: bool = True,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Audit:
    """The audit of any model, from its outputs on rows that it has never seen.

    Parameters
    ----------
    y : the true label of each row, if it is known
    sensitive_features : a group for each row, or several columns that are crossed
    score : a number for each row that is higher for the positive label
    decision : a label of `y` for each row, or 0 and 1; by default from `score` and `threshold`
    code : a category for each row, which is certified. Without one, the decisions are.
    released : columns that are released together, which are recounted and probed for the group
    features : the columns by which rows are alike, for the consistency of the scores
    sensitive : str or list of str
        Rules for named columns of `sensitive_features`, such as "age>25".
    positive : label
        The positive label: by default 1, true or yes, else the later of two.
    multiclass : bool
        Keeps every label as a class of its own.
    threshold : float
        Without `decision`, the score from which one is positive; 0.5 for probabilities.
    missing : as for `FairRepresentation`
    each, sample_weight, ids, literal, fairness, confidence, probes : as in `audit`
    """
    inputs = Inputs.like(some_columns(sensitive_features)[0], "sensitive_features")
    outputs = {"score": score, "decision": decision, "code": code}
    options = _put_outputs(inputs, y, outputs, inputs.put_groups(sensitive_features, sensitive)[1])
    for role, columns in [("released", released), ("features", features)]:
        sources = [] if columns is None else some_columns(columns, role)
        options[role] = [inputs.add(source, role) for source in sources]
    options.update(
        positive=None if positive is None else spell(positive),
        missing=missing_marks(missing),
        multiclass=multiclass,
        threshold=threshold,
        weight=None if sample_weight is None else inputs.put_weights(sample_weight),
        id=None if ids is None else inputs.add(one_column(ids, "ids", "an id"), "ids"),
        each=each,
        fairness=fairness,
        confidence=confidence,
        probes=probes,
        seed=draw_seed(random_state),
    )
    inputs.reading = inputs.reading.with_literal(as_list(literal))
    threads = count_threads(n_jobs)
    return announced(*_engine.measure(inputs.table(threads), options, threads))


def _put_outputs(
    inputs: Inputs, y: Any, outputs: dict[str, Any], specs: list[str]
) -> dict[str, Any]:
    """Adds the labels and the outputs, and returns the options that name them and the groups."""
    options: dict[str, Any] = {"sensitive": specs}
    if y is not None:
        options["target"] = inputs.add(one_column(y), "y")
    for role, values in outputs.items():
        if values is not None:
            options[role] = inputs.add(one_column(values, role, f"a {role}"), role)
    return options


def classifier_outputs(
    model: Any, X: Any, y: Any, sensitive_features: Any, sensitive: Names, threshold: float | None
) -> tuple[Inputs, dict[str, Any]]:
    """Applies a classifier, and returns the table and the options that measure it."""

    def call(method: str) -> Any:
        function = getattr(model, method)
        reads_groups = "sensitive_features" in inspect.signature(function).parameters
        return function(X, **({"sensitive_features": sensitive_features} if reads_groups else {}))

    decision = one_column(call("predict"), "predict", "a label")
    classes = list(getattr(model, "classes_", []))
    with warnings.catch_warnings():
        # The model has just said all that there is to say of these rows.
        warnings.simplefilter("ignore")
        score = _scores(model, call) if len(classes) == 2 else None
        inner, rows = _inner_representation(model, X) or (None, X)
    if threshold is not None and score is None:
        raise ValueError("threshold needs a classifier that scores one of two labels")
    inputs = _readable(X, decision) if inner is None else inner._inputs(rows)
    if inner is not None:
        groups = [] if sensitive_features is None else some_columns(sensitive_features)
        names = {getattr(source, "name", None) for source in groups}
        if not as_list(sensitive) and names in (set(), set(inner._sensitive_columns)):
            sensitive = inner._model.parts()["sensitive"]
        inputs.borrow(X)
    inputs.warn_if_named_differ(y, sensitive_features)
    outputs = {"score": score, "decision": decision if threshold is None else None}
    specs = inputs.put_groups(sensitive_features, sensitive, getattr(inner, "columns_", ()))[1]
    options = _put_outputs(inputs, y, outputs, specs)
    has_positive = len(classes) == 2 and (y is not None or threshold is None)
    options.update(
        positive=spell(classes[1]) if has_positive else None,
        multiclass=len(classes) > 2,
        threshold=threshold,
        built_on=None if inner is None else inner._model,
    )
    return inputs, options


def _scores(model: Any, call: Callable[[str], Any]) -> Any:
    if hasattr(model, "predict_proba"):
        return np.asarray(call("predict_proba"))[:, 1]
    return call("decision_function") if hasattr(model, "decision_function") else None


def _inner_representation(model: Any, X: Any) -> tuple[FairRepresentation, Any] | None:
    """The first fair representation within a model, and the rows that reach it."""
    if isinstance(model, FairRepresentation):
        return (model, X) if model.__sklearn_is_fitted__() else None
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if found := _inner_representation(step, X):
                return found
            X = step.transform(X) if hasattr(step, "transform") else X
        return _inner_representation(model[-1], X)
    if isinstance(model, ColumnTransformer):
        parts = [(part, _safe_indexing(X, used, axis=1)) for _, part, used in model.transformers_]
    elif isinstance(model, FeatureUnion):
        parts = [(part, X) for _, part in model.transformer_list]
    else:
        parts = [(part, X) for part in _wrapped(model)]
    return next(filter(None, (_inner_representation(*part) for part in parts)), None)


def _wrapped(model: Any) -> list[Any]:
    """The fitted estimators to which a wrapper or an ensemble hands its rows."""
    own = getattr(model, "__dict__", {})
    for name in _WRAPPED:
        if name in own:
            return list(own[name]) if isinstance(own[name], list) else [own[name]]
    return []


def _readable(X: Any, decision: Any) -> Inputs:
    """X if it is a table, which tells copied rows from like ones. It may be anything."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    try:
        if len(shape) == 2 and shape[1] <= _MOST_COLUMNS:
            inputs = Inputs(X)
            for index in range(inputs.width):
                inputs.column(index)
            return inputs
    except (TypeError, ValueError):
        pass
    return Inputs.like(decision, "X")
