"""A metric's answers, settings and uses, against NumPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from test_metric import judged

import fairmetric
from fairmetric import TripletMetric

X = np.random.default_rng(0).normal(size=(80, 4))
HIDDEN = X * [3, 1, 0, 0]


def apart(points, a, b):
    return np.linalg.norm(points[a] - points[b], axis=1)


def test_neighbours_are_those_of_a_brute_force_search(wine):
    rows, y = wine
    model = TripletMetric(rank=3).fit(rows, y)
    search = NearestNeighbors(n_neighbors=7, algorithm="brute").fit(model.transform(rows))
    for queries in (None, rows[::9] * 1.01):
        distances, found = model.neighbours(rows, queries, n_neighbors=7)
        expected = search.kneighbors(None if queries is None else model.transform(queries))
        np.testing.assert_allclose(distances, expected[0], rtol=1e-5)
        np.testing.assert_array_equal(found, expected[1])


def test_the_test_rows_are_scored_as_scikit_learn_scores_them(wine):
    rows, test, y, test_y = train_test_split(*wine, random_state=0)
    model = TripletMetric(auto=True).fit(rows, y, test=(test, test_y))

    def accuracy(place):
        return KNeighborsClassifier(1).fit(place(rows), y).score(place(test), test_y)

    report = model.report_
    assert report["knn_accuracy"] == accuracy(model.transform)
    assert report["euclidean_knn_accuracy"] == accuracy(lambda x: (x - rows.mean()) / rows.std())
    assert report["unscaled_knn_accuracy"] == accuracy(np.array)
    (chosen,) = (trial for trial in report["trials"] if trial["chosen"])
    assert all(chosen[name] == model.params_[name] for name in ("kind", "cost", "loss", "prior"))


def test_weights_choices_and_rankings_give_the_model_of_their_triplets():
    triplets, counts = judged(HIDDEN, 200, 1), np.arange(200) % 3

    def weights(answers, given=None, **settings):
        model = TripletMetric(cost=0.1, tol=1e-6, **settings)
        return model.fit(X, triplets=answers, weights=given).feature_weights_

    repeated = pytest.approx(weights(triplets.repeat(counts, 0)), abs=1e-2)
    assert weights(triplets, counts) == repeated
    assert weights(pd.DataFrame(triplets, columns=list("ijk")).assign(n=counts), "n") == repeated
    choices = pd.DataFrame(triplets[:, [0, 2, 1]], columns=["ref", "left", "right"])
    plain = pytest.approx(weights(triplets), abs=1e-6)
    assert weights(choices.assign(chosen="right"), triplet_format="choice") == plain
    assert weights(triplets, triplet_format="ranking") == plain


def test_pairs_and_quadruplets_find_a_hidden_metric_and_keep_their_probabilities(tmp_path):
    items = np.random.default_rng(1).random((1000, 80)).argsort(1)[:, :4]
    near, far = apart(HIDDEN, *items.T[:2]), apart(HIDDEN, *items.T[2:])
    pairs = np.column_stack([items[:, :2], np.where(near < 3, 1, -1)])
    quadruplets = np.where((near < far)[:, None], items, items[:, ::-1])

    model = TripletMetric(loss="logistic", scale="none").fit(X, pairs=pairs[:700])
    model.save(tmp_path / "m.json")
    found = fairmetric.load(tmp_path / "m.json").compare(X, pairs=pairs[700:, :2])
    np.testing.assert_allclose(found["distance"], apart(model.transform(X), *items[700:].T[:2]))
    assert np.mean((found["probability"] > 0.5) == (near[700:] < 3)) > 0.97

    model = TripletMetric(prior="identity").fit(X, quadruplets=quadruplets[:700])
    found, turned = (model.compare(X, quadruplets=quadruplets[700:, ::way]) for way in (1, -1))
    assert model.report_["converged"]
    assert np.mean(found["near_distance"] < found["far_distance"]) > 0.95
    np.testing.assert_allclose(found["probability"] + turned["probability"], 1)
