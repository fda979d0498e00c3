"""Metrics from triplets, against NumPy and scikit-learn."""

import itertools

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import fairmetric
from fairmetric import FairRepresentation, TripletMetric


def judged(points, count, seed):
    """Random triplets, ordered by the distances between `points`."""
    random = np.random.default_rng(seed)
    triplets = np.array([random.choice(len(points), 3, replace=False) for _ in range(count)])
    near, far = (((points[triplets[:, 0]] - points[triplets[:, n]]) ** 2).sum(1) for n in (1, 2))
    triplets[near > far] = triplets[near > far][:, [0, 2, 1]]
    return triplets


@pytest.mark.parametrize("kind", ["diagonal", "low-rank", "full"])
def test_a_hidden_metric_is_recovered(kind):
    X = np.random.default_rng(0).normal(size=(100, 4))
    train, test = (judged(X * [3, 1, 0, 0], 800, seed) for seed in (1, 2))
    model = TripletMetric(kind=kind, scale="none", cost=0.1).fit(X, triplets=train)
    A = model.get_mahalanobis_matrix()
    np.testing.assert_allclose(model.transform(X), X @ model.components_.T, atol=1e-10)
    np.testing.assert_allclose(A, model.components_.T @ model.components_, atol=1e-10)

    def squared(triplets, other):
        differences = X[triplets[:, 0]] - X[triplets[:, other]]
        return np.einsum("nd,de,ne->n", differences, A, differences)

    hinge = np.maximum(0, 1 + squared(train, 1) - squared(train, 2)).sum()
    assert model.report_["hinge"] == pytest.approx(hinge, rel=1e-4)
    accuracy = np.mean(squared(test, 1) < squared(test, 2))
    assert model.score(X, triplets=test) == accuracy > 0.95
    assert fairmetric.audit(model, X, triplets=test)["accuracy"] == accuracy


def test_the_score_on_labels_is_leave_one_out_accuracy(wine):
    X, y = wine
    model = TripletMetric(rank=2).fit(X, y)
    left_out = cross_val_score(KNeighborsClassifier(1), model.transform(X), y, cv=LeaveOneOut())
    assert model.score(X, y) == left_out.mean()


def test_labels_beside_triplets_are_no_feature(wine):
    X, y = wine
    triplets = judged(X[["alcohol", "ash"]].to_numpy(), 200, 0)
    model = TripletMetric().fit(X.assign(cultivar=y), y, triplets=triplets)
    assert model.columns_ == list(X)


def test_named_items_are_embedded_without_a_table(tmp_path):
    names = ["one", "two, or so", 'a "three"', "four", "five"]
    triplets = [
        (names[i], names[j], names[k])
        for i, j, k in itertools.permutations(range(5), 3)
        if abs(i - j) < abs(i - k)
    ]
    TripletMetric(rank=2, cost=1).fit(None, triplets=triplets).save(tmp_path / "items.json")
    model = fairmetric.load(tmp_path / "items.json")
    assert model.items_ == sorted(names)
    assert model.score(None, triplets=triplets) == 1
    assert fairmetric.audit(model, triplets=triplets)["accuracy"] == 1
    points = model.transform(names)
    assert (np.diff(np.linalg.norm(points - points[0], axis=1)) > 0).all()
    with pytest.raises(ValueError, match="'six' was not in the training triplets"):
        model.transform(["six"])


def test_triplets_shape_a_fair_representation_as_in_the_program(cli, people, tmp_path):
    rows, answers, saved = (tmp_path / name for name in ("rows.csv", "answers.npy", "cli.json"))
    triplets = judged(people[["years"]].to_numpy(), 500, 0)
    people.to_csv(rows, index=False)
    np.save(answers, triplets)
    flags = ["--sensitive=group", "--target=hired", "--triplet-weight=0.3", "--triplets", answers]
    cli("fit", "lfr", rows, *flags, "-o", saved)
    model = FairRepresentation(sensitive="group", triplet_weight=0.3)
    model.fit(people, people.hired, triplets=triplets)
    assert model.report_["terms"]["triplet"] > 0
    assert (model.alpha_ == fairmetric.load(saved).alpha_).all()


@pytest.mark.parametrize(
    ("triplets", "message"),
    [
        ([[0, 1, -1]], r"triplets\[0, 2\] is -1"),
        ([[0, 1, 2], [178, 1, 2]], r"from 0 to 177, but triplets\[1, 0\] is 178"),
        ([[0, 1.5, 2]], "is 1.5"),
        ([[0, np.nan, 2]], "is nan"),
        ([["a", "b", "c"]], "not names"),
        (np.zeros((3, 9)), r"its shape is \(3, 9\)"),
        (np.zeros((5, 3, 13)), r"its shape is \(5, 3, 13\)"),
        ([], "its shape is"),
        (None, "needs triplets, or X and class labels"),
    ],
)
def test_bad_triplets_are_named(wine, triplets, message):
    with pytest.raises(ValueError, match=message):
        TripletMetric().fit(wine[0], triplets=triplets)
