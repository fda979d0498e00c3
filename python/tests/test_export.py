"""Exports give what `predict` gives, in onnxruntime, SQLite, DuckDB and PostgreSQL."""

import hashlib
import json
import sqlite3

import numpy as np
import onnx
import pandas as pd
import pytest
import runtimes

import fairmetric
from fairmetric import FairRepresentation, TripletMetric

pytestmark = pytest.mark.filterwarnings(
    "ignore::fairmetric.InputNotice", "ignore::fairmetric.ModelWarning"
)

DEBT, TOWN = 'debt "net"; --', "town's name"
TOWNS = ["O'Hara", 'the "Vale"', "École", "a\\b\nc", "'); DROP TABLE data; --"]


@pytest.fixture(scope="module")
def server():
    with runtimes.postgres() as connection:
        yield connection


def applicants(rows, seed):
    random = np.random.default_rng(seed)
    sex, town = random.choice(["F", "M"], rows), random.integers(0, 5, rows)
    band, age = random.choice(["x", "y", "z"], rows), random.integers(18, 80, rows)
    debt = (random.lognormal(size=rows) * (1 + (sex == "M"))).round(2)
    gain = np.where(random.random(rows) < 0.6, 0, random.normal(size=rows).round(3))
    margin = 1 - np.log(debt + 0.1) + gain + 0.3 * town - (band == "x") + random.normal(size=rows)
    branch = random.integers(0, 7, rows)
    margin += np.array([2, 0, -2, 0, 0, 1, 0])[branch]
    frame = pd.DataFrame(
        {
            DEBT: np.where(random.random(rows) < 0.05, np.nan, debt),
            "gain": gain,
            "points": (600 + 30 * (margin + random.normal(size=rows))).round(),
            TOWN: np.where(random.random(rows) < 0.05, None, np.array(TOWNS)[town]),
            "owner": random.choice(["yes", "no"], rows),
            "branch": np.array(["007", "B12", "1.50", "C3", "A1", "02139", "D4"])[branch],
            "sex": sex,
            "band": np.where(random.random(rows) < 0.1, None, band),
            "age": age,
        }
    )
    return frame, margin


def on_edges(model, frame, folder):
    """Copies of some rows with a number on each of the model's edges, or just beside it."""
    model.save(folder / "m.json")
    file = json.loads((folder / "m.json").read_text())
    numeric, found = (file["encoder"] or {}).get("numeric", []), []
    for at, column in enumerate(numeric):
        cuts = np.array(file["guide"]["edges"][at] if "guide" in file else [])
        bins = column.get("bins", {})
        edges = [*(cuts * column["scale"] + column["center"]), *sum(bins.values(), [])]
        if column.get("tails") and "guide" in file:
            edges = [edge for edge, cut in zip(edges, cuts, strict=False) if abs(cut) < 3]
        values = np.concatenate([np.nextafter(edges, np.add(edges, by)) for by in (-1, 0, 1)])
        found.append(frame.head(len(values)).assign(**{column["name"]: values}))
    return found


def assert_agrees(model, frame, folder, server, **options):
    expected = pd.DataFrame(model.transform(frame), columns=model.get_feature_names_out())
    if hasattr(model, "classes_"):
        by_class = model.predict_proba(frame)
        is_binary = hasattr(model, "positive_")
        positive = list(model.classes_).index(model.positive_) if is_binary else None
        expected["probability"] = by_class[:, positive] if is_binary else by_class.max(axis=1)
        expected["prediction"] = model.predict(frame).astype(str)
        for at, label in enumerate([] if is_binary else model.classes_):
            expected[f"probability_{label}"] = by_class[:, at]
    assert len(expected.drop_duplicates()) > 1
    for runtime, found in runtimes.everywhere(model, frame, folder, server, **options).items():
        pd.testing.assert_frame_equal(
            found, expected, check_dtype=False, rtol=0, atol=1e-9, obj=runtime
        )


