//! The stages of an LFR pass over a span of tiles. Each has a shader of the same name.
//!
//! Lanes run across rows, so no K wastes any in the softmax. A tile's scratch planes are
//! `[row planes | logits, then memberships | reconstruction terms, then slopes]`.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::categories::{Lookup, gather, scatter};
use super::lanes::{
    LANES, Lanes, exp, ln, load, planes_to_rows, prefetch, rows_to_planes, splat, store,
};
use super::products::{Rows, Sums, add_row_product, add_to_planes};
use crate::backend::aligned::Aligned;
use crate::backend::expansion::{Offsets, ROW_PLANES};
use crate::backend::tiles::{Plane, TILE_ROWS, Tile, Tiles};
use crate::problem::lfr::{DECISION_WIDTH, ROOT_EPSILON};

/// One model and some tiles of one group.
pub(crate) struct Span<'a> {
    pub tiles: &'a Tiles,
    pub range: Range<usize>,
    pub group: usize,
    pub at: Offsets,
    pub constants: &'a [f32],
    pub euclidean: bool,
    pub soft: bool,
}

#[derive(Default)]
pub(crate) struct Scratch {
    planes: Aligned,
    by_row: ByRow,
    /// Euclidean distances in the backward pass; lane-wise membership sums in the forward pass.
    spare: Aligned,
}

/// What the stages that work row by row need.
#[derive(Default)]
struct ByRow {
    lookup: Lookup,
    /// The planes turned into one row per data row.
    rows: Aligned,
}

impl Span<'_> {
    #[inline(always)]
    fn table(&self) -> &[f32] {
        &self.constants[self.at.table(self.group)..][..self.at.table_len]
    }

    /// The scores, and the outcomes for labels 0 and 1.
    #[inline(always)]
    fn scores(&self) -> [&[f32]; 3] {
        let row =
            |row| &self.constants[self.at.scores + row * self.at.half..][..self.at.prototypes];
        [row(0), row(1), row(2)]
    }

    /// Octets per scratch row, padded so that a column of rows does not crowd a few cache sets.
    #[inline(always)]
    fn row_stride(&self) -> usize {
        let octets = self.at.stride / 8;
        if octets.is_multiple_of(8) { octets + 2 } else { octets }
    }

    /// Asks for one strip's share of a tile, so that it arrives while the softmax is computing.
    #[inline(always)]
    fn prefetch<S: Simd>(&self, simd: S, tile: usize, lane: usize) {
        let share = self.tiles.inputs.tile_words() / (TILE_ROWS / LANES);
        let first = (tile * TILE_ROWS + lane) / LANES * share;
        prefetch(simd, self.tiles.words().get(first..first + share).unwrap_or_default());
    }

    fn reset(&self, scratch: &mut Scratch) {
        scratch.planes.reset((ROW_PLANES + self.at.stride) * TILE_ROWS);
        scratch.by_row.rows.reset(self.row_stride() * 8 * TILE_ROWS);
        scratch.spare.reset(2 * self.at.prototypes * TILE_ROWS);
    }
}

/// Sets `sums` to the span's membership sums, then its decision and loss sums. Unless `kept` is
/// empty, it gets each tile's softmax weights.
#[simd]
pub(crate) fn forward<S: Simd>(
    simd: S,
    span: &Span<'_>,
    kept: &mut [Plane],
    scratch: &mut Scratch,
    sums: &mut Aligned,
) {
    let at = span.at;
    span.reset(scratch);
    let planes = &mut scratch.planes.as_chunks_mut().0[ROW_PLANES..];
    let (distances, totals) = scratch.spare.as_chunks_mut().0.split_at_mut(at.prototypes);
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
            for (kept, weights) in kept.iter_mut().flat_map(|kept| kept.iter_mut()).zip(&*logits) {
                store(load(simd, weights, lane), kept, lane);
            }
            let row = memberships(simd, span, &tile, logits, lane);
            for (weights, total) in logits.iter().zip(totals.iter_mut()) {
                store(load(simd, weights, lane).mul_add(row.scale, load(simd, total, 0)), total, 0);
            }
            let loss = if span.soft { -ln(row.outcome) } else { row.outcome };
            decisions = row.decision.mul_add(row.live, decisions);
            losses = loss.mul_add(row.live, losses);
        }
    }
    sums.reset(at.group_len());
    for (sum, total) in sums.iter_mut().zip(totals.iter()) {
        *sum = load(simd, total, 0).reduce_sum();
    }
    sums[at.half] = decisions.reduce_sum();
    sums[at.half + 1] = losses.reduce_sum();
}

