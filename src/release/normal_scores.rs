//! A number's place among the others of its column, on the scale of a normal sample. A distance in these
//! does not depend on the column's units or on a few far values, and neither do trees.

use statrs::distribution::{ContinuousCDF, Normal};

/// Values whose scores are closer than this are interpolated.
const RESOLUTION: f64 = 0.04;

pub(super) struct NormalScores {
    values: Vec<f64>,
    /// With mean 0 and variance 1, unless the column is constant.
    scores: Vec<f32>,
}

impl NormalScores {
    /// From a sample of finite numbers. Equal ones share their middle rank.
    pub fn fit(mut sample: Vec<f64>) -> Self {
        sample.sort_unstable_by(f64::total_cmp);
        let (size, normal, mut below) = (sample.len() as f64, Normal::standard(), 0.0);
        let distinct = Vec::from_iter(sample.chunk_by(|a, b| a == b).map(|run| {
            let share = run.len() as f64 / size;
            below += share;
            (run[0], normal.inverse_cdf(below - share / 2.0), share)
        }));
        let mean: f64 = distinct.iter().map(|(_, score, share)| score * share).sum();
        let variance: f64 =
            distinct.iter().map(|(_, score, share)| (score - mean).powi(2) * share).sum();
        let (mut own, mut last) = (Self { values: Vec::new(), scores: Vec::new() }, f64::MIN);
        for (at, &(value, score, _)) in distinct.iter().enumerate() {
            if distinct.get(at + 1).is_none_or(|next| next.1 - last > RESOLUTION) {
                own.values.push(value);
                own.scores.push(((score - mean) / variance.sqrt().max(1e-3)) as f32);
                last = score;
            }
        }
        own
    }

    /// 0 for a missing value.
    #[inline]
    pub fn of(&self, value: f64) -> f32 {
        let (values, scores) = (&self.values, &self.scores);
        match values.partition_point(|&own| own <= value) {
            _ if value.is_nan() || values.is_empty() => 0.0,
            0 => scores[0],
            after if after == values.len() => scores[after - 1],
            after => {
                let part = (value - values[after - 1]) / (values[after] - values[after - 1]);
                scores[after - 1] + part as f32 * (scores[after] - scores[after - 1])
            }
        }
    }
}
