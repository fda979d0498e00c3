"""Any model's outputs, against fairlearn and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import fairmetric
from fairmetric import FairRepresentation, MissedLimitError, ModelWarning

NUMBERS = ["skill", "years"]


def exactly(value):
    return pytest.approx(value, abs=1e-9, rel=0)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("columns", [["group"], ["group", "team"]])
@pytest.mark.filterwarnings("ignore::fairmetric.InputNotice", "ignore::fairmetric.ModelWarning")
def test_measure_agrees_with_fairlearn_and_scikit_learn(people, columns, is_weighted):
    y = (people.hired == "yes").astype(int)
    model = RandomForestClassifier(10, random_state=0).fit(people[NUMBERS][:100], y[:100])
    X, y, groups = people[NUMBERS][100:], y[100:], people[columns][100:]
    score, decision = model.predict_proba(X)[:, 1], model.predict(X)
    w = np.random.default_rng(0).uniform(0.1, 3, len(y)) if is_weighted else None
    report = fairmetric.measure(
        y, score=score, decision=decision, sensitive_features=groups, sample_weight=w
    )
    by_group = {"sensitive_features": groups, "sample_weight": w}
    means = fair.make_derived_metric(metric=fair.mean_prediction, transform="difference")
    expected = {
        "accuracy": metrics.accuracy_score(y, decision, sample_weight=w),
        "auc": metrics.roc_auc_score(y, score, sample_weight=w),
        "score_accuracy": 1 - metrics.mean_absolute_error(y, score, sample_weight=w),
        "decision_gap": fair.demographic_parity_difference(y, decision, **by_group),
        "disparate_impact": fair.demographic_parity_ratio(y, decision, **by_group),
        "equal_opportunity_gap": fair.equal_opportunity_difference(y, decision, **by_group),
        "equalized_odds_gap": fair.equalized_odds_difference(y, decision, **by_group),
        "discrimination": means(y, score, **by_group),
    }
    assert {key: report[key] for key in expected} == exactly(expected)
    rates = {
        "positive_rate": fair.selection_rate,
        "true_positive_rate": fair.true_positive_rate,
        "false_positive_rate": fair.false_positive_rate,
        "accuracy": metrics.accuracy_score,
    }
    frame = fair.MetricFrame(
        metrics=rates,
        y_true=y,
        y_pred=decision,
        sensitive_features=groups.agg(" & ".join, axis=1),
        sample_params={key: {"sample_weight": w} for key in rates},
    )
    for name, row in frame.by_group.iterrows():
        assert {key: report["groups"][name][key] for key in rates} == exactly(row.to_dict())
    assert (report["certificate"] is None) == is_weighted


def test_audit_takes_any_classifier(people):
    train, test = people[:300], people[300:]
    encode = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), ["team"]))
    for last in [LogisticRegression(), LinearSVC()]:
        model = make_pipeline(encode, last).fit(train, train.hired)
        report = fairmetric.audit(model, test, test.hired, sensitive="group")
        rates = pd.Series(model.predict(test) == "yes").groupby(test.group.to_numpy()).mean()
        assert report["decision_gap"] == exactly(rates.max() - rates.min())
        assert report["auc"] == exactly(
            metrics.roc_auc_score(test.hired, model.decision_function(test))
        )
        assert report["certificate"]["distance"] == exactly(report["decision_gap"])

    words = (people.hired + " " + people.team).tolist()
    texts = make_pipeline(CountVectorizer(), LogisticRegression()).fit(words, people.team)
    report = fairmetric.audit(texts, words, people.team, sensitive_features=people.group)
    assert report["accuracy"] == 1
    assert set(report["groups"]["a"]["class_rates"]) == {"red", "green", "blue"}
    with pytest.raises(TypeError, match="fitted classifier"):
        fairmetric.audit(LinearRegression().fit(train[NUMBERS], train.skill), test[NUMBERS])


def test_a_pipeline_knows_the_rows_that_its_representation_has_seen(people):
    X, y = people.drop(columns="hired"), people.hired
    fair_step = FairRepresentation(sensitive="group", mode="code", form="one-hot")
    for model in [
        make_pipeline(fair_step, LogisticRegression()),
        make_pipeline(make_pipeline(fair_step), LogisticRegression()),
        make_pipeline(make_column_transformer((fair_step, list(X))), LogisticRegression()),
        make_pipeline("passthrough", fair_step),
        GridSearchCV(fair_step, {"prototypes": [3]}, cv=2),
    ]:
        model.fit(X[:400], y[:400])
        report = fairmetric.audit(model, X[400:], y[400:], probes=False)
        assert report["accuracy"] == exactly(model.score(X[400:], y[400:]))
        assert report["certificate"] is not None
        with pytest.warns(ModelWarning, match="than chance explains took part"):
            assert fairmetric.audit(model, X[1:400], y[1:400], probes=False)["certificate"] is None


def test_copies_need_ids_and_requirements_raise(people):
    twice = pd.concat([people, people]).reset_index(names="who")
    arrays = {"score": twice.skill, "threshold": 0.5, "sensitive_features": twice.group}
    with pytest.warns(ModelWarning, match="name its people with ids"):
        copied = fairmetric.measure(twice.hired, **arrays)
    with pytest.raises(MissedLimitError, match="certificate.bound is null"):
        copied.require("certificate.bound<=1")
    with pytest.warns(fairmetric.InputNotice, match="600 people"):
        report = fairmetric.measure(twice.hired, ids=twice.who, **arrays)
    assert report.require("certificate.bound<=1", "rows<=600") is report
    with pytest.raises(ValueError, match="not a figure"):
        report.require("acuracy>=0")


def test_the_wrong_series_is_not_taken_without_a_word(people):
    people["other"] = people.group.sample(frac=1, random_state=0).to_numpy()
    people["promoted"] = people.hired.sample(frac=1, random_state=1).to_numpy()
    train, test = people[:300], people[300:]
    model = FairRepresentation(features=NUMBERS).fit(
        train, train.hired, sensitive_features=train.group
    )
    for arguments, doubt in [
        ({"sensitive_features": test.other}, "is the Series `other`, but is taken for `group`"),
        ({"y": test.promoted}, "is the Series `promoted`"),
        ({"sensitive_features": test.other.to_numpy()}, "differs from it"),
        ({"y": people.hired[1:301]}, "another index|differs from it"),
    ]:
        with pytest.warns(ModelWarning, match=doubt):
            fairmetric.audit(model, test, probes=False, **arguments)
    fairmetric.audit(
        model, test, test.hired, sensitive_features=test.group.to_numpy(), probes=False
    )
    other = fairmetric.audit(
        model, test[NUMBERS], test.hired, sensitive="team", sensitive_features=test.team
    )
    assert set(other["groups"]) == {"red", "green", "blue"}


def test_nor_is_it_for_another_classifier_or_other_groups(people):
    train, test = people[:300], people[300:].reset_index(drop=True)
    encode = make_column_transformer((StandardScaler(), NUMBERS))
    ours = FairRepresentation(sensitive="group").fit(train, train.hired)
    for model in [make_pipeline(encode, LogisticRegression()).fit(train, train.hired), ours]:
        for y, groups in [(test.hired, train.group), (train.hired, test.group)]:
            with pytest.warns(ModelWarning, match="differs from it"):
                fairmetric.audit(model, test, y, sensitive="group", sensitive_features=groups)
        # Groups made from a feature must not take its place.
        ages = {"sensitive": "years", "sensitive_features": test.years // 10, "probes": False}
        report = fairmetric.audit(model, test, test.hired, **ages)
        assert report["accuracy"] == exactly(model.score(test, test.hired))
        assert len(report["groups"]) == 4


def test_a_one_hot_code_keeps_what_its_number_loses(people):
    X, y = people.drop(columns="hired"), people.hired
    model = FairRepresentation(sensitive="group", mode="code", form="one-hot").fit(X, y)
    hot = model.set_output(transform="pandas").transform(X)
    assert list(hot.columns) == ["code0", "code1", "code2", "code3"]
    assert (hot.to_numpy() == np.eye(4)[model.set_params(form="code").transform(X).code]).all()
    later = LogisticRegression(C=1e4).fit(hot, y).predict_proba(hot)[:, 1]
    assert (
        metrics.roc_auc_score(y, later)
        >= metrics.roc_auc_score(y, model.predict_proba(X)[:, 1]) - 1e-9
    )


def test_reasons_and_drift(people):
    X, y = people.drop(columns="hired"), people.hired
    model = FairRepresentation(sensitive="team").fit(X, y)
    reasons = model.reasons(X, 2)
    assert reasons.shape == (600, 2)
    assert (reasons[model.predict(X) == "no", 0] == "skill").mean() >= 0.9
    with pytest.warns(ModelWarning, match="`years` is far from the training table"):
        model.predict(X.assign(years=X.years * 12))
