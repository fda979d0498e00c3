//! The figures of an audit, from columns of codes, scores, groups and labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::interval::decision_gap_interval;
use super::lfr::subject::Subject;
use super::{Certificate, GroupAudit, Leakage};
use crate::diagnostic::Diagnostic;
use crate::problem::ranks::weighted_auc;
use crate::problem::strata::RowRoles;
use crate::problem::tally::{Decision, Tally};
use crate::problem::variant::Fairness;

/// What a fair representation does to the rows of a table.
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
    /// The largest distance between two groups' shares of the codes; 0 for one group.
    pub code_distance: f64,
    /// The column that weighted them.
    pub weight_column: Option<String>,
    /// The score from which a decision was positive.
    pub threshold: Option<f64>,
    /// Each group that has rows, by name.
    pub groups: BTreeMap<String, GroupAudit>,
    /// How well the group can be guessed from each [`Form`](crate::Form), by its name. Empty if
    /// the probes were turned off or there are too few rows in the groups.
    pub leakage: BTreeMap<String, Leakage>,
    /// The guarantee for the code. `None`, with a warning, on rows that the model has seen, with
    /// unequal weights and with fewer than two groups.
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

/// What some rows were given, by whatever model.
pub(super) struct Outcomes<'a> {
    /// Row numbers in `roles`.
    pub rows: &'a [u32],
    pub roles: RowRoles<'a>,
    pub group_names: &'a [String],
    /// The labels that can be predicted; none if the scores decide nothing.
    pub labels: &'a [String],
    /// A code for each of `rows`, and how many codes there are.
    pub codes: (&'a [u16], usize),
    pub scores: &'a [f64],
    pub decision: Decision<'a>,
}

impl Outcomes<'_> {
    pub fn tally(&self) -> Tally {
        let mut tally = Tally::for_decision(self.decision, self.roles.groups, self.codes.1);
        for ((&row, &code), &score) in self.rows.iter().zip(self.codes.0).zip(self.scores) {
            tally.record(self.decision, self.roles, row, (code.into(), score));
        }
        tally
    }
}

impl Audit {
    /// The figures of the outcomes and their tally, as yet without probes, certificate or messages.
    pub(super) fn new(
        outcomes: &Outcomes<'_>,
        tally: &Tally,
        confidence: f64,
        subject: Subject,
    ) -> Self {
        let Outcomes { rows, roles, labels, .. } = *outcomes;
        let (decides, has_labels) = (!labels.is_empty(), roles.class_of.is_some());
        let (threshold, classes) = match outcomes.decision {
            Decision::Threshold(threshold) => (decides.then_some(threshold), None),
            Decision::ByCode(_) => (None, Some(labels)),
        };
        let has_positives = has_labels && threshold.is_some();
        let score_accuracy = has_labels.then(|| tally.score_accuracy());
        let discrimination = tally.discrimination(Fairness::Parity).filter(|_| decides);
        let scored = (outcomes.scores.iter().zip(rows))
            .map(|(&score, &row)| (score, roles.class(row) == 1, roles.weight(row)));
        let of_group = |group| GroupAudit::new(group, threshold.is_some(), classes, has_labels);
        let compares = decides && tally.present().len() > 1;
        Self {
            rows: rows.len(),
            accuracy: has_labels.then(|| tally.accuracy()),
            majority_accuracy: has_labels.then(|| tally.majority_accuracy()),
            auc: has_positives.then(|| weighted_auc(scored)).flatten(),
            decision_gap: tally.decision_gap(Fairness::Parity).filter(|_| decides),
            decision_gap_interval: compares.then(|| decision_gap_interval(tally, confidence)),
            confidence,
            disparate_impact: tally.disparate_impact().filter(|_| decides),
            equal_opportunity_gap: tally
                .decision_gap(Fairness::Opportunity)
                .filter(|_| has_positives),
            equalized_odds_gap: tally.equalized_odds_gap().filter(|_| has_labels),
            score_accuracy,
            discrimination,
            delta: score_accuracy.zip(discrimination).map(|(accuracy, gap)| accuracy - gap),
            consistency: None,
            code_distance: tally.code_distance(Fairness::Parity),
            weight_column: None,
            threshold,
            groups: (outcomes.group_names.iter().zip(tally.groups()))
                .filter(|(_, (_, whole))| whole.rows > 0)
                .map(|(name, group)| (name.clone(), of_group(group)))
                .collect(),
            leakage: BTreeMap::new(),
            certificate: None,
            warnings: Vec::new(),
            notices: Vec::new(),
            diagnostics: Vec::new(),
            subject: Arc::new(subject),
        }
    }
}
