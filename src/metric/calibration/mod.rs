//! From distances to probabilities, by logistic curves that are fitted to answers.

mod regression;

use crate::backend::exact::{Measured, distance_unit};
use crate::optim::sigmoid;
use regression::{log_ratios, pooled, regress};

/// The offsets to try, in mean distances. The first nearly compares two distances by their ratio,
/// and the last by their difference.
const OFFSETS: [f64; 4] = [0.02, 0.2, 1.0, 10.0];

/// A probability of lapse + (1 − 2 · lapse) · sigmoid(intercept + slope · x). Of two squared distances, x is
/// ln((offset + far) / (offset + near)); of a pair's, it is −ln(1 + distance/offset).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Curve {
    pub offset: f64,
    pub slope: f64,
    pub intercept: f64,
    /// The share of answers that go the wrong way however plain the question is.
    pub lapse: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Calibration {
    /// That the near pair is the one that an answer would call nearer.
    pub order: Option<Curve>,
    /// That a pair would be called similar.
    pub similarity: Option<Curve>,
}

impl Curve {
    fn at(self, near: f64, far: f64) -> f64 {
        let log_ratio = ((self.offset + far) / (self.offset + near)).ln();
        let logistic = sigmoid(self.intercept + self.slope * log_ratio);
        self.lapse + (1.0 - 2.0 * self.lapse) * logistic
    }

    /// The likeliest curve for answers that are all pairs, or none of them.
    fn fit(answers: &[Measured], is_rough: bool) -> Option<Self> {
        let are_pairs = answers.first()?.similar.is_some();
        let unit = distance_unit(answers);
        let total: f64 = answers.iter().map(|answer| answer.weight).sum();
        // As if one answer had gone each way (Platt 1999), so that no probability is 0 or 1.
        let smoothing = 1.0 / (answers.len() as f64 + 2.0);
        let (distances, mut points): (Vec<_>, Vec<_>) = (answers.iter())
            .map(|&Measured { near, far, weight, similar }| {
                let target = if similar == Some(false) { smoothing } else { 1.0 - smoothing };
                let distances = if are_pairs { [near + far, 0.0] } else { [near, far] };
                (distances, [0.0, target, weight / total])
            })
            .unzip();
        let with_offset = |offset: f64| {
            let ratios = log_ratios(offset * unit, &distances);
            points.iter_mut().zip(ratios).for_each(|(point, x)| point[0] = x);
            let (cross_entropy, [intercept, slope, lapse]) = match is_rough {
                true => regress(&pooled(&points), are_pairs),
                false => regress(&points, are_pairs),
            };
            (cross_entropy, Self { offset: offset * unit, slope, intercept, lapse })
        };
        OFFSETS.map(with_offset).into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
    }
}

impl Calibration {
    pub fn fit(answers: &[Measured]) -> Self {
        Self::of_answers(answers, false)
    }

    /// Near enough to compare settings by, in a time that hardly grows with the answers.
    pub fn rough(answers: &[Measured]) -> Self {
        Self::of_answers(answers, true)
    }

    fn of_answers(answers: &[Measured], is_rough: bool) -> Self {
        let usable = answers.iter().filter(|answer| (answer.near + answer.far).is_finite());
        let (pairs, others): (Vec<_>, Vec<_>) = usable.partition(|answer| answer.similar.is_some());
        Self { order: Curve::fit(&others, is_rough), similarity: Curve::fit(&pairs, is_rough) }
    }

    /// For the same metric with its squared distances multiplied by `factor`.
    pub fn scaled(self, factor: f64) -> Self {
        let scaled = |curve: Curve| Curve { offset: curve.offset * factor, ..curve };
        Self { order: self.order.map(scaled), similarity: self.similarity.map(scaled) }
    }

    /// From pairs alone, it is the probability that the near pair is the similar one if only one is.
    pub fn of_order(self, near: f64, far: f64) -> Option<f64> {
        let from_pairs = self.similarity.map(|curve| Curve { intercept: 0.0, ..curve });
        Some(self.order.or(from_pairs)?.at(near, far))
    }

    pub fn of_pair(self, distance: f64) -> Option<f64> {
        Some(self.similarity?.at(distance, 0.0))
    }

    /// The probability of the answer that was given.
    pub fn of(self, &Measured { near, far, similar, .. }: &Measured) -> f64 {
        let probability = match similar {
            None => self.of_order(near, far),
            Some(true) => self.of_pair(near),
            Some(false) => self.of_pair(far).map(|probability| 1.0 - probability),
        };
        probability.filter(|probability| !probability.is_nan()).unwrap_or(0.5)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::run::random::{Purpose, stream};

    #[test]
    fn curves_recover_the_probabilities_that_drew_the_answers() {
        let mut random = stream(0, Purpose::Synthetic, 0);
        let of_order =
            |near: f64, far: f64| 0.1 + 0.8 * sigmoid(6.0 * ((1.0 + far) / (1.0 + near)).ln());
        let of_pair = |distance: f64| sigmoid(2.0 - 4.0 * distance.ln_1p());
        let mut answers = Vec::new();
        for _ in 0..20_000 {
            let [a, b, draw] = [2.0, 2.0, 1.0].map(|most| most * random.random::<f64>());
            let [near, far] = if draw < of_order(a, b) { [a, b] } else { [b, a] };
            answers.push(Measured { near, far, weight: 1.0, similar: None });
            let [near, far] = if draw < of_pair(a) { [a, 0.0] } else { [0.0, a] };
            answers.push(Measured { near, far, weight: 1.0, similar: Some(draw < of_pair(a)) });
        }
        let found = Calibration::fit(&answers).scaled(7.0);
        for (a, b) in [(0.1, 1.9), (0.8, 1.0), (1.5, 0.4)] {
            assert!((found.of_order(7.0 * a, 7.0 * b).unwrap() - of_order(a, b)).abs() < 0.015);
            assert!((found.of_pair(7.0 * a).unwrap() - of_pair(a)).abs() < 0.015);
        }
    }
}
