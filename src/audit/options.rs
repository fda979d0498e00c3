//! What the user asks of an audit.

use std::sync::Arc;

use crate::Result;
use crate::io::setters;
use crate::lfr::LfrModel;
use crate::lfr::space::Space;
use crate::metric::MetricModel;
use crate::problem::variant::Fairness;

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
    pub(super) fairness: Option<Fairness>,
    pub(super) sensitive: Vec<String>,
    pub(super) id: Option<String>,
    pub(super) built_on: Option<Arc<LfrModel>>,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self {
            confidence: 0.95,
            metric: None,
            seed: 0,
            probes: true,
            weight: None,
            fairness: None,
            sensitive: Vec::new(),
            id: None,
            built_on: None,
        }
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
        /// Seeds the samples of rows, the probes' folds and the drawn codes.
        seed: u64 => seed;
        /// Whether to measure leakage, consistency and importances, which take most of the time. Default: true.
        probes: bool => probes;
        /// Weights the rows by this column. Unless the weights are equal, there is no certificate.
        weight: impl Into<String> => weight = Some;
        /// Among whom the certificate compares the groups. Default: the model's own criterion.
        fairness: Fairness => fairness = Some;
        /// A column that names the people. Each counts once, by one of their rows drawn at random.
        /// Default: the model's own, if the table has it.
        id: impl Into<String> => id = Some;
        /// For [`measure`](Self::measure): a fair representation that the outputs were made from, whose
        /// features the table has. Rows that it has seen earn no certificate.
        built_on: LfrModel => built_on = Some;
    }

    /// Groups in place of the model's own, as `sex`, `race=Black` or `age>25`. Several are crossed.
    #[must_use]
    pub fn sensitive(mut self, spec: impl Into<String>) -> Self {
        self.sensitive.push(spec.into());
        self
    }

    pub(super) fn metric_space(&self) -> Result<Option<Space>> {
        let space = |metric: &MetricModel| {
            metric.require_encoder().map(|_| Space::Metric(metric.clone().into()))
        };
        self.metric.as_deref().map(space).transpose()
    }
}
