//! What the passes over rows share: a span of tiles, its scratch, the logits and the softmax.
//!
//! Lanes run across rows, so no K wastes any in the softmax. A tile's scratch planes are
//! `[gradient by the score | logits, then memberships | reconstruction terms, then slopes]`.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::categories::{CodeLookup, gather};
use super::lanes::{
    Ahead, BAND, BAND_STRIDE, LANES, Lanes, STRIPS, exp, load, load_plane, rows_to_planes, splat,
    store,
};
use super::permutes::{self, Segment};
use super::product::{Left, multiply_planes};
use crate::backend::aligned::Aligned;
use crate::backend::expansion::{Expander, Offsets, Scalars};
use crate::backend::tiles::{Plane, TILE_ROWS, Tile, TileCodes, Tiles};
use crate::problem::lfr::{DECISION_WIDTH, Query, ROOT_EPSILON, RowPass};
use crate::problem::variant::Distance;

/// One model and some tiles of one stratum.
pub(crate) struct TileSpan<'a> {
    pub tiles: &'a Tiles,
    pub range: Range<usize>,
    pub at: Offsets,
    pub euclidean: bool,
    pub constants: &'a [f32],
    pub table: &'a [f32],
    /// The table's categories for [`permutes::gather`], unless there are no segments.
    pub(super) transposed: (&'a [Segment], &'a [f32]),
    pub outcomes: &'a [f32],
    pub by_memberships: &'a [f32],
    pub scalars: Scalars,
}

#[derive(Default)]
pub(crate) struct TileScratch {
    pub planes: Aligned,
    pub by_row: ByRow,
    pub distances: Aligned,
    /// Lane-wise membership sums; backward, the gradient by the score and x̂ − x.
    pub spare: Aligned,
}

/// What the stages that work row by row need.
#[derive(Default)]
pub(crate) struct ByRow {
    pub lookup: CodeLookup,
    /// A band of planes, turned into one row per data row.
    pub rows: Aligned,
}

impl<'a> TileSpan<'a> {
    pub(super) fn new(
        expander: &'a Expander,
        stratum: usize,
        range: Range<usize>,
        query: &Query,
        constants: &'a [f32],
        segments: &'a [Segment],
        transposed: &'a [f32],
    ) -> Self {
        let at = expander.offsets(query.packing);
        let set = at.set(expander.strata[stratum].group);
        let own = &constants[at.strata + stratum * at.stratum_len..][..at.stratum_len];
        Self {
            tiles: &expander.tiles,
            range,
            at,
            euclidean: query.distance == Distance::Euclidean,
            constants,
            table: &constants[set * at.table_len..][..at.table_len],
            transposed: (segments, &transposed[set * segments.len() * at.stride * LANES..]),
            outcomes: &own[..at.prototypes],
            by_memberships: &own[at.half..][..at.prototypes],
            scalars: *bytemuck::from_bytes(bytemuck::cast_slice(&own[at.stride..])),
        }
    }

    /// A tile's codes, unless they are looked up row by row.
    #[inline(always)]
    pub fn codes_to_permute<'t, S: Simd>(
        &self,
        simd: S,
        tile: &Tile<'t>,
    ) -> Option<&'t [[u8; TILE_ROWS]]> {
        let TileCodes::Narrow(codes) = tile.codes else { return None };
        (permutes::can_permute(simd.level()) && !self.transposed.0.is_empty()).then_some(codes)
    }

    /// The tile after this one, and the weights that are `kept` for it and any later ones.
    #[inline(always)]
    pub fn after<'t>(&'t self, tile: usize, kept: &'t [Plane]) -> Ahead<'t> {
        let kept = kept.get(..self.at.prototypes).unwrap_or_default();
        Ahead([self.tiles.words_of(tile + 1), kept.as_flattened()])
    }

    pub fn reset(&self, pass: RowPass, scratch: &mut TileScratch, sums: &mut Aligned) {
        let k = self.at.prototypes;
        scratch.planes.reset((1 + self.at.stride) * TILE_ROWS);
        scratch.by_row.rows.resize(BAND_STRIDE * TILE_ROWS);
        scratch.distances.reset(if self.euclidean { k * TILE_ROWS } else { 0 });
        scratch.spare.reset((k * LANES).max((1 + self.at.mixed) * TILE_ROWS));
        sums.reset(self.at.sums_len(pass));
    }
}

