//! The passes over a span of comparisons, 64 at a time. Each kernel is the twin of the shader of
//! the same name, and resets its sums to [`SCALARS`] scalars followed by its vectors.
//!
//! Triplets whose loss needs only d(a,b) − d(a,d) take the *plain* path: three rows and one sum.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::judge::{BLOCK, Block, Octet, Span, judge, judge_newton};
use super::lanes::{LANES, Lanes, load, splat, transpose};
use super::products::{Rows, Sums, add_transposed_product};
use crate::backend::aligned::Aligned;
use crate::problem::comparisons::Rule;

/// A whole cache line, so that the vectors after it stay aligned.
pub(crate) const SCALARS: usize = 16;

#[derive(Default)]
pub(crate) struct Scratch {
    /// A block's z, a row per comparison. Off the plain path: (c − d)², then a block of −(a − b)².
    z: Aligned,
    /// The rows of z scaled by their curvature.
    scaled: Aligned,
}

/// The Newton pass's parameters in f32.
pub(crate) struct Newton<'a> {
    pub weights: &'a [Octet],
    pub step: &'a [Octet],
    pub mu: f32,
    pub last_mu: Option<f32>,
}

#[inline(always)]
fn vector<S: Simd>(simd: S, octet: &Octet) -> f32x8<S> {
    f32x8::load_array_ref(simd, octet)
}

/// The rows of a comparison's a, b, c and d.
#[inline(always)]
fn item_rows<'a>(block: &Block<'a>, octets: usize, [a, b, c, d]: [u32; 4]) -> [&'a [Octet]; 4] {
    let row = |item: u32| &block.points[item as usize * octets..][..octets];
    [row(a), row(b), row(c), row(d)]
}

/// One octet of a − b and of c − d.
#[inline(always)]
fn differences<S: Simd>(simd: S, [a, b, c, d]: [&[Octet]; 4], octet: usize) -> [f32x8<S>; 2] {
    [
        vector(simd, &a[octet]) - vector(simd, &b[octet]),
        vector(simd, &c[octet]) - vector(simd, &d[octet]),
    ]
}

