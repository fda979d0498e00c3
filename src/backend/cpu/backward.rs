//! The backward pass over a span of tiles.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::categories::{scatter, subtract_rows};
use super::lanes::{LANES, load, planes_to_rows, prefetch, splat, store};
use super::products::{Matrix, MatrixSums, add_row_product, add_to_planes, is_wide};
use super::stage::{BAND_OCTETS, ByRow, TileScratch, TileSpan, exponentiate, project, softmax};
use crate::backend::aligned::Aligned;
use crate::backend::tiles::{Plane, TILE_ROWS, Tile};
use crate::problem::lfr::{DECISION_WIDTH, RowPass};

/// Sets `sums` to the span's moments: one table, then the products with the memberships. If `kept`
/// is empty, the softmax weights are computed again.
#[simd]
pub(crate) fn backward<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    kept: &[Plane],
    scratch: &mut TileScratch,
    sums: &mut Aligned,
) {
    let (at, k, scalars) = (span.at, span.at.prototypes, span.scalars);
    span.reset(RowPass::Backward, scratch, sums);
    let planes: &mut [Plane] = scratch.planes.as_chunks_mut().0;
    let distances = scratch.distances.as_chunks_mut().0;
    let (rebuilt, residuals) = scratch.spare.as_chunks_mut().0.split_at_mut(1 + at.mixed);
    let mut slope_sums = [0.0; TILE_ROWS];
    let mut kept = kept.chunks_exact(k);
    for index in span.range.clone() {
        let (tile, kept) = (span.tiles.tile(index), kept.next());
        let (by_score, halves) = planes.split_first_mut().expect("the planes were just reset");
        prefetch(simd, kept.unwrap_or_default().as_flattened());
        let wanted = &[0, at.half][usize::from(kept.is_some())..2 - usize::from(at.rebuilds)];
        if !wanted.is_empty() {
            project(simd, span, &tile, &mut scratch.by_row, halves, distances, wanted);
        }
        if wanted.is_empty() || span.codes_to_permute(simd, &tile).is_some() {
            // The scatter goes row by row even if no gather has.
            scratch.by_row.lookup.locate(&tile.codes, &span.tiles.inputs, at.stride / 8);
        }
        let (logits, terms) = halves.split_at_mut(at.half);
        let (logits, terms) = (&mut logits[..k], &mut terms[..k]);
        if let Some(kept) = kept {
            logits.copy_from_slice(kept);
        }
        for lane in (0..TILE_ROWS).step_by(LANES) {
            span.prefetch(simd, index + 1, lane);
            if kept.is_none() {
                exponentiate(simd, logits, lane);
            }
            let row = softmax(simd, span, logits, lane);
            let scale = row.scale * load(simd, &tile.planes[span.tiles.inputs.dense], lane);
            for unscaled in logits.iter_mut() {
                store(load(simd, unscaled, lane) * scale, unscaled, lane);
            }
            let steepness = row.decision * (splat(simd, 1.0) - row.decision);
            let by_loss = splat(simd, -scalars.sign * scalars.by_loss) / row.outcome;
            let gradient = steepness.mul_add(scalars.by_decision / DECISION_WIDTH as f32, by_loss);
            store(gradient, by_score, lane);
        }
        rebuilt[0] = *by_score;
        mix_terms(simd, span, &tile, logits, &mut rebuilt[1..], residuals, terms);
        slopes(simd, span, by_score, logits, terms, distances, &mut slope_sums);
        let left = if at.rebuilds { &*rebuilt } else { &planes[..1 + k] };
        moments(simd, span, &tile, left, &planes[1..], &mut scratch.by_row, sums);
        if span.euclidean {
            square_moments(simd, &tile, &slope_sums, &mut sums[at.per_feature..]);
        }
    }
}

