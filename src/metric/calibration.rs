//! From distances to probabilities, by logistic curves that are fitted to answers.

use crate::backend::exact::{Measured, mean_distance};

/// The offsets to try, in mean distances. The first nearly compares two distances by their ratio,
/// and the last by their difference.
const OFFSETS: [f64; 4] = [0.02, 0.2, 1.0, 10.0];

/// A probability of sigmoid(intercept + slope · x). Of two squared distances, x is
/// ln((offset + far) / (offset + near)); of a pair's, it is −ln(1 + distance/offset).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Curve {
    pub offset: f64,
    pub slope: f64,
    pub intercept: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Calibration {
    /// That the near pair is the one that an answer would call nearer.
    pub order: Option<Curve>,
    /// That a pair would be called similar.
    pub similarity: Option<Curve>,
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl Curve {
    fn lead(offset: f64, near: f64, far: f64) -> f64 {
        ((offset + far) / (offset + near)).ln()
    }

    fn at(self, near: f64, far: f64) -> f64 {
        sigmoid(self.intercept + self.slope * Self::lead(self.offset, near, far))
    }

    /// The likeliest curve for answers that are all pairs, or none of them.
    fn fit(answers: &[Measured]) -> Option<Self> {
        let are_pairs = answers.first()?.similar.is_some();
        let unit = Some(mean_distance(answers)).filter(|mean| mean.is_normal()).unwrap_or(1.0);
        let total: f64 = answers.iter().map(|answer| answer.weight).sum();
        // As if one answer had gone each way (Platt 1999), so that no probability is 0 or 1.
        let doubt = 1.0 / (answers.len() as f64 + 2.0);
        let with_offset = |offset: f64| {
            let point = |&Measured { near, far, weight, similar }: &Measured| {
                let [near, far] = if are_pairs { [near + far, 0.0] } else { [near, far] };
                let target = if similar == Some(false) { doubt } else { 1.0 - doubt };
                [Self::lead(offset * unit, near, far), target, weight / total]
            };
            let points: Vec<_> = answers.iter().map(point).collect();
            let (misfit, [intercept, slope]) = regress(&points, are_pairs);
            (misfit, Self { offset: offset * unit, slope, intercept })
        };
        OFFSETS.map(with_offset).into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
    }
}

/// Newton's method for a logistic regression on [x, target, weight], with a slope of at least 0.
/// Returns the cross-entropy, the intercept and the slope.
fn regress(points: &[[f64; 3]], has_intercept: bool) -> (f64, [f64; 2]) {
    let mut line = [0.0; 2];
    for _ in 0..30 {
        let (mut pull, mut bend) = ([0.0; 2], [1e-12, 0.0, 1e-12]);
        for &[x, target, weight] in points {
            let p = sigmoid(line[0] + line[1] * x);
            let (miss, spread) = (weight * (target - p), weight * p * (1.0 - p));
            pull = [pull[0] + miss, pull[1] + miss * x];
            bend = [bend[0] + spread, bend[1] + spread * x, bend[2] + spread * x * x];
        }
        if !has_intercept {
            (pull[0], bend[1]) = (0.0, 0.0);
        }
        let determinant = bend[0] * bend[2] - bend[1] * bend[1];
        let by_slope = ((bend[0] * pull[1] - bend[1] * pull[0]) / determinant).max(-line[1]);
        let by_intercept = (pull[0] - bend[1] * by_slope) / bend[0];
        let gain = by_intercept * pull[0] + by_slope * pull[1];
        if !(gain.is_finite() && gain > 1e-9) {
            break;
        }
        // Far from the optimum a whole step can overshoot.
        let length = 1.0 / (1.0 + gain.sqrt());
        line = [line[0] + length * by_intercept, line[1] + length * by_slope];
    }
    let misfit = |&[x, target, weight]: &[f64; 3]| {
        let logit = line[0] + line[1] * x;
        weight * (logit.max(0.0) + (-logit.abs()).exp().ln_1p() - target * logit)
    };
    (points.iter().map(misfit).sum(), line)
}

impl Calibration {
    pub fn fit(answers: &[Measured]) -> Self {
        let usable = answers.iter().filter(|answer| (answer.near + answer.far).is_finite());
        let (pairs, others): (Vec<_>, Vec<_>) = usable.partition(|answer| answer.similar.is_some());
        Self { order: Curve::fit(&others), similarity: Curve::fit(&pairs) }
    }

    /// For the same metric with its squared distances multiplied by `factor`.
    pub fn scaled(self, factor: f64) -> Self {
        let factor = Some(factor).filter(|factor| factor.is_normal()).unwrap_or(1.0);
        let scaled = |curve: Curve| Curve { offset: curve.offset * factor, ..curve };
        Self { order: self.order.map(scaled), similarity: self.similarity.map(scaled) }
    }

    /// From pairs alone, it is the chance that the near pair is the similar one if only one is.
    pub fn of_order(self, near: f64, far: f64) -> Option<f64> {
        let from_pairs = self.similarity.map(|curve| Curve { intercept: 0.0, ..curve });
        Some(self.order.or(from_pairs)?.at(near, far))
    }

    pub fn of_pair(self, distance: f64) -> Option<f64> {
        Some(self.similarity?.at(distance, 0.0))
    }

    /// The probability of the answer that was given.
    pub fn of(self, &Measured { near, far, similar, .. }: &Measured) -> f64 {
        let chance = match similar {
            None => self.of_order(near, far),
            Some(true) => self.of_pair(near),
            Some(false) => self.of_pair(far).map(|chance| 1.0 - chance),
        };
        chance.filter(|chance| !chance.is_nan()).unwrap_or(0.5)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::run::random::{Purpose, stream};

    #[test]
    fn curves_recover_the_chances_that_drew_the_answers() {
        let mut random = stream(0, Purpose::Synthetic, 0);
        let of_order = |near: f64, far: f64| sigmoid(3.0 * ((1.0 + far) / (1.0 + near)).ln());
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
