"""Model files, in the format of the `fairmetric` program."""

import json
from typing import Any

from fairmetric import _engine
from fairmetric._base import Estimator, Path
from fairmetric._lfr import FairRepresentation
from fairmetric._metric import TripletMetric
from fairmetric._retrieval import RetrievalMetric


def save(model: Estimator, path: Path) -> None:
    """Writes a model file atomically: whatever happens, `path` holds the old file or the new."""
    if not isinstance(model, Estimator):
        raise TypeError(f"save takes a model and then a path, not {type(model).__name__} first")
    model.save(path)


def load(path: Path) -> FairRepresentation | TripletMetric | RetrievalMetric:
    """Opens a model file as a fitted estimator, whose parameters are the file's settings."""
    model = _engine.Model.load(path)
    if (kind := model.parts()["kind"]) == "retrieval":
        return _as_retrieval(model)
    return _as_lfr(model) if kind == "lfr" else _as_metric(model)


def _as_retrieval(model: _engine.Model) -> RetrievalMetric:
    estimator = RetrievalMetric()
    estimator._adopt_retrieval(model)
    # The model itself remembers how rows were named, for the tables that have those columns.
    rank, estimator.side = estimator.params_["rank"], estimator.params_["side"]
    estimator.rank = rank if rank < len(estimator.columns_) else None
    return estimator


def _encoding(parts: dict[str, Any]) -> dict[str, Any]:
    """The parameters with which another fit reads the same columns in the same way."""
    return {
        "features": parts["columns"] or None,
        "categorical": parts["text_columns"] or None,
        "missing": parts["missing"] or None,
        "scale": None if parts["scale"] == "standard" else parts["scale"],
    }


def _as_metric(model: _engine.Model) -> TripletMetric:
    parts = model.parts()
    estimator = TripletMetric(**_encoding(parts), bins=parts["bins"] or None)
    estimator._adopt_metric(model)
    estimator.set_params(**estimator.params_)
    if estimator.prior == "identity":
        estimator.scale = parts["scale"]
    if estimator.kind == "low-rank":
        estimator.rank = len(estimator.components_)
    return estimator


def _as_lfr(model: _engine.Model) -> FairRepresentation:
    parts = model.parts()
    settings: dict[str, Any] = json.loads(parts["settings"])
    settings["random_state"] = settings.pop("seed")
    # A term that the fit lacked has weight 0 in the file, which is not a choice to carry on.
    lacked = set(parts["idle_weights"])
    if parts["target"] is None or settings["multiclass"] or settings["positive_rate"]:
        lacked.add("threshold")
    if settings.pop("auto_prototypes"):
        lacked.add("prototypes")
    settings["each"] = settings["each"] or None
    if parts["metric"] is None:
        settings.update(_encoding(parts))
    estimator = FairRepresentation(
        sensitive=parts["sensitive"] or (),
        score_column=parts["score"],
        metric=parts["metric"] and _as_metric(parts["metric"]),
        **{name: value for name, value in settings.items() if name not in lacked},
    )
    estimator._adopt_lfr(model)
    estimator.positive = getattr(estimator, "positive_", None)
    return estimator
