//! What the passes over rows share: a span of tiles, its scratch, the logits and the softmax.
//!
//! Lanes run across rows, so no K wastes any in the softmax. A tile's scratch planes are
//! `[gradient by the score | logits, then memberships | reconstruction terms, then slopes]`.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::categories::{CodeLookup, gather};
use super::lanes::{LANES, Lanes, exp, load, prefetch, rows_to_planes, splat, store};
use super::permutes::{self, Segment};
use super::products::{Matrix, add_to_planes};
use crate::backend::aligned::Aligned;
use crate::backend::expansion::{Expander, Offsets, Scalars};
use crate::backend::tiles::{Plane, TILE_ROWS, Tile, TileCodes, Tiles};
use crate::problem::lfr::{DECISION_WIDTH, Query, ROOT_EPSILON, RowPass};
use crate::problem::variant::Distance;

/// Planes turn into rows this many octets at a time, so that the rows stay in the cache at any K.
pub(super) const BAND_OCTETS: usize = 18;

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
    /// Lane-wise membership sums; backward, the gradient by the score, x̂ and x̂ − x.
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

    /// Octets per scratch row, padded so that a column of rows does not crowd a few cache sets.
    #[inline(always)]
    pub fn row_stride(&self) -> usize {
        let octets = (self.at.stride / 8).min(BAND_OCTETS);
        if octets.is_multiple_of(8) { octets + 2 } else { octets }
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

    /// Asks for one strip's part of a tile, so that it arrives while the softmax is computing.
    #[inline(always)]
    pub fn prefetch<S: Simd>(&self, simd: S, tile: usize, lane: usize) {
        let words = self.tiles.inputs.tile_words() / (TILE_ROWS / LANES);
        let first = (tile * TILE_ROWS + lane) / LANES * words;
        prefetch(simd, self.tiles.words.get(first..first + words).unwrap_or_default());
    }

    pub fn reset(&self, pass: RowPass, scratch: &mut TileScratch, sums: &mut Aligned) {
        let k = self.at.prototypes;
        scratch.planes.reset((1 + self.at.stride) * TILE_ROWS);
        scratch.by_row.rows.reset(self.row_stride() * 8 * TILE_ROWS);
        scratch.distances.reset(if self.euclidean { k * TILE_ROWS } else { 0 });
        scratch.spare.reset((k * LANES).max((1 + 2 * self.at.mixed) * TILE_ROWS));
        sums.reset(self.at.sums_len(pass));
    }
}

/// Fills the halves of `planes` that start at `halves`: the first with logits, the second with −2x·v.
#[simd]
pub(super) fn project<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    tile: &Tile<'_>,
    by_row: &mut ByRow,
    planes: &mut [Plane],
    distances: &mut [Plane],
    halves: &[usize],
) {
    let (at, k, table) = (span.at, span.at.prototypes, span.table);
    let octets = if halves.contains(&at.half) { at.stride / 8 } else { k.div_ceil(8) };
    if span.tiles.inputs.columns.is_empty() {
        planes[halves[0]..octets * 8].as_flattened_mut().fill(0.0);
    } else if let Some(codes) = span.codes_to_permute(simd, tile) {
        let (segments, transposed) = span.transposed;
        for &first in halves {
            let planes = &mut planes[first..first + k];
            permutes::gather(simd, segments, codes, transposed, at.stride, first, planes);
        }
    } else {
        let (lookup, rows) = (&mut by_row.lookup, by_row.rows.as_chunks_mut().0);
        lookup.locate(&tile.codes, &span.tiles.inputs, at.stride / 8);
        let first = halves[0] / 8;
        for (band, planes) in planes[first * 8..octets * 8].chunks_mut(BAND_OCTETS * 8).enumerate()
        {
            let table = &table.as_chunks().0[first + band * BAND_OCTETS..];
            gather(simd, lookup, planes.len() / 8, span.row_stride(), table, rows);
            rows_to_planes(simd, rows, span.row_stride(), planes);
        }
    }
    let left = Matrix { values: table, stride: at.stride };
    for &first in halves {
        add_to_planes(simd, left, first, tile.planes, &mut planes[first..first + k]);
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
pub(crate) struct RowValues<S: Simd> {
    /// Turns the stored softmax weights into memberships.
    pub scale: Lanes<S>,
    /// The model's probability of the stratum's class.
    pub outcome: Lanes<S>,
    /// The score less the threshold.
    pub excess: Lanes<S>,
    pub decision: Lanes<S>,
}

/// Replaces 16 rows' logits by softmax weights that are not yet normalised.
#[inline(always)]
pub(super) fn exponentiate<S: Simd>(simd: S, logits: &mut [Plane], lane: usize) {
    let mut largest = load(simd, &logits[0], lane);
    for plane in &logits[1..] {
        largest = largest.max(load(simd, plane, lane));
    }
    for plane in logits.iter_mut() {
        store(exp(load(simd, plane, lane) - largest), plane, lane);
    }
}

#[inline(always)]
pub(super) fn softmax<S: Simd>(
    simd: S,
    span: &TileSpan<'_>,
    unscaled: &[Plane],
    lane: usize,
) -> RowValues<S> {
    let [mut total, mut outcome] = [splat(simd, 0.0); 2];
    for (plane, &of_prototype) in unscaled.iter().zip(span.outcomes) {
        let weight = load(simd, plane, lane);
        total += weight;
        outcome = weight.mul_add(of_prototype, outcome);
    }
    let one = splat(simd, 1.0);
    let scale = one / total;
    let outcome = outcome * scale;
    let excess = (outcome - span.scalars.level) * span.scalars.sign;
    let decision = one / (exp(excess * (-1.0 / DECISION_WIDTH as f32)) + 1.0);
    RowValues { scale, outcome, excess, decision }
}
