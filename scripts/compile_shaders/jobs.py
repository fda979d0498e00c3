"""The shader variants that real jobs compile."""

import shutil
import subprocess
import sys
from pathlib import Path

from packages import TOOLS

# The arguments of `fairmetric bench`. They may run on a software adapter, so they have few rows.
JOBS = {
    "adult": "lfr --prototypes 16",
    "dense": "lfr --rows 10000 --numeric 64 --prototypes 64",
    "projection": "metric --triplets 10000 --features 64 --rank 16",
    "wide-projection": "metric --triplets 10000 --items 1000 --features 384 --rank 128",
    "neighbours": "jobs neighbours --rows 10000 --features 64",
    "retrieval": "jobs retrieval --rows 9000 --features 16 --queries 20",
    "release": "jobs release --rows 1000",
    "default-fit": "jobs fit --rows 3000",
}


def variants(program: Path) -> list[Path]:
    """Runs the jobs. Each one's variants go in a folder of its name."""
    folder = TOOLS / "variants"
    shutil.rmtree(folder, ignore_errors=True)
    for name, arguments in JOBS.items():
        print(f"Running bench {arguments}", file=sys.stderr)
        bench = [program, "bench", *arguments.split(), "--device", "gpu"]
        subprocess.run([*bench, "--shaders", folder / name], check=True, stdout=subprocess.DEVNULL)
    return [folder / name for name in JOBS]
