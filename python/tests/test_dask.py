"""Fits and audits on a cluster of processes, against the same in memory."""

import json
import os
import signal
import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from conftest import distance
from distributed import Client, LocalCluster
from sklearn.base import clone

import fairmetric
from fairmetric import (
    FairRepresentation,
    InputNotice,
    MissedLimitError,
    _schema_sample,
    _seats,
    _shards,
)
from fairmetric import dask as on_dask

pytestmark = pytest.mark.filterwarnings("ignore::fairmetric.InputNotice")


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


def applicants(seed, rows=20_000):
    random = np.random.default_rng(seed)
    group = random.choice(["a", "b"], rows)
    skill = random.normal(size=rows) + (group == "a")
    years = random.integers(0, 40, rows)
    margin = 2 * skill + years / 10 - 3
    return pd.DataFrame(
        {
            "skill": skill,
            "years": years,
            "team": random.choice(["red", "green", "blue"], rows),
            "group": group,
            "hired": np.where(random.logistic(size=rows) < margin, "yes", "no"),
        }
    )


def both(seeds, rows):
    """A frame that the workers make, and the same in memory."""
    whole = pd.concat([applicants(seed, rows) for seed in seeds], ignore_index=True)
    return dd.from_map(applicants, seeds, rows=rows), whole


def awkward(number):
    """Partitions that are empty, unlabelled or weightless, or that lack a group or a team."""
    rows = applicants(number, 60_000)
    rows = rows.assign(weight=0.1 * (1 + rows.years % 3), skill=rows.skill + 100)
    if number == 5:
        # The first rows of a rare team take no part, and two spellings of a group are one.
        rows.loc[:6, "team"], rows.loc[0, "weight"], rows.loc[1, "group"] = "gold", 0.0, "?"
        rows.loc[9:12, "team"] = "tin"
        rows.loc[3, "group"], rows["years"] = "A", rows.years.mask(rows.index == 4)
    return [
        rows.iloc[:0],
        rows[rows.group == "b"],
        rows[(rows.group == "a") & (rows.team != "blue")],
        rows.iloc[:500].assign(hired=None),
        rows.iloc[:500].assign(weight=0.0),
        rows,
        rows,
    ][number]


@contextmanager
def without_doubts():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fairmetric.ModelWarning)
        yield


def model_file(estimator):
    return json.loads(estimator._model.to_json())


def assert_same(own, other, tolerance, path=""):
    if isinstance(own, dict):
        assert own.keys() == other.keys(), path
        for key in own:
            assert_same(own[key], other[key], tolerance, f"{path}.{key}")
    elif isinstance(own, float):
        assert own == pytest.approx(other, rel=tolerance, abs=tolerance), path
    else:
        assert own == other, path


@pytest.fixture
def traffic(monkeypatch):
    """Each question's and answer's bytes."""
    ask, sizes = _shards.Shards.ask, []

    def watched(self, context, question):
        answer = ask(self, context, question)
        sizes.append((len(question), len(answer)))
        return answer

    monkeypatch.setattr(_shards.Shards, "ask", watched)
    return sizes


@pytest.mark.filterwarnings("ignore:the fit ran out of iterations")
def test_a_large_fit_is_the_local_one_and_only_samples_and_totals_travel(client, traffic):
    estimator = FairRepresentation(
        sensitive="group", mode="soft", prototypes=4, max_iter=100, positive_rate=0.3
    )
    frame, whole = both(range(4), 150_000)
    remote = on_dask.fit(clone(estimator), frame, "hired")
    local = clone(estimator).fit(whole.drop(columns="hired"), whole.hired)
    fresh = applicants(99, 50_000)
    assert remote.score(fresh, fresh.hired) == pytest.approx(
        local.score(fresh, fresh.hired), abs=0.003
    )
    assert remote.report_["train_accuracy"] == pytest.approx(remote.score(whole, whole.hired))
    assert remote.report_["train_positive_rate"] == pytest.approx(0.3, abs=1e-3)
    assert remote.report_["groups"] == local.report_["groups"]
    assert remote.report_["row_passes"] == pytest.approx(local.report_["row_passes"], rel=0.2)
    with pytest.warns(fairmetric.ModelWarning, match="these rows took part"):
        fairmetric.audit(remote, whole, probes=False)

    (_, (_, sample), *passes, _, _), traffic[:] = traffic, []
    on_dask.fit(clone(estimator), dd.from_map(applicants, range(4), rows=600_000), "hired")
    _, (_, larger_sample), *later, _, _ = traffic
    assert larger_sample < 1.2 * sample
    assert max(map(sum, later)) == max(map(sum, passes)) < 4000


