"""Parquet and arrays as Arrow, pandas, polars and NumPy write them, through the program."""

import json
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROLES = ["--sensitive=group", "--target=hired"]
POINTS = np.random.default_rng(0).normal(size=(600, 5)).astype("f4")
ELEMENTS = [f"point[{at}]" for at in range(5)]


@pytest.fixture
def fit(cli, tmp_path):
    """Saves a table, and returns the text of the model that is fitted on it."""

    def run(table, *flags, **writing):
        path = tmp_path / "t.parquet"
        if isinstance(table, pd.DataFrame):
            table.to_parquet(path, **writing)
        elif isinstance(table, pl.DataFrame):
            table.write_parquet(path, **writing)
        elif isinstance(table, pa.Table):
            pq.write_table(table, path, **writing)
        else:
            path = table
        cli("fit", "lfr", path, *ROLES, "--prototypes=2", "-o", tmp_path / "m.json", *flags)
        return (tmp_path / "m.json").read_text()

    return run


def beside(people, **columns):
    table = pa.Table.from_pandas(people)
    for name, column in columns.items():
        table = table.append_column(name, column)
    return table


def without_lists(model):
    model = json.loads(model)
    assert model["encoder"].pop("lists") == [["point", 5]]
    return model


def features(model):
    return [column["name"] for column in json.loads(model)["encoder"]["numeric"]]


@pytest.mark.parametrize("numbers", ["f2", "f4", "f8", "i1", "i8"])
def test_a_list_column_is_its_elements(fit, people, tmp_path, numbers):
    points = (POINTS * 20).astype(numbers)
    wide = pd.DataFrame(points.astype("f4") if numbers == "f2" else points, columns=ELEMENTS)
    pd.concat([people, wide], axis=1).to_csv(tmp_path / "t.csv", index=False)
    expected = json.loads(fit(tmp_path / "t.csv"))
    assert features(fit(tmp_path / "t.csv", "--features=point")) == ELEMENTS
    element = pa.from_numpy_dtype(points.dtype)
    for kind in [pa.list_(element), pa.large_list(element), pa.list_(element, 5)]:
        table = beside(people, point=pa.array(list(points), kind))
        assert without_lists(fit(table, row_group_size=250)) == expected
    if numbers != "f2":
        assert without_lists(fit(pl.from_pandas(people).with_columns(point=points))) == expected


def test_a_missing_list_is_missing_in_every_element(fit, people):
    points = POINTS.copy()
    points[:3] = points[7, 2] = np.nan
    lists = [None] * 3 + [[None if x != x else x for x in row] for row in points[3:].tolist()]
    expected = fit(beside(people, **dict(zip(ELEMENTS, map(pa.array, points.T), strict=True))))
    found = fit(beside(people, point=pa.array(lists, pa.list_(pa.float32()))))
    assert without_lists(found) == json.loads(expected)


def test_flags_name_the_whole_list(cli, fit, people, tmp_path):
    table, path = beside(people, point=pa.array(list(POINTS))), tmp_path / "t.parquet"
    assert features(fit(table, "--ignore=Point")) == ["skill", "years"]
    assert features(fit(table, "--features=years,point[3]")) == ["years", "point[3]"]
    assert features(fit(table, "--features=point")) == ELEMENTS
    cli("predict", tmp_path / "m.json", path, "--keep=point", "-o", tmp_path / "out.parquet")
    kept = np.stack(pd.read_parquet(tmp_path / "out.parquet").point)
    np.testing.assert_array_equal(kept.astype("f4"), POINTS)
    measure = ["measure", path, *ROLES, "--decision=hired", "--json"]
    whole, each = (cli(*measure, "--released", names) for names in ["point", ",".join(ELEMENTS)])
    assert whole["leakage"]["released"] == each["leakage"]["released"]


@pytest.mark.parametrize("row", [4, 1500])
def test_uneven_lists_are_an_error_only_where_they_are_used(cli, fit, people, tmp_path, row):
    people, lists = pd.concat([people] * 3, ignore_index=True), np.tile(POINTS, (3, 1)).tolist()
    expected, lists[row] = fit(people), [1.0, 2.0]
    table = beside(people, point=pa.array(lists))
    with pytest.raises(AssertionError, match=f"uneven lengths: 2 in row {row + 1}.*--ignore point"):
        fit(table)
    assert fit(table, "--ignore=point") == expected
    cli("predict", tmp_path / "m.json", tmp_path / "t.parquet")
    cli("measure", tmp_path / "t.parquet", *ROLES, "--decision=hired")


def test_numbers_that_are_nested_deeper_are_not_dropped(fit, people):
    vectors = pa.array([{"type": 1, "values": row} for row in POINTS.tolist()])
    for column in [vectors, pa.array([[row] for row in POINTS.tolist()])]:
        with pytest.raises(AssertionError, match="nested too deeply.*--ignore point"):
            fit(beside(people, point=column))
    assert fit(beside(people, tags=pa.array([["a"]] * 600))) == fit(people)


def test_a_model_refuses_lists_of_another_length(cli, fit, people, tmp_path):
    fit(beside(people, point=pa.array(list(POINTS))))
    for points in [POINTS[:, :4], np.tile(POINTS, 2)]:
        pq.write_table(beside(people, point=pa.array(list(points))), tmp_path / "t.parquet")
        with pytest.raises(AssertionError, match="was fitted on lists of 5"):
            cli("predict", tmp_path / "m.json", tmp_path / "t.parquet")


