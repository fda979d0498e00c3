//! The backward pass over a span of tiles.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::categories::{scatter, subtract_rows};
use super::lanes::{
    Ahead, BAND, BAND_STRIDE, LANES, Lanes, STRIPS, is_wide, load, load_plane, planes_to_rows,
    splat, store,
};
use super::product::{Left, Out, Product, Right, multiply, multiply_planes};
use super::stage::{ByRow, TileScratch, TileSpan, exponentiate, project, softmax};
use crate::backend::aligned::Aligned;
use crate::backend::tiles::{Plane, TILE_ROWS, Tile};
use crate::problem::lfr::{DECISION_WIDTH, RowPass};

/// Sets `sums` to the span's moments: one table, then the products with the memberships. If `kept`
/// is empty, the softmax weights are computed again.
#[simd]
pub(crate) fn backward<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    mut kept: &[Plane],
    scratch: &mut TileScratch,
    sums: &mut Aligned,
) {
    let (at, k, scalars) = (span.at, span.at.prototypes, span.scalars);
    span.reset(RowPass::Backward, scratch, sums);
    let (mut slope_sums, mut errors) = ([0.0; TILE_ROWS], splat(simd, 0.0));
    for index in span.range.clone() {
        let (tile, own) = (span.tiles.tile(index), kept.split_off(..k));
        let ahead = &mut span.after(index, kept);
        let wanted = &[0, at.half][usize::from(own.is_some())..2 - usize::from(at.rebuilds)];
        if !wanted.is_empty() {
            project(simd, span, &tile, scratch, wanted, ahead);
        }
        if wanted.is_empty() || span.codes_to_permute(simd, &tile).is_some() {
            // The scatter goes row by row even if no gather has.
            scratch.by_row.lookup.locate(&tile.codes, &span.tiles.inputs, at.stride);
        }
        let planes: &mut [Plane] = scratch.planes.as_chunks_mut().0;
        let (by_score, halves) = planes.split_first_mut().expect("the planes were just reset");
        let (memberships, terms) = halves.split_at_mut(at.half);
        let (memberships, terms) = (&mut memberships[..k], &mut terms[..k]);
        if own.is_none() {
            exponentiate(simd, memberships, ahead);
        }
        let mut scales = load_plane(simd, &tile.planes[span.tiles.inputs.dense]);
        for (strip, row) in softmax(simd, span, own.unwrap_or(memberships)).iter().enumerate() {
            scales[strip] *= row.scale;
            let steepness = row.decision * (splat(simd, 1.0) - row.decision);
            let by_loss = splat(simd, -scalars.sign * scalars.by_loss) / row.outcome;
            let gradient = steepness.mul_add(scalars.by_decision / DECISION_WIDTH as f32, by_loss);
            store(gradient, by_score, strip * LANES);
        }
        for (j, plane) in memberships.iter_mut().enumerate() {
            let unscaled = load_plane(simd, own.map_or(&*plane, |own| &own[j]));
            (0..STRIPS).for_each(|at| store(unscaled[at] * scales[at], plane, at * LANES));
        }
        let mixing = Left::columns(&span.constants[at.mixing..], at.half);
        let rebuilt = &mut scratch.spare.as_chunks_mut().0[..1 + at.mixed];
        if at.rebuilds {
            rebuilt[0] = *by_score;
            errors += residuals(simd, span, &tile, memberships, &mut rebuilt[1..], ahead);
            multiply_planes(simd, mixing, &rebuilt[1..], terms, false, ahead);
        } else {
            multiply_planes(simd, mixing, memberships, terms, true, ahead);
        }
        let distances = scratch.distances.as_chunks().0;
        slopes(simd, span, by_score, memberships, terms, distances, &mut slope_sums);
        let left = if at.rebuilds { &*rebuilt } else { &planes[..1 + k] };
        let stage = Moments { span, tile: &tile, left, halves: &planes[1..] };
        stage.add(simd, &mut scratch.by_row, sums, ahead);
        if span.euclidean {
            square_moments(simd, &tile, &slope_sums, &mut sums[at.per_feature..]);
        }
    }
    if at.rebuilds {
        sums[span.tiles.inputs.dense * at.stride] = errors.reduce_sum();
    }
}

/// Sets `out` to x̂ − x, and returns the weighted sums of its squares.
#[inline(always)]
fn residuals<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    tile: &Tile<'_>,
    memberships: &[Plane],
    out: &mut [Plane],
    ahead: &mut Ahead<'_>,
) -> Lanes<S> {
    let at = span.at;
    let prototypes = Left::columns(&span.constants[at.rebuilding..], at.mixed.next_multiple_of(4));
    multiply_planes(simd, prototypes, memberships, out, false, ahead);
    subtract_rows(tile, &span.tiles.inputs, out);
    let mut squares = [splat(simd, 0.0); STRIPS];
    for plane in &*out {
        for (square, residual) in squares.iter_mut().zip(load_plane(simd, plane)) {
            *square = residual.mul_add(residual, *square);
        }
    }
    let mut total = splat(simd, 0.0);
    for (square, weight) in squares.iter().zip(load_plane(simd, tile.weights)) {
        total = square.mul_add(weight, total);
    }
    total
}

