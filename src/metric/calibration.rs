//! From distances to probabilities, by logistic curves that are fitted to answers.

use std::convert::Infallible;

use crate::backend::exact::{Measured, distance_unit};
use crate::optim::{Lbfgs, Optimizer, State, add_scaled, minimise, sigmoid};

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
    fn log_ratio(offset: f64, near: f64, far: f64) -> f64 {
        ((offset + far) / (offset + near)).ln()
    }

    fn at(self, near: f64, far: f64) -> f64 {
        let logistic =
            sigmoid(self.intercept + self.slope * Self::log_ratio(self.offset, near, far));
        self.lapse + (1.0 - 2.0 * self.lapse) * logistic
    }

    /// The likeliest curve for answers that are all pairs, or none of them.
    fn fit(answers: &[Measured], is_rough: bool) -> Option<Self> {
        let are_pairs = answers.first()?.similar.is_some();
        let unit = distance_unit(answers);
        let total: f64 = answers.iter().map(|answer| answer.weight).sum();
        // As if one answer had gone each way (Platt 1999), so that no probability is 0 or 1.
        let smoothing = 1.0 / (answers.len() as f64 + 2.0);
        let with_offset = |offset: f64| {
            let point = |&Measured { near, far, weight, similar }: &Measured| {
                let [near, far] = if are_pairs { [near + far, 0.0] } else { [near, far] };
                let target = if similar == Some(false) { smoothing } else { 1.0 - smoothing };
                [Self::log_ratio(offset * unit, near, far), target, weight / total]
            };
            let points: Vec<_> = answers.iter().map(point).collect();
            let points = if is_rough { pooled(&points) } else { points };
            let (cross_entropy, [intercept, slope, lapse]) = regress(&points, are_pairs);
            (cross_entropy, Self { offset: offset * unit, slope, intercept, lapse })
        };
        OFFSETS.map(with_offset).into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
    }
}

/// Points of [x, target, weight], with those whose x agrees in its first four bits taken as one.
fn pooled(points: &[[f64; 3]]) -> Vec<[f64; 3]> {
    const BINS: usize = 16 * 16;
    let size = points.iter().map(|[x, _, weight]| weight * x.abs()).sum::<f64>().max(1e-300);
    let mut sums = vec![[0.0; 3]; 2 * BINS];
    for &[x, target, weight] in points {
        // From 2⁻¹⁰ to 2⁶ times the mean size, a float's first bits count the bins.
        let bin = ((x.abs() / size * 1024.0).to_bits() >> 48).saturating_sub(1_f64.to_bits() >> 48);
        let sum = &mut sums[(bin as usize).min(BINS - 1) + BINS * usize::from(x < 0.0)];
        add_scaled(sum, weight, &[x, target, 1.0]);
    }
    sums.retain(|sum| sum[2] > 0.0);
    sums.into_iter().map(|[x, target, weight]| [x / weight, target / weight, weight]).collect()
}

/// Fits a curve to [x, target, weight]. Returns the cross-entropy, and the intercept, slope and lapse.
fn regress(points: &[[f64; 3]], has_intercept: bool) -> (f64, [f64; 3]) {
    // The optimiser sees x standardised and the root of the lapse, which bend about alike.
    let mean = |of: &dyn Fn(f64) -> f64| points.iter().map(|p| p[2] * of(p[0])).sum::<f64>();
    let (centre, most) = if has_intercept { (mean(&|x| x), f64::INFINITY) } else { (0.0, 0.0) };
    let unit = mean(&|x| (x - centre).powi(2)).sqrt().max(1e-9);
    let cross_entropy = |at: &[f64]| {
        let (lapse, mut value, mut gradient) = (at[2] * at[2], 0.0, vec![0.0; 3]);
        for &[x, target, weight] in points {
            let x = (x - centre) / unit;
            let logistic = sigmoid(at[0] + at[1] * x);
            let p = lapse + (1.0 - 2.0 * lapse) * logistic;
            value -= weight * (target * p.ln() + (1.0 - target) * (1.0 - p).ln());
            let by_logit = (1.0 - 2.0 * lapse) * logistic * (1.0 - logistic);
            let of_p = [by_logit, by_logit * x, 2.0 * at[2] * (1.0 - 2.0 * logistic)];
            add_scaled(&mut gradient, weight * (p - target) / (p * (1.0 - p)), &of_p);
        }
        (value, gradient)
    };
    let (lower, upper) = (vec![-most, 0.0, 1e-3], vec![most, f64::INFINITY, 0.5]);
    let mut optimizer = Lbfgs::new(State::new(vec![0.0, 2.0, 0.1], lower, upper), 5);
    let Ok(_) =
        minimise(&mut optimizer, 50, Some(1e-4), |at| Ok::<_, Infallible>(cross_entropy(at)));
    let at = &optimizer.state().point;
    (cross_entropy(at).0, [at[0] - at[1] * centre / unit, at[1] / unit, at[2] * at[2]])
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
