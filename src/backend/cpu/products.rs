//! Register-blocked matrix products: up to 6 rows by 16 lanes of sums stay in registers while
//! one operand is broadcast and the other is loaded as vectors.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};
use fearless_simd_macros::simd;

use super::lanes::{LANES, load, splat, store};
use crate::backend::tiles::{Plane, TILE_ROWS};

/// A row-major matrix.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub values: &'a [f32],
    pub stride: usize,
}

/// Where sums go: `out[i * stride + lane]` for the given lanes, which come in multiples of 8.
pub(crate) struct Sums<'a> {
    pub out: &'a mut [f32],
    pub stride: usize,
    pub lanes: Range<usize>,
}

/// Runs `$body` for blocks that cover `$count` rows, with the first in `$row` and their number in
/// the constant `$height`. The blocks are of nearly equal height, since a short one hides less
/// latency.
macro_rules! in_blocks {
    ($count:expr, |$row:ident, $height:ident| $body:block) => {
        let mut $row = 0;
        for blocks in (1..=$count.div_ceil(6)).rev() {
            // A 32-bit division is several times faster.
            $row += match (($count - $row) as u32).div_ceil(blocks as u32) {
                1 => in_blocks!(@ $height = 1, $body),
                2 => in_blocks!(@ $height = 2, $body),
                3 => in_blocks!(@ $height = 3, $body),
                4 => in_blocks!(@ $height = 4, $body),
                5 => in_blocks!(@ $height = 5, $body),
                _ => in_blocks!(@ $height = 6, $body),
            };
        }
    };
    (@ $height:ident = $value:literal, $body:block) => {{
        const $height: usize = $value;
        $body
        $height
    }};
}

/// `out[i][r] += Σₚ left[p][first_column + i] · right[p][r]`, over a tile's rows r.
#[simd]
pub(crate) fn add_to_planes<S: Simd>(
    simd: S,
    left: Rows<'_>,
    first_column: usize,
    right: &[Plane],
    out: &mut [Plane],
) {
    in_blocks!(out.len(), |row, HEIGHT| {
        planes_block::<S, HEIGHT>(simd, left, first_column + row, right, &mut out[row..]);
    });
}

#[inline(always)]
fn planes_block<S: Simd, const HEIGHT: usize>(
    simd: S,
    left: Rows<'_>,
    column: usize,
    right: &[Plane],
    out: &mut [Plane],
) {
    let out = &mut out[..HEIGHT];
    assert!(column < left.stride && left.stride - column >= HEIGHT);
    let lefts = left.values[..right.len() * left.stride].chunks_exact(left.stride).zip(right);
    for lane in (0..TILE_ROWS / LANES).map(|strip| strip * LANES) {
        let mut sums = [splat(simd, 0.0); HEIGHT];
        for (sum, plane) in sums.iter_mut().zip(&*out) {
            *sum = load(simd, plane, lane);
        }
        for (a, plane) in lefts.clone() {
            let b = load(simd, plane, lane);
            for (sum, &a) in sums.iter_mut().zip(&a[column..][..HEIGHT]) {
                *sum = b.mul_add(a, *sum);
            }
        }
        for (sum, plane) in sums.into_iter().zip(&mut *out) {
            store(sum, plane, lane);
        }
    }
}

/// Runs `$block` over the lanes of `$sums`, 16 at a time and then any last 8.
macro_rules! across_lanes {
    ($block:ident, $height:ident, $simd:ident, $left:expr, $right:ident, $sums:ident, $row:ident) => {
        let (out, mut lane) = (&mut $sums.out[$row * $sums.stride..], $sums.lanes.start);
        while lane + 16 <= $sums.lanes.end {
            let block = $block::<S, f32x16<S>, $height>($simd, $left, $right, lane);
            add_block($simd, block, &mut out[lane..], $sums.stride);
            lane += 16;
        }
        if lane < $sums.lanes.end {
            let block = $block::<S, f32x8<S>, $height>($simd, $left, $right, lane);
            add_block($simd, block, &mut out[lane..], $sums.stride);
        }
    };
}

/// `out[i][lane] += Σₚ left[p][i] · right[p][lane]` for i below `count`, over the rows both have.
#[simd]
pub(crate) fn add_transposed_product<S: Simd>(
    simd: S,
    left: Rows<'_>,
    count: usize,
    right: Rows<'_>,
    sums: Sums<'_>,
) {
    in_blocks!(count, |row, HEIGHT| {
        across_lanes!(transposed_block, HEIGHT, simd, (left, row), right, sums, row);
    });
}

/// `out[i][lane] += Σᵣ left[i][r] · right[r][lane]`, over a tile's rows r.
#[simd]
pub(crate) fn add_row_product<S: Simd>(simd: S, left: &[Plane], right: Rows<'_>, sums: Sums<'_>) {
    in_blocks!(left.len(), |row, HEIGHT| {
        across_lanes!(row_block, HEIGHT, simd, &left[row..], right, sums, row);
    });
}

#[inline(always)]
fn transposed_block<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize>(
    simd: S,
    (left, column): (Rows<'_>, usize),
    right: Rows<'_>,
    lane: usize,
) -> [V; HEIGHT] {
    let mut sums = [V::splat(simd, 0.0); HEIGHT];
    let (mut lefts, mut rights) = (left.values, right.values);
    assert!(column + HEIGHT <= left.stride && lane + V::LEN <= right.stride);
    while let (Some((a, more_lefts)), Some((b, more_rights))) =
        (lefts.split_at_checked(left.stride), rights.split_at_checked(right.stride))
    {
        let b = V::from_slice(simd, &b[lane..][..V::LEN]);
        for (sum, &a) in sums.iter_mut().zip(&a[column..][..HEIGHT]) {
            *sum = b.mul_add(V::splat(simd, a), *sum);
        }
        (lefts, rights) = (more_lefts, more_rights);
    }
    sums
}

#[inline(always)]
fn row_block<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize>(
    simd: S,
    left: &[Plane],
    right: Rows<'_>,
    lane: usize,
) -> [V; HEIGHT] {
    let mut sums = [V::splat(simd, 0.0); HEIGHT];
    let planes = &left[..HEIGHT];
    assert!(lane + V::LEN <= right.stride);
    // Two rows a turn halve the loop's own instructions.
    let mut rights = right.values;
    for pair in 0..TILE_ROWS / 2 {
        let Some((rows, more_rights)) = rights.split_at_checked(2 * right.stride) else { break };
        let (first, second) = rows.split_at(right.stride);
        for (r, row) in [(2 * pair, first), (2 * pair + 1, second)] {
            let b = V::from_slice(simd, &row[lane..][..V::LEN]);
            for (sum, plane) in sums.iter_mut().zip(planes) {
                *sum = b.mul_add(V::splat(simd, plane[r]), *sum);
            }
        }
        rights = more_rights;
    }
    sums
}

#[inline(always)]
fn add_block<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize>(
    simd: S,
    sums: [V; HEIGHT],
    out: &mut [f32],
    stride: usize,
) {
    for (row, sum) in sums.into_iter().enumerate() {
        let target = &mut out[row * stride..][..V::LEN];
        (V::from_slice(simd, target) + sum).store_slice(target);
    }
}
