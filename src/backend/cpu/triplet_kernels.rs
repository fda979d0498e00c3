//! The stages of a pass over a span of triplets, 64 triplets at a time.
//!
//! Each kernel resets its sums to [`SCALARS`] scalars followed by its vectors.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lanes::{LANES, Lanes, load, splat, store, transpose};
use super::products::{Rows, Sums, add_transposed_product};
use crate::backend::aligned::Aligned;

const BLOCK: usize = 64;
/// A whole cache line, so that the vectors after it stay aligned.
pub(crate) const SCALARS: usize = 16;

type Octet = [f32; 8];

pub(crate) struct Span<'a> {
    /// The items' features or projections, `octets` to a row.
    pub points: &'a [Octet],
    pub octets: usize,
    pub triplets: &'a [[u32; 3]],
    pub base: &'a [f32],
    pub shares: &'a mut [f32],
}

#[derive(Default)]
pub(crate) struct Scratch {
    /// A block's z, a row per triplet.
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

#[inline(always)]
fn item_rows(points: &[Octet], octets: usize, [i, j, k]: [u32; 3]) -> [&[Octet]; 3] {
    let row = |item: u32| &points[item as usize * octets..][..octets];
    [row(i), row(j), row(k)]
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

/// A block's base shares, and 1 for each triplet that is there.
#[inline(always)]
fn padded(base: &[f32]) -> ([f32; BLOCK], [f32; BLOCK]) {
    if let Ok(whole) = base.try_into() {
        return (whole, [1.0; BLOCK]);
    }
    let (mut shares, mut live) = ([0.0; BLOCK], [0.0; BLOCK]);
    shares[..base.len()].copy_from_slice(base);
    live[..base.len()].fill(1.0);
    (shares, live)
}

/// Writes each triplet's z = (xᵢ−xₖ)² − (xᵢ−xⱼ)² and returns z·w for each of `weights`.
#[inline(always)]
fn diagonal_margins<S: Simd, const COUNT: usize>(
    simd: S,
    points: &[Octet],
    triplets: &[[u32; 3]],
    weights: [&[Octet]; COUNT],
    z: &mut [Octet],
) -> [[f32; BLOCK]; COUNT] {
    let octets = weights[0].len();
    let mut partial = [[[0.0; 8]; BLOCK]; COUNT];
    for (index, &triplet) in triplets.iter().enumerate().take(BLOCK) {
        let [anchor, near, far] = item_rows(points, octets, triplet);
        let z = &mut z[index * octets..][..octets];
        let mut dots = [f32x8::splat(simd, 0.0); COUNT];
        for octet in 0..octets {
            let x = vector(simd, &anchor[octet]);
            let (a, b) = (x - vector(simd, &near[octet]), x - vector(simd, &far[octet]));
            let value = (b - a) * (b + a);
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

/// Moves a block's shares and adds to the four scalars of a hinge pass.
#[inline(always)]
fn move_shares<S: Simd>(
    simd: S,
    margins: &[f32; BLOCK],
    slope: f32,
    base: &[f32],
    shares: &mut [f32],
    totals: &mut [Lanes<S>; 4],
) {
    let (mut block, live) = padded(base);
    for lane in (0..BLOCK).step_by(LANES) {
        let u = (splat(simd, 1.0) - load(simd, margins, lane)) * load(simd, &live, lane);
        let before = load(simd, &block, lane);
        let share = u.mul_add(slope, before).max(0.0).min(1.0);
        store(share, &mut block, lane);
        totals[0] += u.max(0.0);
        totals[1] += share;
        // `max` hides a NaN in u, but this product does not.
        totals[2] = share.mul_add(u, totals[2]);
        totals[3] = (share - before).mul_add(share - before, totals[3]);
    }
    shares.copy_from_slice(&block[..shares.len()]);
}

/// Lists the triplets whose value is above `floor`, without a branch to mispredict.
#[inline(always)]
fn above<'a>(values: &[f32], floor: f32, list: &'a mut [u8; BLOCK]) -> &'a [u8] {
    let mut count = 0;
    for (index, &value) in values.iter().enumerate() {
        list[count % BLOCK] = index as u8;
        count += usize::from(value > floor);
    }
    &list[..count]
}

/// Adds Σ factor·z over the triplets whose factor is positive.
#[inline(always)]
fn diagonal_pull<S: Simd>(simd: S, z: &[Octet], factors: &[f32], out: &mut [Octet]) {
    let mut list = [0; BLOCK];
    let active = above(factors, 0.0, &mut list);
    let mut first = 0;
    while first < out.len() {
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
    factors: &[f32],
    active: &[u8],
    first: usize,
    out: &mut [Octet],
) -> usize {
    let mut sums = [f32x8::splat(simd, 0.0); OCTETS];
    for &index in active {
        let row = &z[usize::from(index) * out.len() + first..][..OCTETS];
        for octet in 0..OCTETS {
            sums[octet] =
                vector(simd, &row[octet]).mul_add(factors[usize::from(index)], sums[octet]);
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

/// A hinge pass under feature weights. The vector is Σ s·z.
#[simd]
pub(crate) fn diagonal<S: Simd>(
    simd: S,
    span: Span<'_>,
    weights: &[Octet],
    slope: f32,
    scratch: &mut Scratch,
    sums: &mut Aligned,
) {
    sums.reset(SCALARS + span.octets * 8);
    scratch.z.reset(BLOCK * span.octets * 8);
    let z = scratch.z.as_chunks_mut().0;
    let mut totals = [splat(simd, 0.0); 4];
    let blocks = span.triplets.chunks(BLOCK).zip(span.base.chunks(BLOCK));
    for ((triplets, base), shares) in blocks.zip(span.shares.chunks_mut(BLOCK)) {
        let [margins] = diagonal_margins(simd, span.points, triplets, [weights], z);
        move_shares(simd, &margins, slope, base, shares, &mut totals);
        diagonal_pull(simd, z, shares, sums[SCALARS..].as_chunks_mut().0);
    }
    write_scalars(&totals, sums);
}

/// A hinge pass over projected items. The vectors are the gradient by each projected item.
#[simd]
pub(crate) fn projected<S: Simd>(simd: S, span: Span<'_>, slope: f32, sums: &mut Aligned) {
    // With a constant length, the short loops of common ranks unroll.
    match span.octets {
        1 => projected_octets(simd, span, 1, slope, sums),
        2 => projected_octets(simd, span, 2, slope, sums),
        octets => projected_octets(simd, span, octets, slope, sums),
    }
}

#[inline(always)]
fn projected_octets<S: Simd>(
    simd: S,
    span: Span<'_>,
    octets: usize,
    slope: f32,
    sums: &mut Aligned,
) {
    sums.reset(SCALARS + span.points.len() * 8);
    let by_point: &mut [Octet] = sums[SCALARS..].as_chunks_mut().0;
    let mut totals = [splat(simd, 0.0); 4];
    let mut partial = [[0.0; 8]; BLOCK];
    let mut list = [0; BLOCK];
    let blocks = span.triplets.chunks(BLOCK).zip(span.base.chunks(BLOCK));
    for ((triplets, base), shares) in blocks.zip(span.shares.chunks_mut(BLOCK)) {
        for (&triplet, partial) in triplets.iter().zip(&mut partial) {
            let [anchor, near, far] = item_rows(span.points, octets, triplet);
            let mut margin = f32x8::splat(simd, 0.0);
            for octet in 0..octets {
                let x = vector(simd, &anchor[octet]);
                let (a, b) = (x - vector(simd, &near[octet]), x - vector(simd, &far[octet]));
                margin = (b - a).mul_add(b + a, margin);
            }
            *partial = margin.to_array();
        }
        move_shares(simd, &sum_octets(simd, &partial), slope, base, shares, &mut totals);
        for &index in above(shares, 0.0, &mut list) {
            let (triplet, pull) = (triplets[usize::from(index)], 2.0 * shares[usize::from(index)]);
            let [anchor, near, far] = item_rows(span.points, octets, triplet);
            for octet in 0..octets {
                let x = vector(simd, &anchor[octet]);
                let a = (vector(simd, &near[octet]) - x) * pull;
                let b = (x - vector(simd, &far[octet])) * pull;
                for (item, change) in triplet.into_iter().zip([-(a + b), a, b]) {
                    let target = &mut by_point[item as usize * octets + octet];
                    *target = (vector(simd, target) + change).to_array();
                }
            }
        }
    }
    write_scalars(&totals, sums);
}

/// The smoothed sign p of a violation, the curvature h, and 1 − |p|. Taken as u / root, p would miss
/// ±1 by a rounding error for many clear-cut triplets, and millions of those hold the gap open.
#[inline(always)]
fn smoothed<S: Simd>(simd: S, u: Lanes<S>, mu: f32, y: Lanes<S>) -> [Lanes<S>; 3] {
    let root = u.mul_add(u, mu * mu).sqrt();
    let doubt = (splat(simd, mu * mu) / (root * (root + u.abs()))).min(1.0);
    let p = (splat(simd, 1.0) - doubt).copysign(u);
    [p, (-y).mul_add(p, 1.0) / root, doubt]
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
    let blocks = span.triplets.chunks(BLOCK).zip(span.base.chunks(BLOCK));
    for ((triplets, base), shares) in blocks.zip(span.shares.chunks_mut(BLOCK)) {
        let z = scratch.z.as_chunks_mut().0;
        let [margins, changes] =
            diagonal_margins(simd, span.points, triplets, [pass.weights, pass.step], z);
        let (mut block, live) = padded(base);
        let (mut smooth_shares, mut bends) = ([0.0; BLOCK], [0.0; BLOCK]);
        for lane in (0..BLOCK).step_by(LANES) {
            let live = load(simd, &live, lane);
            let u = (splat(simd, 1.0) - load(simd, &margins, lane)) * live;
            let mut y = load(simd, &block, lane).mul_add(2.0, -1.0);
            if let Some(last_mu) = pass.last_mu {
                let change = load(simd, &changes, lane);
                let [p, h, _] = smoothed(simd, u + change, last_mu, y);
                y = (-h).mul_add(change, p).max(-1.0).min(1.0);
            }
            let [p, h, doubt] = smoothed(simd, u, pass.mu, y);
            let share = y.mul_add(0.5, 0.5) * live;
            store(share, &mut block, lane);
            store(p.mul_add(0.5, 0.5), &mut smooth_shares, lane);
            store(h, &mut bends, lane);
            totals[0] += u.max(0.0);
            totals[1] += share;
            totals[2] += u.abs() * doubt * 0.5;
        }
        let count = shares.len();
        shares.copy_from_slice(&block[..count]);
        diagonal_pull(simd, z, shares, dual_pull);
        diagonal_pull(simd, z, &smooth_shares[..count], smooth_pull);
        add_curvature(simd, &bends[..count], stride, scratch, curvature);
    }
    write_scalars(&totals, sums);
}

/// Adds the upper triangle of Σ h·zzᵀ.
#[inline(always)]
fn add_curvature<S: Simd>(
    simd: S,
    bends: &[f32],
    stride: usize,
    scratch: &mut Scratch,
    curvature: &mut [f32],
) {
    let octets = stride / 8;
    let (z, scaled) = (scratch.z.as_chunks::<8>().0, scratch.scaled.as_chunks_mut::<8>().0);
    let mut list = [0; BLOCK];
    let bent = above(bends, 0.0, &mut list);
    for (row, &index) in bent.iter().enumerate() {
        let root = bends[usize::from(index)].sqrt();
        let source = &z[usize::from(index) * octets..][..octets];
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
