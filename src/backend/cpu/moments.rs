//! The moments of a span: its weighted products of the inputs with the memberships and the slopes,
//! and of *mixed* with the memberships. If the model rebuilds, *mixed* has the residuals, and the
//! inputs need only the slopes.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::categories::scatter;
use super::lanes::{Ahead, BAND, BAND_STRIDE, LANES, is_wide, load, planes_to_rows, store};
use super::product::{Left, Out, Product, Right, add_lanewise, multiply};
use super::stage::{TileScratch, TileSpan};
use crate::backend::expansion::Offsets;
use crate::backend::tiles::{Plane, TILE_ROWS, Tile};

/// Up to this many moments are each summed in a vector of their own, with lanes across the rows. So few
/// prototypes would leave much of a vector across them empty.
const MOST_LANEWISE: usize = 768;

/// The moments of some rows at two neighbouring places, which are summed lane-wise.
struct Part {
    /// Whether the rows are those of *mixed*, or of the inputs.
    is_mixed: bool,
    rows: Range<usize>,
    place: usize,
}

#[inline(always)]
fn for_each_part(at: Offsets, inputs: usize, mut visit: impl FnMut(Part)) {
    let firsts = (0..at.prototypes).step_by(2);
    // One call of `visit` keeps the code that is inlined small.
    for (half, is_mixed) in
        [(0, false), (at.half, false), (0, true)].into_iter().skip(at.rebuilds.into())
    {
        for place in firsts.clone().map(|first| half + first) {
            let rows = if is_mixed { first_row(at, place)..at.mixed } else { 0..inputs };
            visit(Part { is_mixed, rows, place });
        }
    }
}

/// MᵀM is symmetric, so each strip of its columns starts at the diagonal. The last strip, which is
/// partly padding, is then the shortest.
#[inline(always)]
fn first_row(at: Offsets, place: usize) -> usize {
    if at.rebuilds { 0 } else { place }
}

#[inline(always)]
pub(super) fn begin<S: Simd>(span: &TileSpan<'_>, scratch: &mut TileScratch) {
    let mut count = 0;
    for_each_part(span.at, span.tiles.inputs.planes(), |part| count += 2 * part.rows.len());
    scratch.lanewise.reset(if count <= MOST_LANEWISE { count * S::f32s::LEN } else { 0 });
    scratch.by_cross.reset(span.lookups.crosses.len() * span.at.stride);
}

/// Adds a tile's moments.
#[simd]
pub(super) fn add<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    tile: &Tile<'_>,
    scratch: &mut TileScratch,
    sums: &mut [f32],
    ahead: &mut Ahead<'_>,
) {
    let TileScratch { planes, residuals, lookup, rows, lanewise, by_cross, .. } = scratch;
    let (at, inputs, halves) = (span.at, &span.tiles.inputs, planes.as_chunks::<TILE_ROWS>().0);
    let mixed = if at.rebuilds { residuals.as_chunks().0 } else { &halves[..at.prototypes] };
    let (is_weighted, is_lanewise) = (inputs.weight_plane != inputs.dense, !lanewise.is_empty());
    if is_lanewise {
        let (mut out, mut weighted) = (&mut **lanewise, [[0.0; TILE_ROWS]; 2]);
        for_each_part(
            at,
            inputs.planes(),
            #[inline(always)]
            |Part { is_mixed, rows, place }| {
                let mut right: &[Plane; 2] = halves[place..].first_chunk().expect("a half is even");
                if is_weighted {
                    for (weighted, plane) in weighted.iter_mut().zip(right) {
                        for lane in (0..TILE_ROWS).step_by(LANES) {
                            store(
                                load(simd, plane, lane) * load(simd, tile.weights, lane),
                                weighted,
                                lane,
                            );
                        }
                    }
                    right = &weighted;
                }
                ahead.fetch(simd, rows.len());
                let left = if is_mixed { &mixed[rows] } else { tile.planes };
                add_lanewise(simd, left, right, &mut out);
            },
        );
        if inputs.columns.is_empty() {
            return;
        }
    }
    let (table, products) = sums.split_at_mut(at.table_len);
    let first_needed = if at.rebuilds { at.aligned(at.half) } else { 0 };
    for (band, planes) in halves.chunks(BAND).enumerate() {
        let (start, end) = (band * BAND, band * BAND + planes.len());
        planes_to_rows(simd, planes, rows);
        if is_weighted {
            for (row, weight) in rows.chunks_exact_mut(BAND_STRIDE).zip(tile.weights) {
                row[..planes.len()].iter_mut().for_each(|value| *value *= weight);
            }
        }
        let first = start.max(first_needed);
        if first < end && !inputs.columns.is_empty() {
            let table = if by_cross.is_empty() { &mut *table } else { &mut **by_cross };
            scatter(
                simd,
                lookup,
                end - first,
                BAND_STRIDE,
                &rows[first - start..],
                &mut table[first..],
            );
        }
        if is_lanewise {
            continue;
        }
        let mut add = |left: &[Plane], lanes: Range<usize>, out: &mut [f32], stride| {
            let right = Right { values: &rows[lanes.start - start..], stride: BAND_STRIDE };
            let out = Out { values: &mut out[lanes.start..], stride, adds: true };
            let (left, rows, lanes) = (Left::planes(left), left.len(), lanes.len());
            multiply(simd, &Product { left, right, rows, depth: TILE_ROWS, lanes }, out, ahead);
        };
        if first < end {
            add(tile.planes, first..end, table, at.stride);
        }
        let (step, used) = match is_wide::<S>() {
            true => (32, at.product_stride),
            false => (16, at.prototypes.next_multiple_of(8)),
        };
        let (mut first, last) = (start, end.min(used));
        while first < last {
            let (row, end) =
                (first_row(at, first), if at.rebuilds { last } else { last.min(first + step) });
            add(
                &mixed[row..],
                first..end,
                &mut products[(1 + row) * at.product_stride..],
                at.product_stride,
            );
            first = end;
        }
    }
}

/// Puts the span's moments where the host reads them.
#[inline(always)]
pub(super) fn end<S: Simd>(simd: S, span: &TileSpan<'_>, scratch: &TileScratch, sums: &mut [f32]) {
    let (at, (table, products)) = (span.at, sums.split_at_mut(span.at.table_len));
    let (products, stride) = (&mut products[at.product_stride..], at.product_stride);
    span.lookups.crosses.split(simd, &scratch.by_cross, at.stride, table);
    if !scratch.lanewise.is_empty() {
        let mut vectors = scratch.lanewise.chunks_exact(S::f32s::LEN);
        for_each_part(
            at,
            span.tiles.inputs.planes(),
            #[inline(always)]
            |Part { is_mixed, rows, place }| {
                let (out, stride) =
                    if is_mixed { (&mut *products, stride) } else { (&mut *table, at.stride) };
                for row in rows {
                    for (sum, lanes) in
                        out[row * stride + place..][..2].iter_mut().zip(&mut vectors)
                    {
                        *sum = S::f32s::from_slice(simd, lanes).reduce_sum();
                    }
                }
            },
        );
    }
    if !at.rebuilds {
        // The host reads the upper triangle.
        for row in 1..at.prototypes {
            (0..row).for_each(|lane| products[lane * stride + row] = products[row * stride + lane]);
        }
    }
}
