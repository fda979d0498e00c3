"""Times reading against pyarrow: `python benches/reading.py [PROGRAM …]`. It needs 4 GB of disk.

A program's time runs from its start until it stops for a column that the table lacks, which it
does once it has read the table. Several programs are timed in turn, to compare two builds.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tables
from printing import header, row

ROWS, DIMENSIONS, ROUNDS = 1_000_000, 384, 5
PROGRAM = Path(__file__).resolve().parent.parent / "target/release/fairmetric"
PYARROW = """
import sys, time, pyarrow.dataset as ds
start = time.perf_counter()
ds.dataset(sys.argv[1], format=sys.argv[2]).to_table()
print(time.perf_counter() - start)
"""


def write_embeddings(folder: str) -> None:
    numbers = np.random.default_rng(0).standard_normal(ROWS * DIMENSIONS, "f4")
    lists = pa.ListArray.from_arrays(np.arange(ROWS + 1, dtype="i4") * DIMENSIONS, numbers)
    pq.write_table(pa.table({"embedding": lists}), f"{folder}/embeddings.parquet")


def write_all(folder: str) -> None:
    write_embeddings(folder)
    for ending in ("csv", "parquet"):
        tables.write_parts(Path(folder, ending), 5 * ROWS, 0, ending)


def timed(words: list[str]) -> tuple[float, int, str]:
    """A process's seconds, its peak memory in bytes, and what it printed."""
    start = time.perf_counter()
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        output = "".join(run.stdout or [])
        usage = os.wait4(run.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss * 1024, output


def ours(program: str, path: Path) -> tuple[float, int]:
    flags = ["--labels", "absent", "-o", f"{path}.json"]
    seconds, peak, output = timed([program, "fit", "metric", str(path), *flags])
    return (seconds, peak) if "no column is named `absent`" in output else (np.nan, 0)


def theirs(path: Path, ending: str) -> tuple[float, int]:
    _, peak, output = timed([sys.executable, "-c", PYARROW, str(path), ending])
    return float(output), peak


def main() -> None:
    programs = sys.argv[1:] or [str(PROGRAM)]
    header("Reading", "Table", "Reader", "Seconds", "Peak bytes a value")
    with tempfile.TemporaryDirectory() as folder:
        # A child starts with its parent's peak memory, so another process makes the tables.
        script = f"import reading; reading.write_all({folder!r})"
        subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)
        os.sync()
        for name, ending, values in [
            ("embeddings.parquet", "parquet", ROWS * DIMENSIONS),
            ("csv", "csv", 5 * ROWS * 14),
            ("parquet", "parquet", 5 * ROWS * 14),
        ]:
            path = Path(folder, name)
            rounds = [
                [*(ours(program, path) for program in programs), theirs(path, ending)]
                for _ in range(ROUNDS)
            ]
            for reader, (seconds, peak) in zip(
                [*programs, "pyarrow"], np.median(rounds, 0), strict=True
            ):
                row(name, Path(reader).name, f"{seconds:.3f}", f"{peak / values:.2f}")


if __name__ == "__main__":
    main()
