"""Inputs that can be read, but that would mislead without care or a word about them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import fairmetric
from fairmetric import FairRepresentation, ModelWarning, TripletMetric


def fitted(people, **params):
    model = FairRepresentation(sensitive="group", **params)
    return model.fit(people.drop(columns="hired"), people["hired"])


def test_a_series_in_another_order_than_the_rows_is_refused(people):
    model, people = fitted(people[:300]), people[300:]
    shuffled = people.sort_values("skill")
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        model.score(shuffled, people["hired"])
    with pytest.raises(ValueError, match="sensitive_features has the index of X in another"):
        fairmetric.audit(model, shuffled, sensitive_features=people["group"], probes=False)


@pytest.mark.filterwarnings("ignore:no guided code")
def test_an_unnamed_copy_of_the_groups_earns_a_warning(people):
    X, y = pd.get_dummies(people.drop(columns="hired"), dtype=float), people["hired"]
    with pytest.warns(ModelWarning, match="`group_a`, among others, only repeats the groups"):
        model = FairRepresentation().fit(X, y, sensitive_features=people["group"].to_numpy())
    assert model.score(X, y) > 0.75


def test_score_reads_labels_as_the_fit_does(people):
    model, y = fitted(people), people["hired"]
    right = model.predict(people) == y
    assert model.score(people, y.str.upper() + ".") == right.mean()
    assert model.score(people, y.mask(y.index < 100)) == right[100:].mean()
    with pytest.raises(ValueError, match="neither of the training labels"):
        model.score(people, y.replace("yes", "ja"))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_triplets_gives_roles_by_name(wine, frame):
    X, rows = wine[0], np.arange(40)
    ordered = np.column_stack([rows, rows + 1, rows + 135])
    named = frame({"anchor": rows, "far": rows + 135, "near": rows + 1})
    for table in (X, None):
        expected = TripletMetric(cost=1).fit(table, triplets=ordered)
        got = TripletMetric(cost=1).fit(table, triplets=named)
        np.testing.assert_array_equal(got.components_, expected.components_)
        assert expected.score(table, triplets=named) == expected.score(table, triplets=ordered)
    numbered = TripletMetric(cost=1).fit(X, triplets=pd.DataFrame(ordered))
    assert numbered.score(X, triplets=ordered) > 0.9


def test_a_loaded_model_refits_with_its_encoding(people, wine, tmp_path):
    path, encoding = tmp_path / "model.json", {"scale": "none", "bins": 3}
    model = fitted(people, mode="soft", ignore="team", categorical="years", **encoding)
    model.save(path)
    again = clone(fairmetric.load(path)).fit(people.drop(columns="hired"), people["hired"])
    np.testing.assert_array_equal(again.prototypes_, model.prototypes_)

    metric = TripletMetric(ignore="proline", cost=0.01, **encoding).fit(*wine)
    metric.save(path)
    np.testing.assert_array_equal(
        clone(fairmetric.load(path)).fit(*wine).components_, metric.components_
    )


@pytest.mark.filterwarnings("ignore::fairmetric.InputNotice")
def test_a_time_is_the_same_category_in_any_batch_and_library(people):
    times = np.array(["2020-01-01T00", "2020-01-01T12"], "datetime64[us]")
    columns = {"skill": people["skill"].to_numpy(), "time": times[people["years"] % 2]}
    X = pd.DataFrame(columns)
    model = FairRepresentation().fit(X, people["hired"], sensitive_features=people["group"])
    whole, midnight = model.predict_proba(X), columns["time"] == times[0]
    with pytest.warns(ModelWarning, match="`time` is far"):
        np.testing.assert_array_equal(model.predict_proba(X[midnight]), whole[midnight])
    np.testing.assert_array_equal(model.predict_proba(pl.DataFrame(columns)), whole)


def test_mistakes_are_named_before_any_work(people, tmp_path):
    with pytest.raises(ValueError, match="form must be one of"):
        fitted(people, form="codes")
    with pytest.raises(TypeError, match="a model and then a path"):
        fairmetric.save(tmp_path / "model.json", FairRepresentation())
