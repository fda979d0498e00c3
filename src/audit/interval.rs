//! A confidence interval for the decision gap.

use crate::problem::ranks::normal_quantile;
use crate::problem::tally::{Cell, Tally, pairs};

/// Newcombe's score interval for each pair's difference in rates, with the risk divided among the
/// pairs and the judged classes. When all of them hold, the largest true difference lies between
/// the largest lower end and the largest upper end, whichever pair it belongs to.
pub(super) fn decision_gap_interval(tally: &Tally, confidence: f64) -> [f64; 2] {
    let groups = tally.present();
    let compared =
        || pairs(&groups).flat_map(|pair| tally.judged.clone().map(move |class| (pair, class)));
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

/// How far Wilson's interval reaches below and above a group's rate of a prediction.
fn wilson_reach(group: &Cell, class: usize, z: f64) -> [f64; 2] {
    let (rate, rows) = (group.rate(class), group.worth(group.predicting(class)));
    let shift = z * z * (0.5 - rate) / (rows + z * z);
    let half = z * (rows * rate * (1.0 - rate) + z * z / 4.0).sqrt() / (rows + z * z);
    [half - shift, half + shift]
}
