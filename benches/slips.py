"""How often an audit withholds its certificate: from honest rows, and after each slip.

Run it from a checkout, with the package installed: python benches/slips.py [TRIALS]
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

import fairmetric

Maker = Callable[[int, np.random.Generator], pd.DataFrame]
ADULT = pd.concat(pd.read_csv(f"datasets/adult-{part}.csv.gz") for part in ("train", "test"))


def adult(rows: int, random: np.random.Generator) -> pd.DataFrame:
    drawn = ADULT.drop(columns="fnlwgt").sample(rows, random_state=random)
    return drawn.rename(columns={"sex": "group", "income": "label"})


def simulated(columns: int, levels: int | None) -> Maker:
    """Uneven categories, or without `levels` measurements. Group and label lean on one each."""

    def make(rows: int, random: np.random.Generator) -> pd.DataFrame:
        cells = random.random((rows, columns)) ** 2
        frame = pd.DataFrame(cells if levels is None else np.floor(cells * levels)).add_prefix("x")
        frame["group"] = random.random(rows) < 0.2 + 0.6 * cells[:, 0]
        frame["label"] = random.random(rows) < 0.1 + 0.8 * cells[:, -1]
        return frame

    return make


def withheld(make: Maker, rows: int, seed: int) -> list[str]:
    table = make(2 * rows, np.random.default_rng(seed))
    train, fresh = table[:rows], table[rows:]
    hasty = fairmetric.FairRepresentation(sensitive="group", mode="soft", max_iter=0)
    model = hasty.fit(train, train.label)
    cases = {
        "honest": fresh,
        "twice": pd.concat([fresh] * 2),
        "20 times": pd.concat([fresh[: rows // 10]] * 20),
        "redrawn": fresh.sample(rows, replace=True, random_state=seed),
        "fit less one": train[1:],
        "fit twice": pd.concat([train] * 2),
        "before a split": pd.concat([train, fresh[: rows // 4]]),
        "half seen": pd.concat([train[: rows // 2], fresh[: rows // 2]]),
        "tenth seen": pd.concat([train[: rows // 10], fresh[rows // 10 :]]),
    }
    audits = ((name, fairmetric.audit(model, case, probes=False)) for name, case in cases.items())
    return [name for name, audit in audits if audit["certificate"] is None]


def main() -> None:
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    warnings.simplefilter("ignore")
    tables = {
        "4 measurements": simulated(4, None),
        "Adult": adult,
        "6 columns of 4 levels": simulated(6, 4),
        "3 columns of 4 levels": simulated(3, 4),
    }
    for name, make in tables.items():
        for rows in (1000, 10_000):
            counts = Counter(case for seed in range(trials) for case in withheld(make, rows, seed))
            print(f"{name}, {rows} rows, of {trials}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
