"""Typed and nested columns of frames, against the same rows in a file or in plain columns."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairmetric
from fairmetric import FairRepresentation, InputNotice, TripletMetric

pytestmark = pytest.mark.filterwarnings("ignore::fairmetric.InputNotice")
POINTS = np.random.default_rng(0).normal(size=(600, 5)).astype("f4")


def fitted(X, y, **parameters):
    return FairRepresentation(sensitive="group", prototypes=2, **parameters).fit(X, y)


def text(model):
    return json.loads(model._model.to_json())


def frames(path):
    """The file as each library reads it."""
    backed = pd.read_parquet(path, dtype_backend="pyarrow")
    return [pd.read_parquet(path), backed, pl.read_parquet(path), pq.read_table(path)]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([None, *POINTS[1:]]),
        pa.array(list(POINTS), pa.list_(pa.float32(), 5)),
        pa.array(list(POINTS.astype("f2"))),
        pa.array(list((POINTS * 9).astype("i8"))),
        pa.array(POINTS[:, 0]),
        pa.array(POINTS[:, 0].astype("f2")),
        pa.array([None, *range(-9000, 590_000, 1001)], pa.duration("ms")),
        pa.array(range(0, 600 * 10**9, 10**9), pa.duration("ns")),
        pa.array([None] * 600, pa.string()),
        pa.nulls(600),
    ],
    ids=lambda column: str(column.type),
)
def test_a_frame_gives_the_model_that_its_file_gives(cli, people, tmp_path, column):
    path, saved = tmp_path / "t.parquet", tmp_path / "m.json"
    pq.write_table(pa.Table.from_pandas(people).append_column("more", column), path)
    cli("fit", "lfr", path, "--sensitive=group", "--target=hired", "--prototypes=2", "-o", saved)
    expected = json.loads(saved.read_text())
    if expected["encoder"].pop("durations", None):
        expected["requires"].remove("durations")
    scores = np.array(cli("predict", saved, path, "--json")["data"])[:, 0].astype(float)
    for frame in frames(path):
        assert text(fitted(frame, people.hired)) == expected, type(frame)
        np.testing.assert_array_equal(fairmetric.load(saved).predict_proba(frame)[:, 1], scores)


def test_durations_in_arrays_and_objects_are_seconds(people):
    waits = pd.to_timedelta(people.years, unit="min")
    expected = text(fitted(people.assign(wait=people.years * 60), people.hired))
    assert text(fitted(people.assign(wait=waits.astype(object)), people.hired)) == expected
    arrays = [people[["years"]].to_numpy().astype("m8[m]"), people[["years"]].to_numpy() * 60]
    found, expected = (text(TripletMetric(cost=1).fit(X, people.hired)) for X in arrays)
    assert found == expected


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_that_is_not_used_is_not_looked_at(people, kind):
    odd = {"ids": [[1], [2, 3]] * 300, "tags": [["a"]] * 600, "record": [{"a": 1}] * 600}
    frame, expected = kind({**people.to_dict("list"), **odd}), fitted(people, people.hired)
    for chosen in [{"ignore": list(odd)}, {"features": ["skill", "years", "team"]}]:
        assert text(fitted(frame, people.hired, **chosen)) == text(expected)
    np.testing.assert_array_equal(expected.predict(frame), expected.predict(people))
    with pytest.warns(fairmetric.ModelWarning, match="took part in fitting"):
        assert fairmetric.audit(expected, frame, probes=False)["rows"] == 600
    with pytest.raises(ValueError, match="`ids`, the lists have uneven lengths: 2 in row 2"):
        fitted(frame, people.hired, ignore=["tags", "record"])
    with pytest.raises(TypeError, match="`tags`, the cells are not flat lists of numbers"):
        fitted(frame, people.hired, ignore=["ids", "record"])
    with pytest.raises(ValueError, match="`ids` is a list or is nested"):
        fairmetric.audit(expected, frame, sensitive="ids")


def test_arrows_own_types_are_read(people):
    labels, table = (
        people.hired.eq("yes").astype(int),
        pa.Table.from_pandas(people.drop(columns="hired")),
    )
    expected = fitted(table, labels.to_numpy())
    viewed = table.set_column(2, "team", table["team"].cast(pa.string_view()))
    for y in [pa.chunked_array([labels]), pa.array(labels, pa.uint8())]:
        for X in [viewed, viewed.to_pandas(types_mapper=pd.ArrowDtype)]:
            model = fitted(X, y)
            assert text(model) == text(expected) and model.predict(X).dtype.kind in "iu"
    blank = [table.set_column(2, "team", pa.nulls(600, kind)) for kind in [pa.string(), pa.null()]]
    for X in [*blank, pl.from_arrow(blank[0])]:
        with pytest.warns(fairmetric.ModelWarning, match="nearly all values of `team`"):
            scores = expected.predict_proba(X)
            np.testing.assert_array_equal(scores, expected.predict_proba(people.assign(team="")))


def test_a_pandas_index_in_an_arrow_table_is_no_feature(root):
    table = pq.read_table(root / "tests/fixtures/exports/named-index.parquet")
    model = FairRepresentation(sensitive="sex")
    with pytest.warns(InputNotice, match="`applicant` holds row labels"):
        assert model.fit(table, pd.Series(table["hired"], name="hired")).columns_ == [
            "age",
            "pay",
            "unit",
        ]


def test_codes_for_a_missing_value_are_refused_as_in_a_file(root):
    def gap(file, column, rule, **more):
        frame = pd.read_csv(root / "tests/fixtures/exports" / file)
        groups = {"sensitive_features": frame[column], "sensitive": rule}
        return fairmetric.measure(decision=frame.call, **groups, **more)["decision_gap"]

    for case, code, right in [
        (("dot-groups.csv", "sex", "sex=1"), ".", 0.2191),
        (("age-code.csv", "age", "age>=62"), 8888, 0.3935),
    ]:
        with pytest.raises(ValueError, match=f"missing={code!r}.*literal='{case[1]}'"):
            gap(*case)
        with pytest.warns(fairmetric.ModelWarning, match="lack a sensitive value"):
            assert gap(*case, missing=code) == pytest.approx(right, abs=1e-4)
        assert gap(*case, literal=case[1]) != pytest.approx(right, abs=1e-2)


def test_a_measurement_as_y_gets_advice_that_works(people):
    X = people.drop(columns="skill")
    for y in [people.skill, (people.skill * 1000).round().astype(int)]:
        with pytest.raises(ValueError, match="continuous measurement") as refusal:
            fitted(X, y)
        fitted(X, eval(str(refusal.value).rpartition("such as ")[2], {"y": y}))


def test_answers_in_frames_are_read_as_in_files(cli, root, tmp_path):
    folder, saved = root / "tests/fixtures/exports", tmp_path / "m.json"
    for file, form in [("negatives.csv", "ordered"), ("odd-place.csv", "odd-one-out")]:
        flags = ["--triplet-format", form, "--rank=2", "--cost=1", "-o", saved]
        cli("fit", "metric", "--triplets", folder / file, *flags)
        metric, answers = (
            TripletMetric(triplet_format=form, rank=2, cost=1),
            pd.read_csv(folder / file),
        )
        assert text(metric.fit(None, triplets=answers)) == json.loads(saved.read_text())
        assert metric.score(None, triplets=answers) > 0.9
    with pytest.raises(ValueError, match="holds grades"):
        TripletMetric().fit(None, triplets=pd.read_csv(folder / "rated-pairs.csv"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_released_pickle_reads_durations_and_narrow_floats_as_it_did(root, tmp_path):
    folder = root / "tests/fixtures/typed"
    model, rows = (
        pickle.loads((folder / "released.pickle").read_bytes()),
        pd.read_parquet(folder / "rows.parquet"),
    )
    model.save(tmp_path / "again.json")
    for own in [model, fairmetric.load(tmp_path / "again.json")]:
        np.testing.assert_allclose(
            own.predict_proba(rows), np.load(folder / "released.npy"), atol=1e-12
        )


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory as Linux gives it")
def test_a_dense_f32_array_is_not_widened():
    script = """
