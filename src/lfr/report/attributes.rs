//! A fit's figures for each attribute that it held to the limits by itself.

use std::collections::BTreeMap;

use serde::Serialize;

use super::upper_limit::GapEvidence;
use crate::data::Attribute;
use crate::lfr::{LfrSettings, TrainingSet};
use crate::problem::variant::Fairness;

/// How one sensitive attribute fares on the training rows. The figures are as in [`LfrFit`](super::LfrFit).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AttributeFit {
    /// The rows in each group.
    pub groups: BTreeMap<String, usize>,
    /// The rows that lack a value. They count for the other attributes.
    pub unknown: usize,
    /// The code distance among those whom the criterion compares.
    pub train_gap: f64,
    /// Where that may be in the population. The limits of all the attributes hold together.
    pub gap_upper_limit: f64,
    /// The largest difference in positive-decision rate between two groups, if there is a target.
    pub train_decision_gap: Option<f64>,
    /// The lowest group's positive rate over the highest's, if anyone gets that decision.
    pub train_disparate_impact: Option<f64>,
}

impl AttributeFit {
    /// None if the groups were crossed.
    pub(super) fn all(
        set: &TrainingSet<'_>,
        evidence: &GapEvidence,
        settings: &LfrSettings,
    ) -> Vec<(String, Self)> {
        let limits = evidence.upper_limits(settings, set.data.shape.width());
        let decides = set.dataset.target.is_some();
        let of = |(at, attribute): (usize, &Attribute)| {
            let [gaps, rates] =
                [&evidence.gaps, &evidence.ratios].map(|own| &own[0].attributes()[at]);
            let mut rows = gaps.groups().map(|(_, group)| group.rows);
            let own = Self {
                groups: attribute.groups.iter().cloned().zip(rows.by_ref()).collect(),
                unknown: rows.sum(),
                train_gap: gaps.code_distance(settings.fairness),
                gap_upper_limit: limits[at],
                train_decision_gap: rates.decision_gap(Fairness::Parity).filter(|_| decides),
                train_disparate_impact: rates.disparate_impact().filter(|_| decides),
            };
            Some((attribute.spec.clone()?, own))
        };
        set.attributes.iter().enumerate().filter_map(of).collect()
    }
}
