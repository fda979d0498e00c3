//! The count of hard codes and decisions over a span of tiles.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lanes::{LANES, load, load_plane, splat};
use super::stage::{TileScratch, TileSpan, exponentiate, project, softmax};
use crate::backend::aligned::Aligned;
use crate::backend::tiles::TILE_ROWS;
use crate::problem::lfr::RowPass;

/// Sets `sums` to the weight of each hard code, then that of the positive decisions.
#[simd]
pub(crate) fn count<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    scratch: &mut TileScratch,
    sums: &mut Aligned,
) {
    let at = span.at;
    span.reset(RowPass::Count, scratch, sums);
    let mut accepted = splat(simd, 0.0);
    for index in span.range.clone() {
        let tile = span.tiles.tile(index);
        let ahead = &mut span.after(index, &[]);
        project(simd, span, &tile, scratch, &[0], ahead);
        let logits = &mut scratch.planes.as_chunks_mut().0[..at.prototypes];
        for lane in (0..TILE_ROWS).step_by(LANES) {
            let (mut largest, mut codes) = (load(simd, &logits[0], lane), splat(simd, 0.0));
            for (k, plane) in logits.iter().enumerate().skip(1) {
                let logit = load(simd, plane, lane);
                codes = logit.simd_gt(largest).select(splat(simd, k as f32), codes);
                largest = largest.max(logit);
            }
            for (code, weight) in codes.to_array().into_iter().zip(&tile.weights[lane..]) {
                sums[code as usize] += weight;
            }
        }
        exponentiate(simd, logits, ahead);
        for (row, weight) in softmax(simd, span, logits).iter().zip(load_plane(simd, tile.weights))
        {
            accepted += row.excess.simd_ge(0.0).select(weight, splat(simd, 0.0));
        }
    }
    sums[at.half] = accepted.reduce_sum();
}
