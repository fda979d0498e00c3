//! The codes of a guided model in which no distance counts, straight from the guide's probabilities.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8};
use fearless_simd_macros::simd;
use ndarray::Array2;

use crate::lfr::guide::Probabilities;
use crate::simd;

/// Each row's code of the least cost, or the first of several. `coefficients` are codes × strata. The
/// sums are those of [`Scorer::decide`](super::apply::Scorer::decide) to the bit.
pub(super) fn least_costs(
    coefficients: &Array2<f64>,
    known: &Probabilities,
    rows: &[u32],
) -> Vec<usize> {
    let coefficients = coefficients.as_slice().expect("coefficients are contiguous");
    dispatch!(simd::level(), simd => in_eights(simd, coefficients, known, rows))
}

#[simd]
fn in_eights<S: Simd>(
    simd: S,
    coefficients: &[f64],
    known: &Probabilities,
    rows: &[u32],
) -> Vec<usize> {
    const AT_ONCE: usize = 64;
    let (mut codes, mut planes) =
        (Vec::with_capacity(rows.len()), vec![[0.0; AT_ONCE]; known.strata]);
    for rows in rows.chunks(AT_ONCE) {
        for (place, &row) in rows.iter().enumerate() {
            for (plane, &probability) in planes.iter_mut().zip(known.of(row)) {
                plane[place] = f64::from(probability);
            }
        }
        for first in (0..rows.len()).step_by(8) {
            let zero = f64x8::splat(simd, 0.0);
            let (mut least, mut best) = (f64x8::splat(simd, f64::INFINITY), zero);
            for (own, code) in coefficients.chunks_exact(known.strata).zip(0_u32..) {
                let mut cost = zero;
                for (plane, &coefficient) in planes.iter().zip(own) {
                    cost += f64x8::from_slice(simd, &plane[first..][..8]) * coefficient;
                }
                let is_less = cost.simd_lt(least);
                (least, best) =
                    (is_less.select(cost, least), is_less.select(zero + f64::from(code), best));
            }
            codes.extend(best.iter().take(rows.len() - first).map(|&code| code as u32 as usize));
        }
    }
    codes
}
