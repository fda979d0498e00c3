"""Simulated applicants, of whom any number can be drawn."""

from typing import Any

import numpy as np
import pandas as pd

# The intercepts at which about 26% and 3% are positive.
COMMON, RARE = -1.9, -5.7


def draw(rows: int, seed: int, intercept: float = COMMON, noise: int = 0) -> Any:
    """A third are in group `b`, which shows in four columns and has the lower base rate.

    `noise` adds so many columns that tell nothing.
    """
    random = np.random.default_rng(seed)
    in_b = random.random(rows) < 1 / 3
    x = random.normal(size=(rows, 8)) + np.outer(in_b, [-0.7, -0.3, 0, 0, 1, 0, 0, 0])
    job = np.minimum(random.integers(0, 5, rows) + in_b * random.integers(0, 2, rows), 4)
    margin = 1.3 * x[:, 0] + 0.8 * x[:, 1] + 0.7 * x[:, 2] ** 2 + 0.6 * x[:, 1] * x[:, 3]
    margin += np.array([0.6, 0.3, 0, -0.3, -0.6])[job] + intercept
    table = pd.DataFrame(x.round(3), columns=[f"x{column}" for column in range(8)])
    return table.assign(
        job=np.array(list("pqrst"))[job],
        group=np.where(in_b, "b", "a"),
        y=(random.logistic(size=rows) < margin).astype(int),
        **{f"noise{column}": random.integers(0, 10, rows) for column in range(noise)},
    )