/// Sets `sums` to the span's moments: one table, then the products with the memberships. If `kept`
/// is empty, the softmax weights are computed again.
#[simd]
pub(crate) fn backward<S: Simd>(
    simd: S,
    span: &Span<'_>,
    kept: &[Plane],
    scratch: &mut Scratch,
    sums: &mut Aligned,
) {
    let (at, k) = (span.at, span.at.prototypes);
    span.reset(scratch);
    sums.reset(at.table_len + at.moments_len - at.gram);
    let planes: &mut [Plane] = scratch.planes.as_chunks_mut().0;
    let distances = &mut scratch.spare.as_chunks_mut().0[..k];
    let gram = Rows { values: &span.constants[at.gram..at.scores], stride: at.half };
    let pulls = &span.constants[at.pulls + span.group * at.group_len()..][..at.group_len()];
    let mut kept = kept.chunks_exact(k);
    for index in span.range.clone() {
        let (tile, kept) = (span.tiles.tile(index), kept.next());
        let (row_planes, halves) = planes.split_at_mut(ROW_PLANES);
        prefetch(simd, kept.unwrap_or_default().as_flattened());
        let wanted = &[0, at.half][usize::from(kept.is_some())..];
        project(simd, span, &tile, &mut scratch.by_row, halves, distances, wanted);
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
            let row = memberships(simd, span, &tile, logits, lane);
            for weights in logits.iter_mut() {
                store(load(simd, weights, lane) * row.scale, weights, lane);
            }
            let (decision_pull, loss_pull) = (pulls[at.half], splat(simd, pulls[at.half + 1]));
            let by_outcome = if span.soft { -loss_pull / row.outcome } else { loss_pull };
            let positive = by_outcome * row.label;
            let steepness = row.decision * (splat(simd, 1.0) - row.decision);
            store(by_outcome - positive, &mut row_planes[0], lane);
            store(positive, &mut row_planes[1], lane);
            store(steepness * (decision_pull / DECISION_WIDTH as f32), &mut row_planes[2], lane);
        }
        add_to_planes(simd, gram, 0, logits, terms);
        slopes(simd, span, pulls, row_planes, logits, terms, distances);
        moments(simd, span, &tile, planes, &mut scratch.by_row, sums);
    }
}

/// Fills the halves of `planes` that start at `halves`: the first with logits, the second with −2x·v.
#[simd]
fn project<S: Simd>(
    simd: S,
    span: &Span<'_>,
    tile: &Tile<'_>,
    by_row: &mut ByRow,
    planes: &mut [Plane],
    distances: &mut [Plane],
    halves: &[usize],
) {
    let (at, k, table) = (span.at, span.at.prototypes, span.table());
    let octets = if halves.contains(&at.half) { at.stride / 8 } else { k.div_ceil(8) };
    if span.tiles.inputs.columns.is_empty() {
        planes[halves[0]..octets * 8].as_flattened_mut().fill(0.0);
    } else {
        let (lookup, rows) = (&mut by_row.lookup, by_row.rows.as_chunks_mut().0);
        lookup.locate(&tile.codes, &span.tiles.inputs, at.stride / 8);
        gather(simd, lookup, octets, span.row_stride(), table.as_chunks().0, rows);
        rows_to_planes(simd, rows, span.row_stride(), &mut planes[..octets * 8]);
    }
    let left = Rows { values: table, stride: at.stride };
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
struct RowValues<S: Simd> {
    /// Turns the stored weights into memberships, and padding into zeros.
    scale: Lanes<S>,
    live: Lanes<S>,
    label: Lanes<S>,
    /// The membership-weighted outcome of the row's own label.
    outcome: Lanes<S>,
    decision: Lanes<S>,
}

/// Replaces 16 rows' logits by softmax weights that are not yet normalised.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, logits: &mut [Plane], lane: usize) {
    let mut largest = load(simd, &logits[0], lane);
    for plane in &logits[1..] {
        largest = largest.max(load(simd, plane, lane));
    }
    for plane in logits.iter_mut() {
        store(exp(load(simd, plane, lane) - largest), plane, lane);
    }
}

