//! The figures that follow from counts and ranks.

use serde::Serialize;

use crate::lfr::tally::{GroupTally, Tally};

/// What a model does to one group. A rate is `None` when it has no rows to count.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GroupAudit {
    /// The group's audited rows.
    pub rows: usize,
    /// The share that gets the positive decision.
    pub positive_rate: Option<f64>,
    /// The same among those whose label is positive.
    pub true_positive_rate: Option<f64>,
    /// The same among those whose label is negative.
    pub false_positive_rate: Option<f64>,
    /// The share whose label is positive.
    pub base_rate: Option<f64>,
    /// The share decided correctly.
    pub accuracy: Option<f64>,
    /// The share that has each code.
    pub code_shares: Vec<f64>,
}

/// What there is to measure.
#[derive(Clone, Copy)]
pub(super) struct Known {
    /// The model was fitted with a target.
    pub decisions: bool,
    /// The table has that target too.
    pub labels: bool,
}

impl GroupAudit {
    pub(super) fn new(group: &GroupTally, known: Known) -> Self {
        let [[true_negatives, _], [false_negatives, true_positives]] = group.confusion;
        let labelled = |rate: Option<f64>| rate.filter(|_| known.labels);
        Self {
            rows: group.rows(),
            positive_rate: known.decisions.then(|| group.positive_rate()),
            true_positive_rate: labelled(accepted_among(group, 1)),
            false_positive_rate: labelled(accepted_among(group, 0)),
            base_rate: labelled(share(false_negatives + true_positives, group.rows())),
            accuracy: labelled(share(true_negatives + true_positives, group.rows())),
            code_shares: group.code_shares().collect(),
        }
    }
}

fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn accepted_among(group: &GroupTally, label: usize) -> Option<f64> {
    let [refused, accepted] = group.confusion[label];
    share(accepted, refused + accepted)
}

/// The least and the greatest of two or more rates.
fn extremes(rates: impl Iterator<Item = f64> + Clone) -> Option<(f64, f64)> {
    rates.clone().nth(1)?;
    Some((rates.clone().reduce(f64::min)?, rates.reduce(f64::max)?))
}

/// The lowest positive rate over the highest.
pub(super) fn disparate_impact(tally: &Tally) -> Option<f64> {
    let (lowest, highest) = extremes(tally.present().map(GroupTally::positive_rate))?;
    (highest > 0.0).then(|| lowest / highest)
}

/// The larger of the gaps in true and in false positive rate, among the groups that have the rate.
pub(super) fn equalized_odds_gap(tally: &Tally) -> Option<f64> {
    let gap = |label| {
        let rates = tally.present().filter_map(move |group| accepted_among(group, label));
        extremes(rates).map(|(lowest, highest)| highest - lowest)
    };
    Some(gap(0)?.max(gap(1)?))
}

/// The chance that a positive row outscores a negative one, with ties counting half.
pub(super) fn auc(scored: impl Iterator<Item = (f64, bool)>) -> Option<f64> {
    let (mut negatives, mut positives) = (Vec::new(), Vec::new());
    for (score, is_positive) in scored {
        if is_positive { &mut positives } else { &mut negatives }.push(score);
    }
    negatives.sort_unstable_by(f64::total_cmp);
    positives.sort_unstable_by(f64::total_cmp);
    let (mut below, mut not_above, mut half_wins) = (0, 0, 0_u64);
    for score in &positives {
        below += negatives[below..].iter().take_while(|other| *other < score).count();
        not_above += negatives[not_above..].iter().take_while(|other| *other <= score).count();
        half_wins += (below + not_above) as u64;
    }
    let pairs = positives.len() as f64 * negatives.len() as f64;
    (pairs > 0.0).then(|| half_wins as f64 / (2.0 * pairs))
}
