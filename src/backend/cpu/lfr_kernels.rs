//! The passes over a span of tiles. Each kernel, and each of its stages, is the twin of the shader
//! or the shader's function of the same name.
//!
//! Lanes run across rows, so no K wastes any in the softmax. A tile's scratch planes are
//! `[pull on the score | logits, then memberships | reconstruction terms, then slopes]`.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::categories::{Lookup, gather, scatter, subtract_rows};
use super::lanes::{
    LANES, Lanes, exp, ln, load, planes_to_rows, prefetch, rows_to_planes, splat, store,
};
use super::products::{Rows, Sums, add_row_product, add_to_planes};
use crate::backend::aligned::Aligned;
use crate::backend::expansion::{Offsets, Scalars};
use crate::backend::tiles::{Plane, TILE_ROWS, Tile, Tiles};
use crate::problem::lfr::{DECISION_WIDTH, ROOT_EPSILON, RowPass};

/// Planes turn into rows this many octets at a time, so that the rows stay in the cache at any K.
const BAND_OCTETS: usize = 18;

/// One model and some tiles of one stratum.
pub(crate) struct Span<'a> {
    tiles: &'a Tiles,
    range: Range<usize>,
    at: Offsets,
    euclidean: bool,
    constants: &'a [f32],
    table: &'a [f32],
    outcomes: &'a [f32],
    pulls: &'a [f32],
    scalars: Scalars,
}

#[derive(Default)]
pub(crate) struct Scratch {
    planes: Aligned,
    by_row: ByRow,
    distances: Aligned,
    /// Lane-wise membership sums; backward, the pull on the score, x̂ and x̂ − x.
    spare: Aligned,
}

/// What the stages that work row by row need.
#[derive(Default)]
struct ByRow {
    lookup: Lookup,
    /// A band of planes, turned into one row per data row.
    rows: Aligned,
}