def test_awkward_partitions_give_the_encoder_and_the_evaluation_of_the_whole_table(client):
    frame = dd.from_map(awkward, range(7), meta=awkward(5).iloc[:0])
    whole = pd.concat(map(awkward, range(7)), ignore_index=True)
    X, y, weights = whole.drop(columns=["hired", "weight"]), whole.hired, whole.weight
    assert len(whole) > _schema_sample.DRAWN_ROWS
    estimator = FairRepresentation(sensitive="group", mode="soft", prototypes=3)
    remote = on_dask.fit(clone(estimator), frame, "hired", sample_weight="weight")
    local = clone(estimator).fit(X, y, sample_weight=weights)
    assert remote.features_ == local.features_ and "team=gold" in remote.features_
    assert "tin" not in remote._model.to_json().split('"')
    assert sorted(remote.report_["notices"]) == sorted(local.report_["notices"])
    own, other = (model_file(model) for model in (remote, local))
    for columns in zip(own["encoder"]["numeric"], other["encoder"]["numeric"], strict=True):
        assert_same(*columns, 1e-10)

    # Without a step, the report has one evaluation. One step shows the gradient too.
    for steps in (0, 1):
        again = FairRepresentation(sensitive="group", init=local, max_iter=steps, sample="off")
        with without_doubts():
            there = on_dask.fit(clone(again), frame, "hired", sample_weight="weight")
            here = again.fit(X, y, sample_weight=weights)
        assert_same(there.report_["terms"], here.report_["terms"], 1e-6)
        np.testing.assert_allclose(there.prototypes_, here.prototypes_, atol=1e-5)
        for key in ("fingerprints", "sketches"):
            assert model_file(there)[key] == other[key]


@pytest.mark.parametrize(
    "settings",
    [
        {"use_group": True},
        {"mode": "code"},
        {"max_gap": 0.02, "use_group": True, "sensitive": ["group", "years>19"]},
        {"max_gap": 0.1, "each": True, "sensitive": ["group", "team"]},
        {"max_gap": 0.02, "use_group": True, "score_column": "skill"},
        {"max_gap": 0.02, "guide": "none", "fairness": "opportunity", "max_iter": 100},
    ],
)
def test_codes_meet_their_limits_on_all_rows_and_apply_as_in_memory(client, settings):
    frame, whole = both(range(3), 10_000)
    with without_doubts():
        estimator = FairRepresentation(**{"sensitive": "group", **settings})
        on_dask.fit(estimator, frame, "hired")
        figures = fairmetric.audit(estimator, whole, probes=False)
    assert (
        estimator.report_["train_gap"] <= settings.get("max_gap", 0.1)
        and figures["accuracy"] > 0.65
    )
    assert estimator.report_["train_code_distance"] == pytest.approx(figures["code_distance"])
    some, rows = frame[frame.years < 0], dd.concat([frame, frame[frame.years < 0]])
    assert on_dask.predict(estimator, some).compute().empty
    for method in (on_dask.predict, on_dask.predict_proba, on_dask.transform):
        expected = getattr(estimator, method.__name__)(whole)
        np.testing.assert_array_equal(method(estimator, rows).compute(), expected)


