"""The scripts that guard the layers and the promises notice what they are for."""

import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
faults = runpy.run_path(ROOT / "scripts/check_layers.py")["faults"]
surface = runpy.run_path(ROOT / "scripts/check_promises.py")["surface"]


@pytest.fixture
def copy(tmp_path):
    for part in ("src", "python/src", "python/fairmetric", "tests/fixtures"):
        shutil.copytree(ROOT / part, tmp_path / part, ignore=shutil.ignore_patterns("*.so"))
    return tmp_path


@pytest.mark.parametrize(
    ("file", "line", "fault"),
    [
        ("src/io/table.rs", "use crate::LfrModel;", "io/table imports lfr/model"),
        ("src/optim/mod.rs", "fn f(_: crate::io::Table) {}", "optim/mod imports io/table"),
        ("src/audit/figures.rs", "use crate::lfr::LfrModel;", "columns and not a model"),
        ("src/io/column.rs", "use super::{Table, Limit};", "a circle"),
        ("python/fairmetric/_column.py", "from fairmetric._inputs import Inputs", "a circle"),
        ("src/lfr/fit.rs", 'const A: &str = "raise --max-iter";', "spells the flag"),
        ("src/lfr/fit.rs", 'fn f() { message!("raise " [patience]) }', "has no flag"),
    ],
)
def test_a_fault_in_the_layers_is_found(copy, file, line, fault):
    (copy / file).write_text(f"{line}\n{(copy / file).read_text()}")
    assert fault in "\n".join(faults(copy))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("python/fairmetric/_files.py", "def load(path:", "def load(file:"),
        ("python/fairmetric/_files.py", "def load(path: Path", "def load(path: Path, more: int"),
        ("python/fairmetric/dask.py", "confidence: float", "level: float"),
        ("python/fairmetric/_audit.py", "confidence: float", "level: float"),
        ("python/fairmetric/_metric.py", "RandomState = 0", "RandomState = None"),
        ("tests/fixtures/snapshots/help.txt", "--prototypes", "--codes"),
        ("tests/fixtures/snapshots/help.txt", "odd-one-out", "odd"),
        ("python/fairmetric/_lfr.py", "self.alpha_", "self.weights_"),
        ("tests/fixtures/snapshots/keys.txt", ".accuracy", ".share_right"),
        ("tests/fixtures/models/v1/lfr-soft.json", "0.", "1."),
        ("struct.Table.html", "usize", "u32"),
    ],
)
def test_a_broken_promise_is_found(copy, file, old, new):
    (copy / "struct.Table.html").write_text(
        '<pre class="rust item-decl">pub struct Table { /* private fields */ }</pre>'
        '<h4 class="code-header">pub fn <a>rows</a>(&amp;self) -&gt; <a>usize</a></h4>'
    )
    released = set((ROOT / "tests/fixtures/released.txt").read_text().splitlines())
    kept = released & surface(copy, copy)
    (copy / file).write_text((copy / file).read_text().replace(old, new))
    assert kept - surface(copy, copy)
