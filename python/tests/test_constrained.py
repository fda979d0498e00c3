import pickle

import numpy as np
import pytest
from sklearn.base import clone

import fairmetric
from fairmetric import FairRepresentation

pytestmark = pytest.mark.filterwarnings("ignore:.*to vouch for", "ignore::fairmetric.InputNotice")


def test_the_codes_are_within_the_gap_and_are_those_of_the_program(people, cli, tmp_path):
    X, y = people.drop(columns="hired"), people.hired
    model = FairRepresentation(sensitive="group", max_gap=0.05, positive_rate=0.3, prototypes=2)
    with pytest.warns(fairmetric.ModelWarning, match="too few to vouch for a gap of 0.05"):
        codes = model.fit_transform(X, y)[:, 0]
    a, b = (np.bincount(codes[X.group == g], minlength=2) / (X.group == g).sum() for g in "ab")
    assert abs(a - b).sum() / 2 == pytest.approx(model.report_["train_gap"])
    assert model.report_["train_gap"] <= 0.05 < model.report_["gap_upper_limit"]
    assert (model.predict(X) == "yes").mean() == pytest.approx(0.3, abs=0.02)

    people.to_csv(tmp_path / "t.csv", index=False)
    model.save(tmp_path / "m.json")
    rows = cli("transform", tmp_path / "m.json", tmp_path / "t.csv", "--json")["data"]
    assert np.array_equal(np.ravel(rows), codes)
    loaded = fairmetric.load(tmp_path / "m.json")
    for same in (loaded, pickle.loads(pickle.dumps(model)), clone(loaded).fit(X, y)):
        assert np.array_equal(same.transform(X)[:, 0], codes)


def test_use_group_needs_the_groups_to_predict(people):
    X, y, groups = people[["skill", "years"]], people.hired, people.group
    model = FairRepresentation(max_gap=0.05, use_group=True).fit(X, y, sensitive_features=groups)
    flipped = groups.map({"a": "b", "b": "a"})
    own, other = (model.predict(X, sensitive_features=g) for g in (groups, flipped))
    assert (own != other).mean() > 0.1
    with pytest.raises(ValueError, match="group"):
        model.predict(X)


def test_a_miss_raises():
    x = np.arange(400) % 2
    groups = np.where(np.arange(400) < 20, 1 - x, x)
    with (
        pytest.warns(fairmetric.ModelWarning, match="0.900 on the training rows themselves"),
        pytest.warns(fairmetric.ModelWarning, match="only repeats the target"),
        pytest.raises(fairmetric.MissedLimitError, match="max_gap"),
    ):
        FairRepresentation(max_gap=0.05).fit(x[:, None], x, sensitive_features=groups)


def test_tune_takes_a_ratio_and_the_auc(people):
    X, y = people.drop(columns="hired"), people.hired
    tuned = fairmetric.tune(X, y, sensitive="group", min_ratio=0.8, select="auc", bins=0)
    rates = [(tuned.model.predict(X[X.group == g]) == "yes").mean() for g in "ab"]
    assert min(rates) / max(rates) >= 0.8
    assert tuned.model.report_["train_gap"] < tuned.gap_upper_limit < 1
