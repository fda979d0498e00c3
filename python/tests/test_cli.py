"""Python and the program give the same models, and open each other's."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fairmetric
from fairmetric import FairRepresentation, TripletMetric


def table(text):
    # Older versions of pandas read floats inexactly.
    columns = pl.read_csv(text.encode(), infer_schema_length=None).to_dict(as_series=False)
    return pd.DataFrame(columns)


@pytest.mark.filterwarnings("ignore::fairmetric.InputNotice")
def test_adult_is_accurate_and_fair_and_the_programs_model(cli, root, tmp_path):
    paths = [root / f"datasets/adult-{part}.csv.gz" for part in ("train", "test")]
    train, test = (pd.read_csv(path).drop(columns="fnlwgt") for path in paths)
    model = FairRepresentation().fit(train, train.income, sensitive_features=train.sex)
    predicted = pd.Series(model.predict(test))
    rates = (predicted == ">50K").groupby(test.sex).mean()
    assert (predicted == test.income).mean() >= 0.846
    assert rates.max() - rates.min() <= 0.02

    ours, theirs = tmp_path / "python.json", tmp_path / "cli.json"
    model.save(ours)
    roles = ["--sensitive", "sex", "--target", "income", "--ignore", "fnlwgt"]
    cli("fit", "lfr", paths[0], *roles, "-o", theirs)
    assert ours.read_bytes() == theirs.read_bytes()
    printed = table(cli("predict", ours, paths[1]))
    assert (printed.prediction == predicted).all()
    assert (printed.probability == fairmetric.load(theirs).predict_proba(test)[:, 1]).all()


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(
    "params",
    [
        {"mode": "code", "bins": 4, "random_state": 7, "restarts": 2, "positive": "bad"},
        {"alphas": "per-group", "distance": "euclidean", "prototypes": 3, "max_iter": 600},
        {"loss_scale": "sum", "parity_weight": 20, "ridge": 1, "solver": "projected-gradient"},
        {"categorical": "installment-rate", "prediction_weight": 2, "decision_weight": 0.1},
        {"features": "duration", "scale": "none", "reconstruction_weight": 0.1, "tol": 1e-3},
    ],
)
@pytest.mark.filterwarnings("ignore::fairmetric.ModelWarning")
def test_each_parameter_is_its_flag(cli, root, tmp_path, read, params):
    path, ours, theirs = root / "datasets/german.csv", tmp_path / "a.json", tmp_path / "b.json"
    frame = read(path)
    model = FairRepresentation(sensitive="age>25", **params).fit(frame, frame["credit"])
    fairmetric.save(model, ours)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in params.items()]
    flags = [flag.replace("random-state", "seed") for flag in flags]
    cli("fit", "lfr", path, "--sensitive=age>25", "--target=credit", *flags, "-o", theirs)
    assert ours.read_bytes() == theirs.read_bytes()
    loaded = fairmetric.load(theirs)
    assert list(loaded.classes_) == ["bad", "good"]
    assert (loaded.predict_proba(frame) == model.predict_proba(frame)).all()
    assert list(loaded.predict(frame)) == list(table(cli("predict", ours, path)).prediction)


@pytest.mark.parametrize("form", ["code", "drawn", "memberships", "reconstruction"])
def test_each_form_is_the_programs(cli, people, tmp_path, form):
    path, saved = tmp_path / "people.csv", tmp_path / "model.json"
    people.to_csv(path, index=False)
    model = FairRepresentation(sensitive="group", form=form, random_state=3)
    model.set_output(transform="pandas").fit(people, people.hired).save(saved)
    printed = table(cli("transform", saved, path, "--as", form, "--seed", 3))
    pd.testing.assert_frame_equal(model.transform(people), printed, check_exact=True)


@pytest.mark.parametrize("kind", ["diagonal", "low-rank", "full"])
def test_metrics_move_both_ways(cli, root, wine, tmp_path, kind):
    path, ours, theirs = root / "datasets/wine.csv", tmp_path / "a.json", tmp_path / "b.json"
    X, y = wine
    TripletMetric(kind=kind).fit(X, y).save(ours)
    cli("fit", "metric", path, "--labels", "cultivar", "--kind", kind, "-o", theirs)
    assert ours.read_bytes() == theirs.read_bytes()
    loaded = fairmetric.load(theirs)
    assert (loaded.kind, loaded.cost) == (kind, TripletMetric(kind=kind).fit(X, y).params_["cost"])
    assert (loaded.transform(X) == table(cli("transform", ours, path)).to_numpy()).all()


def test_an_array_is_a_file_without_a_header(cli, people, tmp_path):
    path, saved = tmp_path / "rows.npy", tmp_path / "model.json"
    X = people[["skill", "years"]].to_numpy()
    np.save(path, X)
    y = (people.hired == "yes").to_numpy().astype(int)
    model = FairRepresentation().fit(X, y, sensitive_features=people.group.to_numpy())
    model.save(saved)
    assert (table(cli("predict", saved, path)).prediction == model.predict(X)).all()
    assert (fairmetric.load(saved).predict(X) == model.predict(X)).all()


def test_a_loaded_model_does_not_guess_the_order_of_an_array(people, tmp_path):
    FairRepresentation(sensitive="group").fit(people, people.hired).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="no column is named `skill`"):
        fairmetric.load(tmp_path / "model.json").predict(people.to_numpy())


def test_a_loaded_model_refits_to_itself(people, tmp_path):
    model = FairRepresentation(sensitive="group", mode="code", bins=4, positive="no")
    model.fit(people, people.hired).save(tmp_path / "model.json")
    again = fairmetric.load(tmp_path / "model.json").fit(people, people.hired)
    assert (again.prototypes_ == model.prototypes_).all()


@pytest.mark.filterwarnings("ignore:.*to vouch for")
def test_tune_and_audit_are_the_programs(cli, people, tmp_path):
    train, test = people[:400], people[400:]
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    printed = cli(
        *("tune", tmp_path / "train.csv", "--sensitive=group", "--target=hired", "--json"),
        *("--max-gap=0.15", "--parity-weight=0,0.5,1", "--prototypes=3,4", "--validation=0.3"),
        *("--test", tmp_path / "test.csv", "-o", tmp_path / "cli.json"),
    )
    search = {"parity_weight": [0, 0.5, 1], "prototypes": np.array([3, 4]), "validation": 0.3}
    tuned = fairmetric.tune(
        train, train.hired, sensitive_features=train.group, max_gap=0.15, **search
    )
    assert (tuned.candidates, tuned.selected) == (printed["candidates"], printed["selected"])
    tuned.model.save(tmp_path / "python.json")
    assert (tmp_path / "python.json").read_bytes() == (tmp_path / "cli.json").read_bytes()
    assert dict(fairmetric.audit(tuned.model, test)) == printed["test"]
