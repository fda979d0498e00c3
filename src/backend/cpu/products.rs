//! Register-blocked matrix products: up to 6 rows by 16 lanes of sums stay in registers while
//! one operand is broadcast and the other is loaded as vectors.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};
use fearless_simd_macros::simd;

use crate::backend::tiles::{Plane, TILE_ROWS};

/// A row-major matrix.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub values: &'a [f32],
    pub stride: usize,
}

impl<'a> Rows<'a> {
    pub fn of_planes(planes: &'a [Plane]) -> Self {
        Self { values: planes.as_flattened(), stride: TILE_ROWS }
    }
}

/// Where sums go: `out[i * stride + lane]` for the given lanes, which come in multiples of 8.
pub(crate) struct Sums<'a> {
    pub out: &'a mut [f32],
    pub stride: usize,
    pub lanes: Range<usize>,
}

/// Covers `$count` rows with blocks of nearly equal height, since a short block hides less latency.
macro_rules! in_blocks {
    ($block:ident, $simd:ident, $count:expr, $sums:ident, $left:expr, $right:ident) => {{
        let mut row = 0;
        let mut blocks = $count.div_ceil(6);
        while blocks > 0 {
            let height = ($count - row).div_ceil(blocks);
            let out = &mut $sums.out[row * $sums.stride..];
            let (left, stride, lanes) = ($left, $sums.stride, $sums.lanes.clone());
            match height {
                1 => in_blocks!(@lanes $block, 1, $simd, left, row, $right, out, stride, lanes),
                2 => in_blocks!(@lanes $block, 2, $simd, left, row, $right, out, stride, lanes),
                3 => in_blocks!(@lanes $block, 3, $simd, left, row, $right, out, stride, lanes),
                4 => in_blocks!(@lanes $block, 4, $simd, left, row, $right, out, stride, lanes),
                5 => in_blocks!(@lanes $block, 5, $simd, left, row, $right, out, stride, lanes),
                _ => in_blocks!(@lanes $block, 6, $simd, left, row, $right, out, stride, lanes),
            }
            row += height;
            blocks -= 1;
        }
    }};
    (@lanes $block:ident, $height:literal, $simd:ident, $left:ident, $row:ident, $right:ident,
     $out:ident, $stride:ident, $lanes:ident) => {{
        let mut lane = $lanes.start;
        while lane + 16 <= $lanes.end {
            $block::<S, f32x16<S>, $height>($simd, $left, $row, $right, lane, $out, $stride);
            lane += 16;
        }
        if lane < $lanes.end {
            $block::<S, f32x8<S>, $height>($simd, $left, $row, $right, lane, $out, $stride);
        }
    }};
}

/// `out[i][lane] += Σₚ left[p][columns.start + i] · right[p][lane]`, over the rows both have.
#[simd]
pub(crate) fn add_transposed_product<S: Simd>(
    simd: S,
    left: Rows<'_>,
    columns: Range<usize>,
    right: Rows<'_>,
    sums: Sums<'_>,
) {
    in_blocks!(transposed_block, simd, columns.len(), sums, (left, columns.start), right);
}

/// `out[i][lane] += Σᵣ left[i][r] · right[r][lane]`, over a tile's rows.
#[simd]
pub(crate) fn add_plane_product<S: Simd>(simd: S, left: &[Plane], right: Rows<'_>, sums: Sums<'_>) {
    in_blocks!(plane_block, simd, left.len(), sums, left, right);
}

#[inline(always)]
fn transposed_block<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize>(
    simd: S,
    (left, first_column): (Rows<'_>, usize),
    row: usize,
    right: Rows<'_>,
    lane: usize,
    out: &mut [f32],
    stride: usize,
) {
    let mut sums = [V::splat(simd, 0.0); HEIGHT];
    let (mut lefts, mut rights) = (left.values, right.values);
    let column = first_column + row;
    assert!(column + HEIGHT <= left.stride && lane + V::LEN <= right.stride);
    while let (Some((a, more_lefts)), Some((b, more_rights))) =
        (lefts.split_at_checked(left.stride), rights.split_at_checked(right.stride))
    {
        let (a, b) = (&a[column..][..HEIGHT], V::from_slice(simd, &b[lane..][..V::LEN]));
        for i in 0..HEIGHT {
            sums[i] = b.mul_add(V::splat(simd, a[i]), sums[i]);
        }
        (lefts, rights) = (more_lefts, more_rights);
    }
    add_block(simd, sums, lane, out, stride);
}

#[inline(always)]
fn plane_block<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize>(
    simd: S,
    left: &[Plane],
    row: usize,
    right: Rows<'_>,
    lane: usize,
    out: &mut [f32],
    stride: usize,
) {
    let mut sums = [V::splat(simd, 0.0); HEIGHT];
    let planes = &left[row..][..HEIGHT];
    let mut rights = right.values;
    assert!(lane + V::LEN <= right.stride);
    for r in 0..TILE_ROWS {
        let Some((b, more_rights)) = rights.split_at_checked(right.stride) else { break };
        let b = V::from_slice(simd, &b[lane..][..V::LEN]);
        for i in 0..HEIGHT {
            sums[i] = b.mul_add(V::splat(simd, planes[i][r]), sums[i]);
        }
        rights = more_rights;
    }
    add_block(simd, sums, lane, out, stride);
}

#[inline(always)]
fn add_block<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize>(
    simd: S,
    sums: [V; HEIGHT],
    lane: usize,
    out: &mut [f32],
    stride: usize,
) {
    for i in 0..HEIGHT {
        let target = &mut out[i * stride + lane..][..V::LEN];
        (V::from_slice(simd, target) + sums[i]).store_slice(target);
    }
}
