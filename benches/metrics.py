"""How good the metrics of `fit metric` are, and how fast neighbours are found.

Run it from a checkout after `cargo build --release`. It needs pandas, scikit-learn and cblearn, and
for `banking` onnxruntime, tokenizers 1.x and huggingface_hub.

    python benches/metrics.py eggs TRAIN.csv TEST.csv [SUBSETS]
    python benches/metrics.py banking TRAIN.csv TEST.csv
    python benches/metrics.py simulated | tables | neighbours | clumps | mining
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

PROGRAM = Path("target/release/fairmetric").resolve()
FOLDER = tempfile.TemporaryDirectory()
HERE = Path(FOLDER.name)
PEER_RANKS = (1, 2, 3, 4, 6, 8, 12, 16)


def run(line: str, **arrays: Any) -> tuple[dict[str, Any], float]:
    """The program's JSON and its whole time, with each array saved as NAME.npy."""
    for name, array in arrays.items():
        np.save(HERE / f"{name}.npy", array)
    start = time.perf_counter()
    done = subprocess.run([PROGRAM, *line.split(), "--json"], cwd=HERE, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout), time.perf_counter() - start


def chosen(report: dict[str, Any]) -> str:
    return "{kind} {rank} {loss} {prior} {cost}".format(**report["params"])


def folds(count: int) -> Any:
    """The fold of each answer at seed 0, as docs/metric.md gives it."""
    key = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        key = (key ^ key >> np.uint64(shift)) * np.uint64(factor)
    return np.argsort(np.argsort(key ^ key >> np.uint64(31))) % 5


def in_order(points: Any, triplets: Any) -> Any:
    anchor, near, far = points[triplets.T]
    return ((anchor - near) ** 2).sum(1) < ((anchor - far) ** 2).sum(1)


def peer(train: Any, test: Any) -> tuple[float, float]:
    """The test accuracy and the time of cblearn's t-STE, with its rank cross-validated."""
    from cblearn.embedding import TSTE

    def embed(rank: int, triplets: Any) -> Any:
        return TSTE(rank, random_state=0).fit(triplets, n_objects=test.max() + 1).embedding_

    def validate(rank: int) -> int:
        parts = (in_order(embed(rank, train[fold != f]), train[fold == f]) for f in range(5))
        return sum(part.sum() for part in parts)

    start, fold = time.perf_counter(), folds(len(train))
    points = embed(max(PEER_RANKS, key=validate), train)
    return in_order(points, test).mean(), time.perf_counter() - start


def calibration_error(chances: Any) -> float:
    """Over ten bins, with every answer asked both ways round, since `near` is always the truth."""
    said, happened = np.r_[chances, 1 - chances], np.repeat([1, 0], len(chances))
    bins = np.minimum((10 * said).astype(int), 9)
    return float(np.abs(np.bincount(bins, said - happened)).sum() / len(said))


def answers(name: str, samples: list[tuple[Any, Any]]) -> None:
    rows, choices = [], []
    for train, test in samples:
        row, fit = {}, "fit metric --triplets train.npy --test-triplets test.npy -o m.json"
        for how, flag in (("fixed", "--cost 1"), ("chosen", "")):
            report, seconds = run(f"{fit} {flag}", train=train, test=test)
            said = run("predict m.json --triplets test.npy")[0]["data"]
            error = calibration_error(np.array([line[-1] for line in said], dtype=float))
            row.update({how: report["test_accuracy"], f"{how} calibration": error})
        row["chosen s"] = seconds
        row["t-STE"], row["t-STE s"] = peer(train, test)
        rows.append(row)
        choices.append(chosen(report))
    print(name, pd.DataFrame(rows).mean().round(4).to_dict(), choices, flush=True)


def eggs(train_path: str, test_path: str, subsets: str = "3") -> None:
    train, test = (pd.read_csv(path).to_numpy() for path in (train_path, test_path))
    for count, times in ((300, int(subsets)), (1000, int(subsets)), (len(train), 3)):
        drawn = (np.random.default_rng(seed).permutation(train)[:count] for seed in range(times))
        answers(f"eggs, {count} answers", [(part, test) for part in drawn])


def simulated() -> None:
    def sample(dimensions: int, count: int, seed: int) -> tuple[Any, Any]:
        """Sixty normal items. Each judged distance is off by a log-normal factor of about 20%."""
        random = np.random.default_rng(seed)
        points = random.normal(size=(60, dimensions))
        asked = random.random((count + 5000, 60)).argsort(1)[:, :3]
        distances = np.linalg.norm(points[asked[:, 1:]] - points[asked[:, :1]], axis=2)
        swapped = np.diff(distances * random.lognormal(0, 0.2, distances.shape))[:, 0] < 0
        asked[swapped] = asked[swapped][:, [0, 2, 1]]
        return asked[:count], asked[count:]

    for dimensions in (5, 10):
        for count in (1000, 10_000):
            samples = [sample(dimensions, count, seed) for seed in range(3)]
            answers(f"{dimensions} dimensions, {count} answers", samples)


def labelled(name: str, splits: list[list[Any]], others: dict[str, str]) -> None:
    rows, choices = [], []
    fit = "fit metric x.npy --labels-file y.npy --test tx.npy --test-labels-file ty.npy -o m.json"
    for x, tx, y, ty in splits:
        row = {"as given": KNeighborsClassifier(1).fit(x, y).score(tx, ty)}
        for how, flags in {**others, "chosen": ""}.items():
            report, seconds = run(f"{fit} {flags}", x=x, tx=tx, y=y, ty=ty)
            row.setdefault("standardised", report["euclidean_knn_accuracy"])
            row.update({how: report["knn_accuracy"], f"{how} s": seconds})
        rows.append(row)
        choices.append(chosen(report))
    print(name, pd.DataFrame(rows).mean().round(4).to_dict(), choices, flush=True)