/// Turns the reconstruction terms into the objective's slope along each −q.
#[inline(always)]
fn slopes<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    by_score: &Plane,
    memberships: &[Plane],
    terms: &mut [Plane],
    distances: &[Plane],
    slope_sums: &mut Plane,
) {
    let (outcomes, by_reconstruction) = (span.outcomes, span.scalars.by_reconstruction);
    let k = outcomes.len();
    let (by_memberships, memberships, terms) =
        (&span.by_memberships[..k], &memberships[..k], &mut terms[..k]);
    let mut by_outcome = load_plane(simd, by_score);
    by_outcome.iter_mut().for_each(|lanes| *lanes *= span.scalars.sign);
    let mut means = [splat(simd, 0.0); STRIPS];
    for j in 0..k {
        for (strip, mean) in means.iter_mut().enumerate() {
            let lane = strip * LANES;
            let gradient =
                load(simd, &terms[j], lane).mul_add(by_reconstruction, by_memberships[j]);
            let gradient = by_outcome[strip].mul_add(outcomes[j], gradient);
            store(gradient, &mut terms[j], lane);
            *mean = load(simd, &memberships[j], lane).mul_add(gradient, *mean);
        }
    }
    for (term, membership) in terms.iter_mut().zip(memberships) {
        for (strip, &mean) in means.iter().enumerate() {
            let lane = strip * LANES;
            store((load(simd, term, lane) - mean) * load(simd, membership, lane), term, lane);
        }
    }
    if span.euclidean {
        slope_sums.fill(0.0);
        for (term, distance) in terms.iter_mut().zip(distances) {
            for lane in (0..TILE_ROWS).step_by(LANES) {
                let slope = load(simd, term, lane) * 0.5 / load(simd, distance, lane);
                store(slope, term, lane);
                store(load(simd, slope_sums, lane) + slope, slope_sums, lane);
            }
        }
    }
}

/// A tile's weighted products: of the inputs with both `halves`, and of `left` with the memberships.
/// If the model rebuilds, `left` has the residuals, and the inputs need only the slopes.
struct Moments<'a> {
    span: &'a TileSpan<'a>,
    tile: &'a Tile<'a>,
    left: &'a [Plane],
    halves: &'a [Plane],
}

impl Moments<'_> {
    #[inline(always)]
    fn add<S: Simd>(self, simd: S, by_row: &mut ByRow, sums: &mut [f32], ahead: &mut Ahead<'_>) {
        let Self { span, tile, left, halves } = self;
        let (at, inputs, stride) = (span.at, &span.tiles.inputs, BAND_STRIDE);
        let ((table, products), ByRow { lookup, rows }) = (sums.split_at_mut(at.table_len), by_row);
        let first_needed = if at.rebuilds { at.aligned(at.half) } else { 0 };
        for (band, planes) in halves.chunks(BAND).enumerate() {
            let (start, end) = (band * BAND, band * BAND + planes.len());
            planes_to_rows(simd, planes, rows);
            if inputs.weight_plane != inputs.dense {
                for (row, weight) in rows.chunks_exact_mut(stride).zip(tile.weights) {
                    row.iter_mut().for_each(|value| *value *= weight);
                }
            }
            let mut add = |left: &[Plane], lanes: Range<usize>, out: &mut [f32], out_stride| {
                let right = Right { values: &rows[lanes.start - start..], stride };
                let out = Out { values: &mut out[lanes.start..], stride: out_stride, adds: true };
                let (left, rows, lanes) = (Left::planes(left), left.len(), lanes.len());
                multiply(simd, &Product { left, right, rows, depth: TILE_ROWS, lanes }, out, ahead);
            };
            let first = start.max(first_needed);
            if first < end {
                add(tile.planes, first..end, table, at.stride);
                if !inputs.columns.is_empty() {
                    let (rows, table) = (&rows[first - start..], &mut table[first..]);
                    scatter(simd, lookup, end - first, stride, rows, table);
                }
            }
            // MᵀM is symmetric, so each strip of columns stops at the diagonal.
            let step = if at.rebuilds {
                planes.len()
            } else if is_wide::<S>() {
                32
            } else {
                16
            };
            let (mut first, last) = (start, end.min(at.product_stride));
            while first < last {
                let end = last.min(first + step);
                let left = if at.rebuilds { left } else { &left[..left.len().min(1 + end)] };
                add(left, first..end, products, at.product_stride);
                first = end;
            }
        }
    }
}

/// Adds Σ weight · x² · (sum of slopes) for each dense feature.
#[inline(always)]
fn square_moments<S: Simd>(simd: S, tile: &Tile<'_>, slope_sums: &Plane, sums: &mut [f32]) {
    // The last plane is the bias's.
    for (sum, plane) in sums.iter_mut().zip(&tile.planes[..tile.planes.len() - 1]) {
        let mut total = splat(simd, 0.0);
        for lane in (0..TILE_ROWS).step_by(LANES) {
            let x = load(simd, plane, lane);
            let slope = load(simd, slope_sums, lane) * load(simd, tile.weights, lane);
            total = (x * x).mul_add(slope, total);
        }
        *sum += total.reduce_sum();
    }
}
