"""Measures a fitted model, and shows the report."""

import html
import json
from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.utils.validation import check_is_fitted

from fairmetric import _engine
from fairmetric._base import Path, RandomState, count_threads, draw_seed, engine_model
from fairmetric._inputs import Inputs, one_column, read_triplets
from fairmetric._lfr import FairRepresentation
from fairmetric._messages import announce
from fairmetric._metric import TripletMetric


class Audit(Mapping[str, Any]):
    """The figures of `fairmetric audit --json`, by key. A notebook shows the report's page."""

    def __init__(self, figures: dict[str, Any], page: str) -> None:
        self._figures, self._page = figures, page

    def __getitem__(self, key: str) -> Any:
        return self._figures[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def __repr__(self) -> str:
        shown = (f"{key}={value:.6g}" for key, value in self.items() if type(value) in (int, float))
        return f"Audit({', '.join(shown)})"

    def html(self) -> str:
        """The report as one self-contained web page, with no script and no request."""
        return self._page

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and the notebook's cannot disturb each other.
        return (
            '<iframe title="fairmetric audit" sandbox style="width:100%;height:48em;border:0" '
            f'srcdoc="{html.escape(self._page)}"></iframe>'
        )


def audit(
    model: FairRepresentation | TripletMetric,
    X: Any = None,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    sample_weight: Any = None,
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
    model : fitted FairRepresentation or TripletMetric
    X, y, sensitive_features
        The rows. Labels and groups that are left out are looked for among the columns of X.
    sample_weight
        How much each row counts. Unless the weights are equal, there is no certificate.
    threshold : float
        The probability from which a decision is positive; by default the model's.
    triplets
        The comparisons to measure a TripletMetric on, as in its `fit`.
    metric : fitted TripletMetric or path
        Finds the neighbours for consistency under this metric.
    confidence : float
        Of the certificate, and of the decision gap's interval.
    probes : bool
        Whether to measure leakage and consistency, which take most of the time.
    """
    if not isinstance(model, FairRepresentation | TripletMetric):
        raise TypeError(
            f"audit takes a FairRepresentation or a TripletMetric, not {type(model).__name__}"
        )
    check_is_fitted(model)
    inputs = None if X is None else model._inputs(X)
    weight = None
    if isinstance(model, FairRepresentation):
        if inputs is None or triplets is not None:
            raise ValueError("a fair representation is audited on X, not on triplets")
        _put_roles(model, inputs, y, sensitive_features)
        weight = None if sample_weight is None else inputs.put_weights(sample_weight)
    elif any(given is not None for given in (y, sensitive_features, metric)):
        raise ValueError("a metric is audited on triplets, without y, sensitive_features or metric")
    elif sample_weight is not None or threshold is not None:
        raise ValueError("sample_weight and threshold are for a FairRepresentation")
    threads = count_threads(model.n_jobs if n_jobs is None else n_jobs)
    options = {
        "triplets": read_triplets(triplets, inputs),
        "metric": engine_model(metric, "metric"),
        "confidence": confidence,
        "probes": probes,
        "weight": weight,
        "seed": draw_seed(random_state),
    }
    table = None if inputs is None else inputs.table(threads)
    audited = model._model_in_use()
    if threshold is not None:
        audited = audited.with_threshold(threshold)
    text, page = _engine.audit(audited, table, options, threads)
    figures = json.loads(text)
    announce(figures)
    return Audit(figures, page)


def _put_roles(model: FairRepresentation, inputs: Inputs, y: Any, sensitive_features: Any) -> None:
    model._put_groups(inputs, sensitive_features)
    if y is not None:
        if model._target is None:
            raise ValueError("this model was fitted without y, so it has no labels to compare")
        inputs.put(model._target, one_column(y), "y")
