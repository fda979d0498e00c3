//! What the user asks of an audit.

use std::sync::Arc;

use crate::io::setters;
use crate::metric::MetricModel;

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
    pub(super) confidence: f64,
    pub(super) metric: Option<Arc<MetricModel>>,
    pub(super) seed: u64,
    pub(super) probes: bool,
    pub(super) weight: Option<String>,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self { confidence: 0.95, metric: None, seed: 0, probes: true, weight: None }
    }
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
}
