"""A balanced release in plain NumPy, to time ours against.

    release.py TABLE.csv SENSITIVE OUTPUT.csv

It deals the groups evenly to clusters, and halves those along the main axis down to single ones.
In blocks of 1,024 clusters it then takes three rounds of 30 Sinkhorn steps, each rounded greedily.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd

RANDOM = np.random.default_rng(0)
MAX_GAP, BLOCK, ROUNDS, STEPS = 0.02, 1024, 3, 30


def features(table: pd.DataFrame) -> Any:
    numbers = table.select_dtypes("number")
    z = ((numbers - numbers.mean()) / numbers.std()).to_numpy("f4")
    z = np.where(abs(z) > 3, np.sign(z) * (3 + np.log1p(np.maximum(abs(z) - 3, 0))), z)
    hot = [pd.get_dummies(table[name]).to_numpy("f4") for name in table if name not in numbers]
    return np.hstack([z, *hot])


def quotas(sizes: Any) -> Any:
    """Clusters × groups, with the fewest rows of the smallest group that meet the gap."""
    for each in range(1, sizes.min() + 1):
        count = sizes.min() // each
        dealt = [
            RANDOM.permutation(size // count + (np.arange(count) < size % count)) for size in sizes
        ]
        shares = np.array(dealt) / sizes[:, None]
        if abs(shares[:, None] - shares).sum(2).max() / 2 <= MAX_GAP and sum(dealt).min() >= 5:
            break
    return np.column_stack(dealt)


def halves(x: Any, rows: list[Any], wanted: Any) -> Any:
    sample = np.vstack([x[own[:: len(own) // 256 + 1]] for own in rows])
    sample -= sample.mean(0)
    axis = sample[0]
    for _ in range(3):
        axis = sample.T @ (sample @ axis)
        axis /= np.linalg.norm(axis) + 1e-20
    ordered = [own[np.argsort(x[own] @ axis)] for own in rows]
    return zip(*(np.split(own, [n]) for own, n in zip(ordered, wanted, strict=True)), strict=True)


def rounded(scores: Any, room: Any) -> Any:
    """Rows ask for their best cluster with room, and those with most to lose get it."""
    chosen, waiting = np.empty(len(scores), int), np.arange(len(scores))
    while len(waiting):
        places = np.flatnonzero(room)
        own = scores[np.ix_(waiting, places)] if len(waiting) < len(scores) else scores[:, places]
        best, rows = own.argmax(1), np.arange(len(own))
        top, own[rows, best] = own[rows, best], -np.inf
        order = np.lexsort((own.max(1) - top, best))
        asked = places[best[order]]
        is_taken = np.arange(len(asked)) - np.searchsorted(asked, asked) < room[asked]
        chosen[waiting[order[is_taken]]] = asked[is_taken]
        room, waiting = (
            room - np.bincount(asked[is_taken], minlength=len(room)),
            waiting[order[~is_taken]],
        )
    return chosen


def improve(x: Any, rows: list[Any], quota: Any, first: int, cluster: Any) -> None:
    everyone = np.concatenate(rows)
    for _ in range(ROUNDS):
        order = everyone[np.argsort(cluster[everyone])]
        sizes = quota.sum(1)
        centres = np.add.reduceat(x[order], np.cumsum(sizes) - sizes) / sizes[:, None].astype("f4")
        spread = ((x[everyone] - centres[cluster[everyone] - first]) ** 2).sum(1).mean()
        scaled = centres / (0.1 * spread + 1e-6)
        for own, wanted in zip(rows, quota.T, strict=True):
            scores = x[own] @ (2 * scaled).T - (centres * scaled).sum(1)
            scores -= scores.max(1, keepdims=True)
            scores -= scores.max(0)
            weights, prices = np.exp(np.maximum(scores, -30)), np.ones(len(wanted), "f4")
            for _ in range(STEPS):
                prices = wanted.astype("f4") / ((1 / (weights @ prices)) @ weights)
            cluster[own] = first + rounded(scores + np.log(prices), wanted)


def split(x: Any, rows: list[Any], quota: Any, first: int, cluster: Any, in_block: bool) -> None:
    if len(quota) == 1:
        cluster[np.concatenate(rows)] = first
        return
    half, is_small = len(quota) // 2, len(quota) <= BLOCK
    lower, upper = halves(x, rows, quota[:half].sum(0))
    split(x, list(lower), quota[:half], first, cluster, is_small)
    split(x, list(upper), quota[half:], first + half, cluster, is_small)
    if is_small and not in_block:
        improve(x, rows, quota, first, cluster)


def release(table: pd.DataFrame, sensitive: str) -> pd.DataFrame:
    group, table = pd.factorize(table[sensitive])[0], table.drop(columns=sensitive)
    rows = [np.flatnonzero(group == own) for own in range(group.max() + 1)]
    cluster = np.empty(len(table), int)
    split(features(table), rows, quotas(np.bincount(group)), 0, cluster, in_block=False)

    def centres(column: Any) -> Any:
        if column.dtype.kind in "if":
            return (np.bincount(cluster, column) / np.bincount(cluster)).round(3)[cluster]
        codes, names = pd.factorize(column)
        votes = np.bincount(
            cluster * len(names) + codes, minlength=(cluster.max() + 1) * len(names)
        )
        return pd.Categorical.from_codes(votes.reshape(-1, len(names)).argmax(1)[cluster], names)

    return pd.DataFrame({name: centres(column) for name, column in table.items()})


if __name__ == "__main__":
    release(pd.read_csv(sys.argv[1], engine="pyarrow"), sys.argv[2]).to_csv(
        sys.argv[3], index=False
    )
