"""How often a known population's gap is above `gap_upper_limit`."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import population

# So many rows pin a population's gap down to about 0.002.
POPULATION_ROWS = 200_000
COMMANDS = [
    "fit lfr",
    "fit lfr --max-gap 0.02",
    "fit lfr --max-gap 0.02 --confidence 0.95",
    "fit lfr --max-gap 0.04 --confidence 0.95",
    "fit lfr --max-gap 0.08 --confidence 0.95",
    "fit lfr --max-gap 0.02 --prototypes 4",
    "fit lfr --max-gap 0.02 --prototypes 2",
    "fit lfr --max-gap 0.02 --prototypes 4 --guide none",
    "tune --max-gap 0.02",
    "tune --max-gap 0.02 --mode soft",
    "tune --max-gap 0.02 --mode code",
]
RARE_COMMANDS = [
    "fit lfr --prototypes 2 --positive-rate 0.03",
    "fit lfr --prototypes 4 --min-ratio 0.8 --positive-rate 0.03",
    "fit lfr --prototypes 4 --min-ratio 0.8 --threshold 0.2",
    "fit lfr --prototypes 4 --min-ratio 0.8",
    "tune --min-ratio 0.8 --positive-rate 0.03 --select auc",
]


class Simulation:
    def __init__(self, binary: Path, scratch: Path, **kind: Any) -> None:
        self.binary, self.scratch, self.kind = binary, scratch, kind
        self.model, self.everyone = scratch / "simulated.json", scratch / "population.csv"
        table = population.draw(POPULATION_ROWS, 10**6, **kind)
        table.to_csv(self.everyone, index=False)
        self.groups = table.group

    def fit(self, command: str, rows: int, seed: int) -> Any:
        """The report, or None if the limits were missed. Weights go to a few rows."""
        table, sample = self.scratch / "sample.csv", population.draw(rows, seed, **self.kind)
        if "--weight w" in command:
            sample["w"] = np.where(sample.index % 2000 == 0, 3000, 1)
        sample.to_csv(table, index=False)
        roles = ["--sensitive", "group", "--target", "y", "--seed", str(seed), "-o", self.model]
        words = [self.binary, "--json", *command.split(), table, *roles]
        done = subprocess.run(words, capture_output=True, check=False)
        if done.returncode == 3:
            return None
        done.check_returncode()
        return json.loads(done.stdout)

    def shares(self, command: str) -> Any:
        """Each group's shares of the population's codes, or of its predictions."""
        output = self.scratch / "output.csv"
        words = [self.binary, "--quiet", command, self.model, self.everyone, "-o", output]
        subprocess.run(words, check=True, capture_output=True)
        values = pd.read_csv(output, usecols=["code" if command == "transform" else "prediction"])
        return pd.crosstab(self.groups, values.iloc[:, 0], normalize="index").to_numpy()

    def coverage(self, command: str, rows: int, tables: int) -> list[Any]:
        """The models, the limits exceeded, and the mean gap and limit."""
        gaps, limits = [], []
        for seed in range(tables):
            if report := self.fit(command, rows, seed):
                is_soft = "--mode soft" in command
                a, b = self.shares("predict" if is_soft else "transform")
                gaps.append(np.abs(a - b).sum() / 2)
                limits.append(report["gap_upper_limit"])
        exceeded = int(np.greater(gaps, limits).sum())
        return [len(gaps), exceeded, *(np.mean(own) if own else "" for own in (gaps, limits))]

    def ratios(self, command: str, rows: int, tables: int) -> list[float]:
        """The ratio of the groups' positive rates, for each model that accepts anyone."""
        ratios = []
        for seed in range(tables):
            if self.fit(f"{command} --max-gap 0.02", rows, seed):
                rates = self.shares("predict")[:, 1:]
                ratios += [rates.min() / rates.max()] if rates.size else []
        return ratios
