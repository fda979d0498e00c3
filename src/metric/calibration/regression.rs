//! Fits a logistic curve with a lapse. A search does that for every trial and offset, so the
//! logarithms and exponentials are taken in f32, sixteen at a time.

use std::convert::Infallible;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use crate::backend::cpu::{exp, ln, ln_1p};
use crate::optim::{Lbfgs, Optimizer, State, add_scaled, minimise};
use crate::simd;

const LANES: usize = 16;

/// An x, the probability that the curve should have there, and a weight. The weights add up to 1.
pub(super) type Point = [f64; 3];

/// ln((offset + far) / (offset + near)) for each near and far distance, to six digits.
pub(super) fn log_ratios(offset: f64, distances: &[[f64; 2]]) -> Vec<f64> {
    let mut ratios = vec![0.0; distances.len()];
    let chunks = ratios.chunks_mut(LANES).zip(distances.chunks(LANES));
    dispatch!(simd::level(), simd => for (ratios, distances) in chunks {
        // The ratio itself would round to 1 where the offset dwarfs both distances.
        let mut excess = [0.0; LANES];
        for (excess, &[near, far]) in excess.iter_mut().zip(distances) {
            *excess = ((far - near) / (offset + if near < far { near } else { far })) as f32;
        }
        let excess = f32x16::load_array(simd, excess);
        let logs = ln_1p(excess.abs().min(1e30)).copysign(excess).to_array();
        ratios.iter_mut().zip(logs).for_each(|(ratio, log)| *ratio = log.into());
    });
    ratios
}

/// The points, with those whose x agrees in its first four bits taken as one.
pub(super) fn pooled(points: &[Point]) -> Vec<Point> {
    const BINS: usize = 16 * 16;
    let size = points.iter().map(|[x, _, weight]| weight * x.abs()).sum::<f64>().max(1e-300);
    let (mut sums, scale) = (vec![[0.0; 3]; 2 * BINS], 1024.0 / size);
    for &[x, target, weight] in points {
        // From 2⁻¹⁰ to 2⁶ times the mean size, a float's first bits count the bins.
        let bin = ((x.abs() * scale).to_bits() >> 48).saturating_sub(1_f64.to_bits() >> 48);
        let sum = &mut sums[(bin as usize).min(BINS - 1) + BINS * usize::from(x < 0.0)];
        add_scaled(sum, weight, &[x, target, 1.0]);
    }
    sums.retain(|sum| sum[2] > 0.0);
    sums.into_iter().map(|[x, target, weight]| [x / weight, target / weight, weight]).collect()
}

/// Returns the cross-entropy, and the intercept, slope and lapse.
pub(super) fn regress(points: &[Point], has_intercept: bool) -> (f64, [f64; 3]) {
    // The optimiser sees x standardised and the root of the lapse, which bend about alike.
    let mean = |of: &dyn Fn(f64) -> f64| points.iter().map(|p| p[2] * of(p[0])).sum::<f64>();
    let (centre, most) = if has_intercept { (mean(&|x| x), f64::INFINITY) } else { (0.0, 0.0) };
    let unit = mean(&|x| (x - centre).powi(2)).sqrt().max(1e-9);
    let mut groups = vec![[[0.0; LANES]; 3]; points.len().div_ceil(LANES)];
    for (at, &[x, target, weight]) in points.iter().enumerate() {
        let values = [(x - centre) / unit, weight * target, weight * (1.0 - target)];
        let lanes = groups[at / LANES].iter_mut().zip(values);
        lanes.for_each(|(lanes, value)| lanes[at % LANES] = value as f32);
    }
    let evaluate = |at: &[f64]| dispatch!(simd::level(), simd => cross_entropy(simd, &groups, at));
    let (lower, upper) = (vec![-most, 0.0, 1e-3], vec![most, f64::INFINITY, 0.5]);
    let mut optimizer = Lbfgs::new(State::new(vec![0.0, 2.0, 0.1], lower, upper), 5);
    let Ok(_) = minimise(&mut optimizer, 50, Some(1e-4), |at| Ok::<_, Infallible>(evaluate(at)));
    let at = &optimizer.state().point;
    (evaluate(at).0, [at[0] - at[1] * centre / unit, at[1] / unit, at[2] * at[2]])
}

/// Its value and gradient. A group has each point's x, and the weights of its yes and of its no.
#[inline(always)]
fn cross_entropy<S: Simd>(simd: S, groups: &[[[f32; LANES]; 3]], at: &[f64]) -> (f64, Vec<f64>) {
    let [intercept, slope, lapse] = [at[0], at[1], at[2] * at[2]].map(|value| value as f32);
    let (one, range, mut totals) = (f32x16::splat(simd, 1.0), 1.0 - 2.0 * lapse, [0.0; 4]);
    for run in groups.chunks(32) {
        let mut sums = [f32x16::splat(simd, 0.0); 4];
        for [x, yes, no] in run {
            let x = f32x16::load_array_ref(simd, x);
            let (yes, no) = (f32x16::load_array_ref(simd, yes), f32x16::load_array_ref(simd, no));
            let logit = x.mul_add(slope, intercept);
            let (tail, is_positive) = (exp(-logit.abs()), logit.simd_gt(0.0));
            let larger = one / (tail + 1.0);
            // Both sides are computed, since 1 − p would lose the digits of the smaller.
            let rising = is_positive.select(larger, tail * larger);
            let falling = is_positive.select(tail * larger, larger);
            let (p, q) = (rising.mul_add(range, lapse), falling.mul_add(range, lapse));
            let by_p = no / q - yes / p;
            let by_logit = by_p * rising * falling * range;
            sums[0] -= yes * ln(p) + no * ln(q);
            sums[1] += by_logit;
            sums[2] += by_logit * x;
            sums[3] += by_p * (falling - rising);
        }
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total += f64::from(sum.reduce_sum());
        }
    }
    (totals[0], vec![totals[1], totals[2], 2.0 * at[2] * totals[3]])
}