def tables() -> None:
    for name, load, count in (("wine", load_wine, 30), ("digits", load_digits, 10)):
        x, y = load(return_X_y=True)
        splits = [
            train_test_split(x, y, test_size=0.3, stratify=y, random_state=seed)
            for seed in range(count)
        ]
        labelled(name, splits, {"full": "--kind full --cost 0.01"})


def embedded(texts: Any) -> Any:
    """By all-MiniLM-L6-v2: the mean over the tokens, at unit length."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    compiled = tokenizer.compile()
    model = InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    def embed(text: str) -> Any:
        tokens = compiled.encode(text)
        ids = np.array([tokens.ids[: sum(tokens.attention_mask)]])
        given = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        return model.run(None, given)[0][0].mean(0)

    vectors = np.array([embed(text) for text in texts])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def banking(train_path: str, test_path: str) -> None:
    train, test = pd.read_csv(train_path), pd.read_csv(test_path)
    x, tx = embedded(train.text), embedded(test.text)
    y, ty = (frame.category.to_numpy(str) for frame in (train, test))
    drawn = [train.groupby("category").sample(10, random_state=seed).index for seed in range(5)]
    others = {"low-rank": "--kind low-rank --cost 0.01", "prior": "--prior identity --cost 0.01"}
    labelled("Banking77, 10 a class", [[x[rows], tx, y[rows], ty] for rows in drawn], others)
    labelled("Banking77, all", [[x, tx, y, ty]], others)


def clusters(rows: int, columns: int, seed: int) -> tuple[Any, Any]:
    """Twenty overlapping classes that differ in eight of the columns."""
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(rows, columns)).astype(np.float32), random.integers(0, 20, rows)
    x[:, :8] += 1.5 * np.random.default_rng(0).normal(size=(20, 8))[y]
    return x, y


def neighbours() -> None:
    for rows, columns in ((10_000, 384), (50_000, 64), (100_000, 16)):
        x, y = clusters(rows, columns, 1)
        fit = "fit metric s.npy --labels-file y.npy --prior identity --cost 0.01 -o m.json"
        run(fit, s=x[:1000], y=y[:1000])
        run("transform m.json x.npy -o z.npy", x=x)
        seconds = run("neighbours m.json x.npy -k 10 -o found.npy")[1]
        points, start = np.load(HERE / "z.npy"), time.perf_counter()
        search = NearestNeighbors(n_neighbors=10, algorithm="brute", n_jobs=-1).fit(points)
        distances, expected = search.kneighbors()
        peer_seconds, found = time.perf_counter() - start, np.load(HERE / "found.npy")
        same, error = found[:, 2] == expected.ravel(), abs(found[:, 3] - distances.ravel()).max()
        print(
            f"{rows} x {columns}: {seconds:.2f} s with reading and writing, scikit-learn's search"
            f" {peer_seconds:.2f} s; {same.mean():.6f} the same, distances within {error:.0e}"
        )


def clumps() -> None:
    x, y = clusters(100_000, 16, 1)
    run(
        "fit metric s.npy --labels-file y.npy --prior identity --cost 0.01 -o m.json",
        s=x[:1000],
        y=y[:1000],
    )
    for name, rows in (
        ("ordinary", x),
        ("all but equal", x[0] + 1e-7 * x.astype(float)),
        ("two clumps", x[y % 2] + 1e-7 * x.astype(float)),
    ):
        print(f"{name}: {run('neighbours m.json x.npy -k 10 -o found.npy', x=rows)[1]:.2f} s")


def mining() -> None:
    for rows in (500_000, 50_000):
        x, y = clusters(rows, 64, 1)
        fit = "fit metric x.npy --labels-file y.npy --cost 0.01 -o sampled.json"
        report = run(fit, x=x, y=y)[0]
        print(f"{rows} rows: mining {report['mining_seconds']:.1f} s of {report['seconds']:.1f} s")
    z, exact = (x - x.mean(0)) / x.std(0), []
    for label in np.unique(y):
        own, others = np.flatnonzero(y == label), np.flatnonzero(y != label)
        near = own[NearestNeighbors(n_neighbors=3).fit(z[own]).kneighbors()[1]]
        far = others[NearestNeighbors(n_neighbors=10).fit(z[others]).kneighbors(z[own])[1]]
        parts = np.broadcast_arrays(own[:, None, None], near[:, :, None], far[:, None, :])
        exact.append(np.stack(parts, axis=-1).reshape(-1, 3))
    run("fit metric x.npy --triplets t.npy --cost 0.01 -o exact.json", t=np.concatenate(exact))
    tx, ty = clusters(50_000, 64, 2)
    for name in ("sampled", "exact"):
        run(f"neighbours {name}.json x.npy --queries tx.npy -k 1 -o found.npy", tx=tx)
        found = np.load(HERE / "found.npy")[:, 2].astype(int)
        print(f"{name} mining: 1-NN accuracy {(y[found] == ty).mean():.4f}")


if __name__ == "__main__":
    jobs = {
        job.__name__: job for job in (eggs, simulated, tables, banking, neighbours, clumps, mining)
    }
    jobs[sys.argv[1]](*sys.argv[2:])
