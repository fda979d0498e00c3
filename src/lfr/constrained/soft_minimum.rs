//! The soft minimum of each sampled row's costs, which is where a guided start spends its time.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8, u64x8};
use fearless_simd_macros::simd;
use ndarray::{Array2, ArrayView2, Axis, aview1};
use rayon::prelude::*;

use super::constraint::Shares;
use crate::optim::add_scaled;
use crate::simd;

const LANES: usize = 8;
/// The strips that one thread takes.
const CHUNK: usize = 256;
/// A code whose logit is this far below the best has no share.
pub(super) const LEAST_LOGIT: f64 = -25.0;

/// One value for each row of a *strip*.
type Strip = [f64; LANES];

/// A sample in strips, the last of which is filled up with rows of no weight.
pub(super) struct Strips {
    weights: Vec<Strip>,
    /// Strips × strata.
    probabilities: Vec<Strip>,
    /// Strips × codes.
    distances: Vec<Strip>,
}

fn in_strips(matrix: ArrayView2<'_, f64>) -> Vec<Strip> {
    let mut strips = Vec::new();
    for rows in matrix.axis_chunks_iter(Axis(0), LANES) {
        let at = |row: usize, column: usize| rows.get((row, column)).copied().unwrap_or(0.0);
        strips.extend((0..rows.ncols()).map(|column| std::array::from_fn(|row| at(row, column))));
    }
    strips
}

impl Strips {
    pub fn new(weights: &[f64], probabilities: &Array2<f64>, distances: &Array2<f64>) -> Self {
        Self {
            weights: in_strips(aview1(weights).insert_axis(Axis(1))),
            probabilities: in_strips(probabilities.view()),
            distances: in_strips(distances.view()),
        }
    }

    /// The weighted sum of the rows' soft minima over the temperature, and each stratum's soft shares.
    pub fn soft_minimum(&self, coefficients: &Shares, temperature: f64) -> (f64, Shares) {
        let (level, (strata, codes)) = (simd::level(), coefficients.dim());
        let by_stratum = coefficients.as_slice().expect("made row by row");
        let chunks = (
            self.weights.par_chunks(CHUNK),
            self.probabilities.par_chunks(CHUNK * strata),
            self.distances.par_chunks(CHUNK * codes),
        );
        let of_chunk = |rows: (_, _, _)| dispatch!(level, simd => sum(simd, rows.into(), by_stratum, temperature));
        let (mut value, mut shares) = (0.0, Shares::zeros((strata, codes)));
        for (more, part) in chunks.into_par_iter().map(of_chunk).collect::<Vec<_>>() {
            value += more;
            add_scaled(shares.as_slice_mut().expect("made row by row"), 1.0, &part);
        }
        (value, shares)
    }
}

#[simd]
fn sum<S: Simd>(
    simd: S,
    rows: [&[Strip]; 3],
    by_stratum: &[f64],
    temperature: f64,
) -> (f64, Vec<f64>) {
    let [weights, probabilities, distances] = rows;
    let (strata, codes) = (probabilities.len() / weights.len(), distances.len() / weights.len());
    let zero = f64x8::splat(simd, 0.0);
    let (mut value, mut shares, mut costs) = (zero, vec![zero; strata * codes], vec![zero; codes]);
    let strips = probabilities.chunks_exact(strata).zip(distances.chunks_exact(codes));
    for (weights, (probabilities, distances)) in weights.iter().zip(strips) {
        let mut least = f64x8::splat(simd, f64::INFINITY);
        for (code, (cost, distances)) in costs.iter_mut().zip(distances).enumerate() {
            *cost = f64x8::load_array_ref(simd, distances);
            for (stratum, own) in probabilities.iter().enumerate() {
                *cost += f64x8::load_array_ref(simd, own) * by_stratum[stratum * codes + code];
            }
            least = least.min(*cost);
        }
        let mut total = zero;
        for cost in &mut costs {
            let logit = (least - *cost) * temperature.recip();
            *cost = logit.simd_gt(LEAST_LOGIT).select(exp(logit.max(LEAST_LOGIT)), zero);
            total += *cost;
        }
        let weights = f64x8::load_array_ref(simd, weights);
        value += weights * (least * temperature.recip() - ln(total));
        let scale = weights / total;
        for (shares, own) in shares.chunks_exact_mut(codes).zip(probabilities) {
            let scale = scale * f64x8::load_array_ref(simd, own);
            for (share, &cost) in shares.iter_mut().zip(&costs) {
                *share += scale * cost;
            }
        }
    }
    (value.iter().sum(), shares.iter().map(|lanes| lanes.iter().sum()).collect())
}

/// eˣ for x from −700 to 700, to 1e-14.
#[inline(always)]
fn exp<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    // Adding this rounds to an integer n and leaves n + 1023 in the low bits.
    const ROUNDER: f64 = (3_u64 << 51) as f64 + 1023.0;
    let rounded = x * std::f64::consts::LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * std::f64::consts::LN_2;
    let mut series = rest * (1.0 / 11.0) + 1.0;
    for term in (1..11).rev() {
        series = series * (rest * f64::from(term).recip()) + 1.0;
    }
    series * f64x8::from_bits(rounded.to_bits() << 52)
}

/// ln x for x from 1 up, to 1e-14.
#[inline(always)]
fn ln<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const ROOT_HALF: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    const WHOLE: f64 = (1_u64 << 52) as f64;
    // x = m·2ᵉ with m in [√½, √2), and ln m = 2·atanh(s).
    let exponent: u64x8<S> = (x.to_bits() - ROOT_HALF) >> 52;
    let m = f64x8::from_bits(x.to_bits() - (exponent << 52));
    let s = (m - 1.0) / (m + 1.0);
    let mut series = s * s * (2.0 / 17.0) + 2.0 / 15.0;
    for term in (0..7).rev() {
        series = series * (s * s) + 2.0 / f64::from(2 * term + 1);
    }
    (f64x8::from_bits(exponent | WHOLE.to_bits()) - WHOLE) * std::f64::consts::LN_2 + s * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strips_give_the_soft_minimum_and_the_shares_of_the_definition() {
        let (rows, temperature) = (2101, 0.07);
        let wave =
            |turn: f64| move |(a, b): (usize, usize)| (turn * (7 * a + b + 1) as f64).sin().abs();
        let probabilities = Array2::from_shape_fn((rows, 3), wave(1.3));
        let (distances, coefficients) =
            (Array2::from_shape_fn((rows, 5), wave(0.7)), Shares::from_shape_fn((3, 5), wave(2.1)));
        let weights = Vec::from_iter((0..rows).map(|row| 1.0 + (row % 3) as f64));
        let odds = ((probabilities.dot(&coefficients) + &distances) / -temperature).exp();
        let totals = odds.sum_axis(Axis(1));
        let scales = (&aview1(&weights) / &totals).insert_axis(Axis(1));
        let expected = probabilities.t().dot(&(odds * scales));

        let strips = Strips::new(&weights, &probabilities, &distances);
        let (value, shares) = strips.soft_minimum(&coefficients, temperature);
        assert!((value / -totals.ln().dot(&aview1(&weights)) - 1.0).abs() < 1e-11);
        assert!((shares - expected).iter().all(|error| error.abs() < 1e-7));
    }
}
