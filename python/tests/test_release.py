"""Released tables, recounted by a group-by that knows nothing of the engine."""

import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import PROGRAM, distance

import fairmetric
from fairmetric import InputNotice, MissedLimitError, ModelWarning, TripletMetric, release

pytestmark = pytest.mark.filterwarnings("ignore::fairmetric.InputNotice")


def random_table(seed):
    """2 to 8 groups of awkward sizes, with ties, gaps, far values and rare categories."""
    random = np.random.default_rng(seed)
    scale = random.choice([4, 30, 150], p=[0.2, 0.4, 0.4])
    sizes = np.ceil(scale * random.lognormal(0, 0.8, random.integers(2, 9))).astype(int)
    group = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = len(group)
    columns = {
        "number": (random.normal(size=rows) + group) * 10.0 ** random.integers(-6, 7),
        "count": random.poisson(0.2 + group % 2),
        "tail": np.where(random.random(rows) < 0.3, np.nan, random.pareto(0.7, rows)),
        "kind": np.char.add("k", np.minimum(random.geometric(1 / (1.5 + group)), 12).astype(str)),
    }
    chosen = ["count", *(name for name in columns if name != "count" and random.random() < 0.7)]
    table = pd.DataFrame({name: columns[name] for name in chosen})
    return table.assign(group=[f"g{own}" for own in group]), random.choice([0.003, 0.02, 0.05, 0.3])


def test_every_random_table_is_within_its_gap_or_refused(tmp_path):
    def run(seed, gap=None):
        table, own = random_table(seed)
        data, out, gap = tmp_path / f"{seed}.csv", tmp_path / f"{seed}.out.csv", gap or own
        table.to_csv(data, index=False)
        flags = ["--sensitive", "group", "--max-gap", str(gap), "--threads", "1", "-o", out]
        done = subprocess.run([PROGRAM, "release", data, *flags], capture_output=True, text=True)
        if done.returncode == 3:
            assert gap == own and not out.exists(), (seed, done.stderr)
            if "at any gap" in done.stderr:
                assert len(table) < 10 + table.group.nunique()
            else:
                run(seed, float(done.stderr.split("; --max-gap ")[1].split()[0]))
            return False
        assert done.returncode == 0, (seed, done.stderr)
        lines = pd.Series(out.read_text().splitlines()[1:])
        assert len(lines) == len(table) and lines.value_counts().min() >= 5, seed
        assert distance(lines.to_frame(), table.group) <= gap, seed
        return True

    with ThreadPoolExecutor(2) as pool:
        released = sum(pool.map(run, range(500)))
    assert 300 <= released < 500


@pytest.fixture
def typed(people):
    random = np.random.default_rng(1)
    town = np.where(people.index < 2, "Tiny Village", random.choice(["north", "south"], 600))
    return people.assign(
        town=pd.Categorical(town),
        remote=people.years > 20,
        wait=pd.to_timedelta(people.years, "h"),
        bonus=people.skill.where(people.years > 15),
        embedding=list(np.outer(people.skill, [1, 2, 3])),
        customer_id=np.arange(600) + 7000,
    )


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_frame_comes_back_as_its_own_kind(typed, kind):
    X = kind(typed)
    released, report = release(X, "group", keep="hired", return_report=True)
    assert type(released) is type(X)
    got = released if kind is pd.DataFrame else released.to_pandas()
    assert list(got) == [name for name in typed if name not in ("group", "customer_id")]
    assert got.hired.tolist() == typed.hired.tolist() and report["copied"] == ["hired"]
    assert got.remote.dtype == bool and got.wait.dtype.kind == "m"
    assert "Tiny" not in repr(got.town.dtype) + repr(getattr(released, "schema", ""))
    assert set(got.town) == {"north", "south"} and 0.2 < got.bonus.isna().mean() < 0.6
    assert np.allclose(np.stack(got.embedding)[:, 1], 2 * got.skill, atol=0.01)
    assert np.allclose(got.wait / pd.Timedelta("1h"), got.years, atol=0.01)
    assert report["gap"] == pytest.approx(distance(got.drop(columns="hired"), typed.group))
    # A centre is the mean of the rows that share it.
    means = typed.years.groupby([got.skill, got.years]).transform("mean")
    assert np.allclose(got.years, means, atol=0.005)
    error = ((got.years - typed.years) ** 2).mean() / typed.years.var(ddof=0)
    assert report["retained"]["years"] == pytest.approx(1 - error)
    changed, constant = (got.team != typed.team).sum(), 600 - typed.team.value_counts().max()
    assert report["retained"]["team"] == pytest.approx(1 - changed / constant)


