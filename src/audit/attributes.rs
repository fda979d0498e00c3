//! The figures that compare the groups of one attribute, or of all that an audit compares.

use std::collections::BTreeMap;

use serde::Serialize;

use super::interval::decision_gap_interval;
use super::subject::{Basis, Certifiable};
use super::{Certificate, GroupAudit};
use crate::problem::tally::Tally;
use crate::problem::variant::Fairness;

/// What a model does to the groups of one sensitive attribute. The figures are as in
/// [`Audit`](super::Audit).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AttributeAudit {
    /// Each group that has rows, by name.
    pub groups: BTreeMap<String, GroupAudit>,
    /// The rows that lack a value, and so are in no group.
    pub unknown: usize,
    /// The largest difference in positive-decision rate between two groups.
    pub decision_gap: Option<f64>,
    /// Where the population's decision gap lies.
    pub decision_gap_interval: Option<[f64; 2]>,
    /// The lowest group's positive-decision rate over the highest's.
    pub disparate_impact: Option<f64>,
    /// The same ratio for each label that anyone is predicted to have.
    pub ratios: BTreeMap<String, f64>,
    /// The largest difference in true positive rate between two groups.
    pub equal_opportunity_gap: Option<f64>,
    /// The larger of the gaps in true positive rate and in false positive rate.
    pub equalized_odds_gap: Option<f64>,
    /// The largest distance between two groups' shares of the codes, if there is a code.
    pub code_distance: Option<f64>,
    /// The guarantee for this attribute's groups.
    pub certificate: Option<Certificate>,
}

impl AttributeAudit {
    /// `names` has the name of each of the tally's groups that is to be listed.
    pub(super) fn new<'a>(
        basis: Basis<'_>,
        tally: &Tally,
        names: impl Iterator<Item = Option<&'a String>>,
        unknown: usize,
    ) -> Self {
        let Basis { subject, confidence, has_labels, overlap_caveat } = basis;
        let (decides, has_a_pair) = (!subject.labels.is_empty(), tally.has_a_pair());
        let has_error_rates = has_labels && !subject.tally.has_a_decision_without_labels();
        let has_code = matches!(subject.release, Certifiable::Code(_));
        let all_have_pairs = tally.attributes().iter().all(Tally::has_a_pair);
        let certify = || Certificate::new(subject, tally, confidence, overlap_caveat);
        Self {
            groups: GroupAudit::all(basis, tally, names),
            unknown,
            decision_gap: tally.decision_gap(Fairness::Parity).filter(|_| decides),
            decision_gap_interval: (decides && has_a_pair)
                .then(|| decision_gap_interval(tally, confidence)),
            disparate_impact: tally.disparate_impact().filter(|_| decides),
            ratios: tally.ratios(&subject.labels),
            equal_opportunity_gap: (tally.decision_gap(Fairness::Opportunity))
                .filter(|_| has_error_rates && !subject.multiclass),
            equalized_odds_gap: tally.equalized_odds_gap().filter(|_| has_error_rates),
            code_distance: has_code.then(|| tally.code_distance(Fairness::Parity)),
            certificate: (subject.obstacle.is_none() && all_have_pairs).then(certify),
        }
    }
}
