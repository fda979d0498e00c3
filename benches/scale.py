"""Prints the time to a model on large tables, all measured in one run.

    scale.py [--folder DIR] [rows] [few] [hundred] [triplets] [search] [cluster]

It needs a release build of the program and, for `cluster`, of the Python package with its `dask`
extra. The tables take 2.7 GB, and are kept if a folder is named.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import tables
from printing import header, row

ROOT = Path(__file__).resolve().parent.parent
ROWS = 10**7
PARTS = ["rows", "few", "hundred", "triplets", "search", "cluster"]
SOFT, WITHIN = ["--mode", "soft"], ["--max-gap", 0.01, "--prototypes", 4]


class Scale:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.model = binary, folder, folder / "model.json"

    def run(self, *arguments: Any) -> Any:
        """The program's report, with its wall time and its peak memory."""
        start = time.perf_counter()
        words = [self.binary, "--json", "--quiet", *map(str, arguments)]
        process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        report = json.loads(process.stdout.read())
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
        return {**report, "wall": time.perf_counter() - start, "peak": peak}

    def table(self, name: str, rows: int, seed: int, ending: str = "parquet") -> Path:
        drop = "sex" if name.startswith("few") else "minority"
        return tables.write_parts(self.folder / name, rows, seed, ending, drop)

    def fit(self, table: Path, fresh: Path, *flags: Any, groups: str = "sex") -> Any:
        roles = ["--sensitive", groups, "--target", "income"]
        fit = self.run("fit", "lfr", table, *roles, "-o", self.model, *flags)
        audit = self.run("audit", self.model, fresh)
        figures = [fit["wall"], fit["row_passes"], fit["peak"] / fit["rows"], fit["objective"]]
        gaps = [fit["train_decision_gap"], audit["decision_gap"]]
        row(table.name, " ".join(map(str, flags)), *figures, audit["accuracy"], *gaps)

    def fits(self, title: str) -> None:
        names = ["seconds", "row passes", "bytes a row", "objective", "fresh accuracy"]
        header(title, "table", "flags", *names, "own gap", "fresh gap")

    def rows(self) -> None:
        self.fits("Ten million rows of Adult's shape")
        table, fresh = self.table("parquet", ROWS, 1), self.table("fresh", 2 * 10**6, 2)
        for flags in [[], SOFT, [*SOFT, "--sample", "off"], SOFT, WITHIN]:
            self.fit(table, fresh, *flags)
        self.fit(self.table("csv", ROWS, 1, "csv"), fresh, *SOFT)

    def few(self) -> None:
        self.fits("The same with a third group of 0.1% of the rows")
        table, fresh = self.table("few", ROWS, 1), self.table("few-fresh", ROWS, 2)
        for seed in range(2):
            for sample in ("auto", "off"):
                self.fit(table, fresh, *SOFT, "--seed", seed, "--sample", sample, groups="minority")
        self.fit(table, fresh, *WITHIN, groups="minority")

    def hundred(self) -> None:
        self.fits("Ten times the rows")
        fresh, ten = self.table("fresh", 2 * 10**6, 2), self.table("parquet", ROWS, 1)
        for table in (ten, self.table("hundred", 10 * ROWS, 1), ten):
            self.fit(table, fresh, *SOFT)

    def answers(self) -> list[Any]:
        folder = self.folder / "triplets"
        folder.exists() or tables.write_triplets(folder, ROWS)
        return [folder / "items.npy", "--triplets", folder / "triplets.npy", "-o", self.model]

    def search(self) -> None:
        header("Ten million triplets, with and without a search", "flags", "seconds", "accuracy")
        chosen = self.run("fit", "metric", *self.answers())
        row("", chosen["wall"], chosen["train_accuracy"])
        names = ["kind", "loss", "prior", "cost"] + ["rank"] * (
            chosen["params"]["kind"] == "low-rank"
        )
        flags = [f"--{name}={chosen['params'][name]}" for name in names]
        fixed = self.run("fit", "metric", *self.answers(), *flags)
        row(" ".join(flags), fixed["wall"], fixed["train_accuracy"])

    def triplets(self) -> None:
        given = [*self.answers(), "--cost", 1]

        def fit(*flags: Any, rounds: int = 3) -> Any:
            runs = [self.run("fit", "metric", *given, "--rank", 16, *flags) for _ in range(rounds)]
            return min(runs, key=lambda report: report["wall"])

        full = fit("--sample", "off", rounds=1)
        curve = json.loads(self.model.read_text())["loss_curve"]
        enough = 1 + next(at for at, value in enumerate(curve) if value < 1.01 * full["objective"])
        names = ["seconds", "row passes", "objective over the full method's"]
        header("Ten million triplets at rank 16", "flags", *names)
        row("--sample off", full["wall"], full["row_passes"], "1")
        off = ["--sample", "off", "--max-iter"]
        for flags in [[*off, 0], [*off, 2], [*off, enough], ["--max-iter", 1], []]:
            own = fit(*flags)
            ratio = f"{own['objective'] / full['objective']:.5f}"
            row(" ".join(map(str, flags)), own["wall"], own["row_passes"], ratio)

    def cluster(self) -> None:
        import dask.dataframe as dd
        import pandas as pd
        from distributed import Client, LocalCluster

        from fairmetric import FairRepresentation, InputNotice
        from fairmetric import dask as on_dask

        warnings.simplefilter("ignore", InputNotice)
        table = self.table("parquet", ROWS, 1)
        fresh = pd.read_parquet(self.table("fresh", 2 * 10**6, 2))

        def in_memory(estimator: Any) -> Any:
            frame = pd.read_parquet(table)
            return estimator.fit(frame, frame.income)

        def on_workers(estimator: Any) -> Any:
            return on_dask.fit(estimator, dd.read_parquet(table), "income")

        names = ["settings", "seconds", "fresh accuracy", "own gap"]
        header("Two threads against two workers of one, reading included", "where", *names)
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as local, Client(local):
            for settings in [{"mode": "soft"}] * 2 + [{"max_gap": 0.01, "prototypes": 4}]:
                for fit in (in_memory, on_workers):
                    start = time.perf_counter()
                    model = fit(FairRepresentation(sensitive="sex", n_jobs=2, **settings))
                    seconds, gap = time.perf_counter() - start, model.report_["train_gap"]
                    row(fit.__name__, settings, seconds, model.score(fresh, fresh.income), gap)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {PARTS}; by default all")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/fairmetric")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scale = Scale(options.binary, options.folder or Path(scratch))
        # A child's peak memory starts at its parent's, so `cluster` stays last.
        for part in sorted(options.parts or PARTS, key=PARTS.index):
            getattr(scale, part)()
