"""Criteria, weights, thresholds and classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import fairmetric
from fairmetric import FairRepresentation, ModelWarning

pytestmark = pytest.mark.filterwarnings(
    "ignore::fairmetric.ModelWarning", "ignore::fairmetric.InputNotice"
)


def test_weights_a_criterion_and_a_threshold_give_the_programs_model(cli, people, tmp_path):
    people["count"] = people.years % 4
    path, ours, theirs = tmp_path / "t.csv", tmp_path / "a.json", tmp_path / "b.json"
    people.to_csv(path, index=False)
    model = FairRepresentation(sensitive="group", fairness="odds", threshold=0.4)
    model.fit(people, people.hired, sample_weight=people["count"]).save(ours)
    flags = "--sensitive group --target hired --weight count --fairness odds --threshold 0.4"
    cli("fit", "lfr", path, *flags.split(), "-o", theirs)
    assert ours.read_bytes() == theirs.read_bytes()
    loaded = fairmetric.load(theirs)
    assert (loaded.fairness, loaded.threshold) == ("odds", 0.4)


def test_weights_computed_from_a_column_do_not_replace_it(people):
    for weights in (people.years + 1, people.hired.map({"yes": 2.0, "no": 1.0})):
        model = FairRepresentation(sensitive="group", max_iter=5)
        model.fit(people, people.hired, sample_weight=weights)
        assert model.columns_ == ["skill", "years", "team"]
        assert list(model.classes_) == ["no", "yes"]


def test_a_feature_that_repeats_the_weights_earns_a_warning(people):
    model = FairRepresentation(sensitive="group", max_iter=5)
    for weights in (people.years / people.years.mean(), people.years.to_numpy()):
        with pytest.warns(ModelWarning, match="`years` only repeats sample_weight"):
            model.fit(people, people.hired, sample_weight=weights)


def test_a_mask_serves_as_weights(people):
    model = FairRepresentation(sensitive="group", max_iter=5)
    model.fit(people, people.hired, sample_weight=people.years > 9)
    assert model.report_["rows"] == (people.years > 9).sum()


@pytest.mark.parametrize(
    ("weight", "cause"), [(-1, "negative"), (np.nan, "missing"), (np.inf, "not a finite")]
)
def test_a_bad_weight_names_its_row(people, weight, cause):
    weights = np.ones(len(people))
    weights[4] = weight
    with pytest.raises(ValueError, match=f"row 5, column `sample_weight`.*{cause}"):
        FairRepresentation(sensitive="group").fit(people, people.hired, sample_weight=weights)


def test_a_weighted_audit_agrees_with_scikit_learn(people):
    model = FairRepresentation(sensitive="group").fit(people[:300], people.hired[:300])
    test = people[300:]
    weights = np.random.default_rng(0).exponential(size=len(test))
    audit = fairmetric.audit(model, test, sample_weight=weights, threshold=0.35)
    y, scores = test.hired == "yes", model.predict_proba(test)[:, 1]
    recalls = [
        recall_score(y, scores >= 0.35, sample_weight=weights * (test.group == name))
        for name in "ab"
    ]
    expected = {
        "accuracy": accuracy_score(y, scores >= 0.35, sample_weight=weights),
        "auc": roc_auc_score(y, scores, sample_weight=weights),
        "equal_opportunity_gap": abs(recalls[0] - recalls[1]),
    }
    assert {key: audit[key] for key in expected} == pytest.approx(expected, abs=1e-9)
    assert audit["certificate"] is None


def test_the_threshold_can_change_after_a_fit(people, tmp_path):
    model = FairRepresentation(sensitive="group", mode="soft").fit(people, people.hired)
    model.set_params(threshold=0.8).save(tmp_path / "m.json")
    for moved in (model, fairmetric.load(tmp_path / "m.json")):
        with pytest.warns(ModelWarning, match="evened out at a threshold of 0.5"):
            predicted = moved.predict(people)
        assert ((predicted == "yes") == (model.predict_proba(people)[:, 1] >= 0.8)).all()


def test_multiclass_keeps_the_labels_and_their_type(people, tmp_path):
    # The engine and NumPy sort these differently.
    for labels in (["low", "Mid", "top"], [10, 2, 33]):
        y = pd.Series(np.array(labels)[np.digitize(people.skill, [0, 1])], name="grade")
        model = FairRepresentation(
            sensitive="group", mode="code", multiclass=True, parity_weight=0.01
        ).fit(people, y)
        model.save(tmp_path / "m.json")
        for fitted in (model, fairmetric.load(tmp_path / "m.json")):
            predicted = fitted.predict(people)
            assert list(fitted.classes_) == sorted(labels)
            assert (fitted.classes_[fitted.predict_proba(people).argmax(1)] == predicted).all()
            assert fitted.score(people, y) == (predicted == y).mean() > 0.9
            codes = fitted.transform(people)[:, 0]
            assert (fitted.class_scores_[codes] == fitted.predict_proba(people)).all()


def test_tune_takes_a_criterion_and_weights(people):
    tuned = fairmetric.tune(
        people,
        people.hired,
        sample_weight=people.years % 3,
        sensitive="group",
        fairness="opportunity",
        decision_weight=[0, 1],
        max_gap=0.1,
    )
    report = tuned.model.report_
    assert report["rows"] == (people.years % 3 > 0).sum()
    assert report["train_gap"] == report["train_equal_opportunity_gap"] <= 0.1


def test_a_pipeline_routes_weights_only_on_request(people):
    X, weights = people.drop(columns="hired"), people.years % 3
    with sklearn.config_context(enable_metadata_routing=True):
        last = LogisticRegression().set_fit_request(sample_weight=True)
        fair = FairRepresentation(sensitive="group", max_iter=5)
        pipeline = make_pipeline(fair, last).fit(X, people.hired, sample_weight=weights)
        assert fair.report_["rows"] == len(X)
        fair.set_fit_request(sample_weight=True)
        pipeline.fit(X, people.hired, sample_weight=weights)
        assert fair.report_["rows"] == (weights > 0).sum()


def test_an_estimator_pickled_without_the_newer_parameters_works(people):
    model = FairRepresentation(sensitive="group", max_iter=5).fit(people, people.hired)
    expected = model.predict(people)
    del model.fairness, model.threshold, model.multiclass
    restored = pickle.loads(pickle.dumps(model))
    assert restored.get_params()["threshold"] is None
    assert (restored.predict(people) == expected).all()
