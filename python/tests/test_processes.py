"""Threads, signals, forks and clusters."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from dask.distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV

from fairmetric import FairRepresentation

# Only a hang reaches this.
PATIENCE = 120


def prototypes(people, n_jobs=None):
    model = FairRepresentation(sensitive="group", n_jobs=n_jobs)
    return model.fit(people, people.hired).prototypes_.tolist()


def test_threads_change_nothing(people):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(prototypes, [people] * 4, [1, 3, -1, None])
    assert others == [first] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_fits_after_its_parent_has(people):
    expected = prototypes(people)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(prototypes, [people]).get(PATIENCE) == expected


def test_ctrl_c_ends_a_long_fit_while_other_threads_run():
    # The fit would take hours, and the timer's thread only runs if the fit lets go of the GIL.
    script = """
import signal, threading, numpy, fairmetric
X = numpy.random.default_rng(0).normal(size=(20_000, 20))
model = fairmetric.FairRepresentation(prototypes=200, restarts=8, max_iter=10**6, n_jobs=1)
threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    model.fit(X, X[:, 0] > 0, sensitive_features=X[:, 1] > 0)
except KeyboardInterrupt:
    print("interrupted", hasattr(model, "prototypes_"))
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout.strip()) == (0, "interrupted False"), done.stderr


def worker_id(estimator, X, y):
    return os.getpid()


def test_a_search_runs_on_a_dask_cluster(people):
    X, y = people[["skill", "years", "team"]], people.hired

    def search(n_jobs):
        grid = {"prototypes": [3, 4, 5], "parity_weight": [0.1, 0.5]}
        scoring = {"accuracy": "accuracy", "worker": worker_id}
        sweep = GridSearchCV(
            FairRepresentation(), grid, cv=2, scoring=scoring, refit="accuracy", n_jobs=n_jobs
        )
        return sweep.fit(X, y, sensitive_features=people.group).cv_results_

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        remote, workers = search(-1), set(client.run(os.getpid).values())
    assert set(remote["split0_test_worker"]) | set(remote["split1_test_worker"]) <= workers
    assert list(remote["mean_test_accuracy"]) == list(search(1)["mean_test_accuracy"])
