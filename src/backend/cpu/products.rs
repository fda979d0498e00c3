//! Register-blocked matrix products: up to 6 rows by 16 lanes of sums, or by 64 under AVX-512, stay
//! in registers while one operand is broadcast and the other is loaded as vectors.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};
use fearless_simd_macros::simd;

use super::lanes::{LANES, load, splat, store};
use crate::backend::tiles::{Plane, TILE_ROWS};

/// A row-major matrix.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub values: &'a [f32],
    pub stride: usize,
}

/// Where sums go: `out[i * stride + lane]` for the given lanes, which come in multiples of 8.
pub(crate) struct MatrixSums<'a> {
    pub out: &'a mut [f32],
    pub stride: usize,
    pub lanes: Range<usize>,
}

/// Runs `$body` for blocks that cover `$count` rows, `$most` (up to 6) at a time, with the first in
/// `$row` and their number in the constant `$height`. The blocks are of nearly equal height, since a
/// short one hides less latency.
macro_rules! in_blocks {
    ($count:expr, $most:literal, |$row:ident, $height:ident| $body:block) => {
        let mut $row = 0;
        for blocks in (1..=$count.div_ceil($most)).rev() {
            // A 32-bit division is several times faster.
            $row += match (($count - $row) as u32).div_ceil(blocks as u32) {
                1 => in_blocks!(@ $height = 1, $body),
                2 => in_blocks!(@ $height = 2, $body),
                3 => in_blocks!(@ $height = 3, $body),
                4 => in_blocks!(@ $height = 4, $body),
                6.. if $most > 5 => in_blocks!(@ $height = 6, $body),
                _ => in_blocks!(@ $height = 5, $body),
            };
        }
    };
    (@ $height:ident = $value:literal, $body:block) => {{
        const $height: usize = $value;
        $body
        $height
    }};
}
pub(super) use in_blocks;

/// Whether there are 32 registers of 16 lanes.
#[inline(always)]
pub(super) fn is_wide<S: Simd>() -> bool {
    S::f32s::LEN == LANES
}

/// `out[i][r] += Σₚ left[p][first_column + i] · right[p][r]`, over a tile's rows r.
#[simd]
pub(crate) fn add_to_planes<S: Simd>(
    simd: S,
    left: Matrix<'_>,
    first_column: usize,
    right: &[Plane],
    out: &mut [Plane],
) {
    in_blocks!(out.len(), 6, |row, HEIGHT| {
        let (column, out) = (first_column + row, &mut out[row..]);
        match is_wide::<S>() {
            true => planes_block::<S, HEIGHT, 4>(simd, left, column, right, out),
            false => planes_block::<S, HEIGHT, 1>(simd, left, column, right, out),
        }
    });
}

#[inline(always)]
fn planes_block<S: Simd, const HEIGHT: usize, const STRIPS: usize>(
    simd: S,
    left: Matrix<'_>,
    column: usize,
    right: &[Plane],
    out: &mut [Plane],
) {
    let out = &mut out[..HEIGHT];
    assert!(column < left.stride && left.stride - column >= HEIGHT);
    let lefts = left.values[..right.len() * left.stride].chunks_exact(left.stride).zip(right);
    for first in (0..TILE_ROWS / LANES / STRIPS).map(|turn| turn * STRIPS * LANES) {
        let mut sums = [[splat(simd, 0.0); STRIPS]; HEIGHT];
        for (sums, plane) in sums.iter_mut().zip(&*out) {
            for (strip, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, plane, first + strip * LANES);
            }
        }
        for (a, plane) in lefts.clone() {
            for (sums, &a) in sums.iter_mut().zip(&a[column..][..HEIGHT]) {
                for (strip, sum) in sums.iter_mut().enumerate() {
                    *sum = load(simd, plane, first + strip * LANES).mul_add(a, *sum);
                }
            }
        }
        for (sums, plane) in sums.iter().zip(&mut *out) {
            for (strip, &sum) in sums.iter().enumerate() {
                store(sum, plane, first + strip * LANES);
            }
        }
    }
}

