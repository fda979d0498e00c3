//! The figures of an audit.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::subject::Subject;
use super::{AttributeAudit, Certificate, GroupAudit, Leakage};
use crate::diagnostic::Notices;
use crate::io::as_map;
use crate::problem::variant::Fairness;

/// What a fair representation, or any model whose outputs were measured, does to the rows of a table.
///
/// A figure is `None` when it is undefined: accuracy needs labels, a gap needs two groups, and a
/// model without a target makes no decisions. Rows that lack a label count in every figure that needs
/// none. For a `multiclass` model, a gap or ratio is the worst
/// class's. If [`each`](Self::each) is set, a gap, a ratio or a certificate is the worst attribute's.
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
    /// The same ratio for each label that anyone is predicted to have. Where the positive label is the
    /// one that people would rather not get, such as a default, the other's matters as much.
    pub ratios: BTreeMap<String, f64>,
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
    /// For released columns, the largest distance between two groups' shares of their distinct rows, among
    /// those whom the criterion compares. No function of those columns has a larger gap on these rows.
    pub released_distance: Option<f64>,
    /// The number of those distinct rows.
    pub released_rows: Option<usize>,
    /// The column that weighted them.
    pub weight_column: Option<String>,
    /// The score from which a decision was positive.
    pub threshold: Option<f64>,
    /// Each crossed group that has rows, by name.
    pub groups: BTreeMap<String, GroupAudit>,
    /// The rows that lack a sensitive value, and so are in none of those.
    pub unknown: usize,
    /// Whether the attributes were compared one by one, in place of their crossing.
    pub each: bool,
    /// The figures of each sensitive attribute by itself, by its spec.
    #[serde(serialize_with = "as_map")]
    pub attributes: Vec<(String, AttributeAudit)>,
    /// How well the group can be guessed from each [`Form`](crate::Form), by its name, or
    /// from the measured `score`, `decision`, `code` and `released` columns. Empty if the probes were
    /// turned off or there are too few rows in the groups.
    pub leakage: BTreeMap<String, Leakage>,
    /// For each column that the model reads, the share of its decisions that change when that column
    /// is shuffled among the rows, the largest first. Without a target it is the share of the codes.
    /// Empty for measured outputs, and if the probes were turned off.
    #[serde(serialize_with = "as_map")]
    pub decision_importances: Vec<(String, f64)>,
    /// Those of the columns that serve mainly to infer the group.
    pub group_proxies: Vec<String>,
    /// The guarantee for the code. `None`, with a warning, on rows that the model has seen or that
    /// are repeated, with unequal weights and with fewer than two groups.
    pub certificate: Option<Certificate>,
    /// Reasons not to trust the result, and what was unusual about the input.
    #[serde(flatten)]
    pub notices: Notices,
    #[serde(skip)]
    pub(super) subject: Arc<Subject>,
}

impl Audit {
    /// The groups that are compared, by names that tell the attributes apart.
    pub(super) fn compared_groups(&self) -> Vec<Vec<(String, &GroupAudit)>> {
        if !self.each {
            return vec![self.groups.iter().map(|(name, group)| (name.clone(), group)).collect()];
        }
        let attributes = self.subject.compared.iter().zip(&self.attributes);
        let of = attributes.map(|(attribute, (_, own))| {
            own.groups.iter().map(|(name, group)| (attribute.qualified(name), group)).collect()
        });
        of.collect()
    }

    /// Among whom the certificate and the released distance compare the groups.
    #[doc(hidden)]
    pub fn criterion(&self) -> Fairness {
        self.subject.criterion
    }

    /// This audit with the gaps and ratios that compare only the other groups, as a fit's leave out its
    /// [`unmeasured_groups`](crate::LfrFit::unmeasured_groups). It has no interval or certificate.
    #[doc(hidden)]
    pub fn leaving_out(&self, groups: &[String]) -> Self {
        let Subject { tally, compared, labels, .. } = &*self.subject;
        let is_named = |name: Option<String>| name.is_some_and(|name| groups.contains(&name));
        let is_left_out: Vec<bool> = compared.names().into_iter().map(is_named).collect();
        let tally = tally.clone().passing_over(&is_left_out);
        let opportunity_gap = tally.decision_gap(Fairness::Opportunity);
        Self {
            decision_gap: self.decision_gap.and(tally.decision_gap(Fairness::Parity)),
            decision_gap_interval: None,
            disparate_impact: self.disparate_impact.and(tally.disparate_impact()),
            ratios: tally.ratios(labels),
            equal_opportunity_gap: self.equal_opportunity_gap.and(opportunity_gap),
            equalized_odds_gap: self.equalized_odds_gap.and(tally.equalized_odds_gap()),
            code_distance: tally.code_distance(Fairness::Parity),
            certificate: None,
            ..self.clone()
        }
    }
}
