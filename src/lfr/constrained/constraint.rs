//! A convex set that some differences in the groups' shares of the codes must stay in.

use std::ops::Range;

use ndarray::Array2;

/// Strata × codes: each one's share of all the weight, or a derivative by that.
pub(super) type Shares = Array2<f64>;

pub(super) struct Constraint {
    /// Strata, and what their shares are multiplied by before they are added up.
    pub sides: Vec<(Range<usize>, f64)>,
    pub region: Region,
}

pub(super) enum Region {
    /// The sums for all codes have at most this L1 norm.
    Ball(f64),
    /// The sum over these codes is from `low` to `high`.
    Band { codes: Vec<usize>, low: f64, high: f64 },
}

impl Constraint {
    /// Visits each term of the sums: the sum's index, its stratum and code, and the factor.
    fn each_term(&self, codes: usize, mut visit: impl FnMut(usize, [usize; 2], f64)) {
        for (strata, factor) in &self.sides {
            for stratum in strata.clone() {
                match &self.region {
                    Region::Ball(_) => (0..codes).for_each(|k| visit(k, [stratum, k], *factor)),
                    Region::Band { codes, .. } => {
                        codes.iter().for_each(|&k| visit(0, [stratum, k], *factor));
                    }
                }
            }
        }
    }
}

/// Constraints side by side. Their sums, and the multipliers of those, are in one vector.
pub(super) struct Constraints {
    pub codes: usize,
    pub all: Vec<Constraint>,
}

impl Constraints {
    fn parts(&self) -> impl Iterator<Item = (&Constraint, Range<usize>)> {
        self.all.iter().scan(0, |end, constraint| {
            let len = if let Region::Ball(_) = constraint.region { self.codes } else { 1 };
            let start = std::mem::replace(end, *end + len);
            Some((constraint, start..*end))
        })
    }

    pub fn len(&self) -> usize {
        self.parts().last().map_or(0, |(_, part)| part.end)
    }

    /// The multiplier of a sum that has no ceiling can only push it up.
    pub fn largest_multipliers(&self) -> impl Iterator<Item = f64> {
        self.parts().flat_map(|(constraint, part)| {
            let is_open = matches!(constraint.region, Region::Band { high: f64::INFINITY, .. });
            part.map(move |_| if is_open { 0.0 } else { f64::INFINITY })
        })
    }

    pub fn sums(&self, shares: &Shares) -> Vec<f64> {
        let mut sums = vec![0.0; self.len()];
        for (constraint, part) in self.parts() {
            let sums = &mut sums[part];
            constraint.each_term(self.codes, |sum, at, factor| sums[sum] += factor * shares[at]);
        }
        sums
    }

    /// Adds the derivative of `multipliers · sums` by the shares.
    pub fn gradient(&self, multipliers: &[f64], out: &mut Shares) {
        for (constraint, part) in self.parts() {
            let own = &multipliers[part];
            if own.iter().any(|&multiplier| multiplier != 0.0) {
                constraint.each_term(self.codes, |sum, at, factor| out[at] += factor * own[sum]);
            }
        }
    }

    /// The nearest sums that are allowed.
    pub fn project(&self, sums: &[f64]) -> Vec<f64> {
        let mut nearest = sums.to_vec();
        for (constraint, part) in self.parts() {
            let own = &mut nearest[part];
            match constraint.region {
                Region::Ball(radius) => shrink_to_ball(own, radius),
                Region::Band { low, high, .. } => own[0] = own[0].clamp(low, high),
            }
        }
        nearest
    }
}

/// The projection on an L1 ball takes the same amount off every magnitude (Duchi et al. 2008).
fn shrink_to_ball(values: &mut [f64], radius: f64) {
    let mut sizes: Vec<f64> = values.iter().map(|value| value.abs()).collect();
    sizes.sort_unstable_by(|a, b| b.total_cmp(a));
    let (mut excess, mut amount) = (-radius, 0.0_f64);
    for (size, count) in sizes.into_iter().zip(1..) {
        excess += size;
        amount = amount.max(excess / f64::from(count));
    }
    values.iter_mut().for_each(|value| *value = (value.abs() - amount).max(0.0).copysign(*value));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::optim::dot;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// A point is the projection if no corner of the ball lies beyond it.
        #[test]
        fn shrinking_gives_the_nearest_point_of_the_ball(
            values in prop::collection::vec(-1.0..1.0, 1..12),
            radius in 0.0..3.0,
        ) {
            let mut nearest = values.clone();
            shrink_to_ball(&mut nearest, radius);
            prop_assert!(nearest.iter().map(|x| x.abs()).sum::<f64>() <= radius + 1e-12);
            let away: Vec<f64> = values.iter().zip(&nearest).map(|(a, b)| a - b).collect();
            prop_assert!(away.iter().all(|x| radius * x.abs() <= dot(&away, &nearest) + 1e-12));
        }
    }
}
