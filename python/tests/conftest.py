import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("FAIRMETRIC_BIN", ROOT / "target/debug/fairmetric")).resolve()


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def cli():
    """Runs the `fairmetric` program, and returns its output, parsed if it is JSON."""

    def run(*arguments, memory=None):
        cap = ["prlimit", f"--data={memory}"] if memory else []
        words = [*cap, PROGRAM, *map(str, arguments)]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run


@pytest.fixture
def wine():
    frame = pd.read_csv(ROOT / "datasets/wine.csv")
    return frame.drop(columns="cultivar"), frame["cultivar"]


@pytest.fixture
def people():
    """Made-up rows whose label follows `skill`, which differs between the groups."""
    random, rows = np.random.default_rng(0), 600
    group = random.choice(["a", "b"], rows)
    skill = (random.normal(size=rows) + (group == "a")).round(3)
    return pd.DataFrame(
        {
            "skill": skill,
            "years": random.integers(0, 40, rows),
            "team": random.choice(["red", "green", "blue"], rows),
            "group": group,
            "hired": np.where(skill + random.normal(scale=0.3, size=rows) > 0.5, "yes", "no"),
        }
    )


def distance(released, groups, weights=None):
    """The largest total-variation distance between two groups' shares of the distinct rows."""
    rows = np.array(["|".join(map(str, row)) for row in released.itertuples(index=False)])
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights)
    counts = pd.crosstab(rows, np.asarray(groups), weights, aggfunc="sum").fillna(0).to_numpy()
    shares = counts / counts.sum(axis=0)
    return np.abs(shares[:, :, None] - shares[:, None, :]).sum(axis=0).max() / 2
