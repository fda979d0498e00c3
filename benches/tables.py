"""Large tables of Adult's shape, and large sets of triplets, written in parts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

ADULT = Path(__file__).resolve().parent.parent / "datasets/adult-train.csv.gz"
PART_ROWS = 1_000_000
# The most that is added to each, in whole units. Only a gain or a loss that is there is moved.
JITTER = {"age": 2, "education-num": 1, "hours-per-week": 3, "capital-gain": 50, "capital-loss": 50}


def adult_like(rows: int, seed: int) -> pd.DataFrame:
    """Adult's rows drawn with replacement, and jittered until next to none are equal.

    `minority` parts 0.1% of the rows from the two sexes. They are among the better paid.
    """
    random = np.random.default_rng(seed)
    adult = pd.read_csv(ADULT).drop(columns="fnlwgt")
    adult = adult.astype({name: "category" for name in adult if name not in JITTER})
    table = adult.iloc[random.integers(0, len(adult), rows)].reset_index(drop=True)
    for name, most in JITTER.items():
        noise = random.uniform(-most, most, rows).round(3)
        table[name] = (table[name] + noise * (table[name] > 0)).round(3)
    odds = np.where(table["education-num"] > 12, 3.0, 1.0)
    is_few = random.random(rows) < 0.001 * odds / odds.mean()
    table["minority"] = table["sex"].cat.add_categories("Few").mask(is_few, "Few")
    return table


def write_parts(folder: Path, rows: int, seed: int, ending: str, drop: str = "minority") -> Path:
    if not folder.exists():
        folder.mkdir(parents=True)
        for part, first in enumerate(range(0, rows, PART_ROWS)):
            frame = adult_like(min(PART_ROWS, rows - first), 1000 * seed + part).drop(columns=drop)
            table = pa.Table.from_pandas(frame, preserve_index=False)
            path = folder / f"part-{part}.{ending}"
            if ending == "parquet":
                pyarrow.parquet.write_table(table, path)
            else:
                pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return folder


def write_triplets(folder: Path, count: int, items: int = 100_000, features: int = 64) -> Path:
    """Items, and answers under a metric of rank 16 with logistic noise that flips about a tenth."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    x = random.normal(size=(items, features))
    points = (x @ random.normal(size=(features, 16)) / features**0.5).astype("f4")
    answers = random.integers(0, items, (count, 3), "i4")
    for block in np.array_split(answers, max(1, count // 100_000)):
        anchor, near, far = (points[column] for column in block.T)
        lead = ((anchor - far) ** 2 - (anchor - near) ** 2).sum(1)
        is_turned = lead + 2.5 * random.logistic(size=len(block)) < 0
        block[is_turned] = block[is_turned][:, [0, 2, 1]]
    np.save(folder / "items.npy", x)
    np.save(folder / "triplets.npy", answers)
    return folder
