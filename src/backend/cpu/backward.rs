//! The backward pass over a span of tiles.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::categories::subtract_rows;
use super::lanes::{Ahead, LANES, Lanes, STRIPS, load, load_plane, splat, store};
use super::moments;
use super::product::{Left, multiply_planes};
use super::stage::{
    TileScratch, TileSpan, add_to_totals, exponentiate, project, softmax, store_totals,
};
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
    moments::begin::<S>(span, scratch);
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
            scratch.lookup.locate_crossed(
                &tile.codes,
                &span.tiles.inputs,
                &span.lookups.crosses,
                at.stride,
            );
        }
        let planes: &mut [Plane] = scratch.planes.as_chunks_mut().0;
        let (memberships, terms) = planes.split_at_mut(at.half);
        let (memberships, terms) = (&mut memberships[..k], &mut terms[..k]);
        if own.is_none() {
            exponentiate(simd, memberships, ahead);
        }
        let mut scales = load_plane(simd, &tile.planes[span.tiles.inputs.dense]);
        let (mut by_outcome, mut by_score) = (scales, load_plane(simd, tile.weights));
        for (strip, row) in softmax(simd, span, own.unwrap_or(memberships)).iter().enumerate() {
            scales[strip] *= row.scale;
            let steepness = row.decision * (splat(simd, 1.0) - row.decision);
            let by_loss = splat(simd, -scalars.sign * scalars.by_loss) / row.outcome;
            let gradient = steepness.mul_add(scalars.by_decision / DECISION_WIDTH as f32, by_loss);
            by_outcome[strip] = gradient * scalars.sign;
            by_score[strip] *= gradient;
        }
        for (j, plane) in memberships.iter_mut().enumerate() {
            let unscaled = load_plane(simd, own.map_or(&*plane, |own| &own[j]));
            (0..STRIPS).for_each(|at| store(unscaled[at] * scales[at], plane, at * LANES));
        }
        add_to_totals(simd, memberships, by_score, &mut scratch.totals);
        let mixing = Left::columns(&span.constants[at.mixing..], at.half);
        let residuals = scratch.residuals.as_chunks_mut().0;
        if at.rebuilds {
            errors += rebuild(simd, span, &tile, memberships, residuals, ahead);
            multiply_planes(simd, mixing, residuals, terms, false, ahead);
        } else {
            multiply_planes(simd, mixing, memberships, terms, true, ahead);
        }
        let distances = scratch.distances.as_chunks().0;
        slopes(simd, span, by_outcome, memberships, terms, distances, &mut slope_sums);
        moments::add(simd, span, &tile, scratch, sums, ahead);
        if span.euclidean {
            square_moments(simd, &tile, &slope_sums, &mut sums[at.per_feature..]);
        }
    }
    moments::end(simd, span, scratch, sums);
    store_totals(simd, &scratch.totals, &mut sums[at.table_len..]);
    if at.rebuilds {
        sums[span.tiles.inputs.dense * at.stride] = errors.reduce_sum();
    }
}

/// Sets `out` to x̂ − x, and returns the weighted sums of its squares.
#[inline(always)]
fn rebuild<S: Simd>(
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
    by_outcome: [Lanes<S>; STRIPS],
    memberships: &[Plane],
    terms: &mut [Plane],
    distances: &[Plane],
    slope_sums: &mut Plane,
) {
    let (outcomes, by_reconstruction) = (span.outcomes, span.scalars.by_reconstruction);
    let k = outcomes.len();
    let (by_memberships, memberships, terms) =
        (&span.by_memberships[..k], &memberships[..k], &mut terms[..k]);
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
