//! Keeps a loss curve short enough for a model file.

const MAX_POINTS: usize = 1000;

/// At most 1,000 evenly spaced values, the first and the last among them.
pub(crate) fn thinned(curve: &[f64]) -> Vec<f64> {
    if curve.len() <= MAX_POINTS {
        return curve.to_vec();
    }
    (0..MAX_POINTS).map(|point| curve[point * (curve.len() - 1) / (MAX_POINTS - 1)]).collect()
}