import numpy as np, resource
from fairmetric._inputs import Inputs
X = np.random.default_rng(0).random((100_000, 256), "f4")
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
before, table = peak(), Inputs(X).table(2)
print((peak() - before) / X.size)
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) < 5


def test_lists_that_became_text_are_named(people):
    with pytest.raises(ValueError, match="`point` holds lists of numbers as text"):
        fitted(people.assign(point=list(map(str, POINTS))), people.hired)


def test_a_list_that_every_row_lacks_is_missing(people):
    frame = people.assign(point=[None] * 50 + list(POINTS[50:]), Point=list(POINTS))
    model = fitted(frame, people.hired, ignore="Point")
    assert "point[4]" in model.columns_
    with pytest.warns(fairmetric.ModelWarning, match="far from the training table"):
        np.testing.assert_array_equal(model.predict(frame[:50]), model.predict(frame)[:50])


def test_a_tuple_is_a_category(people):
    pairs = pd.Series(list(zip(people.years % 2, people.years % 3, strict=True)))
    assert "pair=(0, 1)" in fitted(people.assign(pair=pairs), people.hired).features_


def test_a_row_of_totals_is_refused_wherever_a_frame_is_used(people):
    X = pd.DataFrame({"name": "staff", "pay": np.arange(len(people)) % 7 + 1.0})
    model = FairRepresentation(ignore="name").fit(X, people.hired, sensitive_features=people.group)
    X.loc[len(X) - 1] = ["Total", X.pay[:-1].sum()]
    for use in (
        lambda: fairmetric.audit(model, X, people.hired, sensitive_features=people.group),
        lambda: FairRepresentation(sensitive=()).fit(X[:-1].assign(name=people.group)).transform(X),
    ):
        with pytest.raises(ValueError, match="Total"):
            use()
