//! Adds trees while they lower the cross-entropy of rows that they do not learn from.

use super::grow::Grower;
use super::{Binned, Tree, forest, sigmoid};

/// Trees in a row that may fail to improve on the best.
const PATIENCE: usize = 20;
/// Early stopping is no more reliable with more validation rows than this.
const MOST_CHECKED: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(crate) struct BoostParams {
    pub trees: usize,
    pub leaves: usize,
    pub rate: f64,
}

/// What to learn. Labels and weights are by row of `binned`.
pub(crate) struct BoostData<'a> {
    pub binned: &'a Binned,
    pub labels: &'a [bool],
    /// Without them, each row counts once.
    pub weights: Option<&'a [f32]>,
    pub train: &'a [u32],
    /// The rows that say how many trees to keep. Without any, all are kept.
    pub check: &'a [u32],
}

/// The trees that improve on `margins`, each row's first log-odds, and each column's gain in them.
/// It ends early once `should_stop`.
pub(crate) fn boost(
    boost_data: &BoostData<'_>,
    boost_params: BoostParams,
    mut margins: Vec<f32>,
    should_stop: impl Fn() -> bool,
) -> (Vec<Tree>, Vec<f64>) {
    let BoostData { binned, labels, weights, train, check } = *boost_data;
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let loss = |margins: &[f32]| -> f64 {
        let of_row = |row: usize| {
            let against = if labels[row] { -margins[row] } else { margins[row] };
            weight(row) * (against.max(0.0) + (1.0 + (-against.abs()).exp()).ln())
        };
        let step = check.len().div_ceil(MOST_CHECKED).max(1);
        check.iter().step_by(step).map(|&row| f64::from(of_row(row as usize))).sum()
    };
    let (mut grower, mut slopes) = (Grower::new(binned), vec![[0.0; 2]; binned.rows]);
    let (mut grown, mut kept, mut least) = (Vec::new(), 0, loss(&margins));
    while grown.len() < boost_params.trees.min(kept + PATIENCE) && !should_stop() {
        for row in train.iter().map(|&row| row as usize) {
            let p = sigmoid(margins[row]);
            slopes[row] = [p - f32::from(labels[row]), p * (1.0 - p)].map(|x| weight(row) * x);
        }
        let (tree, gains) = grower.grow(train, &slopes, boost_params.leaves, boost_params.rate);
        forest::add(std::slice::from_ref(&tree), binned, &mut margins);
        grown.push((tree, gains));
        let loss = loss(&margins);
        if loss < least || check.is_empty() {
            (kept, least) = (grown.len(), loss);
        }
    }
    grown.truncate(kept);
    let mut by_column = vec![0.0; binned.columns.len()];
    for (split, gain) in grown.iter().flat_map(|(tree, gains)| tree.splits.iter().zip(gains)) {
        by_column[split.column as usize] += gain;
    }
    (grown.into_iter().map(|(tree, _)| tree).collect(), by_column)
}