def test_every_row_of_adult_gets_its_code_and_decision(root, tmp_path, server):
    train, test = (pd.read_csv(root / f"datasets/adult-{s}.csv.gz") for s in ("train", "test"))
    model = FairRepresentation(sensitive="sex").fit(train, train["income"])
    assert_agrees(model, test, tmp_path, server)
    # PostgreSQL must neither compile the trees, nor take the result for a row or two.
    ((plan,),) = server.execute(f"EXPLAIN (FORMAT JSON) {(tmp_path / 'm.sql').read_text()}")
    assert "JIT" not in plan[0] and plan[0]["Plan"]["Plan Rows"] > 1000


@pytest.mark.parametrize("seed", range(2))
def test_onnxruntime_walks_the_many_tests_of_categories_in_trees_for_race(seed, root, tmp_path):
    train, test = (pd.read_csv(root / f"datasets/adult-{s}.csv.gz") for s in ("train", "test"))
    limits = {"each": True, "max_gap": 0.02, "prototypes": 2, "random_state": seed}
    model = FairRepresentation(sensitive=["sex", "race", "age>=62"], **limits)
    model.fit(train, train["income"]).export(tmp_path / "m.onnx")
    found = runtimes.in_onnx(tmp_path / "m.onnx", test)
    assert found["code"].tolist() == model.transform(test)[:, 0].tolist()


SETTINGS = {
    "guided": {},
    "each": {"sensitive": ["sex", "band", "age>=62"], "each": True},
    "three groups": {"sensitive": "band", "bins": 6, "scale": "robust"},
    "score": {"score_column": "points", "prototypes": 12, "max_gap": 0.1},
    "score alone": {"score_column": "points"},
    "no target": {},
    "multiclass": {"multiclass": True},
    "reads each": {"sensitive": ["sex=F", "band", "age<30"], "each": True, "use_group": True},
    "reconstructs": {"guide": "trees", "reconstruction_weight": 0.5},
    "plain": {"guide": "none", "bins": 8},
    "soft": {"mode": "soft", "scale": "robust", "missing": [0, "?"], "threshold": 0.6},
    "per group": {"sensitive": ["sex", "age>40"], "alphas": "per-group", "distance": "euclidean"},
    "under a metric": {},
}


@pytest.mark.parametrize("kind", SETTINGS)
def test_each_kind_of_model_agrees_on_awkward_rows(kind, tmp_path, server):
    (train, margin), (rows, _) = applicants(1500, 0), applicants(800, 1)
    y = np.where(margin > 1, "won't", "no")
    y = np.where(margin > 2, '"best"', y) if kind == "multiclass" else y
    settings = {"sensitive": "sex", "max_iter": 60} | SETTINGS[kind]
    if kind == "under a metric":
        settings["metric"] = TripletMetric(rank=3, ignore="sex").fit(train, y)
    model = FairRepresentation(**settings)
    model.fit(train, None if kind in ("score alone", "no target") else y)
    rows.loc[:40, TOWN] = ["Unseen", "?", "NA", "", "o'hara", "O'HARA", "École.", "n/a"] * 5 + [
        None
    ]
    rows.loc[41:60, "owner"] = ["TRUE", "0", "Y", None] * 5
    rows.loc[61:70, "gain"] = [np.nan, 1e6, -1e6, 1e-12, 0] * 2
    rows = pd.concat([rows, *on_edges(model, rows, tmp_path)], ignore_index=True)
    assert_agrees(model, rows, tmp_path, server, table='my "loans"')


@pytest.mark.parametrize("kind", ["diagonal", "full", "low-rank"])
def test_a_metric_gives_its_points(kind, tmp_path, server):
    (train, margin), (rows, _) = applicants(300, 0), applicants(100, 1)
    rank = 2 if kind == "low-rank" else None
    metric = TripletMetric(kind=kind, rank=rank, bins=3).fit(train, margin > 1)
    rows.loc[:5, TOWN] = "Unseen"
    assert_agrees(metric, rows, tmp_path, server)


def test_a_metric_for_search_gives_its_unit_vectors_and_none_without_a_direction(
    root, tmp_path, server
):
    folder = root / "tests/fixtures/models/v2"
    metric, rows = fairmetric.load(folder / "retrieval.json"), pd.read_csv(folder / "queries.csv")
    rows.iloc[0, 1:], rows.iloc[1, 3] = 0, np.nan
    for found in runtimes.everywhere(metric, rows, tmp_path, server).values():
        np.testing.assert_allclose(found[2:].astype(float), metric.transform(rows[2:]), atol=1e-7)
        assert found[:2].isna().all(axis=None)


