//! Figures of order: the AUC and the range of some scores, and the quantiles of the normal distribution.

use statrs::distribution::{ContinuousCDF, Normal};

/// The probability that a positive row outscores a negative one, with ties counting half.
pub(crate) fn auc(scored: impl Iterator<Item = (f64, bool)>) -> Option<f64> {
    weighted_auc(scored.map(|(score, is_positive)| (score, is_positive, 1.0)))
}

/// As [`auc`], with each row drawn in proportion to its weight.
pub(crate) fn weighted_auc(scored: impl Iterator<Item = (f64, bool, f64)>) -> Option<f64> {
    // A weight carries its row's label as its sign.
    let mut rows: Vec<(f64, f64)> =
        scored.map(|(score, positive, w)| (score + 0.0, if positive { w } else { -w })).collect();
    rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut positives, mut negatives, mut wins) = (0.0, 0.0, 0.0);
    for tied in rows.chunk_by(|a, b| a.0 == b.0) {
        let [up, down]: [f64; 2] =
            [1.0, -1.0].map(|sign| tied.iter().map(|row| (sign * row.1).max(0.0)).sum());
        wins += up * (negatives + down / 2.0);
        (positives, negatives) = (positives + up, negatives + down);
    }
    (positives * negatives > 0.0).then(|| wins / (positives * negatives))
}

/// The z that a standard normal number exceeds with probability `tail`, for `tail` ≤ ½.
pub(crate) fn normal_quantile(tail: f64) -> f64 {
    -Normal::standard().inverse_cdf(tail)
}

/// The range of some scores in words, if a threshold could part them.
pub(crate) fn score_range(scores: impl Iterator<Item = f64>) -> Option<String> {
    let (low, high) =
        scores.map(|score| (score, score)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    (high - low > 1e-3 * high.abs()).then(|| format!("its scores run from {low:.3} to {high:.3}"))
}

/// Whether a figure is above another by more than rounding. 0.6 / 0.75 is not below 0.8.
pub(crate) fn is_above(figure: f64, other: f64) -> bool {
    figure - other > 1e-12 * figure.abs().max(other.abs())
}
