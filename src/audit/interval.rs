//! Confidence intervals for the decision gap, and for a group's rate and ratio.

use crate::problem::cell::{Cell, pairs};
use crate::problem::ranks::normal_quantile;
use crate::problem::tally::Tally;

/// Newcombe's score interval for each pair's difference in rates, with the risk divided among the
/// pairs and the judged classes. When all of them hold, the largest true difference lies between
/// the largest lower end and the largest upper end, whichever pair it belongs to.
pub(super) fn decision_gap_interval(tally: &Tally, confidence: f64) -> [f64; 2] {
    let attributes = tally.present();
    let all = || attributes.iter().flat_map(|groups| pairs(groups));
    let compared = || all().flat_map(|pair| tally.judged.clone().map(move |class| (pair, class)));
    let z = normal_quantile((1.0 - confidence) / (2 * compared().count()) as f64);
    // How far the first group's rate can exceed the second's, at least and at most.
    let excess = |a: &Cell, b: &Cell, class: usize| {
        let ([a_below, a_above], [b_below, b_above]) =
            (wilson_reach(a, class, z), wilson_reach(b, class, z));
        let difference = a.rate(class) - b.rate(class);
        [difference - a_below.hypot(b_above), difference + a_above.hypot(b_below)]
    };
    let both_ways =
        compared().flat_map(|((a, b), class)| [excess(a, b, class), excess(b, a, class)]);
    both_ways.fold([0.0, 0.0], |ends, [low, high]| [ends[0].max(low), ends[1].max(high.min(1.0))])
}

/// Wilson's interval for a group's rate of a prediction, so many standard errors wide on each side.
pub(super) fn rate_interval(group: &Cell, class: usize, z: f64) -> [f64; 2] {
    let ([below, above], rate) = (wilson_reach(group, class, z), group.rate(class));
    [(rate - below).max(0.0), (rate + above).min(1.0)]
}

/// For each group, where its rate over the population's highest lies, whichever group has that.
///
/// That ratio is the least of those to every group. The lower end needs only the interval against the
/// truly highest group to hold, while the upper end needs them all, and so divides its risk.
pub(super) fn ratio_intervals(groups: &[&Cell], class: usize, confidence: f64) -> Vec<[f64; 2]> {
    let tail = (1.0 - confidence) / 2.0;
    let with_ends = |tail: f64| {
        let z = normal_quantile(tail);
        Vec::from_iter(groups.iter().map(|own| (own.rate(class), rate_interval(own, class, z))))
    };
    let [once, divided] = [1, groups.len().max(2) - 1].map(|times| with_ends(tail / times as f64));
    let of_group = |at: usize| {
        let others = || (0..groups.len()).filter(move |&other| other != at);
        let low = others().map(|other| least_ratio(once[at], once[other]));
        let high = others().map(|other| least_ratio(divided[other], divided[at]).recip());
        [low.fold(1.0, f64::min), high.fold(1.0, f64::min)]
    };
    (0..groups.len()).map(of_group).collect()
}

/// The lower end for the ratio of two rates, from their own intervals (Donner and Zou 2012).
fn least_ratio((p, [low, _]): (f64, [f64; 2]), (q, [_, high]): (f64, [f64; 2])) -> f64 {
    let (above, below) = (low * (2.0 * p - low), high * (2.0 * q - high));
    let root = ((p * q).powi(2) - above * below).max(0.0).sqrt();
    if p > 0.0 && above > 0.0 { above / (p * q + root) } else { 0.0 }
}

/// How far Wilson's interval reaches below and above a group's rate of a prediction.
fn wilson_reach(group: &Cell, class: usize, z: f64) -> [f64; 2] {
    let (rate, rows) = (group.rate(class), group.worth(group.predicting(class)));
    let shift = z * z * (0.5 - rate) / (rows + z * z);
    let half = z * (rows * rate * (1.0 - rate) + z * z / 4.0).sqrt() / (rows + z * z);
    [half - shift, half + shift]
}