def test_workers_that_see_the_same_cards_have_different_seats(client):
    first, second = sorted(client.nthreads())
    seats = _seats.Seats(client).by_address()
    assert seats == {first: 0, second: 1}
    assert client.submit(_seats.own_seat, seats, workers=[second]).result() == 1

    def see(cards):
        before = os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        os.environ.update({} if cards is None else {"CUDA_VISIBLE_DEVICES": cards})
        return before

    before = client.run(see, "7,6", workers=[second])[second]
    try:
        assert _seats.Seats(client).by_address() == {first: 0, second: 0}
    finally:
        client.run(see, before, workers=[second])


def test_a_new_worker_takes_the_seat_of_one_that_left():
    hosts = {"a": "one", "b": "one", "c": "one", "d": "two"}
    client = SimpleNamespace(
        nthreads=lambda: hosts,
        run=lambda _, workers, on_error: {address: (hosts[address], None) for address in workers},
    )
    seats = _seats.Seats(client)
    assert seats.by_address() == {"a": 0, "b": 1, "c": 2, "d": 0}
    hosts["e"] = hosts.pop("b")
    assert seats.by_address() == {"a": 0, "e": 1, "c": 2, "d": 0}


@pytest.mark.skipif(os.environ.get("FAIRMETRIC_SKIP_GPU_TESTS") == "1", reason="needs an adapter")
def test_gpu_workers_fit_as_the_cpu_does_in_less_memory_than_their_partitions_take(client):
    frame, whole = both(range(6), 3000)
    estimator = FairRepresentation(sensitive="group", mode="soft", prototypes=4, sample="off")
    with without_doubts():
        start = estimator.fit(whole.drop(columns="hired"), whole.hired)
        again = FairRepresentation(sensitive="group", init=start, max_iter=2, sample="off")
        on_cpu = on_dask.fit(clone(again), frame, "hired")
        again.set_params(device="gpu", gpu_memory=160_000)
        on_gpu = on_dask.fit(again, frame, "hired")
    assert on_gpu.report_["device"]["backend"] == "gpu"
    assert_same(on_gpu.report_["terms"], on_cpu.report_["terms"], 1e-4)


def test_sorted_partitions_draw_as_one_batch_and_raise_no_alarm():
    rows = applicants(0, 6000).sort_values("skill", ignore_index=True)
    estimator = FairRepresentation(sensitive="group", mode="soft", form="drawn")
    expected = estimator.fit(rows, rows.hired).transform(rows)
    frame = dd.from_pandas(rows, npartitions=10)
    assert (on_dask.transform(estimator, frame).compute(scheduler="sync") == expected).all().all()
    with pytest.warns(fairmetric.ModelWarning, match="`skill` is far"):
        on_dask.predict(estimator, frame.assign(skill=frame.skill * 1000)).compute(scheduler="sync")


def test_rows_without_a_label_count_as_they_do_in_memory(client):
    def of_a_lender(seed):
        rows = applicants(seed, 5000)
        return rows.assign(hired=rows.hired.where(rows.skill > 0))

    frame, fresh = (dd.from_map(of_a_lender, seeds) for seeds in ([0, 1], [2, 3]))
    with without_doubts():
        model = on_dask.fit(FairRepresentation(sensitive="group"), frame, "hired")
        remote = on_dask.audit(model, fresh, probes=False)
        local = fairmetric.audit(model, pd.concat(map(of_a_lender, [2, 3])), probes=False)
    assert model.report_["rows"] == remote["rows"] == 10_000 and remote["code_distance"] < 0.06
    for key in ("decision_gap", "accuracy", "certificate"):
        assert_same(remote[key], local[key], 1e-9, key)