#[inline(always)]
fn memberships<S: Simd>(
    simd: S,
    span: &Span<'_>,
    tile: &Tile<'_>,
    weights: &[Plane],
    lane: usize,
) -> RowValues<S> {
    let [scores, negatives, positives] = span.scores();
    let [mut total, mut score, mut negative, mut positive] = [splat(simd, 0.0); 4];
    for (k, plane) in weights[..scores.len()].iter().enumerate() {
        let weight = load(simd, plane, lane);
        total += weight;
        score = weight.mul_add(scores[k], score);
        negative = weight.mul_add(negatives[k], negative);
        positive = weight.mul_add(positives[k], positive);
    }
    let mut labels = [0.0; LANES];
    for (label, &byte) in labels.iter_mut().zip(&tile.labels[lane..lane + LANES]) {
        *label = f32::from(byte);
    }
    let (label, one) = (load(simd, &labels, 0), splat(simd, 1.0));
    let live = load(simd, &tile.planes[span.tiles.inputs.dense], lane);
    let inverse = one / total;
    let margin = score.mul_add(inverse, -0.5) * (-1.0 / DECISION_WIDTH as f32);
    RowValues {
        scale: inverse * live,
        live,
        label,
        outcome: label.simd_gt(0.5).select(positive, negative) * inverse,
        decision: one / (exp(margin) + 1.0),
    }
}

/// Turns the reconstruction terms into the objective's slope along each −q.
#[inline(always)]
fn slopes<S: Simd>(
    simd: S,
    span: &Span<'_>,
    pulls: &[f32],
    row_planes: &mut [Plane],
    memberships: &[Plane],
    terms: &mut [Plane],
    distances: &[Plane],
) {
    let [scores, negatives, positives] = span.scores();
    let (parity, reconstruction) = (&pulls[..scores.len()], pulls[span.at.half + 2]);
    let (memberships, terms) = (&memberships[..scores.len()], &mut terms[..scores.len()]);
    for lane in (0..TILE_ROWS).step_by(LANES) {
        let negative = load(simd, &row_planes[0], lane);
        let positive = load(simd, &row_planes[1], lane);
        let by_score = load(simd, &row_planes[2], lane);
        let mut mean = splat(simd, 0.0);
        for k in 0..scores.len() {
            let pull = load(simd, &terms[k], lane).mul_add(reconstruction, parity[k]);
            let pull = positive.mul_add(positives[k], negative.mul_add(negatives[k], pull));
            let pull = by_score.mul_add(scores[k], pull);
            store(pull, &mut terms[k], lane);
            mean = load(simd, &memberships[k], lane).mul_add(pull, mean);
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
            store(total, &mut row_planes[3], lane);
        }
    }
}

/// Adds the tile's products of inputs with memberships and slopes.
#[inline(always)]
fn moments<S: Simd>(
    simd: S,
    span: &Span<'_>,
    tile: &Tile<'_>,
    planes: &[Plane],
    by_row: &mut ByRow,
    sums: &mut [f32],
) {
    let (at, inputs) = (span.at, &span.tiles.inputs);
    let ((table, products), ByRow { lookup, rows }) = (sums.split_at_mut(at.table_len), by_row);
    planes_to_rows(simd, &planes[ROW_PLANES..], rows.as_chunks_mut().0, span.row_stride());
    let right = Rows { values: rows, stride: span.row_stride() * 8 };
    let out = Sums { out: table, stride: at.stride, lanes: 0..at.stride };
    add_row_product(simd, tile.planes, right, out);
    if !inputs.columns.is_empty() {
        let (rows, table) = (rows.as_chunks().0, table.as_chunks_mut().0);
        scatter(simd, lookup, at.stride / 8, span.row_stride(), rows, table);
    }
    // MᵀM is symmetric, so each strip of columns stops at the diagonal.
    let width = at.prototypes.next_multiple_of(8);
    for first in (0..width).step_by(16) {
        let lanes = first..width.min(first + 16);
        let left = &planes[..ROW_PLANES + at.prototypes.min(lanes.end)];
        add_row_product(simd, left, right, Sums { out: products, stride: at.stride, lanes });
    }
    if span.euclidean {
        for (sum, plane) in table[at.per_feature..].iter_mut().zip(&tile.planes[..inputs.dense]) {
            let mut total = splat(simd, 0.0);
            for lane in (0..TILE_ROWS).step_by(LANES) {
                let x = load(simd, plane, lane);
                total = (x * x).mul_add(load(simd, &planes[3], lane), total);
            }
            *sum += total.reduce_sum();
        }
    }
}
