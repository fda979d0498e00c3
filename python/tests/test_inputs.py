"""Frames, arrays and labels of every type, and what is refused."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fairmetric
from fairmetric import FairRepresentation, InputNotice, ModelWarning, TripletMetric

gaps_expected = pytest.mark.filterwarnings("ignore:.*missing:fairmetric.InputNotice")


def fit(X, y=None, **params):
    model = FairRepresentation(sensitive="group", **{"mode": "soft", **params})
    return model.fit(X, X["hired"] if y is None else y)


def as_polars(frame):
    return pl.DataFrame({name: frame[name].tolist() for name in frame})


@gaps_expected
@pytest.mark.parametrize("seed", range(3))
def test_every_column_type_gives_the_model_of_its_csv(cli, people, tmp_path, seed):
    random = np.random.default_rng(seed)

    def cells(*values):
        return [values[index] for index in random.integers(len(values), size=len(people))]

    columns = {
        "text": (cells("x", "y", "é", None), ["str", "string", object], [pl.String]),
        "kind": (cells("p", "q", None), ["category"], [pl.Categorical, pl.Enum(["q", "p", "r"])]),
        "count": (cells(1, 2, 5, None), ["Int64", "UInt8", float], [pl.Int16, pl.UInt64]),
        "share": (cells(0.5, 0.25, -2.0, None), ["Float64", "float32", object], [pl.Float32]),
        "flag": (cells(True, False, None), ["boolean", object], [pl.Boolean]),
        "long": (cells(10**17, 3 * 10**17, 7), ["int64"], [pl.Int64]),
    }
    frames = [people, as_polars(people)]
    for name, (values, pandas_types, polars_types) in columns.items():
        people[name] = pd.Series(values, dtype=pandas_types[seed % len(pandas_types)])
        series = pl.Series(name, values, dtype=polars_types[seed % len(polars_types)])
        frames[1] = frames[1].with_columns(series)
    path, saved = tmp_path / "people.csv", tmp_path / "model.json"
    people.to_csv(path, index=False)
    cli("fit", "lfr", path, "--sensitive=group", "--target=hired", "--mode=soft", "-o", saved)
    for frame in frames:
        fit(frame).save(tmp_path / "ours.json")
        assert (tmp_path / "ours.json").read_text() == saved.read_text()


def test_arrow_tables_and_rarer_pandas_types_read_as_plain_ones(people):
    expected = fit(people).predict_proba(people)
    sparse = people.astype({"years": pd.SparseDtype(int)})
    backed = people.convert_dtypes(dtype_backend="pyarrow")
    for frame in (pa.table(people), sparse, backed):
        assert (fit(frame, people["hired"]).predict_proba(frame) == expected).all()


def test_whole_numbers_are_categories_when_their_type_says_so(people):
    people["years"] %= 3
    levels = {"years=0", "years=1", "years=2"}
    as_text = as_polars(people).cast({"years": pl.String})
    assert "years" in fit(people).features_
    for frame in [people.astype({"years": "category"}), as_text.cast({"years": pl.Categorical})]:
        assert levels <= set(fit(frame).features_)
    for frame in [people.astype({"years": object}), people.astype({"years": str}), as_text]:
        with pytest.warns(InputNotice, match="`years` holds whole numbers as text"):
            assert levels <= set(fit(frame).features_)
        assert levels <= set(fit(frame, categorical="years").features_)


def test_ids_are_refused_as_in_a_file(people):
    people["name"] = [f"person {row}" for row in range(len(people))]
    with pytest.raises(ValueError, match="`name` has .* leave it out with ignore"):
        fit(people)
    assert "name" not in fit(people, ignore="name").columns_


def test_the_target_and_the_groups_are_never_features(people):
    model = FairRepresentation().fit(people, people.hired, sensitive_features=people.group)
    assert model.columns_ == ["skill", "years", "team"]
    numbered = people.set_axis(range(5), axis=1)
    model.fit(numbered, numbered[4], sensitive_features=numbered[3])
    assert model.columns_ == ["c1", "c2", "c3"]


def test_unnamed_labels_and_groups_displace_no_column(people):
    X = people[["skill", "years"]].set_axis(["target", "sensitive"], axis=1)
    model = FairRepresentation().fit(X, list(people.hired), sensitive_features=list(people.group))
    assert model.columns_ == ["target", "sensitive"]


def test_several_sensitive_columns_are_crossed(people):
    X, groups = people[["skill", "years"]], people[["group", "team"]]
    sizes = {f"{a} & {b}": rows for (a, b), rows in groups.value_counts().items()}
    for given in [groups, groups.to_numpy(), as_polars(groups)]:
        model = FairRepresentation().fit(X, people.hired, sensitive_features=given)
        assert model.report_["groups"] == sizes
    both = FairRepresentation(sensitive="group")
    both.fit(people, people.hired, sensitive_features=people.team)
    assert both.report_["groups"] == sizes


def test_columns_are_found_by_name_and_arrays_by_position(people):
    model = fit(people)
    expected = model.predict_proba(people)
    shuffled = people[["team", "years", "skill"]].assign(notes=[["a"]] * len(people))
    assert (model.predict_proba(shuffled) == expected).all()
    assert (model.predict_proba(as_polars(people)) == expected).all()
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert (model.predict_proba(people.to_numpy()) == expected).all()
    with pytest.raises(ValueError, match="no column is named `skill`"):
        model.predict(people.drop(columns="skill"))
    with (
        pytest.warns(
            InputNotice, match="600 cells of `team` are of a category that was rare or unseen"
        ),
        pytest.warns(ModelWarning, match="nearly all values of `team`"),
    ):
        model.predict(people.assign(team="pink"))


def test_the_layout_of_an_array_does_not_matter(people):
    X = people[["skill", "years"]].to_numpy()
    model = FairRepresentation().fit(X, people.hired, sensitive_features=people.group)
    packed = np.zeros(len(X), [("pad", "u1"), ("row", "f8", 2)])
    packed["row"] = X
    layouts = [np.asfortranarray(X), X[::-1].copy()[::-1], X.astype(">f8"), packed["row"]]
    for same in [*layouts, X.astype(object), X.tolist()]:
        assert (model.predict_proba(same) == model.predict_proba(X)).all()


@pytest.mark.parametrize(
    "labels", [(0, 1), (2, 10), (1.0, -1.0), (False, True), ("b", "a"), ("a", "B"), ("01", "02")]
)
@pytest.mark.parametrize("wrap", [np.array, pd.Series, pl.Series, list, pd.Categorical])
def test_predictions_are_the_labels_of_y(people, labels, wrap):
    y = [labels[hired] for hired in (people.pop("hired") == "yes").tolist()]
    model = fit(people, wrap(y), prototypes=3)
    predicted = model.predict(people)
    assert model.classes_.tolist() == sorted(labels)
    assert type(predicted.tolist()[0]) is type(labels[0])
    assert (model.classes_[model.predict_proba(people).argmax(axis=1)] == predicted).all()
    assert model.score(people, y) > 0.7


def test_one_label_against_the_rest(people):
    y = people.pop("hired").where(people.skill > -1, "never")
    with pytest.raises(ValueError, match="has 3 labels .* pick one with positive"):
        fit(people, y)
    model = fit(people, y, positive="yes")
    assert list(model.classes_) == ["not yes", "yes"]
    assert model.score(people, y) == ((model.predict(people) == "yes") == (y == "yes")).mean()


def test_only_rows_without_a_group_are_left_out(people):
    people.loc[:4, "hired"], people.loc[10:11, "group"] = None, None
    with (
        pytest.warns(InputNotice, match="2 rows lack a sensitive value"),
        pytest.warns(InputNotice, match="5 rows of 600 lack a label"),
    ):
        assert fit(people).report_["rows"] == 598


def test_a_per_group_model_needs_groups(people):
    model, X = fit(people, alphas="per-group"), people.drop(columns="group")
    given = model.predict_proba(X, sensitive_features=people.group.to_numpy())
    assert (given == model.predict_proba(people)).all()
    with pytest.raises(ValueError, match="needs each row's group"):
        model.predict(X)


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"prototypes": 1}, ValueError, "^prototypes must be at least 2"),
        ({"prototypes": 2.5}, ValueError, "prototypes must be a whole number"),
        ({"prototypes": 10**9}, ValueError, "above the limit"),
        ({"parity_weight": -1}, ValueError, "^parity_weight must be from 0"),
        ({"ridge": "high"}, TypeError, "ridge must be a number, not 'high'"),
        ({"mode": "hard"}, ValueError, "mode must be `soft` or `code`, not 'hard'"),
        ({"max_time": -1}, ValueError, "max_time must be a number of seconds"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
        ({"random_state": -1}, ValueError, "random_state"),
        ({"ignore": "skil"}, ValueError, "did you mean `skill`"),
        ({"init": "absent--file.json"}, FileNotFoundError, "absent--file.json"),
        ({"metric": 3}, TypeError, "metric must be a fitted"),
        ({"device": "gpu", "adapter": "no such card"}, (RuntimeError, ValueError), "adapter|GPU"),
    ],
)
def test_bad_parameters_are_named(people, params, error, message):
    with pytest.raises(error, match=message):
        fit(people, **params)


def test_bad_data_is_named(people):
    model = FairRepresentation()
    with pytest.raises(ValueError, match="sensitive_features has 5 rows, but X has 600"):
        model.fit(people, people.hired, sensitive_features=people.group[:5])
    with pytest.raises(TypeError, match=r"use FairRepresentation\(sensitive='group'\)"):
        model.fit(people, people.hired, sensitive_features="group")
    with pytest.raises(ValueError, match="sensitive='years>"):
        model.fit(people, people.hired, sensitive_features=people.years)
    with pytest.raises(TypeError, match="in the column `notes`"):
        fit(people.assign(notes=[["a"]] * len(people)))
    with pytest.raises(ValueError, match="column `skill`: `inf` is not a finite number"):
        fit(people.assign(skill=people.skill.where(people.index != 3, np.inf)))


def test_bad_files_are_named(people, tmp_path):
    (tmp_path / "cut.json").write_text('{"format": "fairmetric-model", ')
    with pytest.raises(ValueError, match="cut.json.*cut off"):
        fairmetric.load(tmp_path / "cut.json")
    with pytest.raises(OSError, match="absent"):
        fit(people).save(tmp_path / "absent" / "model.json")


def test_warnings_name_parameters(people):
    with pytest.warns(ModelWarning, match="raise max_iter$"):
        assert fit(people, max_iter=100).report_["stop_reason"] == "max-iter"
    # The user's own text is never taken for a setting.
    X = pd.DataFrame({"--seed": [*map(str, np.linspace(0, 1, 99)), "Withheld"]})
    with pytest.raises(ValueError, match="`--seed`.* set missing='Withheld'; .* categorical or ig"):
        TripletMetric().fit(X, np.arange(100) % 2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_missing_and_a_robust_scale_are_kept_by_the_model(frame, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(2, 200))
    y, gone = x[0] > 0, np.arange(200) % 9 == 0
    marked, empty = (frame({"a": x[0], "b": np.where(gone, m, x[1])}) for m in (-999, np.nan))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputNotice)
        TripletMetric(missing=-999, scale="robust").fit(marked, y).save(tmp_path / "m.json")
        loaded = fairmetric.load(tmp_path / "m.json")
        expected = TripletMetric(scale="robust").fit(empty, y).transform(empty)
        assert np.array_equal(loaded.transform(marked), expected)
    assert (loaded.missing, loaded.scale) == (["-999"], "robust")


def test_pandas_and_polars_are_optional():
    script = """
import sys
sys.modules["pandas"] = sys.modules["polars"] = None
import fairmetric
X = [[row % 7, "xy"[row % 2] if row else None] for row in range(99)]
print(fairmetric.TripletMetric().fit(X, [row % 2 for row in range(99)]).features_)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "['c1', 'c2=x', 'c2=y', 'c2=(missing)']", done.stderr
