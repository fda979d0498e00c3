"""The estimators in scikit-learn's own checks and tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks

from fairmetric import FairRepresentation, ModelWarning, TripletMetric

quietly = pytest.mark.filterwarnings(
    "ignore::fairmetric.ModelWarning", "ignore::fairmetric.InputNotice"
)


@quietly
@estimator_checks.parametrize_with_checks(
    [
        FairRepresentation(sensitive=()),
        FairRepresentation(sensitive=(), mode="code", multiclass=True),
        TripletMetric(),
        TripletMetric(kind="low-rank", cost=0.01),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@quietly
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize("estimator", [FairRepresentation(sensitive=()), TripletMetric()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_checks_of_output_names(estimator, check):
    check(type(estimator).__name__, estimator)


def encoded(*steps):
    one_hot = make_column_transformer((OneHotEncoder(), ["team"]), remainder="passthrough")
    return Pipeline([("encode", one_hot), *steps])


def test_a_pipeline_passes_groups_by_step_name(people):
    X = people[["skill", "years", "team"]]
    pipeline = encoded(("fair", FairRepresentation(max_gap=0.2)), ("last", LogisticRegression()))
    pipeline.fit(X, people.hired, fair__sensitive_features=people.group)
    assert pipeline["fair"].report_["groups"] == people.group.value_counts().to_dict()
    assert pipeline.score(X, people.hired) > 0.7


@pytest.mark.parametrize("alphas", ["shared", "per-group"])
@pytest.mark.parametrize("last", [[], [("last", LogisticRegression())]])
def test_a_search_routes_each_folds_groups(people, alphas, last):
    X, y, groups = people[["skill", "years", "team"]], people.hired, people.group
    pipeline = encoded(("fair", FairRepresentation(alphas=alphas, form="memberships")), *last)
    with sklearn.config_context(enable_metadata_routing=True):
        grid = {"fair__prototypes": [3, 5]}
        search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
        search.fit(X, y, sensitive_features=groups)
        folds = cross_validate(
            pipeline,
            X,
            y,
            cv=KFold(2),
            params={"sensitive_features": groups},
            return_estimator=True,
        )
    assert search.best_score_ > 0.7
    assert search.best_estimator_["fair"].groups_ == ["a", "b"]
    first = folds["estimator"][0]["fair"]
    assert first.report_["groups"] == groups[300:].value_counts().to_dict()


def test_a_search_works_without_routing(people):
    X, y, grid = people.drop(columns="hired"), people.hired, {"prototypes": [3, 5]}
    by_data = GridSearchCV(FairRepresentation(mode="soft"), grid, cv=2, error_score="raise")
    by_name = clone(by_data).set_params(estimator__sensitive="group")
    by_data.fit(X, y, sensitive_features=X.group)
    assert by_data.best_score_ == by_name.fit(X, y).best_score_ > 0.7


def test_a_metric_helps_nearest_neighbours(wine):
    X, y = wine
    noisy = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 30))])
    plain = make_pipeline(sklearn.preprocessing.StandardScaler(), KNeighborsClassifier(1))
    learned = make_pipeline(TripletMetric(), KNeighborsClassifier(1))
    assert cross_val_score(learned, noisy, y).mean() > cross_val_score(plain, noisy, y).mean()


def test_a_fit_without_groups_must_say_that_it_has_none(people):
    with pytest.raises(ValueError, match=r"sensitive=\(\)"):
        FairRepresentation().fit(people[["skill"]], people.hired)
    model = FairRepresentation(sensitive=()).fit(people[["skill"]], people.hired)
    assert model.params_["parity_weight"] == model.params_["decision_weight"] == 0


def test_a_warning_points_to_the_callers_line(people):
    with pytest.warns(ModelWarning, match="too few to vouch") as caught:
        FairRepresentation(sensitive="group").fit(people, people.hired)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("library", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output_names_each_form(people, library, frame):
    model = FairRepresentation(mode="soft", prototypes=3, form="memberships").set_output(
        transform=library
    )
    memberships = model.fit_transform(people, people.hired, sensitive_features=people.group)
    assert isinstance(memberships, frame)
    assert list(memberships.columns) == ["m0", "m1", "m2"]
    codes = model.set_params(form="code").transform(people)["code"].to_numpy()
    assert codes.dtype == np.int64
    assert (codes == memberships.to_numpy().argmax(axis=1)).all()
    rebuilt = model.set_params(form="reconstruction").transform(people)
    assert list(rebuilt.columns) == ["skill", "years", "team=blue", "team=green", "team=red"]


def test_a_clone_and_a_pickle_keep_the_metric_that_a_model_builds_on(people):
    metric = TripletMetric(ignore="group", cost=0.01).fit(people, people.hired)
    model = FairRepresentation(sensitive="group", mode="soft", metric=metric).fit(
        people, people.hired
    )
    expected = model.predict_proba(people)
    assert (clone(model).fit(people, people.hired).predict_proba(people) == expected).all()
    assert (pickle.loads(pickle.dumps(model)).predict_proba(people) == expected).all()


def test_a_refit_forgets_the_earlier_fit(people):
    model = FairRepresentation().fit(people, people.hired, sensitive_features=people.group)
    model.fit(people[["skill", "years"]].to_numpy(), sensitive_features=people.group)
    assert not hasattr(model, "classes_")
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(ValueError, match="fitted without y, so it cannot predict"):
        model.predict(np.zeros((1, 2)))
