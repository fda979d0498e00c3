//! Simulated applicants whose true chances are known.

use fairmetric::ndarray::s;
use fairmetric::{Audit, AuditOptions, LfrModel, LfrParams, Table};
use rand::RngExt;

use crate::support::{points, random};

/// The intercepts at which about 40% and 3% are positive.
pub const COMMON: f64 = -0.7;
pub const RARE: f64 = -6.0;

pub struct People {
    /// `c1` to `c4`, `group`, `y`, three classes in `grade`, and in `other` a label that `y` ignores.
    pub table: Table,
    pub in_b: Vec<bool>,
    /// Each row's chance of a positive `y`.
    pub chances: Vec<f64>,
}

/// A third are in group 1, which shows in two columns and has the lower base rate.
pub fn draw(rows: usize, seed: u64, intercept: f64) -> People {
    let (mut x, mut random) = (points(rows, 4, seed), random(!seed));
    let in_b: Vec<bool> = (0..rows).map(|_| random.random_bool(1.0 / 3.0)).collect();
    for row in (0..rows).filter(|&row| in_b[row]) {
        x[[row, 0]] -= 0.8;
        x[[row, 2]] += 1.0;
    }
    let margins = 2.0 * &x.column(0) + x.column(1).pow2() * 0.8 + intercept;
    let chances: Vec<f64> = margins.iter().map(|margin| 1.0 / (1.0 + (-margin).exp())).collect();
    let labels: Vec<f64> =
        chances.iter().map(|&chance| random.random_bool(chance).into()).collect();
    let grades = margins.iter().map(|margin| (margin / 2.5).round().clamp(-1.0, 1.0) + 1.0);
    let table = (Table::from_array(x.view()))
        .and_then(|table| table.with_numbers("group", in_b.iter().map(|&b| f64::from(b))))
        .and_then(|table| table.with_numbers("y", labels))
        .and_then(|table| table.with_numbers("grade", grades))
        .and_then(|table| {
            table.with_numbers("other", x.slice(s![.., 3]).mapv(|x| f64::from(x > 0.0)))
        });
    People { table: table.unwrap(), in_b, chances }
}

pub fn params() -> LfrParams {
    let encoding = fairmetric::Encoding::new().features(["c1", "c2", "c3", "c4"]);
    LfrParams::new().sensitive("group").target("y").encoding(encoding)
}

pub fn audit(model: &LfrModel, table: &Table) -> Audit {
    AuditOptions::new().probes(false).audit(model, table).unwrap()
}