def test_it_gives_what_the_program_writes_without_the_index(people, cli, tmp_path):
    people.to_csv(tmp_path / "in.csv", index=False)
    flags = ["--sensitive", "group", "--seed", 3, "-o", tmp_path / "out.csv", "--json"]
    summary = cli("release", tmp_path / "in.csv", *flags)
    people.index = pd.Index(people.index[::-1] * 3, name="person")
    with pytest.warns(InputNotice, match="the index is left out"):
        released, report = release(people, "group", random_state=3, return_report=True)
    written = pd.read_csv(tmp_path / "out.csv")
    pd.testing.assert_frame_equal(released, written)
    assert report["retained"] == summary["retained"] and "Released table" in report.html()


def test_no_type_or_index_carries_more_than_was_released(typed):
    people = pd.Categorical([f"Someone {row % 100}" for row in range(600)])
    table = pa.Table.from_pandas(typed[["skill", "town", "group"]].assign(who=people))
    with pytest.warns(ModelWarning, match="left out: `who`"):
        released = release(table.to_pandas(types_mapper=pd.ArrowDtype), "group")
    assert list(released) == ["skill", "town"]
    assert not pa.types.is_dictionary(pa.Table.from_pandas(released)["town"].type)
    with pytest.warns(InputNotice, match="the index is left out"):
        release(typed[["skill", "group"]].sample(frac=1, random_state=0), "group")


def test_an_array_comes_back_as_one(people):
    X = people[["skill", "years"]].to_numpy()
    released = release(X, sensitive_features=people.group.to_numpy())
    assert released.shape == X.shape and distance(pd.DataFrame(released), people.group) <= 0.02
    assert np.corrcoef(released[:, 1], X[:, 1])[0, 1] > 0.95
    mixed = release(people[["group", "team", "years"]].to_numpy(), 0)
    assert set(mixed[:, 0]) == set(people.team) and mixed.shape == (600, 2)
    whole = np.column_stack([people.group == "a", people.years, 2**60 + np.arange(600)])
    assert list(release(whole, 0, keep=2)[:, 1]) == list(whole[:, 2])


@pytest.mark.parametrize("fairness", ["opportunity", "odds"])
def test_the_groups_are_balanced_within_the_labels(people, fairness):
    released = release(people, "group", fairness=fairness, y="hired")
    assert released.hired.equals(people.hired)
    yes, no = (people.hired == label for label in ("yes", "no"))
    assert distance(released[yes], people.group[yes]) <= 0.02
    assert (distance(released[no], people.group[no]) <= 0.02) == (fairness == "odds")
    apart = release(people.drop(columns="hired"), "group", fairness=fairness, y=people.hired)
    assert list(apart) == ["skill", "years", "team"]
    groups = {"sensitive_features": people.group, "released": apart, "probes": False}
    measured = fairmetric.measure(people.hired, fairness=fairness, **groups)
    parts = [yes, no] if fairness == "odds" else [yes]
    recounted = max(distance(apart[own], people.group[own]) for own in parts)
    assert measured["released_distance"] == pytest.approx(recounted) and recounted <= 0.02


def test_measure_recounts_any_released_columns(people):
    weights = 1.0 + people.years % 3
    for columns, weight in itertools.product([["team"], ["team", "hired"]], [None, weights]):
        given = {"released": people[columns], "sample_weight": weight, "probes": False}
        audit = fairmetric.measure(sensitive_features=people.group, **given)
        expected = distance(people[columns], people.group, weight)
        assert audit["released_distance"] == pytest.approx(expected)
        assert audit["released_rows"] == len(people[columns].drop_duplicates())


def test_a_preserved_column_and_a_metric_decide_what_is_retained():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(1500, 30))).add_prefix("x")
    table = X.assign(group=random.choice(["a", "b"], 1500))

    def retained(**how):
        return release(table, "group", return_report=True, **how)[1]["retained"]

    assert retained()["x7"] < 0.7 and retained(preserve="x7")["x7"] > 0.93
    triplets = random.integers(0, 1500, (2000, 3))
    near, far = (
        abs(X.x3.to_numpy()[triplets[:, at]] - X.x3.to_numpy()[triplets[:, 0]]) for at in (1, 2)
    )
    triplets = triplets[near < far]
    metric = TripletMetric(kind="diagonal", cost=1.0).fit(triplets=triplets, X=X)
    assert retained(metric=metric)["x3"] > 0.9
    both = retained(metric=metric, preserve="x7")
    assert min(both["x3"], both["x7"]) > 0.85


def test_what_cannot_be_released_is_refused_with_the_reason(people):
    lone = people.assign(group=people.group.mask(people.index == 0, "c"))
    with pytest.raises(MissedLimitError, match="`c` has only 1 row; max_gap=0.5"):
        release(lone, "group")
    for how, reason in [
        ({"sample_weight": people.years}, "balances whole rows"),
        ({"ids": "years"}, "is a repeated id"),
        ({"y": "hired"}, "name it in keep"),
        ({"preserve": "hired", "keep": "hired"}, "is left out or copied"),
    ]:
        with pytest.raises(ValueError, match=reason):
            release(people, "group", **how)
    with pytest.warns(ModelWarning, match="order of the rows gives the group away"):
        release(people.sort_values("group"), "group")
