"""Measures any model by its outputs."""

import inspect
import json
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from fairmetric import _engine
from fairmetric._base import Names, RandomState, count_threads, draw_seed
from fairmetric._column import spell
from fairmetric._inputs import Inputs, as_list, one_column, some_columns
from fairmetric._lfr import FairRepresentation
from fairmetric._messages import announce
from fairmetric._report import Audit

# Wider rows are not searched for copies, which the scores then have to show.
_MOST_COLUMNS = 1000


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
    positive: object = None,
    multiclass: bool = False,
    threshold: float | None = None,
    sample_weight: Any = None,
    ids: Any = None,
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
    released : columns that are released together, and probed for the group
    features : the columns by which rows are alike, for the consistency of the scores
    sensitive : str or list of str
        Rules for named columns of `sensitive_features`, such as "age>25".
    positive : label
        The positive label: by default 1, true or yes, else the later of two.
    multiclass : bool
        Keeps every label as a class of its own.
    threshold : float
        Without `decision`, the score from which one is positive; 0.5 for probabilities.
    sample_weight, ids, fairness, confidence, probes : as in `audit`
    """
    inputs = Inputs.like(some_columns(sensitive_features)[0])
    outputs = {"score": score, "decision": decision, "code": code}
    options = put_outputs(inputs, y, outputs, sensitive_features, sensitive)
    for role, columns in [("released", released), ("features", features)]:
        sources = [] if columns is None else some_columns(columns, role)
        options[role] = [inputs.add(source, role) for source in sources]
    options.update(
        positive=None if positive is None else spell(positive),
        multiclass=multiclass,
        threshold=threshold,
        weight=None if sample_weight is None else inputs.put_weights(sample_weight),
        id=None if ids is None else inputs.add(one_column(ids, "ids", "an id"), "ids"),
        fairness=fairness,
        confidence=confidence,
        probes=probes,
        seed=draw_seed(random_state),
    )
    return measured(inputs, options, count_threads(n_jobs))


def measured(inputs: Inputs, options: dict[str, Any], threads: int) -> Audit:
    text, page = _engine.measure(inputs.table(threads), options, threads)
    figures = json.loads(text)
    announce(figures)
    return Audit(figures, page)


def put_outputs(
    inputs: Inputs, y: Any, outputs: dict[str, Any], sensitive_features: Any, sensitive: Names
) -> dict[str, Any]:
    """Adds the groups, the labels and the outputs, and returns the options that name them."""
    options: dict[str, Any] = {"sensitive": inputs.put_groups(sensitive_features, sensitive)[1]}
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
    score = None
    if len(classes) == 2 and hasattr(model, "predict_proba"):
        score = np.asarray(call("predict_proba"))[:, 1]
    elif len(classes) == 2 and hasattr(model, "decision_function"):
        score = call("decision_function")
    if threshold is not None and score is None:
        raise ValueError("threshold needs a classifier that scores one of two labels")
    inner, rows = inner_representation(model, X)
    inputs = _readable(X, decision) if inner is None else inner._inputs(rows)
    if inner is not None:
        if sensitive_features is None and not as_list(sensitive):
            sensitive = inner._model.parts()["sensitive"]
        inputs.borrow(X)
    outputs = {"score": score, "decision": decision if threshold is None else None}
    options = put_outputs(inputs, y, outputs, sensitive_features, sensitive)
    options.update(
        positive=spell(classes[1]) if len(classes) == 2 else None,
        multiclass=len(classes) > 2,
        threshold=threshold,
        built_on=None if inner is None else inner._model,
    )
    return inputs, options


def inner_representation(model: Any, X: Any) -> tuple[FairRepresentation | None, Any]:
    """The first step of a pipeline that is a fair representation, and the rows that reach it."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else []
    for place, step in enumerate(steps):
        if isinstance(step, FairRepresentation):
            return step, (model[:place].transform(X) if place else X)
    return None, X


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
    return Inputs.like(decision)
