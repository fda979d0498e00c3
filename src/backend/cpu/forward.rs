//! The forward pass over a span of tiles.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lanes::{LANES, ln, load, splat, store};
use super::stage::{TileScratch, TileSpan, exponentiate, project, softmax};
use crate::backend::aligned::Aligned;
use crate::backend::tiles::{Plane, TILE_ROWS};
use crate::problem::lfr::RowPass;

/// Sets `sums` to the span's membership sums, then its decision and loss sums. Unless `kept` is
/// empty, it gets each tile's softmax weights.
#[simd]
pub(crate) fn forward<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    kept: &mut [Plane],
    scratch: &mut TileScratch,
    sums: &mut Aligned,
) {
    let at = span.at;
    span.reset(RowPass::Forward, scratch, sums);
    let planes = &mut scratch.planes.as_chunks_mut().0[1..];
    let distances = scratch.distances.as_chunks_mut().0;
    let totals = &mut scratch.spare.as_chunks_mut::<LANES>().0[..at.prototypes];
    let (mut decisions, mut losses) = (splat(simd, 0.0), splat(simd, 0.0));
    let mut kept = kept.chunks_exact_mut(at.prototypes);
    for index in span.range.clone() {
        let tile = span.tiles.tile(index);
        project(simd, span, &tile, &mut scratch.by_row, planes, distances, &[0]);
        let logits = &mut planes[..at.prototypes];
        let mut kept = kept.next();
        for lane in (0..TILE_ROWS).step_by(LANES) {
            span.prefetch(simd, index + 1, lane);
            exponentiate(simd, logits, lane);
            for (kept, unscaled) in kept.iter_mut().flat_map(|kept| kept.iter_mut()).zip(&*logits) {
                store(load(simd, unscaled, lane), kept, lane);
            }
            let (row, weight) = (softmax(simd, span, logits, lane), load(simd, tile.weights, lane));
            let scale = row.scale * weight;
            for (unscaled, total) in logits.iter().zip(totals.iter_mut()) {
                store(load(simd, unscaled, lane).mul_add(scale, load(simd, total, 0)), total, 0);
            }
            decisions = row.decision.mul_add(weight, decisions);
            losses = ln(row.outcome).mul_add(-weight, losses);
        }
    }
    for (sum, total) in sums.iter_mut().zip(totals.iter()) {
        *sum = load(simd, total, 0).reduce_sum();
    }
    sums[at.half] = decisions.reduce_sum();
    sums[at.half + 1] = losses.reduce_sum();
}
