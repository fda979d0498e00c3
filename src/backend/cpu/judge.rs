//! From a block of comparisons' distances to their losses, duals and gradients.

use fearless_simd::prelude::*;

use super::lanes::{LANES, Lanes, Octet, exp, ln, load, splat, store};
use crate::data::Triplet;
use crate::problem::comparisons::{Loss, Rule};

pub(crate) const BLOCK: usize = 64;

/// One value for each comparison of a block.
type Values = [f32; BLOCK];

/// Consecutive comparisons: one job of a thread, or a *block* of up to [`BLOCK`] within it.
pub(crate) struct ComparisonSpan<'a> {
    /// The items' features or projections, `octets` to a row.
    pub points: &'a [Octet],
    pub octets: usize,
    pub triplets: &'a [Triplet],
    pub far_anchors: Option<&'a [u32]>,
    pub weights: Option<&'a [f32]>,
    pub base: &'a [f32],
    pub duals: &'a mut [f32],
}

impl ComparisonSpan<'_> {
    #[inline(always)]
    pub fn is_plain(&self, rule: Rule) -> bool {
        self.far_anchors.is_none() && !rule.needs_both_distances()
    }

    #[inline(always)]
    pub fn chunks(self, length: usize) -> impl Iterator<Item = Self> {
        let Self { points, octets, triplets, far_anchors, weights, base, duals } = self;
        duals.chunks_mut(length).enumerate().map(move |(index, duals)| {
            let range = index * length..index * length + duals.len();
            Self {
                points,
                octets,
                triplets: &triplets[range.clone()],
                far_anchors: far_anchors.map(|anchors| &anchors[range.clone()]),
                weights: weights.map(|weights| &weights[range.clone()]),
                base: &base[range],
                duals,
            }
        })
    }

    /// A block's length. The bound lets the compiler drop the checks of indices.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.triplets.len().min(BLOCK)
    }

    /// A comparison's a, b, c and d. If `PLAIN`, the compiler knows that c is a.
    #[inline(always)]
    pub fn items<const PLAIN: bool>(&self, index: usize) -> [u32; 4] {
        let [a, b, d] = self.triplets[index];
        [a, b, self.far_anchors.filter(|_| !PLAIN).map_or(a, |anchors| anchors[index]), d]
    }

    /// The base duals and the weights, with zeros past the last comparison.
    #[inline(always)]
    fn padded<'b>(&'b self, spare: &'b mut Option<[Values; 2]>) -> [&'b Values; 2] {
        let parts = [self.base, self.weights.unwrap_or(&[1.0; BLOCK][..self.len()])];
        if let (Ok(base), Ok(weights)) = (parts[0].try_into(), parts[1].try_into()) {
            return [base, weights];
        }
        let padded = spare.insert([[0.0; BLOCK]; 2]);
        for (padded, part) in padded.iter_mut().zip(parts) {
            padded[..part.len()].copy_from_slice(part);
        }
        padded.each_ref()
    }
}

/// ln(1 + x) for x ≥ 0. The second term gives back what rounding took from a small x.
#[inline(always)]
pub(crate) fn ln_1p<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let sum = x + 1.0;
    ln(sum) + (x - (sum - 1.0)) / sum
}

