//! The forward pass over a span of tiles.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lanes::{ln, load_plane, splat};
use super::stage::{
    TileScratch, TileSpan, add_to_totals, exponentiate, project, softmax, store_totals,
};
use crate::backend::aligned::Aligned;
use crate::backend::tiles::Plane;
use crate::problem::lfr::RowPass;

/// Sets `sums` to the span's membership sums, then its decision and loss sums. Unless `kept` is
/// empty, it gets each tile's softmax weights.
#[simd]
pub(crate) fn forward<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    mut kept: &mut [Plane],
    scratch: &mut TileScratch,
    sums: &mut Aligned,
) {
    let at = span.at;
    span.reset(RowPass::Forward, scratch, sums);
    let (mut decisions, mut losses) = (splat(simd, 0.0), splat(simd, 0.0));
    for index in span.range.clone() {
        let (tile, own) = (span.tiles.tile(index), kept.split_off_mut(..at.prototypes));
        let ahead = &mut span.after(index, kept);
        project(simd, span, &tile, scratch, &[0], ahead);
        let logits = &mut scratch.planes.as_chunks_mut().0[..at.prototypes];
        exponentiate(simd, logits, ahead);
        let mut scales = load_plane(simd, tile.weights);
        for (row, weight) in softmax(simd, span, logits).iter().zip(&mut scales) {
            decisions = row.decision.mul_add(*weight, decisions);
            losses = ln(row.outcome).mul_add(-*weight, losses);
            *weight *= row.scale;
        }
        add_to_totals(simd, logits, scales, &mut scratch.totals);
        if let Some(own) = own {
            own.copy_from_slice(logits);
        }
    }
    store_totals(simd, &scratch.totals, sums);
    sums[at.half] = decisions.reduce_sum();
    sums[at.half + 1] = losses.reduce_sum();
}