def test_an_audit_counts_all_rows_and_knows_seen_and_repeated_ones(client):
    seen = applicants(0, 30_000)
    estimator = FairRepresentation(sensitive="group", mode="code").fit(seen, seen.hired)
    frame, whole = both(range(1, 4), 30_000)
    frame, whole = (own.assign(town=own.team.where(own.years > 2)) for own in (frame, whole))
    two = {"sensitive": ["town=red", "years>=38"]}
    for groups in ({}, two, two | {"each": True}):
        remote = on_dask.audit(estimator, frame, probes=False, **groups)
        local = fairmetric.audit(estimator, whole, probes=False, **groups)
        assert remote["auc"] == pytest.approx(local["auc"], abs=0.01) and remote["certificate"]
        for key in local.keys() - {"auc", "notices"}:
            assert_same(remote[key], local[key], 1e-9, key)
    for seeds, cause in [([0], "these rows took"), ([1, 0, 2], "more of"), ([1] * 9, "repeated")]:
        with pytest.warns(fairmetric.ModelWarning, match=f"no certificate: .*{cause}"):
            on_dask.audit(estimator, dd.from_map(applicants, seeds, rows=30_000), probes=False)


def test_a_fault_on_a_worker_names_its_row_and_other_mistakes_their_cause(client, people):
    def with_a_slip(seed):
        rows = applicants(seed, 50_000).assign(weight=1.0)
        rows.loc[4, "weight"] = -1.0 if seed else 1.0
        return rows

    estimator, frame = FairRepresentation(sensitive="group"), dd.from_pandas(people, npartitions=2)
    with pytest.raises(ValueError, match="row 50005, column `weight`: `-1` is a negative"):
        on_dask.fit(estimator, dd.from_map(with_a_slip, range(2)), "hired", sample_weight="weight")
    with pytest.raises(ValueError, match="target: no column is named `hird`"):
        on_dask.fit(estimator, frame, "hird")
    with pytest.raises(ValueError, match="no rows"):
        on_dask.fit(estimator, frame[frame.years < 0], "hired")
    with pytest.raises(TypeError, match="Dask DataFrame, not pandas"):
        on_dask.fit(estimator, people, "hired")
    with pytest.warns(InputNotice, match="fairmetric.dask leaves"), without_doubts():
        FairRepresentation(sensitive=(), max_iter=20).fit(frame[["skill", "years"]])


@pytest.mark.parametrize("settings", [{"mode": "soft", "max_iter": 100}, {"max_gap": 0.03}])
def test_killing_a_worker_in_the_middle_changes_nothing(client, monkeypatch, settings):
    frame = dd.from_map(applicants, range(4), rows=10_000)
    estimator = FairRepresentation(sensitive="group", **settings)
    ask, asked, killed = _shards.Shards.ask, [], []

    def with_a_death(self, context, question):
        asked.append(question)
        # For a soft model, this falls between a forward pass and its backward one.
        if len(asked) == 6:
            holder = client.who_has(self._parts[:1])[self._parts[0].key][0]
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)
        return ask(self, context, question)

    with without_doubts():
        expected = model_file(on_dask.fit(clone(estimator), frame, "hired"))
        monkeypatch.setattr(_shards.Shards, "ask", with_a_death)
        assert model_file(on_dask.fit(estimator, frame, "hired")) == expected
    client.wait_for_workers(2)
    assert killed and killed[0] not in client.run(os.getpid).values()


