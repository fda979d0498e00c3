"""What an estimator with no parameters but the columns' roles releases, and what vouches for it."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, cross_val_score
from sklearn.pipeline import make_pipeline

import fairmetric
from fairmetric import FairRepresentation, ModelWarning

pytestmark = pytest.mark.filterwarnings("ignore::fairmetric.InputNotice")


def test_on_adult_a_pipeline_is_fair_and_trees_cannot_recover_sex(root):
    paths = [root / f"datasets/adult-{part}.csv.gz" for part in ("train", "test")]
    train, test = (pd.read_csv(path).drop(columns="fnlwgt") for path in paths)
    pipeline = make_pipeline(FairRepresentation(sensitive="sex"), HistGradientBoostingClassifier())
    predicted = pd.Series(pipeline.fit(train, train.income).predict(test))
    rates = (predicted == ">50K").groupby(test.sex).mean()
    assert rates.max() - rates.min() <= 0.025 and (predicted == test.income).mean() >= 0.846
    released, probe = pipeline[0].transform(test), HistGradientBoostingClassifier()
    assert cross_val_score(probe, released, test.sex, scoring="roc_auc").mean() <= 0.52


def test_rows_that_are_served_one_at_a_time_get_the_draws_of_a_batch(people):
    model = FairRepresentation(sensitive="group", mode="soft", form="drawn")
    batch = model.fit(people, people.hired).transform(people)[:60]
    alone = np.vstack([model.transform(people[row : row + 1]) for row in range(60)])
    assert (alone == batch).all() and len(np.unique(alone)) > 5


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model, X, y: FrozenEstimator(model.fit(X, y)),
        lambda model, X, y: FixedThresholdClassifier(model, threshold=0.4).fit(X, y),
        lambda model, X, y: FrozenEstimator(make_pipeline(model).fit(X, y)),
        lambda model, X, y: CalibratedClassifierCV(FrozenEstimator(model.fit(X, y))).fit(X, y),
    ],
)
def test_a_wrapped_model_is_not_certified_on_its_own_rows(people, wrap):
    X, y = people.drop(columns="hired"), people.hired
    wrapped = wrap(FairRepresentation(sensitive="group", mode="soft"), X[:400], y[:400])
    with pytest.warns(ModelWarning, match="no certificate"):
        assert fairmetric.audit(wrapped, X[:400], y[:400], probes=False)["certificate"] is None
    assert fairmetric.audit(wrapped, X[400:], y[400:], probes=False)["certificate"]


@pytest.mark.filterwarnings("ignore::fairmetric.ModelWarning")
def test_ids_make_the_limit_that_of_the_people(people):
    visits = pd.concat([people.assign(skill=people.skill + day / 1e3) for day in range(6)])
    model = FairRepresentation(sensitive="group")
    once, by_row, by_person = (
        model.fit(rows, rows.hired, ids=ids).report_["gap_upper_limit"]
        for rows, ids in [(people, None), (visits, None), (visits, visits.index.to_numpy())]
    )
    assert by_person > 0.7 * once and by_person > by_row


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore::fairmetric.ModelWarning")
@pytest.mark.parametrize(
    "name", ["v1/lfr-soft", "v1/lfr-code", "v1/metric", "v2/lfr-soft", "v2/lfr-guided", "v2/metric"]
)
def test_a_released_pickle_gives_what_it_gave(root, name):
    folder = root / "tests/fixtures/pickles"
    X = pd.read_csv(root / "tests/fixtures/models/v1/rows.csv").drop(columns=["id", "hired"])
    model = pickle.loads((folder / f"{name}.pickle").read_bytes())
    outputs = [model.transform(X)] + ([model.predict_proba(X)[:, 1:]] if "lfr" in name else [])
    np.testing.assert_allclose(np.hstack(outputs), pd.read_csv(folder / f"{name}.csv"), atol=1e-9)
    assert model.get_params().keys() == type(model)().get_params().keys()


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_a_labels_escape_sequences_do_not_reach_a_terminal(cli, root, people, tmp_path):
    path, saved = tmp_path / "t.parquet", tmp_path / "m.json"
    people["hired"] = people.hired + "\x1b]0;title\x07\x1b[2J"
    people[:40].to_parquet(path)
    cli("fit", "lfr", path, "--sensitive=group", "--target=hired", "-o", saved)
    assert "\x1b[2J" in cli("predict", saved, path)
    program = os.environ.get("FAIRMETRIC_BIN", root / "target/debug/fairmetric")
    screen, terminal = os.openpty()
    subprocess.run([program, "predict", saved, path, "-q"], stdout=terminal, check=True)
    shown = os.read(screen, 1 << 16)
    assert b"title" in shown and b"\x1b" not in shown and b"\x07" not in shown
