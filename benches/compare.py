"""Prints fairmetric beside its peers, all measured in one run. Start it with benches/compare.sh."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean, median
from typing import Any

import limits
import numpy as np
import pandas as pd
import population
from peers import fits
from printing import header, row
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

ROOT = Path(__file__).resolve().parent.parent
ADULT_LEVELS = "9,16,7,15,6,5,42"
HUNDREDS = ",".join(["100"] * 10)
TRIPLETS = "metric --triplets 1000000 --items 10000 --features 64"
# A name, our arguments and the peers', whose categories are one-hot.
STEPS = [
    ("Adult's shape", f"lfr --rows 32561 --numeric 5 --levels {ADULT_LEVELS}", "lfr 32561 105 10"),
    ("dense", "lfr --rows 200000 --numeric 64 --prototypes 64", "lfr 200000 64 64"),
    ("categorical", f"lfr --rows 200000 --levels {HUNDREDS} --prototypes 16", "lfr 200000 1000 16"),
    ("triplets, diagonal", TRIPLETS, "metric 1000000 10000 64 0"),
    ("triplets, rank 16", f"{TRIPLETS} --rank 16", "metric 1000000 10000 64 16"),
]
# Other work on the machine only ever adds time, so each tool's best round counts.
ROUNDS = 3
ADULT = ROOT / "datasets/adult-train.csv.gz"
ADULT_TEST = ROOT / "datasets/adult-test.csv.gz"
ADULT_ROLES = ["--sensitive", "sex", "--target", "income", "--ignore", "fnlwgt"]
# What holds each tool, and the libraries under it, to AVX2 on a machine that has AVX-512.
AVX2 = {
    "FAIRMETRIC_SIMD": "avx2",
    # XLA's limit does not reach YNNPACK, so that is turned off.
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def output(*command: Any) -> Any:
    words = [str(word) for word in command]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


def span(values: Any) -> str:
    return f"{min(values):.4f} to {max(values):.4f}"


class Comparison:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.model = options, scratch, scratch / "model.json"

    def ours(self, *arguments: Any) -> Any:
        return output(self.options.binary, "--json", "--quiet", *arguments)

    def decisions(self) -> Any:
        """The latest model's, on Adult's test rows."""
        predicted = self.ours("predict", self.model, ADULT_TEST)["data"]
        return np.array([label == ">50K" for _, label in predicted])

    def evaluation(self, arguments: str, *flags: Any) -> tuple[dict[str, float], float]:
        report = self.ours("bench", *arguments.split(), "--device", "cpu", *flags)
        return report["results"][0], report["cpu_peak_gflops"]

    def step_times(self, arguments: str, sizes: str) -> list[float]:
        """Ours, JAX's and PyTorch's, one after another so that they meet the same load."""
        script = ROOT / "benches/peers/step.py"
        peers = [(sys.executable, "jax"), (self.options.torch, "torch")]
        results = [self.evaluation(arguments)[0]]
        results += [output(python, script, library, *sizes.split()) for python, library in peers]
        return [result["median_ms"] for result in results]

    def steps(self) -> None:
        names = ["fairmetric", "JAX", "PyTorch", "ratio to JAX", "to the faster"]
        header("One value and gradient, ms", "case", *names)
        for name, arguments, sizes in STEPS:
            own, jax, torch = np.min([self.step_times(arguments, sizes) for _ in range(ROUNDS)], 0)
            row(name, own, jax, torch, f"{jax / own:.1f}×", f"{min(jax, torch) / own:.1f}×")

    def scaling(self) -> None:
        header("The dense case", "threads", "ms", "GFLOP/s", "peak", "share")
        rounds = [
            [self.evaluation(STEPS[1][1], "--threads", n) for n in (1, 2)] for _ in range(ROUNDS)
        ]
        for threads, runs in enumerate(zip(*rounds, strict=True), 1):
            best = min((result for result, _ in runs), key=lambda result: result["median_ms"])
            peak = max(peak for _, peak in runs)
            row(threads, best["median_ms"], best["gflops"], peak, f"{best['gflops'] / peak:.0%}")
        header("Ten times the size, ms", "case", "1e5", "1e6", "1e7", "largest ratio")
        for name, arguments in [
            ("rows of Adult's shape", "lfr --rows {}"),
            ("triplets, diagonal", "metric --triplets {}"),
            ("triplets, rank 16", "metric --triplets {} --rank 16"),
        ]:
            sizes = [arguments.format(10**n) for n in (5, 6, 7)] * ROUNDS
            times = [self.evaluation(size)[0]["median_ms"] for size in sizes]
            a, b, c = np.reshape(times, (ROUNDS, 3)).min(0)
            row(name, a, b, c, f"{max(b / a, c / b):.1f}×")

    def adult(self) -> None:
        names = ["seconds", "test accuracy", "decision gap", "positive share", "ratio"]
        header("A weighted model's whole fit on Adult, each at its defaults", "tool", *names)
        times = []
        for _ in range(5):
            start = time.perf_counter()
            self.ours("fit", "lfr", ADULT, *ADULT_ROLES, "--mode", "soft", "-o", self.model)
            times.append(time.perf_counter() - start)
        splits = fits.adult(ROOT / "datasets")
        row("fairmetric", *fits.outcome(median(times), self.decisions(), splits[1]).values(), "")
        limit = self.options.limit
        for name, fit in [("AIF360", fits.aif360_lfr), ("fairlearn", fits.fairlearn_prototypes)]:
            if result := fits.within(limit, fit, *splits):
                row(name, *result.values(), f"{result['seconds'] / median(times):.0f}×")
            else:
                row(name, f"stopped at {limit:g}", "", "", "", f"> {limit / median(times):.0f}×")

    def default_fit(self) -> None:
        """Our time is the whole program's. OxonFair's starts from encoded arrays, once imported."""
        names = ["best seconds", "median", "test accuracy", "test gap"]
        header("The default fit on Adult, seeds 0 to 6", "tool", *names)
        train, test = fits.adult(ROOT / "datasets")
        fits.oxonfair_fit(train, "parity", 0)
        own, peer = [], []
        for seed in range(7):
            start = time.perf_counter()
            self.ours("fit", "lfr", ADULT, *ADULT_ROLES, "--seed", seed, "-o", self.model)
            middle = time.perf_counter()
            predictor = fits.oxonfair_fit(train, "parity", seed)
            seconds = time.perf_counter() - middle
            peer.append(fits.outcome(seconds, fits.oxonfair_decisions(predictor, test), test))
            own.append(fits.outcome(middle - start, self.decisions(), test))
        for tool, runs in [("fairmetric", pd.DataFrame(own)), ("OxonFair", pd.DataFrame(peer))]:
            row(tool, min(runs.seconds), median(runs.seconds), span(runs.accuracy), span(runs.gap))

    def neighbours(self) -> None:
        """Our time is the whole program's, with reading and writing. FAISS starts from memory."""
        title = "The 10 nearest neighbours of every row, seconds"
        header(title, "rows × features", "fairmetric", "FAISS's flat index", "ratio", "the same")
        table, few, points, found = (self.scratch / f"{name}.npy" for name in "xyzn")
        for rows, features in [(50_000, 64), (10_000, 384), (30_000, 384)]:
            x, y = datasets.make_blobs(rows, features, centers=50, cluster_std=10, random_state=0)
            np.save(table, x.astype("f4"))
            np.save(few, np.column_stack([x, y])[:1000])
            flags = ["--labels", f"c{features + 1}", "--kind", "diagonal", "--prior", "identity"]
            self.ours("fit", "metric", few, *flags, "--cost", 1e-4, "-o", self.model)
            self.ours("transform", self.model, table, "--float32", "-o", points)
            own, peer = [], []
            for _ in range(ROUNDS):
                start = time.perf_counter()
                self.ours("neighbours", self.model, table, "--device", "cpu", "-o", found)
                own.append(time.perf_counter() - start)
                seconds, expected = fits.faiss_flat(np.load(points), 10)
                peer.append(seconds)
            # FAISS compares in f32, and so may swap two rows that are all but equally near.
            if (same := (np.load(found)[:, 2] == expected.ravel()).mean()) < 0.99:
                sys.exit(f"only {same:.1%} of the neighbours are the same")
            ratio = f"{min(peer) / min(own):.2f}×"
            row(f"{rows} × {features}", min(own), min(peer), ratio, f"{same:.3%}")

    def guided(self) -> None:
        title = "Adult within a gap of 0.01, seeds 0 to 4"
        header(title, "criterion", "tool", "test accuracy", "test gap", "seconds")
        train, test = fits.adult(ROOT / "datasets")
        _, y, male = test

        def ours(criterion: str, seed: int) -> Any:
            flags = ["--max-gap", 0.01, "--prototypes", 2, "--fairness", criterion, "--seed", seed]
            self.ours("fit", "lfr", ADULT, *ADULT_ROLES, *flags, "-o", self.model)
            return self.decisions()

        tools = {
            "fairmetric": ours,
            "OxonFair": partial(fits.oxonfair, train, test),
            "fairlearn": partial(fits.fairlearn_reduction, train, test),
        }
        contrasts = {"parity": [y >= 0], "opportunity": [y == 1], "odds": [y == 0, y == 1]}
        for (criterion, among), (tool, decide) in product(contrasts.items(), tools.items()):
            start = time.perf_counter()
            runs = np.array([decide(criterion, seed) for seed in range(5)])
            seconds = (time.perf_counter() - start) / len(runs)
            rates = [[runs[:, rows & (male == m)].mean(1) for m in (0, 1)] for rows in among]
            gaps = np.max([abs(women - men) for women, men in rates], 0)
            row(criterion, tool, span((runs == y).mean(1)), span(gaps), seconds)

    def guide_time(self) -> None:
        title = "A whole guided fit, and LightGBM's guide alone, seconds"
        header(title, "rows", "fairmetric", "LightGBM", "ratio")
        adult, table = pd.read_csv(ADULT), self.scratch / "adult.csv"
        for copies in (1, 10):
            rows = pd.concat([adult] * copies, ignore_index=True)
            rows.to_csv(table, index=False)
            own, peer = [], []
            for _ in range(ROUNDS):
                start = time.perf_counter()
                flags = ["--max-gap", 0.01, "--prototypes", 4]
                self.ours("fit", "lfr", table, *ADULT_ROLES, *flags, "-o", self.model)
                own.append(time.perf_counter() - start)
                peer.append(fits.lightgbm_guide(rows))
            row(len(rows), min(own), min(peer), min(own) / min(peer))

    def coverage(self) -> None:
        title = f"{self.options.tables} simulated tables"
        names = ["models", "limit exceeded", "mean true gap", "mean limit"]
        header(title, "command", "rows", *names)
        simulation = limits.Simulation(self.options.binary, self.scratch, noise=self.options.noise)
        for rows, command in product(self.options.rows, limits.COMMANDS):
            row(command, rows, *simulation.coverage(command, rows, self.options.tables))

    def heavy(self) -> None:
        title = "10 simulated tables of 1.5 million rows, with 0.05% of them at weight 3,000"
        header(title, "command", "models", "limit exceeded", "mean true gap", "mean limit")
        simulation = limits.Simulation(self.options.binary, self.scratch)
        for command in ("fit lfr --weight w", "fit lfr --weight w --max-gap 0.02 --prototypes 4"):
            row(command, *simulation.coverage(command, 1_500_000, 10))

    def rare(self) -> None:
        title = "20,000 rows, 3% positive, at --max-gap 0.02: the population's ratio, 20 tables"
        header(title, "command", "models", "ratio", "median", "below 0.75")
        simulation = limits.Simulation(self.options.binary, self.scratch, intercept=population.RARE)
        for command in limits.RARE_COMMANDS:
            ratios = simulation.ratios(command, 20_000, 20)
            row(command, len(ratios), span(ratios), median(ratios), sum(r < 0.75 for r in ratios))

    def diagonal(self) -> None:
        title = "A diagonal metric to a gap of 1e-4, D = 50, C = 1, seconds"
        header(title, "triplets", "flipped", "fairmetric", "passes", "Clarabel", "ratio")
        random = np.random.default_rng(0)
        x, hidden = random.normal(size=(1000, 50)), random.random(50) ** 2
        table, answers = self.scratch / "items.npy", self.scratch / "triplets.npy"
        np.save(table, x)
        for count, flipped in [(10_000, 0.0), (10_000, 0.15), (100_000, 0.0), (100_000, 0.15)]:
            triplets = np.array([random.choice(len(x), 3, replace=False) for _ in range(count)])
            near, far = ((x[triplets[:, 0]] - x[triplets[:, n]]) ** 2 @ hidden for n in (1, 2))
            swap = (near > far) ^ (random.random(count) < flipped)
            triplets[swap] = triplets[swap][:, [0, 2, 1]]
            np.save(answers, triplets)
            command = [
                "fit",
                "metric",
                table,
                "--triplets",
                answers,
                "--scale",
                "none",
                "--cost",
                1,
            ]
            runs = [self.ours(*command, "-o", self.model) for _ in range(7)]
            peer = fits.clarabel(x, triplets, cost=1, gap=1e-4)
            if not runs[0]["converged"] or abs(runs[0]["objective"] / peer["objective"] - 1) > 1e-3:
                sys.exit(f"the optima differ: {runs[0]} against {peer}")
            own = median(run["seconds"] for run in runs)
            ratio = f"{peer['seconds'] / own:.0f}×"
            row(count, f"{flipped:.0%}", own, runs[0]["passes"], peer["seconds"], ratio)

    def labels(self) -> None:
        title = "A full metric from labels: 3-nearest-neighbour accuracy over five 70/30 splits"
        header(title, "data", "Euclidean", "fairmetric", "LMNN", "our seconds", "LMNN's", "ratio")
        for name, load in [("wine", datasets.load_wine), ("digits", datasets.load_digits)]:
            splits = [self.labelled_split(*load(return_X_y=True), seed) for seed in range(5)]
            plain, own, peer, own_time, peer_time = map(mean, zip(*splits, strict=True))
            row(name, plain, own, peer, own_time, peer_time, f"{peer_time / own_time:.0f}×")

    def labelled_split(self, x: Any, y: Any, seed: int) -> list[float]:
        """Both tools get the same standardised features."""
        parts = train_test_split(x, y, test_size=0.3, random_state=seed, stratify=y)
        scaler, (y_train, y_test) = StandardScaler().fit(parts[0]), parts[2:]
        train, test = scaler.transform(parts[0]), scaler.transform(parts[1])
        table = self.scratch / "labelled.npy"
        np.save(table, np.column_stack([train, y_train]))
        flags = ["--labels", f"c{x.shape[1] + 1}", "--kind", "full", "--scale", "none"]
        flags += ["--cost", 0.01]
        seconds = self.ours("fit", "metric", table, *flags, "-o", self.model)["seconds"]
        own = np.array(self.ours("inspect", self.model)["components"])
        peer_seconds, peer = fits.lmnn(train, y_train)
        accuracies = [
            KNeighborsClassifier(3).fit(train @ g.T, y_train).score(test @ g.T, y_test)
            for g in (np.eye(x.shape[1]), own, peer)
        ]
        return [*accuracies, seconds, peer_seconds]


def main() -> None:
    parts = [
        "default_fit",
        "neighbours",
        "steps",
        "scaling",
        "adult",
        "guided",
        "guide_time",
        "coverage",
        "heavy",
        "rare",
        "diagonal",
        "labels",
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--binary", default=ROOT / "target/release/fairmetric")
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--avx2", action="store_true", help="hold every tool to AVX2")
    parser.add_argument("--limit", type=float, default=600, help="seconds for a peer's Adult fit")
    parser.add_argument("--tables", type=int, default=100, help="for each line of coverage")
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 1000, 10_000])
    parser.add_argument("--noise", type=int, default=0, help="further columns in each")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    os.environ.update(AVX2 if options.avx2 else {})
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options, Path(scratch))
        print("CPU:", comparison.ours("devices")["cpu"])
        for part in options.parts or parts:
            getattr(comparison, part)()


if __name__ == "__main__":
    main()
