//! The figures of an audit.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::subject::Subject;
use super::{Certificate, GroupAudit, Leakage};
use crate::diagnostic::Diagnostic;

/// What a fair representation, or any model whose outputs were measured, does to the rows of a table.
///
/// A figure is `None` when it is undefined: accuracy needs labels, a gap needs two groups, and a
/// model without a target makes no decisions. For a `multiclass` model, a gap or ratio is the worst
/// class's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// The number of rows audited.
    pub rows: usize,
    /// The share of rows decided correctly.
    pub accuracy: Option<f64>,
    /// The accuracy of always giving the commoner label.
    pub majority_accuracy: Option<f64>,
    /// The area under the ROC curve of the scores.
    pub auc: Option<f64>,
    /// The largest difference in positive-decision rate between two groups.
    pub decision_gap: Option<f64>,
    /// Where the population's decision gap lies, at the audit's `confidence`.
    pub decision_gap_interval: Option<[f64; 2]>,
    /// The confidence of that interval and of the certificate.
    pub confidence: f64,
    /// The lowest group's positive-decision rate over the highest's.
    pub disparate_impact: Option<f64>,
    /// The largest difference in true positive rate between two groups.
    pub equal_opportunity_gap: Option<f64>,
    /// The larger of the gaps in true positive rate and in false positive rate.
    pub equalized_odds_gap: Option<f64>,
    /// The accuracy of Zemel et al.: 1 − mean |label − score|.
    pub score_accuracy: Option<f64>,
    /// The largest difference in mean score between two groups.
    pub discrimination: Option<f64>,
    /// `score_accuracy` − `discrimination`.
    pub delta: Option<f64>,
    /// 1 − mean |a row's score − the mean score of its five nearest other rows|.
    pub consistency: Option<f64>,
    /// The largest distance between two groups' shares of the codes; 0 for one group. For outputs
    /// without a code it is NaN, and `null` in JSON.
    pub code_distance: f64,
    /// The codes, in the order of each group's `code_shares`.
    pub code_names: Vec<String>,
    /// The column that weighted them.
    pub weight_column: Option<String>,
    /// The score from which a decision was positive.
    pub threshold: Option<f64>,
    /// Each group that has rows, by name.
    pub groups: BTreeMap<String, GroupAudit>,
    /// How well the group can be guessed from each [`Form`](crate::Form), by its name, or
    /// from the measured `score`, `decision`, `code` and `released` columns. Empty if the probes were
    /// turned off or there are too few rows in the groups.
    pub leakage: BTreeMap<String, Leakage>,
    /// The guarantee for the code. `None`, with a warning, on rows that the model has seen or that
    /// are repeated, with unequal weights and with fewer than two groups.
    pub certificate: Option<Certificate>,
    /// Reasons not to trust the model or the figures.
    pub warnings: Vec<String>,
    /// What was unusual about the input, and how it was read.
    pub notices: Vec<String>,
    /// The warnings and the notices, for an interface that has other names for the settings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
    #[serde(skip)]
    pub(super) subject: Arc<Subject>,
}