/// Sets a block's duals from its near and far `distances`, and adds to the five scalars of a pass.
/// Replaces the distances by their weighted gradients, the far one's negated. If `PLAIN`, the
/// first is not used, and the second holds the far distance less the near one.
#[inline(always)]
pub(crate) fn judge<S: Simd, const PLAIN: bool>(
    simd: S,
    block: &mut ComparisonSpan<'_>,
    distances: &mut [Values; 2],
    rule: Rule,
    totals: &mut [Lanes<S>; 5],
) {
    let (mut spare, mut moved) = (None, [0.0; BLOCK]);
    let [base, weights] = block.padded(&mut spare);
    // 1 where the cut-off stands for a distance.
    let mut is_cut = [[0.0; BLOCK]; 2];
    if let Some(cutoff) = rule.cutoff.filter(|_| !PLAIN) {
        for index in 0..block.len() {
            let items = block.items::<false>(index);
            for side in (0..2).filter(|side| items[2 * side] == items[2 * side + 1]) {
                (distances[side][index], is_cut[side][index]) = (cutoff as f32, 1.0);
            }
        }
    }
    let one = splat(simd, 1.0);
    for lane in (0..BLOCK).step_by(LANES) {
        let mut sides = [load(simd, &distances[0], lane), load(simd, &distances[1], lane)];
        let mut slopes = [one; 2];
        if let (false, Loss::Student { freedom }) = (PLAIN, rule.loss) {
            let (freedom, power) = (freedom as f32, (freedom as f32 + 1.0) / 2.0);
            for side in 0..2 {
                slopes[side] = splat(simd, power) / (sides[side] + freedom);
                sides[side] = ln_1p(sides[side] / freedom) * power;
            }
        }
        let u = if PLAIN { -sides[1] } else { sides[0] - sides[1] } + rule.margin as f32;
        let (before, weight) = (load(simd, base, lane), load(simd, weights, lane));
        let (loss, dual) = match rule.loss {
            Loss::Hinge { slope } => {
                (u.max(0.0), u.mul_add(slope as f32, before).max(0.0).min(1.0))
            }
            Loss::Logistic | Loss::Student { .. } => {
                let tail = exp(-u.abs());
                (u.max(0.0) + ln_1p(tail), u.simd_gt(0.0).select(one, tail) / (tail + 1.0))
            }
        };
        let weighted = dual * weight;
        store(dual, &mut moved, lane);
        totals[0] = loss.mul_add(weight, totals[0]);
        totals[1] += weighted;
        // `max` hides a NaN in u, but this product does not.
        totals[2] = weighted.mul_add(u, totals[2]);
        totals[3] = ((dual - before) * weight).mul_add(dual - before, totals[3]);
        if PLAIN {
            store(weighted, &mut distances[1], lane);
        } else {
            for (side, sign) in [(0, 1.0), (1, -1.0)] {
                store(weighted * slopes[side], &mut distances[side], lane);
                totals[4] += weighted * slopes[side] * load(simd, &is_cut[side], lane) * sign;
            }
        }
    }
    block.duals.copy_from_slice(&moved[..block.duals.len()]);
}

/// The smoothed sign p of a violation, the curvature h, and 1 − |p|. Taken as u / root, p would miss
/// ±1 by a rounding error for many clear-cut comparisons, and millions of those hold the gap open.
#[inline(always)]
fn smoothed<S: Simd>(simd: S, u: Lanes<S>, mu: f32, y: Lanes<S>) -> [Lanes<S>; 3] {
    let root = u.mul_add(u, mu * mu).sqrt();
    let slack = (splat(simd, mu * mu) / (root * (root + u.abs()))).min(1.0);
    let p = (splat(simd, 1.0) - slack).copysign(u);
    [p, (-y).mul_add(p, 1.0) / root, slack]
}

/// Moves a block's duals by z·w and z·step, and adds to the three scalars of a Newton pass. Returns
/// each comparison's weighted dual, smoothed dual and curvature.
#[inline(always)]
pub(crate) fn judge_newton<S: Simd>(
    simd: S,
    block: &mut ComparisonSpan<'_>,
    [margins, changes]: [Values; 2],
    mu: f32,
    last_mu: Option<f32>,
    totals: &mut [Lanes<S>; 3],
) -> [Values; 3] {
    let (mut spare, mut moved) = (None, [0.0; BLOCK]);
    let [base, weights] = block.padded(&mut spare);
    let mut factors = [[0.0; BLOCK]; 3];
    for lane in (0..BLOCK).step_by(LANES) {
        let weight = load(simd, weights, lane);
        let u = splat(simd, 1.0) - load(simd, &margins, lane);
        let mut y = load(simd, base, lane).mul_add(2.0, -1.0);
        if let Some(last_mu) = last_mu {
            let change = load(simd, &changes, lane);
            let [p, h, _] = smoothed(simd, u + change, last_mu, y);
            y = (-h).mul_add(change, p).max(-1.0).min(1.0);
        }
        let [p, h, slack] = smoothed(simd, u, mu, y);
        let dual = y.mul_add(0.5, 0.5);
        store(dual, &mut moved, lane);
        for (factors, factor) in factors.iter_mut().zip([dual, p.mul_add(0.5, 0.5), h]) {
            store(factor * weight, factors, lane);
        }
        totals[0] = u.max(0.0).mul_add(weight, totals[0]);
        totals[1] = dual.mul_add(weight, totals[1]);
        totals[2] += u.abs() * slack * weight * 0.5;
    }
    block.duals.copy_from_slice(&moved[..block.duals.len()]);
    factors
}