impl<'a> Span<'a> {
    pub fn new(
        (tiles, range): (&'a Tiles, Range<usize>),
        (stratum, set): (usize, usize),
        (constants, at): (&'a [f32], Offsets),
        euclidean: bool,
    ) -> Self {
        let own = &constants[at.strata + stratum * at.stratum_len()..][..at.stratum_len()];
        Self {
            tiles,
            range,
            at,
            euclidean,
            constants,
            table: &constants[set * at.table_len..][..at.table_len],
            outcomes: &own[..at.prototypes],
            pulls: &own[at.half..][..at.prototypes],
            scalars: *bytemuck::from_bytes(bytemuck::cast_slice(&own[at.stride..])),
        }
    }

    /// Octets per scratch row, padded so that a column of rows does not crowd a few cache sets.
    #[inline(always)]
    fn row_stride(&self) -> usize {
        let octets = (self.at.stride / 8).min(BAND_OCTETS);
        if octets.is_multiple_of(8) { octets + 2 } else { octets }
    }

    /// Asks for one strip's share of a tile, so that it arrives while the softmax is computing.
    #[inline(always)]
    fn prefetch<S: Simd>(&self, simd: S, tile: usize, lane: usize) {
        let share = self.tiles.inputs.tile_words() / (TILE_ROWS / LANES);
        let first = (tile * TILE_ROWS + lane) / LANES * share;
        prefetch(simd, self.tiles.words().get(first..first + share).unwrap_or_default());
    }

    fn reset(&self, pass: RowPass, scratch: &mut Scratch, sums: &mut Aligned) {
        let k = self.at.prototypes;
        scratch.planes.reset((1 + self.at.stride) * TILE_ROWS);
        scratch.by_row.rows.reset(self.row_stride() * 8 * TILE_ROWS);
        scratch.distances.reset(if self.euclidean { k * TILE_ROWS } else { 0 });
        scratch.spare.reset((k * LANES).max((1 + 2 * self.at.mixed) * TILE_ROWS));
        sums.reset(self.at.sums_len(pass));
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
            for (kept, shares) in kept.iter_mut().flat_map(|kept| kept.iter_mut()).zip(&*logits) {
                store(load(simd, shares, lane), kept, lane);
            }
            let (row, weight) = (softmax(simd, span, logits, lane), load(simd, tile.weights, lane));
            let scale = row.scale * weight;
            for (shares, total) in logits.iter().zip(totals.iter_mut()) {
                store(load(simd, shares, lane).mul_add(scale, load(simd, total, 0)), total, 0);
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

/// Sets `sums` to the weight of each hard code, then that of the positive decisions.
#[simd]
pub(crate) fn count<S: Simd>(simd: S, span: &Span<'_>, scratch: &mut Scratch, sums: &mut Aligned) {
    let at = span.at;
    span.reset(RowPass::Count, scratch, sums);
    let planes = &mut scratch.planes.as_chunks_mut().0[1..];
    let distances = scratch.distances.as_chunks_mut().0;
    let mut accepted = splat(simd, 0.0);
    for index in span.range.clone() {
        let tile = span.tiles.tile(index);
        project(simd, span, &tile, &mut scratch.by_row, planes, distances, &[0]);
        let logits = &mut planes[..at.prototypes];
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
            exponentiate(simd, logits, lane);
            let is_positive = softmax(simd, span, logits, lane).excess.simd_ge(0.0);
            accepted += is_positive.select(load(simd, tile.weights, lane), splat(simd, 0.0));
        }
    }
    sums[at.half] = accepted.reduce_sum();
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
            let row = softmax(simd, span, logits, lane);
            let scale = row.scale * load(simd, &tile.planes[span.tiles.inputs.dense], lane);
            for shares in logits.iter_mut() {
                store(load(simd, shares, lane) * scale, shares, lane);
            }
            let steepness = row.decision * (splat(simd, 1.0) - row.decision);
            let by_loss = splat(simd, -scalars.sign * scalars.by_loss) / row.outcome;
            let pull = steepness.mul_add(scalars.by_decision / DECISION_WIDTH as f32, by_loss);
            store(pull, by_score, lane);
        }
        rebuilt[0] = *by_score;
        mix_terms(simd, span, &tile, logits, [&mut rebuilt[1..], residuals], terms);
        slopes(simd, span, by_score, logits, terms, distances, &mut slope_sums);
        let left = if at.rebuilds { &*rebuilt } else { &planes[..1 + k] };
        moments(simd, span, &tile, [left, &planes[1..]], &slope_sums, &mut scratch.by_row, sums);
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
    let (at, k, table) = (span.at, span.at.prototypes, span.table);
    let octets = if halves.contains(&at.half) { at.stride / 8 } else { k.div_ceil(8) };
    if span.tiles.inputs.columns.is_empty() {
        planes[halves[0]..octets * 8].as_flattened_mut().fill(0.0);
    } else {
        let (lookup, rows) = (&mut by_row.lookup, by_row.rows.as_chunks_mut().0);
        lookup.locate(&tile.codes, &span.tiles.inputs, at.stride / 8);
        for (band, planes) in planes[..octets * 8].chunks_mut(BAND_OCTETS * 8).enumerate() {
            let table = &table.as_chunks().0[band * BAND_OCTETS..];
            gather(simd, lookup, planes.len() / 8, span.row_stride(), table, rows);
            rows_to_planes(simd, rows, span.row_stride(), planes);
        }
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
    /// Turns the stored softmax weights into memberships.
    scale: Lanes<S>,
    /// The model's probability of the stratum's class.
    outcome: Lanes<S>,
    /// The score less the threshold.
    excess: Lanes<S>,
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
fn softmax<S: Simd>(simd: S, span: &Span<'_>, shares: &[Plane], lane: usize) -> RowValues<S> {
    let [mut total, mut outcome] = [splat(simd, 0.0); 2];
    for (plane, &of_prototype) in shares.iter().zip(span.outcomes) {
        let share = load(simd, plane, lane);
        total += share;
        outcome = share.mul_add(of_prototype, outcome);
    }
    let one = splat(simd, 1.0);
    let scale = one / total;
    let outcome = outcome * scale;
    let excess = (outcome - span.scalars.level) * span.scalars.sign;
    let decision = one / (exp(excess * (-1.0 / DECISION_WIDTH as f32)) + 1.0);
    RowValues { scale, outcome, excess, decision }
}

/// Adds 2VVᵀM to the reconstruction terms. If the model rebuilds, sets them to 2V(x̂ − x) instead,
/// which spares the look-ups of −2Vx.
#[inline(always)]
fn mix_terms<S: Simd>(
    simd: S,
    span: &Span<'_>,
    tile: &Tile<'_>,
    memberships: &[Plane],
    [rebuilt, residuals]: [&mut [Plane]; 2],
    terms: &mut [Plane],
) {
    let at = span.at;
    let mixing = Rows { values: &span.constants[at.mixing..], stride: at.half };
    if !at.rebuilds {
        return add_to_planes(simd, mixing, 0, memberships, terms);
    }
    // So many planes stay in the first-level cache while every feature reads them.
    const PLANES: usize = 48;
    let (values, stride) = (&span.constants[at.rebuilding..], at.mixed.next_multiple_of(4));
    rebuilt.as_flattened_mut().fill(0.0);
    for (values, memberships) in values.chunks(PLANES * stride).zip(memberships.chunks(PLANES)) {
        add_to_planes(simd, Rows { values, stride }, 0, memberships, rebuilt);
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
    span: &Span<'_>,
    by_score: &Plane,
    memberships: &[Plane],
    terms: &mut [Plane],
    distances: &[Plane],
    slope_sums: &mut Plane,
) {
    let (outcomes, by_reconstruction) = (span.outcomes, span.scalars.by_reconstruction);
    let k = outcomes.len();
    let (pulls, memberships, terms) = (&span.pulls[..k], &memberships[..k], &mut terms[..k]);
    for lane in (0..TILE_ROWS).step_by(LANES) {
        let by_outcome = load(simd, by_score, lane) * span.scalars.sign;
        let mut mean = splat(simd, 0.0);
        for j in 0..k {
            let pull = load(simd, &terms[j], lane).mul_add(by_reconstruction, pulls[j]);
            let pull = by_outcome.mul_add(outcomes[j], pull);
            store(pull, &mut terms[j], lane);
            mean = load(simd, &memberships[j], lane).mul_add(pull, mean);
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
    span: &Span<'_>,
    tile: &Tile<'_>,
    [left, halves]: [&[Plane]; 2],
    slope_sums: &Plane,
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
        let right = Rows { values: rows, stride: span.row_stride() * 8 };
        let out = Sums { out: &mut table[start..], stride: at.stride, lanes: 0..planes.len() };
        add_row_product(simd, tile.planes, right, out);
        if !inputs.columns.is_empty() {
            let (rows, table) = (rows.as_chunks().0, table[start..].as_chunks_mut().0);
            scatter(simd, lookup, planes.len() / 8, span.row_stride(), rows, table);
        }
        let stride = at.product_stride;
        for first in (start..stride.min(start + planes.len())).step_by(16) {
            let end = stride.min(first + 16);
            // MᵀM is symmetric, so each strip of columns stops at the diagonal.
            let left = if at.rebuilds { left } else { &left[..left.len().min(1 + end)] };
            let (out, lanes) = (&mut products[start..], first - start..end - start);
            add_row_product(simd, left, right, Sums { out, stride, lanes });
        }
    }
    if span.euclidean {
        for (sum, plane) in table[at.per_feature..].iter_mut().zip(&tile.planes[..inputs.dense]) {
            let mut total = splat(simd, 0.0);
            for lane in (0..TILE_ROWS).step_by(LANES) {
                let x = load(simd, plane, lane);
                let pull = load(simd, slope_sums, lane) * load(simd, tile.weights, lane);
                total = (x * x).mul_add(pull, total);
            }
            *sum += total.reduce_sum();
        }
    }
}