/// Sums each octet, eight at a time.
#[inline(always)]
fn sum_octets<S: Simd>(simd: S, octets: &[Octet; BLOCK]) -> [f32; BLOCK] {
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
fn diagonal_margins<S: Simd, const PLAIN: bool, const COUNT: usize>(
    simd: S,
    block: &Block<'_>,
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

/// Writes −(a − b)² and (c − d)² for each comparison, and returns its two distances.
#[inline(always)]
fn diagonal_distances<S: Simd>(
    simd: S,
    block: &Block<'_>,
    weights: &[Octet],
    [near_z, far_z]: [&mut [Octet]; 2],
) -> [[f32; BLOCK]; 2] {
    let octets = weights.len();
    let mut partial = [[[0.0; 8]; BLOCK]; 2];
    for index in 0..block.len() {
        let rows = item_rows(block, octets, block.items::<false>(index));
        let [mut to_near, mut to_far] = [f32x8::splat(simd, 0.0); 2];
        for (octet, weights) in weights.iter().enumerate() {
            let [near, far] = differences(simd, rows, octet);
            near_z[index * octets + octet] = (-near * near).to_array();
            far_z[index * octets + octet] = (far * far).to_array();
            to_near = (near * near).mul_add(vector(simd, weights), to_near);
            to_far = (far * far).mul_add(vector(simd, weights), to_far);
        }
        (partial[0][index], partial[1][index]) = (to_near.to_array(), to_far.to_array());
    }
    [sum_octets(simd, &partial[0]), sum_octets(simd, &partial[1])]
}

/// The comparisons whose value is positive, found without a branch for each.
#[inline(always)]
fn positive<S: Simd>(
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
fn diagonal_pull<S: Simd>(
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
fn write_scalars<S: Simd>(totals: &[Lanes<S>], sums: &mut [f32]) {
    for (sum, total) in sums.iter_mut().zip(totals) {
        *sum = total.reduce_sum();
    }
}

/// A pass under feature weights. The vector is the gradient, negated.
#[simd]
pub(crate) fn compare_diagonal<S: Simd>(
    simd: S,
    span: Span<'_>,
    weights: &[Octet],
    rule: Rule,
    scratch: &mut Scratch,
    sums: &mut Aligned,
) {
    let is_plain = span.is_plain(rule);
    sums.reset(SCALARS + span.octets * 8);
    scratch.z.reset(if is_plain { 1 } else { 2 } * BLOCK * span.octets * 8);
    let (z, near_z) = scratch.z.as_chunks_mut().0.split_at_mut(BLOCK * span.octets);
    let (mut totals, mut values) = ([splat(simd, 0.0); 5], [[0.0; BLOCK]; 2]);
    for (block, shares) in span.blocks() {
        let pull = sums[SCALARS..].as_chunks_mut().0;
        if is_plain {
            [values[1]] = diagonal_margins::<S, true, 1>(simd, &block, [weights], z);
            judge::<S, true>(simd, &block, &mut values, rule, shares, &mut totals);
        } else {
            values = diagonal_distances(simd, &block, weights, [near_z, z]);
            judge::<S, false>(simd, &block, &mut values, rule, shares, &mut totals);
            diagonal_pull(simd, near_z, &values[0], block.len(), pull);
        }
        diagonal_pull(simd, z, &values[1], block.len(), pull);
    }
    write_scalars(&totals, sums);
}

/// A pass over projected items. The vectors are the gradient by each projected item.
#[simd]
pub(crate) fn compare_projected<S: Simd>(simd: S, span: Span<'_>, rule: Rule, sums: &mut Aligned) {
    // With a constant length, the short loops of common ranks unroll.
    match (span.is_plain(rule), span.octets) {
        (true, 1) => projected_octets::<S, true>(simd, span, 1, rule, sums),
        (true, 2) => projected_octets::<S, true>(simd, span, 2, rule, sums),
        (true, octets) => projected_octets::<S, true>(simd, span, octets, rule, sums),
        (false, octets) => projected_octets::<S, false>(simd, span, octets, rule, sums),
    }
}

#[inline(always)]
fn projected_octets<S: Simd, const PLAIN: bool>(
    simd: S,
    span: Span<'_>,
    octets: usize,
    rule: Rule,
    sums: &mut Aligned,
) {
    sums.reset(SCALARS + span.points.len() * 8);
    let by_point: &mut [Octet] = sums[SCALARS..].as_chunks_mut().0;
    let (mut totals, mut values) = ([splat(simd, 0.0); 5], [[0.0; BLOCK]; 2]);
    let mut partial = [[[0.0; 8]; BLOCK]; 2];
    for (block, shares) in span.blocks() {
        #[expect(clippy::needless_range_loop, reason = "the index names the comparison too")]
        for index in 0..block.len() {
            let rows = item_rows(&block, octets, block.items::<PLAIN>(index));
            let [mut to_near, mut to_far] = [f32x8::splat(simd, 0.0); 2];
            for octet in 0..octets {
                let [near, far] = differences(simd, rows, octet);
                if PLAIN {
                    to_far = (far - near).mul_add(far + near, to_far);
                } else {
                    (to_near, to_far) = (near.mul_add(near, to_near), far.mul_add(far, to_far));
                }
            }
            partial[1][index] = to_far.to_array();
            if !PLAIN {
                partial[0][index] = to_near.to_array();
            }
        }
        for side in usize::from(PLAIN)..2 {
            values[side] = sum_octets(simd, &partial[side]);
        }
        judge::<S, PLAIN>(simd, &block, &mut values, rule, shares, &mut totals);
        for index in positive(simd, &values[1], block.len()) {
            let items @ [a, b, c, d] = block.items::<PLAIN>(index);
            let rows = item_rows(&block, octets, items);
            let (by_near, by_far) = (values[usize::from(PLAIN)][index], values[1][index]);
            for octet in 0..octets {
                let [near, far] = differences(simd, rows, octet);
                let (near, far) = (near * (2.0 * by_near), far * (2.0 * by_far));
                let changes =
                    [(a, if PLAIN { near - far } else { near }), (b, -near), (d, far), (c, -far)];
                for &(item, change) in &changes[..4 - usize::from(PLAIN)] {
                    let target = &mut by_point[item as usize * octets + octet];
                    *target = (vector(simd, target) + change).to_array();
                }
            }
        }
    }
    write_scalars(&totals, sums);
}

/// A Newton pass. The vectors are the two pulls, then the curvature's upper triangle.
#[simd]
pub(crate) fn newton<S: Simd>(
    simd: S,
    span: Span<'_>,
    pass: &Newton<'_>,
    scratch: &mut Scratch,
    sums: &mut Aligned,
) {
    let (octets, stride) = (span.octets, span.octets * 8);
    sums.reset(SCALARS + (2 + stride) * stride);
    scratch.z.reset(BLOCK * stride);
    scratch.scaled.reset(BLOCK * stride);
    let (pulls, curvature) = sums[SCALARS..].split_at_mut(2 * stride);
    let (dual_pull, smooth_pull) = pulls.as_chunks_mut().0.split_at_mut(octets);
    let mut totals = [splat(simd, 0.0); 3];
    for (block, shares) in span.blocks() {
        let (z, vectors) = (scratch.z.as_chunks_mut().0, [pass.weights, pass.step]);
        let dots = match block.far_anchors {
            None => diagonal_margins::<S, true, 2>(simd, &block, vectors, z),
            Some(_) => diagonal_margins::<S, false, 2>(simd, &block, vectors, z),
        };
        let [dual, smooth, bends] =
            judge_newton(simd, &block, dots, (pass.mu, pass.last_mu), shares, &mut totals);
        diagonal_pull(simd, z, &dual, block.len(), dual_pull);
        diagonal_pull(simd, z, &smooth, block.len(), smooth_pull);
        add_curvature(simd, &bends, block.len(), stride, scratch, curvature);
    }
    write_scalars(&totals, sums);
}

/// Adds the upper triangle of Σ h·zzᵀ.
#[inline(always)]
fn add_curvature<S: Simd>(
    simd: S,
    bends: &[f32; BLOCK],
    len: usize,
    stride: usize,
    scratch: &mut Scratch,
    curvature: &mut [f32],
) {
    let octets = stride / 8;
    let (z, scaled) = (scratch.z.as_chunks::<8>().0, scratch.scaled.as_chunks_mut::<8>().0);
    let bent = positive(simd, bends, len);
    for (row, index) in bent.clone().enumerate() {
        let root = bends[index].sqrt();
        let source = &z[index * octets..][..octets];
        for (target, z) in scaled[row * octets..][..octets].iter_mut().zip(source) {
            *target = (vector(simd, z) * root).to_array();
        }
    }
    let rows = Rows { values: &scratch.scaled[..bent.len() * stride], stride };
    let mut end = stride;
    while end > 0 {
        let lanes = end.saturating_sub(16)..end;
        let next = lanes.start;
        add_transposed_product(simd, rows, end, rows, Sums { out: curvature, stride, lanes });
        end = next;
    }
}