def test_lists_durations_and_partitions_are_read_as_in_memory(client, tmp_path):
    rows = applicants(7, 70_000)
    points = np.column_stack([rows.pop("skill"), np.arange(len(rows)) % 7]).astype("f4")
    rows["point"], rows["tags"] = list(points), [["a"], ["b", "c"]] * 35_000
    rows["wait"] = pd.to_timedelta(rows.pop("years"), unit="D")
    rows.to_parquet(tmp_path / "table", partition_cols=["team"])
    frame = dd.read_parquet(tmp_path / "table", dtype_backend="pyarrow")
    model = on_dask.fit(FairRepresentation(sensitive="group", ignore="tags"), frame, "hired")
    assert model.columns_ == ["point[0]", "point[1]", "wait", "team"]
    rows = frame.compute()
    local = clone(model).fit(rows, rows.hired)
    assert model.score(rows, rows.hired) == pytest.approx(local.score(rows, rows.hired), abs=0.005)
    np.testing.assert_array_equal(on_dask.predict(model, frame).compute(), model.predict(rows))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fairmetric.ModelWarning)
        found = on_dask.audit(model, frame, probes=False)["accuracy"]
    assert found == pytest.approx(model.score(rows, rows.hired))


def test_a_frame_that_is_sorted_by_group_is_released_within_the_gap(client):
    whole = applicants(0, 16_000).assign(person=np.arange(16_000))
    whole.loc[::40, "group"], whole.loc[1:3, "group"] = "c", None
    whole = whole.astype({"team": "category"}).sort_values("group", ignore_index=True)
    parts = [whole[:5000], whole[:0], whole[5000:5010], whole[5010:11_000], whole[11_000:]]
    how = {"keep": ["person"], "ids": "person", "max_gap": 0.03, "return_report": True}
    with pytest.warns(fairmetric.ModelWarning) as caught:
        released, report = fairmetric.release(dd.from_map(lambda own: own, parts), "group", **how)
    assert ["3 rows lack", "the order o"] == [str(own.message)[:11] for own in caught]
    assert isinstance(released, dd.DataFrame)
    assert list(released.map_partitions(len).compute()) == [len(own) for own in parts]
    got, known = released.compute(), whole.group.notna()
    assert got.index.equals(whole.index) and got.person.equals(whole.person)
    recounted = distance(got.drop(columns="person")[known], whole.group[known])
    assert recounted == pytest.approx(report["gap"]) and recounted <= 0.03
    assert report["groups"] == whole.group.value_counts().to_dict()
    error = ((got.years - whole.years) ** 2).mean() / whole.years.var(ddof=0)
    assert report["retained"]["years"] == pytest.approx(1 - error) and error < 0.15


def test_a_release_on_dask_is_cut_into_batches_and_balanced_within_labels(client):
    frame, whole = both(range(3), 8000)
    how = {"fairness": "odds", "y": "hired", "return_report": True}
    with distributed.get_task_stream(client) as stream:
        released, report = fairmetric.release(frame, "group", **how)
    assert sum(str(task["key"]).startswith("_release") for task in stream.data) > 2
    got = released.compute().reset_index(drop=True)
    assert got.hired.tolist() == whole.hired.tolist()
    gaps = [distance(got.loc[own.index], own.group) for _, own in whole.groupby("hired")]
    assert max(gaps) <= report["gap"] + 1e-12 <= 0.02
    in_memory = fairmetric.release(whole, "group", **how)[1]
    assert report["retained"] == pytest.approx(in_memory["retained"], abs=0.02)

    named = whole[:2000].set_axis(pd.Index(np.arange(2000) + 7000, name="person"))
    with pytest.warns(InputNotice, match="the index is left out"):
        got = fairmetric.release(dd.from_pandas(named, npartitions=2), "group").compute()
    assert got.index.name is None and got.index.tolist() == list(range(2000))

    # The schema sample lacks at least one of the two rows.
    def twice(number):
        people = np.arange(130_000) + 130_000 * number
        return applicants(number, 130_000).assign(
            person=np.where(people == 220_000, 210_000, people)
        )

    with pytest.raises(ValueError, match="ids in `person` repeat"):
        fairmetric.release(dd.from_map(twice, range(3)), "group", ids="person")
    lone = whole.assign(group=whole.group.mask(whole.index == 9, "c"))
    with pytest.raises(MissedLimitError, match="`c` has only 1 row"):
        fairmetric.release(dd.from_pandas(lone, npartitions=3), "group")
