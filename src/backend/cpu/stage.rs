//! What the passes over rows share: a span of tiles, its scratch, the logits and the softmax.
//!
//! Lanes run across rows, so no K wastes any in the softmax. A tile's scratch planes are
//! `[logits, then memberships | reconstruction terms, then slopes]`.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::categories::{CodeLookup, gather};
use super::lanes::{
    Ahead, BAND, BAND_STRIDE, LANES, Lanes, STRIPS, exp, load, load_plane, rows_to_planes, splat,
    store,
};
use super::lookups::Lookups;
use super::permutes;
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
    pub lookups: &'a Lookups,
    /// The table's categories, as the look-ups need them.
    categories: &'a [f32],
    pub outcomes: &'a [f32],
    pub by_memberships: &'a [f32],
    pub scalars: Scalars,
}

#[derive(Default)]
pub(crate) struct TileScratch {
    pub planes: Aligned,
    pub lookup: CodeLookup,
    /// A band of planes, turned into one row per data row.
    pub rows: Aligned,
    pub distances: Aligned,
    /// Lane-wise sums of the memberships, which backward are weighted by the gradient by the score.
    pub totals: Aligned,
    /// x̂ − x, if the model rebuilds.
    pub residuals: Aligned,
    /// The moments that are summed lane-wise, and those of the crosses.
    pub lanewise: Aligned,
    pub by_cross: Aligned,
}

impl<'a> TileSpan<'a> {
    pub(super) fn new(
        expander: &'a Expander,
        stratum: usize,
        range: Range<usize>,
        query: &Query,
        constants: &'a [f32],
        lookups: &'a Lookups,
    ) -> Self {
        let at = expander.offsets(query.packing);
        let set = at.set(expander.strata[stratum].group);
        let own = &constants[at.strata + stratum * at.stratum_len..][..at.stratum_len];
        let prepared = &lookups.tables;
        let table = &constants[set * at.table_len..][..at.table_len];
        Self {
            tiles: &expander.tiles,
            range,
            at,
            euclidean: query.distance == Distance::Euclidean,
            constants,
            table,
            lookups,
            categories: if prepared.is_empty() {
                table
            } else {
                &prepared[set * prepared.len() / at.tables..]
            },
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
        (permutes::can_permute(simd.level()) && !self.lookups.segments.is_empty()).then_some(codes)
    }

    /// The tile after this one, and the weights that are `kept` for it and any later ones.
    #[inline(always)]
    pub fn after<'t>(&'t self, tile: usize, kept: &'t [Plane]) -> Ahead<'t> {
        let kept = kept.get(..self.at.prototypes).unwrap_or_default();
        Ahead([self.tiles.words_of(tile + 1), kept.as_flattened()])
    }

    pub fn reset(&self, pass: RowPass, scratch: &mut TileScratch, sums: &mut Aligned) {
        let k = self.at.prototypes;
        scratch.planes.reset(self.at.stride * TILE_ROWS);
        scratch.rows.resize(BAND_STRIDE * TILE_ROWS);
        scratch.distances.reset(if self.euclidean { k * TILE_ROWS } else { 0 });
        scratch.totals.reset(k * LANES);
        scratch.residuals.resize(if self.at.rebuilds { self.at.mixed * TILE_ROWS } else { 0 });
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
    let TileScratch { planes, lookup, rows, distances, .. } = scratch;
    let planes: &mut [Plane] = planes.as_chunks_mut().0;
    let distances: &mut [Plane] = distances.as_chunks_mut().0;
    let (at, k, table) = (span.at, span.at.prototypes, span.table);
    let has_codes = !span.tiles.inputs.columns.is_empty();
    if let Some(codes) = span.codes_to_permute(simd, tile) {
        let (segments, transposed) = (&span.lookups.segments, span.categories);
        for &first in halves {
            let planes = &mut planes[first..first + k];
            permutes::gather(simd, segments, codes, transposed, at.stride, first, planes);
        }
    } else if has_codes {
        lookup.locate_crossed(&tile.codes, &span.tiles.inputs, &span.lookups.crosses, at.stride);
        let first = at.aligned(halves[0]);
        let end = if halves.contains(&at.half) { at.stride } else { k.next_multiple_of(8) };
        for (band, planes) in planes[first..end].chunks_mut(BAND).enumerate() {
            gather(
                simd,
                lookup,
                planes.len(),
                BAND_STRIDE,
                &span.categories[first + band * BAND..],
                rows,
            );
            rows_to_planes(simd, rows, planes);
        }
    }
    for &first in halves {
        let (left, out) = (Left::columns(&table[first..], at.stride), &mut planes[first..][..k]);
        // −2x·v has no bias.
        let right = &tile.planes[..tile.planes.len() - usize::from(first > 0)];
        multiply_planes(simd, left, right, out, has_codes, ahead);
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

/// Adds each plane, times the rows' `factors`, to its lane-wise total.
#[inline(always)]
pub(super) fn add_to_totals<S: Simd>(
    simd: S,
    planes: &[Plane],
    factors: [Lanes<S>; STRIPS],
    totals: &mut [f32],
) {
    for (plane, total) in planes.iter().zip(totals.as_chunks_mut::<LANES>().0) {
        let mut sum = load(simd, total, 0);
        for (strip, &factor) in factors.iter().enumerate() {
            sum = load(simd, plane, strip * LANES).mul_add(factor, sum);
        }
        store(sum, total, 0);
    }
}

#[inline(always)]
pub(super) fn store_totals<S: Simd>(simd: S, totals: &[f32], sums: &mut [f32]) {
    for (sum, total) in sums.iter_mut().zip(totals.as_chunks::<LANES>().0) {
        *sum = load(simd, total, 0).reduce_sum();
    }
}
