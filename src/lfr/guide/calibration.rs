//! Turns a score on any scale into the log-odds of the positive label, in the form of a forest.

use crate::trees::{Forest, LeafSplit, Tree};

/// As many as the guide's own trees have.
const SPLITS: usize = 11;

/// By bin of the score, the weight of the negative rows and of the positive ones.
pub(super) type Counts = Vec<[f64; 2]>;

/// Whether the positive rows have the higher scores.
pub(super) fn rises(counts: &Counts) -> bool {
    let mean_bin = |class: usize| {
        let weights = || counts.iter().map(|own| own[class]);
        weights().zip(0..).map(|(w, bin)| w * f64::from(bin)).sum::<f64>() / weights().sum::<f64>()
    };
    mean_bin(1) >= mean_bin(0)
}

/// Isotonic regression, drawn straight between the centres of its steps so that it keeps the score's
/// order (Oron and Flournoy 2017).
fn log_odds(mut counts: Counts) -> Vec<f64> {
    // An imagined row of the unlikely label at each end keeps every step finite.
    let last = counts.len() - 1;
    counts[0][1] += 1.0;
    counts[last][0] += 1.0;
    // Each step's negative and positive weight, and Σ weight · bin.
    let mut steps: Vec<[f64; 3]> = Vec::new();
    for (&[no, yes], bin) in counts.iter().zip(0..).filter(|([no, yes], _)| no + yes > 0.0) {
        let mut step = [no, yes, (no + yes) * f64::from(bin)];
        while let Some(below) = steps.pop_if(|below| below[1] * step[0] >= step[1] * below[0]) {
            step = [0, 1, 2].map(|at| step[at] + below[at]);
        }
        steps.push(step);
    }
    let knots =
        Vec::from_iter(steps.iter().map(|[no, yes, sum]| (sum / (no + yes), (yes / no).ln())));
    let at = |bin: f64| match knots.partition_point(|knot| knot.0 < bin) {
        0 => knots[0].1,
        above if above == knots.len() => knots[above - 1].1,
        above => {
            let [(left, low), (right, high)] = [knots[above - 1], knots[above]];
            low + (high - low) * (bin - left) / (right - left)
        }
    };
    (0..=last).map(|bin| at(bin as f64)).collect()
}

/// A forest that reads only the score, which is in this `column`.
pub(super) fn forest(mut counts: Counts, rises: bool, column: usize) -> Forest {
    if !rises {
        counts.reverse();
    }
    let mut values = log_odds(counts);
    if !rises {
        values.reverse();
    }
    // A tree takes a run of bins down from the value of the bin above them.
    let last = values.len() - 1;
    let tree = |first: usize| {
        let bins = first..last.min(first + SPLITS);
        let split =
            |bin: usize| LeafSplit { leaf: 0, column: column as u32, low: 0, high: bin as u8 };
        let leaves = bins.clone().map(|bin| (values[bin] - values[bins.end]) as f32);
        Tree {
            splits: bins.clone().map(split).collect(),
            values: std::iter::once(0.0).chain(leaves).collect(),
        }
    };
    Forest { start: values[last] as f32, trees: (0..last).step_by(SPLITS).map(tree).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trees::Binned;

    #[test]
    fn the_forest_finds_a_known_curve_whichever_way_the_score_runs() {
        let truth = |bin: usize| (bin as f64 / 40.0).powi(2) / 8.0 - 3.0;
        // The counts wobble about the curve, so that neighbouring bins are out of order.
        let of_bin = |bin: usize| {
            let share = 1.0 / (1.0 + (-truth(bin) - 0.1 * (bin as f64 * 2.3).sin()).exp());
            [1000.0 * (1.0 - share), 1000.0 * share]
        };
        let binned = Binned { rows: 256, ordered: 1, columns: vec![(0..=255).collect()] };
        for is_reversed in [false, true] {
            let place = |bin: usize| if is_reversed { 255 - bin } else { bin };
            let counts: Counts = (0..256).map(|bin| of_bin(place(bin))).collect();
            assert_eq!(rises(&counts), !is_reversed);
            let margins = forest(counts, !is_reversed, 0).margins(&binned);
            let found = Vec::from_iter((0..256).map(|bin| f64::from(margins[place(bin)])));
            assert!(found.windows(2).all(|pair| pair[0] <= pair[1] + 1e-6));
            assert!((0..256).all(|bin| (found[bin] - truth(bin)).abs() < 0.11));
        }
    }
}
