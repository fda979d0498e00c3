"""The script that guards the layers notices what it is for."""

import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
faults = runpy.run_path(ROOT / "scripts/check_layers.py")["faults"]


@pytest.fixture
def copy(tmp_path):
    for part in ("src", "python/src", "python/fairmetric", "tests/fixtures"):
        shutil.copytree(ROOT / part, tmp_path / part, ignore=shutil.ignore_patterns("*.so"))
    return tmp_path


@pytest.mark.parametrize(
    ("file", "line", "fault"),
    [
        ("src/io/table.rs", "use crate::LfrModel;", "io/table imports lfr/model/mod"),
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