def test_named_items_and_lists_have_inputs_of_their_own(tmp_path, server):
    random, names = np.random.default_rng(0), ["a", "A", "b'", "c", "d", "e"]
    answers = pd.DataFrame([random.permutation(names)[:3] for _ in range(80)])
    metric = TripletMetric(rank=2).fit(None, triplets=answers)
    items = pd.DataFrame({"item": [*metric.items_, "unknown"]})
    for found in runtimes.everywhere(metric, items, tmp_path, server).values():
        np.testing.assert_allclose(found[:-1].astype(float), metric.transform(None), atol=1e-9)
        assert found.iloc[-1].isna().all()

    points = random.normal(size=(200, 5))
    frame = pd.DataFrame({"v": list(points)})
    metric = TripletMetric(rank=2).fit(frame, points[:, 0] > 0)
    assert metric.export(tmp_path / "m.onnx")["inputs"] == ["v"]
    found = runtimes.in_onnx(tmp_path / "m.onnx", frame)
    np.testing.assert_allclose(found, metric.transform(frame), atol=1e-9)


def test_a_row_that_predict_refuses_gets_no_decision(tmp_path, server):
    (train, margin), (rows, _) = applicants(1000, 0), applicants(5, 1)
    model = FairRepresentation(sensitive="sex", score_column="points", use_group=True)
    model.fit(train, margin > 1)
    rows.loc[0, "points"], rows.loc[1, "gain"] = np.nan, np.inf
    rows.loc[2:3, "sex"] = ["X", None]
    for at in range(4):
        with pytest.raises(ValueError):
            model.predict(rows.iloc[[at]])
    for runtime, found in runtimes.everywhere(model, rows, tmp_path, server).items():
        assert found[:4].isna().all(axis=None) and found[4:].notna().all(axis=None), runtime

    # SQLite's own import leaves every cell as text, and its casts take any word for 0.
    good = ["", " NA ", "2.5e-1", "-.5", "+3.", "1E2"]
    bad = ["1,234", "-", ".", "--1", "e", "1-2", "12-", "1.2.3", "2020-01-05", "1e", "1e+", ".e1"]
    text = rows[4:].astype(str).iloc[[0] * len(good + bad)].assign(gain=good + bad)
    found = runtimes.in_database(sqlite3.connect(":memory:"), tmp_path / "m.sql", text)["code"]
    assert found[: len(good)].tolist() == model.transform(text[: len(good)])[:, 0].tolist()
    assert found[len(good) :].isna().all()
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        lacking = rows.drop(columns="points")
        runtimes.in_database(sqlite3.connect(":memory:"), tmp_path / "m.sql", lacking)


def test_the_files_name_their_model_and_make_way_for_its_columns(cli, tmp_path, people):
    people.rename(columns={"skill": "probability"}).to_csv(tmp_path / "t.csv", index=False)
    model, roles = tmp_path / "m.json", ["--sensitive", "group", "--target", "hired"]
    cli("fit", "lfr", tmp_path / "t.csv", *roles, "-o", model)
    digest = hashlib.sha256(model.read_bytes()).hexdigest()
    report = cli("export", model, "-o", tmp_path / "m.onnx", "--json")
    assert report["outputs"] == ["code", "fair_probability", "prediction"]
    assert digest in onnx.load(tmp_path / "m.onnx").doc_string
    report = cli("export", model, "-o", tmp_path / "m.sql", "--table", "a.b", "--json")
    assert "--keep" in report["warnings"][0]
    query = (tmp_path / "m.sql").read_text()
    assert digest in query.splitlines()[0] and 'FROM "a"."b"' in query
    report = cli("export", model, "-o", tmp_path / "m.onnx", "--threshold", "0.9999", "--json")
    assert "predicts `no` for everyone" in " ".join(report["warnings"])
    assert "from a probability of 0.9999" in onnx.load(tmp_path / "m.onnx").doc_string
    with pytest.raises(ValueError, match="must end in .onnx or .sql"):
        fairmetric.load(model).export(tmp_path / "m.txt")
