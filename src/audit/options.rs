//! What the user asks of an audit.

use crate::diagnostic::Result;
use crate::lfr::LfrModel;
use crate::lfr::model::space::Space;
use crate::metric::MetricModel;
use crate::options::{Spec, options};
use crate::problem::variant::Fairness;

options! {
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
    #[command(next_help_heading = None)]
    pub struct AuditOptions {
        /// The groups: a column (`sex`), one value against the rest (`race=Black`) or a threshold
        /// (`age>25`). Given twice, the groups are crossed. Default: those of the model, if it is ours.
        #[arg(long, value_name = "SPEC")]
        sensitive: Vec<Spec>,
        /// Compares the groups of each sensitive attribute by themselves, in place of their crossing.
        /// A model that was fitted so is audited so, unless other groups are named.
        #[arg(long)]
        each: bool,
        /// Among whom the certificate compares the groups. Default: the model's, or else parity.
        #[arg(long, value_name = "CRITERION")]
        fairness: Option<Fairness>,
        /// Weights the rows, or a metric's triplets, by this column. Unless the weights are equal,
        /// there is no certificate.
        #[arg(long, value_name = "COL")]
        weight: Option<String>,
        /// A column that names the people, each of whom counts once. For a metric, the column whose
        /// values the triplets hold. Default: the model's own, if the table has it.
        #[arg(long, value_name = "COL")]
        id: Option<String>,
        /// The confidence of the certificate and of the decision gap's interval. Default: 0.95.
        #[arg(long, value_name = "P")]
        confidence: Option<f64>,
        /// Seeds the probes, their sample of rows, and the row that stands for each person.
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
        /// Whether to measure leakage, consistency and importances, which take most of the time.
        /// Default: true.
        #[arg(skip)]
        probes: Option<bool>,
    }
    inputs {
        /// Finds the neighbours for consistency under this metric, not in the encoded features.
        metric: MetricModel,
        /// For [`measure`](Self::measure): a fair representation that the outputs were made from, whose
        /// features the table has. Rows that it has seen earn no certificate.
        built_on: LfrModel,
    }
}

impl AuditOptions {
    /// The defaults: 95% confidence, seed 0, every measure.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn level(&self) -> f64 {
        self.confidence.unwrap_or(0.95)
    }

    pub(super) fn has_probes(&self) -> bool {
        self.probes != Some(false)
    }

    pub(super) fn metric_space(&self) -> Result<Option<Space>> {
        let space = |metric: &MetricModel| {
            metric.require_encoder().map(|_| Space::Metric(metric.clone().into()))
        };
        self.metric.as_deref().map(space).transpose()
    }
}
