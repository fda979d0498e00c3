"""Compiles shaders with Mesa's AMD and NVIDIA drivers and with FXC, none of which needs a card.

Prints a row of figures for each, and fails if one misses a target. The figures are evidence of how
a kernel would run, and are not timings. It needs Debian on x86-64 and npm, and unpacks the
compilers into target/compilers.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fxc
import mesa
from figures import DENSE_PRODUCTS, HEADINGS, measure
from jobs import variants
from packages import ROOT


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 scripts/compile_shaders", description=__doc__)
    add = parser.add_argument
    add("shaders", nargs="*", type=Path, help="WGSL files or folders; by default, real jobs'")
    add("--no-fxc", action="store_true", help="skip FXC, which is the slowest")
    add("--keep", type=Path, metavar="DIR", help="write the machine code and the HLSL here")
    add("--helper", type=Path, metavar="FILE", help="a built shader_helper, in place of a build")
    add("--binary", type=Path, metavar="FILE", help="a built fairmetric, in place of a build")
    return parser.parse_args()


def build(product: str) -> Path:
    """With the features of scripts/check.sh, so that the two share their dependencies' builds."""
    cargo = ["cargo", "build", "--locked", "--workspace", "--bins", "--example", "shader_helper"]
    subprocess.run([*cargo, "--target-dir", ROOT / "target"], cwd=ROOT, check=True)
    return ROOT / "target/debug" / product


def print_table(rows: list[list[str]]) -> None:
    headings = ["Folder", *HEADINGS]
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in [headings, ["-" * width for width in widths], *rows]:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |")


def main() -> int:
    given = arguments()
    helper = given.helper.resolve() if given.helper else build("examples/shader_helper")
    paths = given.shaders or variants(given.binary or build("fairmetric"))
    shaders = [s for p in paths for s in (sorted(p.glob("*.wgsl")) if p.is_dir() else [p])]
    if not shaders:
        sys.exit("There are no shaders to compile.")
    mesa.install()
    if not given.no_fxc:
        fxc.install()
    if given.keep:
        given.keep.mkdir(parents=True, exist_ok=True)

    rows: list[list[str]] = []
    misses: list[str] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(measure, helper, s, not given.no_fxc, given.keep) for s in shaders]
        for shader, job in zip(shaders, jobs, strict=True):
            try:
                figures = job.result()
                rows.append([shader.parent.name, *figures.cells()])
                misses += [f"{shader.stem} {miss}" for miss in figures.misses()]
            except mesa.Refused as refusal:
                misses.append(f"{shader.stem} does not compile: {refusal}")
    for kernel in () if given.shaders else DENSE_PRODUCTS:
        if not any(shader.name.startswith(kernel) for shader in shaders):
            misses.append(f"No job ran a kernel named {kernel}, so its loop was not checked.")
    print_table(rows)
    print("", *dict.fromkeys(misses) or ["Every variant meets the targets."], sep="\n")
    return bool(misses)


sys.exit(main())