def test_parts_with_lists_are_joined_and_an_empty_one_is_passed_over(fit, people, tmp_path):
    table = beside(people, point=pa.array(list(POINTS)))
    (tmp_path / "parts").mkdir()
    for number, part in enumerate([table[:0], table[:200], table[200:]]):
        pq.write_table(part, tmp_path / f"parts/{number}.parquet")
    assert fit(tmp_path / "parts") == fit(table)


def test_transform_writes_what_a_vector_store_takes(cli, people, tmp_path):
    data, model = tmp_path / "t.parquet", tmp_path / "m.json"
    pq.write_table(beside(people[["team", "hired"]], point=pa.array(list(POINTS))), data)
    cli("fit", "metric", data, "--labels=hired", "--rank=3", "--cost=1", "-o", model)
    for name, flags in [("f8.npy", []), ("f4.npy", ["--float32"]), ("f4.parquet", ["--float32"])]:
        cli("transform", model, data, *flags, "-o", tmp_path / name)
    expected = np.load(tmp_path / "f8.npy").astype("f4")
    np.testing.assert_array_equal(np.load(tmp_path / "f4.npy"), expected, strict=True)
    wide = pd.read_parquet(tmp_path / "f4.parquet").to_numpy()
    np.testing.assert_array_equal(wide, expected, strict=True)
    out = tmp_path / "out.parquet"
    cli("transform", model, data, "--list-column=v", "--float32", "--keep=team", "-o", out)
    written = pl.read_parquet(out)
    assert written.schema == {"team": pl.String, "v": pl.Array(pl.Float32, 3)}
    np.testing.assert_array_equal(written["v"].to_numpy(), expected)


def test_float16_and_brotli_are_read(cli, fit, people, tmp_path):
    half = people.astype({"skill": "f2"})
    assert fit(half, compression="brotli") == fit(half.astype({"skill": "f4"}))
    people.hired.to_csv(tmp_path / "labels.csv", index=False)
    models = set()
    for kind, order in [("<f2", "C"), (">f2", "F"), ("<f4", "C")]:
        np.save(tmp_path / "x.npy", POINTS.astype("f2").astype(kind, order))
        labels = ["--labels-file", tmp_path / "labels.csv"]
        cli("fit", "metric", tmp_path / "x.npy", *labels, "--cost=1", "-o", tmp_path / "m.json")
        models.add((tmp_path / "m.json").read_text())
    assert len(models) == 1


def test_no_level_of_a_pandas_index_is_a_feature(cli, fit, people, tmp_path):
    expected = fit(people)
    rank = people.hired.eq("yes") * 1000 + np.arange(600)
    assert fit(people.assign(rank=rank, shelf="a").set_index(["shelf", "rank"])) == expected
    assert fit(people.set_axis(pd.RangeIndex(10, 1210, 2, name="turn"))) == expected
    kept = cli("predict", tmp_path / "m.json", tmp_path / "t.parquet", "--keep=turn")
    assert [line.split(",")[0] for line in kept.splitlines()[:3]] == ["turn", "10", "12"]


def test_durations_are_seconds_in_any_unit(cli, fit, people, tmp_path):
    waits = pd.to_timedelta(people.years * 1500 - 4000, unit="ms").mask(people.years == 3)
    expected = json.loads(fit(people.assign(wait=waits.dt.total_seconds())))
    expected["encoder"]["durations"], expected["requires"] = (
        ["wait"],
        [*expected["requires"], "durations"],
    )
    for unit in ["ms", "us", "ns"]:
        assert json.loads(fit(people.assign(wait=waits.dt.as_unit(unit)))) == expected
    assert json.loads(fit(pl.from_pandas(people.assign(wait=waits)))) == expected


def test_a_released_model_reads_durations_and_an_index_as_it_did(cli, root):
    folder = root / "tests/fixtures/typed"
    found = cli("predict", folder / "released.json", folder / "rows.parquet")
    assert found == (folder / "released.csv").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="it caps the program's memory")
def test_parquet_may_not_expand_without_end(cli, tmp_path):
    zeros = pa.table({"a": np.zeros(1 << 23, "i1"), "b": np.zeros(1 << 23, "i1")})
    text = pa.table({"a": ["x" * (1 << 25)], "b": [1]})
    large = {"max_rows_per_page": 1 << 23, "write_statistics": False, "compression": "zstd"}
    for table, groups in [(zeros, 17), (text, 33)]:
        with pq.ParquetWriter(tmp_path / "t.parquet", table.schema, **large) as writer:
            for _ in range(groups):
                writer.write_table(table, row_group_size=1 << 23)
        with pytest.raises(AssertionError, match="beyond the limit of 10000 times its size"):
            cli("measure", tmp_path / "t.parquet", "--sensitive=a", "--decision=b", memory=1 << 28)


def test_lists_may_be_missing_in_a_whole_part_or_batch(cli, fit, people, tmp_path):
    table = beside(people, point=pa.array([None] * 100 + list(POINTS[100:])))
    (tmp_path / "parts").mkdir()
    for number, part in enumerate([table[:50], table[100:], table[50:100]]):
        pq.write_table(part, tmp_path / f"parts/{number}.parquet")
    joined = pa.concat_tables([table[:50], table[100:], table[50:100]])
    assert fit(tmp_path / "parts") == fit(joined)
    whole, alone = (
        cli("predict", tmp_path / "m.json", tmp_path / name).splitlines()
        for name in ["t.parquet", "parts/0.parquet"]
    )
    assert alone == whole[:51]


def test_a_name_that_is_exact_leaves_out_no_other_list(fit, people):
    table = beside(people, point=pa.array(list(POINTS)), Point=pa.array(list(POINTS)))
    assert features(fit(table, "--ignore=Point")) == ["skill", "years", *ELEMENTS]