/// Adds 2VVᵀM to the reconstruction terms. If the model rebuilds, sets them to 2V(x̂ − x) instead,
/// which spares the look-ups of −2Vx.
#[inline(always)]
fn mix_terms<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    tile: &Tile<'_>,
    memberships: &[Plane],
    rebuilt: &mut [Plane],
    residuals: &mut [Plane],
    terms: &mut [Plane],
) {
    let at = span.at;
    let mixing = Matrix { values: &span.constants[at.mixing..], stride: at.half };
    if !at.rebuilds {
        return add_to_planes(simd, mixing, 0, memberships, terms);
    }
    // So many planes stay in the first-level cache while every feature reads them.
    const PLANES: usize = 48;
    let (values, stride) = (&span.constants[at.rebuilding..], at.mixed.next_multiple_of(4));
    rebuilt.as_flattened_mut().fill(0.0);
    for (values, memberships) in values.chunks(PLANES * stride).zip(memberships.chunks(PLANES)) {
        add_to_planes(simd, Matrix { values, stride }, 0, memberships, rebuilt);
    }
    let residuals = &mut residuals[..at.mixed];
    residuals.copy_from_slice(rebuilt);
    subtract_rows(tile, &span.tiles.inputs, residuals);
    terms.as_flattened_mut().fill(0.0);
    add_to_planes(simd, mixing, 0, residuals, terms);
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
    for lane in (0..TILE_ROWS).step_by(LANES) {
        let by_outcome = load(simd, by_score, lane) * span.scalars.sign;
        let mut mean = splat(simd, 0.0);
        for j in 0..k {
            let gradient =
                load(simd, &terms[j], lane).mul_add(by_reconstruction, by_memberships[j]);
            let gradient = by_outcome.mul_add(outcomes[j], gradient);
            store(gradient, &mut terms[j], lane);
            mean = load(simd, &memberships[j], lane).mul_add(gradient, mean);
        }
        for (term, membership) in terms.iter_mut().zip(memberships) {
            store((load(simd, term, lane) - mean) * load(simd, membership, lane), term, lane);
        }
        if span.euclidean {
            let mut total = splat(simd, 0.0);
            for (term, distance) in terms.iter_mut().zip(distances) {
                let slope = load(simd, term, lane) * 0.5 / load(simd, distance, lane);
                store(slope, term, lane);
                total += slope;
            }
            store(total, slope_sums, lane);
        }
    }
}

/// Adds the tile's weighted products: of the inputs with both `halves`, and of `left` with the
/// memberships.
#[inline(always)]
fn moments<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    tile: &Tile<'_>,
    left: &[Plane],
    halves: &[Plane],
    by_row: &mut ByRow,
    sums: &mut [f32],
) {
    let (at, inputs) = (span.at, &span.tiles.inputs);
    let ((table, products), ByRow { lookup, rows }) = (sums.split_at_mut(at.table_len), by_row);
    for (band, planes) in halves.chunks(BAND_OCTETS * 8).enumerate() {
        let start = band * BAND_OCTETS * 8;
        planes_to_rows(simd, planes, rows.as_chunks_mut().0, span.row_stride());
        if inputs.weight_plane != inputs.dense {
            for (row, weight) in rows.chunks_exact_mut(span.row_stride() * 8).zip(tile.weights) {
                row.iter_mut().for_each(|value| *value *= weight);
            }
        }
        let right = Matrix { values: rows, stride: span.row_stride() * 8 };
        let out =
            MatrixSums { out: &mut table[start..], stride: at.stride, lanes: 0..planes.len() };
        add_row_product(simd, tile.planes, right, out);
        if !inputs.columns.is_empty() {
            let (rows, table) = (rows.as_chunks().0, table[start..].as_chunks_mut().0);
            scatter(simd, lookup, planes.len() / 8, span.row_stride(), rows, table);
        }
        let stride = at.product_stride;
        let (last, step) = (stride.min(start + planes.len()), if is_wide::<S>() { 32 } else { 16 });
        for first in (start..last).step_by(step) {
            let end = last.min(first + step);
            // MᵀM is symmetric, so each strip of columns stops at the diagonal.
            let left = if at.rebuilds { left } else { &left[..left.len().min(1 + end)] };
            let (out, lanes) = (&mut products[start..], first - start..end - start);
            add_row_product(simd, left, right, MatrixSums { out, stride, lanes });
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
