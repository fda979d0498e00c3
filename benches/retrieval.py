"""How good and how fast a metric for search is, beside a JAX adapter and FAISS.

Run it from a checkout after `cargo build --release`. It needs jax, faiss-cpu, pandas and
scikit-learn, and to embed text onnxruntime, tokenizers 1.x and huggingface_hub.

    python benches/retrieval.py nl2bash PAIRS.csv
    python benches/retrieval.py banking TRAIN.csv TEST.csv
    python benches/retrieval.py simulated
    python benches/retrieval.py scale [PAIRS DOCUMENTS]
"""

import os
import subprocess
import sys
import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from metrics import HERE, PROGRAM, embedded, run
from peers import retrieval as peer
from printing import header, row

FIT = "fit metric documents.npy --queries queries.npy --relevant pairs.npy -o m.json"
AUDIT = "audit m.json documents.npy --queries new.npy --relevant new-pairs.npy"
FIGURES = ("recall_at_1", "recall_at_10", "mrr", "ndcg_at_10")
SEEDS = 3
# FAISS is timed on so many queries, since its time is linear in them.
SEARCHED = 8192


class Search(NamedTuple):
    """Each side's queries come with a matrix that says which documents are relevant to them."""

    documents: Any
    queries: Any
    is_relevant: Any
    new: Any
    is_newly_relevant: Any

    def save(self) -> None:
        files = {"pairs": self.is_relevant, "new-pairs": self.is_newly_relevant}
        files = {name: np.argwhere(matrix) for name, matrix in files.items()}
        files.update(documents=self.documents, queries=self.queries, new=self.new)
        for name, array in files.items():
            np.save(HERE / f"{name}.npy", array)


def ours(name: str, flags: str = "", search: Search | None = None) -> dict[str, Any]:
    """The mean over some seeds. The time is of the fit and of searching for the new queries.

    An audit merges copies of a document, so with a `search` the peer's own code scores the map too.
    """
    runs = []
    for seed in range(SEEDS):
        (fit, fitting), (audit, searching) = run(f"{FIT} --seed {seed} {flags}"), run(AUDIT)
        matrix = np.array(run("inspect m.json")[0]["matrix"])
        mrr = peer.mrr(matrix, search.documents, *search[3:]) if search else np.nan
        runs.append([*(audit[figure] for figure in FIGURES), fitting + searching, mrr, fit["map"]])
    figures, maps = np.array([own[:-1] for own in runs]), sorted({own[-1] for own in runs})
    row(name, *figures.mean(0).round(3), " or ".join(maps))
    return audit


def theirs(search: Search, rank: int | None = None) -> None:
    start = time.perf_counter()
    matrix = peer.fit(*search[:3], rank)
    mrr = peer.mrr(matrix, search.documents, *search[3:])
    seconds = round(time.perf_counter() - start, 2)
    row("JAX" + (f" at rank {rank}" if rank else ""), "", "", "", "", seconds, round(mrr, 3), "")


def compare(title: str, search: Search, rank: int) -> None:
    header(title, "Map", *FIGURES, "seconds", "mrr with copies", "kind")
    search.save()
    untouched = ours("No flags", "", search)["untouched"]
    row("Untouched", *(round(untouched[figure], 3) for figure in FIGURES), "", "", "")
    theirs(search)
    ours("--side query", "--side query")
    ours(f"--rank {rank}", f"--rank {rank}", search)
    theirs(search, rank)
    ours(f"--rank {2 * rank}", f"--rank {2 * rank}")
    matrix = np.array(run("inspect m.json")[0]["matrix"])
    prefix = peer.mrr(matrix[:rank], search.documents, *search[3:])
    row(f"Its first {rank} axes", "", "", "", "", "", round(prefix, 3), "")
    shuffled = np.random.default_rng(0).permutation(search.is_relevant)
    search._replace(is_relevant=shuffled).save()
    ours("Shuffled pairs")
    for count in (20, 200):
        search._replace(is_relevant=search.is_relevant[:count]).save()
        ours(f"{count} queries")


