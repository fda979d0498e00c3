"""Prints what a released table is good for, beside other ways to hide a group, and its time.

    release.py [use] [others] [speed]

It needs a release build of the program, GNU time, LightGBM, fairlearn, pandas and pyarrow.
Training and test rows are released apart. Boosted trees learn from the first, and are scored on
the second.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tables
from fairlearn.preprocessing import CorrelationRemover
from lightgbm import LGBMClassifier
from peers import release as recipe
from printing import header, row
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = os.environ.get("FAIRMETRIC_BIN", ROOT / "target/release/fairmetric")
FOLDER = tempfile.TemporaryDirectory()
SCRATCH = Path(FOLDER.name)
SEEDS = range(3)
# The training rows and the test rows.
Split = list[Any]


def trees() -> Any:
    return LGBMClassifier(n_estimators=60, num_leaves=16, learning_rate=0.15, verbose=-1)


def typed(split: Split) -> Split:
    both = pd.concat(split, ignore_index=True)
    both = both.astype({name: "category" for name in both if both[name].dtype.kind not in "if"})
    return [both[: len(split[0])], both[len(split[0]) :]]


def predicted(x: Split, y: Any) -> Any:
    train, test = typed(x)
    return trees().fit(train, y).predict_proba(test)[:, 1]


def auc(x: Split, y: Split) -> float:
    return float(roc_auc_score(y[1], predicted(x, y[0])))


def probe(x: Split, groups: Split) -> float:
    """Of several groups, the one that is easiest to tell from the rest."""
    return max(auc(x, [own == name for own in groups]) for name in np.unique(groups[0])[-5:])


def run(*words: Any) -> Any:
    """Runs a command, and returns its output, its seconds and its peak memory."""
    # A child of this process would report this one's memory as its own peak.
    timed = ["/usr/bin/time", "-f", "%e %M", *map(str, words)]
    done = subprocess.run(timed, capture_output=True, text=True, check=True)
    seconds, kilobytes = done.stderr.splitlines()[-1].split()
    return done.stdout, float(seconds), int(kilobytes) * 1024


def released(x: Split, groups: Split, seed: int, *flags: str) -> Split:
    def one(table: Any, group: Any) -> Any:
        table.assign(group=np.asarray(group)).to_parquet(
            data := SCRATCH / "in.parquet", index=False
        )
        words = ["--sensitive", "group", "--seed", seed, "--device", "cpu", *flags]
        run(PROGRAM, "release", data, *words, "-o", SCRATCH / "out.parquet")
        return pd.read_parquet(SCRATCH / "out.parquet")

    return list(map(one, x, groups))


def adult(*hidden: str) -> tuple[Split, Split]:
    """Its columns but for these, and all of them."""
    whole = [pd.read_csv(ROOT / f"datasets/adult-{own}.csv.gz") for own in ("train", "test")]
    return [own.drop(columns=["income", "fnlwgt", *hidden]) for own in whole], whole


def sparse_counts(rows: int, seed: int) -> Any:
    """100 counts, a group and four withheld conditions, which all follow six hidden factors."""
    law, random = np.random.default_rng(0), np.random.default_rng(seed)
    loadings = 0.8 * law.normal(size=(6, 100)) * (law.random((6, 100)) < 0.3)
    group = random.random((rows, 1)) < 0.35
    factors = random.normal(size=(rows, 6)) + 0.3 * group
    rates = law.normal(-2.3, 0.8, 100) + factors @ loadings + group * law.normal(0, 0.4, 100)
    counts = random.poisson(np.exp(np.minimum(rates, 4)))
    margins = factors @ law.normal(0, 0.7, (6, 4)) + 0.8 * (
        counts[:, law.choice(100, (4, 3))] > 0
    ).sum(2)
    conditions = margins + random.logistic(size=(rows, 4)) > 1.5
    return pd.DataFrame(counts).add_prefix("c"), group[:, 0], conditions.T


def use() -> None:
    names = ["raw AUC", "NumPy recipe's", "ours", "accuracy", "gap", "probe"]
    header("Released at a gap of 0.02", "table", *names)

    def line(name: str, cases: list[tuple[Split, Split, list[Split]]], *flags: str) -> None:
        figures = []
        for seed, (x, groups, tasks) in enumerate(cases):
            ours = released(x, groups, seed, *flags)
            plain = [
                recipe.release(own.assign(group=np.asarray(group)), "group")
                for own, group in zip(x, groups, strict=True)
            ]
            found = probe(ours, groups)
            for y in tasks:
                scores = predicted(ours, y[0])
                rates = pd.Series(scores > 0.5).groupby(np.asarray(groups[1])).mean()
                accuracy = np.mean((scores > 0.5) == y[1])
                figures.append(
                    [
                        auc(x, y),
                        auc(plain, y),
                        roc_auc_score(y[1], scores),
                        accuracy,
                        np.ptp(rates),
                        found,
                    ]
                )
        row(name, *np.mean(figures, 0))

    for sensitive in ("sex", "race"):
        x, whole = adult(sensitive)
        rich = [own.income == ">50K" for own in whole]
        line(
            f"Adult by {sensitive}", [(x, [own[sensitive] for own in whole], [rich]) for _ in SEEDS]
        )
    x, whole = adult("sex")
    scores = [
        cross_val_predict(trees(), typed(x)[0], rich[0], method="predict_proba")[:, 1],
        predicted(x, rich[0]),
    ]
    x = [own.assign(score=score) for own, score in zip(x, scores, strict=True)]
    line(
        "The same with a score",
        [(x, [own.sex for own in whole], [rich]) for _ in SEEDS],
        "--preserve",
        "score",
    )

    german, cases = pd.read_csv(ROOT / "datasets/german.csv"), []
    for seed in range(20):
        order = german.sample(frac=1, random_state=seed)
        split = [order[:600], order[600:]]
        x = [own.drop(columns=["age", "credit"]) for own in split]
        cases.append(
            (x, [own.age > 25 for own in split], [[own.credit == "good" for own in split]])
        )
    line("German credit by age", cases)
    cases = []
    for seed in SEEDS:
        x, groups, tasks = zip(
            sparse_counts(30_000, 1 + seed), sparse_counts(15_000, 9 + seed), strict=True
        )
        cases.append((list(x), list(groups), [list(own) for own in zip(*tasks, strict=True)]))
    line("Sparse counts", cases)


def leace(x: Any, group: Any) -> Callable[[Any], Any]:
    """Belrose et al. 2023: the least change after which no linear model can tell the group."""
    centred = x - x.mean(0)
    shift = centred.T @ (group - group.mean())
    reader = np.linalg.pinv(centred.T @ centred, hermitian=True) @ shift
    return lambda rows: rows - np.outer((rows - x.mean(0)) @ reader / (shift @ reader), shift)


def others() -> None:
    x, whole = adult("sex", "hours-per-week", "education", "education-num")
    male = [own.sex == "Male" for own in whole]
    tasks = [
        [own.income == ">50K" for own in whole],
        [own["hours-per-week"] > 40 for own in whole],
        [own["education-num"] >= 13 for own in whole],
    ]
    header("Adult without hours and education", "method", "probe", "income", "long hours", "degree")

    def line(name: str, *versions: Split) -> None:
        row(name, *np.mean([[auc(own, y) for y in (male, *tasks)] for own in versions], 0))

    line("Drop the column", x)
    hot = [pd.get_dummies(own).to_numpy(float) for own in typed(x)]
    with_group = [np.column_stack(own) for own in zip(male, hot, strict=True)]
    remover = CorrelationRemover(sensitive_feature_ids=[0]).fit(with_group[0])
    line("CorrelationRemover", [pd.DataFrame(remover.transform(own)) for own in with_group])
    erase = leace(hot[0], male[0].to_numpy(float))
    line("LEACE", [pd.DataFrame(erase(own)) for own in hot])

    files, model = [SCRATCH / "train.csv", SCRATCH / "test.csv"], SCRATCH / "model.json"
    for file, own, rest in zip(files, x, whole, strict=True):
        own.assign(sex=rest.sex, income=rest.income).to_csv(file, index=False)
    for name, flags in [
        ("Our code for income", []),
        ("The same with 16 codes", ["--prototypes", 16]),
    ]:
        run(
            PROGRAM,
            "fit",
            "lfr",
            files[0],
            "--sensitive",
            "sex",
            "--target",
            "income",
            *flags,
            "-o",
            model,
        )
        codes = [json.loads(run(PROGRAM, "transform", model, own, "--json")[0]) for own in files]
        line(name, [pd.DataFrame(own["data"]) for own in codes])
    line("Our release", *(released(x, male, seed) for seed in SEEDS))


def speed() -> None:
    header("Adult's shape, from CSV to CSV", "tool", "rows", "seconds", "share", "bytes a row")
    output = SCRATCH / "out.csv"
    for rows in (10**5, 10**6, 10**7):
        data = tables.write_parts(SCRATCH / str(rows), rows, 1, "csv")
        words = ["--sensitive", "sex", "--device", "cpu", "--json", "-o", output]
        report, seconds, peak = run(PROGRAM, "release", data, *words)
        row("fairmetric", rows, seconds, json.loads(report)["backend_share"], peak / rows)
        if rows == 10**6:
            peer = ROOT / "benches/peers/release.py"
            _, seconds, peak = run(sys.executable, peer, data / "part-0.csv", "sex", output)
            row("NumPy", rows, seconds, "", peak / rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (use, others, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    for name in parser.parse_args().parts or parts:
        parts[name]()
