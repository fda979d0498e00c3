//! Measures a model on rows, certifies its code, and writes the report.

mod certificate;
mod consistency;
mod interval;
mod leakage;
mod lfr;
mod map;
mod measures;
mod metric;
mod portraits;
mod report;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rand::seq::index;

pub use certificate::Certificate;
pub use leakage::Leakage;
pub use lfr::Audit;
pub use measures::GroupAudit;
pub use metric::MetricAudit;

use crate::metric::MetricModel;
use crate::random::{self, Purpose};
use crate::run::setters;

/// The most rows that the slow measures look at.
const SAMPLE_ROWS: usize = 20_000;

/// Measures a fitted model on a table.
///
/// ```
/// use fairmetric::{AuditOptions, LfrParams, Mode, ReadOptions, Table};
///
/// let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
/// let params = LfrParams::new().sensitive("age>25").target("credit").mode(Mode::Code);
/// let fit = params.holdout(0.3).fit(&table)?;
///
/// let audit = AuditOptions::new().audit_holdout(&fit, &table)?;
/// assert_eq!(audit.rows, 300);
/// assert!(audit.certificate.unwrap().bound >= audit.decision_gap.unwrap());
///
/// // The table that a model was fitted on proves nothing.
/// assert!(AuditOptions::new().audit(&fit.model, &table)?.certificate.is_none());
/// # Ok::<(), fairmetric::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct AuditOptions {
    confidence: f64,
    metric: Option<Arc<MetricModel>>,
    seed: u64,
    probes: bool,
    weight: Option<String>,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self { confidence: 0.95, metric: None, seed: 0, probes: true, weight: None }
    }
}

/// The random choices of an audit, each with a stream of its own.
#[derive(Clone, Copy)]
enum Draw {
    Rows,
    Folds,
    Directions,
}

impl AuditOptions {
    /// The defaults: 95% confidence, seed 0, every measure.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The confidence of the certificate and of the decision gap's interval. Default: 0.95.
        confidence: f64 => confidence;
        /// Finds the neighbours for consistency under this metric, not in the encoded features.
        metric: MetricModel => metric = Some;
        /// Seeds the sample of rows, the probes' folds and the drawn codes.
        seed: u64 => seed;
        /// Whether to measure leakage and consistency, which take most of the time. Default: true.
        probes: bool => probes;
        /// Weights the rows by this column. Unless the weights are equal, there is no certificate.
        weight: impl Into<String> => weight = Some;
    }

    fn stream(&self, draw: Draw) -> rand_chacha::ChaCha8Rng {
        random::stream(self.seed, Purpose::Sample, draw as usize)
    }

    /// At most `most` of `rows`, in their order.
    fn sample(&self, rows: &[u32], most: usize) -> Vec<u32> {
        if rows.len() <= most {
            return rows.to_vec();
        }
        let mut places = index::sample(&mut self.stream(Draw::Rows), rows.len(), most).into_vec();
        places.sort_unstable();
        places.into_iter().map(|place| rows[place]).collect()
    }
}

/// The first few names, for a message.
fn some_of(names: &[&str]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("`{name}`")).collect();
    shown.join(", ") + if names.len() > SHOWN { ", …" } else { "" }
}