/// Runs `$block` over the lanes of `$sums`, as many at a time as the registers hold.
macro_rules! across_lanes {
    ($block:ident, $height:ident, $simd:ident, [$($left:expr),+], $right:ident, $sums:ident,
     $row:ident) => {
        let (out, mut lane) = (&mut $sums.out[$row * $sums.stride..], $sums.lanes.start);
        macro_rules! take {
            ($vector:ty, $count:literal) => {{
                let block = $block::<S, $vector, $height, $count>($simd, $($left,)+ $right, lane);
                add_block($simd, block, &mut out[lane..], $sums.stride);
                $count * <$vector>::LEN
            }};
        }
        while lane < $sums.lanes.end {
            lane += match $sums.lanes.end - lane {
                64.. if is_wide::<S>() => take!(f32x16<S>, 4),
                32.. if is_wide::<S>() => take!(f32x16<S>, 2),
                16.. => take!(f32x16<S>, 1),
                _ => take!(f32x8<S>, 1),
            };
        }
    };
}

/// `out[i][lane] += Σₚ left[p][i] · right[p][lane]` for i below `count`, over the rows both have.
#[simd]
pub(crate) fn add_transposed_product<S: Simd>(
    simd: S,
    left: Matrix<'_>,
    count: usize,
    right: Matrix<'_>,
    sums: MatrixSums<'_>,
) {
    in_blocks!(count, 6, |row, HEIGHT| {
        across_lanes!(transposed_block, HEIGHT, simd, [left, row], right, sums, row);
    });
}

/// `out[i][lane] += Σᵣ left[i][r] · right[r][lane]`, over a tile's rows r.
#[simd]
pub(crate) fn add_row_product<S: Simd>(
    simd: S,
    left: &[Plane],
    right: Matrix<'_>,
    sums: MatrixSums<'_>,
) {
    in_blocks!(left.len(), 6, |row, HEIGHT| {
        across_lanes!(row_block, HEIGHT, simd, [&left[row..]], right, sums, row);
    });
}

#[inline(always)]
fn transposed_block<
    S: Simd,
    V: SimdFloat<S, Element = f32>,
    const HEIGHT: usize,
    const WIDTH: usize,
>(
    simd: S,
    left: Matrix<'_>,
    column: usize,
    right: Matrix<'_>,
    lane: usize,
) -> [[V; WIDTH]; HEIGHT] {
    let mut sums = [[V::splat(simd, 0.0); WIDTH]; HEIGHT];
    let (mut lefts, mut rights) = (left.values, right.values);
    assert!(column + HEIGHT <= left.stride && lane + WIDTH * V::LEN <= right.stride);
    while let (Some((a, more_lefts)), Some((b, more_rights))) =
        (lefts.split_at_checked(left.stride), rights.split_at_checked(right.stride))
    {
        for (sums, &a) in sums.iter_mut().zip(&a[column..][..HEIGHT]) {
            add_multiple(simd, sums, a, &b[lane..]);
        }
        (lefts, rights) = (more_lefts, more_rights);
    }
    sums
}

#[inline(always)]
fn row_block<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    left: &[Plane],
    right: Matrix<'_>,
    lane: usize,
) -> [[V; WIDTH]; HEIGHT] {
    let mut sums = [[V::splat(simd, 0.0); WIDTH]; HEIGHT];
    let planes = &left[..HEIGHT];
    assert!(lane + WIDTH * V::LEN <= right.stride);
    // Two rows a turn halve the loop's own instructions.
    let mut rights = right.values;
    for pair in 0..TILE_ROWS / 2 {
        let Some((rows, more_rights)) = rights.split_at_checked(2 * right.stride) else { break };
        let (first, second) = rows.split_at(right.stride);
        for (r, row) in [(2 * pair, first), (2 * pair + 1, second)] {
            for (sums, plane) in sums.iter_mut().zip(planes) {
                add_multiple(simd, sums, plane[r], &row[lane..]);
            }
        }
        rights = more_rights;
    }
    sums
}

#[inline(always)]
fn add_block<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    sums: [[V; WIDTH]; HEIGHT],
    out: &mut [f32],
    stride: usize,
) {
    for (row, sums) in sums.iter().enumerate() {
        let targets = out[row * stride..][..WIDTH * V::LEN].chunks_exact_mut(V::LEN);
        for (target, &sum) in targets.zip(sums) {
            (V::from_slice(simd, target) + sum).store_slice(target);
        }
    }
}

#[inline(always)]
fn add_multiple<S: Simd, V: SimdFloat<S, Element = f32>, const WIDTH: usize>(
    simd: S,
    sums: &mut [V; WIDTH],
    factor: f32,
    values: &[f32],
) {
    let values = &values[..WIDTH * V::LEN];
    for (index, sum) in sums.iter_mut().enumerate() {
        let b = V::from_slice(simd, &values[index * V::LEN..][..V::LEN]);
        *sum = b.mul_add(V::splat(simd, factor), *sum);
    }
}