def nl2bash(path: str) -> None:
    pairs, is_relevant = pd.read_csv(path), np.eye(2200, dtype=bool)
    queries, documents = embedded(pairs["query"]), embedded(pairs["document"])
    known, new = (queries[:1500], is_relevant[:1500]), (queries[1500:], is_relevant[1500:])
    compare("NL2Bash", Search(documents, *known, *new), 64)


def banking(train_path: str, test_path: str) -> None:
    """The first 2,000 of the shuffled training texts are queries, and the rest documents."""
    train, test = pd.read_csv(train_path).sample(frac=1, random_state=0), pd.read_csv(test_path)
    vectors, intents = embedded(train.text), train.category.to_numpy(str)
    new = embedded(test.text), test.category.to_numpy(str)[:, None] == intents[2000:]
    known = vectors[:2000], intents[:2000, None] == intents[2000:]
    compare("Banking77", Search(vectors[2000:], *known, *new), 64)


def simulate(queries: int, documents: int, width: int, noise: float) -> tuple[Any, Any, Any]:
    """Documents, a query for each of the first so many, and the best map.

    A quarter of the directions hold a topic, which a query shares with its document but for noise.
    The others hold a style of each one's own.
    """
    random, topics = np.random.default_rng(0), width // 4
    axes = np.linalg.qr(random.normal(size=(width, width)))[0].astype(np.float32)
    styles = 1.6 * np.exp(-3 * np.arange(width - topics) / width)
    scales = np.r_[np.ones(topics), styles].astype(np.float32)
    found = random.standard_normal((documents, width), np.float32) * scales
    asked = random.standard_normal((queries, width), np.float32) * scales
    asked[:, :topics] = found[:queries, :topics] + noise * asked[:, :topics]
    return peer.unit(found @ axes), peer.unit(asked @ axes), axes[:topics]


def simulated() -> None:
    documents, queries, best = simulate(4000, 20_000, 128, 0.8)
    is_relevant = np.eye(4000, 20_000, dtype=bool)
    known, new = (queries[:3000], is_relevant[:3000]), (queries[3000:], is_relevant[3000:])
    compare("A simulation", Search(documents, *known, *new), 32)
    row("The best map", "", "", "", "", "", round(peer.mrr(best, documents, *new), 3), "")


def peak_bytes(line: str) -> int:
    """A small Python starts the program, since a child inherits its parent's peak."""
    script = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL)"
    script += "; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", script, os.fspath(PROGRAM), *line.split()]
    return 1024 * int(subprocess.check_output(command, cwd=HERE))


def scale(pairs: str = "100000", documents: str = "1000000") -> None:
    import faiss

    names = ("seconds", "steps", "backend_share", "memory over the vectors'", "MRR", "untouched")
    header("Large corpora", "Pairs", "Documents", *names, f"FAISS on {SEARCHED}")
    for count, size in ((int(pairs) // 10, int(documents) // 10), (int(pairs), int(documents))):
        found, asked, _ = simulate(count, size, 384, 1.6)
        rows = np.arange(count)[:, None].repeat(2, 1)
        for name, array in {"documents": found, "queries": asked, "pairs": rows}.items():
            np.save(HERE / f"{name}.npy", array)
        fit, seconds = run(FIT)
        memory = peak_bytes(FIT) / (found.nbytes + asked.nbytes)
        index = faiss.IndexFlatIP(384)
        index.add(found)
        start = time.perf_counter()
        index.search(asked[:SEARCHED], 10)
        searching = time.perf_counter() - start
        figures = fit["backend_share"], memory, fit["mrr"], fit["untouched"]["mrr"]
        steps = f"{fit['steps']} of {fit['steps_tried']}"
        row(count, size, round(seconds, 1), steps, *np.round(figures, 3), round(searching, 1))


if __name__ == "__main__":
    jobs = {own.__name__: own for own in (nl2bash, banking, simulated, scale)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
