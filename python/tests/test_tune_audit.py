"""Choosing a model, and measuring it."""

import html
import pickle
import re

import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import fairmetric
from fairmetric import FairRepresentation, ModelWarning, NoCandidateError


def test_the_audit_agrees_with_pandas_and_scikit_learn(people):
    X, y, groups = people[["skill", "years"]].to_numpy(), people.hired, people.group
    model = FairRepresentation().fit(X[:400], y[:400], sensitive_features=groups[:400])
    X, y, groups = X[400:], y[400:].to_numpy(), groups[400:].to_numpy()
    report = fairmetric.audit(model, X, y, sensitive_features=groups, confidence=0.9)
    rates = pd.Series(model.predict(X) == "yes").groupby(groups).mean()
    assert report["accuracy"] == pytest.approx(model.score(X, y))
    assert report["auc"] == pytest.approx(roc_auc_score(y, model.predict_proba(X)[:, 1]))
    assert report["decision_gap"] == pytest.approx(rates.max() - rates.min())
    assert report["certificate"]["confidence"] == 0.9
    assert pickle.loads(pickle.dumps(report)) == report


def test_training_rows_earn_no_certificate(people):
    model = FairRepresentation(sensitive="group").fit(people, people.hired)
    with pytest.warns(ModelWarning, match="no certificate"):
        report = fairmetric.audit(model, people[::-1], probes=False)
    assert (report["certificate"], report["leakage"]) == (None, {})


def test_a_notebook_shows_the_page_in_a_frame(people):
    people["group"] = people.group.replace("a", '"><script>')
    model = FairRepresentation(sensitive="group").fit(people[:400], people.hired[:400])
    report = fairmetric.audit(model, people[400:])
    frame = re.fullmatch(r'<iframe [^<>]* srcdoc="([^"<>]*)"></iframe>', report._repr_html_())
    assert html.unescape(frame[1]) == report.html()
    assert "<script>" not in report.html()
    assert repr(report).startswith("Audit(rows=200, accuracy=0.")


def test_the_default_grid_meets_a_target_with_a_model_that_refits_to_itself(people):
    with pytest.warns(fairmetric.ModelWarning, match="too few to vouch for a gap"):
        tuned = fairmetric.tune(people, people.hired, sensitive="group", max_gap=0.05, mode="soft")
    rates = pd.Series(tuned.model.predict(people) == "yes").groupby(people.group).mean()
    assert rates.max() - rates.min() <= 0.05
    assert len(tuned.candidates) == 16
    assert tuned.candidates[tuned.selected]["params"] == tuned.model.params_
    again = clone(tuned.model).fit(people, people.hired)
    assert (again.prototypes_ == tuned.model.prototypes_).all()


def test_the_frontier_keeps_its_model_within_the_limit_and_places_a_score(people):
    roles = {"sensitive": "group", "score_column": "skill", "features": "years", "use_group": True}
    with pytest.warns(fairmetric.ModelWarning, match="too few to vouch for a gap"):
        tuned = fairmetric.tune(people, people.hired, max_gap=0.05, **roles)
    rates = pd.Series(tuned.model.predict(people) == "yes").groupby(people.group).mean()
    assert rates.max() - rates.min() <= 0.05 < tuned.score["gap"]
    assert clone(tuned.model).fit(people, people.hired).params_["guide"] == "trees"
    reasons = dict(tuned.model.reasons(people[:1], 3, values=True)[0])
    assert (reasons["group"], float(reasons["skill"])) == (people.group[0], people.skill[0])


def test_a_missed_target_raises_with_the_candidates(people):
    unfair = {"parity_weight": 0, "decision_weight": 0, "prototypes": [2, 3]}
    with pytest.raises(NoCandidateError, match="no candidate meets max_gap=0.01") as caught:
        fairmetric.tune(people, people.hired, sensitive="group", max_gap=0.01, **unfair)
    error = pickle.loads(pickle.dumps(caught.value))
    assert len(error.candidates) == 2
    assert error.candidates[error.closest]["train_gap"] > 0.01