/// Fills the halves of the planes that start at `halves`: the first with logits, the second with −2x·v.
#[simd]
pub(super) fn project<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    tile: &Tile<'_>,
    scratch: &mut TileScratch,
    halves: &[usize],
    ahead: &mut Ahead<'_>,
) {
    let TileScratch { planes, by_row, distances, .. } = scratch;
    let planes: &mut [Plane] = &mut planes.as_chunks_mut().0[1..];
    let distances: &mut [Plane] = distances.as_chunks_mut().0;
    let (at, k, table) = (span.at, span.at.prototypes, span.table);
    let has_codes = !span.tiles.inputs.columns.is_empty();
    if let Some(codes) = span.codes_to_permute(simd, tile) {
        let (segments, transposed) = span.transposed;
        for &first in halves {
            let planes = &mut planes[first..first + k];
            permutes::gather(simd, segments, codes, transposed, at.stride, first, planes);
        }
    } else if has_codes {
        let ByRow { lookup, rows } = by_row;
        lookup.locate(&tile.codes, &span.tiles.inputs, at.stride);
        let first = at.aligned(halves[0]);
        let end = if halves.contains(&at.half) { at.stride } else { k.next_multiple_of(8) };
        for (band, planes) in planes[first..end].chunks_mut(BAND).enumerate() {
            gather(simd, lookup, planes.len(), BAND_STRIDE, &table[first + band * BAND..], rows);
            rows_to_planes(simd, rows, planes);
        }
    }
    for &first in halves {
        let (left, out) = (Left::columns(&table[first..], at.stride), &mut planes[first..][..k]);
        multiply_planes(simd, left, tile.planes, out, has_codes, ahead);
    }
    if span.euclidean {
        let alphas = &table[at.per_feature..][..span.tiles.inputs.dense];
        for lane in (0..TILE_ROWS).step_by(LANES) {
            let mut norm = splat(simd, 0.0);
            for (plane, &alpha) in tile.planes.iter().zip(alphas) {
                let x = load(simd, plane, lane);
                norm = x.mul_add(x * alpha, norm);
            }
            for (logits, distances) in planes[..k].iter_mut().zip(distances.iter_mut()) {
                let squared = (norm - load(simd, logits, lane)).max(0.0);
                let distance = (squared + ROOT_EPSILON as f32).sqrt();
                store(distance, distances, lane);
                store(-distance, logits, lane);
            }
        }
    }
}

/// What the softmax gives for 16 rows.
#[derive(Clone, Copy)]
pub(crate) struct RowValues<S: Simd> {
    /// Turns the stored softmax weights into memberships.
    pub scale: Lanes<S>,
    /// The model's probability of the stratum's class.
    pub outcome: Lanes<S>,
    /// The score less the threshold.
    pub excess: Lanes<S>,
    pub decision: Lanes<S>,
}

/// Replaces a tile's logits by softmax weights that are not yet normalised.
///
/// Here and below, a loop takes whole planes in turn. That gives it independent chains of sums, and
/// reads thousands of planes in order.
#[inline(always)]
pub(super) fn exponentiate<S: Simd>(simd: S, logits: &mut [Plane], ahead: &mut Ahead<'_>) {
    let mut largest = load_plane(simd, &logits[0]);
    for plane in &logits[1..] {
        for (largest, logit) in largest.iter_mut().zip(load_plane(simd, plane)) {
            *largest = largest.max(logit);
        }
    }
    for plane in logits {
        ahead.fetch(simd, 8);
        for (strip, &largest) in largest.iter().enumerate() {
            store(exp(load(simd, plane, strip * LANES) - largest), plane, strip * LANES);
        }
    }
}

#[inline(always)]
pub(super) fn softmax<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    unscaled: &[Plane],
) -> [RowValues<S>; STRIPS] {
    let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
    let mut rows = [RowValues { scale: zero, outcome: zero, excess: zero, decision: zero }; STRIPS];
    // The sums of half a plane fit the registers of AVX2.
    for (half, rows) in rows.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        let [mut totals, mut outcomes] = [[zero; 2]; 2];
        for (plane, &of_prototype) in unscaled.iter().zip(span.outcomes) {
            for strip in 0..2 {
                let weight = load(simd, plane, (2 * half + strip) * LANES);
                totals[strip] += weight;
                outcomes[strip] = weight.mul_add(of_prototype, outcomes[strip]);
            }
        }
        for strip in 0..2 {
            let scale = one / totals[strip];
            let outcome = outcomes[strip] * scale;
            let excess = (outcome - span.scalars.level) * span.scalars.sign;
            let decision = one / (exp(excess * (-1.0 / DECISION_WIDTH as f32)) + 1.0);
            rows[strip] = RowValues { scale, outcome, excess, decision };
        }
    }
    rows
}
