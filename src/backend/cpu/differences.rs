//! What the passes over comparisons share. They take 64 at a time, and each resets its sums to
//! [`SCALARS`] scalars followed by its vectors.
//!
//! Triplets whose loss needs only d(a,b) − d(a,d) take the *plain* path: three rows and one sum.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use super::judge::{BLOCK, ComparisonSpan};
use super::lanes::{LANES, Lanes, Octet, load, transpose};
use crate::backend::aligned::Aligned;

/// A whole cache line, so that the vectors after it stay aligned.
pub(crate) const SCALARS: usize = 16;

#[derive(Default)]
pub(crate) struct BlockScratch {
    /// A block's z, a row per comparison. Off the plain path: (c − d)², then a block of −(a − b)².
    pub z: Aligned,
    /// The rows of z scaled by their curvature.
    pub scaled: Aligned,
}

#[inline(always)]
pub(super) fn vector<S: Simd>(simd: S, octet: &Octet) -> f32x8<S> {
    f32x8::load_array_ref(simd, octet)
}

/// The rows of a comparison's a, b, c and d.
#[inline(always)]
pub(super) fn item_rows<'a>(
    block: &ComparisonSpan<'a>,
    octets: usize,
    [a, b, c, d]: [u32; 4],
) -> [&'a [Octet]; 4] {
    let row = |item: u32| &block.points[item as usize * octets..][..octets];
    [row(a), row(b), row(c), row(d)]
}

/// One octet of a − b and of c − d.
#[inline(always)]
pub(super) fn differences<S: Simd>(
    simd: S,
    [a, b, c, d]: [&[Octet]; 4],
    octet: usize,
) -> [f32x8<S>; 2] {
    [
        vector(simd, &a[octet]) - vector(simd, &b[octet]),
        vector(simd, &c[octet]) - vector(simd, &d[octet]),
    ]
}

/// Sums each octet, eight at a time.
#[inline(always)]
pub(super) fn sum_octets<S: Simd>(simd: S, octets: &[Octet; BLOCK]) -> [f32; BLOCK] {
    let mut sums = [0.0; BLOCK];
    for (square, sums) in octets.as_chunks::<8>().0.iter().zip(sums.as_chunks_mut::<8>().0) {
        let columns = transpose(simd, *square);
        let mut total = vector(simd, &columns[0]);
        for column in &columns[1..] {
            total += vector(simd, column);
        }
        *sums = total.to_array();
    }
    sums
}

/// Writes each comparison's z = (c − d)² − (a − b)² and returns z·w for each of `weights`.
#[inline(always)]
pub(super) fn diagonal_margins<S: Simd, const PLAIN: bool, const COUNT: usize>(
    simd: S,
    block: &ComparisonSpan<'_>,
    weights: [&[Octet]; COUNT],
    z: &mut [Octet],
) -> [[f32; BLOCK]; COUNT] {
    let octets = weights[0].len();
    let mut partial = [[[0.0; 8]; BLOCK]; COUNT];
    for index in 0..block.len() {
        let rows = item_rows(block, octets, block.items::<PLAIN>(index));
        let z = &mut z[index * octets..][..octets];
        let mut dots = [f32x8::splat(simd, 0.0); COUNT];
        for octet in 0..octets {
            let [near, far] = differences(simd, rows, octet);
            let value = (far - near) * (far + near);
            z[octet] = value.to_array();
            for n in 0..COUNT {
                dots[n] = value.mul_add(vector(simd, &weights[n][..octets][octet]), dots[n]);
            }
        }
        for n in 0..COUNT {
            partial[n][index] = dots[n].to_array();
        }
    }
    let mut margins = [[0.0; BLOCK]; COUNT];
    for n in 0..COUNT {
        margins[n] = sum_octets(simd, &partial[n]);
    }
    margins
}

/// The comparisons whose value is positive, found without a branch for each.
#[inline(always)]
pub(super) fn positive<S: Simd>(
    simd: S,
    values: &[f32; BLOCK],
    len: usize,
) -> impl ExactSizeIterator<Item = usize> + Clone {
    let mut bits = 0;
    for lane in (0..BLOCK).step_by(LANES) {
        bits |= load(simd, values, lane).simd_gt(0.0).to_bitmask() << lane;
    }
    bits &= u64::MAX >> (BLOCK - len);
    (0..bits.count_ones()).map(move |_| {
        let index = bits.trailing_zeros() as usize % BLOCK;
        bits &= bits - 1;
        index
    })
}

/// Adds Σ factor·z over the comparisons whose factor is positive.
#[inline(always)]
pub(super) fn add_support<S: Simd>(
    simd: S,
    z: &[Octet],
    factors: &[f32; BLOCK],
    len: usize,
    out: &mut [Octet],
) {
    let mut first = 0;
    while first < out.len() {
        let active = positive(simd, factors, len);
        first += match out.len() - first {
            1 => add_strip::<S, 1>(simd, z, factors, active, first, out),
            2 => add_strip::<S, 2>(simd, z, factors, active, first, out),
            3 => add_strip::<S, 3>(simd, z, factors, active, first, out),
            4..8 => add_strip::<S, 4>(simd, z, factors, active, first, out),
            _ => add_strip::<S, 8>(simd, z, factors, active, first, out),
        };
    }
}

#[inline(always)]
fn add_strip<S: Simd, const OCTETS: usize>(
    simd: S,
    z: &[Octet],
    factors: &[f32; BLOCK],
    active: impl Iterator<Item = usize>,
    first: usize,
    out: &mut [Octet],
) -> usize {
    let mut sums = [f32x8::splat(simd, 0.0); OCTETS];
    for index in active {
        let row = &z[index * out.len() + first..][..OCTETS];
        for octet in 0..OCTETS {
            sums[octet] = vector(simd, &row[octet]).mul_add(factors[index], sums[octet]);
        }
    }
    for (target, sum) in out[first..].iter_mut().zip(sums) {
        *target = (vector(simd, target) + sum).to_array();
    }
    OCTETS
}

#[inline(always)]
pub(super) fn write_scalars<S: Simd>(totals: &[Lanes<S>], sums: &mut [f32]) {
    for (sum, total) in sums.iter_mut().zip(totals) {
        *sum = total.reduce_sum();
    }
}
