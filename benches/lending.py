"""A lender's job on Adult and on simulated applicants: several attributes, a score, and `tune`.

    python benches/lending.py target/release/fairmetric [each score tune limits exports]

It needs pandas, pyarrow, scikit-learn, LightGBM and onnxruntime.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import population
import tables
from printing import header, row
from sklearn.model_selection import cross_val_predict

DATASETS = Path(__file__).resolve().parent.parent / "datasets"
ADULT = [DATASETS / f"adult-{split}.csv.gz" for split in ("train", "test")]
THREE = "--sensitive sex --sensitive race --sensitive age>=62"
SEEDS = range(3)


class Job:
    def __init__(self, binary: str, scratch: Path) -> None:
        self.binary, self.scratch, self.model = binary, scratch, scratch / "model.json"

    def run(self, command: str, *more: Any) -> Any:
        words = [self.binary, "--json", *command.split(), *map(str, more)]
        return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)

    def on_adult(self, command: str, files: list[Path] = ADULT) -> list[Any]:
        rest = [files[0], "--test", files[1], "--target", "income", "-o", self.model]
        return [self.run(command, *rest, "--seed", seed) for seed in SEEDS]


def mean(reports: list[Any], figure: Any) -> float:
    return float(np.mean([figure(report) for report in reports]))


def each(job: Job) -> None:
    names = ["sex", "race", "age>=62"]
    header("Three attributes", "Flags", "Accuracy", "Accepted", "Training gap", *names)
    for flags in ["--each --max-gap 0.02 --prototypes 2", "--each", ""]:
        reports = job.on_adult(f"fit lfr {THREE} {flags}")
        tests = [report["test"] for report in reports]
        accepted = mean(
            tests,
            lambda t: sum(g["rows"] * g["positive_rate"] for g in t["groups"].values()) / t["rows"],
        )
        gaps = [mean(tests, lambda t, n=name: t["attributes"][n]["decision_gap"]) for name in names]
        widest = max(report["train_gap"] for report in reports)
        row(flags, mean(tests, lambda t: t["accuracy"]), accepted, widest, *gaps)


def score(job: Job) -> None:
    train, test = map(pd.read_csv, ADULT)
    x = pd.concat([train, test]).drop(columns=["sex", "income"])
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    own, new, y = x[: len(train)], x[len(train) :], train["income"] == ">50K"
    peer = lightgbm.LGBMClassifier(verbose=-1).fit(own, y)
    chances = {
        "in sample": peer.predict_proba(own),
        "out of fold": cross_val_predict(peer, own, y, method="predict_proba"),
    }

    def points(chances: Any) -> Any:
        return (600 + 20 * np.log2(chances[:, 1] / chances[:, 0])).round()

    header("12 grades", "Starts from", "AUC", "Accuracy", "Code distance")
    files = [job.scratch / "train.csv", job.scratch / "test.csv"]
    test.assign(points=points(peer.predict_proba(new))).to_csv(files[1], index=False)
    for name in ["our guide", *chances]:
        train.assign(points=points(chances.get(name, chances["in sample"]))).to_csv(
            files[0], index=False
        )
        flag = "--score" if name in chances else "--ignore"
        command = f"fit lfr --sensitive sex --max-gap 0.02 --prototypes 12 {flag} points"
        tests = [report["test"] for report in job.on_adult(command, files)]
        row(name, *(mean(tests, lambda t, k=k: t[k]) for k in ("auc", "accuracy", "code_distance")))


def tune(job: Job) -> None:
    header("Tuning", "Command", "Accuracy", "Decision gap", "Seconds")
    for command in ["fit lfr", "tune", "tune --mode soft"]:
        reports = job.on_adult(f"{command} --sensitive sex --max-gap 0.02")
        figures = (mean(reports, lambda r, k=k: r["test"][k]) for k in ("accuracy", "decision_gap"))
        row(command, *figures, float(np.median([report["seconds"] for report in reports])))


def applicants(rows: int, seed: int) -> Any:
    """The usual population, with a second attribute of four groups that shows in two columns."""
    table = population.draw(rows, seed)
    noise = np.random.default_rng(seed + 1).normal(size=rows)
    band = np.digitize(0.6 * table["x1"] + table["x5"] + noise, [-2.5, -1.2, 1.5])
    return table.assign(band=np.array(list("klmn"))[band])


def limits(job: Job) -> None:
    header("How often the limits hold", "Rows", "Fits", "Above", "Mean gap", "Mean limit")
    everyone, sample = job.scratch / "population.parquet", job.scratch / "sample.parquet"
    truth, codes = applicants(200_000, 10**6), job.scratch / "codes.parquet"
    truth.to_parquet(everyone)
    for rows in (2000, 10_000):
        found = []
        for seed in range(40):
            applicants(rows, 2 * seed).to_parquet(sample)
            roles = "--sensitive group --sensitive band --each --target y"
            report = job.run(f"fit lfr {roles} --seed {seed}", sample, "-o", job.model)
            job.run("transform", job.model, everyone, "-o", codes)
            for name, own in report["attributes"].items():
                shares = pd.crosstab(truth[name], pd.read_parquet(codes)["code"], normalize="index")
                gap = np.abs(shares.to_numpy()[:, None] - shares.to_numpy()).sum(axis=2).max() / 2
                found.append((gap, own["gap_upper_limit"]))
        gaps, most = np.reshape(found, (-1, 2, 2)).T
        row(
            rows,
            gaps.shape[1],
            (gaps > most).any(axis=0).sum(),
            gaps.max(0).mean(),
            most.max(0).mean(),
        )


def exports(job: Job) -> None:
    header("ONNX against `transform`", "Flags", "Rows", "Other codes", "Seconds")
    table, graph = tables.adult_like(10**6, 0).assign(fnlwgt=0), job.scratch / "model.onnx"
    rows, codes = job.scratch / "rows.parquet", job.scratch / "codes.parquet"
    table.to_parquet(rows)
    for flags in ["--sensitive sex", "--sensitive sex --max-gap 0.02 --prototypes 12"]:
        job.on_adult(f"fit lfr --ignore fnlwgt {flags}")
        job.run("export", job.model, "-o", graph)
        job.run("transform", job.model, rows, "-o", codes)
        session = onnxruntime.InferenceSession(graph)
        kinds = {"tensor(double)": float, "tensor(string)": object}
        feed = {one.name: table[one.name].to_numpy(kinds[one.type]) for one in session.get_inputs()}
        started, found = time.perf_counter(), []
        for first in range(0, len(table), 10_000):
            found += session.run(["code"], {k: v[first:][:10_000] for k, v in feed.items()})
        others = (np.concatenate(found) != pd.read_parquet(codes)["code"]).sum()
        row(flags, len(table), others, time.perf_counter() - started)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (each, score, tune, limits, exports):
            if part.__name__ in (sys.argv[2:] or [part.__name__]):
                part(Job(sys.argv[1], Path(folder)))
